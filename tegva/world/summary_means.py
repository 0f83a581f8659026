"""The means that window summaries carry, kept for an episode whose log has no summaries.

They are all that the flat observation reads of a summary, and they take far less work than its other statistics.
"""

import math

import numpy as np

from tegva.jit import Record, inlined
from tegva.jit.blocks import record
from tegva.plant.seam import CHANNELS
from tegva.vocabulary import GROUPS
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.world.desk.events import window_draws
from tegva.world.desk.evidence import summary_delay
from tegva.world.desk.records import DeskContext
from tegva.world.published_clock import expiry
from tegva.world.rules import seconds

_BY_GROUP = ("f8", (len(GROUPS),))
# One window's summaries.
SUMMARY_MEANS = record(
    arrival_time=_BY_GROUP,  # as in the item; 0 if the summary is lost in an outage
    valid_until=_BY_GROUP,  # as in the item; 0 if it is lost
    last_arrival=_BY_GROUP,  # the latest `arrival_time` of this window and all earlier ones
    means=("f4", (CHANNELS,)),  # as in the payloads
)


@inlined
def note_means(windows: np.ndarray, context: DeskContext, detectors: Record, lane: int, step: int) -> None:
    """Fill in the SUMMARY_MEANS row of the window that closes at this step."""
    number, rules = step // WINDOW_STEPS - 1, context.rules
    window, normals = windows[number], window_draws(context, number).summary_normal
    for channel in range(CHANNELS):
        window.means[channel] = detectors.mean[channel, lane]
    for group in range(len(GROUPS)):
        if not math.isnan(normals[group]):
            delay = summary_delay(rules, group, normals[group])
            window.arrival_time[group] = seconds(step, delay)
            window.valid_until[group] = expiry(rules, step, delay, rules.summary_lifetime[group])
        window.last_arrival[group] = max(window.arrival_time[group], windows[max(number - 1, 0)].last_arrival[group])


@inlined
def newest_summary(windows: np.ndarray, group: int, step: int) -> int:
    """Return the window whose summary of a group has arrived last by a step, or -1 if that one is no longer valid."""
    now, newest, newest_arrival = seconds(step), -1, 0.0
    number = step // WINDOW_STEPS - 1
    while number >= 0 and windows[number].last_arrival[group] > newest_arrival:
        if newest_arrival < windows[number].arrival_time[group] <= now:
            newest, newest_arrival = number, windows[number].arrival_time[group]
        number -= 1
    return newest if newest >= 0 and now < windows[newest].valid_until[group] else -1
