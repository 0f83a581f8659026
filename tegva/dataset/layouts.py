"""What each column of a payload and of an action's features means."""

import hashlib
import json
from collections.abc import Iterable
from decimal import Context, Decimal
from typing import Any

import numpy as np

from tegva import vocabulary as v
from tegva.recipe import Recipe

TENSOR_FORMAT = "tep-evidence-tensors/2"
MAX_RESOURCE_COST = 20
_NORMAL_Q90 = Decimal("1.2816")


def _one_hot(key: str, names: Iterable[str]) -> tuple[str, ...]:
    return tuple(f"{key}={name}" for name in names)


GROUP_MEASUREMENTS = tuple(tuple(v.MEASUREMENTS[channel] for channel in channels) for channels in v.GROUP_CHANNELS)
_FIELD_CHECK_BLOCKS = ("field", "published", "published_minus_field")

# The column names of each source's payload, in the order of `vocabulary.SOURCES`.
PAYLOAD_COLUMNS = (
    *(tuple(f"{name}:{stat}" for name in names for stat in v.STATS) for names in GROUP_MEASUREMENTS),
    *(tuple(f"{name}:delivered" for name in names) for names in GROUP_MEASUREMENTS),
    *(tuple(f"{name}:{block}" for block in _FIELD_CHECK_BLOCKS for name in names) for names in GROUP_MEASUREMENTS),
    ("stale", "deviation", "score", *_one_hot("subject", v.MODULES), *_one_hot("measurement", v.MEASUREMENTS)),
    ("loss", "backup", *_one_hot("subject", v.LINKS)),
    ("healthy", "backup", *_one_hot("subject", v.LINKS)),
    _one_hot("cause", v.CAUSES),
    (*_one_hot("tool", v.TOOLS), *_one_hot("status", v.RECEIPT_STATUSES), *_one_hot("subject", v.TARGETS)),
)
PAYLOAD_DIM = tuple(len(columns) for columns in PAYLOAD_COLUMNS)
PAYLOAD_SCALED = tuple(
    tuple(column == "score" or (kind < v.Kind.ALERT and not column.endswith(":frac_unchanged")) for column in columns)
    for kind, columns in zip(v.SOURCE_KIND, PAYLOAD_COLUMNS, strict=True)
)

# Column name: the tool, and the arguments that map to 0 and 1.
_ARGUMENTS = {
    "arg:set_production.fraction": (v.Tool.SET_PRODUCTION, 0.8, 1.0),
    "arg:monitor.review_after_s": (v.Tool.MONITOR, 300.0, 900.0),
}
ACTION_COLUMNS = (
    *(f"tool:{name}" for name in v.TOOLS),
    *(f"family:{name}" for name in v.FAMILIES),
    *(f"target_kind:{name}" for name in v.TARGET_KINDS),
    *(f"target:{name}" for name in v.TARGETS),
    *_ARGUMENTS,
    "log1p_duration_median_s",
    "log1p_duration_q90_s",
    "resource_cost_rel",
    *(f"side_effect:{name}" for name in v.SIDE_EFFECT_CLASSES),
)
ACTION_FAMILY = np.array([v.TOOL_FAMILY[action.tool] for action in v.ACTIONS])


def action_features(recipe: Recipe) -> np.ndarray:
    """float32 [109, 90]: row a is the `cand_features` row of action a of `vocabulary.ACTIONS`."""
    features = np.zeros((len(v.ACTIONS), len(ACTION_COLUMNS)), np.float32)
    of_tool = [_tool_features(tool, recipe) for tool in v.Tool]
    for row, action in zip(features, v.ACTIONS, strict=True):
        for column, value in (of_tool[action.tool] | _target_features(action)).items():
            row[ACTION_COLUMNS.index(column)] = value
    return features


def _tool_features(tool: v.Tool, recipe: Recipe) -> dict[str, float]:
    settings = recipe.tools[v.TOOLS[tool]]
    exact = Context(prec=30)  # its logarithm, unlike the C library's, is the same on every machine
    median = Decimal(settings.median)
    q90 = exact.multiply(median, exact.exp(exact.multiply(_NORMAL_Q90, Decimal(settings.spread))))
    return {
        f"tool:{v.TOOLS[tool]}": 1,
        f"family:{v.FAMILIES[v.TOOL_FAMILY[tool]]}": 1,
        f"side_effect:{v.SIDE_EFFECT_CLASSES[v.TOOL_SIDE_EFFECT[tool]]}": 1,
        "log1p_duration_median_s": float(exact.ln(exact.add(1, median))),
        "log1p_duration_q90_s": float(exact.ln(exact.add(1, q90))),
        "resource_cost_rel": settings.units / MAX_RESOURCE_COST,
    }


def _target_features(action: v.Action) -> dict[str, float]:
    return {
        f"target_kind:{v.TARGET_KINDS[v.TARGET_KIND[action.target]]}": 1,
        f"target:{v.TARGETS[action.target]}": 1,
        **{
            column: (action.argument - low) / (high - low)
            for column, (tool, low, high) in _ARGUMENTS.items()
            if tool == action.tool
        },
    }


def actions_of(features: np.ndarray) -> np.ndarray:
    """The action of each row of `cand_features`, read from its tool, target and argument."""
    tools, targets = (features[:, slice(*_block(ACTION_COLUMNS, key))].argmax(axis=1) for key in ("tool:", "target:"))
    arguments = np.zeros(len(features))
    for column, (tool, low, high) in _ARGUMENTS.items():
        arguments += (tools == tool) * (low + (high - low) * features[:, ACTION_COLUMNS.index(column)].astype(float))
    codes = {tuple(action): code for code, action in enumerate(v.ACTIONS)}
    keys = zip(tools.tolist(), targets.tolist(), arguments.round(3).tolist(), strict=True)
    return np.array([codes[key] for key in keys], np.int64)


def _block(columns: tuple[str, ...], prefix: str) -> list[int]:
    """The first index, and the last plus one, of the columns with a prefix. Empty if there is none."""
    found = [index for index, column in enumerate(columns) if column.startswith(prefix)]
    return [found[0], found[-1] + 1] if found else []


def published_vocabulary(recipe: Recipe) -> dict[str, Any]:
    """The `vocab` of meta.json."""
    registry = [v.ACTION_NAMES, action_features(recipe).tolist()]
    vocabulary = {
        "format": TENSOR_FORMAT,
        "groups": v.GROUPS,
        "measurements": v.MEASUREMENTS,
        "links": v.LINKS,
        "causes": v.CAUSES,
        "stats": v.STATS,
        "kinds": v.KINDS,
        "sources": v.SOURCES,
        "tools": v.TOOLS,
        "families": v.FAMILIES,
        "target_kinds": v.TARGET_KINDS,
        "side_effect_classes": v.SIDE_EFFECT_CLASSES,
        "receipt_statuses": v.RECEIPT_STATUSES,
        "action_columns": ACTION_COLUMNS,
        "group_measurements": dict(zip(v.GROUPS, GROUP_MEASUREMENTS, strict=True)),
        "targets": {
            name: [target for target, kind in zip(v.TARGETS, v.TARGET_KIND, strict=True) if kind == code]
            for code, name in enumerate(v.TARGET_KINDS)
        },
        **_source_vocabulary(),
        "options": {"alert_measurement": True, "field_check_difference": True},
        "action_blocks": {
            key: _block(ACTION_COLUMNS, f"{key}:") for key in ("tool", "family", "target_kind", "target", "side_effect")
        },
        "action_args": [
            {"column": ACTION_COLUMNS.index(name), "tool": v.TOOLS[tool], "name": name.partition(".")[2]}
            | {"low": low, "high": high}
            for name, (tool, low, high) in _ARGUMENTS.items()
        ],
        "max_resource_cost": MAX_RESOURCE_COST,
        "registry_version": hashlib.sha256(json.dumps(registry).encode()).hexdigest()[:16],
        "P": v.PAYLOAD_WIDTH,
        "F": len(ACTION_COLUMNS),
    }
    return json.loads(json.dumps(vocabulary))  # plain lists and integers, as it reads back


def _source_vocabulary() -> dict[str, Any]:
    layouts = dict(zip(v.SOURCES, PAYLOAD_COLUMNS, strict=True))
    return {
        "source_kind": v.SOURCE_KIND,
        "source_group": [
            source % len(v.GROUPS) if kind < v.Kind.ALERT else None for source, kind in enumerate(v.SOURCE_KIND)
        ],
        "payload_dim": PAYLOAD_DIM,
        "payload_layout": layouts,
        "payload_scaled": dict(zip(v.SOURCES, PAYLOAD_SCALED, strict=True)),
        "subject_blocks": {name: blocks for name, columns in layouts.items() if (blocks := _subject_blocks(columns))},
    }


def _subject_blocks(columns: tuple[str, ...]) -> list[dict[str, Any]]:
    return [
        {"key": key, "offset": block[0], "ids": [column.partition("=")[2] for column in columns[slice(*block)]]}
        for key in ("subject", "measurement")
        if (block := _block(columns, f"{key}="))
    ]
