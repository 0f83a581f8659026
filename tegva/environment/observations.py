"""The environment's three kinds of observation, and their Gymnasium spaces."""

import string
from typing import Any, NoReturn

import numpy as np
from gymnasium import spaces
from gymnasium.vector.utils import create_shared_memory

from tegva.dataset.fields import SLOTS
from tegva.dataset.labels import Arrays
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.simulation.view import LARGEST, View, observation_names
from tegva.vocabulary import MEASUREMENT_UNITS, OPERATING_MODES, PAYLOAD_WIDTH, Vocabulary

OBSERVATIONS = ("flat", "evidence", "text")
TIMES = ("event_start", "event_time", "arrival_time", "valid_until")
LATEST_TIME = 1e7  # Nothing expires so late. It stands for infinity, which would turn a network's output into NaN.
LARGEST_READING = 1e12
LONGEST_TEXT = 2**17


class TextSpace(spaces.Text):
    """The space of the text observation. It has a class of its own so that it can refuse shared memory."""


@create_shared_memory.register(TextSpace)
def _refuse_shared_memory(*_: Any, **__: Any) -> NoReturn:
    """Gymnasium reads text from shared memory only once, before any is written, and then returns that for ever."""
    raise InputError(
        "Gymnasium cannot pass text observations through shared memory. "
        'Give make_vec vector_kwargs={"shared_memory": False}, or AsyncVectorEnv shared_memory=False.'
    )


def observation_space(kind: str, vocabulary: Vocabulary, scaler: Scaler | None) -> spaces.Space[Any]:
    """Return the space of one of the `OBSERVATIONS`."""
    if kind == "flat":
        return spaces.Box(-LARGEST, LARGEST, (len(observation_names(vocabulary)),), np.float32)
    if kind == "text":
        characters = "".join(sorted({*string.printable, *"".join(MEASUREMENT_UNITS.values())}))
        return TextSpace(LONGEST_TEXT, charset=characters)
    return _evidence_space(vocabulary, scaler)


def observe(kind: str, view: View, scaler: Scaler | None) -> Any:
    """Return one of the `OBSERVATIONS` of a view."""
    if kind == "flat":
        return view.observation.copy()
    return view.text() if kind == "text" else _evidence(view, scaler)


def _evidence_space(vocabulary: Vocabulary, scaler: Scaler | None) -> spaces.Dict:
    largest = LARGEST_READING if scaler is None else scaler.clip
    last_mode = len(OPERATING_MODES) - 1
    return spaces.Dict(
        {
            "decision_time": spaces.Box(0, LATEST_TIME, (1,), np.float64),
            "dec_backup_available": spaces.MultiBinary(1),
            **({"dec_operating_mode": spaces.Box(0, last_mode, (1,), np.int64)} if vocabulary.has_modes else {}),
            "present": spaces.MultiBinary(SLOTS),
            "source": spaces.Box(0, len(vocabulary.sources) - 1, (SLOTS,), np.int64),
            "kind": spaces.Box(0, len(vocabulary.kinds) - 1, (SLOTS,), np.int64),
            **{name: spaces.Box(0, LATEST_TIME, (SLOTS,), np.float64) for name in TIMES},
            "payload": spaces.Box(-largest, largest, (SLOTS, PAYLOAD_WIDTH), np.float32),
            "action_mask": spaces.MultiBinary(len(vocabulary.actions) + 1),
        }
    )


def _evidence(view: View, scaler: Scaler | None) -> Arrays:
    """Return the dataset's row for this moment, with finite values only, and the action mask."""
    items, count = view.items, len(view.items)
    mode = np.int64(OPERATING_MODES.index(view.operating_mode))
    present, codes = np.zeros(SLOTS, np.int8), np.zeros((2, SLOTS), np.int64)
    times, payload = np.zeros((len(TIMES), SLOTS)), np.zeros((SLOTS, PAYLOAD_WIDTH), np.float32)
    present[:count], codes[0, :count], codes[1, :count] = 1, items["source"], KIND_OF_SOURCE[items["source"]]
    for row, name in enumerate(TIMES):
        times[row, :count] = items[name]
    payload[:count] = items["payload"] if scaler is None else scaler.apply(items["source"], items["payload"])
    return {
        "decision_time": np.array([view.time]),
        "dec_backup_available": np.array([view.backup_available], np.int8),
        **({"dec_operating_mode": np.array([mode])} if view._vocabulary.has_modes else {}),
        "present": present,
        "source": codes[0],
        "kind": codes[1],
        **dict(zip(TIMES, np.minimum(times, LATEST_TIME), strict=True)),
        "payload": payload,
        "action_mask": view.action_mask.view(np.int8),
    }
