"""The record of a build's episode: its behaviour plays it, and some of its wake-ups become labelled decisions."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from tegva.errors import InputError
from tegva.labelling.snapshot import DecisionPoint
from tegva.simulation.driver import Driver
from tegva.simulation.recording.behaviour import Behaviour, Choice, playbook_behaviour
from tegva.support.arithmetic import plain_sum
from tegva.vocabulary import MODES, OWN_BEHAVIOUR, WAIT, Wake
from tegva.vocabulary.clock import steps_covering
from tegva.world.engine import Engine, policy_address
from tegva.world.episode import Proposal

# With the episode's seed, these seed the behaviour's draws and the choice of wake-ups to label.
BEHAVIOUR_STREAM, LABELLING_STREAM = 31337, 15485863
POOL_SECONDS_AFTER = 300  # A build keeps the evidence that arrives up to this long after the last decision.


class Recording:
    """Plays the episode in one row of a driver and keeps its record. The rollouts come later, from `points`.

    own: a user's behaviour. Without one, a playbook is drawn from the recipe's.
    watcher: called with each action before it is submitted, and with None at a wake-up without any.
    """

    def __init__(
        self,
        driver: Driver,
        row: int = 0,
        own: Behaviour | None = None,
        watcher: Callable[[int | None], None] | None = None,
    ) -> None:
        self.driver, self.row, self.position = driver, row, driver.positions[row]
        self.episode = self.position.episode
        self.seed, self.quota = self.episode.scenario.seed, driver.engine.recipe.decisions
        self._draws = np.random.default_rng([self.seed, BEHAVIOUR_STREAM])
        self._labelling_draws = np.random.default_rng([self.seed, LABELLING_STREAM])
        self.mode = OWN_BEHAVIOUR if own else _drawn_playbook(driver.engine.recipe.behaviour, self._draws)
        self._behaviour, self._watcher = own or playbook_behaviour(self.mode), watcher
        self.points: list[DecisionPoint] = []
        self._points_before_onset = 0
        # These hold rows of the raw tables of the same names.
        self.submissions: list[tuple[float, ...]] = []
        self.decisions: list[tuple[float, ...]] = []
        self.candidates: list[tuple[float, ...]] = []
        # These hold an entry for each wake-up: the behaviour's choice, and the chance of the move that was submitted.
        self.choices: list[Choice] = []
        self.move_chances: list[float] = []

    @classmethod
    def start(cls, engine: Engine, seed: int, own: Behaviour | None = None) -> Self:
        """Return the recording of one episode that has a driver to itself."""
        return cls(Driver.start(engine, [seed]), own=own)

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
        return len(self.points) == self.quota.per_episode

    def take_decision_point(self) -> DecisionPoint | None:
        """Return snapshots of the present wake-up if it is to be labelled, and otherwise None."""
        if not (self._qualifies() and self._is_drawn()):
            return None
        self.points.append(self.position.decision_point(self.position.candidates()))
        return self.points[-1]

    def make_move(self, point: DecisionPoint | None) -> None:
        """Submit the behaviour's move. At a decision, a random candidate may take its place."""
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
        self.choices += map(Choice.certain, moves)
        self.move_chances += [1.0] * len(moves)

    def _qualifies(self) -> bool:
        """Return whether there is something to decide. Before the onset, only the first few alerts count."""
        if self.has_all_decisions:
            return False
        alerted = bool(self.position.reasons & Wake.ALERT)
        if self.episode.step >= self.episode.scenario.onset_step - 1:
            return alerted or self.position.survey["cited"] > 0
        if alerted and self._points_before_onset < self.quota.before_onset:
            self._points_before_onset += 1
            return True
        return False

    def _is_drawn(self) -> bool:
        return len(self.points) < self.quota.always_first or self._labelling_draws.random() < self.quota.later_chance

    def _decide(self, point: DecisionPoint, choice: Choice) -> None:
        candidates, exploration = point.candidates.tolist(), self.quota.exploration
        at_random = exploration / len(candidates)

        def propensity(action: int) -> float:
            chance = plain_sum(chance for move, chance in choice.chances.items() if action in move)
            return at_random * (action in candidates) + (1 - exploration) * chance

        explores = self._draws.random() < exploration
        self._note_decision(candidates, explores)
        key = (self.seed, self.episode.step)
        self.candidates += [(*key, action, _place(action, choice.move), propensity(action)) for action in candidates]
        if self.has_all_decisions and self.mode != OWN_BEHAVIOUR and self._watcher is None:
            # No playbook reads window summaries, so later ones would only cost time.
            self.episode.recorder["summaries_until"] = self.episode.step + steps_covering(POOL_SECONDS_AFTER)

        proposals = choice.proposals
        if explores:
            proposals = [Proposal(candidates[self._draws.integers(len(candidates))], point.snapshots[0].citation)]
        move = tuple(each.action for each in proposals)
        is_candidate = len(move) == 1 and move[0] in candidates
        chance = at_random * is_candidate + (1 - exploration) * choice.chances.get(move, 0)
        # As in the published dataset, a playbook's submissions each carry their action's own propensity.
        self._submit(proposals, chance, None if self.mode == OWN_BEHAVIOUR else propensity)

    def _note_decision(self, candidates: list[int], explores: bool) -> None:
        episode = self.episode
        plans = [episode.plan(policy_address(mode)) for mode in MODES]
        baselines = [_place(plan[0].action if plan else WAIT, candidates) for plan in plans]
        after_onset = episode.step >= episode.scenario.onset_step
        deadline = -1  # It is filled in when the rollouts are made.
        trace_separates = self.position.worlds.trace_separates_worlds()
        key = (self.seed, episode.step, self.position.wakeup)
        self.decisions.append((*key, len(candidates), explores, *baselines, after_onset, deadline, trace_separates))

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


def record_together(engine: Engine, seeds: Sequence[int]) -> list[Recording]:
    """Play episodes under the recipe's playbooks, side by side. After its last decision, each needs no Python."""
    driver = Driver.start(engine, seeds)
    recordings = [Recording(driver, row) for row in range(len(seeds))]
    rows = driver.rows.tolist()
    while rows := driver.advance(rows).tolist():
        for row in rows:
            recordings[row].make_move(recordings[row].take_decision_point())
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
