"""Lets a policy sleep through the wake-ups that bring no news."""

import math
from typing import TypeAlias

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.simulation.position import Position
from tegva.vocabulary.clock import WINDOW_STEPS, seconds

Condition: TypeAlias = tuple[int, int, int, int]  # This is an item's kind, subject, detail and finding.
_COLUMNS = ["source", "subject", "detail", "finding", "serial", "event_time", "arrival_time"]
_IS_SIGNAL = np.isin(KIND_OF_SOURCE, (v.Kind.ALERT, *v.LINK_REPORT_KINDS))  # This and the next are by source.
_IS_RECEIPT = KIND_OF_SOURCE == v.Kind.RECEIPT


class NewsWatch:
    """Tells whether a policy that asked to be woken at news sleeps on. It reads only what a view holds.

    News is an alert or a report, the end of an action, or a reminder that an action has set. An alert or a backup
    report that repeats an earlier one is news only if it is the first to follow the end of a remedy.
    """

    def __init__(self, position: Position) -> None:
        detectors = position.episode.engine.recipe.detectors
        # An alert that comes later than this after the last of its kind is new: its condition has lapsed in between.
        self._longest_pause = max(detectors.lifetime, seconds((detectors.repeat_windows + 1) * WINDOW_STEPS))
        self._until = -math.inf  # The policy sleeps until this time, at most.
        self._read_step = -1  # The alerts and reports that had arrived by this step have been read.
        self._read_serial = 0  # So have the receipts up to this serial number.
        self._remedy_ended = -math.inf
        self._last_seen: dict[Condition, float] = {}  # This has the event time of each condition's newest item.

    def begin(self, items: np.ndarray, step: int, duration: float) -> None:
        """Start a sleep of at most `duration` seconds, at a step at which the policy was shown these valid items."""
        self._read(items[_COLUMNS], step)
        self._until = seconds(step, duration)

    def end(self) -> None:
        self._until = -math.inf

    def sleeps_on(self, position: Position) -> bool:
        """Return whether the policy sleeps through the wake-up at which the position stands. If not, end its sleep."""
        if self._until == -math.inf:
            return False
        episode = position.episode
        if episode.now < self._until and not position.reasons & v.Wake.REMINDER:
            items = episode.items[_COLUMNS][episode.valid_rows(position.survey)]
            if not self._read(items, episode.step):
                return True
        self.end()
        return False

    def _read(self, items: np.ndarray, step: int) -> bool:
        """Take note of the valid items that have not been read yet, and return whether any is news."""
        signals = _IS_SIGNAL[items["source"]] & (items["arrival_time"] > seconds(self._read_step))
        # An action can be rejected in the step of its submission, so only its serial shows that a receipt is new.
        receipts = _IS_RECEIPT[items["source"]] & (items["serial"] > self._read_serial)
        self._read_step = max(step, self._read_step)
        self._read_serial = int(items["serial"][receipts].max(initial=self._read_serial))
        rows = items[signals | receipts].tolist()
        news = [self._note((v.SOURCE_KIND[source], *codes), time) for source, *codes, _, time, _ in rows]
        return any(news)

    def _note(self, condition: Condition, time: float) -> bool:
        """Take note of one item, and return whether it is news."""
        kind, _, detail, finding = condition
        if kind == v.Kind.RECEIPT:
            if finding != v.Status.SUCCEEDED:
                return finding == v.Status.REJECTED
            if v.TOOL_FAMILY[detail] == v.Family.RESPOND:
                self._remedy_ended = max(time, self._remedy_ended)
            return v.TOOL_ROWS[detail].effect != v.Effect.REMIND  # A monitor ends with its reminder.
        if kind != v.Kind.ALERT and (kind, finding) != (v.Kind.LINK_HEALTH, v.Report.BACKUP):
            return True
        last = self._last_seen.get(condition)
        self._last_seen[condition] = time if last is None else max(time, last)
        if last is None or last <= self._remedy_ended < time:
            return True
        return kind == v.Kind.ALERT and time - last > self._longest_pause
