"""Where one live episode stands: its worlds, its wake-ups so far, and what the defender can do now."""

import copy
from dataclasses import replace
from typing import Any, Self

import numpy as np

from tegva.inference.history import Progress, Submission
from tegva.jit import Record
from tegva.labelling.futures import Futures
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.worlds import Worlds
from tegva.simulation.moves import FollowUpMove, Plan
from tegva.vocabulary.candidates import FOLLOW_UP, WHOLE_MOVES
from tegva.vocabulary.clock import seconds
from tegva.world.defender.items import Citation
from tegva.world.episode import Episode
from tegva.world.rules import ACTION_PAIR
from tegva.world.stepping import LAST_WAKEUP
from tegva.world.viewing import Sight, look


class Position:
    """One live episode with its twins. It is only read here; the `Driver` that holds it moves it on.

    The episode given to the constructor stands at the end of its warm-up.
    """

    def __init__(self, episode: Episode) -> None:
        self.episode, self.worlds = episode, Worlds(episode)  # The episode is the true world.
        self.notes: dict[Any, Any] = {}  # A user's policy keeps its memory here.
        # The driver replaces these two records by rows of its own arrays, and keeps them up to date.
        self.last_wakeup: Record = np.array([(-1, 0)], LAST_WAKEUP)[0]
        self.survey: Record = None
        self.surveys: Any = None  # This is the survey in an array of one, which compiled code takes far more quickly.
        self._submissions: list[Submission] = []
        self.progress = Progress()
        # The items that arrived before `_read_until`, in batches. The log's later arrivals begin at `_unread_row`.
        self._arrived: tuple[np.ndarray, ...] = ()
        self._read_until, self._unread_row = 0.0, 0
        # These entropies have seeded this episode, or an episode that it was sampled from.
        self._used_entropies: list[list[int]] = [[episode.scenario.seed]]

    @property
    def wakeup(self) -> int:
        """The number of the last wake-up, counted from 0."""
        return int(self.last_wakeup["number"])

    @property
    def reasons(self) -> int:
        """The `Wake` flags of the present wake-up."""
        return int(self.last_wakeup["reasons"])

    @property
    def rollout_wakeup(self) -> int:
        """The wake-up number that seeds rollouts from here: the last one's, or 0 before the first."""
        return max(self.wakeup, 0)

    @property
    def submissions(self) -> list[Submission]:
        """Everything that the defender has submitted, in order."""
        if self.episode.desk["submissions"] > (known := len(self._submissions)):
            rows = self.episode.submissions[known:]
            self._submissions += map(Submission, *(rows[name].tolist() for name in Submission._fields))
        return self._submissions

    def look(self) -> tuple[Sight, tuple[np.ndarray, ...]]:
        """Return copies of what the defender knows now, and of all the items that arrived earlier, for a `History`."""
        sight = look(self.surveys, self.episode.engine.action_count, self._read_until, self._unread_row)
        self._read_until, self._unread_row = seconds(sight.step), sight.unread_row
        if len(sight.arrived):
            self._arrived += (sight.arrived,)
        return sight, self._arrived

    def mask(self) -> np.ndarray:
        """Return, for each action, whether it would be accepted now."""
        return self.survey["mask"][: self.episode.engine.action_count].view(bool)

    def candidates(self) -> np.ndarray:
        """Return the indices of the actions that the dataset would offer now."""
        return self.survey["candidates"].nonzero()[0]

    def offered(self) -> np.ndarray:
        """Return the codes of all candidates: the actions, and `nothing` and `follow_up` if the recipe has those."""
        has_moves = self.episode.engine.recipe.decisions.follow_up_candidates
        return np.append(self.candidates(), list(WHOLE_MOVES)) if has_moves else self.candidates()

    def follow_up_move(self) -> Plan:
        """Return the actions that the recipe's follow-up would submit now."""
        actions = (proposal.action for proposal in self.episode.follow_up_plan())
        return Plan.of(actions, WHOLE_MOVES[FOLLOW_UP], self.episode.step)

    @property
    def offered_follow_up(self) -> FollowUpMove:
        """What `read_move` needs to read `follow_up` here, or None if the recipe does not offer that."""
        return self.follow_up_move if self.episode.engine.recipe.decisions.follow_up_candidates else None

    def is_at_work(self, action: int) -> bool:
        """Return whether the action's tool is queued or running on its target."""
        return bool(self.episode.defender["pending"][ACTION_PAIR[action]])

    def is_at_rest(self) -> bool:
        """Return whether no tool is at work and no link is on its backup."""
        defender = self.episode.defender
        return not (defender["backup_links"] or defender["pending"].any())

    def standard_citation(self) -> Citation:
        """Return the newest relevant evidence, which is what a candidate cites."""
        return self.episode.standard_citation(self.survey)

    def decision_point(self, candidates: np.ndarray) -> DecisionPoint:
        """Return snapshots of all the worlds, from which these candidates can be rolled out."""
        return self.worlds.decision_point(self.rollout_wakeup, candidates, self.standard_citation())

    def copy(self, true_world: int | None = None) -> Self:
        """Return an independent copy, which needs a driver. With `true_world`, that twin becomes the true one."""
        other = copy.copy(self)
        other._submissions = list(self.submissions)
        other.worlds = self.worlds.copy() if true_world is None else self.worlds.seen_from(true_world)
        other.episode, other.progress, other._unread_row = other.worlds.sampled, Progress(self.progress.estimate), 0
        other.notes = copy.deepcopy(self.notes)
        return other

    def with_other_future(self, true_world: int, replicate: int) -> Self:
        """Return a copy whose future has the draws of one replicate of this state's rollouts.

        If those draws would tell of a real future, the copy gets others. So a planner never sees what will happen.
        """
        other = self.copy(true_world)
        worlds = other.worlds.caught_up()
        futures = Futures.of(worlds, self.rollout_wakeup)
        while any(futures.gives_away(replicate, earlier) for earlier in self._used_entropies):
            futures = replace(futures, variant=(*futures.variant, 1))
        future = futures.replicate(replicate)
        other._used_entropies = [*self._used_entropies, future.entropy]
        for world in worlds:
            futures.give(future, world)
        return other

    def __getstate__(self) -> dict[str, Any]:
        """Leave out what belongs to the driver. The survey holds addresses, which a copy does not share."""
        return vars(self) | {"survey": None, "surveys": None, "last_wakeup": self.last_wakeup.copy()}
