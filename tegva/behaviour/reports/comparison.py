"""Fit the named models on some episodes, and score them on others."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tegva.behaviour.logs.log import Loaded, Log
from tegva.behaviour.models.base import Model, on_one_thread
from tegva.behaviour.models.scoring import name_regimes, regime_hits, score_predictions, with_interval
from tegva.behaviour.models.selection import MODELS, Parts, best_on_validation, candidates, describe, split_episodes
from tegva.behaviour.models.settings import Settings
from tegva.behaviour.reports.text import comparison_table
from tegva.dataset.split_rule import SPLITS
from tegva.errors import require
from tegva.statistics.bootstrap import SHARE, TOO_FEW, episode_mean
from tegva.store.result_tables import Results

PIECES = 3  # a single sequence has too few test blocks to resample, so each is resampled in pieces


def compare_models(
    loaded: Loaded,
    names: Sequence[str] = (),
    *,
    skip: Sequence[str] = (),
    notify: Callable[[str], None] = lambda name: None,
    **options: Any,
) -> Results:
    """Fit models on a log's training episodes, choose their settings on val, and score them on test.

    loaded: A log as `read_log` returns it.
    names: The models, such as "hmpm" or "mmc". By default all are compared.
    skip: Actions or operations whose steps the models see, but are not scored on.
    notify: Is called with each model's name before it is fitted.
    options: Fix a setting as the command's options do: regimes, stay, fallback, ridge, lags, smoothing, search,
        fit_rule or seed.

    Return what `tegva behaviour compare --json` prints. Its `table()` has a row for each model.
    """
    settings = Settings(**options)
    names = names or [name for name in MODELS if name != "hmpm_supervised" or loaded.log.regime_names]
    # The chains come first, so that a refused exact search costs no wait.
    in_order = sorted(names, key=lambda name: list(MODELS).index(name) if name in MODELS else -1)
    unfitted = candidates(in_order, settings, loaded)
    parts = split_episodes(loaded, settings.seed)
    scored = ~np.isin(parts.test.actions, _skipped_leaves(parts.test, skip)) & parts.test.complete
    results = {}
    for name, models in unfitted.items():
        notify(name)
        model = best_on_validation(models, parts.train, parts.val)
        results[name] = {**_scores(model, parts, scored), "settings": describe(model, name)}
    comparison = {
        "episodes": {name: log.n_episodes for name, log in zip(SPLITS, parts[:3], strict=True)},
        "actions": len(loaded.log.tree),
        "scored_steps": int(scored.sum()),
        "models": results,
        "notes": [*loaded.notes, *parts.notes, *_cautions(parts, results)],
    }
    return Results(comparison, comparison_table)


def _skipped_leaves(log: Log, skip: Sequence[str]) -> list[int]:
    """Return the leaves that `skip` names. The name of an operation stands for all its actions."""
    leaves = []
    for name in skip:
        found = [index for index, leaf in enumerate(log.tree.leaves) if name in (leaf[0], log.tree.names[index])]
        operations = ", ".join(map(repr, dict.fromkeys(leaf[0] for leaf in log.tree.leaves)))
        require(bool(found), f"The log has no action {name!r} to skip. It has: {operations}.")
        leaves += found
    return leaves


@on_one_thread()
def _scores(model: Model, parts: Parts, scored: np.ndarray) -> dict[str, Any]:
    test = parts.test
    forecast = model.forecast(test)
    if parts.in_blocks:
        piece = test.positions * PIECES // np.diff(test.bounds)[test.episode_index]
        test = replace(test, episodes=test.episode_index * PIECES + piece)
    estimates = score_predictions(test, forecast.probabilities, scored)._asdict()
    if test.regime_names and forecast.after is not None and forecast.after.shape[1] > 1:
        trained = model._beliefs(parts.train, model._no_past(parts.train.n_episodes))
        assert trained is not None
        hits = regime_hits(forecast.after, test, name_regimes(trained, parts.train))
        last = parts.test.bounds[1:] - 1
        estimates["regime_accuracy"] = episode_mean(hits, test.episode_index, SHARE)
        estimates["final_regime_accuracy"] = episode_mean(hits[last], test.episode_index[last], SHARE)
    return {key: value for name, estimate in estimates.items() for key, value in with_interval(name, estimate).items()}


def _cautions(parts: Parts, results: dict[str, Any]) -> list[str]:
    notes = []
    if unseen := np.count_nonzero(parts.test.complete & ~np.isin(parts.test.actions, parts.train.actions)):
        notes.append(
            f"Test steps whose action never occurs in training: {unseen:,}. Smoothing gives their probability."
        )
    if any(scores["top1_interval"] is None for scores in results.values()):
        notes.append(TOO_FEW)
    return notes
