"""Playing by departing: take the follow-up's move unless another candidate is predicted to save more than a margin."""

import math

import numpy as np

from tegva.benchmark.sample import Sample
from tegva.errors import InputError
from tegva.vocabulary.candidates import FOLLOW_UP

MARGINS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.75, 1.0, 1.5, 2.0, 3.0, 5.0, 10.0, 20.0)  # in cost points
HOW_TO_OFFER = "--set decisions.follow_up_candidates=true"


def require_margin(margin: float) -> None:
    if isinstance(margin, bool) or not isinstance(margin, int | float | np.number) or not 0 <= margin < math.inf:
        raise InputError(f"The margin is a number of cost points, 0 or more, not {margin}.")


def with_margin(costs: np.ndarray, cand_action: np.ndarray, margin: float) -> np.ndarray:
    """Return the costs with that of `follow_up` lowered, so that a candidate must beat it by more than the margin."""
    return np.where(cand_action == FOLLOW_UP, np.nextafter(costs - margin, -np.inf), costs)


def sure_saving(sample: Sample, predicted: np.ndarray, labelled: np.ndarray, margin: float, errors: float) -> float:
    """Return what an episode's departures save under a margin, less this many standard errors over the episodes.

    `labelled` has each candidate's cost minus that of `follow_up`.
    """
    taken = sample.menus.cheapest(with_margin(predicted, sample.action, margin))
    savings = np.bincount(np.searchsorted(sample.episodes, sample.seed), -sample.menus.total(taken * labelled))
    return float(savings.mean() - errors * savings.std() / math.sqrt(len(savings)))


def best_margin(val: Sample, costs: np.ndarray) -> float:
    """Return the largest margin whose saving on the follow-up is within one standard error of the best.

    The saving is that of these predicted costs, by the belief labels. A large margin is preferred because a rule
    is asked at many more wake-ups than are labelled, and one error among them is enough to make it depart.
    """
    labelled = val.beside_follow_up(val.cost["belief"])
    savings = {margin: sure_saving(val, costs, labelled, margin, errors=0) for margin in MARGINS}
    enough = sure_saving(val, costs, labelled, max(savings, key=savings.__getitem__), errors=1)
    return max(margin for margin, saving in savings.items() if saving >= enough)
