"""Summarise what a fitted model learned: what each regime prefers, or what follows each action in a chain."""

from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tegva.behaviour.models.base import Model, normalised
from tegva.behaviour.models.markov_chains import MarkovChain, MixtureTransition
from tegva.behaviour.models.max_markov_chain import MaxMarkovChain
from tegva.behaviour.models.preference_model import HMPM
from tegva.behaviour.models.two_stage import CategoricalHMM, TwoStage
from tegva.behaviour.reports.predictions import regime_names
from tegva.errors import InputError, require
from tegva.statistics.formatting import percent, plain_json
from tegva.store.result_tables import Cell, Measure, Results, Table

COMMONEST_WINDOWS = 30
# The heading of each key that a row may have.
FACTS = {"rank": "rank", "share": "share of steps", "stay": "stays", "spell": "steps in a row", "agreement": "named by"}
Row = dict[str, Any]


def show_model(model: Model, top: int = 3) -> Results:
    """Return what a fitted model learned, as `tegva behaviour show --json` prints it.

    There is a row for each regime, hidden state or window of actions, with the probability of every next action. The
    result's `table()` names the `top` likeliest actions of each row.
    """
    require(top >= 1, f"--top is a number of actions, 1 or more, not {top}.")
    check_is_fitted(model, "tree_")
    if isinstance(model, HMPM):
        subject, (rows, notes) = "regime", _regimes(model)
    elif isinstance(model, TwoStage | CategoricalHMM):
        subject, (rows, notes) = "state", _states(model)
    else:
        subject, (rows, notes) = "after", _chain(model)
    for row in rows:
        row["preferences"] = dict(zip(model.tree_.names, row["preferences"].tolist(), strict=True))
    shown = {"model": type(model).__name__, "subject": subject, "top": top, "rows": rows, "notes": notes}
    return Results(plain_json(shown), shown_table)


def _regimes(model: HMPM) -> tuple[list[Row], list[str]]:
    """Return the rows and notes for a preference model."""
    notes = ["Preferences and chances of staying are means over each regime's share of the training steps."]
    if hasattr(model, "action_counts_"):
        counts, transitions = model.action_counts_, model.mean_transitions_
    else:  # a model saved by 0.1.0 has no counts
        context_features = model.weights_.shape[1] - 1
        if model.last_action:
            context_features -= len(model.tree_.paths) + 1
        context = np.zeros((100 * 100, context_features))
        _, counts, transitions = model.profile(model.sample(100, 100, context=context, random_state=0))
        notes = ["This model has no record of its training, so these are of its own samples with every context at 0."]
    rows = _regime_rows(model, normalised(counts), transitions)
    return [row | {"share": share} for row, share in zip(rows, normalised(counts.sum(axis=1)), strict=True)], notes


def _states(model: TwoStage | CategoricalHMM) -> tuple[list[Row], list[str]]:
    """Return the rows and notes for a hidden Markov model, alone or as a first stage."""
    if isinstance(model, CategoricalHMM):
        return _regime_rows(model, model.emissions_, model.transitions_), []
    rows = _regime_rows(model, model.chain_.emissions_, model.chain_.transitions_)
    return rows, ["These are the states of the first stage. The second adds the context and the last action."]


def _regime_rows(model: Model, preferences: np.ndarray, transitions: np.ndarray) -> list[Row]:
    rows = [
        {"name": str(name), "stay": stay, "spell": 1 / (1 - stay) if stay < 1 - 1e-12 else None, "preferences": own}
        for name, stay, own in zip(
            regime_names(model, len(preferences)), transitions.diagonal().tolist(), preferences, strict=True
        )
    ]
    for row, agreement in zip(rows, getattr(model, "label_agreement_", ()), strict=False):  # not the fallback
        row["agreement"] = float(agreement)
    return rows


def _chain(model: Model) -> tuple[list[Row], list[str]]:
    """Return the rows and notes for a model that reads only the last few actions."""
    names = [*model.tree_.names, "(start)", "(not seen)"]
    if isinstance(model, MaxMarkovChain):
        rows = [
            {"name": names[state], "rank": rank, "preferences": model.transitions_[state]}
            for rank, state in enumerate(model.ranking_, start=1)
        ]
        return rows, [f"Of the last {model.order} actions, the one that ranks first decides the next."]
    if isinstance(model, MixtureTransition):
        weights = ", ".join(map(percent, model.lag_weights_))
        rows = [{"name": name, "preferences": own} for name, own in zip(names[:-1], model.transitions_, strict=False)]
        return rows, [f"The last {model.order} actions are mixed with these weights, newest first: {weights}."]
    if isinstance(model, MarkovChain):
        shares, preferences = normalised(model.counts_.sum(axis=1)), normalised(model.counts_ + model.smoothing)
        windows = [", ".join(names[action] for action in window[::-1]) or "anything" for window in model.windows_]
        commonest = np.argsort(-shares, kind="stable")[:COMMONEST_WINDOWS]
        rows = [{"name": windows[row], "share": shares[row], "preferences": preferences[row]} for row in commonest]
        return rows, [f"The commonest {len(rows)} of {len(windows):,} windows, each with its oldest action first."]
    raise InputError("A uniform model learns nothing. Fit another, such as: --model hmpm")


def shown_table(shown: dict[str, Any]) -> Table:
    """Return the result of `show_model` as a table."""
    rows, notes = shown["rows"], list(shown["notes"])
    facts = [key for key in FACTS if any(key in row for row in rows)]
    top = min(shown["top"], len(rows[0]["preferences"]))
    if "agreement" in facts:
        notes.append("'named by' is the share of a row's labelled steps that have the label which it is named after.")

    def likeliest(row: Row) -> list[Cell]:
        ranked = sorted(row["preferences"].items(), key=lambda pair: -pair[1])[:top]
        return [cell for name, chance in ranked for cell in (name, _share(chance))]

    choices = [f"{word} {n + 1}" for n in range(top) for word in ("choice", "chance")]
    columns = [shown["subject"], *map(FACTS.__getitem__, facts), *choices]
    cells = [[row["name"], *(_fact(row, key) for key in facts), *likeliest(row)] for row in rows]
    return Table(" ".join(notes), columns, cells)


def _fact(row: Row, key: str) -> Cell:
    if key == "rank" or key not in row:
        return row.get(key)
    if key == "spell":
        return "all" if row[key] is None else round(row[key], 1)
    return _share(row[key])


def _share(share: float) -> Measure:
    return Measure(percent(share), share, None, None)
