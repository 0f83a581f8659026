"""The tables by which a notebook shows a dataset, a split or a decision."""

from collections.abc import Mapping
from typing import Any

from tegva.store.result_tables import Table

NEWEST_ITEMS = 10
_COUNTS = ("episodes", "decisions", "candidates")
_LABELS = {"J_belief": "belief cost", "J": "hindsight cost", "p_trip_belief": "belief trip", "p_trip": "hindsight trip"}


def sizes_table(caption: str, counts: Mapping[str, Mapping[str, int]]) -> Table:
    """Return a table of each split's numbers of episodes, decisions and candidates."""
    return Table(caption, ("split", *_COUNTS), [(name, *map(each.get, _COUNTS)) for name, each in counts.items()])


def decision_tables(decision: Any) -> tuple[Table, Table]:
    """Return tables of a `Decision`'s candidates and newest evidence. Withheld labels and fields stay withheld."""
    labels = _LABELS if decision.candidates[0].labels else {}
    facts = {"backup": "yes" if decision.backup_available else "no"}
    if decision.operating_mode != "base":
        facts["operating mode"] = decision.operating_mode
    if decision.hidden:
        facts["cause"] = decision.hidden["kind"]
    candidates = Table(
        f"Seed {decision.seed} at {decision.time:.0f} s; {'; '.join(f'{key}: {text}' for key, text in facts.items())}",
        ("action", "family", *labels.values()),
        [(each.action, each.family, *(round(each.labels[name], 2) for name in labels)) for each in decision.candidates],
    )
    now, newest = decision.time, decision.evidence[-NEWEST_ITEMS:]
    evidence = Table(
        f"The newest {len(newest)} of {len(decision.evidence)} items of evidence",
        ("item", "kind", "subject", "age, s", "expires in, s"),
        [(each.identifier, each.kind, each.subject, *_times(each, now)) for each in newest],
    )
    return candidates, evidence


def _times(item: Any, now: float) -> tuple[float, float]:
    return round(now - item.event_time, 1), round(item.valid_until - now, 1)
