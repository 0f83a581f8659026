"""Each action's features, and the vocabulary as a build stores it."""

import hashlib
import json
from decimal import Context, Decimal
from functools import lru_cache
from typing import Any

import numpy as np

from tegva import vocabulary as v
from tegva.recipe import Recipe
from tegva.recipe.model import ToolSettings
from tegva.vocabulary import Vocabulary, argument_column, block

TENSOR_FORMAT = "tep-evidence-tensors/2"
MAX_RESOURCE_COST = 20
_ACTION_BLOCKS = ("tool", "family", "target_kind", "target", "side_effect")
_NORMAL_Q90 = Decimal("1.2816")
ACTION_TOOL = np.array([action.tool for action in v.ACTIONS])
ACTION_TARGET = np.array([action.target for action in v.ACTIONS])
ACTION_FAMILY = np.array(v.TOOL_FAMILY)[ACTION_TOOL]
DISTURBS = np.array([row.fault == v.Fault.DISTURBS_PROCESS for row in v.CAUSE_ROWS])  # by cause: nothing to repair
KIND_OF_SOURCE = np.array(v.SOURCE_KIND)


def action_features(recipe: Recipe) -> np.ndarray:
    """float32 [109, 90] for the published tools: row a is the `cand_features` row of action a."""
    return _action_features(recipe.vocabulary, tuple(recipe.tools.items())).copy()


@lru_cache(maxsize=8)
def _action_features(vocabulary: Vocabulary, tools: tuple[tuple[str, ToolSettings], ...]) -> np.ndarray:
    features = np.zeros((len(vocabulary.actions), len(vocabulary.action_columns)), np.float32)
    of_tool = {v.TOOLS.index(name): _tool_features(v.TOOLS.index(name), settings) for name, settings in tools}
    for row, action in zip(features, v.ACTIONS, strict=False):
        for column, value in (of_tool.get(action.tool, {}) | _target_features(action)).items():
            row[vocabulary.action_columns.index(column)] = value
    return features


def _tool_features(tool: int, settings: ToolSettings) -> dict[str, float]:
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
    features = {
        f"target_kind:{v.TARGET_KINDS[v.TARGET_KIND[action.target]]}": 1.0,
        f"target:{v.TARGETS[action.target]}": 1.0,
    }
    if (row := v.TOOL_ROWS[action.tool]).argument:
        low, high = min(row.arguments), max(row.arguments)
        features[argument_column(row)] = (action.argument - low) / (high - low)
    return features


def actions_of(features: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """The action of each row of `cand_features`, read from its tool, target and argument."""
    columns = vocabulary.action_columns
    tools, targets = (features[:, block(columns, key)].argmax(axis=1) for key in ("tool:", "target:"))
    arguments = np.zeros(len(features))
    for tool, row in _tools_with_argument(vocabulary):
        shares = features[:, columns.index(argument_column(row))].astype(float)
        arguments += (tools == tool) * (min(row.arguments) + (max(row.arguments) - min(row.arguments)) * shares)
    codes = {tuple(action): code for code, action in enumerate(v.ACTIONS)}
    keys = zip(tools.tolist(), targets.tolist(), arguments.round(3).tolist(), strict=True)
    return np.array([codes[key] for key in keys], np.int64)


def _tools_with_argument(vocabulary: Vocabulary) -> list[tuple[int, v.ToolRow]]:
    return [(tool, row) for tool, row in enumerate(v.TOOL_ROWS[: len(vocabulary.tools)]) if row.argument]


def published_vocabulary(recipe: Recipe) -> dict[str, Any]:
    """The `vocab` of meta.json."""
    own = recipe.vocabulary
    blocks = {key: block(own.action_columns, f"{key}:") for key in _ACTION_BLOCKS}
    registry = [own.actions, action_features(recipe).tolist()]
    vocabulary = {
        "format": TENSOR_FORMAT,
        "groups": v.GROUPS,
        "measurements": v.MEASUREMENTS,
        "links": v.LINKS,
        "causes": own.causes,
        "stats": v.STATS,
        "kinds": own.kinds,
        "sources": own.sources,
        "tools": own.tools,
        "families": v.FAMILIES,
        "target_kinds": v.TARGET_KINDS,
        "side_effect_classes": v.SIDE_EFFECT_CLASSES,
        "receipt_statuses": v.RECEIPT_STATUSES,
        "action_columns": own.action_columns,
        "group_measurements": dict(zip(v.GROUPS, v.GROUP_MEASUREMENTS, strict=True)),
        "targets": {
            name: [target for target, kind in zip(v.TARGETS, v.TARGET_KIND, strict=True) if kind == code]
            for code, name in enumerate(v.TARGET_KINDS)
        },
        **_source_vocabulary(own),
        "options": {"alert_measurement": True, "field_check_difference": True},
        "action_blocks": {key: [columns.start, columns.stop] for key, columns in blocks.items()},
        "action_args": [
            {"column": own.action_columns.index(argument_column(row)), "tool": row.name, "name": row.argument}
            | {"low": min(row.arguments), "high": max(row.arguments)}
            for _, row in _tools_with_argument(own)
        ],
        "max_resource_cost": MAX_RESOURCE_COST,
        "registry_version": hashlib.sha256(json.dumps(registry).encode()).hexdigest()[:16],
        "P": v.PAYLOAD_WIDTH,
        "F": len(own.action_columns),
    }
    return json.loads(json.dumps(vocabulary))  # plain lists and integers, as it reads back


def _source_vocabulary(own: Vocabulary) -> dict[str, Any]:
    layouts = dict(zip(own.sources, own.payload_columns, strict=True))
    return {
        "source_kind": own.source_kind,
        "source_group": [
            source % len(v.GROUPS) if kind < v.Kind.ALERT else None for source, kind in enumerate(own.source_kind)
        ],
        "payload_dim": own.payload_dim,
        "payload_layout": layouts,
        "payload_scaled": dict(zip(own.sources, own.payload_scaled, strict=True)),
        "subject_blocks": {name: blocks for name, columns in layouts.items() if (blocks := _subject_blocks(columns))},
    }


def _subject_blocks(columns: tuple[str, ...]) -> list[dict[str, Any]]:
    return [
        {"key": key, "offset": found.start, "ids": [column.partition("=")[2] for column in columns[found]]}
        for key in ("subject", "measurement")
        if (found := block(columns, f"{key}=")).stop
    ]
