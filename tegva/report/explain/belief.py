"""How the posterior got to its value: the builder's own likelihood, asked again at each earlier moment."""

from bisect import bisect_left
from typing import Any

import numpy as np

from tegva.clock import WARM_UP_STEPS, WINDOW_STEPS, seconds, steps_covering
from tegva.labelling.posterior import evidence_differs, log_likelihoods, sampled_weight
from tegva.labelling.snapshot import DecisionPoint
from tegva.pipeline.progress import counted
from tegva.report.explain.findings import finding_words, name_of
from tegva.vocabulary import Cause, Kind
from tegva.world.episode import Episode
from tegva.world.items import keys_of, kinds_of

Move = dict[str, Any]
LEAST_MOVE = 1e-12


class Belief:
    """The posterior's past, for an episode and its twin that stand at a decision."""

    def __init__(self, sampled: Episode, twin: Episode, point: DecisionPoint) -> None:
        self._sampled, self._twin, self._twin_step = sampled.copy(), twin.copy(), twin.step
        self._link, self._worlds, self._step = sampled.scenario.ambiguous_group or 0, point.worlds, point.step
        self._first_step = min(sampled.scenario.onset_step, twin.scenario.onset_step, point.step) - 1

    def moves(self) -> list[Move]:
        """From the prior on. Each has a `time`, the `items` behind it, `what` happened and the new `p_link`."""
        excluded_at = self._excluded_at()
        last_step = self._step if excluded_at is None else excluded_at - 1
        before, moves = self._first_step, [self._move(self._first_step, [], "prior")]
        for step, items in self._clues(last_step).items():
            moves.append(self._silence(before, step - 1))
            moves.append(self._move(step, items, "; ".join(map(finding_words, items))))
            before = step
        moves.append(self._silence(before, last_step))
        if excluded_at is not None:
            moves.append(self._exclusion(excluded_at))
        return [
            move
            for move, earlier in zip(moves, [None, *moves], strict=False)
            if earlier is None or abs(move["p_link"] - earlier["p_link"]) > LEAST_MOVE
        ]

    def _wind_to(self, step: int) -> None:
        """The logs and the links' histories stay. Only the clocks move, and what reads them looks no further."""
        self._sampled.defender["step"], self._twin.defender["step"] = step, min(step, self._twin_step)

    def _move(self, step: int, items: list[np.void], what: str, weight: float | None = None) -> Move:
        if weight is None:
            self._wind_to(step)
            likelihoods = log_likelihoods(self._sampled, self._twin, self._link)
            ours, theirs = (self._worlds["log_prior"] + [each.total for each in likelihoods]).tolist()
            weight = sampled_weight(ours, theirs)
        p_link = weight if self._sampled.scenario.cause == Cause.LINK_FAULT else 1 - weight
        return {"time": seconds(step), "items": [name_of(item) for item in items], "what": what, "p_link": p_link}

    def _silence(self, after_step: int, last_step: int) -> Move:
        windows = last_step // WINDOW_STEPS - after_step // WINDOW_STEPS
        return self._move(last_step, [], f"no loss report, while {counted(windows, 'window')} closed")

    def _clues(self, last_step: int) -> dict[int, list[np.void]]:
        """The items that have a term in the likelihood, by the step at which they arrive."""
        items, clues = self._sampled.items, dict[int, list[np.void]]()
        kinds, on_link = kinds_of(items), items["subject"] == self._link
        counted_in = (on_link & np.isin(kinds, (Kind.LINK_HEALTH, Kind.TRACE_LINK))) | (kinds == Kind.OPERATOR_REPORT)
        for item in items[counted_in]:
            if self._first_step < (step := _arrival_step(item)) <= last_step:
                clues.setdefault(step, []).append(item)
        return dict(sorted(clues.items()))

    def _excluded_at(self) -> int | None:
        def is_excluded(step: int) -> bool:
            self._wind_to(step)
            tripped = bool(self._twin.trip_code) and step >= self._twin_step
            return tripped or evidence_differs(self._sampled, self._twin, seconds(WARM_UP_STEPS))

        steps = range(self._first_step, self._step + 1)
        return steps[bisect_left(steps, True, key=is_excluded)] if self._worlds["excluded"].any() else None

    def _exclusion(self, step: int) -> Move:
        if self._twin.trip_code and step >= self._twin_step:
            return self._move(step, [], "the plant still runs, and under the other cause it would have tripped", 1.0)
        ours, theirs = (_arriving(world.items, step) for world in (self._sampled, self._twin))
        telling = [item for content, item in ours.items() if content not in theirs]
        if not telling:
            return self._move(step, [], "an item that the other cause would have brought does not come", 1.0)
        return self._move(step, telling, f"{finding_words(telling[0])}, unlike under the other cause", 1.0)


def _arrival_step(item: np.void) -> int:
    step = steps_covering(float(item["arrival_time"])) - 1  # rounding can put that one step late
    return step if item["arrival_time"] <= seconds(step) else step + 1


def _arriving(items: np.ndarray, step: int) -> dict[tuple[int, bytes], np.void]:
    arrival = items["arrival_time"]
    rows = np.flatnonzero((seconds(step - 1) < arrival) & (arrival <= seconds(step)))
    rows = rows[kinds_of(items)[rows] != Kind.LINK_HEALTH]
    keys = keys_of(items, rows).tolist()
    return {(key, items["payload"][row].tobytes()): items[row] for key, row in zip(keys, rows, strict=True)}
