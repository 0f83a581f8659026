"""The posterior over look-alike worlds, from everything that has reached the real defender."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tegva.clock import WINDOW_STEPS, seconds
from tegva.jit.elementary import portable_exp, portable_log
from tegva.recipe import Recipe
from tegva.versions import EXACT_VERDICT_TIMES
from tegva.vocabulary import CAUSE_ROWS, TOOLS, VERDICT_KINDS, Kind, Report
from tegva.world.effects import right_diagnosis, would_find
from tegva.world.episode import Episode
from tegva.world.evidence import HEALTHY
from tegva.world.items import keys_of, kinds_of
from tegva.world.rules import verdict_accuracy

UP, DOWN, BACKUP = range(3)
SQRT_TWO_PI = 2.5066282746310002


class LogLikelihood(NamedTuple):
    reports: float
    traces: float  # and the verdicts of any other tool
    operator: float
    report_windows: int

    @property
    def total(self) -> float:
        return self.reports + self.traces + self.operator


def normal_cdf(z: float) -> float:
    """By its power series, which needs only arithmetic and so is the same on every machine."""
    if abs(z) > 8.0:
        return float(z > 0)
    term = series = z
    order = 1
    while abs(term) > 1e-17 * abs(series):
        order += 2
        term *= z * z / order
        series += term
    return min(max(0.5 + series * portable_exp(-0.5 * z * z) / SQRT_TWO_PI, 0.0), 1.0)


def report_term(recipe: Recipe, mode: int, finding: int | None, age: float) -> float:
    """The chance of one window's report, or of none having arrived `age` seconds after it closed."""
    reports = recipe.link_reports
    issued = (reports.when_up, reports.when_down, 1.0)[mode]
    if finding is not None:
        return issued if (finding == Report.BACKUP) == (mode == BACKUP) else 0.0
    if reports.spread == 0 or age <= 0:
        return 1.0 - issued * (age >= reports.delay)
    return 1.0 - issued * normal_cdf(portable_log(age / reports.delay) / reports.spread)


def normalised(log_weights: Sequence[float]) -> list[float]:
    """From each world's log prior plus log-likelihood, the sampled world's first. It is left if no twin is."""
    sampled, *twins = log_weights
    best = max(twins, default=-math.inf)
    if math.isinf(best):
        return [1.0, *[0.0] * len(twins)]
    odds = [0.0 if math.isinf(twin) else portable_exp(twin - best) for twin in twins]
    total = math.fsum(odds)
    weight = 0.0 if math.isinf(sampled) else 1.0 / (1.0 + portable_exp(best - sampled) * total)
    return [weight, *((1 - weight) * each / total for each in odds)]


def finds_fault(world: Episode, tool: int, target: int, step: int, serial: int) -> bool:
    """The right verdict of a result in this world. One that has tripped stays as it was in its last step."""
    if step > world.step or world.engine.results_version < EXACT_VERDICT_TIMES:
        step, serial = min(step, world.step), 0
    scenario = world.scenario
    return bool(would_find.py_func(scenario.cause, scenario.target, tool, target)) and world.was_faulty(step, serial)


def clues(worlds: Sequence[Episode]) -> np.ndarray:
    """Which of the sampled world's items are more likely in some worlds than in others."""
    items, scenarios = worlds[0].items, [world.scenario for world in worlds]
    kinds, subjects = kinds_of(items), items["subject"]
    chosen = (kinds == Kind.OPERATOR_REPORT) | ((kinds == Kind.LINK_HEALTH) & np.isin(subjects, _lossy_links(worlds)))
    for kind, tool in VERDICT_KINDS.items():
        for each in scenarios:
            if would_find.py_func(each.cause, each.target, tool, each.target):
                chosen |= (kinds == kind) & (subjects == each.target)
    return chosen


def _lossy_links(worlds: Sequence[Episode]) -> list[int]:
    return sorted({world.scenario.target for world in worlds if CAUSE_ROWS[world.scenario.cause].reports_loss})


def log_likelihoods(worlds: Sequence[Episode], step: int) -> list[LogLikelihood]:
    """Of the stochastic evidence that the sampled world, the first, had brought by a step."""
    recipe, items = worlds[0].engine.recipe, worlds[0].items
    rows = np.flatnonzero(clues(worlds) & (items["arrival_time"] <= seconds(step)))
    columns = [kinds_of(items)[rows], *(items[name][rows] for name in ("subject", "issued_step", "serial", "finding"))]
    findings = [_Finding(*row) for row in zip(*(column.tolist() for column in columns), strict=True)]
    reports = {(each.subject, each.step): each.code for each in findings if each.kind == Kind.LINK_HEALTH}
    report_terms = [
        [report_term(recipe, mode, reports.get((link, close)), seconds(step - close)) for link, close, mode in windows]
        for windows in _telling_windows(worlds, step)
    ]
    return [
        LogLikelihood(
            _log_product(terms),
            _log_product([_verdict_term(world, each) for each in findings if each.kind in VERDICT_KINDS]),
            _log_product([_operator_term(world, each) for each in findings if each.kind == Kind.OPERATOR_REPORT]),
            len(terms),
        )
        for world, terms in zip(worlds, report_terms, strict=True)
    ]


class _Finding(NamedTuple):
    kind: int
    subject: int
    step: int
    serial: int
    code: int


def _telling_windows(worlds: Sequence[Episode], step: int) -> list[list[tuple[int, int, int]]]:
    """For each world, the (link, closing step, mode) of the windows in which the running worlds' modes differ."""
    closes = np.arange(WINDOW_STEPS, step + 1, WINDOW_STEPS)
    running = np.array([closes <= world.step for world in worlds])
    windows: list[list[tuple[int, int, int]]] = [[] for _ in worlds]
    for link in _lossy_links(worlds):
        sets = np.array([world.state.link_modes[: len(closes)] for world in worlds])
        modes = np.where(sets["backup"] >> link & 1, BACKUP, (sets["lossy"] >> link & 1) * DOWN)
        telling = (running & (modes != modes[0])).any(axis=0)
        for own, its_modes, counted in zip(windows, modes, running & telling, strict=True):
            own += [(link, *each) for each in zip(closes[counted].tolist(), its_modes[counted].tolist(), strict=True)]
    return windows


def _verdict_term(world: Episode, verdict: _Finding) -> float:
    tool = VERDICT_KINDS[verdict.kind]
    accuracy = verdict_accuracy(world.engine.recipe, TOOLS[tool])
    is_right = verdict.code != finds_fault(world, tool, verdict.subject, verdict.step, verdict.serial)
    return accuracy if is_right else 1 - accuracy


def _operator_term(world: Episode, report: _Finding) -> float:
    recipe, scenario = world.engine.recipe, world.scenario
    accuracy = recipe.results.operator_accuracy
    is_right = report.code == right_diagnosis.py_func(scenario.cause, scenario.onset_step, report.step)
    return accuracy if is_right else (1 - accuracy) / (len(recipe.causes) - 1)


def _log_product(terms: list[float]) -> float:
    return math.fsum(map(portable_log, terms))


def evidence_differs(sampled: Episode, twin: Episode, since: float, until: float) -> bool:
    """Whether the deterministic evidence that arrived after `since` tells the two worlds apart."""
    ours, theirs = (deterministic_evidence(world.items, since, until) for world in (sampled, twin))
    return not all(np.array_equal(ours[name], theirs[name]) for name in ours.keys() - {"row"})


def deterministic_evidence(items: np.ndarray, since: float, until: float) -> dict[str, np.ndarray]:
    """The items that arrived in between, by key, without what chance has a say in."""
    kinds, arrival = kinds_of(items), items["arrival_time"]
    rows = np.flatnonzero((since < arrival) & (arrival <= until) & (kinds != Kind.LINK_HEALTH))
    keys = keys_of(items, rows)
    rows = rows[np.argsort(keys)]
    payloads = items["payload"][rows]
    for kind in VERDICT_KINDS:
        payloads[kinds[rows] == kind, HEALTHY] = 0
    payloads[kinds[rows] == Kind.OPERATOR_REPORT] = 0
    columns = ("subject", "event_start", "event_time", "arrival_time", "valid_until")
    return {"row": rows, "key": np.sort(keys), "payload": payloads} | {name: items[name][rows] for name in columns}
