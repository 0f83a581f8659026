"""One episode, driven from Python a wake-up at a time."""

import copy
from typing import NamedTuple

import numpy as np

from tegva.clock import NEVER, WARM_UP_STEPS, WINDOW_STEPS, seconds
from tegva.dataset.schema import ITEMS, WAKEUPS
from tegva.jit import Record
from tegva.jit.blocks import duplicate
from tegva.plant.noise import noise_key
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import new_process_tape
from tegva.vocabulary import GROUPS, LINKS
from tegva.world import stepping
from tegva.world.desk import ENTRY, EVENT, new_desk, set_incident
from tegva.world.detectors import WARM_UP_WINDOWS, calibrate
from tegva.world.engine import Engine
from tegva.world.evidence import MOST_ITEMS_PER_WINDOW, RECORDER
from tegva.world.items import NO_CITATION, Citation, citation_of, newest_relevant
from tegva.world.lanes import new_lanes, start_meters
from tegva.world.plans import PLAN
from tegva.world.rules import ACTION_PAIR
from tegva.world.scenario import Scenario
from tegva.world.tape import draw_tape

FIRST_LOG_SIZE, FIRST_AGENDA_SIZE, FIRST_TOOL_DRAWS = 2048, 64, 32


class Proposal(NamedTuple):
    action: int
    citation: Citation


class Episode:
    """A world that has been through its warm-up. All its state is in `state`, so `copy` is a snapshot."""

    def __init__(self, engine: Engine, scenario: Scenario, *, keep_trajectory: bool = False) -> None:
        self.engine, self.scenario = engine, scenario
        recipe = engine.recipe
        self._entropy, self._outages = [scenario.seed], np.zeros(len(GROUPS), np.int64)
        self._plans = np.zeros(1, PLAN)
        windows = scenario.end_step // WINDOW_STEPS
        tape = draw_tape(engine.rules, self._entropy, self._outages, windows, FIRST_TOOL_DRAWS)
        key = noise_key(recipe.noise_seed, scenario.seed)
        self.state = stepping.State(
            rules=engine.rules,
            lanes=new_lanes(scenario, int(engine.rules["model"][0])),
            tapes=new_process_tape(
                key, recipe.plant.noise_scale, scenario.background, scenario.disturbance, scenario.onset_step
            ),
            desk=new_desk(recipe, scenario),
            recorder=np.zeros(1, RECORDER),
            agenda=np.zeros(FIRST_AGENDA_SIZE, ENTRY),
            outbox=np.zeros(FIRST_AGENDA_SIZE, EVENT),
            window_draws=tape.windows,
            tool_draws=tape.tools,
            items=np.zeros(FIRST_LOG_SIZE, ITEMS),
            running_receipts=np.zeros(FIRST_TOOL_DRAWS, np.int64),
            link_states=np.zeros(scenario.end_step + 1, stepping.LINK_STATE),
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
    def items(self) -> np.ndarray:
        """The evidence log, with items still on their way."""
        return self.state.items[: self.recorder["size"]]

    def next_wakeup(self, last_step: int = NEVER) -> int:
        """Runs to the next wake-up and gives its reasons, or 0 at the episode's end or at `last_step`."""
        reasons = self._run(last_step, True)
        return 0 if self.over else reasons

    def run_to(self, step: int) -> None:
        """Runs past any wake-ups."""
        self._run(step, False)

    def _run(self, last_step: int, stop_at_wake: bool) -> int:
        last_step = min(last_step, self.scenario.end_step)
        while (reasons := stepping.run(self.state, last_step, stop_at_wake)) == stepping.NEEDS_ROOM:
            self._make_room()
        return reasons

    def describe(self) -> Record:
        """A WAKEUPS row with the step, the admissible actions and the costs so far."""
        rows = np.zeros(1, WAKEUPS)
        stepping.describe(self.state, rows.view(stepping.WAKEUP), 0)
        return rows[0]

    def valid_rows(self) -> np.ndarray:
        items = self.items
        rows = np.empty(len(items), np.int64)
        return rows[: stepping.find_valid(items, self.now, rows)]

    def citable(self, rows: np.ndarray) -> np.ndarray:
        """Those of these valid rows that will stay valid for long enough."""
        return rows[self.now + self.defender["citation_lead"] < self.items["valid_until"][rows]]

    def standard_citation(self) -> Citation:
        rows = newest_relevant(self.items, self.citable(self.valid_rows()))
        return citation_of(self.items, rows[: self.engine.recipe.decisions.citation_items])

    def plan(self, policy: int, *, commit: bool = True) -> list[Proposal]:
        """What a compiled policy would submit now. It remembers having tried that only with `commit`."""
        size = stepping.make_plan(
            policy, self._defenders if commit else duplicate(self.state.desk)["defender"], self._plans
        )
        if not size:
            return []
        actions, citations = self._plans["actions"][0, :size].tolist(), self._plans["citations"][0, :size].tolist()
        return [
            Proposal(action, Citation(subjects, until, keys[:count].copy()))
            for action, (subjects, until, count, keys) in zip(actions, citations, strict=True)
        ]

    def submit(self, action: int, citation: Citation = NO_CITATION) -> bool:
        """Whether the policy layer accepted it."""
        self._make_room()
        return stepping.submit_logged(self.state, action, citation.subjects, citation.valid_until)

    def try_action(self, action: int, citation: Citation) -> bool:
        """Submits an action that the playbook did not choose, and tells the playbook that it has been tried."""
        self.defender["memory"]["tried"][ACTION_PAIR[action]] = True
        return self.submit(action, citation)

    def _make_room(self) -> None:
        state, entries = self.state, int(self.desk["agenda_size"])
        if entries + 2 * len(LINKS) > len(state.agenda):
            size = 2 * len(state.agenda)
            state = state._replace(agenda=duplicate(state.agenda, size), outbox=np.zeros(size, EVENT))
        while self.recorder["size"] + 2 * entries + MOST_ITEMS_PER_WINDOW > len(state.items):
            state = state._replace(items=duplicate(state.items, 2 * len(state.items)))
        if self.desk["submissions"] == len(state.tool_draws):
            size = 2 * len(state.tool_draws)
            draws = draw_tape(state.rules, self._entropy, self._outages, 0, size).tools
            state = state._replace(tool_draws=draws, running_receipts=duplicate(state.running_receipts, size))
        self.state = state

    def outages(self) -> np.ndarray:
        """For each group, how many more windows its present outage lasts."""
        closed = self.step // WINDOW_STEPS - int(self.desk["first_window"])
        return self.state.window_draws["outage_left"][closed - 1] if closed else self._outages

    def copy(self) -> "Episode":
        other = copy.copy(self)
        unchanging = ("rules", "window_draws", "tool_draws", "warm_up_means")
        arrays = {name: duplicate(array) for name, array in self.state._asdict().items() if name not in unchanging}
        other.state, other._plans = self.state._replace(**arrays), np.zeros(1, PLAN)
        other._bind()
        return other

    def twin(self) -> "Episode":
        """The same episode with the other cause. Take it before either onset."""
        other = self.copy()
        other.scenario = self.scenario.twin()
        if self.step >= min(self.scenario.onset_step, other.scenario.onset_step):
            raise ValueError("a twin must be taken before the onset")
        set_incident(other.desk, other.scenario)
        return other

    def reseed(self, *identity: int) -> None:
        """Replaces every draw still to be made, as a rollout with this (wake-up, replicate) does."""
        self._outages, self._entropy = self.outages(), [self.scenario.seed, *identity]
        windows = self.scenario.end_step // WINDOW_STEPS - self.step // WINDOW_STEPS
        tape = draw_tape(self.state.rules, self._entropy, self._outages, windows, len(self.state.tool_draws))
        self.state = self.state._replace(window_draws=tape.windows, tool_draws=tape.tools)
        self.state.tapes["key"] = noise_key(self.engine.recipe.noise_seed, *self._entropy)
        rewind(self.desk)


def rewind(desk: Record) -> None:
    """Makes a desk read a new tape from its start."""
    desk["first_window"] = desk["next_window"]
    desk["traces"] = desk["operator_reports"] = 0
    desk["starts"][:] = 0
