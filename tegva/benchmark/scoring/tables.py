"""Formats the results of `evaluate` as tables, for a terminal or a file."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from tegva.benchmark.scoring.comparisons import BELIEF_TRAINED, HINDSIGHT_TRAINED
from tegva.benchmark.scoring.metrics import LABEL_SETS
from tegva.statistics.formatting import MISSING, aligned, fixed, interval_text
from tegva.store.result_tables import Cell, Measure, Table

Results = Mapping[str, Any]
ROLES = ("fixed", "learned", "own", "reference")
NONE = "-"
NEGLIGIBLE = 1e-5  # Less is printed as zero. A world with hardly any posterior weight leaves such traces in a label.
NOISE = "noise: about this much of the regret is the labels' own noise, which the best possible rule would have too"
REFERENCE = "* reads labels or hidden fields: a reference, not a policy"


def results_text(results: Results) -> str:
    """Return all the tables and notices as text for a terminal."""
    parts = [_title(results)]
    parts += [f"{title}\n{aligned([columns, *rows])}" for title, columns, rows in _tables(results)]
    notes = [NOISE, REFERENCE, *results["notices"]]
    return "\n\n".join([*parts, "\n".join(notes)])


def results_table(results: Results) -> Table:
    """Return each rule's regret, and its paired difference from the user's last model or `gbm_belief_trained`."""
    rules, compared, by = rules_in_order(results), list(results["difference"])[-1:], results.get("by")

    def cells(name: str, source: Results, subset: str) -> list[Cell]:
        estimates = [(source["regret"][name][labels], "") for labels in LABEL_SETS]
        estimates += [(source["difference"][first].get(name, {}).get("belief"), "+") for first in compared]
        return [each and _measure(each[subset], sign) for each, sign in estimates]

    columns = ["rule", "belief regret", "hindsight regret", *(f"{name} minus rule, belief" for name in compared)]
    rows = [[label, *cells(name, results, "all")] for name, label in rules.items()]
    if by:
        columns, rows = [by["field"], *columns], [["all", *row] for row in rows]
        values = by["regret"]["random"]["belief"]
        rows += [[value, label, *cells(name, by, value)] for value in values for name, label in rules.items()]
    return Table(" ".join([_title(results), f"{REFERENCE}.", *results["notices"]]), columns, rows)


def _title(results: Results) -> str:
    return f"{results['dataset']}, {heading(results)}. Costs in points, with 95 % intervals over episodes."


def heading(results: Results) -> str:
    """Return a phrase that names the split and its size."""
    split = "all splits" if results["split"] == "all" else f"{results['split']} split"
    return f"{split}: {results['decisions']:,} decisions of {results['episodes']:,} episodes"


def rules_in_order(results: Results) -> dict[str, str]:
    """Return each rule's label by its name, ordered by role. A reference's label ends in an asterisk."""
    roles = {name: about["role"] for name, about in results["rules"].items()}
    names = sorted(roles, key=lambda name: ROLES.index(roles[name]))
    return {name: f"{name} *" if roles[name] == "reference" else name for name in names}


def _tables(results: Results) -> Iterator[tuple[str, Sequence[str], Iterable[Sequence[str]]]]:
    """Yield the title, header and rows of each table."""
    rules = rules_in_order(results)
    yield (
        "Regret",
        ("rule", "belief labels", "family", "within", "noise", "hindsight labels"),
        ([label, *_regrets(results["regret"][name], results["noise"].get(name))] for name, label in rules.items()),
    )
    subsets = results["regret"]["random"]["belief"]
    shown = [name for name in subsets if name != "all" and ("backup" not in name or "no_backup" in subsets)]
    if shown:
        yield (
            "Regret by subset, belief labels",
            ("rule", *(f"{name.replace('ambiguous_', 'ambig.,_').replace('_', ' ')}" for name in shown)),
            [
                ["(decisions)", *(f"{subsets[name]['decisions']:,}" for name in shown)],
                *(
                    [label, *(_number(results["regret"][name]["belief"][subset]["mean"]) for subset in shown)]
                    for name, label in rules.items()
                ),
            ],
        )
    if by := results.get("by"):
        regrets = {label: by["regret"][name]["belief"] for name, label in rules.items()}
        yield (
            f"Regret by {by['field']}, belief labels",
            ("rule", *regrets["random"]),
            [
                ["(decisions)", *(f"{each['decisions']:,}" for each in regrets["random"].values())],
                *([label, *map(_interval, by_value.values())] for label, by_value in regrets.items()),
            ],
        )
    yield (
        "Gather or act, belief labels",
        ("rule", "gathers", "accuracy", "costly gathers", "gap rank", "act ranking", "high-stakes trips"),
        ([label, *_diagnostics(results["gather"][name]["belief"])] for name, label in rules.items()),
    )
    for name, others in results["difference"].items():
        yield (
            f"Regret of {name} minus that of each rule, paired",
            ("rule", "belief labels", "p", "hindsight labels", "p"),
            ([label, *_tests(others[other])] for other, label in rules.items() if other != name),
        )
    yield from _comparisons(results["comparisons"], shown)
    if results["sensitivity"]:
        yield (
            f"{BELIEF_TRAINED} on a misspecified posterior, minus {HINDSIGHT_TRAINED}",
            ("T", "shift", "belief labels", "p", "hindsight labels", "p"),
            ([cell["temperature"], f"{cell['shift']:+g}", *_tests(cell)] for cell in results["sensitivity"]),
        )


def _comparisons(rows: Sequence[Results], subsets: list[str]) -> Iterator[tuple[str, Sequence[str], list[list[str]]]]:
    tables: dict[str, list[list[str]]] = {}
    for row in rows:
        if row["subset"] == "all" or (row["experiment"] == "E1" and row["subset"] in subsets):
            cells = [row["subset"], row["labels"], _interval(row, "+"), _p(row["p"]), _p(row["holm_p"])]
            tables.setdefault(f"{row['experiment']}: {row['rule']} minus {row['minus']}", []).append(cells)
    for title, cells_by_row in tables.items():
        yield title, ("subset", "labels", "difference", "p", "Holm p"), cells_by_row


def _regrets(regret: Results, noise: Results | None) -> list[str]:
    belief = regret["belief"]["all"]
    parts = [_number(belief[part]["mean"]) for part in ("family", "within_family")]
    return [
        _interval(belief),
        *parts,
        _number(noise["belief"]["all"] if noise else None),
        _interval(regret["hindsight"]["all"]),
    ]


def _diagnostics(gather: Results) -> list[str]:
    shares = [gather[name]["mean"] for name in ("gather_rate", "accuracy", "costly_gather_share")]
    figures = [*shares, gather.get("gap_spearman"), gather.get("act_ranking"), gather["high_stakes_p_trip"]["mean"]]
    return [_number(figure) for figure in figures]


def _tests(by_labels: Results) -> list[str]:
    estimates = [by_labels[labels]["all"] for labels in ("belief", "hindsight")]
    return [cell for estimate in estimates for cell in (_interval(estimate, "+"), _p(estimate["p"]))]


def _number(value: float | None) -> str:
    return NONE if value is None else fixed(_unless_negligible(value))


def _interval(estimate: Results, sign: str = "") -> str:
    if estimate["mean"] is None:
        return NONE
    return interval_text(*(_unless_negligible(estimate[key]) for key in ("mean", "low", "high")), style=f"{sign}.2f")


def _measure(estimate: Results, sign: str) -> Measure:
    text = MISSING if estimate["mean"] is None else _interval(estimate, sign)
    return Measure(text, estimate["mean"], estimate["low"], estimate["high"])


def _unless_negligible(value: Any) -> Any:
    return 0.0 if value is not None and abs(value) < NEGLIGIBLE else value


def _p(value: float | None) -> str:
    return NONE if value is None else "<0.001" if value < 0.001 else f"{value:.3f}"
