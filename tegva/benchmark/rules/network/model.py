"""The network: it encodes a decision's items once, then answers one isolated query for each candidate.

Items and candidates stay packed in flat lists, and are padded only for attention, which saves half the work on a CPU.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

from tegva.benchmark.features.paper_summary import SUMMARY_COLUMNS
from tegva.benchmark.rules.network.inputs import TIME_FEATURES, Inputs, source_shapes
from tegva.vocabulary import PUBLISHED, Vocabulary

WIDTH = 128
HEADS = 4
FEED_FORWARD = 256
ENCODER_LAYERS = 2
BRANCH_LAYERS = 2
POOLED_TOKENS = 4
DROPOUT = 0.1
HAZARD_BINS = 12
COST_SCALE = 10.0


class Heads(NamedTuple):
    """The network's predictions, with a row for each candidate."""

    cost: Tensor
    trip_logit: Tensor
    hazard_logits: Tensor  # of a trip in each twelfth of the horizon, given none before
    resolved_logit: Tensor
    duration: Tensor  # the mean and the log deviation of ln(1 + seconds), about the action's nominal duration
    summary: Tensor | None


class Packing:
    """Converts between a flat list of rows and a padded tensor of [decisions, longest, ...]."""

    def __init__(self, counts: Tensor) -> None:
        self.mask = torch.arange(int(counts.max()), device=counts.device) < counts[:, None]
        self.slots = self.mask.flatten().nonzero()[:, 0]

    def pad(self, rows: Tensor) -> Tensor:
        padded = rows.new_zeros(self.mask.numel(), rows.shape[1]).index_copy_(0, self.slots, rows)
        return padded.unflatten(0, self.mask.shape)

    def pack(self, padded: Tensor) -> Tensor:
        return padded.flatten(0, 1).index_select(0, self.slots)


class Attention(nn.Module):
    """Multi-head attention in which each query reads only the rows of its own decision."""

    def __init__(self) -> None:
        super().__init__()
        self.query, self.key, self.value, self.out = (nn.Linear(WIDTH, WIDTH) for _ in range(4))

    def forward(self, queries: Tensor, asking: Packing, rows: Tensor, read: Packing) -> Tensor:
        def heads(padded: Tensor) -> Tensor:
            return padded.unflatten(2, (HEADS, -1)).transpose(1, 2)

        mixed = scaled_dot_product_attention(
            heads(asking.pad(self.query(queries))),
            heads(read.pad(self.key(rows))),
            heads(read.pad(self.value(rows))),
            attn_mask=read.mask[:, None, None],
        )
        return self.out(asking.pack(mixed.transpose(1, 2).flatten(2)))


class Block(nn.Module):
    """A pre-norm transformer block. With no `rows` to read, the states attend to each other."""

    def __init__(self) -> None:
        super().__init__()
        self.norm, self.attention, self.dropout = nn.LayerNorm(WIDTH), Attention(), nn.Dropout(DROPOUT)
        self.feed_forward = nn.Sequential(nn.LayerNorm(WIDTH), _perceptron(WIDTH, FEED_FORWARD, WIDTH))

    def forward(self, states: Tensor, asking: Packing, read: Packing, rows: Tensor | None = None) -> Tensor:
        queries = self.norm(states)
        states = states + self.dropout(self.attention(queries, asking, queries if rows is None else rows, read))
        return states + self.dropout(self.feed_forward(states))


class Encoder(nn.Module):
    """Encodes items into their states and four pooled tokens. It has no positions, so their order cannot matter."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        self.widths, self.kinds = zip(*source_shapes(vocabulary), strict=True)
        # A projection's bias is its source's embedding.
        self.payload = nn.ModuleList(nn.Linear(width, WIDTH) for width in self.widths)
        self.kind = nn.Embedding(max(self.kinds) + 1, WIDTH)
        nn.init.normal_(self.kind.weight, std=0.02)
        self.times = nn.Linear(TIME_FEATURES, WIDTH)
        self.blocks = nn.ModuleList(Block() for _ in range(ENCODER_LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.pool_queries = nn.Parameter(torch.randn(POOLED_TOKENS, WIDTH))
        self.pool = Attention()

    def forward(self, inputs: Inputs) -> tuple[Tensor, Packing]:
        items = Packing(inputs.item_counts)
        states = self._embed(inputs.source, inputs.payload) + self.times(inputs.times)
        for block in self.blocks:
            states = block(states, items, items)
        states = self.norm(states)

        tokens = Packing(torch.full_like(inputs.item_counts, POOLED_TOKENS))
        pooled = self.pool(self.pool_queries.repeat(len(inputs.item_counts), 1), tokens, states, items)
        both = Packing(inputs.item_counts + POOLED_TOKENS)
        return both.pack(torch.cat([tokens.pad(pooled), items.pad(states)], dim=1)), both

    def _embed(self, source: Tensor, payload: Tensor) -> Tensor:
        order = source.argsort()
        by_source = payload[order].split(source.bincount(minlength=len(self.widths)).tolist())
        projected = [
            project(rows[:, :width]) + self.kind.weight[kind]
            for project, rows, width, kind in zip(self.payload, by_source, self.widths, self.kinds, strict=True)
            if len(rows)
        ]
        return torch.cat(projected).index_select(0, order.argsort())


class DirectModel(nn.Module):
    """The whole network: an encoder of the evidence, a branch that each candidate runs alone, and the heads."""

    def __init__(self, descriptor_width: int, predicts_summary: bool, vocabulary: Vocabulary = PUBLISHED) -> None:
        super().__init__()
        self.encoder = Encoder(vocabulary)
        self.query = _perceptron(descriptor_width, WIDTH, WIDTH)
        self.branch = nn.ModuleList(Block() for _ in range(BRANCH_LAYERS))
        self.norm = nn.LayerNorm(WIDTH)
        self.heads = nn.ModuleList(_perceptron(WIDTH, WIDTH, width) for width in (1, 1, HAZARD_BINS, 1, 2))
        self.summary = _perceptron(WIDTH, WIDTH, len(SUMMARY_COLUMNS)) if predicts_summary else None

    def forward(self, inputs: Inputs) -> Heads:
        evidence, read = self.encoder(inputs)
        candidates = Packing(inputs.candidate_counts)
        states = self.query(inputs.descriptor)
        for block in self.branch:
            states = block(states, candidates, read, evidence)
        states = self.norm(states)
        cost, trip, hazard, resolved, duration = (head(states) for head in self.heads)
        summary = self.summary(states) if self.summary else None
        return Heads(COST_SCALE * cost[:, 0], trip[:, 0], hazard, resolved[:, 0], duration, summary)


def _perceptron(inputs: int, hidden: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))
