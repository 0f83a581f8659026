"""Weighs a particle by the evidence whose chances are known exactly: reports, verdicts and field checks.

The chances come from `labelling/chances.py`, as those of the exact posterior do. This module finds the one that applies
in a particle's state.
"""

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import has, lowest, size
from tegva.jit.elementary import log
from tegva.jit.lanes import broadcast, first_lane
from tegva.labelling.chances import with_forgery
from tegva.vocabulary import FIRST_MODULE, Attack, Result
from tegva.world.desk.effects import right_diagnosis, would_find, wrong_channels
from tegva.world.incidents.attacker import can_forge
from tegva.world.rules import ACTION_RESULT, FINDS_ATTACKER

# Evidence that cannot happen in a particle costs it this much log-likelihood. As the cost is finite, some particles are
# left even when the truth is nothing that the recipe can draw.
IMPOSSIBLE = 200.0
LEAST_CHANCE = 1.3838965267367376e-87  # exp(-IMPOSSIBLE)

_with_forgery = inlined(with_forgery)


@inlined
def log_of(chance: float) -> float:
    return first_lane(log(broadcast(max(chance, LEAST_CHANCE))))


@inlined
def weigh_reports(particle: Record, window: Record) -> None:
    """Weigh the link reports and intrusion reports of a window, at its close."""
    desk = particle.desk
    lossy = desk.lossy_links & ~desk.defender.backup_links  # A link on its backup reports only that.
    if lossy:
        particle.log_weight += window.if_lossy[int(has(window.loss_links, lowest(lossy)))]
    if desk.attacker.links:
        particle.log_weight += window.if_attacked[int(has(window.intruded_links, desk.attacker.link))]


@inlined
def _verdict_chance(desk: Record, rules: Record, completion: Record) -> float:
    tool, target = ACTION_TOOL[completion.action], ACTION_TARGET[completion.action]
    if FINDS_ATTACKER[tool]:
        return completion.verdict_chance[int(has(desk.attacker.links, target))]
    chance = completion.verdict_chance[int(desk.faulty and would_find(desk.cover, desk.target, tool, target))]
    is_attack = desk.attacker.attack != Attack.NONE.value
    return _with_forgery(rules.forgery, chance, completion.verdict_chance[0]) if is_attack else chance


@inlined
def _report_chance(desk: Record, rules: Record, completion: Record) -> float:
    if_true = completion.report_chance[right_diagnosis(desk.cause, desk.onset_step, completion.step)]
    if_forged = completion.report_chance[right_diagnosis(desk.cover, desk.onset_step, completion.step)]
    return _with_forgery(rules.forgery, if_forged, if_true) if can_forge(desk.attacker) else if_true


@compiled
def weigh_result(particle: Record, rules: Record, completion: Record) -> None:
    """Weigh the result of a completed action, if it has one."""
    desk, result = particle.desk, ACTION_RESULT[completion.action]
    if result == Result.VERDICT.value:
        particle.log_weight += log_of(_verdict_chance(desk, rules, completion))
    elif result == Result.DIAGNOSIS.value:
        particle.log_weight += log_of(_report_chance(desk, rules, completion))
    elif result == Result.FIELD_CHECK.value:
        wrong = wrong_channels(desk, False, ACTION_TARGET[completion.action] - FIRST_MODULE)
        particle.log_weight -= IMPOSSIBLE * (size(wrong) != completion.finding)
