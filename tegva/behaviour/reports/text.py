"""The results of `compare` and `off-policy` as plain tables."""

from typing import Any

from tegva.statistics.bootstrap import TOO_FEW
from tegva.statistics.formatting import MISSING, aligned, json_measure, table_text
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
    models = _best_first(result)
    keys = [key for key in HEADINGS if any(key in scores for scores in models.values())]
    rows = [[name, *(_measure(scores, key, ".3f") for key in keys)] for name, scores in models.items()]
    caption = "Log loss is in nats a step. Intervals are 95 %, from resampling whole episodes."
    return Table(caption, ["Model", *(HEADINGS[key] for key in keys)], rows)


def _best_first(result: dict[str, Any]) -> dict[str, Any]:
    losses = {name: scores["log_loss"] for name, scores in result["models"].items()}  # None is infinite
    return {name: result["models"][name] for name in sorted(losses, key=lambda n: (losses[n] is None, losses[n] or 0))}


def comparison_text(result: dict[str, Any]) -> str:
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
    logged = result["logged"]
    lines = [
        f"Mean {result['labels']} cost of the first action, at {result['decisions']:,} decisions of "
        f"{' and '.join(result['splits'])}. Intervals are 95 %, from resampling whole episodes.",
        f"A plan of several actions counts as its first ({logged['several_actions']:,} decisions), and an empty one as "
        f"monitor(300) ({logged['empty_plan']:,}). A logged action that is no candidate has weight 0 "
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
    return "\n".join(lines)


def logged_costs_text(result: dict[str, Any]) -> str:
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
        "\nTrust an estimate only if its mean weight is near 1, and if the log holds all that bore on both action and "
        "cost. It is of one step: later steps are as logged."
    )
    return "\n".join([*lines, caution, *(f"Note: {note}" for note in result["notes"])])


def _sections(result: dict[str, Any]) -> list[tuple[str, dict[str, Any]]]:
    return [(name, value) for name, value in result.items() if isinstance(value, dict)]


def _value(value: float | None) -> str:
    return MISSING if value is None else f"{value:.2f}"


def _measure(result: dict[str, Any], key: str, style: str) -> Measure | None:
    if key not in result:
        return None
    low, high = result[f"{key}_interval"] or (None, None)
    return json_measure(result[key], low, high, style)


def _figure(result: dict[str, Any], key: str, style: str) -> str:
    return cell_text(_measure(result, key, style))
