"""How the preference model moves between regimes, which the paper calls its sticky kernel.

With features x, the chance of a move from regime z to z' is proportional to exp(c [z' = z] + η[z'] · x). The
persistence c is at least 0 and favours staying. The gate η lets the features pull towards a regime, and η[0] is 0.
"""

import numpy as np

from tegva.behaviour.models.softmax_regression import Design, descend, log_softmax


def persistence(stay: float, regimes: int) -> float:
    """Return the c at which a regime lasts another step with probability `stay`, if η is 0."""
    return np.inf if stay == 1 or regimes == 1 else float(np.log(stay * (regimes - 1) / (1 - stay)))


def transitions(design: Design, persistence: float, gate: np.ndarray) -> np.ndarray:
    """Return the transition matrices as [situations, from, to]. `gate` is η as [regimes, features]."""
    if persistence == np.inf:
        return np.tile(np.eye(len(gate)), (design.shape[0], 1, 1))
    return _softmax(design, persistence, gate)[1].T


def refit(
    design: Design,
    moves: np.ndarray,
    persistence: float,
    gate: np.ndarray,
    *,
    fit_persistence: bool,
    fit_gate: bool,
    ridge: float,
    steps: int,
) -> tuple[float, np.ndarray]:
    """Return a c and an η with a lower penalised loss on the expected moves, given as [situations, from, to]."""
    counts = np.ascontiguousarray(moves.T)
    departures = counts.sum(axis=0)
    free = np.concatenate([[fit_persistence], np.zeros(gate.shape[1], bool), np.full(gate[1:].size, fit_gate)])
    if persistence == np.inf or not free.any():
        return persistence, gate
    point = np.append(persistence, gate)

    def loss(values: np.ndarray) -> tuple[float, np.ndarray]:
        point[free] = values
        log_chances, chances = _softmax(design, point[0], point[1:].reshape(gate.shape))
        excess = chances * departures - counts
        gradient = np.append(np.trace(excess).sum(), (design.T @ excess.sum(axis=1).T).T)
        return ridge * values @ values / 2 - float(np.vdot(counts, log_chances)), gradient[free] + ridge * values

    per_feature = (design * design).T @ departures.sum(axis=0)
    curvature = np.append(departures.sum(), np.tile(per_feature, len(gate))) / 20 + ridge
    lowest = np.append(0.0, np.full(gate.size, -np.inf))
    point[free] = descend(loss, point[free], curvature[free], steps, lowest[free])
    return float(point[0]), point[1:].reshape(gate.shape)


def _softmax(design: Design, persistence: float, gate: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return log probabilities and probabilities as [to, from, situations]."""
    pull = np.ascontiguousarray((design @ gate.T).T)
    return log_softmax(pull[:, None, :] + persistence * np.eye(len(gate))[:, :, None])
