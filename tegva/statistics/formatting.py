"""Formats figures as text for people, and as JSON for programs."""

import json
import math
from collections.abc import Iterable, Sequence
from typing import Any

from tegva.statistics.bootstrap import Estimate
from tegva.store.result_tables import Measure, Table, cell_text

MISSING = "n/a"
ROUNDING_ERROR = 1e-9  # a number that is no larger is printed as zero


def number(value: float, digits: int = 4) -> str:
    """Format a count or a large number in full, and any other number to `digits` significant digits."""
    if not math.isfinite(value):
        return MISSING
    return f"{value:,.0f}" if isinstance(value, int) or abs(value) >= 10**digits else f"{value:.{digits}g}"


def fixed(value: float, style: str = ".2f") -> str:
    """Format a number with the fixed-point format spec `style`, or with more decimals if it is small."""
    return format(value, _with_enough_decimals(style, value))


def _with_enough_decimals(style: str, *values: float) -> str:
    """Return a spec such as `+.2f`, with its decimals raised until the largest value has two significant digits."""
    largest = max((abs(value) for value in values if math.isfinite(value)), default=0.0)
    if largest <= ROUNDING_ERROR:
        return style
    flags, _, decimals = style.removesuffix("f").partition(".")
    return f"{flags}.{max(int(decimals), 1 - math.floor(math.log10(largest)))}f"


def percent(share: float) -> str:
    return f"{fixed(100 * share, '.1f')} %" if math.isfinite(share) else MISSING


def with_interval(estimate: Estimate, is_share: bool, signed: bool = False) -> str:
    """Format an estimate, as in `23.0 % [20.1, 26.0]`. A `signed` share is a difference, in percentage points."""
    if math.isnan(estimate.mean):
        return MISSING
    scale, decimals = (100, 1) if is_share else (1, 3 if abs(estimate.mean) < 1 else 2)
    unit = "" if not is_share else " pp" if signed else " %"
    return interval_text(*(scale * each for each in estimate[:3]), style=f"{'+' * signed}z.{decimals}f", unit=unit)


def measure(estimate: Estimate, is_share: bool = False, signed: bool = False) -> Measure:
    """Return an estimate as a cell of a `Table`."""
    return Measure(with_interval(estimate, is_share, signed), *estimate[:3])


def json_measure(mean: float | None, low: float | None, high: float | None, style: str) -> Measure:
    """Return a cell of a `Table` for numbers that have been through `plain_json`."""
    return Measure(MISSING if mean is None else interval_text(mean, low, high, style=style), mean, low, high)


def interval_text(value: float, low: float | None, high: float | None, *, style: str, unit: str = "") -> str:
    """Format a value and its interval as `fixed` does, all to the same decimals. A missing interval is NaN or None."""
    if low is None or high is None or math.isnan(low):
        return f"{fixed(value, style)}{unit} [{MISSING}]"
    style = _with_enough_decimals(style, value, low, high)
    return f"{value:{style}}{unit} [{low:{style}}, {high:{style}}]"


def aligned(rows: Iterable[Sequence[str]]) -> str:
    """Return rows as a plain table that is never wrapped or cut. The first column is set left, and the rest right."""
    rows = list(rows)
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    return "\n".join("  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]).rstrip() for row in rows)


def table_text(table: Table) -> str:
    return aligned([table.columns, *(list(map(cell_text, row)) for row in table.rows)])


def json_text(value: Any) -> str:
    return json.dumps(plain_json(value), allow_nan=False)


def plain_json(value: Any) -> Any:
    """Return the value as strict JSON can hold it: a named tuple becomes a dict, and NaN becomes None."""
    if hasattr(value, "_asdict"):
        value = value._asdict()
    if isinstance(value, dict):
        return {key: plain_json(entry) for key, entry in value.items()}
    if isinstance(value, list):
        return [plain_json(entry) for entry in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
