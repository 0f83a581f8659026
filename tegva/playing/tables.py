"""The results of `play` as text for a terminal, and as a table for a paper."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from tegva.playing.outcomes import BASELINES, BEST_PLAYBOOK, IDLE, SEER
from tegva.statistics.bootstrap import Estimate
from tegva.statistics.formatting import aligned, measure
from tegva.store.result_tables import Cell, Measure, Table, cell_text
from tegva.work.progress import counted

HEADER = ("policy", "cost", "trip rate", "repaired", "minutes to repair", "actions")
GAP, MARK = "gap closed", "* reads hidden state: a reference, not a policy"
SHOWN_UNUSABLE = 5


def results_text(results: Mapping[str, Any]) -> str:
    """Return what `tegva play` prints."""
    header = (*HEADER, GAP)
    rows = [
        [*_row(results, name, score, signed=False), _gap(results, name)] for name, score in results["scores"].items()
    ]
    tables = [f"World: {results['world']}", _text(_title(results), header, rows)]
    for other in (name for name in (*BASELINES, IDLE) if name in results["scores"]):
        differences = {name: minus[other] for name, minus in results["difference"].items() if other in minus}
        rows = [_row(results, name, score, signed=True) for name, score in differences.items()]
        tables.append(_text(f"Each minus {other}, paired by seed", HEADER, rows))
    notes = [
        "Repairs are of faults and attacks, not disturbances. One that never comes counts with the whole duration.",
        f"The gap is the cost of {BEST_PLAYBOOK} less that of {SEER}. It has no share unless it is clearly above 0.",
    ]
    if results["hand_over"] is not None:
        notes.append(
            f"After {counted(results['hand_over'], 'decision')}, act_first took over from each rule and model."
        )
    return "\n\n".join([*tables, "\n".join([*notes, MARK, *_unusable(results["unusable"]), *results["notices"]])])


def _unusable(answers: list[Mapping[str, Any]]) -> Iterator[str]:
    for name, grouped in groupby(answers, itemgetter("policy")):
        own = list(grouped)
        yield f"{name} gave {counted(len(own), 'unusable answer')}; nothing was done in their place. --json lists all."
        yield from (f"  Seed {each['seed']}, step {each['step']}: {each['problem']}" for each in own[:SHOWN_UNUSABLE])


def results_table(results: Mapping[str, Any]) -> Table:
    """Return each policy's scores, its cost minus each baseline's, its share of the gap and its unusable answers."""
    rows, unusable = [], Counter(answer["policy"] for answer in results["unusable"])
    for name, score in results["scores"].items():
        minus = results["difference"][name]
        differences = [_cell(minus[other]["cost"], signed=True) if other in minus else None for other in BASELINES]
        rows.append([*_row(results, name, score, signed=False), *differences, _gap(results, name), unusable[name]])
    header = (*HEADER, *(f"cost minus {other}" for other in BASELINES), GAP, "unusable answers")
    return Table(f"{_title(results)}. World: {results['world']}. {MARK}.", header, rows)


def _gap(results: Mapping[str, Any], name: str) -> Measure:
    return _cell(results["gap_closed"][name], signed=False, is_share=True)


def _title(results: Mapping[str, Any]) -> str:
    return f"{counted(results['episodes'], 'episode')} from seed {results['first_seed']}, with 95 % intervals"


def _text(title: str, header: Sequence[str], rows: list[list[Cell]]) -> str:
    return f"{title}\n{aligned([header, *(list(map(cell_text, row)) for row in rows)])}"


def _row(results: Mapping[str, Any], name: str, score: Mapping[str, Any], signed: bool) -> list[Cell]:
    return [
        f"{name} *" if name in results["reads_hidden"] else name,
        _cell(score["cost"], signed),
        _cell(score["trip_rate"], signed, is_share=True),
        _cell(score["repaired_share"], signed, is_share=True),
        _cell(score["time_to_repair"], signed, unit=60),
        _cell(score["actions"], signed)._replace(text=f"{score['actions']['mean']:{'+' if signed else ''}.1f}"),
    ]


def _cell(estimate: Mapping[str, Any], signed: bool, is_share: bool = False, unit: float = 1) -> Measure:
    values = np.array([estimate[key] for key in Estimate._fields], float) / unit
    return measure(Estimate(*values.tolist()), is_share, signed)
