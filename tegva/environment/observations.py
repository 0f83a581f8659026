"""What an agent sees: the dataset's row for this moment, made fit for a Gymnasium space, and the action mask."""

import numpy as np
from gymnasium import spaces

from tegva.clock import seconds
from tegva.dataset.evidence import evidence_row
from tegva.dataset.fields import SLOTS
from tegva.dataset.labels import Arrays
from tegva.dataset.scaler import Scaler
from tegva.environment.game import Game
from tegva.environment.scanning import CODES, LATEST_TIME, TIMES, fill_slots
from tegva.vocabulary import ACTIONS, KINDS, PAYLOAD_WIDTH, SOURCES

NOTHING = len(ACTIONS)  # the action that submits nothing
LARGEST_READING = 1e12


def observation_space(scaler: Scaler | None) -> spaces.Dict:
    largest = LARGEST_READING if scaler is None else scaler.clip
    return spaces.Dict(
        {
            "decision_time": spaces.Box(0, LATEST_TIME, (1,), np.float64),
            "dec_backup_available": spaces.MultiBinary(1),
            "present": spaces.MultiBinary(SLOTS),
            "source": spaces.Box(0, len(SOURCES) - 1, (SLOTS,), np.int64),
            "kind": spaces.Box(0, len(KINDS) - 1, (SLOTS,), np.int64),
            **{name: spaces.Box(0, LATEST_TIME, (SLOTS,), np.float64) for name in TIMES},
            "payload": spaces.Box(-largest, largest, (SLOTS, PAYLOAD_WIDTH), np.float32),
            "action_mask": spaces.MultiBinary(NOTHING + 1),
        }
    )


def shown_rows(game: Game) -> np.ndarray:
    """The rows of the log that fill the slots. If all fit, the dataset's rule comes down to their order."""
    if len(game.valid_rows) <= SLOTS:
        return game.valid_rows
    return evidence_row(game.items.take(np.sort(game.valid_rows)), game.step)["item_id"].astype(np.int64)


def action_mask(game: Game) -> np.ndarray:
    mask = np.empty(NOTHING + 1, np.int8)
    mask[:NOTHING], mask[NOTHING] = game.mask, 1
    return mask


def observe(game: Game, scaler: Scaler | None) -> Arrays:
    rows, present = shown_rows(game), np.zeros(SLOTS, np.int8)
    codes, times = np.zeros((len(CODES), SLOTS), np.int64), np.zeros((len(TIMES), SLOTS))
    payload = np.zeros((SLOTS, PAYLOAD_WIDTH), np.float32)
    fill_slots(game.items, rows, codes, times, payload)
    present[: len(rows)] = 1
    if scaler is not None:
        payload[: len(rows)] = scaler.apply(codes[0, : len(rows)], payload[: len(rows)])
    return {
        "decision_time": np.array([seconds(game.step)]),
        "dec_backup_available": np.array([game.episode.scenario.backup_available], np.int8),
        "present": present,
        "source": codes[0],
        "kind": codes[1],
        "event_start": times[0],
        "event_time": times[1],
        "arrival_time": times[2],
        "valid_until": times[3],
        "payload": payload,
        "action_mask": action_mask(game),
    }
