"""Where a live episode stands, and how it moves on. A `Simulation` and a build's recording both play through this."""

import copy
from typing import Any, NamedTuple, Self

import numpy as np

from tegva.clock import NEVER
from tegva.jit import Record
from tegva.labelling.candidates import candidates_of
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.worlds import Worlds
from tegva.world.engine import Engine
from tegva.world.episode import Episode, Proposal
from tegva.world.rules import ACTION_RESPONDS
from tegva.world.scenario import Scenario, sample_scenario
from tegva.world.tape import same_draws


class Submission(NamedTuple):
    step: int
    action: int
    accepted: bool


class Position:
    def __init__(self, engine: Engine, scenario: Scenario, *, keep_trajectory: bool = False) -> None:
        self.worlds = Worlds(Episode(engine, scenario, keep_trajectory=keep_trajectory))
        self.wakeup = -1  # their number seeds the rollouts, so those slept through count too
        self.reasons = 0
        self.submissions: list[Submission] = []
        self.notes: dict[Any, Any] = {}  # a user's policy's own
        self._seedings: list[list[int]] = [[scenario.seed]]  # of this episode, and of those that it was drawn from
        self._described: Record = None

    @classmethod
    def sampled(cls, engine: Engine, seed: int, *, keep_trajectory: bool = False) -> Self:
        return cls(engine, sample_scenario(engine.recipe, seed), keep_trajectory=keep_trajectory)

    @property
    def episode(self) -> Episode:
        return self.worlds.sampled

    @property
    def rollout_wakeup(self) -> int:
        """Between wake-ups, rollouts are seeded as at the one before; before the first, as at the first."""
        return max(self.wakeup, 0)

    def advance(self, until: int | None = None) -> bool:
        """To the next wake-up that the defender hears, or past any to a step. False once the episode is over."""
        episode, self._described = self.episode, None
        while not episode.over:
            self.reasons = episode.next_wakeup(NEVER if until is None else until)
            self.wakeup += self.reasons != 0
            if not episode.silenced if until is None else episode.step >= until:
                break
        return not episode.over

    def submit(self, proposal: Proposal, *, waits: bool = False) -> bool:
        accepted, self._described = self.worlds.submit(proposal, waits=waits), None
        self.submissions.append(Submission(self.episode.step, proposal.action, accepted))
        return accepted

    def described(self) -> Record:
        if self._described is None:
            self._described = self.episode.describe()
        return self._described

    def admissible(self) -> np.ndarray:
        return self.described()["admissible"][: self.episode.engine.action_count].view(bool)

    def mask(self, can_cite: bool) -> np.ndarray:
        """The admissible actions, without the responses if there is nothing to cite."""
        admissible = self.admissible()
        return admissible & (can_cite | ~ACTION_RESPONDS[: len(admissible)])

    def candidates(self) -> np.ndarray:
        episode, newest = self.episode, self.episode.engine.recipe.decisions.candidate_items
        return candidates_of(episode.items, episode.valid_rows(), self.admissible(), newest)

    def decision_point(self, candidates: np.ndarray) -> DecisionPoint:
        return self.worlds.decision_point(self.rollout_wakeup, candidates, self.episode.standard_citation())

    def copy(self, seen_from: int | None = None) -> Self:
        other = copy.copy(self)
        other.worlds = self.worlds.copy() if seen_from is None else self.worlds.seen_from(seen_from)
        other.submissions, other._described = list(self.submissions), None
        other.notes = copy.deepcopy(self.notes)
        return other

    def redraw(self, replicate: int) -> None:
        """Gives the future the draws of one replicate of this state's rollouts, unless a real future has had them."""
        entropy = [self.episode.scenario.seed, self.rollout_wakeup, replicate]
        while any(same_draws(entropy, earlier) for earlier in self._seedings):
            entropy.append(1)
        self._seedings = [*self._seedings, entropy]
        for world in self.worlds.caught_up():
            world.reseed(*entropy[1:])
