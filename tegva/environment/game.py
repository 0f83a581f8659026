"""One episode as an agent meets it: a move at each wake-up. The environment and the scoring both play through this."""

import copy
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tegva.clock import seconds
from tegva.dataset.labels import Arrays, label_arrays
from tegva.dataset.layouts import action_features
from tegva.dataset.schema import CANDIDATES, DECISIONS, EPISODES
from tegva.environment.scanning import compile_scans, survey
from tegva.kernel import Kernel
from tegva.labelling.branching import Brancher
from tegva.labelling.candidates import candidates_of
from tegva.labelling.twin import TwinnedEpisode
from tegva.recipe import Recipe
from tegva.report.replay import cost_function, silence_after, start_engine
from tegva.vocabulary import ACTIONS, TOOL_FAMILY, Family, Wake
from tegva.world.engine import Engine, policy_address
from tegva.world.memory import DEFENDER
from tegva.world.plans import PLAN
from tegva.world.stepping import make_plan

NEEDS_NO_EVIDENCE = np.array([TOOL_FAMILY[action.tool] != Family.RESPOND for action in ACTIONS])


class World:
    """The rules of the game. Unlike an engine, they can be sent to another process."""

    def __init__(self, recipe: Recipe, kernel: Kernel | None, follow_up_source: str | None, silence: bool) -> None:
        self.settings = (recipe, kernel, follow_up_source, silence)
        self.recipe, self.silence = recipe, silence
        self.cost, self.action_features = cost_function(recipe.costs), action_features(recipe)

    @cached_property
    def engine(self) -> Engine:
        engine = start_engine(*self.settings[:3])
        compile_scans()
        return engine

    def __reduce__(self) -> tuple[Any, ...]:
        return World, self.settings


class Plan(tuple[int, ...]):
    """A playbook's actions. Played whole at its own wake-up, each cites the items that the playbook chose."""

    playbook: str
    step: int

    @classmethod
    def of(cls, actions: Iterable[int], playbook: str, step: int) -> Self:
        plan = cls(actions)
        plan.playbook, plan.step = playbook, step
        return plan


class Redraw(NamedTuple):
    replicate: int


class Game:
    """It always stands at a wake-up, or at the end."""

    def __init__(self, world: World, seed: int, history: Iterable[Sequence[int]] = ()) -> None:
        self.world, self.seed = world, seed
        self.pair = TwinnedEpisode(world.engine, seed)
        self.episode = self.pair.episode
        self._history: list[Sequence[int]] = []
        self.decisions_played = 0
        self._first_row, self._lead = 0, float(self.episode.defender["citation_lead"])
        self._run_to_wakeup(0)
        for move in history:
            if isinstance(move, Redraw):
                self.redraw(move.replicate)
            else:
                self.play(move)

    def __reduce__(self) -> tuple[Any, ...]:
        """The state holds addresses and views, so another process gets the moves and plays them again."""
        return Game, (self.world, self.seed, self._history)

    def __deepcopy__(self, _: object = None) -> "Game":
        other = Game.__new__(Game)
        vars(other).update(vars(self), pair=self.pair.copy(), _history=copy.copy(self._history))
        other.episode, other.items = other.pair.episode, other.pair.episode.items
        return other

    def _run_to_wakeup(self, silent_until: int) -> None:
        """Wake-ups that the agent sleeps through still update the playbook's memory."""
        episode = self.episode
        while (reasons := self.pair.next_wakeup()) and episode.step < silent_until:
            pass
        self.reasons, self.over, self.step, self.trip_code = reasons, not reasons, episode.step, episode.trip_code
        self.items, now, row = episode.items, seconds(self.step), episode.describe()
        rows = np.empty(len(self.items), np.int64)
        count, self._first_row, self._can_cite = survey(self.items, self._first_row, now, now + self._lead, rows)
        self.valid_rows, self.cost = rows[:count], self.world.cost(row, self.trip_code)
        self._admissible = row["admissible"]
        self.mask = self._admissible if self._can_cite else self._admissible & NEEDS_NO_EVIDENCE

    @property
    def is_decision(self) -> bool:
        """Whether this is the kind of wake-up that the dataset labels. The hidden onset has no part in it."""
        return not self.over and (self._can_cite or bool(self.reasons & Wake.ALERT))

    def candidates(self) -> np.ndarray:
        return candidates_of(self.episode, self._admissible)

    def plan(self, playbook: str) -> Plan:
        """Planning writes in the defender's memory, so it gets a copy."""
        defenders, plans = np.frombuffer(bytearray(self.episode.defender.tobytes()), DEFENDER), np.empty(1, PLAN)
        size = make_plan(policy_address(playbook), defenders, plans)
        return Plan.of(plans["actions"][0, :size].tolist() if size else (), playbook, self.step)

    def play(self, actions: Sequence[int]) -> int:
        """Submits these in order and runs to the next wake-up. Gives the number that were rejected."""
        episode, silent_until, rejected = self.episode, 0, 0
        self._history.append(actions)
        self.decisions_played += self.is_decision
        if isinstance(actions, Plan) and actions.step == self.step:
            for proposal in episode.plan(policy_address(actions.playbook)) if actions else ():
                rejected += not self.pair.submit(*proposal, planned=True)
        elif actions:
            citation = episode.standard_citation()
            for action in actions:
                if not (self.mask[action] and self.pair.submit(action, citation, planned=False)):
                    rejected += 1
                elif self.world.silence:
                    silent_until = max(silent_until, silence_after(episode, action))
        self._run_to_wakeup(silent_until)
        return rejected

    def redraw(self, replicate: int) -> None:
        """Gives the future the noise, delays and tool outcomes of one replicate of this state's rollouts."""
        self._history.append(Redraw(replicate))
        for world in (self.pair.caught_up_twin(), self.episode):
            if world is not None:
                world.reseed(self.pair.wakeup, replicate)

    def label(self, actions: np.ndarray) -> Arrays:
        """The dataset's labels, for distinct actions in ascending order."""
        point = self.pair.decision_point(actions, self.episode.standard_citation())
        tables = {
            "episodes": _rows(EPISODES, 1, seed=self.seed, cause=self.episode.scenario.cause),
            "decisions": _rows(DECISIONS, 1, seed=self.seed, step=point.step),
            "candidates": _rows(CANDIDATES, len(actions), seed=self.seed, step=point.step, action=actions),
            "worlds": point.worlds,
            "rollouts": Brancher(self.world.engine).roll_out([point]),
        }
        posterior = {"dec_posterior": np.asarray(point.worlds["weight"][0])}
        return {"cand_action": actions} | label_arrays(tables, self.world.recipe) | posterior


def _rows(dtype: np.dtype, count: int, **columns: Any) -> np.ndarray:
    rows = np.zeros(count, dtype)
    for name, values in columns.items():
        rows[name] = values
    return rows
