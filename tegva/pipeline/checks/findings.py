"""The list of checks, and the tally of what each examined and found."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

KEPT_FAILURES = 5  # of each check; the others are only counted


class Check(NamedTuple):
    """The description of one check. `unit` names what it counts."""

    group: str
    unit: str
    statement: str


CHECKS = {
    "checksums": Check("integrity", "files", "Every file has the checksum in the manifest"),
    "content_hash": Check("integrity", "episodes", "The parts hold the planned episodes and give the content hash"),
    "tables": Check("integrity", "rows", "The tables agree with the parts"),
    "evidence": Check("integrity", "slots", "Each slot holds a distinct item of its episode, as the parts have it"),
    "payloads": Check("integrity", "slots", "Payloads are finite, within their width, and have the right one-hots"),
    "rollouts": Check("integrity", "decisions", "Each decision has its worlds, posterior and every rollout"),
    "labels": Check("integrity", "rows", "Labels and decision fields agree with the raw rows to 1e-9"),
    "kernel_hash": Check("integrity", "kernels", "The kernel has the published hash"),
    "own_actions": Check("leakage", "slots", "No row holds a receipt or result of its own or a later action"),
    "future_items": Check(
        "leakage", "valid items", "No valid item was issued after, or tells of a time after, its row"
    ),
    "retractions": Check("leakage", "slots", "No item shows a future retraction"),
    "valid_items": Check("leakage", "valid items", "No valid item is missing from its row"),
    "candidates": Check("leakage", "decisions", "The candidates follow from the valid items"),
    "splits": Check("leakage", "episodes", "Each seed is in one split, that of its hash"),
    "scaler": Check("leakage", "items", "The scaler is fitted on training episodes only"),
    "hidden_fields": Check("leakage", "fields", "No hidden field is among the inputs"),
    "replay": Check("replay", "decisions", "With another future, the valid inputs are bit-identical"),
    "reproduction": Check("reproduction", "episodes", "Simulating again gives the same rows, bit for bit"),
    "kernel_labels": Check("reproduction", "candidates", "On the kernel, 99 % of the belief costs agree within 1e-6"),
}


@dataclass(frozen=True)
class Failure:
    """One thing that a check found wrong, and where."""

    problem: str
    seed: int | None = None
    decision: int | None = None  # counted from 0 within the episode, as `tegva explain` does
    step: int | None = None
    item: int | None = None

    def __str__(self) -> str:
        names = ("seed", "decision", "step", "item")
        place = ", ".join(f"{name} {getattr(self, name)}" for name in names if getattr(self, name) is not None)
        return f"{place}: {self.problem}" if place else self.problem


def at_decision(decisions: np.ndarray, row: int, problem: str, item: int | None = None) -> Failure:
    """Return a failure at one row of `decisions`, a table that holds whole episodes."""
    seed = int(decisions["seed"][row])
    number = int(np.count_nonzero(decisions["seed"][:row] == seed))
    return Failure(problem, seed, number, int(decisions["step"][row]), None if item is None else int(item))


def at_row(decisions: np.ndarray, row: np.void, problem: str) -> Failure:
    """Return a failure at a row of any raw table, with as much of its seed, decision and item as that has."""
    keys = {name: int(row[name]) for name in ("seed", "step", "item") if name in (row.dtype.names or ())}
    found = np.flatnonzero((decisions["seed"] == keys["seed"]) & (decisions["step"] == keys.get("step", -1)))
    return at_decision(decisions, found[0], problem) if len(found) else Failure(problem, **keys)


@dataclass(frozen=True)
class CheckResult:
    """The outcome of one check: how many rows it examined, and how many failed."""

    name: str
    group: str
    statement: str
    state: Literal["passed", "failed", "skipped"]
    examined: int
    unit: str
    failed: int
    failures: tuple[Failure, ...]  # the first few
    note: str  # why it was skipped, or what it left out


@dataclass(frozen=True)
class CheckReport:
    """What `tegva.check` returns: a result for each check."""

    content_hash: str
    results: tuple[CheckResult, ...]
    notices: tuple[str, ...] = ()  # the build's known faults, which no check can find

    @property
    def ok(self) -> bool:
        """Return whether no check failed. A skipped check does not count as failed."""
        return not any(result.failed for result in self.results)


class Findings:
    """Collects what each check examined and found. A check that examined nothing counts as skipped."""

    def __init__(self) -> None:
        self.examined: Counter[str] = Counter()
        self.failed: Counter[str] = Counter()
        self.failures: dict[str, list[Failure]] = defaultdict(list)
        self.notes: dict[str, str] = {}

    def count(self, check: str, rows: int | np.integer) -> None:
        self.examined[check] += int(rows)

    def fail(self, check: str, failure: Failure) -> None:
        self.failed[check] += 1
        if len(self.failures[check]) < KEPT_FAILURES:
            self.failures[check].append(failure)

    def fail_where(self, check: str, wrong: np.ndarray, describe: Callable[..., Failure]) -> None:
        """Record a failure for each true entry of `wrong`. `describe` makes one from an entry's indices."""
        if wrong.any():
            places = np.argwhere(wrong)
            self.failed[check] += len(places)
            kept = self.failures[check]
            kept += [describe(*map(int, place)) for place in places[: KEPT_FAILURES - len(kept)]]

    def note(self, checks: Iterable[str], text: str) -> None:
        """Say why these checks were skipped, or what they left out. A check keeps its first note."""
        for check in checks:
            self.notes.setdefault(check, text)

    def add(self, later: "Findings") -> None:
        """Add what the checks counted and found in later rows."""
        self.examined.update(later.examined)
        self.failed.update(later.failed)
        for check, failures in later.failures.items():
            self.failures[check] = [*self.failures[check], *failures][:KEPT_FAILURES]

    def results(self) -> tuple[CheckResult, ...]:
        return tuple(map(self._result, CHECKS))

    def _result(self, name: str) -> CheckResult:
        group, unit, statement = CHECKS[name]
        examined, failed = self.examined[name], self.failed[name]
        state: Literal["passed", "failed", "skipped"] = "passed" if examined else "skipped"
        if failed:
            state = "failed"
        note = self.notes.get(name, f"there are no {unit} to examine" if state == "skipped" else "")
        return CheckResult(name, group, statement, state, examined, unit, failed, tuple(self.failures[name]), note)


def differs(found: np.ndarray, expected: np.ndarray, tolerance: float = 0.0, rounding: float = 0.0) -> np.ndarray:
    """Return, for each entry of the first axis, whether any of its values differs. NaN equals NaN."""
    if (found == expected).all():  # the usual case, and much faster than the reduction by entry
        return np.zeros(len(found), bool)
    if tolerance:
        unequal = ~np.isclose(found, expected, rtol=tolerance, atol=tolerance + rounding, equal_nan=True)
    else:
        unequal = (found != expected) & ((found == found) | (expected == expected))
    return unequal.any(axis=tuple(range(1, unequal.ndim)))
