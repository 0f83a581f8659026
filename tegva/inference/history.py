"""Everything that has reached the defender in an episode, what it has submitted, and how much is filtered."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.reading.item import Item, described_items
from tegva.dataset.schema import ITEMS
from tegva.vocabulary import Kind, Status, Vocabulary
from tegva.vocabulary.clock import seconds


class Submission(NamedTuple):
    """An action that the defender submitted, and whether the executor accepted it."""

    step: int
    action: int
    accepted: bool


class History:
    """The defender's record of an episode up to one moment. Iterating over it gives its `evidence`.

    step: that moment.
    submissions: what the defender has submitted, in order. A receipt's `submission` is an index into them.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        step: int,
        batches: Sequence[np.ndarray],
        valid_items: np.ndarray,
        submissions: Sequence[Submission],
    ) -> None:
        """`batches` hold the items that arrived before the step, in order. Later histories share them."""
        self.step, self.submissions = step, tuple(submissions)
        self._vocabulary, self._batches, self._valid_items = vocabulary, tuple(batches), valid_items

    def __repr__(self) -> str:
        return f"<History up to {seconds(self.step):g} s: {len(self)} items, {len(self.submissions)} submissions>"

    def __len__(self) -> int:
        return sum(map(len, self._batches)) + len(self._newest)

    def __iter__(self) -> Iterator[Item]:
        return iter(self.evidence)

    @cached_property
    def items(self) -> np.ndarray:
        """Every item that has arrived, expired ones included, as ITEMS rows in order of arrival."""
        items = self.since(0.0)
        items["item"] = np.arange(len(items))
        is_receipt = KIND_OF_SOURCE[items["source"]] == Kind.RECEIPT
        ended = items[is_receipt & (items["finding"] == Status.SUCCEEDED)]
        ends = np.full(len(self.submissions), np.inf)
        ends[ended["submission"]] = ended["arrival_time"]
        running = is_receipt & (items["finding"] == Status.RUNNING)
        items["retracted_at"][running] = ends[items["submission"][running]]
        return items

    @cached_property
    def evidence(self) -> tuple[Item, ...]:
        """The same items in words and numbers, as in a view's `evidence`. Each says whether it is `valid`."""
        return described_items(self._vocabulary, self.items, seconds(self.step))

    def since(self, time: float) -> np.ndarray:
        """Return the rows of the items that arrived at this time or later, without their numbers and retractions."""
        first = len(self._batches)
        while first and self._batches[first - 1]["arrival_time"][-1] >= time:
            first -= 1
        parts = [part.view(np.uint8) for part in (*self._batches[first:], self._newest)]
        items = np.concatenate(parts).view(ITEMS)
        return items[np.searchsorted(items["arrival_time"], time) :]

    @cached_property
    def _newest(self) -> np.ndarray:
        return self._valid_items[np.searchsorted(self._valid_items["arrival_time"], seconds(self.step)) :]


@dataclass(frozen=True)
class Estimate:
    """The particles after some windows. It is never changed, so any number of later estimates can go on from it."""

    step: int
    particles: np.ndarray  # PARTICLE records
    log_weights: np.ndarray  # Their largest is near 0.
    warm_up_means: np.ndarray  # by window and channel


@dataclass
class Progress:
    """How far an episode's history has been filtered. All views of the episode share it, and it only saves time."""

    estimate: Estimate | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Progress, ()  # Particles are laid out for one process's code, and another can find them again.
