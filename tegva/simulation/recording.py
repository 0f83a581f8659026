"""A build's episode: its behaviour policy plays it, and explores where it is labelled."""

from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from tegva.errors import InputError
from tegva.labelling.snapshot import DecisionPoint
from tegva.simulation.behaviour import Answer, Behaviour, by_playbook
from tegva.simulation.position import Position, advance_together, play_out
from tegva.vocabulary import MODES, OWN_BEHAVIOUR, WAIT, Wake
from tegva.vocabulary.clock import steps_covering
from tegva.world.engine import policy_address
from tegva.world.episode import Proposal

BEHAVIOUR_STREAM, LABELLING_STREAM = 31337, 15485863
POOL_SECONDS_AFTER = 300  # the last decision


class Recording:
    """Plays one episode and keeps its record. Rollouts come later, from `points`."""

    def __init__(self, position: Position, own: Behaviour | None = None) -> None:
        self.position, self.episode = position, position.episode
        self.seed, self.quota = self.episode.scenario.seed, self.episode.engine.recipe.decisions
        self.draws = np.random.default_rng([self.seed, BEHAVIOUR_STREAM])
        self.mode = OWN_BEHAVIOUR if own else _drawn_playbook(self.episode.engine.recipe.behaviour, self.draws)
        self.behaviour = own or by_playbook(self.mode)
        self.keeps_summaries = own is not None  # a playbook reads none
        self._labelling_draws = np.random.default_rng([self.seed, LABELLING_STREAM])
        self.points: list[DecisionPoint] = []
        # Rows of the tables of the same names.
        self.submissions: list[tuple[float, ...]] = []
        self.decisions: list[tuple[float, ...]] = []
        self.candidates: list[tuple[float, ...]] = []
        self.answers: list[Answer] = []  # by wake-up
        self.move_chances: list[float] = []  # of all that was submitted there
        self._points_before_onset = 0

    def play(self, decision_step: int | None = None) -> Self:
        """To the end, or to one of its decisions before anything is submitted there."""
        if not any(point.step == decision_step for point in self.pauses()) and decision_step is not None:
            raise InputError(
                f"The episode with seed {self.seed} has no decision at step {decision_step}. "
                f"Its decisions are at steps {[point.step for point in self.points]}."
            )
        return self

    def pauses(self) -> Iterator[DecisionPoint]:
        """Plays the episode, pausing at each labelled point before anything is submitted there."""
        while self.position.advance():
            yield from self._wake()

    def _wake(self) -> Iterator[DecisionPoint]:
        position = self.position
        if self._qualifies() and self._is_drawn():
            self.points.append(position.decision_point(position.candidates()))
            yield self.points[-1]
            self._decide(self.points[-1])
        else:
            self.answers.append(answer := self.behaviour(position))
            self._submit(answer.proposals, answer.chances[answer.move])

    def _note_played_out(self) -> None:
        """What `_wake` would have noted."""
        first, steps = len(self.answers), self.episode.wakeups["step"].tolist()
        moves: list[list[int]] = [[] for _ in steps[first:]]
        for step, action, accepted in self.position.submissions[len(self.submissions) :]:
            wakeup = bisect_left(steps, step)
            moves[wakeup - first].append(action)
            self.submissions.append((self.seed, len(self.submissions), wakeup, step, action, accepted, 1.0))
        self.answers += [Answer(list(map(Proposal, move)), {tuple(move): 1.0}) for move in moves]
        self.move_chances += [1.0] * len(moves)

    def _qualifies(self) -> bool:
        if len(self.points) == self.quota.per_episode:
            return False
        episode, alerted = self.episode, bool(self.position.reasons & Wake.ALERT)
        if episode.step >= episode.scenario.onset_step - 1:
            return alerted or self.position.survey()["cited"] > 0
        early = alerted and self._points_before_onset < self.quota.before_onset
        self._points_before_onset += early
        return early

    def _is_drawn(self) -> bool:
        return len(self.points) < self.quota.always_first or self._labelling_draws.random() < self.quota.later_chance

    def _decide(self, point: DecisionPoint) -> None:
        candidates, citation = point.candidates.tolist(), point.snapshots[0].citation
        episode, exploration = self.episode, self.quota.exploration
        plans = {name: [each.action for each in episode.plan(policy_address(name))] for name in MODES}
        self.answers.append(answer := self.behaviour(self.position))
        planned, at_random = list(answer.move), exploration / len(candidates)

        def propensity(action: int) -> float:
            chance = sum(chance for move, chance in answer.chances.items() if action in move)
            return at_random * (action in candidates) + (1 - exploration) * chance

        explores = self.draws.random() < exploration
        baselines = [_index_in([*plans[mode], WAIT][0], candidates) for mode in MODES]
        applied, separates = episode.step >= episode.scenario.onset_step, self.position.worlds.trace_separates_worlds()
        key = (self.seed, episode.step)
        self.decisions.append(
            (*key, self.position.wakeup, len(candidates), explores, *baselines, applied, -1, separates)
        )
        self.candidates += [(*key, action, _index_in(action, planned), propensity(action)) for action in candidates]
        if len(self.points) == self.quota.per_episode and not self.keeps_summaries:
            episode.recorder["summaries_until"] = episode.step + steps_covering(POOL_SECONDS_AFTER)

        proposals = answer.proposals
        if explores:
            proposals = [Proposal(candidates[self.draws.integers(len(candidates))], citation)]
        move = tuple(each.action for each in proposals)
        chance = at_random * (len(move) == 1 and move[0] in candidates) + (1 - exploration) * answer.chances.get(
            move, 0
        )
        self._submit(proposals, chance, None if self.mode == OWN_BEHAVIOUR else propensity)

    def _submit(self, move: list[Proposal], chance: float, of_action: Callable[[int], float] | None = None) -> None:
        """A playbook's submissions have each action's own chance, as published."""
        self.move_chances.append(chance)
        for proposal in move:
            accepted, when = self.position.submit(proposal), (self.position.wakeup, self.episode.step)
            propensity = of_action(proposal.action) if of_action else chance
            self.submissions.append((self.seed, len(self.submissions), *when, proposal.action, accepted, propensity))


def play_together(recordings: list[Recording]) -> None:
    """As `play`, for playbooks. An episode needs Python at its wake-ups only until its last decision."""
    labelling = recordings
    while labelling:
        advance_together([each.position for each in labelling])
        labelling = [each for each in labelling if not each.episode.over]
        for recording in labelling:
            list(recording._wake())
        labelling = [each for each in labelling if len(each.points) < each.quota.per_episode]
    play_out([each.position for each in recordings], [each.mode for each in recordings])
    for recording in recordings:
        recording._note_played_out()


def _drawn_playbook(mix: Any, draws: np.random.Generator) -> str:
    if not isinstance(mix, Mapping):
        return mix[draws.integers(len(mix))]
    return list(mix)[draws.choice(len(mix), p=np.divide(list(mix.values()), sum(mix.values())))]


def _index_in(action: int, actions: list[int]) -> int:
    return actions.index(action) if action in actions else -1
