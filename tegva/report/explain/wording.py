"""The phrases by which a story names worlds and items, and says why the posterior moved."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.evidence import identifier
from tegva.dataset.reading.evidence_text import finding_words
from tegva.simulation.belief_history import BeliefMove, Exclusion
from tegva.vocabulary.clock import WINDOW_STEPS
from tegva.work.progress import counted


def plant_words(incident: Mapping[str, Any]) -> str:
    """Return the sentences on an episode's operating mode, its background and its backup channel."""
    mode = "" if incident["operating_mode"] == "base" else f"in {incident['operating_mode']}, "
    background = f"under {incident['background']}" if incident["background"] else "with no background disturbance"
    return f"The plant runs {mode}{background}. It has {'a' if incident['backup_available'] else 'no'} backup channel."


def world_words(cause: str, cover: str) -> str:
    """Return a world's cause in words, followed by the fault that it imitates if it is an attack with a cover."""
    own, imitated = (v.CAUSE_ROWS[v.CAUSES.index(name)].words for name in (cause, cover))
    return own if cover in (cause, "none") else f"{own} as {imitated}"


def name_of(item: np.void, vocabulary: v.Vocabulary) -> str:
    """Return the identifier of an ITEMS row, such as `win:reactor:204`."""
    return identifier(vocabulary, int(item["source"]), int(item["serial"]), item["payload"])


def telling_items(move: BeliefMove) -> list[np.void]:
    """Return the items behind a move of the posterior: those that ruled a world out, or else all of the move's."""
    return [item for each in move.exclusions if not each.tripped for item in each.items] or list(move.items)


def move_words(move: BeliefMove, attacks: bool) -> str:
    """Return why the posterior moved, in words. `attacks` says whether an attack is among the worlds."""
    if move.reason == "silence":
        windows = move.step // WINDOW_STEPS - move.since // WINDOW_STEPS
        return f"no {'report and no return' if attacks else 'loss report'}, while {counted(windows, 'window')} closed"
    twins = len(move.weights) - 1
    said = [_exclusion_words(each, twins) for each in move.exclusions if not each.missed_return]
    found = [] if len(said) == twins else [*map(finding_words, move.items)]
    came_back = ["the attacker comes back, which no fault does"] if move.returned else []
    return "; ".join([*found, *came_back, *said]) or move.reason


def _exclusion_words(exclusion: Exclusion, twins: int) -> str:
    other = "the other cause" if twins == 1 else f"the {world_words(exclusion.cause, exclusion.cover)}"
    if exclusion.tripped:
        return f"the plant still runs, and under {other} it would have tripped"
    if not len(exclusion.items):
        return f"an item that {other} would have brought does not come"
    return f"{finding_words(exclusion.items[0])}, unlike under {other}"
