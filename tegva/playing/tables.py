"""The results of `play` as text for a terminal, and as a table for a paper."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any

import numpy as np

from tegva.playing.outcomes import BASELINES, BEST_PLAYBOOK, IDLE, SEER, SHARES
from tegva.statistics.bootstrap import Estimate
from tegva.statistics.formatting import aligned, measure
from tegva.store.result_tables import Cell, Measure, Table, cell_text
from tegva.support.text import printable
from tegva.work.progress import counted

HEADER = ("policy", "cost", "trip rate", "repaired", "minutes to repair", "actions")
LEFT_AND_NEEDLESS = ("faults left open", "field jobs", "healthy with field work", "field jobs when healthy")
NO_HEALTHY = "No episode was healthy, so needless field work is unknown. --set incidents.kind.none=0.2 adds some."
GAP, MARK = "gap closed", "* reads hidden state: a reference, not a policy"
SHOWN_UNUSABLE = 5


def results_text(results: Mapping[str, Any]) -> str:
    """Return what `tegva play` prints."""
    header: Sequence[str] = (*HEADER, GAP)
    rows = [
        [*_row(results, name, score, signed=False), _gap(results, name)] for name, score in results["scores"].items()
    ]
    tables = [f"World: {results['world']}", _text(_title(results), header, rows)]
    names, terms = list(results["scores"]), _term_names(results)
    for title, columns, cells in (
        ("Cost by its terms", terms, _terms),
        ("Faults left open, and field work", LEFT_AND_NEEDLESS, _left_and_needless),
    ):
        tables.append(_text(title, ("policy", *columns), [[_label(results, n), *cells(results, n)] for n in names]))
    for other in (name for name in (*BASELINES, IDLE) if name in results["scores"]):
        differences = {name: minus[other] for name, minus in results["difference"].items() if other in minus}
        rows = [_row(results, name, score, signed=True) for name, score in differences.items()]
        tables.append(_text(f"Each minus {other}, paired by seed", HEADER, rows))
    if by := results.get("by"):
        for value, part in by["values"].items():
            rows = [[_label(results, name), *_brief(part, name)] for name in names]
            header = ("policy", "cost", f"minus {BEST_PLAYBOOK}", "trip rate", *LEFT_AND_NEEDLESS[:2])
            tables.append(_text(f"{by['field']}={value}: {counted(part['episodes'], 'episode')}", header, rows))
    has_healthy = results["scores"][SEER]["needless_share"]["mean"] is not None
    notes = [
        "Repairs are of faults and attacks, not disturbances. One that never comes counts with the whole duration.",
        f"The gap is the cost of {BEST_PLAYBOOK} less that of {SEER}. It has no share unless it is clearly above 0.",
        "A fault is left open if it is still there at the end of an episode that did not trip.",
        "A healthy episode has no incident, so field work is needless there." if has_healthy else NO_HEALTHY,
    ]
    if results["hand_over"] is not None:
        decisions = counted(results["hand_over"], "decision")
        notes.append(f"After {decisions}, {results['follow_up']} took over from each rule and model.")
    notes += [MARK, *_unusable(results["unusable"]), *results["notices"]]
    return "\n\n".join([*tables, "\n".join(map(printable, notes))])


def _unusable(answers: list[Mapping[str, Any]]) -> Iterator[str]:
    for name, grouped in groupby(answers, itemgetter("policy")):
        own = list(grouped)
        yield f"{name} gave {counted(len(own), 'unusable answer')}; nothing was done in their place. --json lists all."
        yield from (f"  Seed {each['seed']}, step {each['step']}: {each['problem']}" for each in own[:SHOWN_UNUSABLE])


def results_table(results: Mapping[str, Any]) -> Table:
    """Return a row of figures for each policy. With `by` there are more rows, for each value of that field."""
    unusable = Counter(answer["policy"] for answer in results["unusable"])

    def figures(part: Mapping[str, Any], name: str) -> list[Cell]:
        scores = _row(results, name, part["scores"][name], signed=False)
        differences = [_minus(part, name, other) for other in BASELINES]
        count = unusable[name] if part is results else None
        return [*scores, *differences, _gap(part, name), count, *_left_and_needless(part, name), *_terms(part, name)]

    header = [*HEADER, *(f"cost minus {other}" for other in BASELINES), GAP, "unusable answers", *LEFT_AND_NEEDLESS]
    header += [f"cost of {term}" for term in _term_names(results)]
    rows = [figures(results, name) for name in results["scores"]]
    if by := results.get("by"):
        header, rows = [by["field"], "episodes", *header], [["all", results["episodes"], *row] for row in rows]
        for value, part in by["values"].items():
            rows += [[value, part["episodes"], *figures(part, name)] for name in part["scores"]]
    return Table(f"{_title(results)}. World: {results['world']}. {MARK}.", header, rows)


def _gap(results: Mapping[str, Any], name: str) -> Measure:
    return _cell(results["gap_closed"][name], signed=False, is_share=True)


def _title(results: Mapping[str, Any]) -> str:
    episodes = counted(results["episodes"], "episode")
    if where := results["where"]:
        episodes = f"The {episodes} with {where['conditions']} among {where['among']:,}"
    return f"{episodes} from seed {results['first_seed']}, with 95 % intervals"


def _text(title: str, header: Sequence[str], rows: list[list[Cell]]) -> str:
    return f"{title}\n{aligned([header, *([printable(cell_text(cell)) for cell in row] for row in rows)])}"


def _label(results: Mapping[str, Any], name: str) -> str:
    return f"{name} *" if name in results["reads_hidden"] else name


def _term_names(results: Mapping[str, Any]) -> list[str]:
    return [term.replace("_", " ") for term in results["cost_terms"][SEER]]


def _terms(part: Mapping[str, Any], name: str) -> list[Cell]:
    """Return the terms of a policy's cost. Only CSV has room for their intervals."""
    return [_cell(each, False)._replace(text=f"{each['mean']:z.2f}") for each in part["cost_terms"][name].values()]


def _left_and_needless(part: Mapping[str, Any], name: str) -> list[Cell]:
    keys = ("open_fault_share", "field_work", "needless_share", "needless_field_work")
    return [_cell(part["scores"][name][key], signed=False, is_share=key in SHARES) for key in keys]


def _brief(part: Mapping[str, Any], name: str) -> list[Cell]:
    """Return the few figures that the text gives for one value of `--by`."""
    score = part["scores"][name]
    cost, trips = _cell(score["cost"], signed=False), _cell(score["trip_rate"], signed=False, is_share=True)
    return [cost, _minus(part, name, BEST_PLAYBOOK), trips, *_left_and_needless(part, name)[:2]]


def _minus(part: Mapping[str, Any], name: str, other: str) -> Cell:
    return None if name == other else _cell(part["difference"][name][other]["cost"], signed=True)


def _row(results: Mapping[str, Any], name: str, score: Mapping[str, Any], signed: bool) -> list[Cell]:
    return [
        _label(results, name),
        _cell(score["cost"], signed),
        _cell(score["trip_rate"], signed, is_share=True),
        _cell(score["repaired_share"], signed, is_share=True),
        _cell(score["time_to_repair"], signed, unit=60),
        _cell(score["actions"], signed)._replace(text=f"{score['actions']['mean']:{'+' if signed else ''}.1f}"),
    ]


def _cell(estimate: Mapping[str, Any], signed: bool, is_share: bool = False, unit: float = 1) -> Measure:
    values = np.array([estimate[key] for key in Estimate._fields], float) / unit
    return measure(Estimate(*values.tolist()), is_share, signed)
