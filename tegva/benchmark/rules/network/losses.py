"""The training targets and the loss of each head of the network, with the paper's weights."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, huber_loss

from tegva.benchmark.rules.network.model import COST_SCALE, HAZARD_BINS, Heads
from tegva.benchmark.sample import Sample

WEIGHTS = {"cost": 1.0, "centred": 1.0, "trip": 1.0, "hazard": 0.5, "resolved": 0.5, "duration": 0.2, "summary": 0.3}
OUTCOMES = ("y_trip_time", "y_trip_event", "y_horizon", "y_p_resolved", "y_duration_time", "y_duration_censored")
LEAST_LOG_DEVIATION = -3.0  # `monitor` always takes one step, and its likelihood would grow without bound


class Targets(NamedTuple):
    """The training targets, with a row for each candidate and NaN where there is nothing to learn.

    Only `cost` and `p_trip` depend on the label set.
    """

    cost: Tensor
    p_trip: Tensor
    at_risk: Tensor  # [candidates, bins]: the share of replicates that ran through a bin or tripped in it
    tripped: Tensor
    p_resolved: Tensor
    duration: Tensor  # [candidates, replicates]: ln(1 + seconds) less the nominal value
    duration_censored: Tensor
    summary: Tensor

    @classmethod
    def of(cls, sample: Sample, labels: str, summary: np.ndarray) -> Targets:
        outcomes = {name: sample.array(name) for name in OUTCOMES}
        at_risk, tripped = hazard_targets(
            outcomes["y_trip_time"] / outcomes["y_horizon"].max(), outcomes["y_trip_event"]
        )
        nominal = sample.data.vocabulary.action_columns.index("log1p_duration_median_s")
        duration = np.log1p(outcomes["y_duration_time"]) - sample.array("cand_features")[:, [nominal]]
        arrays = [sample.cost[labels], sample.p_trip[labels], at_risk, tripped, outcomes["y_p_resolved"]]
        arrays += [duration, outcomes["y_duration_censored"], summary]
        return cls(*(torch.tensor(array, dtype=torch.float32) for array in arrays))

    def take(self, rows: Tensor, device: torch.device) -> Targets:
        return Targets(*(tensor[rows].to(device) for tensor in self))


def hazard_targets(stopped: np.ndarray, trip: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return, for each candidate and bin, the shares of replicates that were at risk and that tripped.

    `stopped` is each replicate's end, as a share of the horizon. One that ended early says nothing about later bins.
    """
    bins, stop = np.arange(HAZARD_BINS), stopped[..., None] * HAZARD_BINS
    tripped = (trip[..., None] > 0) & (bins == np.clip(np.ceil(stop) - 1, 0, HAZARD_BINS - 1))
    return (tripped | (bins + 1 <= stop + 1e-9)).mean(axis=1), tripped.mean(axis=1)


def total_loss(heads: Heads, targets: Targets, candidate_counts: Tensor) -> Tensor:
    """Return the weighted sum of all heads' losses on a batch."""
    error = (heads.cost - targets.cost) / COST_SCALE
    terms = {
        "cost": huber_loss(error, torch.zeros_like(error)),
        "centred": _centred(error, candidate_counts).square().mean(),
        "trip": binary_cross_entropy_with_logits(heads.trip_logit, targets.p_trip),
        "hazard": _hazard_loss(heads.hazard_logits, targets),
        "resolved": _mean_where_known(
            binary_cross_entropy_with_logits(heads.resolved_logit, targets.p_resolved.nan_to_num(), reduction="none"),
            targets.p_resolved,
        ),
        "duration": _duration_loss(heads.duration, targets),
    }
    if heads.summary is not None:
        terms["summary"] = _mean_where_known((heads.summary - targets.summary.nan_to_num()).square(), targets.summary)
    return torch.stack([WEIGHTS[name] * term for name, term in terms.items()]).sum()


def _centred(values: Tensor, counts: Tensor) -> Tensor:
    decision = torch.repeat_interleave(counts)
    return values - (values.new_zeros(len(counts)).index_add(0, decision, values) / counts)[decision]


def _hazard_loss(logits: Tensor, targets: Targets) -> Tensor:
    """Return the negative log-likelihood of a replicate's trip time, or of its survival until it stopped."""
    hazard = targets.tripped / targets.at_risk.clamp(min=1e-9)
    return binary_cross_entropy_with_logits(logits, hazard, targets.at_risk, reduction="sum") / len(logits)


def _duration_loss(predicted: Tensor, targets: Targets) -> Tensor:
    """Return a log-normal's negative log-likelihood. An action still running at the end counts as censored."""
    mean, log_deviation = predicted[:, :1], predicted[:, 1:].clamp(min=LEAST_LOG_DEVIATION)
    z = (targets.duration.nan_to_num() - mean) / log_deviation.exp()
    loss = torch.where(targets.duration_censored > 0, -torch.special.log_ndtr(-z), z.square() / 2 + log_deviation)
    return _mean_where_known(loss, targets.duration)


def _mean_where_known(loss: Tensor, target: Tensor) -> Tensor:
    known = ~target.isnan()
    return (loss * known).sum() / known.sum().clamp(min=1)
