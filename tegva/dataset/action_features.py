"""The feature row of each action, which a dataset stores as `cand_features`."""

from decimal import Context, Decimal
from functools import lru_cache

import numpy as np

from tegva import vocabulary as v
from tegva.recipe import Recipe
from tegva.recipe.sections import ToolSettings
from tegva.vocabulary import Vocabulary, argument_column, block
from tegva.vocabulary.candidates import WHOLE_MOVES

MAX_RESOURCE_COST = 20
_NORMAL_Q90 = Decimal("1.2816")  # the standard normal distribution's 90th percentile


def action_features(recipe: Recipe) -> np.ndarray:
    """Return the features of every action under the recipe's tools, as float32 [actions, action columns]."""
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


def codes_of(features: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """Return `cand_action` for each row of `cand_features`."""
    codes = actions_of(features, vocabulary)
    for code, name in WHOLE_MOVES.items() if vocabulary.has_follow_up_columns else ():
        codes[features[:, vocabulary.action_columns.index(f"candidate:{name}")] == 1] = code
    return codes


def actions_of(features: np.ndarray, vocabulary: Vocabulary) -> np.ndarray:
    """Return the lead action of each row of `cand_features`, read from its tool, target and argument columns."""
    columns = vocabulary.action_columns
    tools, targets = (features[:, block(columns, key)].argmax(axis=1) for key in ("tool:", "target:"))
    arguments = np.zeros(len(features))
    for tool, row in tools_with_argument(vocabulary):
        shares = features[:, columns.index(argument_column(row))].astype(float)
        arguments += (tools == tool) * (min(row.arguments) + (max(row.arguments) - min(row.arguments)) * shares)
    codes = {tuple(action): code for code, action in enumerate(v.ACTIONS)}
    keys = zip(tools.tolist(), targets.tolist(), arguments.round(3).tolist(), strict=True)
    return np.array([codes[key] for key in keys], np.int64)


def tools_with_argument(vocabulary: Vocabulary) -> list[tuple[int, v.ToolRow]]:
    """Return the code and row of each tool that takes a number, such as `monitor`."""
    return [(tool, row) for tool, row in enumerate(v.TOOL_ROWS[: len(vocabulary.tools)]) if row.argument]
