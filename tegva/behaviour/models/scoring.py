"""Score predictions by log loss, accuracy and calibration, and match fitted regimes with the true ones."""

from itertools import count
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from tegva.behaviour.logs.log import Log
from tegva.behaviour.models.base import normalised
from tegva.errors import require
from tegva.statistics.bootstrap import SHARE, Estimate, absolute_ratio, episode_mean, resampled_totals, summarise

CALIBRATION_BINS = 10


class Scores(NamedTuple):
    """The scores of some predictions, each with an interval from resampling whole episodes."""

    log_loss: Estimate  # nats a step
    top1: Estimate
    calibration_error: Estimate  # of the top-1 confidence


def score_predictions(log: Log, probabilities: np.ndarray, rows: np.ndarray | None = None) -> Scores:
    """Score [steps, actions] probabilities on the fully seen steps, or on those of them that `rows` marks."""
    steps = np.flatnonzero(log.complete if rows is None else log.complete & rows)
    require(len(steps) > 0, "No fully seen action is left to score. Use a longer log, or skip fewer actions.")
    probabilities, episodes = probabilities[steps], log.episode_index[steps]
    taken = probabilities[np.arange(len(steps)), log.actions[steps]]
    with np.errstate(divide="ignore"):
        loss = episode_mean(-np.log(taken), episodes)
    hits = top1_hits(probabilities, log.actions[steps])
    return Scores(
        loss, episode_mean(hits, episodes, SHARE), _calibration_error(probabilities.max(axis=1), hits, episodes)
    )


def with_interval(name: str, estimate: Estimate) -> dict[str, Any]:
    """Return an estimate as the JSON entries `name` and `name_interval`, with None in place of NaN."""
    interval = None if np.isnan(estimate.low) else [estimate.low, estimate.high]
    return {name: None if np.isnan(estimate.mean) else estimate.mean, f"{name}_interval": interval}


def top1_hits(probabilities: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Return 1 where the likeliest action was taken, and else 0. Tied actions share the credit."""
    likeliest = probabilities >= probabilities.max(axis=1, keepdims=True) * (1 - 1e-9)
    return likeliest[np.arange(len(actions)), actions] / likeliest.sum(axis=1)


def regime_hits(belief: np.ndarray, log: Log, naming: np.ndarray) -> np.ndarray:
    """Return whether each step's likeliest regime is the true one, or NaN where that is unknown.

    `naming` comes from `name_regimes`.
    """
    assert log.regimes is not None
    return np.where(log.regimes >= 0, top1_hits(belief @ naming, log.regimes), np.nan)


def name_regimes(belief: np.ndarray, log: Log) -> np.ndarray:
    """Match the regimes that were fitted without labels with the true ones, as one-hot [fitted, true] rows.

    Each true regime gets a fitted one if there are enough. The other fitted ones take the name they agree with most.
    """
    assert log.regimes is not None
    truth = log.regimes[:, None] == np.arange(len(log.regime_names))
    agreement = belief.T @ truth
    names = agreement.argmax(axis=1)
    fitted, true = linear_sum_assignment(agreement - agreement.max(axis=1, keepdims=True), maximize=True)
    names[fitted] = true
    return np.eye(len(log.regime_names))[names]


def given_names(belief: np.ndarray, log: Log) -> tuple[list[str], np.ndarray]:
    """Return the label that each fitted regime agrees with, and the share of its labelled steps that have that label.

    Where regimes share a label, the largest keeps it as it is, and the others get a number after it.
    """
    assert log.regimes is not None
    labels = name_regimes(belief, log).argmax(axis=1)
    agreement = normalised(belief.T @ (log.regimes[:, None] == np.arange(len(log.regime_names))))
    names = [""] * len(labels)
    for regime in np.argsort(-belief.sum(axis=0), kind="stable"):
        label = log.regime_names[labels[regime]]
        numbered = (name for n in count(2) if (name := f"{label} ({n})") not in (*names, *log.regime_names))
        names[regime] = next(numbered) if label in names else label
    return names, agreement[np.arange(len(labels)), labels]


def _calibration_error(confidence: np.ndarray, hits: np.ndarray, episodes: np.ndarray) -> Estimate:
    """Return the mean gap between the confidence in the likeliest action and its hit rate, over bins of confidence."""
    bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
    _, episode, steps = np.unique(episodes, return_inverse=True, return_counts=True)
    gaps = np.zeros((len(steps), CALIBRATION_BINS))
    np.add.at(gaps, (episode, bins), hits - confidence)
    totals = np.column_stack([gaps, steps])
    return summarise(*absolute_ratio(totals.sum(axis=0), resampled_totals(totals)), len(steps))
