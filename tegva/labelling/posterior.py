"""The posterior over the look-alike worlds, given all the evidence that has reached the real defender.

Random evidence, such as link reports and verdicts, enters through its likelihood. Deterministic evidence, such as
readings and alerts, excludes any twin in which it differs.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import repeat
from typing import NamedTuple

import numpy as np

from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.jit.elementary import portable_exp, portable_log
from tegva.labelling.chances import (
    BACKUP,
    DOWN,
    diagnosis_chance,
    intrusion_term,
    report_term,
    verdict_chance,
    with_forgery,
)
from tegva.recipe import Recipe
from tegva.vocabulary import CAUSE_ROWS, KINDS, LINK_REPORT_KINDS, TARGETS, TOOLS, VERDICT_KINDS, Kind
from tegva.vocabulary.clock import WINDOW_STEPS, seconds
from tegva.world.defender.items import keys_of, kinds_of
from tegva.world.desk.effects import right_diagnosis, would_find
from tegva.world.desk.evidence import HEALTHY
from tegva.world.engine import Engine
from tegva.world.episode import Episode
from tegva.world.rules import FINDS_ATTACKER

INSPECTION_KINDS = [kind for kind, tool in VERDICT_KINDS.items() if FINDS_ATTACKER[tool]]
IS_LINK_REPORT, IS_VERDICT = (np.isin(range(len(KINDS)), list(kinds)) for kinds in (LINK_REPORT_KINDS, VERDICT_KINDS))
REMEMBERED_TERMS = 1 << 15  # Every decision has a term for each window so far, and the same few keep coming.


class LogLikelihood(NamedTuple):
    """One world's log-likelihood, with a term for each kind of evidence."""

    reports: float  # link reports, and the windows without one
    traces: float  # traces, and any other tool's verdicts on a fault
    operator: float  # the operator's reports
    report_windows: int  # not a term: the number of windows that `reports` covers
    intrusions: float = 0.0  # intrusion reports, and the windows without one
    inspections: float = 0.0  # verdicts on an attacker's presence
    returns: float = 0.0  # the attacker's returns, and the windows without one

    @property
    def total(self) -> float:
        return self.reports + self.traces + self.operator + self.intrusions + self.inspections + self.returns


def normalised(log_weights: Sequence[float]) -> list[float]:
    """Return the worlds' posterior weights, from each one's log prior plus log-likelihood.

    The sampled world comes first. It gets all the weight if no twin is possible.
    """
    sampled, *twins = log_weights
    best = max(twins, default=-math.inf)
    if math.isinf(best):
        return [1.0, *[0.0] * len(twins)]
    odds = [0.0 if math.isinf(twin) else portable_exp(twin - best) for twin in twins]
    total = math.fsum(odds)
    weight = 0.0 if math.isinf(sampled) else 1.0 / (1.0 + portable_exp(best - sampled) * total)
    return [weight, *((1 - weight) * each / total for each in odds)]


def finds_fault(world: Episode, tool: int, target: int, step: int, serial: int) -> bool:
    """Return whether a correct verdict with this step and serial number says "faulty" in a world.

    Under an attack, return what the forged verdict says.
    """
    scenario = world.scenario
    there = bool(would_find.py_func(scenario.cover, scenario.target, tool, target))
    return there and world.was_faulty(*_moment(world, step, serial))


def _moment(world: Episode, step: int, serial: int) -> tuple[int, int]:
    """Return the step and serial number at which to look at a world. One that has tripped stays as it was then."""
    return (world.step, 0) if step > world.step else (step, serial)


def clues(worlds: Sequence[Episode]) -> np.ndarray:
    """Return a mask of the sampled world's items that are more likely in some of the worlds than in others."""
    is_clue = np.zeros((len(KINDS), len(TARGETS) + 1), bool)  # by kind and subject. The last column is for no subject
    is_clue[Kind.OPERATOR_REPORT] = is_clue[Kind.LINK_HEALTH, _lossy_links(worlds)] = True
    for cover, target in {(world.scenario.cover, world.scenario.target) for world in worlds}:
        for kind, tool in VERDICT_KINDS.items():
            is_clue[kind, target] |= would_find.py_func(cover, target, tool, target)
    if (link := _attacked_link(worlds)) >= 0:
        is_clue[[Kind.INTRUSION_REPORT, *INSPECTION_KINDS], link] = True
    items = worlds[0].items
    return is_clue[kinds_of(items), items["subject"]]


def _attacked_link(worlds: Sequence[Episode]) -> int:
    """Return the link that the attacks among these worlds share, or -1 if there is no attack."""
    return max(world.scenario.attacked_link for world in worlds)


def _lossy_links(worlds: Sequence[Episode]) -> list[int]:
    """Return the links that report loss in at least one of the worlds."""
    return sorted({world.scenario.target for world in worlds if CAUSE_ROWS[world.scenario.cover].reports_loss})


def log_likelihoods(worlds: Sequence[Episode], step: int) -> list[LogLikelihood]:
    """Return each world's log-likelihood of the random evidence that had reached the defender by a step.

    The evidence is that of the sampled world, which is the first.
    """
    items, rows = worlds[0].items, clues(worlds).nonzero()[0]
    chosen = items.take(rows[items["arrival_time"][rows] <= seconds(step)])
    columns = [kinds_of(chosen), *(chosen[name] for name in ("subject", "issued_step", "serial", "finding"))]
    findings = list(map(_Finding, *(column.tolist() for column in columns)))
    report_logs = _report_logs(worlds, [each for each in findings if each.kind == Kind.LINK_HEALTH], step)
    diagnoses = [each for each in findings if each.kind == Kind.OPERATOR_REPORT]
    inspections = [each for each in findings if each.kind in INSPECTION_KINDS]
    verdicts = [each for each in findings if each.kind in VERDICT_KINDS and each.kind not in INSPECTION_KINDS]
    intrusions = {each.step for each in findings if each.kind == Kind.INTRUSION_REPORT}
    may_be_attacked = _attacked_link(worlds) >= 0
    first_step = min(world.scenario.onset_step for world in worlds)
    return [
        LogLikelihood(
            math.fsum(logs),
            _log_product([_verdict_term(world, each) for each in verdicts]),
            _log_product([_operator_term(world, each) for each in diagnoses]),
            len(logs),
            _intrusions_term(world, intrusions, first_step, step) if may_be_attacked else 0.0,
            _log_product([_inspection_term(world, each) for each in inspections]),
            _returns_term(world, worlds[0], step) if may_be_attacked else 0.0,
        )
        for world, logs in zip(worlds, report_logs, strict=True)
    ]


class _Finding(NamedTuple):
    """One item of random evidence. `step` is when it was issued, and `code` is its finding."""

    kind: int
    subject: int
    step: int
    serial: int
    code: int


def _report_logs(worlds: Sequence[Episode], reports: list[_Finding], step: int) -> list[list[float]]:
    """Return for each world the log-likelihood of each window's link report, or of its lack.

    Only those windows count in which a link's mode differs between the worlds that are still running.
    """
    logs: list[list[float]] = [[] for _ in worlds]
    closes = np.arange(WINDOW_STEPS, step + 1, WINDOW_STEPS)
    running = closes <= np.array([[world.step] for world in worlds])
    backup, lossy = (
        np.array([each.state.windows[name][: len(closes)] for each in worlds]) for name in ("backup", "lossy")
    )
    for link in _lossy_links(worlds):
        codes = {each.step: each.code for each in reports if each.subject == link}
        modes = np.where(backup >> link & 1, BACKUP, (lossy >> link & 1) * DOWN)
        informative = (running & (modes != modes[0])).any(axis=0)
        for own, its_modes, counted in zip(logs, modes, running & informative, strict=True):
            its_closes = closes[counted]
            found, ages = map(codes.get, its_closes.tolist()), (step - its_closes).tolist()
            own += map(_report_log, repeat(worlds[0].engine), its_modes[counted].tolist(), found, ages)
    return logs


@lru_cache(maxsize=REMEMBERED_TERMS)
def _report_log(engine: Engine, mode: int, finding: int | None, age_steps: int) -> float:
    return _log(report_term(engine.believed, mode, finding, seconds(age_steps)))


def _verdict_chance(recipe: Recipe, verdict: _Finding, to_find: bool) -> float:
    """Return the chance of a verdict, given whether there was something to find."""
    return verdict_chance(recipe, TOOLS[VERDICT_KINDS[verdict.kind]], verdict.code, to_find)


def _verdict_term(world: Episode, verdict: _Finding) -> float:
    recipe = world.engine.believed
    shown = finds_fault(world, VERDICT_KINDS[verdict.kind], verdict.subject, verdict.step, verdict.serial)
    chance = _verdict_chance(recipe, verdict, shown)
    if not world.scenario.attack:
        return chance
    return with_forgery(recipe.attacks.forgery, chance, _verdict_chance(recipe, verdict, False))


def _inspection_term(world: Episode, verdict: _Finding) -> float:
    attacked = world.was_attacked(*_moment(world, verdict.step, verdict.serial))
    return _verdict_chance(world.engine.believed, verdict, attacked)


def _operator_term(world: Episode, report: _Finding) -> float:
    recipe, scenario = world.engine.believed, world.scenario

    def chance(shown: int) -> float:
        is_right = report.code == right_diagnosis.py_func(shown, scenario.onset_step, report.step)
        return diagnosis_chance(recipe, len(world.engine.recipe.causes), is_right)

    # The operator sees an incident a step before its onset, and its forgery too.
    forges = world.was_attacked(*_moment(world, max(report.step, scenario.onset_step), report.serial))
    if not forges:
        return chance(scenario.cause)
    return with_forgery(recipe.attacks.forgery, chance(scenario.cover), chance(scenario.cause))


def _intrusions_term(world: Episode, reported: set[int], first_step: int, step: int) -> float:
    """Return the log-likelihood of the intrusion reports on the attacked link, and of the windows without one.

    `reported` has the closing steps of the windows whose reports have arrived.
    """
    first, last = -(-first_step // WINDOW_STEPS), min(step, world.step) // WINDOW_STEPS  # Windows count from 1.
    closes = range(first * WINDOW_STEPS, last * WINDOW_STEPS + 1, WINDOW_STEPS)
    attacked = (world.state.windows["attacked"][first - 1 : last] != 0).tolist()
    ages = range(step - closes.start, step - closes.stop, -WINDOW_STEPS)
    return math.fsum(map(_intrusion_log, repeat(world.engine), attacked, map(reported.__contains__, closes), ages))


@lru_cache(maxsize=REMEMBERED_TERMS)
def _intrusion_log(engine: Engine, attacked: bool, reported: bool, age_steps: int) -> float:
    return _log(intrusion_term(engine.believed, attacked, reported, seconds(age_steps)))


def _returns_term(world: Episode, sampled: Episode, step: int) -> float:
    """Return the log-likelihood of the attacker's returns in the sampled world, and of the windows without one."""
    count, chance = min(step, world.step) // WINDOW_STEPS, world.engine.believed.attacks.return_chance
    let_go, returned = world.state.windows["let_go"][:count], sampled.state.windows["returned"][:count]
    return _log_product(np.where(returned, chance * let_go, 1 - chance)[let_go | returned].tolist())


_log = lru_cache(maxsize=4096)(portable_log)  # most terms are one of a few numbers


def _log_product(terms: list[float]) -> float:
    return math.fsum(map(_log, terms))


def evidence_differs(sampled: Episode, twin: Episode, since: float, until: float) -> bool:
    """Return whether the deterministic evidence that arrived between two times tells the two worlds apart."""
    ours, theirs = (deterministic_evidence(world.items, since, until) for world in (sampled, twin))
    if len(ours["row"]) != len(theirs["row"]):
        return True
    return any((ours[name] != theirs[name]).any() for name in ours.keys() - {"row"})


def deterministic_evidence(items: np.ndarray, since: float, until: float) -> dict[str, np.ndarray]:
    """Return the columns of the items that arrived after `since` and by `until`, sorted by key.

    Link reports and intrusion reports are left out, and verdicts and diagnoses are blanked, since those are random.
    """
    arrival = items["arrival_time"].copy()
    rows = ((since < arrival) & (arrival <= until)).nonzero()[0]
    rows = rows[~IS_LINK_REPORT[KIND_OF_SOURCE[items["source"][rows]]]]
    keys = keys_of(items, rows)
    order = keys.argsort()
    chosen = items.take(rows[order])
    kinds, payloads = kinds_of(chosen), chosen["payload"]
    payloads[IS_VERDICT[kinds], HEALTHY] = 0
    payloads[kinds == Kind.OPERATOR_REPORT] = 0
    columns = ("payload", "subject", "event_start", "event_time", "arrival_time", "valid_until")
    return {"row": rows[order], "key": keys[order]} | {name: chosen[name] for name in columns}
