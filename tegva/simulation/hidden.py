"""What the defender cannot know: the incident, the look-alike worlds, and what each candidate would cost in them."""

from collections.abc import Callable
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tegva.dataset.labels import Arrays, label_arrays, set_observed
from tegva.dataset.schema import CANDIDATES, likelihood_terms
from tegva.dataset.whole_moves import padded_move
from tegva.errors import InputError
from tegva.labelling.branching import Brancher
from tegva.simulation.belief_history import BeliefMove, belief_moves
from tegva.simulation.costs import episode_cost
from tegva.simulation.incidents import Incident, incident_of
from tegva.simulation.moves import LARGEST_SEED, Move, read_candidates, whole_number
from tegva.simulation.position import Position
from tegva.simulation.single_rollouts import roll_out
from tegva.simulation.timeline import ToolRun, tool_runs
from tegva.simulation.view import View
from tegva.vocabulary import LINKS, Kind, Report
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.defender.items import kinds_of
from tegva.world.episode import Episode, Proposal
from tegva.world.incidents.scenario import sample_scenario

WORLD_STREAM = 7919  # This seeds the draw of a sample's world, with the seed, wake-up and replicate.
Run = TypeVar("Run")


class World(NamedTuple):
    """The true world or a look-alike, and how well it explains the evidence so far."""

    incident: Incident
    prior: float
    log_likelihood: dict[str, float]  # It is given by term, as in the worlds table.
    excluded: bool  # Evidence that does not depend on chance has ruled this world out.
    tripped: bool
    weight: float  # This is its posterior probability.

    @property
    def cause(self) -> str:
        return self.incident.cause

    @property
    def cover(self) -> str:
        return self.incident.cover


class Rollout(NamedTuple):
    """One action and the follow-up policy after it, in one world and on one replicate's draws."""

    steps: int  # It lasted this many, up to a trip or the horizon.
    trip_code: int  # This indexes `vocabulary.TRIP_REASONS`; 0 means no trip.
    cost: float
    trajectory: np.ndarray  # It begins at the decision, and is empty without `keep_trajectory`.


class Hidden(Generic[Run]):
    """The hidden side of a simulation, as it is at the time of each call.

    It is for teachers, references and scores. A policy that is scored must not read it.
    """

    def __init__(self, position: Position, as_run: Callable[[Position], Run]) -> None:
        self._position, self._as_run = position, as_run

    @property
    def seed(self) -> int:
        """The episode's seed, from which the incident follows."""
        return self._position.episode.scenario.seed

    @property
    def incident(self) -> Incident:
        """What goes wrong in this episode, and whether it has been repaired."""
        return incident_of(self._position.episode)

    @property
    def cost(self) -> float:
        """The cost since the warm-up."""
        return episode_cost(self._position.episode, self._position.survey["wakeup"])

    @property
    def worlds(self) -> tuple[World, ...]:
        """The true world, and then each world whose cause looks alike."""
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
        """Return the steps by which the worlds' weights got from the priors to where they are."""
        return belief_moves(self._position.worlds)

    def forged(self) -> np.ndarray:
        """Return, for each of the view's `valid_items`, whether the attacker made up that result or loss report."""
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
        """Return a row for each step so far in one world, with `field`, `delivered`, `valves` and `commands`."""
        episode = self._position.worlds.caught_up()[self._world_number(world)] if world else self._position.episode
        if not len(episode.state.trajectory):
            raise InputError("This simulation keeps no trajectory. Start it with keep_trajectory=True.")
        return episode.state.trajectory[: episode.step + 1].copy()

    def sample(self, replicate: int, world: int | None = None) -> Run:
        """Return a copy of the simulation with the same view and a fresh future.

        replicate: the future has the draws of this replicate of the present state's rollouts.
        world: the index in `worlds` of the one that is true in the copy. By default it is drawn by weight.
        """
        position, replicate = self._position, whole_number("replicate", replicate, 0, LARGEST_SEED)
        if world is None:
            weights = position.worlds.table()["weight"]
            draws = np.random.default_rng([WORLD_STREAM, self.seed, position.rollout_wakeup, replicate])
            world = int(draws.choice(len(weights), p=weights))
        elif self._world_number(world) and _is_impossible(self.worlds[world]):
            raise InputError(f"The evidence rules out world {world}. Name another, or none to draw one by weight.")
        return self._as_run(position.with_other_future(world, replicate))

    def label(self, actions: Move | None = None) -> Arrays:
        """Return the labels that a build would store here: `cand_action`, the `y_` arrays and `dec_posterior`.

        actions: names, indices or a mask of the actions to label; by default the candidates. The labels come in the
            order of the indices. If the recipe offers `nothing` and `follow_up`, they can be named too.
        """
        position, engine = self._position, self._position.episode.engine
        self._require_running()
        chosen = position.offered() if actions is None else read_candidates(actions, engine.recipe)
        if not len(chosen):
            raise InputError(
                f"Name at least one of the {engine.action_count} actions to label. For waiting, that is monitor(300)."
            )
        return labels_of(position, chosen, observer=engine.recipe.labels.observer)

    def rollout(self, action: int | str, replicate: int, world: int = 0) -> Rollout:
        """Return one of the rollouts behind an action's label.

        action: the first action, by name or index, as for `label`. The recipe's follow-up plays on from there.
        replicate: whose draws it runs on.
        world: its index in `worlds`.
        """
        return self.rollout_with_tools(action, replicate, world)[0]

    def rollout_with_tools(self, action: int | str, replicate: int, world: int = 0) -> tuple[Rollout, list[ToolRun]]:
        """Return what `rollout` does, and when each action ran, from the episode's start to the rollout's end."""
        position = self._position
        self._require_running()
        if len(first := read_candidates([action], position.episode.engine.recipe).tolist()) != 1:
            raise InputError("A rollout begins with an action. For waiting, that is monitor(300).")
        point = position.decision_point(position.candidates())
        if not point.worlds["reached"][self._world_number(world)]:
            raise InputError(f"World {world} has tripped, so it has no rollouts. Name another.")

        def begin(episode: Episode) -> None:
            if first == [FOLLOW_UP]:
                for proposal in episode.follow_up_plan(keeps_notes=True):
                    episode.submit(proposal)
            elif first != [NOTHING]:
                citation = point.snapshots[point.worlds["reached"][:world].sum()].citation
                episode.submit(Proposal(first[0], citation), waits=True)

        replicate = whole_number("replicate", replicate, 0, LARGEST_SEED)
        ((episode, cost),) = roll_out(position, point, world, [replicate], begin)
        path = episode.state.trajectory[point.step : episode.step + 1].copy()
        return Rollout(episode.step - point.step, episode.trip_code, cost, path), tool_runs(episode)

    def _world_number(self, world: int) -> int:
        return whole_number("world", world, 0, len(self._position.worlds) - 1)

    def _require_running(self) -> None:
        if self._position.episode.over:
            raise InputError("The episode has ended, so there is nothing to label. Go back to a copy, or start again.")


def labels_of(position: Position, actions: np.ndarray, *, observer: bool = False) -> Arrays:
    """Roll out these actions in all the worlds, and return their labels as a build would store them.

    observer: also roll them out under the view's belief, for `y_J_observer`. The recipe must have that label.
    """
    engine, seed = position.episode.engine, position.episode.scenario.seed
    point, dtypes = position.decision_point(actions), engine.tables
    onset = sample_scenario(engine.recipe, seed).onset  # In every world, the episode's end counts from it.
    tables = {
        "episodes": _rows(dtypes["episodes"], 1, seed=seed, cause=position.episode.scenario.cause, onset=onset),
        "decisions": _rows(dtypes["decisions"], 1, seed=seed, step=point.step),
        "candidates": _rows(dtypes["candidates"], len(actions), seed=seed, step=point.step, action=actions),
        "worlds": point.worlds,
        "rollouts": Brancher(engine).roll_out([point]),
    }
    if observer:
        rollouts = View(position).belief().rollouts(actions.tolist(), engine.recipe.observer_replicates)
        set_observed(tables["candidates"], rollouts)
    else:
        tables["candidates"] = tables["candidates"][list(CANDIDATES.names or ())]
    if engine.vocabulary.has_follow_up_columns:
        tables["decisions"]["follow_up_move"] = padded_move(position.follow_up_move(), engine.action_count)
    posterior = {"dec_posterior": np.asarray(point.worlds["weight"][0])}
    return {"cand_action": actions} | label_arrays(tables, engine.recipe) | posterior


def _is_impossible(world: World) -> bool:
    return world.excluded or -np.inf in world.log_likelihood.values()


def _rows(dtype: np.dtype, count: int, **columns: Any) -> np.ndarray:
    """Return a table with these columns set, and zeros in the others."""
    rows = np.zeros(count, dtype)
    for name, values in columns.items():
        rows[name] = values
    return rows
