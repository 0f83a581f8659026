"""Filtering, smoothing and the Baum-Welch loop, for any model with a hidden regime."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np

from tegva.behaviour.logs.log import Log
from tegva.behaviour.models.base import Past
from tegva.errors import require

Parameters = TypeVar("Parameters")


class Dynamics(NamedTuple):
    """How the hidden regime starts, and how it moves from step to step."""

    start: np.ndarray  # [regimes]
    transitions: np.ndarray  # [matrices, from, to]
    which: np.ndarray  # per step, the matrix that leads into it


class Filtered(NamedTuple):
    """The result of the forward pass over a log."""

    before: np.ndarray  # [steps, regimes], the belief before each step
    after: np.ndarray  # the belief once the step is seen
    probability: np.ndarray  # of each step's observation

    @property
    def log_likelihood(self) -> float:
        return float(np.log(self.probability).sum())


def run_filter(log: Log, likelihood: np.ndarray, dynamics: Dynamics, past: Past | None = None) -> Filtered:
    """Run the forward pass, given each step's likelihood under each regime. `past` continues earlier episodes."""
    # numba takes a second to load, and the chains do not need it.
    from tegva.behaviour.models.forward_backward import forward

    if past is None or past.belief is None:
        start = np.tile(dynamics.start, (log.n_episodes, 1))
    else:
        start = np.einsum("ez,ezk->ek", past.belief, dynamics.transitions[dynamics.which[log.bounds[:-1]]])
    transitions = np.ascontiguousarray(dynamics.transitions)
    filtered = Filtered(np.zeros(likelihood.shape), np.zeros(likelihood.shape), np.zeros(len(log)))
    forward(np.ascontiguousarray(likelihood), transitions, dynamics.which, start, log.bounds, *filtered)
    return filtered


def smooth(log: Log, filtered: Filtered, dynamics: Dynamics) -> tuple[np.ndarray, np.ndarray]:
    """Return the beliefs given the whole episode, and the expected moves between regimes as [matrices, from, to]."""
    from tegva.behaviour.models.forward_backward import backward

    arriving = np.ascontiguousarray(dynamics.transitions.transpose(0, 2, 1))
    smoothed, moves = np.zeros(filtered.before.shape), np.zeros(arriving.shape)
    backward(filtered.before, filtered.after, arriving, dynamics.which, log.bounds, smoothed, moves)
    return smoothed, moves.transpose(0, 2, 1)


def per_likelihood(smoothed: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """Divide the smoothed beliefs by the likelihoods.

    The result, times the probability of one explanation of a step's observation, is that explanation's expected count.
    """
    return smoothed / np.maximum(likelihood, np.finfo(float).tiny)


def best_em_run(
    run_em: Callable[[], Iterator[tuple[float, Parameters]]], restarts: int, max_iter: int, tol: float
) -> tuple[np.ndarray, Parameters]:
    """Run EM several times, each until its relative gain is under `tol`.

    `run_em` yields the objective and the parameters of each iteration. Return the best run's objectives and its last
    parameters.
    """
    require(min(restarts, max_iter) >= 1, "`n_init` and `max_iter` must be 1 or more.")
    runs = []
    for _ in range(restarts):
        history: list[float] = []
        for objective, parameters in islice(run_em(), max_iter + 1):  # noqa: B007
            history.append(objective)
            if len(history) > 1 and objective - history[-2] < tol * abs(objective):
                break
        runs.append((np.array(history), parameters))
    return max(runs, key=lambda run: run[0][-1])
