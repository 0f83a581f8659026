"""The three off-policy estimators: inverse propensity, self-normalised and doubly robust."""

from typing import Any

import numpy as np

from tegva.behaviour.models.scoring import with_interval
from tegva.statistics.bootstrap import resampled_totals, summarise

ESTIMATORS = ("inverse_propensity", "self_normalised", "doubly_robust")
FOLDS = 2  # each half of the episodes is weighted by models fitted on the other


def weighted_estimates(
    episode: np.ndarray,
    defined: np.ndarray,
    reference: np.ndarray,
    weight: np.ndarray,
    observed: np.ndarray,
    expected: np.ndarray,
    direct: np.ndarray,
    against: str = "error",
) -> dict[str, Any]:
    """Return each estimator's value for a rule, and its paired difference from the mean of `reference`.

    Every array has one entry per decision.

    episode: The decision's episode, numbered from 0. Intervals resample whole episodes.
    defined: Whether the decision counts.
    weight: The rule's probability of the logged action, divided by that action's propensity.
    observed, expected: The true and the predicted cost of the logged action.
    direct: The predicted cost of the rule's action.
    against: The key under which the difference is returned.
    """
    terms = defined, reference, weight, weight * observed, direct + weight * (observed - expected)
    totals = np.column_stack([np.bincount(episode, term) for term in terms])
    (truth, *values), (truths, *resampled) = _means(totals.sum(axis=0)), _means(resampled_totals(totals).T)
    result: dict[str, Any] = {
        "mean_weight": float(weight.sum() / max(defined.sum(), 1)),
        "effective_sample": float(weight.sum() ** 2 / ((weight**2).sum() or 1)),
    }
    weighted = np.count_nonzero(totals[:, 2])  # an episode that never logged the rule's action says nothing of it
    for estimator, value, draws in zip(ESTIMATORS, values, resampled, strict=True):
        difference = with_interval(against, summarise(value - truth, draws - truths, weighted))
        result[estimator] = with_interval("estimate", summarise(value, draws, weighted)) | difference
    return result


def _means(totals: np.ndarray) -> tuple[Any, ...]:
    """Return the mean of the reference, and then the value of each of the ESTIMATORS."""
    decisions, exact, weight, weighted, corrected = totals
    with np.errstate(divide="ignore", invalid="ignore"):
        return exact / decisions, weighted / decisions, weighted / weight, corrected / decisions
