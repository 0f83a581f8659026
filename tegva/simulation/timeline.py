"""What happened in an episode and when, read from its evidence log: the tools' runs, and the alerts and reports."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.reading.evidence_text import finding_words
from tegva.vocabulary import ACTIONS, LINK_REPORT_KINDS, TOOL_ROWS, Effect, Kind, Status
from tegva.vocabulary.clock import seconds
from tegva.world.defender.items import kinds_of
from tegva.world.episode import Episode


class ToolRun(NamedTuple):
    """What became of one submitted action. Times are in seconds, and a monitor lasts until its reminder."""

    action: str
    submitted: float
    started: float | None  # It is None if the action was rejected, or the episode ended first.
    ended: float | None  # It finished or was rejected then. It is None if the episode ended first.
    result: str | None  # This says in words what it found.

    @property
    def rejected(self) -> bool:
        return self.started is None and self.ended is not None


class Signal(NamedTuple):
    """An alert or a link's report that has reached the defender."""

    time: float
    what: str
    is_new: bool  # No earlier item that says the same was still valid.


def tool_runs(episode: Episode) -> list[ToolRun]:
    """Return a run for each submission so far, in their order. The episode must keep its log."""
    items = episode.items[episode.items["submission"] >= 0]
    is_receipt = kinds_of(items) == Kind.RECEIPT
    receipts = items[is_receipt][["submission", "finding", "event_time"]].tolist()
    times = {(number, status): time for number, status, time in receipts}
    results = {int(item["submission"]): finding_words(item) for item in items[~is_receipt]}
    runs = []
    for number, (step, action) in enumerate(episode.submissions[["step", "action"]].tolist()):
        started, ended = times.get((number, Status.RUNNING)), times.get((number, Status.SUCCEEDED))
        if started is None:
            ended = times.get((number, Status.REJECTED))
        elif ended is not None and TOOL_ROWS[ACTIONS[action].tool].effect == Effect.REMIND:
            reminder = ended + ACTIONS[action].argument
            ended = reminder if reminder <= episode.now else None
        runs.append(ToolRun(ACTIONS[action].name, seconds(step), started, ended, results.get(number)))
    return runs


def signals(episode: Episode) -> list[Signal]:
    """Return the alerts and reports so far, in order of arrival. The episode must keep its log."""
    items = episode.items
    items = items[np.isin(kinds_of(items), (Kind.ALERT, *LINK_REPORT_KINDS)) & (items["arrival_time"] <= episode.now)]
    found, valid_until = [], dict[str, float]()
    for item in items[np.argsort(items["arrival_time"], kind="stable")]:
        time, what = float(item["arrival_time"]), finding_words(item)
        found.append(Signal(time, what, time >= valid_until.get(what, 0.0)))
        valid_until[what] = float(item["valid_until"])
    return found
