"""Playing by departing: take the follow-up's move unless another candidate is predicted to save more than a margin."""

import math

import numpy as np

from tegva.benchmark.sample import Sample
from tegva.errors import InputError
from tegva.vocabulary.candidates import FOLLOW_UP

MARGINS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 20.0)  # in cost points
NEVER_DEPARTS = 1e12  # a margin beyond any cost, which JSON can still hold
# A saving is sure if it exceeds this many standard errors, and also this many losses as large as the largest label.
# What happens in none of n episodes may, at 95 % confidence, still happen in 3 of n.
STANDARD_ERRORS, UNSEEN_LOSSES = 2, 3
HOW_TO_OFFER = "--set decisions.follow_up_candidates=true"


def require_margin(margin: float) -> None:
    if isinstance(margin, bool) or not isinstance(margin, int | float | np.number) or not 0 <= margin < math.inf:
        raise InputError(f"The margin is a number of cost points, 0 or more, not {margin}.")


def with_margin(costs: np.ndarray, cand_action: np.ndarray, margin: float) -> np.ndarray:
    """Return the costs with that of `follow_up` lowered, so that a candidate must beat it by more than the margin."""
    return np.where(cand_action == FOLLOW_UP, np.nextafter(costs - margin, -np.inf), costs)


def up_to_first_departure(sample: Sample, predicted: np.ndarray, margin: float) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the candidates that a rule meets, and of the departures that it takes among them.

    In each episode it meets the decisions up to its first departure. The later ones were labelled in a history that
    lacks this departure, so they would count the same saving again.
    """
    menus = sample.menus
    departs = (menus.cheapest(with_margin(predicted, sample.action, margin)) == 1) & (sample.action != FOLLOW_UP)
    episode, first_step = np.searchsorted(sample.episodes, sample.seed), np.full(len(sample.episodes), np.inf)
    np.minimum.at(first_step, episode, np.where(menus.any(departs), sample.step, np.inf))
    met = (sample.step <= first_step[episode])[menus.decision]
    return met, met & departs


def _savings(sample: Sample, predicted: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Return what each first departure saves, as [MARGINS, episodes]. `labelled` has the costs beside `follow_up`."""
    episode = np.searchsorted(sample.episodes, sample.seed)
    taken = (up_to_first_departure(sample, predicted, margin)[1] for margin in MARGINS)
    return np.array([np.bincount(episode, -sample.menus.total(each * labelled)) for each in taken])


def _error_of_mean(savings: np.ndarray) -> np.ndarray:
    return savings.std(axis=1) / math.sqrt(savings.shape[1])


def surely_saves(sample: Sample, predicted: np.ndarray, costs: np.ndarray) -> bool:
    """Return whether departing by these predictions saves beyond doubt under some margin, if `costs` are the labels.

    The predictions must not have been fitted on this sample's episodes. A standard error is not enough, since it
    knows nothing of a rare loss that the sample happens to lack. So the saving must also outweigh some such losses.
    """
    savings = _savings(sample, predicted, sample.beside_follow_up(costs))
    unseen = UNSEEN_LOSSES * np.abs(costs).max() / len(sample.episodes)
    return bool(np.any(savings.mean(axis=1) > STANDARD_ERRORS * _error_of_mean(savings) + unseen))


def best_margin(val: Sample, costs: np.ndarray) -> float:
    """Return the largest margin whose saving falls short of the best by at most the standard error of the shortfall.

    The saving is that of these predicted costs, by the belief labels. A large margin is preferred because a rule
    is asked at many more wake-ups than are labelled, and one error among them is enough to make it depart.
    """
    savings = _savings(val, costs, val.beside_follow_up(val.cost["belief"]))
    shortfalls = savings[savings.mean(axis=1).argmax()] - savings
    return MARGINS[np.flatnonzero(shortfalls.mean(axis=1) <= _error_of_mean(shortfalls))[-1]]


def safe_margin(val: Sample, costs: np.ndarray) -> float:
    """Return the `best_margin` if departing by these predicted costs surely saves, and otherwise NEVER_DEPARTS."""
    return best_margin(val, costs) if surely_saves(val, costs, val.cost["belief"]) else NEVER_DEPARTS
