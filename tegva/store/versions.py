"""Results versions. A build keeps the rules of its own, so that it can be checked, resumed and grown for ever."""

import shlex

from tegva.errors import InputError
from tegva.recipe import Recipe, load_recipe, recipe_options
from tegva.store.manifest import Plan

RESULTS_VERSION = 2  # rises whenever any bit of any result changes

# The version that each rule begins with.
EXACT_VERDICT_TIMES = 2
GUARDED_FOLLOW_UPS = 2

HOT_REACTOR = (
    "This build has numerics = euler, which is unstable in a hot reactor: above about 134 °C it misses or invents "
    "trips, in about 1 % of episodes. A new build with numerics = stable, the default, has that mended."
)
NEAR_PUBLISHED_SEEDS = (range(500, 2_500), range(499_500, 501_500))  # each set's, and 500 on either side
SHORT_PERIOD = (
    "numerics = published is meant for the published seeds, 1000 to 1999 and 500000 to 500999. Its generator has a "
    "short period: at best the draws of 25 episodes, and for the seed 0 a single draw. So episodes reuse one "
    "another's noise. For new data, use numerics = stable."
)


def notices_for(plan: Plan) -> list[str]:
    """What is wrong in a build that keeps earlier rules."""
    version = plan.results_version
    faults = []
    if version < EXACT_VERDICT_TIMES:
        faults.append("its posterior is wrong where a trace ends just after a repair, in the same step")
    if plan.follow_up_sha256 and version < GUARDED_FOLLOW_UPS:
        faults.append("its labels are wrong if its follow-up policy writes to the defender")
    notices = [
        f"This build keeps the rules of results version {version}, so {fault}. A new build has that mended."
        for fault in faults
    ]
    numerics = plan.recipe["numerics"]
    return (
        notices + [HOT_REACTOR] * (numerics == "euler") + [SHORT_PERIOD] * strays_from_published(numerics, plan.seeds)
    )


def require_runnable(recipe: Recipe) -> None:
    """Refuse to simulate a recipe whose numerics only stored builds may have."""
    if recipe.numerics == "euler":
        raise InputError(
            "numerics = euler cannot be simulated: it misses or invents trips in a hot reactor. "
            "Add --set numerics=stable."
        )


def require_current_rules(plan: Plan, name: object) -> None:
    """Refuse to simulate for a stored build unless today's rules give its results."""
    if plan.results_version > RESULTS_VERSION:
        raise InputError(
            f"{name} has results version {plan.results_version} and this tegva has {RESULTS_VERSION}, so "
            "a replay would differ. Upgrade tegva."
        )
    if plan.results_version < RESULTS_VERSION or plan.recipe["numerics"] == "euler":
        options = shlex.join(recipe_options(load_recipe(plan.recipe, {"numerics": "stable"})))
        raise InputError(
            f"{name} was made under rules that gave wrong labels, so it can be read but not simulated. "
            f"To build the same recipe anew, run:\n  tegva build NEW {options}"
        )


def strays_from_published(numerics: str, seeds: range) -> bool:
    return numerics == "published" and not any(seeds[0] in near and seeds[-1] in near for near in NEAR_PUBLISHED_SEEDS)
