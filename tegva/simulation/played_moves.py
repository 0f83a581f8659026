"""A played episode's moves as plain values, and the episode played again from them. No policy runs for that."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from tegva.simulation.driver import Driver
from tegva.simulation.moves import read_move
from tegva.simulation.position import Position
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.vocabulary.clock import NEVER, seconds
from tegva.world.episode import Episode, Proposal, warmed_up
from tegva.world.incidents.scenario import sample_scenario

# A played move has its `step`, `time` and `note`, and its `actions` by name. For each action, `cites` has the set of
# targets that the cited items are about, and when the first of those expires. The executor needs no more of them.
PlayedMove: TypeAlias = dict[str, Any]


def moves_of(episode: Episode, notes: Iterable[tuple[int, str]] = ()) -> list[PlayedMove]:
    """Return a move for each wake-up at which something was submitted, or for which `notes` has a step and a text."""
    rows = episode.submissions[["step", "action", "cited_subjects", "cited_until"]].tolist()
    texts, names = dict(notes), episode.engine.vocabulary.actions
    moves: dict[int, PlayedMove] = {
        step: {"step": step, "time": seconds(step), "actions": [], "cites": [], "note": texts.get(step)}
        for step in sorted({*texts, *(row[0] for row in rows)})
    }
    for step, action, subjects, until in rows:
        moves[step]["actions"].append(names[action])
        moves[step]["cites"].append([subjects, until if math.isfinite(until) else None])
    return list(moves.values())


class Replay:
    """An episode that repeats played moves. It keeps its log and its twins, and its trajectory if asked."""

    def __init__(
        self, settings: Settings, seed: int, moves: Sequence[PlayedMove], keep_trajectory: bool = False
    ) -> None:
        episode = Episode(
            start_engine(settings), sample_scenario(settings.recipe, seed), keep_trajectory=keep_trajectory
        )
        self.position = Position(*warmed_up([episode]))
        self._driver = Driver([self.position])
        self._to_come = [move for move in reversed(moves) if move["actions"]]

    def run_to(self, step: int = NEVER) -> None:
        """Make the moves before a step, and stop there or at the episode's end."""
        while self._to_come and self._to_come[-1]["step"] < step:
            move = self._to_come.pop()
            self._advance(move["step"])
            for proposal in self.proposals(move):
                self._driver.submit_proposal(0, proposal)
        self._advance(step)

    def proposals(self, move: Mapping[str, Any]) -> list[Proposal]:
        """Return the actions of a move that was made at this wake-up, with what they cited."""
        actions = tuple(read_move(name, self._driver.engine.vocabulary.actions)[0] for name in move["actions"])
        # Which items are cited matters only to the twins, and whose escalation it is only to the playbooks.
        usual = {each.action: each for each in self._driver.proposals(0, actions)}
        proposals = []
        for action, (subjects, until) in zip(actions, move["cites"], strict=True):
            _, citation, escalates = usual.get(action) or Proposal(action)
            citation = citation._replace(subjects=subjects, valid_until=math.inf if until is None else until)
            proposals.append(Proposal(action, citation, escalates))
        return proposals

    def _advance(self, step: int) -> None:
        if self.position.episode.step < step and not self.position.episode.over:
            self._driver.advance(until=step)
