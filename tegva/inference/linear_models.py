"""Linearises the simulator over one window, for a healthy plant and for each effect of an incident."""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from tegva.inference.algebra import product
from tegva.inference.evidence import blank_windows
from tegva.inference.motion import move_blindly
from tegva.inference.records import COMPLETION, HEALTHY, MEASURED, PARTICLE
from tegva.inference.setting import WALK_SPREAD, Setting, with_particles, word_numbers, words_of
from tegva.inference.windows import begin_each
from tegva.jit.blocks import allocate
from tegva.plant.controller import TRIM_GAIN, TRIM_STEPS
from tegva.plant.disturbances import WALK_DISTURBANCE, WALK_REACH
from tegva.plant.noise import NOISE_LEVELS
from tegva.plant.seam import Channel, Valve
from tegva.vocabulary import SensorFault
from tegva.vocabulary.clock import STEP_HOURS, WINDOW_STEPS
from tegva.world.physical.network import LINE_LENGTH

SETTLED_WINDOWS = 153  # The simulator is linearised after this many windows. No analyser reports in the next.
FIRST_STEP = SETTLED_WINDOWS * WINDOW_STEPS + 1
NUDGE = 1e-6  # the relative change of a number from which its effects are found
NOISY_RUNS = 1024  # A window's noise is measured on this many runs.
MIRRORED_RUNS = 128  # So many are repeated with the opposite noise, which leaves the shift that the noise causes.
SIZE_POINTS = (-(0.5**0.5), 0.0, 0.5**0.5)  # Equal weights on these give the variance of a uniform from -1 to 1.

# The model is given more noise than the plant has. Otherwise a particle could not recover from a small error, and an
# incident with a free size would be blamed for it. These amounts were chosen on seeds from 9,000,000.
MODEL_ERROR = 1e-5  # Each number of the state may be wrong by this share of itself after a window.
SIZE_ERROR = 20.0  # A sensor's error may be wrong by this many times that share.
STATE_LOADING = 0.02  # Each number gets this share of its noise again, so that the loops' integrals can be corrected.
TRIM_LOADING = 0.002  # The feed ratios always have this share of their `trim_variances`.
OVERRIDE_SHARE = 0.1  # In a window, the shift that the recycle valve's override causes may change by this share.


class Linear(NamedTuple):
    """A window as a linear map. Its outcomes are the measured channels' means, and then the state at its close."""

    effects: np.ndarray  # of each number of the state on each outcome
    noise: np.ndarray  # the covariance of the outcomes, given the state
    model_error: np.ndarray  # the part of each outcome's variance that is there because the model may be wrong


class LinearModels:
    """Makes the linear models of a setting. `of` keeps each one that it has made."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._settled, self.of = cache(self._find_settled), cache(self._linearise)

    def _find_settled(self, background: int) -> np.ndarray:
        """Return an array of one healthy particle that has settled under a background."""
        particles = _copies(self._setting.first_particles[background : background + 1], 1)
        self._move(particles, 0, SETTLED_WINDOWS)
        return particles

    def _move(self, particles: np.ndarray, first: int, end: int) -> None:
        loop = particles["lane"]["network"]["delivered"][:1, :, 0].copy()  # A replay would send the present readings.
        work = with_particles(self._setting.work, particles)._replace(loop=loop)
        move_blindly(work, blank_windows(first, end * WINDOW_STEPS), np.zeros(0, COMPLETION))

    def _outcomes(self, particles: np.ndarray) -> np.ndarray:
        """Move settled particles through a window, and return the outcomes of each."""
        self._move(particles, SETTLED_WINDOWS, SETTLED_WINDOWS + 1)
        means = particles["lane"]["detectors"]["mean"][:, :MEASURED, 0]
        return np.hstack([means, words_of(particles)[:, self._setting.work.state_words]])

    def _linearise(self, background: int, hypothesis: int) -> Linear:
        """Return the linear model of a plant on which an incident acts. A bias is left out, as the loops undo it."""
        setting, start = self._setting, _copies(self._settled(background), 1)
        row, words = setting.work.hypotheses[background, hypothesis : hypothesis + 1].copy(), setting.work.state_words
        row["bias"] = 0.0
        if hypothesis != HEALTHY:
            begin_each(start, row, np.array([FIRST_STEP]))
        blind = (row["holds"][0] | row["injection"]["channels"][0]) >> np.arange(MEASURED) & 1 == 1

        state, nudged = words_of(start)[0, words], _copies(start, 1 + len(words))
        nudges = NUDGE * np.maximum(np.abs(state), 1e-2)
        words_of(nudged)[1 + np.arange(len(words)), words] += nudges
        outcomes = self._outcomes(nudged)
        effects = (outcomes[1:] - outcomes[0]) / nudges[:, None]

        noise_levels = NOISE_LEVELS[:MEASURED] * setting.recipe.plant.noise_scale
        noise = self._measured_noise(start, noise_levels * ~blind)
        variances = TRIM_LOADING * trim_variances(setting)
        variances[words] += STATE_LOADING * noise.diagonal()[MEASURED:]
        self._add_walks(variances, setting.disturbances_of(background, hypothesis))
        unseen = np.flatnonzero(blind)
        effects[:, unseen] = noise[unseen] = noise[:, unseen] = 0.0
        noise[np.diag_indices(len(noise))] += np.append(
            blind * np.square(noise_levels) / WINDOW_STEPS, variances[words]
        )
        # A replay's readings are known only from the warm-up's means.
        model_error = np.append(
            blind * np.square(noise_levels / 10), np.square(MODEL_ERROR * self._scales(state, hypothesis))
        )
        return Linear(effects, noise + np.diag(model_error), model_error)

    def _scales(self, state: np.ndarray, hypothesis: int) -> np.ndarray:
        """Return the size that the model's error in each number of the state is a share of."""
        setting, numbers, scales = self._setting, word_numbers(), np.zeros(PARTICLE.itemsize // 8)
        scales[setting.work.state_words] = np.abs(state)
        scales[numbers["tape"]["walks"]["segments"]["value"].astype(np.int64)] = 0.0
        for name in ("bias", "drift_per_step"):
            scales[int(numbers["lane"]["network"][name][0])] = SIZE_ERROR * abs(
                setting.work.hypotheses[name][0, hypothesis]
            )
        return scales[setting.work.state_words]

    def _measured_noise(self, start: np.ndarray, noise_levels: np.ndarray) -> np.ndarray:
        """Return the covariance of a window's outcomes under the instruments' noise. All models use the same draws.

        A loop at its limit turns noise into a shift, which no particle has. So a shift counts as further noise.
        """
        keys = np.random.default_rng(0).bit_generator.random_raw(NOISY_RUNS)
        # A window begins with the readings of the step before it.
        first_noise = (np.random.default_rng(1).random((NOISY_RUNS, MEASURED)) - 0.5) * 12**0.5 * noise_levels
        quiet, scale = self._outcomes(_copies(start, 1)), self._setting.recipe.plant.noise_scale

        def deviations(sign: int, count: int) -> np.ndarray:
            noisy = _copies(start, count)
            noisy["tape"]["key"], noisy["tape"]["noise_scale"] = keys[:count], sign * scale
            newest = noisy["lane"]["network"]["line"]["values"][:, (FIRST_STEP - 1) % LINE_LENGTH, :MEASURED, 0]
            newest += sign * first_noise[:count]
            return self._outcomes(noisy) - quiet

        runs = deviations(1, NOISY_RUNS)
        pairs = runs[:MIRRORED_RUNS] + deviations(-1, MIRRORED_RUNS)
        shift = product(np.ones((MIRRORED_RUNS, 1)), pairs)[0] / (2 * MIRRORED_RUNS)
        # The override of the recycle valve does so too. That valve's resting position is let wander to make up for it.
        lane, words = word_numbers()["lane"], self._setting.work.state_words.tolist()
        valve = MEASURED + words.index(lane["plant"]["process"]["valves"][Valve.COMPRESSOR_RECYCLE, 0])
        shift[MEASURED + words.index(lane["controller"]["held_valves"][0, 0])] = OVERRIDE_SHARE * shift[valve]
        runs -= product(np.ones((NOISY_RUNS, 1)), runs) / NOISY_RUNS
        return product(runs, runs) / NOISY_RUNS + np.diag(np.square(shift))

    def _add_walks(self, variances: np.ndarray, disturbances: int) -> None:
        """Add what the random walks do in a window to the variances of a particle's words."""
        numbers = word_numbers()
        for condition, rate in self._setting.work.walks.tolist():
            spread = WALK_SPREAD * WALK_REACH[condition] * bool(WALK_DISTURBANCE[condition] & disturbances)
            slope = int(numbers["tape"]["walks"]["segments"]["slope"][condition])
            variances[slope] += 4 * rate * rate * rate * spread * spread * WINDOW_STEPS * STEP_HOURS

    def with_unknown_start(self, linear: Linear, background: int, number: int) -> Linear:
        """Return the model of an incident's first window, in which its size and the step of its onset are unknown."""
        setting = self._setting
        hypothesis = setting.hypotheses[number]
        if setting.work.hypotheses["holds"][background, number]:  # The summaries give that step.
            return linear
        scenario, has_size = hypothesis.scenario, hypothesis.scenario.sensor_fault > SensorFault.FROZEN
        sizes = [scenario.magnitude + hypothesis.half_range * point for point in (SIZE_POINTS if has_size else (0.0,))]
        sized = [setting.row_of(hypothesis._replace(scenario=replace(scenario, magnitude=size))) for size in sizes]
        rows = np.concatenate([setting.row_of(hypothesis), np.repeat(np.concatenate(sized), WINDOW_STEPS)])
        steps = FIRST_STEP + np.array([WINDOW_STEPS // 2, *range(WINDOW_STEPS), *[*range(WINDOW_STEPS)] * 2 * has_size])
        particles = _copies(self._settled(background), len(rows))
        begin_each(particles, rows, steps)
        outcomes = self._outcomes(particles)
        deviations = outcomes[1:] - outcomes[0]
        return linear._replace(noise=linear.noise + product(deviations, deviations) / len(deviations))


def trim_variances(setting: Setting) -> np.ndarray:
    """Return, for each of a particle's words, what an analysis that nobody saw adds to its variance in a window."""
    variances, ratios = np.zeros(PARTICLE.itemsize // 8), word_numbers()["lane"]["controller"]["feed_ratios"][2:, 0]
    jumps = 2 * np.array(TRIM_GAIN) * NOISE_LEVELS[Channel.REACTOR_FEED_A] * setting.recipe.plant.noise_scale
    variances[ratios.astype(np.int64)] = np.square(jumps) * WINDOW_STEPS / TRIM_STEPS
    return variances


def _copies(particle: np.ndarray, count: int) -> np.ndarray:
    copies = allocate(PARTICLE, count)
    copies.view(np.uint8).reshape(count, -1)[:] = particle.view(np.uint8)
    return copies
