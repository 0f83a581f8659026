"""Draws whole states of the world from the filter's estimate: an incident, a plant, and the disturbances' course."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from tegva.inference.algebra import product
from tegva.inference.evidence import blank_windows, healthy_chances
from tegva.inference.filtering import Filter
from tegva.inference.gains import SPREAD_AGES
from tegva.inference.history import Estimate
from tegva.inference.motion import move_blindly
from tegva.inference.records import COMPLETION, HEALTHY, PARTICLE, Stage
from tegva.inference.setting import Setting, with_particles, words_of
from tegva.inference.windows import begin_each, resume_walk
from tegva.jit import Record
from tegva.jit.blocks import allocate
from tegva.jit.elementary import portable_exp
from tegva.plant.disturbances import BASE_CONDITIONS, SEGMENT_HALF_RANGE, SEGMENT_HOURS, WALK_DISTURBANCE, WALK_REACH
from tegva.vocabulary import FIRST_MEASUREMENT
from tegva.vocabulary.clock import STEP_HOURS, seconds, steps_covering
from tegva.world.incidents.scenario import Scenario, end_step_of, idv_numbers

WALK_TRIES = 256  # A walk's present segment is the one among this many that fits its value and slope best.
SHORTEST_REST_HOURS = 0.05


class Draw(NamedTuple):
    """One possible world at the present step."""

    scenario: Scenario  # Its seed is 0.
    particle: np.ndarray  # an array of one PARTICLE record, with a tape that the simulator can go on from


def chances_of(estimate: Estimate) -> np.ndarray:
    """Return each particle's posterior probability."""
    odds = np.array(list(map(portable_exp, (estimate.log_weights - estimate.log_weights.max()).tolist())))
    return odds / np.cumsum(odds)[-1]


def sizes_of(setting: Setting, particles: np.ndarray) -> np.ndarray:
    """Return the `magnitude` of each particle's incident, as the filter estimates it. It is 0 if it has none."""
    network, targets = particles["lane"]["network"], particles["desk"]["target"]
    errors = np.where(particles["drifts"], network["drift_per_step"][:, 0] / STEP_HOURS, network["bias"][:, 0])
    amounts = errors + particles["injection"]["value"] * (particles["injection"]["channels"] != 0)
    return amounts / setting.engine.base_readings[setting.mode, (targets - FIRST_MEASUREMENT).clip(min=0)]


def draw_worlds(
    filter_: Filter, estimate: Estimate, quantiles: Sequence[float], generators: Sequence[Generator]
) -> list[Draw]:
    """Return a world for each quantile, which chooses its particle. Its generator draws all that is left open."""
    setting, step = filter_.setting, estimate.step
    order = np.lexsort((estimate.particles["desk"]["onset_step"], estimate.particles["hypothesis"]))
    bounds = np.cumsum(chances_of(estimate)[order])
    chosen = order[np.searchsorted(bounds[:-1], quantiles, side="right")]
    particles = allocate(PARTICLE, len(chosen))
    words_of(particles).view(np.uint64)[:] = words_of(estimate.particles).view(np.uint64)[chosen]
    with filter_.lock:
        for particle, words, draws in zip(particles, words_of(particles), generators, strict=True):
            model = setting.work.hypotheses["models"][particle["background"], particle["hypothesis"], particle["stage"]]
            age = max(age for age in SPREAD_AGES if age < max(particle["age"], 1))
            spread = filter_.gains.spread(int(model), age)
            words[setting.work.state_words] += product(draws.standard_normal((len(spread), 1)), spread)[0]
        no_steps = blank_windows(0, 1)
        no_steps["first_step"], no_steps["last_step"] = step + 1, step
        move_blindly(with_particles(setting.work, particles), no_steps, np.zeros(0, COMPLETION))
    own = (particles[index : index + 1] for index in range(len(particles)))
    return [_completed(setting, each, step, draws) for each, draws in zip(own, generators, strict=True)]


def _completed(setting: Setting, particles: np.ndarray, step: int, draws: Generator) -> Draw:
    """Turn an array of one particle into a world. A healthy one gets its future incident, if it has one."""
    particle = particles[0]
    background, has_begun = int(particle["background"]), particle["hypothesis"] != HEALTHY
    if has_begun:
        scenario = replace(
            setting.hypotheses[particle["hypothesis"]].scenario, magnitude=sizes_of(setting, particles).item()
        )
        onset_step = int(particle["desk"]["onset_step"])
        _undo_restating(particle, step)
    else:
        scenario, onset_step = _future_incident(setting, background, step, draws)
        begin_each(
            particles, setting.row_of(setting.hypotheses[HEALTHY]._replace(scenario=scenario)), np.array([onset_step])
        )
    onset = seconds(onset_step - 1)
    scenario = replace(
        scenario,
        background=idv_numbers(setting.backgrounds[background]),
        onset=onset,
        onset_step=onset_step,
        end_step=max(end_step_of(onset, setting.recipe.incidents.duration), step + 1),
        operating_mode=setting.mode,
    )
    # Real noise will bring back the shift of the recycle valve that the filter has made up for.
    particle["lane"]["controller"]["held_valves"] = setting.work.at_rest["controller"]["held_valves"][0]
    tape = particle["tape"]
    tape["noise_scale"] = setting.recipe.plant.noise_scale
    moving = int(tape["background"] | (tape["incident"] if has_begun and particle["stage"] == Stage.ACTING else 0))
    for condition in setting.work.walks["condition"].tolist():
        _resume_walk(tape["walks"]["segments"], condition, moving, step, draws)
    return Draw(scenario, particles)


def _undo_restating(particle: Record, step: int) -> None:
    """Express a drift by its start again, so that it begins from zero if an attacker brings it back."""
    network = particle["lane"]["network"]
    if particle["drifts"] and network["drift_per_step"][0]:
        network["drift_from_step"] = step - network["bias"] / network["drift_per_step"]
        network["bias"] = 0.0


def _future_incident(setting: Setting, background: int, step: int, draws: Generator) -> tuple[Scenario, int]:
    """Draw the incident and the onset step of an episode that has been healthy up to this step."""
    no_incident, incident_ahead = healthy_chances(setting, np.array(step))
    if draws.random() * (no_incident + incident_ahead) >= incident_ahead:
        scenario = setting.hypotheses[HEALTHY].scenario
        first = step - steps_covering(setting.recipe.incidents.duration) + 2
    else:
        bounds = np.cumsum(setting.priors[background, HEALTHY + 1 :])
        hypothesis = setting.hypotheses[
            HEALTHY + 1 + np.searchsorted(bounds[:-1], draws.random() * bounds[-1], "right")
        ]
        size = hypothesis.scenario.magnitude + hypothesis.half_range * (2 * draws.random() - 1)
        scenario, first = replace(hypothesis.scenario, magnitude=size), step + 1
    first = max(first, setting.first_onset)
    return scenario, int(draws.integers(first, max(setting.last_onset, first), endpoint=True))


def _resume_walk(segments: np.ndarray, condition: int, disturbances: int, step: int, draws: Generator) -> None:
    """Replace a walk's straight line by a real segment that has the same value and slope at this step."""
    segment, reach = segments[condition], WALK_REACH[condition] * bool(WALK_DISTURBANCE[condition] & disturbances)
    mean, half_range = SEGMENT_HOURS[condition], SEGMENT_HALF_RANGE[condition]
    start, goal, length, done = draws.random((4, WALK_TRIES))
    start, goal, hours = 2 * start - 1, 2 * goal - 1, mean + half_range * (2 * length - 1)
    value = start + (goal - start) * done * done * (3 - 2 * done)
    slope = (goal - start) * 6 * done * (1 - done) / hours
    away = segment["value"] - BASE_CONDITIONS[condition]
    best = np.argmin(np.square(reach * value - away) + np.square((reach * slope - segment["slope"]) * mean / 2))
    rest = max((1 - done[best]) * hours[best], SHORTEST_REST_HOURS)
    segment["start"] = segment["end"] = step * STEP_HOURS
    resume_walk(segments, condition, disturbances, (rest - mean) / half_range, goal[best])
