"""Results versions: which stored builds today's simulator reproduces, and what is wrong with the others.

The simulator has one set of rules. A build that they do not reproduce is *outdated*: it can still be read, but
nothing is simulated for it.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

from tegva.errors import InputError
from tegva.recipe import Recipe, load_recipe, recipe_options
from tegva.store.manifest import Plan
from tegva.support.commands import command_text


class Correction(NamedTuple):
    """A mended fault that changes the results of some builds."""

    version: int  # the first results version without the fault
    affects: Callable[[Plan], bool]  # whether the fault can be in a build with this plan
    fault: str  # completes the sentence "This build has results version N, so ..."


# To change results, add a correction with the next version. Earlier builds that it does not affect go on as before.
CORRECTIONS = (
    Correction(2, lambda plan: True, "its posterior is wrong where a trace ends just after a repair, in the same step"),
    Correction(
        2,
        lambda plan: plan.follow_up_sha256 is not None,
        "its labels are wrong if its follow-up policy writes to the defender",
    ),
    Correction(
        3,
        lambda plan: _uses_playbook(plan, "informed", "vigilant"),
        "the informed and vigilant playbooks leave a second backup at once, even if its link is broken again",
    ),
)
RESULTS_VERSION = max(correction.version for correction in CORRECTIONS)  # which every new build gets

HOT_REACTOR = (
    "This build has numerics = euler, which is unstable in a hot reactor: above about 134 °C it misses or invents "
    "trips, in about 1 % of episodes. A new build with numerics = stable, the default, has that mended."
)
NEAR_PUBLISHED_SEEDS = (range(500, 2_500), range(499_500, 501_500))  # each published set's, and 500 on either side
SHORT_PERIOD = (
    "numerics = published is meant for the published seeds, 1000 to 1999 and 500000 to 500999. Its generator has a "
    "short period: at best the draws of 25 episodes, and for the seed 0 a single draw. So episodes reuse one "
    "another's noise. For new data, use numerics = stable."
)


def notices_for(plan: Plan) -> list[str]:
    """Return a notice for each known fault of the build with this plan."""
    notices = [
        f"This build has results version {plan.results_version}, so {correction.fault}. A new build has that mended."
        for correction in _missing_corrections(plan)
    ]
    if plan.recipe["numerics"] == "euler":
        notices.append(HOT_REACTOR)
    if strays_from_published(plan.recipe["numerics"], plan.seeds):
        notices.append(SHORT_PERIOD)
    return notices


def strays_from_published(numerics: str, seeds: range) -> bool:
    """Return whether the published numerics are used on seeds that they are not meant for."""
    return numerics == "published" and not any(seeds[0] in near and seeds[-1] in near for near in NEAR_PUBLISHED_SEEDS)


def outdated_rules(plan: Plan) -> str | None:
    """Name the rules that make a build outdated, such as "results version 1". Return None if it is not outdated."""
    rules = []
    if _missing_corrections(plan):
        rules.append(f"results version {plan.results_version}")
    if plan.recipe["numerics"] == "euler":
        rules.append("numerics = euler")
    return " and ".join(rules) or None


def require_runnable(recipe: Recipe) -> None:
    """Refuse to simulate a recipe with `numerics = euler`, which only stored builds may have."""
    if recipe.numerics == "euler":
        raise InputError(
            "numerics = euler cannot be simulated, since it misses or invents trips in a hot reactor. "
            "Use numerics = stable, the default."
        )


def require_current_rules(plan: Plan, location: object) -> None:
    """Refuse to simulate for the build stored at `location`, unless today's rules give its results."""
    require_known_version(plan, location)
    if rules := outdated_rules(plan):
        refuse_outdated(location, rules, rebuild_command(plan, location))


def require_known_version(plan: Plan, location: object) -> None:
    """Refuse a build that a later release of tegva made, under rules that this one does not have."""
    if plan.results_version > RESULTS_VERSION:
        raise InputError(
            f"{location} has results version {plan.results_version} and this tegva has {RESULTS_VERSION}, so it can "
            "be read but not simulated or changed. Upgrade tegva."
        )


def refuse_outdated(location: object, rules: str, command: str) -> NoReturn:
    """Refuse to simulate for outdated work, and offer the command that makes it anew."""
    raise InputError(
        f"{location} was made with {rules}, whose results are known to be wrong in places. It can be read, but "
        f"nothing can be simulated for it. Nothing was written. To make it anew from the same recipe, run:\n  {command}"
    )


def rebuild_command(plan: Plan, location: object) -> str:
    """Return the command that builds a stored build's recipe anew, under today's rules, in a folder beside it."""
    kernel = ["--kernel", plan.kernel_path or "PATH"] if plan.kernel_sha256 else []
    recipe = load_recipe({"labels": {}} | plan.recipe)  # a build from before that table gets today's sampling
    return command_text("build", rebuilt_location(location), *rebuild_options(recipe), *kernel)


def rebuild_options(recipe: Recipe, variants: Sequence[Recipe] = ()) -> list[str]:
    """Return the `recipe_options` of this recipe, with the stable numerics in place of `euler`."""
    if recipe.numerics == "euler":
        recipe = load_recipe(recipe, {"numerics": "stable"})
    return recipe_options(recipe, variants)


def rebuilt_location(location: object) -> str:
    """Return a place beside `location` for the same work under today's rules."""
    text = str(location)
    if not text.startswith("s3://"):
        path = Path(text).expanduser()
        return f"{path.resolve() if path.name in ('', '..') else path}-rebuilt"
    is_whole_bucket = "/" not in text.removeprefix("s3://")
    return f"{text}/rebuilt" if is_whole_bucket else f"{text}-rebuilt"


def _uses_playbook(plan: Plan, *playbooks: str) -> bool:
    """Return whether one of the playbooks is the build's follow-up, or may play one of its episodes."""
    behaviour = plan.recipe.get("behaviour", ())
    if isinstance(behaviour, dict):
        behaviour = [name for name, weight in behaviour.items() if weight]
    return any(name == plan.recipe["follow_up"] or name in list(behaviour) for name in playbooks)


def _missing_corrections(plan: Plan) -> list[Correction]:
    return [each for each in CORRECTIONS if plan.results_version < each.version and each.affects(plan)]
