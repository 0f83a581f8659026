"""Rolls moves out in worlds that were drawn from a belief, and sums up what they cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tegva.dataset.replicates import ordered_sum
from tegva.dataset.schema import table_dtypes
from tegva.inference.drawing import Draw
from tegva.labelling.branching import Brancher
from tegva.labelling.snapshot import DecisionPoint
from tegva.simulation.drawn_episodes import EpisodeMaker
from tegva.simulation.driver import Driver
from tegva.simulation.moves import Actions, Plan
from tegva.simulation.position import Position
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING, WHOLE_MOVES


@dataclass(frozen=True)
class MoveCosts:
    """What some moves cost under a belief. Each array has the moves in the order in which they were given."""

    moves: tuple[Any, ...]
    by_replicate: np.ndarray  # the cost of each move in each drawn world
    tripped: np.ndarray  # whether the plant tripped there
    names: tuple[str, ...]  # each move in words

    @property
    def mean(self) -> np.ndarray:
        """The expected cost of each move."""
        return ordered_sum(self.by_replicate) / self.by_replicate.shape[1]

    @property
    def error(self) -> np.ndarray:
        """The standard error of `mean`, or NaN with one replicate. It errs high, as the replicates are stratified."""
        count = self.by_replicate.shape[1]
        squares = ordered_sum(np.square(self.by_replicate - self.mean[:, None]))
        return np.sqrt(squares / (count * (count - 1) or np.nan))

    @property
    def trip_chance(self) -> np.ndarray:
        """The share of each move's rollouts that tripped."""
        return self.tripped.mean(axis=1)

    @property
    def best(self) -> Any:
        """The move with the lowest `mean`, as it was given."""
        return self.moves[int(self.mean.argmin())]

    def beside(self, index: int) -> "MoveCosts":
        """Return the costs minus those of the move at this index. Their errors are smaller, as worlds are shared."""
        return replace(self, by_replicate=self.by_replicate - self.by_replicate[index])

    def __repr__(self) -> str:
        rows = zip(self.mean, self.error, self.trip_chance, self.names, strict=True)
        lines = [f"{mean:8.2f} ± {error:<6.2f}{trips:6.0%}  {move}" for mean, error, trips, move in rows]
        return "\n".join([f"{'cost':>8} ± {'error':<6}{'trips':>6}  move", *lines])


def roll_out_moves(maker: EpisodeMaker, draws: Mapping[int, Draw], moves: Sequence[Actions]) -> np.ndarray:
    """Return the rollouts of some moves, by move and replicate. `draws` has the world of each replicate's number."""
    codes = list(map(_candidate_code, moves))
    simple = [index for index, code in enumerate(codes) if code is not None]
    # Moves that a candidate stands for share their snapshot, and so their lanes. Any other is submitted beforehand.
    groups: list[tuple[list[int], Actions, list[int | None]]] = (
        [(simple, (), [codes[index] for index in simple])] if simple else []
    )
    groups += [([index], moves[index], [NOTHING]) for index, code in enumerate(codes) if code is None]
    points, places = [], []
    for column, draw in enumerate(draws.values()):
        for rows, before, candidates in groups:
            points.append(_decision_point(maker, draw, before, np.array(candidates)))
            places.append((rows, column))

    engine, numbers = maker.engine, list(draws)
    dtype = table_dtypes(engine.recipe.checkpoints, engine.action_count, follow_up_columns=True)["rollouts"]
    table, brancher = np.zeros((len(moves), len(draws)), dtype), Brancher(engine)
    # A batch of rollouts has one attacker who injects readings, at most.
    injects = np.array([point.injection["channels"][0] != 0 for point in points])
    for batch in (np.flatnonzero(~injects), *np.flatnonzero(injects)[:, None]):
        futures = [[points[index].futures.replicate(numbers[places[index][1]])] for index in batch]
        for index, grid in zip(
            batch, brancher.on_futures(dtype, [points[index] for index in batch], futures)[1], strict=True
        ):
            table[places[index]] = grid[0, :, 0]
    table["replicate"] = np.arange(len(numbers))
    return table


def _candidate_code(move: Actions) -> int | None:
    """Return the code of the candidate that is this move, or None for several actions or a playbook's plan."""
    if isinstance(move, Plan) and move.playbook == WHOLE_MOVES[FOLLOW_UP]:
        return FOLLOW_UP
    if not move:
        return NOTHING
    return None if len(move) > 1 or isinstance(move, Plan) else move[0]


def _decision_point(maker: EpisodeMaker, draw: Draw, before: Actions, candidates: np.ndarray) -> DecisionPoint:
    position = Position(maker.passing(draw))
    Driver([position], monitor_silences=True).submit(0, before)
    point = position.decision_point(candidates)
    return replace(point, injection=point.injection.copy())  # The next draw will overwrite the episode's.
