"""The record of a build's episode: its behaviour plays it, and some of its wake-ups become labelled decisions."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tegva.dataset.whole_moves import padded_move, pick_of
from tegva.errors import InputError
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.worlds import Worlds
from tegva.simulation.driver import Driver
from tegva.simulation.recording.behaviour import Behaviour, Choice, own_behaviour, playbook_behaviour
from tegva.simulation.recording.selection import Selected, selector_for
from tegva.simulation.settings import Settings
from tegva.simulation.view import View
from tegva.support.arithmetic import plain_sum
from tegva.vocabulary import MODES, OWN_BEHAVIOUR
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING, WHOLE_MOVES
from tegva.vocabulary.clock import steps_covering
from tegva.world.engine import Engine, policy_address
from tegva.world.episode import Proposal

BEHAVIOUR_STREAM = 31337  # With the episode's seed, this seeds the behaviour's draws.
POOL_SECONDS_AFTER = 300  # A build keeps the evidence that arrives up to this long after the last decision.
IDLE = Choice.certain([])


class Recording:
    """Plays the episode in one row of a driver and keeps its record. The rollouts come later, from `points`.

    own: a user's behaviour. Without one, a playbook is drawn from the recipe's.
    watcher: called with each action before it is submitted, and with None at a wake-up without any.
    stored: the episode's rows of a build's decisions table, which stand in for a follow-up that may not be run.
    """

    def __init__(
        self,
        driver: Driver,
        row: int = 0,
        own: Behaviour | None = None,
        watcher: Callable[[int | None], None] | None = None,
        stored: np.ndarray | None = None,
    ) -> None:
        self.driver, self.row, self.position = driver, row, driver.positions[row]
        self.episode = self.position.episode
        self.seed, self.quota = self.episode.scenario.seed, driver.engine.recipe.decisions
        self._draws = np.random.default_rng([self.seed, BEHAVIOUR_STREAM])
        self._selector = selector_for(self.quota, self.seed, stored)
        self.mode = OWN_BEHAVIOUR if own else _drawn_playbook(driver.engine.recipe.behaviour, self._draws)
        self._behaviour, self._watcher = own or playbook_behaviour(self.mode), watcher
        # No playbook reads window summaries, so those after the last decision would only cost time.
        self.cuts_summaries = own is None and watcher is None
        self.points: list[DecisionPoint] = []
        self.selected: list[Selected] = []  # This has an entry for each point.
        self.views: list[View] = []  # So has this, if the recipe has an observer and the episode keeps its log.
        # These hold rows of the raw tables of the same names.
        self.submissions: list[tuple[float, ...]] = []
        self.decisions: list[tuple[Any, ...]] = []
        self.candidates: list[tuple[float, ...]] = []
        # These hold an entry for each wake-up: the behaviour's choice, and the chance of the move that was submitted.
        self.choices: list[Choice] = []
        self.move_chances: list[float] = []

    @classmethod
    def of(
        cls, settings: Settings, driver: Driver, row: int = 0, watcher: Callable[[int | None], None] | None = None
    ) -> Self:
        """Return the recording of a driver's row, with the user's behaviour or the logs that the settings hold."""
        seed = driver.positions[row].episode.scenario.seed
        stored = settings.logged_decisions(seed) if settings.logged_decisions else None
        return cls(driver, row, own_behaviour(settings, seed), watcher, stored)

    @classmethod
    def start(cls, engine: Engine, seed: int, settings: Settings | None = None) -> Self:
        """Return the recording of one episode that has a driver to itself."""
        driver = Driver.start(engine, [seed])
        return cls(driver) if settings is None else cls.of(settings, driver)

    def play(self, decision_step: int | None = None) -> Self:
        """Play to the end, or stop at the decision with this step before anything is submitted there."""
        for point in self.pauses():
            if point.step == decision_step:
                return self
        if decision_step is not None:
            raise InputError(
                f"The episode with seed {self.seed} has no decision at step {decision_step}. "
                f"Its decisions are at steps {[point.step for point in self.points]}."
            )
        return self

    def pauses(self) -> Iterator[DecisionPoint]:
        """Play the episode, and yield each decision before anything is submitted there."""
        while len(self.driver.advance([self.row])):
            point = self.take_decision_point()
            if point is not None:
                yield point
            self.make_move(point)

    @property
    def has_all_decisions(self) -> bool:
        return self._selector.is_finished

    def take_decision_point(self) -> DecisionPoint | None:
        """Return snapshots of the present wake-up if it is to be labelled, and otherwise None."""
        return self.decision_point() if self.selects() else None

    def selects(self) -> bool:
        """Decide whether the present wake-up is labelled. If it is, `decision_point` must be called next."""
        if (selected := self._selector.select(self.position)) is not None:
            self.selected.append(selected)
        return selected is not None

    def decision_point(self) -> DecisionPoint:
        """Take the snapshots of a wake-up that has just been selected."""
        if self.driver.engine.recipe.labels.observer and self.episode.keeps_log:
            self.views.append(View(self.position))
        self.points.append(self.position.decision_point(self.position.offered()))
        return self.points[-1]

    def make_move(self, point: DecisionPoint | None) -> None:
        """Submit the behaviour's move. At a decision, a random action of the candidates may take its place."""
        choice = self._behaviour(self.driver, self.row)
        self.choices.append(choice)
        if point is None:
            self._submit(choice.proposals, choice.chances[choice.move])
        else:
            self._decide(point, choice)

    def note_played_out(self) -> None:
        """Record the moves that the playbook made in compiled code, as `make_move` would have."""
        first, steps = len(self.choices), self.episode.wakeups["step"].tolist()
        moves: list[list[Proposal]] = [[] for _ in steps[first:]]
        for step, action, accepted in self.position.submissions[len(self.submissions) :]:
            wakeup = bisect_left(steps, step)
            moves[wakeup - first].append(Proposal(action))
            self.submissions.append((self.seed, len(self.submissions), wakeup, step, action, accepted, 1.0))
        self.choices += [Choice.certain(move) if move else IDLE for move in moves]
        self.move_chances += [1.0] * len(moves)

    def _decide(self, point: DecisionPoint, choice: Choice) -> None:
        offered, exploration = point.candidates.tolist(), self.quota.exploration
        candidates = [action for action in offered if action not in WHOLE_MOVES]
        at_random = exploration / len(candidates)
        whole_moves = {NOTHING: (), FOLLOW_UP: self.selected[-1].follow_up_move}

        def chance_of(move: tuple[int, ...]) -> float:
            is_candidate = len(move) == 1 and move[0] in candidates
            return at_random * is_candidate + (1 - exploration) * choice.chances.get(move, 0)

        def propensity(action: int) -> float:
            if action in whole_moves:
                return chance_of(whole_moves[action])
            chance = plain_sum(chance for move, chance in choice.chances.items() if action in move)
            return at_random * (action in candidates) + (1 - exploration) * chance

        explores = self._draws.random() < exploration
        self._note_decision(offered, explores)
        key = (self.seed, self.episode.step)
        self.candidates += [(*key, action, _place(action, choice.move), propensity(action)) for action in offered]
        if self.has_all_decisions and self.cuts_summaries:
            self.episode.recorder["summaries_until"] = self.episode.step + steps_covering(POOL_SECONDS_AFTER)

        proposals = choice.proposals
        if explores:
            proposals = [Proposal(candidates[self._draws.integers(len(candidates))], point.snapshots[0].citation)]
        chance = chance_of(tuple(each.action for each in proposals))
        # As in the published dataset, a playbook's submissions each carry their action's own propensity.
        self._submit(proposals, chance, None if self.mode == OWN_BEHAVIOUR else propensity)

    def picks(self, playbooks: Sequence[str]) -> list[int]:
        """Return, at a decision, the place of the candidate that each playbook picks, or -1."""
        offered, move = self.points[-1].candidates.tolist(), self.selected[-1].follow_up_move
        plans = (self.episode.plan(policy_address(name)) for name in playbooks)
        return [pick_of(tuple(each.action for each in plan), offered, move) for plan in plans]

    def _note_decision(self, candidates: list[int], explores: bool) -> None:
        episode, (chance, move) = self.episode, self.selected[-1]
        after_onset = episode.step >= episode.scenario.onset_step
        deadline = -1  # It is filled in when the rollouts are made.
        trace_separates = self.position.worlds.trace_separates_worlds()
        key = (self.seed, episode.step, self.position.wakeup)
        row = (*key, len(candidates), explores, *self.picks(MODES), after_onset, deadline, trace_separates)
        added = (chance, padded_move(move, episode.engine.action_count)) if self.quota.asks_follow_up else ()
        self.decisions.append((*row, *added))

    def _submit(self, move: list[Proposal], chance: float, of_action: Callable[[int], float] | None = None) -> None:
        """Submit and record a move. Each action's propensity is `of_action` of it, or else the move's chance."""
        self.move_chances.append(chance)
        if self._watcher and not move:
            self._watcher(None)
        for proposal in move:
            if self._watcher:
                self._watcher(proposal.action)
            accepted = self.driver.submit_proposal(self.row, proposal)
            propensity = of_action(proposal.action) if of_action else chance
            when = (self.position.wakeup, self.episode.step)
            self.submissions.append((self.seed, len(self.submissions), *when, proposal.action, accepted, propensity))


def record_together(engine: Engine, seeds: Sequence[int], settings: Settings | None = None) -> list[Recording]:
    """Play episodes under the recipe's playbooks, side by side. After its last decision, each needs no Python."""
    driver = Driver.start(engine, seeds)
    recordings = [
        Recording.of(settings, driver, row) if settings else Recording(driver, row) for row in range(len(seeds))
    ]
    rows = driver.rows.tolist()
    while rows := driver.advance(rows).tolist():
        labelled = [row for row in rows if recordings[row].selects()]
        Worlds.run_twins([recordings[row].position.worlds for row in labelled])
        for row in rows:
            recordings[row].make_move(recordings[row].decision_point() if row in labelled else None)
        rows = [row for row in rows if not recordings[row].has_all_decisions]
    driver.play_out([recording.mode for recording in recordings])
    for recording in recordings:
        recording.note_played_out()
    return recordings


def _drawn_playbook(mix: Any, draws: np.random.Generator) -> str:
    """Draw from a list of playbooks, or from a table of their weights."""
    if not isinstance(mix, Mapping):
        return mix[draws.integers(len(mix))]
    return list(mix)[draws.choice(len(mix), p=np.divide(list(mix.values()), plain_sum(mix.values())))]


def _place(action: int, actions: Sequence[int]) -> int:
    """Return an action's place in a list, or -1."""
    return actions.index(action) if action in actions else -1
