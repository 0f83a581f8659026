"""What the filter works out once for a recipe and an operating mode: its hypotheses, first particles and memory."""

import math
from dataclasses import replace

import numpy as np

from tegva.inference.hypotheses import NO_INCIDENT, Hypothesis, priors_of, shares
from tegva.inference.readings import VALUE_SPREAD
from tegva.inference.records import (
    GUESSED_TRIMS,
    HEALTHY,
    HYPOTHESIS,
    MEASURED,
    PARTICLE,
    PRIOR,
    ROUGHNESS,
    UNKNOWN,
    WALK,
    Stage,
    Work,
)
from tegva.jit.blocks import allocate, duplicate
from tegva.jit.elementary import portable_log
from tegva.jit.lanes import WIDTH
from tegva.labelling.chances import SQRT_TWO_PI
from tegva.plant.disturbances import (
    SEGMENT_HALF_RANGE,
    SEGMENT_HOURS,
    WALK_DISTURBANCE,
    moved_conditions,
)
from tegva.plant.noise import NOISE_LEVELS
from tegva.plant.seam import CHANNELS
from tegva.plant.tape import PROCESS_TAPES, new_tape
from tegva.vocabulary import FIRST_ACTUATOR_LINK, FIRST_MEASUREMENT, OPERATING_MODES, Attack, Fault, SensorFault
from tegva.vocabulary.clock import NEVER, STEP_HOURS, WARM_UP_STEPS, WINDOW_STEPS, seconds
from tegva.world.desk.records import ENTRY, EVENT, new_desk
from tegva.world.desk.tape import TOOL_DRAWS, WINDOW_DRAWS
from tegva.world.engine import Engine
from tegva.world.incidents.scenario import Scenario, idv_numbers, onset_step_of
from tegva.world.physical.injection import new_injection
from tegva.world.physical.lanes import LANES, TRAFFIC
from tegva.world.physical.network import set_sensor_fault
from tegva.world.rules import GROUP_CHANNEL_BITS

MOST_PARTICLES = 512
# A particle has just enough noise to keep its readings from standing still, which the evidence would contradict.
FAINT_NOISE = 1e-6
LEAST_PRIOR = 1e-12  # A rarer incident gets no particles.
# A walk eases between uniform goals. These are its standard deviation as a share of its reach, and that of its slope
# over that of its value, times the length of a segment.
WALK_SPREAD, WALK_BRISKNESS = 0.5, 1.8


class Setting:
    """The fixed parts of the filter for one recipe, which is the one that the defender believes in.

    hypotheses: all incidents, beginning with none.
    backgrounds: the names of the backgrounds.
    priors: the chance of each incident, by background and hypothesis.
    none_chance: the prior that an episode has no incident.
    models: for each linear model's number, its background, the first hypothesis with its effect, and its stage.
    first_particles: a healthy particle for each background, at time 0.
    """

    def __init__(self, engine: Engine, mode: int) -> None:
        self.engine, self.recipe, self.mode = engine, engine.recipe, mode
        of_backgrounds = shares(self.recipe.incidents.backgrounds_in(OPERATING_MODES[mode]))
        priors = [priors_of(self.recipe, name) for name in of_backgrounds]
        self.backgrounds = list(of_backgrounds)
        self.hypotheses = list(dict.fromkeys(each for of_background in priors for each in of_background))
        self.none_chance = priors[0][self.hypotheses[HEALTHY]]
        self.first_onset, self.last_onset = (
            onset_step_of(seconds(WARM_UP_STEPS) + time) for time in self.recipe.incidents.onset
        )
        self.first_particles = np.concatenate([self._healthy(name).view(np.uint8) for name in self.backgrounds])
        self.first_particles = self.first_particles.view(PARTICLE)
        self.first_particles["background"] = range(len(priors))
        self.first_particles["log_weight"] = list(map(portable_log, of_backgrounds.values()))

        rows = np.tile(np.concatenate([self.row_of(each) for each in self.hypotheses]), (len(priors), 1))
        self.priors = np.array([[own.get(each, 0.0) for each in self.hypotheses] for own in priors])
        rows["log_prior"] = [[portable_log(each * (each > LEAST_PRIOR)) for each in own] for own in self.priors]
        rows["log_prior"] += [portable_log(self._chance_of_held_value(each)) for each in self.hypotheses]
        self.models = self._number_models(rows)
        self.work = self._new_work(rows)

    def disturbances_of(self, background: int, hypothesis: int = HEALTHY) -> int:
        """Return the set of disturbances in a background and an incident together."""
        numbers = {*idv_numbers(self.backgrounds[background]), *self.hypotheses[hypothesis].scenario.disturbances}
        return sum(1 << number for number in numbers)

    def row_of(self, hypothesis: Hypothesis) -> np.ndarray:
        """Return an array of one HYPOTHESIS record, without its prior and its models."""
        scenario, rows = hypothesis.scenario, np.zeros(1, HYPOTHESIS)
        lane, desk = duplicate(self.engine.lanes_at_rest[self.mode])[0], new_desk(self.recipe, scenario)[0]
        set_sensor_fault(lane["network"], lane["plant"]["field"], scenario)
        row, disturbances = rows[0], sum(1 << number for number in scenario.disturbances)
        row["injection"] = new_injection(self.recipe, scenario, lane)[0][0]
        for name in ("cause", "cover", "target", "sensor_freezes", "attacker"):
            row[name] = desk[name]
        for name in ("can_freeze", "can_offset", "bias", "drift_per_step"):
            row[name] = lane["network"][name][0]
        row["disturbances"], row["moved"] = disturbances, moved_conditions(disturbances)
        row["size_range"] = 1 + np.array([-1, 1]) * hypothesis.half_range / (abs(scenario.magnitude) or 1.0)
        row["holds"], row["stir_chance"] = _held_channels(scenario), _stir_chance(disturbances)
        row["lead"] = scenario.fault != Fault.HOLDS_LINK and row["holds"] != 0
        return rows

    def _chance_of_held_value(self, hypothesis: Hypothesis) -> float:
        """Return the density of a forced reading, over that of a frozen one which was predicted exactly; or else 1."""
        if hypothesis.scenario.attack != Attack.FORCED_READING:
            return 1.0
        channel = hypothesis.scenario.target - FIRST_MEASUREMENT
        span = 2 * hypothesis.half_range * abs(self.engine.base_readings[self.mode, channel])
        noise_span = SQRT_TWO_PI * VALUE_SPREAD * NOISE_LEVELS[channel] * self.recipe.plant.noise_scale
        return noise_span / max(span, noise_span)

    def _healthy(self, background: str) -> np.ndarray:
        particles = np.zeros(1, PARTICLE)
        particles["lane"] = self.engine.lanes_at_rest[self.mode]
        particles["tape"] = new_tape(0, FAINT_NOISE * self.recipe.plant.noise_scale, idv_numbers(background), (), NEVER)
        particles["tape"]["walks"]["segments"]["end"] = math.inf
        particles["desk"] = new_desk(self.recipe, replace(NO_INCIDENT, operating_mode=self.mode))
        particles["desk"]["next_window"] = NEVER  # A particle makes no link reports of its own.
        particles["misfit"] = 1.0
        return particles

    def _number_models(self, rows: np.ndarray) -> list[tuple[int, int, Stage]]:
        """Fill in the `models` of the HYPOTHESIS rows, and return what each number stands for."""
        firsts: dict[Scenario, int] = {}
        numbers: dict[tuple[int, int, Stage], int] = {}
        for index, hypothesis in enumerate(self.hypotheses):
            first = firsts.setdefault(hypothesis.effect, index)
            for background, row in enumerate(rows[:, index]):
                for stage in Stage:
                    model = (HEALTHY, Stage.QUIET) if stage == Stage.QUIET or index == HEALTHY else (first, stage)
                    row["models"][stage] = numbers.setdefault((background, *model), len(numbers))
        return list(numbers)

    def _new_work(self, hypotheses: np.ndarray) -> Work:
        possible = 0
        for background in range(len(self.backgrounds)):
            for hypothesis in range(len(self.hypotheses)):
                possible |= self.disturbances_of(background, hypothesis)
        conditions = np.flatnonzero(WALK_DISTURBANCE & possible)
        state_words = _state_words(conditions)
        columns, particles = MEASURED + len(state_words), allocate(PARTICLE, MOST_PARTICLES)
        return Work(
            rules=self.engine.rules,
            prior=np.array([(self.first_onset, self.last_onset, self.recipe.plant.noise_scale)], PRIOR),
            hypotheses=hypotheses,
            walks=np.array([(each, WALK_BRISKNESS / SEGMENT_HOURS[each]) for each in conditions], WALK),
            state_words=state_words,
            gains=np.zeros((1, GUESSED_TRIMS + 1 + len(ROUGHNESS), MEASURED, columns)),
            slots=np.full(len(self.models), UNKNOWN),
            at_rest=self.engine.lanes_at_rest[self.mode],
            loop=np.zeros((0, CHANNELS)),
            particles=particles,
            words=words_of(particles),
            order=np.arange(MOST_PARTICLES),
            in_use=np.zeros(1, np.int64),
            block=allocate(LANES),
            tapes=allocate(PROCESS_TAPES),
            traffic=allocate(TRAFFIC),
            agenda=np.zeros(1, ENTRY),
            outbox=np.zeros(0, EVENT),
            window_draws=np.zeros(0, WINDOW_DRAWS),
            tool_draws=np.zeros(0, TOOL_DRAWS),
            earlier_readings=np.zeros((MEASURED, WIDTH)),
            errors=np.zeros(MEASURED),
            changes=np.zeros(columns),
            gain=np.zeros((MEASURED, columns)),
            groups=np.zeros(MOST_PARTICLES, np.int64),
            weights=np.zeros(MOST_PARTICLES),
        )


def words_of(particles: np.ndarray) -> np.ndarray:
    """Return the memory of some particles as floats, by particle and word."""
    return particles.view(np.float64).reshape(len(particles), -1)


def with_particles(work: Work, particles: np.ndarray) -> Work:
    """Return the work with just these particles, which it changes in place. There is no room for more."""
    count = len(particles)
    return work._replace(
        particles=particles, words=words_of(particles), order=np.arange(count), in_use=np.array([count])
    )


def word_numbers() -> np.ndarray:
    """Return a PARTICLE record in which each float holds its own index among the record's words."""
    return np.arange(PARTICLE.itemsize // 8, dtype=np.float64).view(PARTICLE)[0]


def _state_words(walking: np.ndarray) -> np.ndarray:
    """Return where the uncertain numbers of a particle lie. The plant's states come first."""
    numbers = word_numbers()
    lane, segments = numbers["lane"], numbers["tape"]["walks"]["segments"][walking]
    process, network = lane["plant"]["process"], lane["network"]
    loops = (lane["controller"][bank][name] for bank in ("outer", "inner") for name in ("output", "error"))
    parts = (
        process["states"],
        process["valves"],
        lane["plant"]["valve_targets"],
        *loops,
        lane["controller"]["feed_ratios"],
        network["applied"],
        network["bias"],
    )
    parts += (lane["controller"]["held_valves"][0], network["drift_per_step"], segments["value"], segments["slope"])
    return np.concatenate([part.ravel() for part in parts]).astype(np.int64)


def _held_channels(scenario: Scenario) -> int:
    """Return the set of channels whose delivered values stand still from the onset."""
    if scenario.sensor_fault == SensorFault.FROZEN or scenario.attack == Attack.FORCED_READING:
        return 1 << scenario.target - FIRST_MEASUREMENT
    holds_group = scenario.fault in (Fault.HOLDS_LINK, Fault.FREEZES_MODULE) and scenario.link < FIRST_ACTUATOR_LINK
    return int(GROUP_CHANNEL_BITS[scenario.link]) if holds_group else 0


def _stir_chance(disturbances: int) -> float:
    """Return the chance in each window that the first of these disturbances' walks ends its idle segment."""
    walks = (WALK_DISTURBANCE & disturbances) != 0
    mean, half_range = SEGMENT_HOURS[walks], SEGMENT_HALF_RANGE[walks]
    mean_waits = mean / 2 + half_range * half_range / (6 * mean)
    return math.fsum(WINDOW_STEPS * STEP_HOURS / mean_waits)
