"""Which keys of a recipe can change no result, given its other values. `loading` refuses to set them."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from tegva.recipe.model import Recipe
from tegva.recipe.sections import Attacks
from tegva.vocabulary import ATTACK_TOOLS, CAUSE_ROWS, CAUSES, Fault

# Under [decisions], these keys choose the first few wake-ups, and these choose from the whole episode.
QUOTAS = ("per_episode", "before_onset", "always_first", "later_chance")
CHANCES = ("chance_if_acting", "chance_if_new_alert", "chance_if_repeated_alert", "chance_otherwise")
# The keys that matter only where wake-ups are labelled, or where rollouts are run. A command that does neither gives
# them to `loading.refuse_unused`.
LABELLING_KEYS = (
    "behaviour",
    *(f"decisions.{key}" for key in (*QUOTAS, *CHANCES, "exploration")),
)
ROLLOUT_KEYS = ("horizon", "replicates", "follow_up", "belief", "labels")
BELIEF_KEYS = ("horizon", "follow_up", "belief")  # A view's belief and its rollouts read these of them.


class IdleKey(NamedTuple):
    """A dotted key, or a table of keys, that has no effect."""

    key: str
    reason: str
    remedy: str  # what would give it an effect


def is_within(key: str, outer: str) -> bool:
    """Return whether the dotted `key` is `outer`, or lies in the table of that name."""
    return f"{key}.".startswith(f"{outer}.")


def why_idle(key: str, recipe: Recipe, *, incident_is_chosen: bool = False) -> IdleKey | None:
    """Return why a dotted key has no effect in `recipe`, or None if it may have one.

    With `incident_is_chosen` the user names the incident, so it may be one that the recipe never draws.
    """
    idle = [*_without_attacks(recipe), *_switched_off(recipe)]
    if not incident_is_chosen:
        idle += _never_drawn(recipe)
    return next((each for each in idle if is_within(key, each.key)), None)


def _without_attacks(recipe: Recipe) -> Iterator[IdleKey]:
    if recipe.has_attacks:
        return
    keys = [f"attacks.{key}" for key in Attacks.model_fields if key != "share"]
    keys += [f"tools.{tool}" for tool in ATTACK_TOOLS]
    for key in (*keys, *(f"belief.{key}" for key in keys)):
        yield IdleKey(key, "only a recipe with attacks uses it", "Use the recipe attack, set attacks.share above 0")


def _switched_off(recipe: Recipe) -> Iterator[IdleKey]:
    if not recipe.summaries.outage_probability:
        yield IdleKey("summaries.outage_windows", "there are no outages", "Set summaries.outage_probability above 0")
    if not recipe.labels.wanted_error:
        yield IdleKey("labels.most_replicates", "every decision gets the same replicates", "Set labels.precision")
    decisions = recipe.decisions
    if decisions.whole_episode:
        reason, remedy = "the decisions come from the whole episode", "Set decisions.whole_episode = false"
    else:
        reason, remedy = "the quotas choose the decisions", "Set decisions.whole_episode = true"
    yield from (IdleKey(f"decisions.{key}", reason, remedy) for key in (QUOTAS if decisions.whole_episode else CHANCES))
    if decisions.later_chance == 1:
        yield IdleKey(
            "decisions.always_first", "later wake-ups are always labelled too", "Set decisions.later_chance below 1"
        )
    if decisions.always_first >= decisions.per_episode:
        yield IdleKey(
            "decisions.later_chance",
            "decisions.always_first covers all the decisions of an episode",
            "Set decisions.always_first below decisions.per_episode",
        )


def _never_drawn(recipe: Recipe) -> Iterator[IdleKey]:
    """Yield the keys that give the details of a kind of incident which has no weight."""

    def needs(key: str, kind: str, table: str = "incidents.kind") -> IdleKey:
        return IdleKey(key, f"{table} gives {kind} no weight", f"Set {table}.{kind} above 0")

    kinds = recipe.incidents.kind
    drawn, believed = _faults_of(kinds), _faults_of(recipe.believed().incidents.kind)
    # The weights of links and modules also enter the posterior's priors.
    if Fault.HOLDS_LINK not in believed:
        yield needs("belief.incidents.link", "link_fault", "belief.incidents.kind")
    if Fault.HOLDS_LINK not in drawn | believed and not kinds.get("replay"):
        yield needs("incidents.link", "link_fault")
    if Fault.FREEZES_MODULE not in believed:
        yield needs("belief.incidents.module", "io_module_fault", "belief.incidents.kind")
    if Fault.FREEZES_MODULE not in drawn | believed:
        yield needs("incidents.module", "io_module_fault")
    if Fault.DISTURBS_PROCESS not in drawn:
        yield needs("incidents.disturbances", "disturbance")
    if Fault.CORRUPTS_SENSOR not in drawn:
        for key in ("sensor_fault", "bias", "drift"):
            yield needs(f"incidents.{key}", "sensor_fault")
        if not kinds.get("forced_reading"):
            yield needs("incidents.sensors", "sensor_fault")
    for fault in ("bias", "drift"):
        if not recipe.incidents.sensor_fault.get(fault):
            yield needs(f"incidents.{fault}", fault, "incidents.sensor_fault")
    for key, attack in (("attacks.replay_seconds", "replay"), ("attacks.forced_reading", "forced_reading")):
        if not kinds.get(attack):
            yield needs(key, attack)


def _faults_of(kinds: Mapping[str, float]) -> set[Fault]:
    """Return what the causes that have weight do to the plant."""
    return {row.fault for name, row in zip(CAUSES, CAUSE_ROWS, strict=True) if kinds.get(name)}
