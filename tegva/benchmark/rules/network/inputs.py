"""Turns decisions into the network's input tensors, and takes batches of them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.features.items import Items
from tegva.benchmark.rules.network import Variant
from tegva.dataset.scaler import Scaler
from tegva.vocabulary import Vocabulary

LONGEST_SPAN = 3600.0
TIME_FEATURES = 9
CLIP = 10.0


class Inputs(NamedTuple):
    """The network's input. Items and candidates are flat lists, in the order of their decisions."""

    item_counts: Tensor  # [decisions]
    source: Tensor  # [items]
    payload: Tensor
    times: Tensor
    candidate_counts: Tensor  # [decisions]
    descriptor: Tensor  # [candidates, columns]

    def take(self, decisions: Tensor) -> Inputs:
        """Return the inputs of the decisions with these indices."""
        items = rows_of(decisions, self.item_counts)
        return Inputs(
            self.item_counts[decisions],
            self.source[items],
            self.payload[items],
            self.times[items],
            self.candidate_counts[decisions],
            self.descriptor[rows_of(decisions, self.candidate_counts)],
        )

    def to(self, device: torch.device) -> Inputs:
        return Inputs(*(tensor.to(device) for tensor in self))

    @classmethod
    def join(cls, blocks: Sequence[Inputs]) -> Inputs:
        return cls(*(torch.cat(tensors) for tensors in zip(*blocks, strict=True)))


def rows_of(decisions: Tensor, counts: Tensor) -> Tensor:
    """Return the rows of these decisions in a flat list that holds `counts` rows for each decision."""
    taken = counts[decisions]
    return torch.arange(int(taken.sum())) + (counts.cumsum(0)[decisions] - taken.cumsum(0)).repeat_interleave(taken)


class Standardiser(NamedTuple):
    """Standardises the evidence summary for a network, by its mean and deviation over the training candidates."""

    mean: np.ndarray  # NaN for a column that was always missing, and so stays missing
    deviation: np.ndarray
    flagged: np.ndarray  # columns that get an indicator of missingness

    @classmethod
    def fit(cls, summary: np.ndarray) -> Standardiser:
        known = np.ma.masked_invalid(summary.astype(float))
        deviation = known.std(axis=0).filled(0.0)
        flagged = np.isnan(summary).any(axis=0)
        return cls(known.mean(axis=0).filled(np.nan), np.where(deviation > 1e-6, deviation, 1.0), flagged)

    def standardise(self, summary: np.ndarray) -> np.ndarray:
        return np.clip((summary - self.mean) / self.deviation, -CLIP, CLIP).astype(np.float32)

    def columns(self, summary: np.ndarray) -> np.ndarray:
        """Return the standardised summary with 0 for NaN, followed by the indicators of missing values."""
        values = self.standardise(summary)
        return np.hstack([np.nan_to_num(values), np.isnan(values[:, self.flagged])])


def source_shapes(vocabulary: Vocabulary) -> list[tuple[int, int]]:
    """Return each source's payload width and kind. The last entry is for the blank item."""
    return [*zip(vocabulary.payload_dim, vocabulary.source_kind, strict=True), (1, len(vocabulary.kinds))]


def encode(decisions: Decisions, variant: Variant, scaler: Scaler, standardiser: Standardiser, modes: bool) -> Inputs:
    """Return the input that one variant of the network gets for these decisions.

    Every decision starts with a blank item from a source of its own, so that attention always has something to read.
    With `modes`, each candidate also has the columns of its operating mode.
    """
    items = decisions.items if variant.reads_items else decisions.items.take(slice(0))
    counts = np.bincount(items.decision, minlength=len(decisions))
    starts = np.cumsum(counts) - counts
    descriptor = decisions.cand_features
    if variant.reads_summary:
        descriptor = np.hstack([descriptor, standardiser.columns(decisions.summary(scaler))])
    if modes:
        table, rows = decisions.mode_columns
        descriptor = np.hstack([descriptor, table[rows]])
    return Inputs(
        torch.tensor(counts + 1),
        torch.tensor(np.insert(items.source, starts, len(decisions.vocabulary.sources)), dtype=torch.int64),
        torch.tensor(np.insert(decisions.scaled(items, scaler), starts, 0, axis=0), dtype=torch.float32),
        torch.tensor(np.insert(_time_features(items, decisions.time), starts, 0, axis=0), dtype=torch.float32),
        torch.tensor(decisions.menus.sizes),
        torch.tensor(descriptor, dtype=torch.float32),
    )


def _time_features(items: Items, decision_time: np.ndarray) -> np.ndarray:
    """Return the time features of each item.

    They are its age, time since arrival, validity left and duration, each on a linear and a logarithmic scale, and
    whether it never expires.
    """
    now = decision_time[items.decision]
    spans = [now - items.event_time, now - items.arrival_time, items.valid_until - now]
    seconds = np.column_stack([*spans, items.event_time - items.event_start]).clip(0, LONGEST_SPAN)
    logarithm = np.log1p(seconds) / np.log1p(LONGEST_SPAN)
    return np.column_stack([2 * seconds / LONGEST_SPAN, 2 * logarithm - 1, np.isinf(items.valid_until)])
