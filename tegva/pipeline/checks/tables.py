"""Check the Parquet tables against the parts, row for row."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.labels import candidate_leads
from tegva.pipeline.checks.evidence import Arrays
from tegva.pipeline.checks.findings import Failure, Findings, at_row, differs
from tegva.pipeline.checks.labels import Expected, disagrees, mismatch
from tegva.store.parts import Tables
from tegva.vocabulary.clock import STEP_SECONDS

_ROWS_AT_ONCE = 512  # so many stay in the CPU's cache while they are compared
_ACTION_PARTS = {
    "tool": np.array([v.TOOLS[action.tool] for action in v.ACTIONS], object),
    "family": np.array([v.FAMILIES[v.TOOL_FAMILY[action.tool]] for action in v.ACTIONS], object),
    "target": np.array([v.TARGETS[action.target] for action in v.ACTIONS], object),
}


def table_differences(found: Tables, expected: Tables) -> Iterator[Failure]:
    """Yield the first differing row of each table in `found`. Later rows may differ only by being shifted."""
    decisions = expected["decisions"]
    for name, rows in found.items():
        wanted = expected[name]
        if rows.dtype == wanted.dtype and _same_bytes(rows, wanted):  # the usual case, found quickly
            continue
        shared = min(len(rows), len(wanted))
        wrong = {field: differs(rows[field][:shared], wanted[field][:shared]) for field in wanted.dtype.names or ()}
        if first := {field: int(flags.argmax()) for field, flags in wrong.items() if flags.any()}:
            field = min(first, key=first.__getitem__)
            yield mismatch(decisions, wanted, f"{name}.{field}", rows[field], wanted[field], first[field])
        elif len(rows) < len(wanted):
            yield at_row(decisions, wanted[shared], f"its row of {name} is missing")
        elif len(rows) > len(wanted):
            yield at_row(decisions, rows[shared], f"its row of {name} should not be there")


def _same_bytes(one: np.ndarray, other: np.ndarray) -> bool:
    pieces = (slice(start, start + _ROWS_AT_ONCE) for start in range(0, len(one), _ROWS_AT_ONCE))
    return len(one) == len(other) and all(one[some].tobytes() == other[some].tobytes() for some in pieces)


def check_added_columns(
    findings: Findings, split: str, rows: Tables, added: dict[str, Arrays], expected: Expected | None
) -> None:
    """Check the columns that the tables add to the raw ones. With no `expected`, labels are not checked."""
    for name, table in rows.items():
        known = _plain_columns(split, table, candidate_leads(rows) if name == "candidates" else None)
        if expected:
            known |= expected.by_candidate if name == "candidates" else {}
            known |= {"posterior": expected.by_decision["dec_posterior"], "cost": expected.rollout_costs}
        for column, found in added[name].items():
            if expected or column in known:
                values = known[column]
                wrong = disagrees(column, found, values, expected)
                describe = partial(mismatch, rows["decisions"], table, f"{name}.{column}", found, values)
                findings.fail_where("tables", wrong, describe)


def _plain_columns(split: str, table: np.ndarray, leads: np.ndarray | None) -> Arrays:
    """Return the added columns that follow from a table's own rows and its split. `leads` are the candidates'."""
    fields = table.dtype.names or ()
    columns = {"split": np.full(len(table), split, object)}
    if "step" in fields:
        columns["time"] = table["step"] * STEP_SECONDS
    if "action" in fields and "replicate" not in fields:
        actions = table["action"] if leads is None else leads
        columns |= {part: names[actions] for part, names in _ACTION_PARTS.items()}
    return columns
