"""The posterior over a pair of look-alike causes, from everything that has reached the real defender."""

import math
from typing import NamedTuple

import numpy as np

from tegva.clock import WINDOW_STEPS, seconds
from tegva.jit.elementary import portable_exp, portable_log
from tegva.recipe import Recipe
from tegva.vocabulary import Cause, Kind, Report
from tegva.world.episode import Episode
from tegva.world.items import keys_of, kinds_of

UP, DOWN, BACKUP = range(3)
SQRT_TWO_PI = 2.5066282746310002


class LogLikelihood(NamedTuple):
    reports: float
    traces: float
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


def sampled_weight(log_sampled: float, log_twin: float) -> float:
    """From each world's log prior plus log-likelihood."""
    if math.isinf(log_twin) or math.isinf(log_sampled):  # only a tool accuracy of 0 or 1 can rule out the truth
        return 1.0
    return 1.0 / (1.0 + portable_exp(log_twin - log_sampled))


def is_broken(world: Episode, link: int, steps: np.ndarray | int) -> np.ndarray:
    return (world.state.link_states["broken"][steps] >> link & 1).astype(bool)


def _modes(world: Episode, link: int, steps: np.ndarray) -> np.ndarray:
    return np.where(world.state.link_states["backup"][steps] >> link & 1, BACKUP, is_broken(world, link, steps) * DOWN)


def log_likelihoods(sampled: Episode, twin: Episode, link: int) -> list[LogLikelihood]:
    """Of the stochastic evidence, in the sampled world and in the twin."""
    recipe, items, now = sampled.engine.recipe, sampled.items, sampled.now
    kinds = np.where(items["arrival_time"] <= now, kinds_of(items), -1)
    on_link = items["subject"] == link

    def findings(chosen: np.ndarray, when: str) -> list[tuple[int, int]]:
        return list(zip(items[when][chosen].tolist(), items["finding"][chosen].tolist(), strict=True))

    reports = dict(findings(on_link & (kinds == Kind.LINK_HEALTH), "issued_step"))
    traces = findings(on_link & (kinds == Kind.TRACE_LINK), "issued_step")
    diagnoses = findings(kinds == Kind.OPERATOR_REPORT, "issued_step")
    closes = np.arange(WINDOW_STEPS, min(sampled.step, twin.step) + 1, WINDOW_STEPS)
    closes = closes[_modes(sampled, link, closes) != _modes(twin, link, closes)]

    def under(world: Episode) -> LogLikelihood:
        trace_accuracy, operator_accuracy = recipe.results.trace_accuracy, recipe.results.operator_accuracy
        scenario = world.scenario
        window_terms = [
            report_term(recipe, mode, reports.get(close), seconds(sampled.step - close))
            for close, mode in zip(closes.tolist(), _modes(world, link, closes).tolist(), strict=True)
        ]
        trace_terms = [
            trace_accuracy if healthy != is_broken(world, link, min(step, world.step)) else 1 - trace_accuracy
            for step, healthy in traces
        ]
        operator_terms = [
            operator_accuracy
            if named == (scenario.cause if step >= scenario.onset_step - 1 else Cause.NONE)
            else (1 - operator_accuracy) / (len(Cause) - 1)
            for step, named in diagnoses
        ]
        return LogLikelihood(
            _log_product(window_terms), _log_product(trace_terms), _log_product(operator_terms), len(closes)
        )

    return [under(sampled), under(twin)]


def _log_product(terms: list[float]) -> float:
    return math.fsum(map(portable_log, terms))


def evidence_differs(sampled: Episode, twin: Episode, since: float) -> bool:
    """Whether the deterministic evidence that arrived after `since` tells the two worlds apart."""
    ours, theirs = (_deterministic_evidence(world.items, since, sampled.now) for world in (sampled, twin))
    return not all(np.array_equal(one, other) for one, other in zip(ours, theirs, strict=True))


def _deterministic_evidence(items: np.ndarray, since: float, now: float) -> list[np.ndarray]:
    kinds, arrival = kinds_of(items), items["arrival_time"]
    rows = np.flatnonzero((since < arrival) & (arrival <= now) & (kinds != Kind.LINK_HEALTH))
    keys = keys_of(items, rows)
    rows = rows[np.argsort(keys)]
    payloads = items["payload"][rows]
    payloads[kinds[rows] == Kind.TRACE_LINK, 0] = 0
    payloads[kinds[rows] == Kind.OPERATOR_REPORT] = 0
    columns = ("subject", "event_start", "event_time", "arrival_time", "valid_until")
    return [np.sort(keys), payloads, *(items[name][rows] for name in columns)]
