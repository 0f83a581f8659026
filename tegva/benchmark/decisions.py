"""All that a rule may see: some decisions' valid evidence and their candidates. No label or hidden field is here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from tegva.benchmark.features.attack_features import attack_evidence_columns, attack_tool_columns
from tegva.benchmark.features.items import ITEM_ARRAYS, Items
from tegva.benchmark.features.matrix import Block, Features
from tegva.benchmark.features.paper_summary import evidence_summary
from tegva.dataset.menus import Menus
from tegva.dataset.scaler import Scaler
from tegva.dataset.schema import is_valid
from tegva.errors import InputError
from tegva.vocabulary import MODES, PUBLISHED, Vocabulary

PLAYBOOK_ARRAYS = {mode: f"dec_baseline_{mode}" for mode in MODES}


@dataclass(frozen=True)
class Decisions:
    time: np.ndarray
    items: Items
    cand_decision: np.ndarray  # candidates are one flat list too
    cand_action: np.ndarray
    cand_features: np.ndarray
    playbook: Mapping[str, np.ndarray]  # the candidate that each mode of the playbook takes, or -1; if known
    scaled_by: Scaler | None = None  # None for payloads in the plant's units, which suit a rule from any build
    vocabulary: Vocabulary = PUBLISHED
    _summaries: list[tuple[Scaler, Features]] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.cand_features.shape[-1] != len(self.vocabulary.action_columns):
            raise InputError(
                "These decisions have other tools than the published ones. Give vocabulary=data.vocabulary."
            )

    @classmethod
    def from_batch(
        cls, batch: Mapping[str, np.ndarray], scaled_by: Scaler | None = None, vocabulary: Vocabulary = PUBLISHED
    ) -> Decisions:
        """From padded arrays, as `Split.batches` gives. This is the validity gate: no other item gets past it."""
        time, offered = np.asarray(batch["decision_time"]), np.asarray(batch["cand_mask"])
        valid = is_valid(batch, time[:, None]) & batch["present"]
        items = Items(np.nonzero(valid)[0], *(batch[name][valid] for name in ITEM_ARRAYS))
        actions, features = batch["cand_action"][offered], batch["cand_features"][offered]
        return cls(time, items, np.nonzero(offered)[0], actions, features, playbook_of(batch), scaled_by, vocabulary)

    @classmethod
    def single(
        cls,
        time: float,
        evidence: Mapping[str, np.ndarray],
        actions: ArrayLike,
        action_features: np.ndarray,
        playbook: Mapping[str, int] | None = None,
        vocabulary: Vocabulary = PUBLISHED,
    ) -> Decisions:
        """One decision: its row of unscaled evidence arrays, and its candidates as indices into the actions.

        `action_features` has a row for each action. `playbook` maps a mode to its index among the candidates.
        """
        actions = np.asarray(actions)
        row = {**evidence, "decision_time": time, "cand_mask": np.ones(len(actions), bool)}
        row |= {"cand_action": actions, "cand_features": action_features[actions]}
        row |= {PLAYBOOK_ARRAYS[mode]: index for mode, index in (playbook or {}).items()}
        return cls.from_batch({name: np.asarray(values)[None] for name, values in row.items()}, None, vocabulary)

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def menus(self) -> Menus:
        return Menus(self.cand_decision)

    @property
    def published_features(self) -> np.ndarray:
        """The paper's 90 of `cand_features`, which its rules read whatever other tools a set has."""
        columns = self.vocabulary.action_columns
        if columns == PUBLISHED.action_columns:
            return self.cand_features
        return self.cand_features.take(_published_among(columns), axis=1)

    def scaled(self, items: Items, scaler: Scaler) -> np.ndarray:
        """The payloads of some of these decisions' items."""
        to_apply = self._still_to_apply(scaler)
        return to_apply.apply(items.source, items.payload) if to_apply and len(items.source) else items.payload

    def _still_to_apply(self, scaler: Scaler) -> Scaler | None:
        if self.scaled_by is None:
            return scaler
        if self.scaled_by != scaler:
            raise InputError(
                "These payloads were scaled and clipped for another set than the rule's. "
                "Score the rule on a build, whose payloads are stored unscaled."
            )
        return None

    def summary(self, scaler: Scaler) -> np.ndarray:
        """The 151 evidence features of each candidate."""
        return self.summary_blocks(scaler).dense()

    def summary_blocks(self, scaler: Scaler) -> Features:
        """Rules with the same scaler share the work."""
        for known, summary in self._summaries:
            if known == scaler:
                return summary
        summary = evidence_summary(*self._arrays(), self._still_to_apply(scaler))
        self._summaries.append((scaler, summary))
        return summary

    def features(self, scaler: Scaler, *, evidence: bool, attacks: bool) -> Features:
        """A boosted rule's input: the action columns, the summary, and the `ATTACK_COLUMNS`."""
        blocks = [Block.plain(self.published_features)]
        if evidence:
            blocks += self.summary_blocks(scaler).blocks
        if attacks:
            blocks.append(attack_tool_columns(self.cand_action))
        if attacks and evidence:
            blocks += attack_evidence_columns(*self._arrays())
        return Features(tuple(blocks))

    def _arrays(self) -> tuple[np.ndarray, Items, np.ndarray, np.ndarray, Vocabulary]:
        return self.time, self.items, self.cand_decision, self.cand_action, self.vocabulary


@cache
def _published_among(columns: tuple[str, ...]) -> np.ndarray:
    return np.array([columns.index(name) for name in PUBLISHED.action_columns])


def playbook_of(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {mode: arrays[name] for mode, name in PLAYBOOK_ARRAYS.items() if name in arrays}
