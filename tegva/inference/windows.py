"""The filter's compiled loop over the windows of evidence."""

import numpy as np

from tegva.inference.motion import move_particles
from tegva.inference.population import (
    add_particles,
    begin_incident,
    best_particle,
    full_log_weight,
    grow_older,
    thin_out,
)
from tegva.inference.readings import held_channels, read_summaries
from tegva.inference.records import MEASURED, UNKNOWN, Work
from tegva.jit import Record, by_reference, entry_point, inlined
from tegva.plant.disturbances import begin_segment
from tegva.vocabulary.clock import WINDOW_STEPS

USUAL_MISFIT = 1.3  # A right model's running misfit is seldom higher.


@inlined
def _model_of(work: Work, particle: Record) -> int:
    return work.hypotheses[particle.background, particle.hypothesis].models[particle.stage]


@inlined
def _missing_model(work: Work) -> int:
    """Return the number of a linear model that some particle needs and that has not been made, or UNKNOWN."""
    for place in range(work.in_use[0]):
        model = _model_of(work, work.particles[work.order[place]])
        if work.slots[model] == UNKNOWN:
            return model
    return UNKNOWN


@inlined
def _may_pause(particle: Record) -> int:
    """Return the set of channels that can begin the next window standing still. A backup is a window late."""
    channels = held_channels(particle)
    for channel in range(MEASURED):
        channels |= int(particle.lane.detectors.unchanged_windows[channel, 0] > 0) << channel
    return channels


@inlined
def _take_window(work: Work, window: Record, completions: np.ndarray) -> None:
    for place in range(work.in_use[0]):
        work.groups[place] = _may_pause(work.particles[work.order[place]])
    backups = work.particles[work.order[0]].desk.defender.backup_links
    # While even the best particle misfits, the readings' errors are the model's, and say less about the incident.
    trust = min(1.0, USUAL_MISFIT / best_particle(work, window).misfit)
    move_particles(work, window, completions)
    if window.last_step % WINDOW_STEPS == 0:
        for place in range(work.in_use[0]):
            particle = work.particles[work.order[place]]
            gains = work.gains[work.slots[_model_of(work, particle)]]
            read_summaries(work, work.order[place], window, gains, work.groups[place], backups, trust)
            grow_older(particle)
        thin_out(work, window)


@entry_point
def take_windows(given: Work, windows: np.ndarray, completions: np.ndarray, resumes: bool) -> tuple[int, int]:
    """Filter through some windows. Return how many are done, and the linear model that the next one lacks.

    With `resumes`, the first window is the one at which an earlier call stopped. Once all are done, `weights` has the
    particles' log weights.
    """
    work = by_reference(given)
    for index in range(len(windows)):
        window = windows[index]
        if index or not resumes:
            add_particles(work, window)
        model = _missing_model(work)
        if model != UNKNOWN:
            return index, model
        _take_window(work, window, completions)
        for place in range(work.in_use[0]):
            work.weights[place] = full_log_weight(work.particles[work.order[place]], window)
    return len(windows), UNKNOWN


@entry_point
def begin_each(particles: np.ndarray, hypotheses: np.ndarray, onset_steps: np.ndarray) -> None:
    """Give each of some healthy particles its own incident."""
    for index in range(len(particles)):
        begin_incident(particles[index], hypotheses[index], onset_steps[index])


@entry_point
def resume_walk(segments: np.ndarray, condition: int, disturbances: int, for_length: float, for_goal: float) -> None:
    """Let Python call `begin_segment`."""
    begin_segment(segments[condition], condition, disturbances, for_length, for_goal)
