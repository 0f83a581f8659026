"""Reduces a column to one figure. Each function skips NaN, and all but `count` give NaN if nothing is left."""

import math
from typing import TypeAlias

import numpy as np

Figures: TypeAlias = dict[str, float]


def count(chosen: np.ndarray) -> int:
    return int(np.nansum(chosen))


def ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else math.nan


def mean(values: np.ndarray) -> float:
    return ratio(np.nansum(values), count(~np.isnan(values)))


def quantile(values: np.ndarray, share: float) -> float:
    known = values[~np.isnan(values)]
    return float(np.quantile(known, share)) if len(known) else math.nan


def median(values: np.ndarray) -> float:
    return quantile(values, 0.5)


def prefixed(prefix: str, figures: Figures) -> Figures:
    """Return the figures with `prefix.` before each key."""
    return {f"{prefix}.{key}": value for key, value in figures.items()}
