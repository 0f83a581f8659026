"""`view.belief()`: what the defender should believe, the worlds that may be true, and what its moves would cost."""

import copy
import zlib
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tegva import simulation
from tegva import vocabulary as v
from tegva.dataset.labels import rollout_cost
from tegva.errors import InputError
from tegva.inference.drawing import Draw, chances_of, draw_worlds, sizes_of
from tegva.inference.filtering import filter_of
from tegva.inference.history import Progress
from tegva.inference.population import SURPRISING_MISFIT
from tegva.inference.records import HEALTHY
from tegva.labelling.futures import Futures
from tegva.plant.noise import noise_key
from tegva.recipe.sections import MAX_REPLICATES
from tegva.simulation.belief_rollouts import MoveCosts, roll_out_moves
from tegva.simulation.drawn_episodes import EpisodeMaker
from tegva.simulation.drawn_episodes import Knowledge as Knowledge
from tegva.simulation.moves import LARGEST_SEED, Actions, Move, Plan, read_move, whole_number
from tegva.simulation.position import Position
from tegva.vocabulary.candidates import FOLLOW_UP, WHOLE_MOVES
from tegva.vocabulary.clock import WINDOW_STEPS, seconds
from tegva.world.episode import plan_of
from tegva.world.incidents.scenario import Scenario
from tegva.world.policies.plans import PLAN

WORLD_STREAM = 472882027  # With the view's seed and the replicate, this seeds what a particle leaves open.
NO_INCIDENT = ("none", None)
LEAST_SHOWN, MOST_SHOWN = 0.001, 8
MOST_MOVES = 256


class Possibility(NamedTuple):
    """One incident that may have begun. The other fields hold if it has."""

    chance: float
    cause: str
    target: str | None
    cover: str  # This is the cause itself, or the one that an attack imitates.
    how: str  # This is a sensor's fault, a disturbance's name or the kind of an attack that imitates nothing; or "".
    still_open: float  # This is the chance that nothing has ended it. A disturbance never ends.
    onset: float  # This is the expected time, in seconds.
    onset_spread: float  # This is its standard deviation.
    size: float  # This is a bias, an hour's drift or a forced reading, as a share of the base reading; or 0.


class Belief:
    """A posterior over the incident and the plant. It depends on a view and on the believed recipe, and nothing else.

    It prints as a table. Get one from `view.belief()`.
    """

    def __init__(self, knowledge: Knowledge, progress: Progress) -> None:
        self._knowledge, self._progress = knowledge, progress
        self._filter = filter_of(knowledge.engine, int(knowledge.defenders()["operating_mode"][0]))
        self._estimate = self._filter.update(progress, knowledge.history)
        self._chances = chances_of(self._estimate)

    @cached_property
    def probabilities(self) -> dict[tuple[str, str | None], float]:
        """The chance of each cause and target, likeliest first. An incident counts from its onset, even if cured."""
        hypotheses = self._filter.setting.hypotheses
        by_hypothesis = np.bincount(self._estimate.particles["hypothesis"], self._chances, len(hypotheses))
        totals: dict[tuple[str, str | None], float] = {}
        for hypothesis, chance in zip(hypotheses, by_hypothesis.tolist(), strict=True):
            key = _names(hypothesis.scenario)[:2]
            totals[key] = totals.get(key, 0.0) + chance
        return dict(sorted(totals.items(), key=lambda pair: -pair[1]))

    @cached_property
    def incidents(self) -> tuple[Possibility, ...]:
        """The incidents that may have begun, in more detail than `probabilities` has. The likeliest comes first."""
        setting, particles = self._filter.setting, self._estimate.particles
        numbers, desks = particles["hypothesis"], particles["desk"]
        totals = np.bincount(numbers, self._chances)

        def means(values: np.ndarray) -> np.ndarray:
            return np.bincount(numbers, self._chances * values) / np.where(totals > 0, totals, 1.0)

        onsets = seconds(desks["onset_step"] - 1)
        onset = means(onsets)
        # Only a held value gives the very step. Any other onset is known to its window.
        within_window = (setting.work.hypotheses["holds"][0, numbers] == 0) * seconds(WINDOW_STEPS) ** 2 / 12
        spread = np.sqrt(means(np.square(onsets - onset[numbers]) + within_window))
        is_open = desks["faulty"] | (desks["attacker"]["links"] != 0)
        rows = np.array([totals, means(is_open), onset, spread, means(sizes_of(setting, particles))]).T.tolist()
        found = [
            Possibility(chance, *_names(setting.hypotheses[number].scenario), *numbers_given_it)
            for number, (chance, *numbers_given_it) in enumerate(rows)
            if chance and number != HEALTHY
        ]
        return tuple(sorted(found, key=lambda each: -each.chance))

    @cached_property
    def backgrounds(self) -> dict[str, float]:
        """The chance of each disturbance that may have been there from the start, and of `none`."""
        names = self._filter.setting.backgrounds
        chances = np.bincount(self._estimate.particles["background"], self._chances, len(names))
        return dict(zip(names, chances.tolist(), strict=True))

    @property
    def fits(self) -> bool:
        """Whether the likeliest course of events has predicted the last few minutes' readings well.

        It is false if the plant is far from its operating point, or if the truth is nothing that the recipe can draw.
        """
        return bool(self._estimate.particles["misfit"][self._chances.argmax()] <= SURPRISING_MISFIT)

    @property
    def follow_up_move(self) -> Plan:
        """What the recipe's follow-up would submit now. It can be submitted, and given to `costs`."""
        engine = self._knowledge.engine
        policy, guard = engine.follow_up_addresses
        proposals = plan_of(policy, self._knowledge.defenders(), np.empty(1, PLAN), engine.departures, guard)
        return Plan.of((each.action for each in proposals), WHOLE_MOVES[FOLLOW_UP], self._estimate.step)

    def sample(self, replicate: int) -> "simulation.Simulation":
        """Return a simulation that is drawn from this belief. It has the same history, and a future of its own.

        replicate: which draw to return. It is the one that `costs` rolls out under that number.
        """
        replicate = whole_number("replicate", replicate, 0, LARGEST_SEED)
        position = Position(self._maker.whole(*self._draws([replicate]))).with_other_future(0, replicate)
        position.last_wakeup["reasons"], position.notes = self._knowledge.reasons, copy.deepcopy(self._knowledge.notes)
        return simulation.Simulation._of_position(position, self._knowledge.monitor_silences)

    def costs(self, moves: Iterable[Move], replicates: int | range = 32) -> MoveCosts:
        """Return each move's expected cost up to the recipe's horizon, if the recipe's follow-up plays on after it.

        moves: a list whose entries are each an action, a sequence of actions, a playbook's plan, `"nothing"` or
            `"follow_up"`.
        replicates: how many worlds to draw, or the range of their numbers. All moves are rolled out in the same ones.
        """
        given = [moves] if isinstance(moves, str | Plan) or not isinstance(moves, Iterable) else list(moves)
        if not 1 <= len(given) <= MOST_MOVES:
            raise InputError(f'Give a list of 1 to {MOST_MOVES} moves, such as ["follow_up", "nothing"].')
        rollouts = self.rollouts(given, replicates)
        by_replicate = rollout_cost(rollouts, self._knowledge.engine.recipe.costs)
        return MoveCosts(tuple(given), by_replicate, rollouts["trip_code"] > 0, tuple(map(self._name, given)))

    def rollouts(self, moves: Sequence[Move], replicates: int | range) -> np.ndarray:
        """Return the rows of the rollouts table that `costs` averages, by move and replicate."""
        numbers, read = _replicate_numbers(replicates), [self._read(move) for move in moves]
        return roll_out_moves(self._maker, dict(zip(numbers, self._draws(numbers), strict=True)), read)

    def __repr__(self) -> str:
        rows = [(self.probabilities[NO_INCIDENT], "no incident so far")]
        rows += [(each.chance, _in_words(each)) for each in self.incidents]
        shown = sorted((row for row in rows if row[0] >= LEAST_SHOWN), key=lambda row: -row[0])[:MOST_SHOWN]
        backgrounds = [f"{name} {chance:.1%}" for name, chance in self.backgrounds.items() if chance >= LEAST_SHOWN]
        lines = [f"Belief at {seconds(self._estimate.step):g} s. Background: {', '.join(backgrounds)}."]
        lines += [f"{chance:8.1%}  {words}" for chance, words in shown]
        return "\n".join(lines + ([] if self.fits else ["None of these predicts the latest readings well."]))

    def __reduce__(self) -> tuple[Any, ...]:
        return Belief, (self._knowledge, self._progress)

    def _read(self, move: Move) -> Actions:
        return read_move(move, self._knowledge.engine.vocabulary.actions, lambda: self.follow_up_move)

    def _name(self, move: Move) -> str:
        if isinstance(move, str):
            return move
        return ", ".join(self._knowledge.engine.vocabulary.actions[action] for action in self._read(move)) or "nothing"

    @cached_property
    def _seed(self) -> int:
        """The seed of all draws. It follows from the view, so it tells nothing about the true episode's future."""
        return noise_key(self._estimate.step, zlib.crc32(self._knowledge.valid_items.tobytes())) % LARGEST_SEED

    @cached_property
    def _maker(self) -> EpisodeMaker:
        return EpisodeMaker(self._knowledge, self._seed, self._filter.replay_loop(self._estimate, noise=1.0))

    def _draws(self, replicates: Sequence[int]) -> list[Draw]:
        futures = Futures(self._knowledge.engine.recipe, self._seed, 0)
        generators = [np.random.default_rng([WORLD_STREAM, self._seed, number]) for number in replicates]
        return draw_worlds(self._filter, self._estimate, list(map(futures.spare_quantile, replicates)), generators)


def _replicate_numbers(replicates: int | range) -> range:
    if not isinstance(replicates, range):
        return range(whole_number("replicates", replicates, 1, MAX_REPLICATES))
    if not replicates or replicates[MAX_REPLICATES:] or not all(0 <= each <= LARGEST_SEED for each in replicates):
        raise InputError(f"Give 1 to {MAX_REPLICATES} replicates, numbered from 0, not {replicates!r}.")
    return replicates


def _names(scenario: Scenario) -> tuple[str, str | None, str, str]:
    """Return the `cause`, `target`, `cover` and `how` of a `Possibility`."""
    target = v.TARGETS[scenario.target] if scenario.target >= 0 else None
    return v.CAUSES[scenario.cause], target, v.CAUSES[scenario.cover], _how(scenario)


def _how(scenario: Scenario) -> str:
    if scenario.attack == v.Attack.FORCED_VALVE:
        return f"{v.VALVES[scenario.forced_valve]} at {scenario.forced_value:g} %"
    if scenario.attack > v.Attack.IMITATION:
        return v.ATTACKS[scenario.attack]
    if scenario.sensor_fault:
        return v.SENSOR_FAULTS[scenario.sensor_fault]
    return "".join(f"IDV{number}" for number in scenario.disturbances)


def _in_words(incident: Possibility) -> str:
    cause = (
        f"{incident.cause} as {incident.cover}" if incident.cover not in (incident.cause, "none") else incident.cause
    )
    size = f"{incident.size:+.1%}" if incident.size else ""
    what = " ".join(filter(None, (cause, incident.target, incident.how, size)))
    ended = ", ended" if incident.still_open < 0.5 else ""
    return f"{what}, since {incident.onset:.0f} ± {incident.onset_spread:.0f} s{ended}"
