"""The context of a build's next-action log: flags that an analyst could compute before each wake-up's action.

The flags about evidence say when items arrived that state a fact of vocabulary/facts.py. Saved models know their
context by position, so the order of the columns must not change.
"""

import numpy as np

from tegva import vocabulary as v
from tegva.vocabulary.clock import seconds
from tegva.vocabulary.facts import CHANNEL_FACTS, LINK_FACTS, Fact

RECENT_SECONDS = 600  # about how long an alert stays valid
IN_GROUP = np.array(v.CHANNEL_GROUP)[:, None] == np.arange(len(v.GROUPS))  # [channels, groups]


def context_flags(
    wakeups: np.ndarray, arrivals: np.ndarray, arrival_rows: np.ndarray, tools: np.ndarray, vocabulary: v.Vocabulary
) -> np.ndarray:
    """Return [wake-ups, flags]: why the defender woke, which tools it has used, and what evidence has arrived.

    `arrival_rows` is each arrival's row in `wakeups`. `tools` is [wake-ups, tools]: whether the tool was submitted.
    """
    episode_starts = np.searchsorted(wakeups["seed"], wakeups["seed"])
    times = seconds(wakeups["step"])

    def latest_before(flags: np.ndarray) -> np.ndarray:
        """Return the latest earlier row of the same episode in which each flag was set, or -1."""
        latest = np.maximum.accumulate(np.where(flags, np.arange(len(flags))[:, None], -1))
        latest = np.vstack([np.full_like(latest[:1], -1), latest[:-1]])
        return np.where(latest >= episode_starts[:, None], latest, -1)

    columns = [np.column_stack([wakeups["reasons"] & reason > 0 for reason in v.Wake]), latest_before(tools) >= 0]
    for now in _arrived_facts(arrivals, arrival_rows, len(wakeups), vocabulary):
        latest = latest_before(now)
        recently = now | ((latest >= 0) & (times[:, None] - times[latest] < RECENT_SECONDS))
        first_time = now & (latest < 0)
        columns += [recently, np.column_stack([flags.any(axis=1) for flags in (now, first_time, recently)])]
    return np.hstack(columns)


def _arrived_facts(arrivals: np.ndarray, rows: np.ndarray, wakeups: int, vocabulary: v.Vocabulary) -> list[np.ndarray]:
    """Return a [wake-ups, subjects] table for each fact: whether an item that states it arrived at that wake-up."""

    def arrived(fact: Fact, subject_column: str, subjects: int) -> np.ndarray:
        chosen = (arrivals["source"] == v.SOURCES.index(fact.source)) & (arrivals["finding"] == fact.finding)
        flags = np.zeros((wakeups, subjects), dtype=bool)
        flags[rows[chosen], arrivals[subject_column][chosen]] = True
        return flags

    stale, deviates = (arrived(CHANNEL_FACTS[name], "detail", len(v.MEASUREMENTS)) for name in ("stale", "deviates"))
    half_stale = 2 * (stale.astype(int) @ IN_GROUP) >= IN_GROUP.sum(axis=0)
    stale_alone = stale & ~half_stale[:, v.CHANNEL_GROUP]
    tables = [half_stale, stale_alone, deviates @ IN_GROUP]
    for name in ("reports_loss", "traced_down", "traced_healthy"):
        # Sensor links and actuator links get a table each.
        tables += np.hsplit(arrived(LINK_FACTS[name], "subject", len(v.LINKS)), [v.FIRST_ACTUATOR_LINK])
    if vocabulary.has_attack_rows:
        for name in ("intrusion_reports", "tampered", "clean"):
            tables.append(arrived(LINK_FACTS[name], "subject", len(v.LINKS)))
    return tables
