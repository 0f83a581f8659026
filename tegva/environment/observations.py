"""What an agent sees: the dataset's row for this moment, made fit for a Gymnasium space, and the action mask."""

import numpy as np
from gymnasium import spaces

from tegva.dataset.fields import SLOTS
from tegva.dataset.labels import Arrays
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.scaler import Scaler
from tegva.simulation.view import View
from tegva.vocabulary import PAYLOAD_WIDTH, Vocabulary

TIMES = ("event_start", "event_time", "arrival_time", "valid_until")
LATEST_TIME = 1e7  # later than anything expires. It stands for infinity, which would turn a network's output into NaN
LARGEST_READING = 1e12


def observation_space(vocabulary: Vocabulary, scaler: Scaler | None) -> spaces.Dict:
    largest = LARGEST_READING if scaler is None else scaler.clip
    return spaces.Dict(
        {
            "decision_time": spaces.Box(0, LATEST_TIME, (1,), np.float64),
            "dec_backup_available": spaces.MultiBinary(1),
            "present": spaces.MultiBinary(SLOTS),
            "source": spaces.Box(0, len(vocabulary.sources) - 1, (SLOTS,), np.int64),
            "kind": spaces.Box(0, len(vocabulary.kinds) - 1, (SLOTS,), np.int64),
            **{name: spaces.Box(0, LATEST_TIME, (SLOTS,), np.float64) for name in TIMES},
            "payload": spaces.Box(-largest, largest, (SLOTS, PAYLOAD_WIDTH), np.float32),
            "action_mask": spaces.MultiBinary(len(vocabulary.actions) + 1),
        }
    )


def observe(view: View, scaler: Scaler | None) -> Arrays:
    items, count = view.items, len(view.items)
    present, codes = np.zeros(SLOTS, np.int8), np.zeros((2, SLOTS), np.int64)
    times, payload = np.zeros((len(TIMES), SLOTS)), np.zeros((SLOTS, PAYLOAD_WIDTH), np.float32)
    present[:count], codes[0, :count], codes[1, :count] = 1, items["source"], KIND_OF_SOURCE[items["source"]]
    for row, name in enumerate(TIMES):
        times[row, :count] = items[name]
    payload[:count] = items["payload"] if scaler is None else scaler.apply(items["source"], items["payload"])
    return {
        "decision_time": np.array([view.time]),
        "dec_backup_available": np.array([view.backup_available], np.int8),
        "present": present,
        "source": codes[0],
        "kind": codes[1],
        **dict(zip(TIMES, np.minimum(times, LATEST_TIME), strict=True)),
        "payload": payload,
        "action_mask": view.action_mask.view(np.int8),
    }
