"""The futures of one decision: which random draws each of its replicates gets.

With `labels.sampling = "independent"`, every replicate is drawn alone. With `"stratified"`, each replicate alone still
has the right distribution, but two arrangements make their mean more precise:

- The first durations and verdicts of each tool are points of a randomly shifted lattice. The first 2, 4, 8, ...
  replicates then have one draw in each of that many equally likely ranges, and so has each later run of that length.
- Work on the incident's own targets has draws reserved for it. The right repair then takes equally long in every
  candidate's rollout, whether or not a useless one came first.

SciPy's `qmc` is not used. Its Latin hypercubes cannot be extended, and a build must not depend on SciPy's version.
The normal quantiles come from the platform's maths library, like NumPy's own normal draws. They only set durations,
which are rounded up to whole steps, so a difference in their last bit changes about one duration in 10^12.
"""

import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from numpy.random import default_rng

from tegva.dataset.lookups import ACTION_TOOL
from tegva.jit import Record
from tegva.jit.elementary import portable_log
from tegva.recipe import Recipe
from tegva.recipe.sections import MAX_REPLICATES
from tegva.vocabulary import FIRST_ACTUATOR_LINK, FIRST_MODULE, TOOLS, VERDICT_TOOLS
from tegva.vocabulary.clock import NEVER, seconds, steps_covering
from tegva.world.desk.records import Phase
from tegva.world.desk.tape import RESERVED_ROWS, same_draws
from tegva.world.episode import Episode
from tegva.world.incidents.scenario import Scenario

STRATIFIED_STREAM, LATTICE_STREAM, RUNNING_STREAM = 67867967, 86028121, 32452843
SPARE_STREAM, SPARE_COORDINATE = 15485863, 3
STRATIFIED_ROWS = RESERVED_ROWS + 1  # the reserved rows of a tape's tool draws, and the first for any other target
# Each coordinate of the lattice advances this many times as fast as the one before it. Of the multipliers below 1,024
# that are 1 modulo 4, this one spreads three neighbouring coordinates best, in its worst case from 8 to 1,024 points.
LATTICE_MULTIPLIER = 325
NORMAL = NormalDist()


class Future(NamedTuple):
    """The draws that one replicate has in all of its candidates and worlds."""

    entropy: list[int]  # seeds its process tape and its desk tape
    # The quantiles that replace the first rows of tool draws, by row and then by `Futures.columns`; or None.
    quantiles: np.ndarray | None
    running: dict[int, float]  # by submission, the quantile of the time that a running tool still needs


@dataclass(frozen=True)
class Futures:
    """Gives the draws of any replicate of one decision."""

    recipe: Recipe
    seed: int
    wakeup: int
    running: tuple[int, ...] = ()  # the submissions whose ends are drawn again, the slowest tool's first
    variant: tuple[int, ...] = ()  # anything else here gives the decision a wholly different set of futures

    @classmethod
    def of(cls, worlds: Sequence[Episode], wakeup: int) -> Self:
        """Return the futures of the present moment in these worlds, of which the sampled one is the first."""
        recipe, medians = worlds[0].engine.recipe, {}
        for world in worlds if recipe.labels.redraw_running else ():
            agenda = world.state.agenda[: world.desk["agenda_size"]]
            for submission, action in agenda[agenda["phase"] == Phase.COMPLETE][["submission", "action"]].tolist():
                medians[submission] = recipe.tools[TOOLS[ACTION_TOOL[action]]].median
        running = sorted(medians, key=lambda submission: (-medians[submission], submission))
        return cls(recipe, worlds[0].scenario.seed, wakeup, tuple(running))

    def replicate(self, number: int) -> Future:
        """Return the draws of a replicate. They do not depend on how many replicates the decision has."""
        entropy = self._entropy(number)
        if not self.recipe.labels.stratified:
            quantiles = default_rng([RUNNING_STREAM, *entropy]).random(len(self.running)) if self.running else ()
            return Future(entropy, None, dict(zip(self.running, quantiles, strict=True)))
        of_tools, of_running = self._shifts
        running = _lattice_point(number, of_running).tolist() if self.running else []
        quantiles = _lattice_point(number, of_tools).reshape(STRATIFIED_ROWS, -1)
        return Future(entropy, quantiles, dict(zip(self.running, running, strict=True)))

    def spare_quantile(self, number: int) -> float:
        """Return one more uniform draw of a replicate. The replicates' draws are spread evenly, as their others are."""
        shifts = default_rng([SPARE_STREAM, self.seed, self.wakeup]).bit_generator.random_raw(SPARE_COORDINATE + 1)
        return float(_lattice_point(number, shifts)[SPARE_COORDINATE])

    def probe(self, number: int, slowness: float) -> Future:
        """Return a future in which verdicts are right, and each duration lies `slowness` deviations above its median.

        Its other draws are random, and are those of no replicate that a label can have.
        """
        quantile, (tools, verdicts) = NORMAL.cdf(slowness), self.columns
        quantiles = np.zeros((STRATIFIED_ROWS, tools + 2 * verdicts))
        quantiles[:, :tools] = quantile
        return Future(self._entropy(MAX_REPLICATES + number), quantiles, dict.fromkeys(self.running, quantile))

    @cached_property
    def columns(self) -> tuple[int, int]:
        """The numbers of the recipe's tools and of those that give verdicts.

        A row of quantiles has each tool's duration, then whether each verdict is right, then whether it is forged.
        """
        tools = self.recipe.vocabulary.tools
        return len(tools), sum(tool in tools for tool in VERDICT_TOOLS)

    def gives_away(self, number: int, entropy: list[int]) -> bool:
        """Return whether a replicate's draws tell anything about those of the tape with this entropy."""
        own = self._entropy(number)
        on_one_lattice = self.recipe.labels.stratified and (own[:2], own[3:]) == (entropy[:2], entropy[3:])
        return on_one_lattice or same_draws(own, entropy)

    def write_tool_draws(self, future: Future, rows: np.ndarray) -> None:
        """Put a future's quantiles in place of the first of these TOOL_DRAWS rows."""
        if future.quantiles is None:
            return
        (tools, verdicts), rows, quantiles = self.columns, rows[:STRATIFIED_ROWS], future.quantiles[: len(rows)]
        durations = quantiles[:, :tools].tolist()
        rows["duration_normal"][:, :tools] = [list(map(NORMAL.inv_cdf, row)) for row in durations]
        rows["undrawn"] = 0
        rows["verdict_uniform"][:, :verdicts] = quantiles[:, tools : tools + verdicts]
        if self.recipe.has_attacks:
            rows["verdict_forged"][:, :verdicts] = quantiles[:, tools + verdicts :] < self.recipe.attacks.forgery

    def redraw_running(self, future: Future, desk: Record, agenda: np.ndarray) -> None:
        """Give each running tool on a desk's agenda the end that it has in this future, given how long it has run."""
        step = int(desk["defender"]["step"])
        for row in np.flatnonzero(agenda["phase"] == Phase.COMPLETE):
            entry = agenda[row]
            tool = self.recipe.tools[TOOLS[ACTION_TOOL[entry["action"]]]]
            if not tool.spread:
                continue
            started = int(entry["started_step"])
            duration = _duration_beyond(
                seconds(step - started), tool.median, tool.spread, future.running[int(entry["submission"])]
            )
            entry["due"] = seconds(started, duration)
            entry["step"] = max(started + steps_covering(min(duration, NEVER)), step + 1)
            desk["next_event"] = min(desk["next_event"], entry["step"])

    def give(self, future: Future, episode: Episode) -> None:
        """Replace every draw that an episode has still to make by those of this future."""
        episode.reseed(*future.entropy[1:])
        reserve_draws(episode.desk, episode)
        self.write_tool_draws(future, episode.state.tool_draws)
        if future.running:
            self.redraw_running(future, episode.desk, episode.state.agenda[: episode.desk["agenda_size"]])

    def _entropy(self, number: int) -> list[int]:
        stream = [STRATIFIED_STREAM] if self.recipe.labels.stratified else []
        return [self.seed, self.wakeup, number, *self.variant, *stream]

    @cached_property
    def _shifts(self) -> tuple[np.ndarray, np.ndarray]:
        """The lattice's random shifts, as 64-bit fractions: those of the tool draws and of the running tools."""
        words = default_rng([LATTICE_STREAM, self.seed, self.wakeup, *self.variant]).bit_generator
        tools, verdicts = self.columns
        return words.random_raw(STRATIFIED_ROWS * (tools + 2 * verdicts)), words.random_raw(len(self.running))


def reserve_draws(desk: Record, episode: Episode) -> None:
    """Under stratified sampling, make a rewound desk keep the reserved draws for the targets of its incident."""
    if episode.engine.recipe.labels.stratified:
        desk["reserved_targets"] = _targets_at_stake(episode.scenario)


def _targets_at_stake(scenario: Scenario) -> int:
    """Return the set of targets that the incident or any look-alike of it is on. It is the same in all of them."""
    module = FIRST_MODULE + scenario.link if 0 <= scenario.link < FIRST_ACTUATOR_LINK else -1
    return sum(1 << target for target in {scenario.target, scenario.link, module} - {-1})


def _lattice_point(number: int, shifts: np.ndarray) -> np.ndarray:
    """Return this point of a shifted lattice sequence. Each of its coordinates lies strictly between 0 and 1."""
    fractions = _unshifted_point(number, len(shifts)) + shifts  # the overflow drops the whole part
    return ((fractions >> np.uint64(12)) + 0.5) / 2**52


@cache
def _unshifted_point(number: int, coordinates: int) -> np.ndarray:
    """Return a point of the lattice sequence as 64-bit fractions.

    The number's bits are mirrored about the binary point, so that later points fall halfway between earlier ones.
    """
    mirrored = int(f"{number:064b}"[::-1], 2)
    return np.array([mirrored * LATTICE_MULTIPLIER**power % 2**64 for power in range(coordinates)], np.uint64)


def _duration_beyond(elapsed: float, median: float, spread: float, quantile: float) -> float:
    """Return a quantile of a log-normal duration, given that it is longer than `elapsed`."""
    # The upper tail is worked with, since it keeps its digits when the tool is long overdue.
    lasts_so_long = math.erfc(portable_log(elapsed / median) / spread / math.sqrt(2)) / 2 if elapsed else 1.0
    lasts_longer = min(lasts_so_long * (1 - quantile), 1 - sys.float_info.epsilon)
    return median * math.exp(-spread * NORMAL.inv_cdf(lasts_longer)) if lasts_longer else elapsed
