"""Format the results of `compare` and `off-policy` as text."""

import math
from typing import Any

from tegva.statistics.bootstrap import TOO_FEW
from tegva.statistics.formatting import MISSING, aligned, fixed, json_measure, table_text
from tegva.store.result_tables import Measure, Table, cell_text

HEADINGS = {
    "log_loss": "Log loss",
    "top1": "Top-1",
    "calibration_error": "Calibration error",
    "regime_accuracy": "Regime, per step",
    "final_regime_accuracy": "Regime, at the end",
}


def settings_text(settings: dict[str, Any]) -> str:
    return " ".join(f"{name}={value}" for name, value in settings.items())


def comparison_table(result: dict[str, Any]) -> Table:
    """Return the result of `compare_models` as a table, with the best model first."""
    models = _best_first(result)
    keys = [key for key in HEADINGS if any(key in scores for scores in models.values())]
    rows = [[name, *(_measure(scores, key, ".3f") for key in keys)] for name, scores in models.items()]
    caption = "Log loss is in nats per step. Intervals are 95 %, from resampling whole episodes."
    return Table(caption, ["Model", *(HEADINGS[key] for key in keys)], rows)


def _best_first(result: dict[str, Any]) -> dict[str, Any]:
    def loss(name: str) -> float:
        value = result["models"][name]["log_loss"]
        return math.inf if value is None else value

    return {name: result["models"][name] for name in sorted(result["models"], key=loss)}


def comparison_text(result: dict[str, Any]) -> str:
    """Return the result of `compare_models` as the command prints it."""
    models, table = _best_first(result), comparison_table(result)
    chosen = [f"  {name}: {settings_text(scores['settings'])}" for name, scores in models.items() if scores["settings"]]
    episodes = ", ".join(f"{count:,} {name}" for name, count in result["episodes"].items())
    return "\n".join(
        [
            f"{result['actions']:,} actions. Episodes: {episodes}. {result['scored_steps']:,} test steps are scored.",
            f"{table.caption}\n",
            table_text(table),
            *(["\nSettings, chosen on val unless given:", *chosen] if chosen else []),
            *(f"Note: {note}" for note in result["notes"]),
        ]
    )


def off_policy_text(result: dict[str, Any]) -> str:
    """Return the result of `estimate_off_policy`, which is of a build, as the command prints it."""
    logged = result["logged"]
    lines = [
        f"Mean {result['labels']} cost of the first action, at {result['decisions']:,} decisions of "
        f"{' and '.join(result['splits'])}. Intervals are 95 %, from resampling whole episodes.",
        f"Several actions at once count as the first ({logged['several_actions']:,} decisions), and no action as "
        f"monitor(300) ({logged['empty_plan']:,}). A logged action that is not a candidate has weight 0 "
        f"({logged['not_a_candidate']:,}).",
    ]
    for name, rule in result["rules"].items():
        rows = [["Propensities", "Estimator", "Estimate", "Exact", "Error", "Mean weight", "Effective sample"]]
        for source, estimates in _sections(rule):
            for estimator, figures in _sections(estimates):
                cells = _figure(figures, "estimate", ".2f"), _value(rule["exact"]), _figure(figures, "error", "+.2f")
                weights = f"{estimates['mean_weight']:.2f}", f"{estimates['effective_sample']:,.0f}"
                rows.append([source, estimator, *cells, *weights])
        lines += [f"\n{name}", aligned(rows)]
        if rule["unsupported"]:
            lines.append(f"Biased: at {rule['unsupported']:,} decisions the log could never hold this rule's action.")
    if any(f"[{MISSING}]" in line for line in lines):
        lines.append(f"\n{TOO_FEW} Only episodes that logged the rule's action count.")
    lines += [f"Note: {note}" for note in result["notes"]]
    return "\n".join(lines)


def table_estimates_text(result: dict[str, Any]) -> str:
    """Return the result of `estimate_from_log`, which is of a user's table, as the command prints it."""
    lines = [
        f"Mean of {result['cost']!r} at {result['steps']:,} steps of {result['episodes']:,} episodes, as logged: "
        f"{_figure(result, 'logged_mean', '.2f')}. Intervals are 95 %, from resampling whole episodes."
    ]
    for name, rule in result["rules"].items():
        ((source, estimates),) = _sections(rule)
        rows = [
            [estimator, _figure(figures, "estimate", ".2f"), _figure(figures, "difference", "+.2f")]
            for estimator, figures in _sections(estimates)
        ]
        lines += [
            f"\n{name}: logged at {rule['agreeing_steps']:,} steps. With {source} propensities, the mean weight is "
            f"{estimates['mean_weight']:.2f} and the effective sample {estimates['effective_sample']:,.0f}.",
            aligned([["Estimator", "Estimate", "Minus the logged mean"], *rows]),
        ]
    if any(f"[{MISSING}]" in line for line in lines):
        lines.append(f"\n{TOO_FEW} Only episodes that logged the rule's action count.")
    caution = (
        "\nTrust an estimate only if its mean weight is near 1, and if the log holds everything that influenced both "
        "the action and its cost. It estimates a change at one step, with the later steps as logged."
    )
    return "\n".join([*lines, caution, *(f"Note: {note}" for note in result["notes"])])


def _sections(result: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    """Return the entries of a result that are themselves dictionaries."""
    return [(name, value) for name, value in result.items() if isinstance(value, dict)]


def _value(value: float | None) -> str:
    return MISSING if value is None else fixed(value)


def _measure(result: dict[str, Any], key: str, style: str) -> Measure | None:
    if key not in result:
        return None
    low, high = result[f"{key}_interval"] or (None, None)
    return json_measure(result[key], low, high, style)


def _figure(result: dict[str, Any], key: str, style: str) -> str:
    return cell_text(_measure(result, key, style))
