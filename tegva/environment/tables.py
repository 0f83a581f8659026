"""The results of `play` as tables."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tegva.environment.players import ORACLES
from tegva.pipeline.progress import counted
from tegva.statistics.bootstrap import Estimate
from tegva.statistics.formatting import aligned, measure
from tegva.tabular import Cell, Measure, Table, cell_text
from tegva.vocabulary import MODES

HEADER = ("policy", "cost", "trip rate", "repaired", "minutes to repair", "actions")


def results_text(results: Mapping[str, Any]) -> str:
    tables = [_table(_title(results), results["scores"], signed=False)]
    for mode in MODES:
        differences = {name: minus[mode] for name, minus in results["difference"].items() if mode in minus}
        tables.append(_table(f"Each minus {mode}, paired by seed", differences, signed=True))
    notes = ["Repairs are of faults, not disturbances. One that never comes counts with the whole duration."]
    if results["hand_over"] is not None:
        notes.append(
            f"After {counted(results['hand_over'], 'decision')}, act_first took over from each rule and model."
        )
    if ORACLES.keys() & results["scores"].keys():
        notes.append("* reads hidden state: a reference, not a policy")
    return "\n\n".join([*tables, "\n".join([*notes, *results["notices"]])])


def results_table(results: Mapping[str, Any]) -> Table:
    """Each policy's scores, and its cost minus that of each playbook."""
    rows = []
    for name, score in results["scores"].items():
        minus = results["difference"][name]
        differences = [_cell(minus[mode]["cost"], signed=True) if mode in minus else None for mode in MODES]
        rows.append([*_row(name, score, signed=False), *differences])
    return Table(f"{_title(results)}.", (*HEADER, *(f"cost minus {mode}" for mode in MODES)), rows)


def _title(results: Mapping[str, Any]) -> str:
    return f"{counted(results['episodes'], 'episode')} from seed {results['first_seed']}, with 95 % intervals"


def _table(title: str, scores: Mapping[str, Any], signed: bool) -> str:
    rows = [list(map(cell_text, _row(name, score, signed))) for name, score in scores.items()]
    return f"{title}\n{aligned([HEADER, *rows])}"


def _row(name: str, score: Mapping[str, Any], signed: bool) -> list[Cell]:
    return [
        name + " *" * (name in ORACLES),
        _cell(score["cost"], signed),
        _cell(score["trip_rate"], signed, is_share=True),
        _cell(score["repaired_share"], signed, is_share=True),
        _cell(score["time_to_repair"], signed, unit=60),
        _cell(score["actions"], signed)._replace(text=f"{score['actions']['mean']:{'+' if signed else ''}.1f}"),
    ]


def _cell(estimate: Mapping[str, Any], signed: bool, is_share: bool = False, unit: float = 1) -> Measure:
    values = np.array([estimate[key] for key in Estimate._fields], float) / unit
    return measure(Estimate(*values.tolist()), is_share, signed)
