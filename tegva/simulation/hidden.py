"""What the defender cannot know: the incident, the look-alike worlds, and what each candidate would cost in them."""

from collections.abc import Callable
from functools import cache
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tegva.dataset.labels import Arrays, label_arrays, rollout_cost
from tegva.dataset.schema import COST_QUANTITIES, likelihood_terms, rollout_dtype, table_dtypes
from tegva.errors import InputError
from tegva.jit import Record
from tegva.labelling.branching import Brancher
from tegva.labelling.worlds import inherit_memory
from tegva.recipe.model import Costs
from tegva.simulation.history import BeliefMove, belief_moves
from tegva.simulation.incidents import Incident, incident_of
from tegva.simulation.moves import LARGEST_SEED, Move, action_indices, whole_number
from tegva.simulation.position import Position
from tegva.vocabulary import LINKS, Kind, Report
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.defender.items import kinds_of
from tegva.world.episode import Episode, Proposal
from tegva.world.incidents.scenario import sample_scenario
from tegva.world.stepping import AtWakeup

WORLD_STREAM = 7919
Run = TypeVar("Run")


class World(NamedTuple):
    incident: Incident
    prior: float
    log_likelihood: dict[str, float]  # by term, as in the worlds table
    excluded: bool  # by evidence that chance has no say in
    tripped: bool
    weight: float

    @property
    def cause(self) -> str:
        return self.incident.cause

    @property
    def cover(self) -> str:
        return self.incident.cover


class Rollout(NamedTuple):
    steps: int  # to the trip or the horizon
    trip_code: int
    cost: float
    trajectory: np.ndarray  # from the decision on; empty unless the simulation keeps its own


class Hidden(Generic[Run]):
    """For teachers, references and scores; not for a policy that is scored. It follows its simulation."""

    def __init__(self, position: Position, as_run: Callable[[Position], Run]) -> None:
        self._position, self._as_run = position, as_run

    @property
    def seed(self) -> int:
        return self._position.episode.scenario.seed

    @property
    def incident(self) -> Incident:
        return incident_of(self._position.episode)

    @property
    def cost(self) -> float:
        """Since the warm-up."""
        return episode_cost(self._position.episode, self._position.described())

    @property
    def worlds(self) -> tuple[World, ...]:
        """The true one, and then each whose cause looks alike."""
        worlds = self._position.worlds
        table = worlds.table()
        return tuple(
            World(
                incident_of(episode),
                prior,
                {term: float(row[f"log_likelihood_{term}"]) for term in likelihood_terms(table)},
                bool(row["excluded"]),
                not row["reached"],
                float(row["weight"]),
            )
            for episode, prior, row in zip(worlds.caught_up(), worlds.priors(), table, strict=True)
        )

    def history(self) -> list[BeliefMove]:
        """How the weights got from the priors to where they are."""
        return belief_moves(self._position.worlds)

    def forged(self) -> np.ndarray:
        """For each of the view's `valid_items`, whether the attacker made up that result or loss report."""
        episode = self._position.episode
        items = episode.items[episode.valid_rows()]
        kinds, window = kinds_of(items), episode.state.windows[items["issued_step"] // WINDOW_STEPS - 1]
        is_result = (items["submission"] >= 0) & (kinds != Kind.RECEIPT)
        faked_loss = (window["lossy"] & window["attacked"]) >> items["subject"].clip(max=len(LINKS)) & 1 == 1
        return np.where(
            kinds == Kind.LINK_HEALTH,
            faked_loss & (items["finding"] == Report.LOSS),
            is_result & episode.state.submissions["result_forged"][items["submission"]],
        )

    def trajectory(self, world: int = 0) -> np.ndarray:
        """A row for each step so far, with `field`, `delivered` and `valves`."""
        episode = self._position.worlds.caught_up()[self._world_number(world)] if world else self._position.episode
        if not len(episode.state.trajectory):
            raise InputError("This simulation keeps no trajectory. Start it with keep_trajectory=True.")
        return episode.state.trajectory[: episode.step + 1].copy()

    def sample(self, replicate: int, world: int | None = None) -> Run:
        """A copy with a fresh future, in a world drawn by weight or in the one named, and with the same view."""
        position, replicate = self._position, whole_number("replicate", replicate, 0, LARGEST_SEED)
        if world is None:
            weights = position.worlds.table()["weight"]
            draws = np.random.default_rng([WORLD_STREAM, self.seed, position.rollout_wakeup, replicate])
            world = int(draws.choice(len(weights), p=weights))
        elif self._world_number(world) and _is_impossible(self.worlds[world]):
            raise InputError(f"The evidence rules out world {world}. Name another, or none to draw one by weight.")
        other = position.copy(seen_from=world)
        other.redraw(replicate)
        return self._as_run(other)

    def label(self, actions: Move | None = None) -> Arrays:
        """What a build would store for this state: for its candidates, or for other actions, in ascending order."""
        position, engine = self._position, self._position.episode.engine
        self._require_running()
        chosen = (
            position.candidates() if actions is None else np.unique(action_indices(actions, engine.vocabulary.actions))
        )
        if not len(chosen):
            raise InputError(
                f"Name at least one of the {engine.action_count} actions to label. For waiting, that is monitor(300)."
            )
        point, dtypes = position.decision_point(chosen), table_dtypes(1, engine.action_count)
        onset = sample_scenario(engine.recipe, self.seed).onset  # the episode's end counts from it in every world
        tables = {
            "episodes": _rows(
                dtypes["episodes"], 1, seed=self.seed, cause=position.episode.scenario.cause, onset=onset
            ),
            "decisions": _rows(dtypes["decisions"], 1, seed=self.seed, step=point.step),
            "candidates": _rows(dtypes["candidates"], len(chosen), seed=self.seed, step=point.step, action=chosen),
            "worlds": point.worlds,
            "rollouts": Brancher(engine).roll_out([point]),
        }
        posterior = {"dec_posterior": np.asarray(point.worlds["weight"][0])}
        return {"cand_action": chosen} | label_arrays(tables, engine.recipe) | posterior

    def rollout(self, action: int | str, replicate: int, world: int = 0) -> Rollout:
        """One of the rollouts behind the candidates' labels, step by step."""
        position, actions = self._position, self._position.episode.engine.vocabulary.actions
        self._require_running()
        if len(first := action_indices([action], actions)) != 1:
            raise InputError("A rollout begins with an action. For waiting, that is monitor(300).")
        point = position.decision_point(position.candidates())
        if not point.worlds["reached"][self._world_number(world)]:
            raise InputError(f"World {world} has tripped, so it has no rollouts. Name another.")
        episode = position.worlds.caught_up()[world].copy()
        if world:
            inherit_memory(episode.defender, position.episode, episode)
        before = episode_cost(episode, episode.describe())
        episode.reseed(point.wakeup, whole_number("replicate", replicate, 0, LARGEST_SEED))
        episode.submit(Proposal(first[0], point.snapshots[point.worlds["reached"][:world].sum()].citation), waits=True)
        episode.run_to(point.end_if_woken, AtWakeup.FOLLOW_UP)
        if not episode.desk["wake"]:
            episode.run_to(point.end_step, AtWakeup.FOLLOW_UP)
        path = episode.state.trajectory[point.step : episode.step + 1].copy()
        return Rollout(
            episode.step - point.step, episode.trip_code, episode_cost(episode, episode.describe()) - before, path
        )

    def _world_number(self, world: int) -> int:
        return whole_number("world", world, 0, len(self._position.worlds) - 1)

    def _require_running(self) -> None:
        if self._position.episode.over:
            raise InputError("The episode has ended, so there is nothing to label. Go back to a copy, or start again.")


def _is_impossible(world: World) -> bool:
    return world.excluded or -np.inf in world.log_likelihood.values()


def episode_cost(episode: Episode, described: Record) -> float:
    return float(cost_of(episode.engine.recipe.costs, described, episode.trip_code > 0))


def cost_of(costs: Costs, described: Record, tripped: Any) -> Any:
    """Of one WAKEUP row, or of each of an array."""
    cost = costs.trip * tripped
    for name, weight in _unit_costs(costs):
        cost = cost + weight * described[name]
    return cost


@cache
def _unit_costs(costs: Costs) -> list[tuple[str, float]]:
    """The cost is a weighted sum, and this is far quicker than costing a whole rollout at each wake-up."""
    names = [name for name, _ in COST_QUANTITIES]
    units = np.zeros(len(names), rollout_dtype(1))
    for row, name in enumerate(names):
        units[name][row] = 1
    return list(zip(names, rollout_cost(units, costs).tolist(), strict=True))


def _rows(dtype: np.dtype, count: int, **columns: Any) -> np.ndarray:
    rows = np.zeros(count, dtype)
    for name, values in columns.items():
        rows[name] = values
    return rows
