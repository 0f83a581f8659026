"""One episode, driven from Python a wake-up at a time."""

from typing import Any, NamedTuple

import numpy as np

from tegva.clock import NEVER, WARM_UP_STEPS, WINDOW_STEPS, seconds
from tegva.dataset.schema import ITEMS
from tegva.jit import Record
from tegva.jit.blocks import duplicate
from tegva.plant.numerics import tape_key
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import new_process_tape
from tegva.vocabulary import ACTIONS, GROUPS
from tegva.world import stepping
from tegva.world.desk import ENTRY, EVENT, new_desk, set_incident
from tegva.world.detectors import WARM_UP_WINDOWS, calibrate
from tegva.world.engine import Engine, amendment_address
from tegva.world.evidence import MOST_ITEMS_PER_WINDOW, RECORDER, SUBMISSION
from tegva.world.injection import new_injection
from tegva.world.items import NO_CITATION, Citation, citation_of, newest_relevant
from tegva.world.lanes import new_lanes, start_meters
from tegva.world.plans import PLAN
from tegva.world.rules import DEPARTURES
from tegva.world.scenario import Scenario
from tegva.world.stepping import AtWakeup
from tegva.world.tape import draw_tape

FIRST_LOG_SIZE, FIRST_AGENDA_SIZE, FIRST_TOOL_DRAWS = 2048, 64, 32


class Proposal(NamedTuple):
    action: int
    citation: Citation = NO_CITATION
    escalates: bool = False  # it is the playbook's own escalation


class Holdings(NamedTuple):
    rows: np.ndarray  # of the valid items, by arrival
    can_cite: bool


def plan_of(policy: int, defenders: np.ndarray, plans: np.ndarray, departures: bytes | None = None) -> list[Proposal]:
    """What a compiled policy would submit for a defender. Both arrays hold one record; `plans` is scratch space."""
    size = stepping.make_plan(policy, defenders, plans)
    if departures is not None:
        size = stepping.amend_plan(amendment_address(), np.frombuffer(departures, DEPARTURES), defenders, plans)
    if not size:
        return []
    actions, citations = plans["actions"][0, :size].tolist(), plans["citations"][0, :size].tolist()
    return [
        Proposal(action, Citation(subjects, until, keys[:count].copy()), bool(index == plans["escalation"][0]))
        for index, (action, (subjects, until, count, keys)) in enumerate(zip(actions, citations, strict=True))
    ]


class Episode:
    """A world that has been through its warm-up. All its state is in `state`, so `copy` is a snapshot."""

    def __init__(self, engine: Engine, scenario: Scenario, *, keep_trajectory: bool = False) -> None:
        self.engine, self.scenario = engine, scenario
        recipe = engine.recipe
        self._entropy, self._outages = [scenario.seed], np.zeros(len(GROUPS), np.int64)
        self._first_live_row = 0
        windows = scenario.end_step // WINDOW_STEPS
        tape = draw_tape(engine.rules, self._entropy, self._outages, windows, FIRST_TOOL_DRAWS)
        key = tape_key(recipe, scenario.seed)
        lanes = new_lanes(recipe, scenario, int(engine.rules["integrator"]["model"][0]))
        self.base_readings = lanes["plant"]["field"][0, :, 0].copy()
        injection, loop = new_injection(recipe, scenario, self.base_readings)
        self.state = stepping.State(
            rules=engine.rules,
            lanes=lanes,
            injection=injection,
            loop=loop,
            tapes=new_process_tape(
                key, recipe.plant.noise_scale, scenario.background, scenario.disturbances, scenario.onset_step
            ),
            desk=new_desk(recipe, scenario),
            recorder=np.zeros(1, RECORDER),
            plan=np.zeros(1, PLAN),
            agenda=np.zeros(FIRST_AGENDA_SIZE, ENTRY),
            outbox=np.zeros(FIRST_AGENDA_SIZE, EVENT),
            window_draws=tape.windows,
            tool_draws=tape.tools,
            items=np.zeros(FIRST_LOG_SIZE, ITEMS),
            submissions=np.zeros(FIRST_TOOL_DRAWS, SUBMISSION),
            windows=np.zeros(windows, stepping.WINDOW_STATE),
            warm_up_means=np.zeros((WARM_UP_WINDOWS, CHANNELS)),
            trajectory=np.zeros(scenario.end_step + 1 if keep_trajectory else 0, stepping.TRAJECTORY),
        )
        self._bind()
        self.recorder["seed"], self.recorder["summaries_until"] = scenario.seed, NEVER
        self._warm_up()

    def _bind(self) -> None:
        """Keeps views of the records, since NumPy makes them slowly."""
        self.desk: Record = self.state.desk[0]
        self.defender: Record = self.desk["defender"]
        self.recorder: Record = self.state.recorder[0]
        self._defenders = self.state.desk["defender"]
        self._trip_codes = self.state.lanes["meters"]["trip_code"][0]

    def _warm_up(self) -> None:
        block, recipe = self.state.lanes[0], self.engine.recipe
        if len(self.state.trajectory):
            self.state.trajectory[0] = (*[block["plant"]["field"][:, 0]] * 2, block["plant"]["process"]["valves"][:, 0])
        self.run_to(WARM_UP_STEPS)
        calibrate(block["detectors"], self.state.warm_up_means, recipe.detectors.deviation_floor)
        start_meters(block, recipe.plant.near_limit_share)
        self.defender["memory"] = np.zeros((), self.defender["memory"].dtype)  # the warm-up's reports are not handed on

    @property
    def step(self) -> int:
        return int(self.defender["step"])

    @property
    def now(self) -> float:
        return seconds(self.step)

    @property
    def trip_code(self) -> int:
        return int(self._trip_codes[0])

    @property
    def over(self) -> bool:
        return self.trip_code != 0 or self.step >= self.scenario.end_step

    @property
    def silenced(self) -> bool:
        return bool(self.step < self.desk["silent_until"])

    @property
    def items(self) -> np.ndarray:
        """The evidence log, with items still on their way."""
        return self.state.items[: self.recorder["size"]]

    def return_steps(self, until: int = NEVER) -> np.ndarray:
        """The window closes at which the attacker came back."""
        return (np.flatnonzero(self.state.windows["returned"][: until // WINDOW_STEPS]) + 1) * WINDOW_STEPS

    def was_faulty(self, step: int, serial: int) -> bool:
        """Whether the fault was there when the result with this serial number was taken, in that step."""
        later = self.state.windows[step // WINDOW_STEPS :]
        before_return = later[later["returned"]] if self.scenario.attack else later[:0]
        state = before_return[0] if len(before_return) else self.desk
        return self._began_and_lasted(step, serial, state["repaired_step"], state["results_before_repair"])

    def was_attacked(self, step: int, serial: int) -> bool:
        """Likewise, whether an attacker was on its link."""
        attacker = self.desk["attacker"]
        ended = (attacker["secured_step"], attacker["results_before_secured"])
        return bool(self.scenario.attack) and self._began_and_lasted(step, serial, *ended)

    def _began_and_lasted(self, step: int, serial: int, end_step: int, results_before_end: int) -> bool:
        ended = end_step >= 0 and (step, serial) > (int(end_step), int(results_before_end))
        return self.scenario.onset_step <= step and not ended

    def follow_returns(self, other: "Episode") -> None:
        """Up to the other's step, this world's attacker comes back if it can when that one's did, and otherwise not."""
        draws = duplicate(self.state.window_draws)
        draws["attacker_returns"] = other.state.windows["returned"][int(self.desk["first_window"]) :]
        self.state = self.state._replace(window_draws=draws)

    def next_wakeup(self, last_step: int = NEVER) -> int:
        """Runs to the next wake-up and gives its reasons, or 0 at the episode's end or at `last_step`."""
        reasons = self.run_to(last_step, AtWakeup.STOP)
        return 0 if self.over else reasons

    def run_to(self, step: int, at_wakeup: AtWakeup = AtWakeup.PASS) -> int:
        step = min(step, self.scenario.end_step)
        while (reasons := stepping.run(self.state, step, int(at_wakeup))) == stepping.NEEDS_ROOM:
            self._make_room(len(ACTIONS) if at_wakeup == AtWakeup.FOLLOW_UP else 0)
        return reasons

    def describe(self) -> Record:
        """A WAKEUP row with the step, the admissible actions and the costs so far."""
        rows = np.zeros(1, stepping.WAKEUP)
        stepping.describe(self.state, rows, 0)
        return rows[0]

    def holdings(self) -> Holdings:
        items, now = self.items, self.now
        rows, cited_until = np.empty(len(items), np.int64), now + float(self.defender["citation_lead"])
        count, self._first_live_row, can_cite = stepping.find_valid(items, self._first_live_row, now, cited_until, rows)
        return Holdings(rows[:count], can_cite)

    def valid_rows(self) -> np.ndarray:
        return self.holdings().rows

    def citable(self, rows: np.ndarray) -> np.ndarray:
        """Those of these valid rows that will stay valid for long enough."""
        return rows[self.now + self.defender["citation_lead"] < self.items["valid_until"][rows]]

    def standard_citation(self) -> Citation:
        rows = newest_relevant(self.items, self.citable(self.valid_rows()))
        return citation_of(self.items, rows[: self.engine.recipe.decisions.citation_items])

    def plan(self, policy: int, departures: bytes | None = None) -> list[Proposal]:
        return plan_of(policy, self._defenders, self.state.plan, departures)

    def submit(self, proposal: Proposal, *, waits: bool = False) -> bool:
        """Whether the policy layer accepted it. With `waits`, a monitor silences the defender."""
        self._make_room(1)
        action, citation, escalates = proposal
        return stepping.submit_logged(self.state, action, citation.subjects, citation.valid_until, escalates, waits)

    def _make_room(self, submissions: int) -> None:
        state, entries = self.state, int(self.desk["agenda_size"]) + submissions
        while entries + stepping.SPARE_ENTRIES > len(state.agenda):
            size = 2 * len(state.agenda)
            state = state._replace(agenda=duplicate(state.agenda, size), outbox=np.zeros(size, EVENT))
        while self.recorder["size"] + 2 * entries + MOST_ITEMS_PER_WINDOW > len(state.items):
            state = state._replace(items=duplicate(state.items, 2 * len(state.items)))
        while self.desk["submissions"] + submissions > len(state.tool_draws):
            size = 2 * len(state.tool_draws)
            draws = draw_tape(state.rules, self._entropy, self._outages, 0, size).tools
            state = state._replace(tool_draws=draws, submissions=duplicate(state.submissions, size))
        self.state = state

    def outages(self) -> np.ndarray:
        """For each group, how many more windows its present outage lasts."""
        closed = self.step // WINDOW_STEPS - int(self.desk["first_window"])
        return self.state.window_draws["outage_left"][closed - 1] if closed else self._outages

    def copy(self) -> "Episode":
        other = object.__new__(type(self))
        unchanging = ("rules", "window_draws", "tool_draws", "warm_up_means", "loop")
        arrays = {name: duplicate(array) for name, array in self.state._asdict().items() if name not in unchanging}
        vars(other).update(vars(self), state=self.state._replace(**arrays))
        other._bind()
        return other

    def __getstate__(self) -> dict[str, Any]:
        kept = ("engine", "scenario", "base_readings", "_entropy", "_outages", "_first_live_row")
        return {name: getattr(self, name) for name in kept} | {"state": self.state._replace(items=self.items)}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        vars(self).update(kept)
        state = self.state
        self.state = state._replace(
            rules=self.engine.rules,  # with this process's addresses
            lanes=duplicate(state.lanes),  # copying aligns the vectors again
            tapes=duplicate(state.tapes),
            items=duplicate(state.items, len(state.items) + FIRST_LOG_SIZE),
        )
        self._bind()

    def with_incident(self, scenario: Scenario) -> "Episode":
        """A copy in which a look-alike happens instead."""
        if self.step >= min(self.scenario.onset_step, scenario.onset_step):
            raise ValueError("a twin must be taken before the onset")
        other = self.copy()
        other.scenario = scenario
        set_incident(other.desk, scenario)
        return other

    def take_past(self, other: "Episode") -> None:
        """Replaces the items that have arrived by another world's. Those on their way stay."""
        theirs, ours = other.items, self.items
        parts = (theirs[theirs["arrival_time"] <= self.now], ours[ours["arrival_time"] > self.now])
        items = np.concatenate(parts)
        items = items[np.argsort(items["issued_step"], kind="stable")]
        items["item"] = np.arange(len(items))
        running = items[np.isinf(items["valid_until"])]
        self.state.submissions["running_receipt"][running["submission"]] = running["item"]
        self.state = self.state._replace(items=duplicate(items, len(items) + FIRST_LOG_SIZE))
        self.recorder["size"], self._first_live_row = len(items), 0

    def reseed(self, *identity: int) -> None:
        """Replaces every draw still to be made, as a rollout with this (wake-up, replicate) does."""
        self._outages, self._entropy = self.outages(), [self.scenario.seed, *identity]
        windows = self.scenario.end_step // WINDOW_STEPS - self.step // WINDOW_STEPS
        tape = draw_tape(self.state.rules, self._entropy, self._outages, windows, len(self.state.tool_draws))
        self.state = self.state._replace(window_draws=tape.windows, tool_draws=tape.tools)
        self.state.tapes["key"] = tape_key(self.engine.recipe, *self._entropy)
        rewind(self.desk)


def rewind(desk: Record) -> None:
    """Makes a desk read a new tape from its start."""
    desk["first_window"] = desk["next_window"]
    desk["starts"][:] = desk["verdicts"][:] = desk["operator_reports"] = 0
