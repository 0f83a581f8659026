"""The `vocab` entry of a dataset's metadata, which names every index and column of its arrays."""

import hashlib
import json
from typing import Any

from tegva import vocabulary as v
from tegva.dataset.action_features import MAX_RESOURCE_COST, action_features, tools_with_argument
from tegva.recipe import Recipe
from tegva.vocabulary import Vocabulary, argument_column, block
from tegva.vocabulary.candidates import WHOLE_MOVES

TENSOR_FORMAT = "tep-evidence-tensors/2"
_ACTION_BLOCKS = ("tool", "family", "target_kind", "target", "side_effect")


def published_vocabulary(recipe: Recipe) -> dict[str, Any]:
    """Return a recipe's vocabulary in the published form, which is the `vocab` of meta.json."""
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
            for _, row in tools_with_argument(own)
        ],
        **({"whole_moves": {name: code for code, name in WHOLE_MOVES.items()}} if own.has_follow_up_columns else {}),
        **({"crews": own.crews} if own.crews else {}),
        **({"operating_modes": v.OPERATING_MODES} if own.has_modes else {}),
        **({"observer": True} if own.has_observer else {}),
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
    """Return where a payload's one-hot blocks for its subject and its measurement start, and what they name."""
    return [
        {"key": key, "offset": found.start, "ids": [column.partition("=")[2] for column in columns[found]]}
        for key in ("subject", "measurement")
        if (found := block(columns, f"{key}=")).stop
    ]
