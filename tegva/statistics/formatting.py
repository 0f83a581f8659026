"""Figures as text for people, and as JSON for programs."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from tegva.statistics.bootstrap import Estimate
from tegva.store.result_tables import Measure, Table, cell_text

MISSING = "n/a"


def number(value: float, digits: int = 4) -> str:
    """A count in full; anything else to so many significant digits, but never in exponent form if it is large."""
    if not math.isfinite(value):
        return MISSING
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 10**digits else f"{value:.{digits}g}"


def percent(share: float) -> str:
    return f"{100 * share:.1f} %" if math.isfinite(share) else MISSING


def with_interval(estimate: Estimate, is_share: bool, signed: bool = False) -> str:
    """Such as `23.0 % [20.1, 26.0]`. A `signed` share is a difference, so it is in percentage points."""
    if math.isnan(estimate.mean):
        return MISSING
    scale, decimals = (100, 1) if is_share else (1, 3 if abs(estimate.mean) < 1 else 2)
    unit = "" if not is_share else " pp" if signed else " %"
    return interval_text(*(scale * each for each in estimate[:3]), style=f"{'+' * signed}z.{decimals}f", unit=unit)


def measure(estimate: Estimate, is_share: bool = False, signed: bool = False) -> Measure:
    return Measure(with_interval(estimate, is_share, signed), *estimate[:3])


def json_measure(mean: float | None, low: float | None, high: float | None, style: str) -> Measure:
    """From numbers that have been through `plain_json`."""
    return Measure(MISSING if mean is None else interval_text(mean, low, high, style=style), mean, low, high)


def interval_text(value: float, low: float | None, high: float | None, *, style: str, unit: str = "") -> str:
    """An interval that too few episodes could not give is NaN, or None in JSON."""
    interval = MISSING if low is None or math.isnan(low) else f"{low:{style}}, {high:{style}}"
    return f"{value:{style}}{unit} [{interval}]"


def aligned(rows: Iterable[Sequence[str]]) -> str:
    """A plain table that is never wrapped or cut. The first column is set left and the others right."""
    rows = list(rows)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows)


def table_text(table: Table) -> str:
    return aligned([table.columns, *(list(map(cell_text, row)) for row in table.rows)])


def json_text(value: Any) -> str:
    return json.dumps(plain_json(value), allow_nan=False)


def plain_json(value: Any) -> Any:
    """What strict JSON can hold: a named tuple is an object, and NaN is null."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain_json(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [plain_json(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
