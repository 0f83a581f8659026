"""Arithmetic that gives the same bits under every version of Python."""

import operator
from collections.abc import Iterable
from functools import reduce


def plain_sum(values: Iterable[float]) -> float:
    """Add numbers from left to right. From Python 3.12 on, the built-in `sum` corrects for rounding, and differs."""
    return reduce(operator.add, values, 0.0)
