"""One world's episode: the arrays of its state, and how they are made, read, grown and copied."""

from typing import Any, NamedTuple, Self

import numpy as np

from tegva.dataset.schema import ITEMS
from tegva.jit import Record
from tegva.jit.blocks import duplicate
from tegva.plant.numerics import tape_key
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import new_tape
from tegva.vocabulary import ACTIONS, GROUPS
from tegva.vocabulary.clock import NEVER, WARM_UP_STEPS, WINDOW_STEPS, seconds
from tegva.world.candidates import SURVEY, take_surveys
from tegva.world.defender.items import NO_CITATION, Citation
from tegva.world.desk.evidence import MOST_ITEMS_PER_WINDOW, RECORDER, SUBMISSION
from tegva.world.desk.records import ENTRY, EVENT, new_desk, set_incident
from tegva.world.desk.tape import RESERVED_ROWS, draw_tape
from tegva.world.engine import Engine, amendment_address
from tegva.world.incidents.scenario import Scenario
from tegva.world.physical.detectors import WARM_UP_WINDOWS, calibrate
from tegva.world.physical.injection import new_injection
from tegva.world.physical.meters import start_meters
from tegva.world.physical.network import set_sensor_fault
from tegva.world.policies.plans import PLAN
from tegva.world.rules import DEPARTURES
from tegva.world.running import run_stretches, stretches_of, submit_orders
from tegva.world.state import LIVE, PINNED, SPARE_ENTRIES, TRAJECTORY, WAKEUP, WINDOW_STATE, State, pin
from tegva.world.stepping import AtWakeup
from tegva.world.submitting import ORDER, make_plan
from tegva.world.summary_means import SUMMARY_MEANS

# An episode's arrays start at these sizes, and double when they are full.
FIRST_LOG_SIZE, FIRST_AGENDA_SIZE, FIRST_WAKEUPS = 2048, 64, 256
# A compiled playbook needs room for every action at once. With less, most episodes would draw their tape twice.
FIRST_TOOL_DRAWS = len(ACTIONS) + 32
SHORT_LOG_SIZE = 512  # A log that drops its expired items needs less.
ITEMS_PER_WINDOW = 8  # A window has six summaries, and seldom more than two other items.
_BESIDE_STATE = ("engine", "scenario", "_entropy", "_outages")
NO_DEPARTURES = np.frombuffer(bytes(DEPARTURES.itemsize), DEPARTURES)


class Proposal(NamedTuple):
    """An action with the evidence that it cites, ready to be submitted."""

    action: int
    citation: Citation = NO_CITATION
    escalates: bool = False  # The playbooks count it as their own escalation.


def plan_of(
    policy: int, defenders: np.ndarray, plans: np.ndarray, departures: bytes | None = None, guard: int = 0
) -> list[Proposal]:
    """Return what a compiled policy would submit. Both arrays hold one record, and `plans` is only scratch space."""
    if departures is None:
        size = make_plan(policy, guard, 0, NO_DEPARTURES, defenders, plans)
    else:
        size = make_plan(policy, guard, amendment_address(), np.frombuffer(departures, DEPARTURES), defenders, plans)
    if not size:
        return []
    actions, citations = plans["actions"][0, :size].tolist(), plans["citations"][0, :size].tolist()
    return [
        Proposal(action, Citation(subjects, until, keys[:count].copy()), bool(index == plans["escalation"][0]))
        for index, (action, (subjects, until, count, keys)) in enumerate(zip(actions, citations, strict=True))
    ]


class Episode:
    """The course of one scenario. A new episode stands at time 0, and `warmed_up` makes it ready to play.

    Everything that changes is in `state`, so `copy` takes a snapshot.

    keep_trajectory: record every step's readings, valves and commands.
    keeps_log: without this, items that have expired may be dropped, which is quicker. Twins need the whole log.
    viewed: views will be taken, so a log that drops items keeps each until a view's history has it.
    summarised: without this the log has no window summaries, which no playbook reads.
    keeps_means: keep the summaries' means beside the log, so that an episode without summaries has a flat observation.
    """

    def __init__(
        self,
        engine: Engine,
        scenario: Scenario,
        *,
        keep_trajectory: bool = False,
        keeps_log: bool = True,
        viewed: bool = False,
        summarised: bool = True,
        keeps_means: bool = False,
    ) -> None:
        self.engine, self.scenario = engine, scenario
        recipe = engine.recipe
        self._entropy, self._outages = [scenario.seed], np.zeros(len(GROUPS), np.int64)
        windows = scenario.end_step // WINDOW_STEPS
        tape = draw_tape(engine.rules, self._entropy, self._outages, windows, FIRST_TOOL_DRAWS)
        key, lane = tape_key(recipe, scenario.seed), duplicate(engine.lanes_at_rest[scenario.operating_mode])
        readings, valves = lane["plant"]["field"][0], lane["plant"]["process"]["valves"][0]
        set_sensor_fault(lane[0]["network"], readings, scenario)
        injection, loop = new_injection(recipe, scenario, lane[0])
        trajectory = np.zeros(scenario.end_step + 1 if keep_trajectory else 0, TRAJECTORY)
        if keep_trajectory:
            trajectory[0] = (readings[:, 0], readings[:, 0], valves[:, 0], valves[:, 0])
        noise = recipe.plant.noise_scale
        self.state = State(
            lane=lane,
            injection=injection,
            loop=loop,
            tape=new_tape(key, noise, scenario.background, scenario.disturbances, scenario.onset_step),
            desk=new_desk(recipe, scenario),
            recorder=np.zeros(1, RECORDER),
            plan=np.zeros(1, PLAN),
            agenda=np.zeros(FIRST_AGENDA_SIZE, ENTRY),
            outbox=np.zeros(FIRST_AGENDA_SIZE, EVENT),
            window_draws=tape.windows,
            tool_draws=tape.tools,
            items=np.zeros(_first_log_size(windows, keeps_log, viewed), ITEMS),
            submissions=np.zeros(FIRST_TOOL_DRAWS, SUBMISSION),
            wakeups=np.zeros(FIRST_WAKEUPS if keeps_log else 1, WAKEUP),
            windows=np.zeros(windows, WINDOW_STATE),
            warm_up_means=np.zeros((WARM_UP_WINDOWS, CHANNELS)),
            summary_means=np.zeros(windows if keeps_means else 0, SUMMARY_MEANS),
            trajectory=trajectory,
        )
        recorder = self.recorder
        recorder["seed"], recorder["forgets"] = scenario.seed, not keeps_log
        recorder["unread_from"] = 0.0 if viewed else np.inf
        recorder["summaries_until"] = NEVER if summarised else 0

    @property
    def state(self) -> State:
        return self._state

    @state.setter
    def state(self, state: State) -> None:
        """Replace the arrays and keep the address. Views of the records are kept too, as NumPy makes them slowly."""
        if "_place" not in vars(self):
            self._place = PINNED.new_place()
            self.address: int = self._place.ctypes.data
        state.recorder["surveyed"] = state.recorder["live"] = 0
        size = len(state.items)
        self._state = state._replace(live=np.empty(size, LIVE), cited_keys=np.empty(size, np.int64))
        pin(self.address, self._state)
        self.desk: Record = state.desk[0]
        self.defender: Record = self.desk["defender"]
        self.recorder: Record = state.recorder[0]
        self._defenders = state.desk["defender"]
        self._steps, self._trip_codes = self._defenders["step"], state.lane["meters"]["trip_code"]

    def end_warm_up(self) -> None:
        """Calibrate the detectors, start counting costs, and let the defender forget the warm-up's reports."""
        lane, recipe = self.state.lane[0], self.engine.recipe
        calibrate(lane["detectors"], self.state.warm_up_means, recipe.detectors.deviation_floor)
        start_meters(lane, recipe.plant.near_limit_share)
        self._defenders["memory"].view(np.uint8)[:] = 0

    @property
    def keeps_log(self) -> bool:
        return not self.recorder["forgets"]

    @property
    def step(self) -> int:
        return self._steps.item()

    @property
    def now(self) -> float:
        """The episode clock, in seconds."""
        return seconds(self.step)

    @property
    def trip_code(self) -> int:
        return int(self._trip_codes.item())

    @property
    def over(self) -> bool:
        return self.trip_code != 0 or self.step >= self.scenario.end_step

    @property
    def silenced(self) -> bool:
        """Whether the defender is still sleeping through a monitor."""
        return bool(self.step < self.desk["silent_until"])

    @property
    def items(self) -> np.ndarray:
        """The evidence log, including items that are still on their way."""
        return self.state.items[: self.recorder["size"]]

    @property
    def submissions(self) -> np.ndarray:
        return self.state.submissions[: self.desk["submissions"]]

    @property
    def wakeups(self) -> np.ndarray:
        """A WAKEUP row for each wake-up that was not slept through. An episode that keeps no log has none."""
        return self.state.wakeups[: self.recorder["wakeups"]]

    def return_steps(self, until: int = NEVER) -> np.ndarray:
        """Return the steps at which the attacker came back. Each is the last step of a window."""
        return (np.flatnonzero(self.state.windows["returned"][: until // WINDOW_STEPS]) + 1) * WINDOW_STEPS

    def was_faulty(self, step: int, serial: int) -> bool:
        """Return whether the fault was there when the tool result with this serial number was taken, in that step."""
        later = self.state.windows[step // WINDOW_STEPS :]
        before_return = later[later["returned"]] if self.scenario.attack else later[:0]
        state = before_return[0] if len(before_return) else self.desk
        return self._began_and_lasted(step, serial, state["repaired_step"], state["results_before_repair"])

    def was_attacked(self, step: int, serial: int) -> bool:
        """Return whether the attacker was on its link when that tool result was taken."""
        attacker = self.desk["attacker"]
        ended = (attacker["secured_step"], attacker["results_before_secured"])
        return bool(self.scenario.attack) and self._began_and_lasted(step, serial, *ended)

    def _began_and_lasted(self, step: int, serial: int, end_step: int, results_before_end: int) -> bool:
        ended = end_step >= 0 and (step, serial) > (int(end_step), int(results_before_end))
        return self.scenario.onset_step <= step and not ended

    def follow_returns(self, other: "Episode") -> None:
        """Make this world's attacker try to come back at just those windows at which the other world's did."""
        draws = duplicate(self.state.window_draws)
        draws["attacker_returns"] = other.state.windows["returned"][int(self.desk["first_window"]) :]
        self.state = self.state._replace(window_draws=draws)

    def run_to(self, step: int, at_wakeup: AtWakeup = AtWakeup.PASS) -> int:
        """Run to a step. If `at_wakeup` stops it earlier, return the reasons for waking, and otherwise 0."""
        run_stretches(self.engine.rules, [self], stretches := stretches_of([self], step), at_wakeup)
        return int(stretches["last_wakeup"]["reasons"][0])

    def survey(self) -> Record:
        """Return the SURVEY of this moment: what is valid, what would be cited, and which actions are on offer."""
        surveys = np.zeros(1, SURVEY)
        surveys["state"], surveys["end_step"] = self.address, self.scenario.end_step
        take_surveys(self.engine.rules, surveys, np.zeros(1, np.int64))
        return surveys[0]

    def describe(self) -> Record:
        """Return a WAKEUP row with the step, the admissible actions and the costs so far."""
        return self.survey()["wakeup"]

    def valid_rows(self, survey: Record = None) -> np.ndarray:
        """Return the log's rows of the valid items, in order of arrival. A `survey` must be of this moment."""
        return self.state.live["row"][: (self.survey() if survey is None else survey)["valid"]].astype(np.int64)

    def citable(self, rows: np.ndarray) -> np.ndarray:
        """Return those of these valid rows that will stay valid for long enough to be cited."""
        return rows[self.now + self.defender["citation_lead"] < self.items["valid_until"][rows]]

    def standard_citation(self, survey: Record = None) -> Citation:
        """Return the newest relevant evidence, which is what a candidate cites."""
        survey = self.survey() if survey is None else survey
        keys = self.state.cited_keys[: survey["cited"]].copy()
        return Citation(int(survey["cited_subjects"]), float(survey["cited_until"]), keys)

    def plan(self, policy: int, departures: bytes | None = None) -> list[Proposal]:
        """Return what the compiled policy at this address would submit now."""
        return plan_of(policy, self._defenders, self.state.plan, departures)

    def follow_up_plan(self, *, keeps_notes: bool = False) -> list[Proposal]:
        """Return what the recipe's follow-up would submit now, which is nothing while a monitor silences it.

        A user's follow-up may write in the defender's notes. That is undone unless `keeps_notes` is set.
        """
        if self.silenced:
            return []
        policy, guard = self.engine.follow_up_addresses
        defenders = self._defenders if keeps_notes or not guard else duplicate(self.state.desk)["defender"]
        return plan_of(policy, defenders, self.state.plan, self.engine.departures, guard)

    def submit(self, proposal: Proposal, *, waits: bool = False) -> bool:
        """Submit an action and return whether it was accepted. With `waits`, a monitor silences the defender."""
        action, citation, escalates = proposal
        order = (self.address, action, citation.subjects, citation.valid_until, escalates, waits, -1, 0)
        orders = np.array([order], ORDER)
        return bool(submit_orders(self.engine.rules, [self], orders).item())

    def make_room(self, submissions: int) -> None:
        """Grow the arrays so that one more step, and this many submissions, are sure to fit."""
        state, entries = self.state, int(self.desk["agenda_size"]) + submissions
        agenda = _doubled(len(state.agenda), entries + SPARE_ENTRIES)
        if agenda > len(state.agenda):
            state = state._replace(agenda=duplicate(state.agenda, agenda), outbox=np.zeros(agenda, EVENT))
        held = int(self.recorder["size"]) * (1 if self.keeps_log else 2)
        items = _doubled(len(state.items), held + 2 * entries + MOST_ITEMS_PER_WINDOW)
        if items > len(state.items):
            state = state._replace(items=duplicate(self.items, items))
        starts = _doubled(len(state.tool_draws), self.desk["submissions"] + submissions + RESERVED_ROWS)
        if starts > len(state.tool_draws):
            draws = draw_tape(self.engine.rules, self._entropy, self._outages, 0, starts).tools
            draws[: len(state.tool_draws)] = state.tool_draws  # The first rows may have been stratified.
            state = state._replace(tool_draws=draws, submissions=duplicate(state.submissions, starts))
        if self.recorder["wakeups"] == len(state.wakeups):
            state = state._replace(wakeups=duplicate(state.wakeups, 2 * len(state.wakeups)))
        self.state = state

    def outages(self) -> np.ndarray:
        """Return, for each group, how many more windows its present telemetry outage lasts."""
        closed = self.step // WINDOW_STEPS - int(self.desk["first_window"])
        return self.state.window_draws["outage_left"][closed - 1] if closed else self._outages

    def copy(self) -> Self:
        """Return an independent copy. Arrays that are never written to again are shared."""
        other = object.__new__(type(self))
        vars(other).update({name: getattr(self, name) for name in _BESIDE_STATE})
        state = self.state
        shared = ("window_draws", "tool_draws", "warm_up_means", "loop", "live", "cited_keys", "items")
        arrays = {name: duplicate(array) for name, array in state._asdict().items() if name not in shared}
        rows = min(len(state.items), _doubled(FIRST_LOG_SIZE, len(self.items) + SHORT_LOG_SIZE))
        other.state = state._replace(**arrays, items=duplicate(self.items, rows))
        return other

    def __getstate__(self) -> dict[str, Any]:
        arrays = self.state._replace(items=self.items)._asdict()
        del arrays["live"], arrays["cited_keys"]
        return {name: getattr(self, name) for name in _BESIDE_STATE} | {"arrays": arrays}

    def __setstate__(self, kept: dict[str, Any]) -> None:
        vars(self).update({name: kept[name] for name in _BESIDE_STATE})
        state = State(**{name: np.require(array, requirements=("C", "W")) for name, array in kept["arrays"].items()})
        self.state = state._replace(items=duplicate(state.items, len(state.items) + FIRST_LOG_SIZE))

    def with_incident(self, scenario: Scenario) -> "Episode":
        """Return a copy in which a look-alike scenario happens instead."""
        if self.step >= min(self.scenario.onset_step, scenario.onset_step):
            raise ValueError("a twin must be taken before the onset")
        other = self.copy()
        other.scenario = scenario
        set_incident(other.desk, scenario)
        return other

    def take_past(self, other: "Episode") -> None:
        """Replace the items that have arrived by another world's. Those that are on their way stay."""
        theirs, ours = other.items, self.items
        parts = (theirs[theirs["arrival_time"] <= self.now], ours[ours["arrival_time"] > self.now])
        items = np.concatenate(parts)
        self.replace_log(items[np.argsort(items["issued_step"], kind="stable")])

    def replace_log(self, items: np.ndarray) -> None:
        """Make a copy of these items the evidence log."""
        log = duplicate(items, len(items) + (FIRST_LOG_SIZE if self.keeps_log else SHORT_LOG_SIZE))
        items = log[: len(items)]
        items["item"] = np.arange(len(items))
        running = items[np.isinf(items["valid_until"])]
        self.state.submissions["running_receipt"][running["submission"]] = running["item"]
        self.state = self.state._replace(items=log)
        self.recorder["size"] = len(items)

    def reseed(self, *identity: int) -> None:
        """Replace every draw that is still to be made by those of the rollout with this (wake-up, replicate)."""
        self._outages, self._entropy = self.outages(), [self.scenario.seed, *identity]
        windows = self.scenario.end_step // WINDOW_STEPS - self.step // WINDOW_STEPS
        tape = draw_tape(self.engine.rules, self._entropy, self._outages, windows, len(self.state.tool_draws))
        self.state = self.state._replace(window_draws=tape.windows, tool_draws=tape.tools)
        self.state.tape["key"] = tape_key(self.engine.recipe, *self._entropy)
        rewind(self.desk)


def _first_log_size(windows: int, keeps_log: bool, viewed: bool) -> int:
    """Return the rows that a new log has. One that is viewed usually runs to the end, and need then not grow."""
    if not keeps_log:
        return SHORT_LOG_SIZE
    return min(ITEMS_PER_WINDOW * windows, 4 * FIRST_LOG_SIZE) if viewed else FIRST_LOG_SIZE


def _doubled(size: int, needed: int) -> int:
    while size < needed:
        size *= 2
    return size


def warmed_up(episodes: list[Episode]) -> list[Episode]:
    """Run new episodes of one recipe through their warm-up, side by side, and return them."""
    run_stretches(episodes[0].engine.rules, episodes, stretches_of(episodes, WARM_UP_STEPS), AtWakeup.PASS)
    for episode in episodes:
        episode.end_warm_up()
    return episodes


def rewind(desk: Record) -> None:
    """Make a desk read a new tape from its start."""
    desk["first_window"] = desk["next_window"]
    desk["starts"][:] = desk["verdicts"][:] = desk["operator_reports"] = 0
    desk["reserved_starts"][:] = desk["reserved_verdicts"][:] = desk["reserved_targets"] = 0
