"""Weighs a particle by a window's summaries, and corrects its plant by them.

Three things are read: which channels stood still, the values that are held or that an analyser has reported, and the
means of the channels that move.
"""

import math

import numpy as np

from tegva.inference.algebra import add_multiple, add_products, eliminate
from tegva.inference.findings import IMPOSSIBLE, log_of
from tegva.inference.records import AGES, GUESSED_TRIMS, MEASURED, UNKNOWN, Work
from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import as_set, has, size
from tegva.jit.records import overwrite
from tegva.plant.controller import TRIM_STEPS
from tegva.plant.noise import NOISE_LEVELS
from tegva.plant.seam import CHANNELS, STATES
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.physical.network import LINE_LENGTH, published_at
from tegva.world.rules import GROUP_OF_CHANNEL

ALL_UNCHANGED = WINDOW_STEPS - 1
# The gains are right only near the operating point, so errors are scored by Student's t with these degrees of freedom.
FREEDOM_OF_MEANS, FREEDOM_OF_VALUES = 30.0, 5.0
VALUE_SPREAD = 1.5  # A single value is predicted within this multiple of its noise.
MISFIT_MEMORY = 0.8  # the share of a particle's misfit that it keeps from one window to the next
MOST_MISFIT = 100.0
POOR_FIT = 2.0  # If the mean squared score of a window is higher, the rough models are tried too.


@inlined
def held_channels(particle: Record) -> int:
    """Return the set of channels whose delivered values a particle's incident holds still now."""
    network = particle.lane.network
    replayed = np.uint64(0) if particle.injection.value else network.injected[0]
    return as_set((network.held[0] | network.frozen[0]) & ~replayed)


@inlined
def _stillness_differs(particle: Record, window: Record, held_before: int) -> bool:
    """Return whether some channel stood still in the plant and not in the particle, or the other way round."""
    may_pause = held_before | held_channels(particle)
    for channel in range(CHANNELS):
        unchanged, is_still = window.unchanged[channel], particle.lane.detectors.unchanged_windows[channel, 0] > 0
        if unchanged != UNKNOWN and (unchanged == ALL_UNCHANGED) != is_still:
            return True
        if channel < MEASURED and unchanged > 0 and not (is_still or has(may_pause, channel)):
            return True
    return False


@compiled
def _adopt_values(particle: Record, window: Record, noise_scale: float) -> float:
    """Give a particle's controller the held values and the analysers' reports, and return their log-likelihood."""
    lane, held = particle.lane, held_channels(particle)
    network, likelihood = lane.network, 1.0
    for channel in range(CHANNELS):
        is_constant = channel >= MEASURED or (has(held, channel) and window.unchanged[channel] > 0)
        error = window.last[channel] - network.delivered[channel, 0]
        if not is_constant or math.isnan(error) or abs(error) < 1e-6 * NOISE_LEVELS[channel]:
            continue
        score = error / (VALUE_SPREAD * noise_scale * NOISE_LEVELS[channel])
        likelihood /= 1.0 + score * score / FREEDOM_OF_VALUES
        network.delivered[channel, 0] += error
        lane.detectors.first[channel, 0] += error
        if has(as_set(network.injected[0]) & held, channel):
            particle.injection.value += error
        if not has(as_set(network.held[0]), channel):
            for slot in range(LINE_LENGTH):
                network.line[slot].values[channel, 0] += error
        if not has(held, channel):
            lane.plant.field[channel, 0] += error
    return (FREEDOM_OF_VALUES + 1) / 2 * log_of(likelihood)


@inlined
def _published_mean(network: Record, channel: int, last_step: int) -> float:
    """Return the window's mean as a link without delay would have delivered it."""
    total = 0.0
    for step in range(last_step - WINDOW_STEPS, last_step):
        total += published_at(network, step).values[channel, 0]
    return total / WINDOW_STEPS


@compiled
def _find_errors(particle: Record, window: Record, backups_before: int, errors: np.ndarray) -> int:
    """Write each measured channel's error of prediction. Return the set of those that have one, which all share."""
    seen, backups = 0, particle.desk.defender.backup_links
    for channel in range(MEASURED):
        link = GROUP_OF_CHANNEL[channel]
        if has(backups ^ backups_before, link):
            error = math.nan
        elif has(backups, link):
            error = window.next_mean[channel] - _published_mean(particle.lane.network, channel, window.last_step)
        else:
            error = window.mean[channel] - particle.lane.detectors.mean[channel, 0]
            error = error if window.unchanged[channel] == 0 else math.nan
        errors[channel] = 0.0 if math.isnan(error) else error
        seen |= int(not math.isnan(error)) << channel
    return seen


@inlined
def _needs_other_gain(gain: np.ndarray, seen: int) -> bool:
    """Return whether a gain relies on a channel that was not seen. That of a held channel has nothing to say."""
    needs = False
    for channel in range(MEASURED):
        needs |= not has(seen, channel) and gain[channel, MEASURED] != 0.0
    return needs


@compiled
def _without_unseen(gain: np.ndarray, seen: int, result: np.ndarray) -> None:
    """Write the gain that serves when only some channels were seen."""
    result[:] = 0.0
    add_products(result, gain, gain)
    for channel in range(MEASURED):
        if not has(seen, channel):
            result[channel] = 0.0
    eliminate(result, MEASURED)


@inlined
def _within_range(amount: float, middle: float, hypothesis: Record) -> float:
    """Return the size of a sensor's error that is nearest to `amount`, among those that the hypothesis allows."""
    return middle * min(max(amount / middle, hypothesis.size_range[0]), hypothesis.size_range[1]) if middle else 0.0


@inlined
def _correct(work: Work, index: int, changes: np.ndarray) -> None:
    """Add to the numbers of a particle. No amount or energy in the plant may change by more than a fifth."""
    words = work.words[index]
    for number in range(len(changes)):
        word = work.state_words[number]
        limit = 0.2 * abs(words[word]) if number < STATES else math.inf
        words[word] += min(max(changes[number], -limit), limit)
    particle = work.particles[index]
    network, hypothesis = particle.lane.network, work.hypotheses[particle.background, particle.hypothesis]
    network.drift_per_step[0] = _within_range(network.drift_per_step[0], hypothesis.drift_per_step, hypothesis)
    if not particle.drifts:
        network.bias[0] = _within_range(network.bias[0], hypothesis.bias, hypothesis)


@compiled
def _kalman_step(work: Work, gain: np.ndarray, seen: int) -> tuple[float, float]:
    """Return the log-likelihood of `work.errors` under a gain's model, and the sum of their squared scores.

    It leaves the corrections in `work.changes`, after one entry for each measured channel.
    """
    if _needs_other_gain(gain, seen):
        _without_unseen(gain, seen, work.gain)
        gain = work.gain
    changes, squares, spread = work.changes, 0.0, 1.0
    changes[:] = 0.0
    for channel in range(MEASURED):
        if has(seen, channel):
            score = (work.errors[channel] - changes[channel]) / gain[channel, channel]
            add_multiple(changes, score, gain[channel])
            squares += score * score
            spread *= gain[channel, channel] / (NOISE_LEVELS[channel] * work.prior[0].noise_scale)
    tail = (FREEDOM_OF_MEANS + size(seen)) / 2 * log_of(1.0 + squares / FREEDOM_OF_MEANS)
    return -log_of(spread) - tail, squares


@compiled
def _weigh_means(work: Work, index: int, gains: np.ndarray, usual: int, seen: int) -> tuple[float, float]:
    """Correct a particle by `work.errors`, with the usual gain or with a rough one that they fit better.

    Return their log-likelihood, and their mean squared score under the usual model.
    """
    particle = work.particles[index]
    best = usual
    highest, squares = _kalman_step(work, gains[best], seen)
    if squares > POOR_FIT * size(seen):
        for rough in range(GUESSED_TRIMS + 1, len(gains)):
            likelihood = _kalman_step(work, gains[rough], seen)[0]
            if likelihood > highest:
                best, highest = rough, likelihood
        _kalman_step(work, gains[best], seen)
    _correct(work, index, work.changes[MEASURED:])
    return highest, squares / size(seen) if seen else particle.misfit


@inlined
def _usual_gain(particle: Record, window: Record) -> int:
    """Return the index of the gain for a window, and note whether its analysis was seen.

    The controller trims two feed ratios by the gas analysis. If an outage hides an analysis, two trims are unknown,
    and the flows take a third period to show them.
    """
    if window.first_step % TRIM_STEPS == 1 and particle.analysed_step < window.first_step - TRIM_STEPS:
        particle.guesses_until = window.last_step + 3 * TRIM_STEPS
    if not math.isnan(window.last[MEASURED]):
        particle.analysed_step = window.last_step
    return GUESSED_TRIMS if window.last_step <= particle.guesses_until else min(particle.age, AGES - 1)


@inlined
def _has_diverged(particle: Record) -> bool:
    total = 0.0
    for channel in range(MEASURED):
        total += abs(particle.lane.plant.process.readings[channel, 0] + particle.lane.detectors.mean[channel, 0])
    return not total < 1e9


@compiled
def read_summaries(
    work: Work, index: int, window: Record, gains: np.ndarray, held: int, backups: int, trust: float
) -> None:
    """Weigh and correct a particle at a window's close.

    `held` and `backups` are its sets at the window's start. The log-likelihood of the values counts `trust` times.
    """
    particle, misfit = work.particles[index], MOST_MISFIT
    if _has_diverged(particle):
        step = particle.lane.plant.step[0]
        overwrite(particle.lane, work.at_rest[0])
        particle.lane.plant.step[0], particle.desk.sent_setting = step, 0
        particle.log_weight -= 10 * IMPOSSIBLE
    else:
        differs = _stillness_differs(particle, window, held)
        of_values = _adopt_values(particle, window, work.prior[0].noise_scale)
        seen = _find_errors(particle, window, backups, work.errors)
        of_means, squares = _weigh_means(work, index, gains, _usual_gain(particle, window), seen)
        particle.log_weight += trust * (of_values + of_means) - IMPOSSIBLE * differs
        misfit = MOST_MISFIT if differs else min(squares, MOST_MISFIT)
    particle.misfit = MISFIT_MEMORY * particle.misfit + (1 - MISFIT_MEMORY) * misfit
