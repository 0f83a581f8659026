"""Tracks each link's symptoms and remedies, for the playbooks that look out for an attacker.

A symptom of a sensor link is an alert in its group. A symptom of an actuator link is a loss report, and for the feeds'
link also a deviation of the A feed.
"""

import numpy as np

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit import Record, compiled, inlined
from tegva.jit.records import overwrite
from tegva.vocabulary import LINKS, TARGET_GROUP, Alert, Tool
from tegva.world.rules import CURED_BY

QUIET_SECONDS = 600
A_FEED_CHANNEL = 0
# For each target, the link that carries it, or -1.
LINK_OF_TARGET = np.array([target if target < len(LINKS) else group for target, group in enumerate(TARGET_GROUP)])
TOOL_REPAIRS = np.asarray(CURED_BY.any(axis=0))


@compiled
def note_symptom(memory: Record, link: int, seen: Record) -> None:
    """Remember a link's symptom, and count it as a comeback if it is one.

    A comeback follows a remedy and QUIET_SECONDS without a symptom, and is of the same kind as the earlier symptom. The
    two kinds are deviations, and the *plain* symptoms: stale alerts and loss reports.
    """
    history, last = memory.history[link], memory.symptom[link]
    plain = seen.detail < 0 or seen.finding == Alert.STALE.value
    if history.had_plain_symptom and not plain:  # any disturbance brings deviations
        return
    same_kind, history.had_plain_symptom = plain == history.had_plain_symptom, plain
    if history.remedied and same_kind and last.valid_until > 0 and seen.arrival >= last.arrival + QUIET_SECONDS:
        history.comebacks += 1
        history.came_back, history.remedied = seen.arrival, False
    if seen.arrival >= last.arrival:
        overwrite(memory.symptom[link], seen)


@inlined
def note_response(memory: Record, action: int, now: float) -> None:
    """Update the history of the link that a completed response was about."""
    tool, link = ACTION_TOOL[action], LINK_OF_TARGET[ACTION_TARGET[action]]
    if tool == Tool.SECURE_LINK.value:
        history = memory.history[link]
        history.secured, history.comebacks, history.remedied = now, 0, False
        history.intrusions = history.traced_down = history.traced_healthy = 0
    elif tool == Tool.SWITCH_TO_BACKUP.value:
        memory.history[link].remedied = True
    elif TOOL_REPAIRS[tool] and link >= 0:
        history = memory.history[link]
        history.repaired, history.repair, history.remedied = now, action, True
        history.traced_down = history.traced_healthy = 0
