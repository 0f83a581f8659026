"""The forward and backward passes of a hidden Markov model, compiled.

Step t is entered through `transitions[which[t]]`, and episode e is rows `bounds[e]` to `bounds[e + 1]`.
"""

import numpy as np

from tegva.jit import entry_point

FAINTEST_BELIEF = 1e-150  # a regime that underflowed to zero could never return if regimes do not switch


@entry_point
def forward(
    likelihood: np.ndarray,
    transitions: np.ndarray,
    which: np.ndarray,
    start: np.ndarray,
    bounds: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
    probability: np.ndarray,
) -> None:
    """Fill `before` and `after` with the beliefs around each step, and `probability` with the step's probability.

    All three must come as zeros. A step that is impossible changes no belief.
    """
    regimes = likelihood.shape[1]
    for episode in range(len(bounds) - 1):
        for step in range(bounds[episode], bounds[episode + 1]):
            belief = before[step]
            if step == bounds[episode]:
                for regime in range(regimes):
                    belief[regime] = start[episode, regime]
            else:
                for source in range(regimes):
                    weight, row = after[step - 1, source], transitions[which[step], source]
                    for regime in range(regimes):
                        belief[regime] += weight * row[regime]
            total = 0.0
            for regime in range(regimes):
                total += belief[regime] * likelihood[step, regime]
            probability[step] = total
            for regime in range(regimes):
                updated = belief[regime] * likelihood[step, regime] / total if total > 0 else belief[regime]
                after[step, regime] = max(updated, FAINTEST_BELIEF) if updated > 0 else 0.0


@entry_point
def backward(
    before: np.ndarray,
    after: np.ndarray,
    arriving: np.ndarray,
    which: np.ndarray,
    bounds: np.ndarray,
    smoothed: np.ndarray,
    moves: np.ndarray,
) -> None:
    """Fill `smoothed` with the smoothed beliefs, and `moves` with the expected moves under each matrix.

    Both must come as zeros. `arriving` holds the transition matrices. It and `moves` are transposed, as [matrix, to,
    from], so that the inner loop runs along memory.
    """
    regimes = before.shape[1]
    for episode in range(len(bounds) - 1):
        last = bounds[episode + 1] - 1
        for regime in range(regimes):
            smoothed[last, regime] = after[last, regime]
        for step in range(last, bounds[episode], -1):
            filtered, earlier = after[step - 1], smoothed[step - 1]
            for regime in range(regimes):
                if before[step, regime] > 0:
                    revision = smoothed[step, regime] / before[step, regime]
                    row, moved = arriving[which[step], regime], moves[which[step], regime]
                    for source in range(regimes):
                        share = filtered[source] * row[source] * revision
                        moved[source] += share
                        earlier[source] += share
