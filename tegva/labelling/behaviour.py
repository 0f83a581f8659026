"""The behaviour policy, which plays an episode: the playbook in a hidden mode, exploring where it is labelled."""

from collections.abc import Iterator

import numpy as np

from tegva.clock import steps_covering
from tegva.jit.blocks import duplicate
from tegva.labelling.candidates import candidates_of
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.twin import TwinnedEpisode
from tegva.vocabulary import MODES, WAIT, Wake
from tegva.world import stepping
from tegva.world.engine import Engine, policy_address
from tegva.world.episode import Proposal
from tegva.world.items import Citation

BEHAVIOUR_STREAM = 31337
POOL_SECONDS_AFTER = 300  # the last decision


class BehaviourRun:
    """Plays one episode and keeps its record. Rollouts come later, from `points`."""

    def __init__(self, engine: Engine, seed: int, *, keep_trajectory: bool = False) -> None:
        self.seed = seed
        self.pair = TwinnedEpisode(engine, seed, keep_trajectory=keep_trajectory)
        self.episode = self.pair.episode
        self.quota = engine.recipe.decisions
        self.draws = np.random.default_rng([seed, BEHAVIOUR_STREAM])
        self.mode = int(self.draws.integers(len(MODES)))
        self.points: list[DecisionPoint] = []
        self.wakeups = np.zeros(128, stepping.WAKEUP)
        # Rows of the tables of the same names.
        self.submissions: list[tuple[float, ...]] = []
        self.decisions: list[tuple[float, ...]] = []
        self.candidates: list[tuple[float, ...]] = []
        self.plan_sizes: list[int] = []
        self._points_before_onset = 0

    def play(self) -> None:
        for _ in self.pauses():
            pass

    def pauses(self) -> Iterator[DecisionPoint]:
        """Plays the episode, pausing at each labelled point before anything is submitted there."""
        episode, playbook = self.episode, policy_address(MODES[self.mode])
        while reasons := self.pair.next_wakeup():
            if self.pair.wakeup == len(self.wakeups):
                self.wakeups = duplicate(self.wakeups, 2 * len(self.wakeups))
            stepping.describe(episode.state, self.wakeups, self.pair.wakeup)
            citation = self._citation_if_labelled(reasons)
            if citation is None:
                plan = episode.plan(playbook)
                self.plan_sizes.append(len(plan))
                for proposal in plan:
                    self._submit(proposal, 1.0, planned=True)
            else:
                candidates = candidates_of(episode, self.wakeups["admissible"][self.pair.wakeup].view(bool))
                self.points.append(self.pair.decision_point(candidates, citation))
                yield self.points[-1]
                self._decide(candidates.tolist(), citation)

    def _citation_if_labelled(self, reasons: int) -> Citation | None:
        if len(self.points) == self.quota.per_episode:
            return None
        episode, alerted = self.episode, bool(reasons & Wake.ALERT)
        if episode.step >= episode.scenario.onset_step - 1:
            citation = episode.standard_citation()
            return citation if alerted or citation.subjects else None
        if alerted and self._points_before_onset < self.quota.before_onset:
            self._points_before_onset += 1
            return episode.standard_citation()
        return None

    def _decide(self, candidates: list[int], citation: Citation) -> None:
        episode, exploration = self.episode, self.quota.exploration
        plans = [[proposal.action for proposal in episode.plan(policy_address(mode), commit=False)] for mode in MODES]
        planned = plans[self.mode]

        def propensity(action: int) -> float:
            return exploration / len(candidates) * (action in candidates) + (1 - exploration) * (action in planned)

        explores = self.draws.random() < exploration
        baselines = [_position(plan[0] if plan else WAIT, candidates) for plan in plans]
        applied, separates = episode.step >= episode.scenario.onset_step, self.pair.trace_separates_worlds()
        key = (self.seed, episode.step)
        self.decisions.append((*key, self.pair.wakeup, len(candidates), explores, *baselines, applied, -1, separates))
        self.candidates += [(*key, action, _position(action, planned), propensity(action)) for action in candidates]
        self.plan_sizes.append(len(planned))
        if len(self.points) == self.quota.per_episode:
            episode.recorder["summaries_until"] = episode.step + steps_covering(POOL_SECONDS_AFTER)

        if explores:
            proposals = [Proposal(candidates[self.draws.integers(len(candidates))], citation)]
        else:
            proposals = episode.plan(policy_address(MODES[self.mode]))
        for proposal in proposals:
            self._submit(proposal, propensity(proposal.action), planned=not explores)

    def _submit(self, proposal: Proposal, propensity: float, *, planned: bool) -> None:
        accepted = self.pair.submit(*proposal, planned=planned)
        when = (self.pair.wakeup, self.episode.step)
        self.submissions.append((self.seed, len(self.submissions), *when, proposal.action, accepted, propensity))


def _position(action: int, actions: list[int]) -> int:
    return actions.index(action) if action in actions else -1
