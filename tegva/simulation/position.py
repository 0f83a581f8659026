"""Where a live episode stands, and how it moves on. A `Simulation` and a build's recording both play through this."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tegva.jit import Record
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.worlds import Worlds
from tegva.vocabulary.clock import NEVER
from tegva.world.defender.items import Citation
from tegva.world.desk.tape import same_draws
from tegva.world.engine import Engine
from tegva.world.episode import Episode, Proposal, warmed_up
from tegva.world.incidents.scenario import sample_scenario
from tegva.world.running import run_stretches, run_together, stretches_of, surveys_of
from tegva.world.stepping import AtWakeup


class Submission(NamedTuple):
    step: int
    action: int
    accepted: bool


class Position:
    def __init__(self, episode: Episode) -> None:
        """At the end of its warm-up."""
        self.worlds = Worlds(episode)
        self.wakeup = -1  # their number seeds the rollouts, so those slept through count too
        self.reasons = 0
        self.submissions: list[Submission] = []
        self.notes: dict[Any, Any] = {}  # a user's policy's own
        self._seedings: list[list[int]] = [[episode.scenario.seed]]  # its own, and those that it was drawn from
        self._survey: Record = None

    @classmethod
    def sampled(cls, engine: Engine, seed: int, *, keep_trajectory: bool = False) -> Self:
        return cls(*warmed_up([Episode(engine, sample_scenario(engine.recipe, seed), keep_trajectory=keep_trajectory)]))

    @property
    def episode(self) -> Episode:
        return self.worlds.sampled

    @property
    def rollout_wakeup(self) -> int:
        """Between wake-ups, rollouts are seeded as at the one before; before the first, as at the first."""
        return max(self.wakeup, 0)

    def advance(self, until: int | None = None) -> bool:
        """To the next wake-up that the defender hears, or past any to a step. False once the episode is over."""
        advance_together([self], until)
        return not self.episode.over

    def submit(self, proposal: Proposal, *, waits: bool = False) -> bool:
        self._survey = None
        accepted = self.worlds.submit(proposal, waits=waits)
        self.submissions.append(Submission(self.episode.step, proposal.action, accepted))
        return accepted

    def survey(self) -> Record:
        if self._survey is None:
            self._survey = self.episode.survey()
        return self._survey

    def described(self) -> Record:
        return self.survey()["wakeup"]

    def by_action(self, field: str) -> np.ndarray:
        """One of the survey's masks, without `nothing`."""
        return self.survey()[field][: self.episode.engine.action_count].view(bool)

    def candidates(self) -> np.ndarray:
        return np.flatnonzero(self.by_action("candidates"))

    def standard_citation(self) -> Citation:
        return self.episode.standard_citation(self.survey())

    def decision_point(self, candidates: np.ndarray) -> DecisionPoint:
        return self.worlds.decision_point(self.rollout_wakeup, candidates, self.standard_citation())

    def copy(self, seen_from: int | None = None) -> Self:
        other = copy.copy(self)
        other.worlds = self.worlds.copy() if seen_from is None else self.worlds.seen_from(seen_from)
        other.submissions = list(self.submissions)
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
        self._survey = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_survey": None}  # it points into the episode's memory


def sampled_together(engine: Engine, seeds: Sequence[int], **options: bool) -> list[Position]:
    episodes = [Episode(engine, sample_scenario(engine.recipe, seed), **options) for seed in seeds]
    return list(map(Position, warmed_up(episodes)))


def moving(positions: Sequence[Position]) -> list[Episode]:
    """Their episodes, to be run. Their surveys go first, since Ctrl-C may come as the run returns."""
    for position in positions:
        position._survey = None
    return [each.episode for each in positions]


def advance_together(positions: Sequence[Position], until: int | None = None) -> None:
    """As `Position.advance`."""
    while positions:
        episodes = moving(positions)
        found = run_together(episodes, [NEVER if until is None else until] * len(episodes), AtWakeup.STOP)
        for position, reasons in zip(positions, found, strict=True):
            position.reasons = reasons
            position.wakeup += reasons != 0
        positions = [
            each
            for each, episode in zip(positions, episodes, strict=True)
            if each.reasons and (episode.silenced if until is None else episode.step < until)
        ]


def survey_together(positions: Sequence[Position]) -> None:
    wanting = [each for each in positions if each._survey is None]
    for position, survey in zip(wanting, surveys_of([each.episode for each in wanting]), strict=True):
        position._survey = survey


def play_out(positions: Sequence[Position], playbooks: Sequence[str], departures: bytes | None = None) -> None:
    """Each follows its playbook to the end. The twins are left behind, so nothing can be labelled afterwards."""
    if not positions:
        return
    episodes, names = moving(positions), sorted(set(playbooks))
    stretches = stretches_of(episodes, [NEVER] * len(episodes))
    stretches["rules"] = list(map(names.index, playbooks))
    run_stretches(episodes[0].engine.rules_under(names, departures), episodes, stretches, AtWakeup.FOLLOW_UP)
    for position, episode in zip(positions, episodes, strict=True):
        made = episode.submissions[len(position.submissions) :][["step", "action", "accepted"]]
        position.submissions += map(Submission._make, made.tolist())
        position.reasons = 0
