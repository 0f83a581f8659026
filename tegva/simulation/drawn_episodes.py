"""Puts a world that was drawn from a belief into an episode, with the desk and the log that the history implies."""

import threading
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL, KIND_OF_SOURCE
from tegva.inference.drawing import Draw
from tegva.inference.history import History
from tegva.jit import entry_point
from tegva.vocabulary import Effect, Kind, Status, Wake
from tegva.vocabulary.clock import NEVER, WINDOW_STEPS, seconds, steps_covering
from tegva.world.defender.memory import DEFENDER
from tegva.world.desk.events import post_alerts
from tegva.world.desk.evidence import SUBMISSION, log_alerts
from tegva.world.desk.records import ENTRY, Phase
from tegva.world.engine import Engine
from tegva.world.episode import Episode
from tegva.world.published_clock import step_after_warm_up
from tegva.world.rules import ACTION_ARGUMENT, ACTION_EFFECT
from tegva.world.state import log_of, state_at


class Knowledge(NamedTuple):
    """The part of a view that a belief is made from."""

    engine: Engine  # of the recipe that the defender believes in
    history: History
    valid_items: np.ndarray
    defender: bytes  # its DEFENDER record
    reasons: int  # the Wake flags
    monitor_silences: bool
    notes: dict[Any, Any]

    def defenders(self) -> np.ndarray:
        """Return a fresh copy of the defender's record, in an array of one."""
        return np.frombuffer(bytearray(self.defender), DEFENDER)


class EpisodeMaker:
    """Makes episodes that stand where a view does. What the defender knows is the same in all of them."""

    def __init__(self, knowledge: Knowledge, seed: int, loop: np.ndarray) -> None:
        """`seed` seeds their futures, and `loop` holds the readings that a replay attack would send."""
        self._knowledge, self._seed, self._loop = knowledge, seed, loop
        self.engine, self._step, self._rules = knowledge.engine, knowledge.history.step, knowledge.engine.rules[0]
        self._of_thread = threading.local()  # It holds the episode that `passing` reuses.

    def whole(self, draw: Draw) -> Episode:
        """Return a new episode with the whole history in its log. Its running tools have yet to get their ends."""
        episode = self._blank(draw, keeps_log=True)
        self._fill(episode, draw, self._knowledge.history.items)
        delivered = episode.state.lane["network"]["delivered"][0]
        samples = episode.recorder["window"]["samples"]["values"][:, :, 0]
        # The samples of the unfinished window are not known. They only have to differ where the readings move.
        moved = episode.state.lane["detectors"]["moved"].item() >> np.arange(len(delivered)) & 1
        samples[:] = delivered.T * (1 + 1e-9 * moved * np.arange(1, WINDOW_STEPS + 1)[:, None])
        return episode

    def passing(self, draw: Draw) -> Episode:
        """Return an episode with only the valid items in its log. This thread's next call overwrites it."""
        if not hasattr(self._of_thread, "episode"):
            self._of_thread.episode = self._blank(draw, keeps_log=False)
        self._fill(self._of_thread.episode, draw, self._knowledge.valid_items)
        return self._of_thread.episode

    def _blank(self, draw: Draw, keeps_log: bool) -> Episode:
        scenario = replace(draw.scenario, seed=self._seed)
        episode = Episode(self._knowledge.engine, scenario, keeps_log=keeps_log)
        episode.desk["submissions"] = len(self._submissions)
        episode.make_room(len(self._agenda))
        return episode

    def _fill(self, episode: Episode, draw: Draw, items: np.ndarray) -> None:
        knowledge, state, defender = self._knowledge, episode.state, self._knowledge.defenders()
        backup_available = bool(defender["backup_available"][0])
        episode.scenario = replace(draw.scenario, seed=self._seed, backup_available=backup_available)
        for name in ("lane", "tape", "desk", "injection"):
            getattr(state, name).view(np.uint8)[:] = draw.particle[name].view(np.uint8)
        state.desk["defender"].view(np.uint8)[:] = defender.view(np.uint8)
        desk = episode.desk
        for name, value in self._counters.items():
            desk[name] = value
        desk["tally"]["resource_units"], desk["wake"] = self._resource_units, knowledge.reasons
        state.agenda[: len(self._agenda)] = self._agenda
        state.submissions[: len(self._submissions)] = self._submissions
        replays = episode.state.injection["channels"][0] and not episode.state.injection["value"][0]
        episode.state = state._replace(loop=self._loop[: None if replays else 0])
        episode.replace_log(items)
        episode.recorder["receipts"] = len(self._receipts)
        _send_alerts_on_their_way(knowledge.engine.rules, episode.address)

    @cached_property
    def _receipts(self) -> np.ndarray:
        items = self._knowledge.history.items
        return items[KIND_OF_SOURCE[items["source"]] == Kind.RECEIPT]

    @cached_property
    def _submissions(self) -> np.ndarray:
        rows = np.zeros(len(self._knowledge.history.submissions), SUBMISSION)
        rows[["step", "action", "accepted"]] = list(self._knowledge.history.submissions)
        return rows

    @cached_property
    def _resource_units(self) -> float:
        started = self._receipts[self._receipts["finding"] == Status.RUNNING]
        return float(np.cumsum([0.0, *self._rules["tool_units"][started["detail"]]])[-1])

    @cached_property
    def _counters(self) -> dict[str, int]:
        """The fields of the desk that follow from the clock and the history."""
        step, items, ticks = self._step, self._knowledge.history.items, 1
        while (next_tick := step_after_warm_up(False, ticks * self._rules["tick"])) <= step:
            ticks += 1
        return {
            "next_event": step + 1,
            "agenda_size": len(self._agenda),
            "silent_until": max((start + steps_covering(wait) for start, wait in self._silences), default=0),
            "ticks": ticks,
            "next_tick": next_tick,
            "first_window": step // WINDOW_STEPS,
            "next_window": step // WINDOW_STEPS,
            "submissions": len(self._submissions),
            "results": np.count_nonzero(items["submission"] >= 0) - len(self._receipts),
        }

    @cached_property
    def _silences(self) -> list[tuple[int, float]]:
        """The step and the length of each monitor that has silenced the defender."""
        monitors = [each for each in self._knowledge.history.submissions if ACTION_EFFECT[each.action] == Effect.REMIND]
        silencing = monitors if self._knowledge.monitor_silences else []
        return [(each.step, ACTION_ARGUMENT[each.action]) for each in silencing if each.accepted]

    @cached_property
    def _agenda(self) -> np.ndarray:
        """The ENTRY rows that the history implies: actions that are queued or running, and wake-ups that are due."""
        rules, entries = self._rules, []

        def add(phase: Phase, start: int, delay: float, **fields: float) -> None:
            entry = np.zeros((), ENTRY)
            entry["phase"], entry["due"] = phase, seconds(start, delay)
            entry["step"] = start + max(steps_covering(min(delay, NEVER)), 1)
            for name, value in fields.items():
                entry[name] = value
            if entry["step"] > self._step or phase == Phase.COMPLETE:
                entries.append(entry)

        last = {number: rest for number, *rest in self._receipts[["submission", "finding", "issued_step"]].tolist()}
        for number, (status, step) in last.items():
            submitted, action, accepted = self._knowledge.history.submissions[number]
            own = {"action": action, "submission": number, "submitted_step": submitted}
            if status == Status.ACCEPTED:  # What it cites is not on record, and is taken to hold.
                add(
                    Phase.START,
                    step,
                    rules["latency"],
                    **own,
                    cited_subjects=1 << ACTION_TARGET[action],
                    cited_until=np.inf,
                )
            elif status == Status.RUNNING:
                add(Phase.COMPLETE, step, rules["tool_median"][ACTION_TOOL[action]], **own, started_step=step)
            elif not accepted:
                add(Phase.WAKE, step, 0.0, wake_reason=Wake.ACTION_ENDED)
            elif status == Status.SUCCEEDED and ACTION_EFFECT[action] in (Effect.TO_BACKUP, Effect.SET_PRODUCTION):
                add(Phase.WAKE, step, rules["reminder"], wake_reason=Wake.REMINDER)
            elif status == Status.SUCCEEDED and ACTION_EFFECT[action] == Effect.REMIND:
                add(Phase.WAKE, step, ACTION_ARGUMENT[action], wake_reason=Wake.REMINDER)
        for step, wait in self._silences:
            add(Phase.WAKE, step, wait, wake_reason=Wake.REMINDER)
        return np.array(entries, ENTRY)


@entry_point
def _send_alerts_on_their_way(all_rules: np.ndarray, address: int) -> None:
    """Log and post the alerts of the lane's last window, if they have yet to arrive."""
    state, rules = state_at(address), all_rules[0]
    desk, detectors = state.desk[0], state.lane[0].detectors
    close = desk.defender.step - desk.defender.step % WINDOW_STEPS
    stale, deviant = int(detectors.stale_alerts[0]), int(detectors.deviation_alerts[0])
    if stale or deviant:
        post_alerts(desk, rules, close, stale, deviant)
        if desk.alert_step > desk.defender.step:
            log_alerts(log_of(state), rules, detectors, 0, close)
        else:
            desk.alert_step, desk.next_event = NEVER, desk.defender.step + 1
