"""What a rule may see of some decisions: their valid evidence and their candidates, but nothing hidden."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

import numpy as np
from numpy.typing import ArrayLike

from tegva.benchmark.features.attack_features import SourceItems, attack_evidence_columns, attack_tool_columns
from tegva.benchmark.features.departures import departure_columns
from tegva.benchmark.features.items import ITEM_ARRAYS, Items
from tegva.benchmark.features.matrix import Block, Features
from tegva.benchmark.features.paper_summary import evidence_summary
from tegva.dataset.action_features import actions_of
from tegva.dataset.lookups import TOOL_TAKES_CREW
from tegva.dataset.menus import Menus
from tegva.dataset.scaler import Scaler
from tegva.dataset.schema import is_valid
from tegva.dataset.whole_moves import NO_MORE, features_beside_follow_up
from tegva.errors import InputError
from tegva.vocabulary import MODE_PRODUCTS, MODES, OPERATING_MODES, PUBLISHED, Status, Vocabulary
from tegva.vocabulary.candidates import NOTHING

PLAYBOOK_ARRAYS = {mode: f"dec_baseline_{mode}" for mode in MODES}


@dataclass(frozen=True)
class Decisions:
    """Some decisions as a rule sees them. Make one with `from_batch` or `single`.

    The items of all decisions are in one flat list, and so are their candidates.
    """

    time: np.ndarray  # of each decision, in seconds
    items: Items
    cand_decision: np.ndarray  # each candidate's decision
    cand_action: np.ndarray  # each candidate's code, which `vocabulary.candidate_names` names
    cand_features: np.ndarray  # [candidates, action columns]
    playbook: Mapping[str, np.ndarray]  # by mode, if known: the position of each decision's choice, or -1
    scaled_by: Scaler | None = None  # None for payloads in the plant's units, which suit a rule from any build
    vocabulary: Vocabulary = PUBLISHED
    operating_mode: np.ndarray | None = None  # of each decision, as an index into OPERATING_MODES; None for base
    _summaries: list[tuple[Scaler, Features]] = field(default_factory=list, init=False, repr=False)

    def __post_init__(self) -> None:
        if self.cand_features.shape[-1] != len(self.vocabulary.action_columns):
            raise InputError(
                "These decisions have other action columns than the published ones. Give vocabulary=data.vocabulary."
            )

    @classmethod
    def from_batch(
        cls, batch: Mapping[str, np.ndarray], scaled_by: Scaler | None = None, vocabulary: Vocabulary = PUBLISHED
    ) -> Decisions:
        """Return the decisions of a batch of padded arrays, as `Split.batches` gives it. Invalid items are dropped.

        `scaled_by` is the scaler that was applied to the payloads, or None if the data was opened with `scaled=False`.
        Give `vocabulary=data.vocabulary` for a set that has attacks, or that stores the follow-up's moves.
        """
        time, offered = np.asarray(batch["decision_time"]), np.asarray(batch["cand_mask"])
        valid = is_valid(batch, time[:, None]) & batch["present"]
        items = Items(np.nonzero(valid)[0], *(batch[name][valid] for name in ITEM_ARRAYS))
        actions, features = batch["cand_action"][offered], batch["cand_features"][offered]
        owners, modes = np.nonzero(offered)[0], batch.get("dec_operating_mode")
        return cls(time, items, owners, actions, features, playbook_of(batch), scaled_by, vocabulary, modes)

    @classmethod
    def single(
        cls,
        time: float,
        evidence: Mapping[str, np.ndarray],
        actions: ArrayLike,
        action_features: np.ndarray,
        playbook: Mapping[str, int] | None = None,
        vocabulary: Vocabulary = PUBLISHED,
        operating_mode: str = "base",
        follow_up_move: Sequence[int] | None = None,
    ) -> Decisions:
        """Return one decision.

        `evidence` is its row of each evidence array, unscaled. `actions` are the codes of its candidates, and
        `action_features` has a row for every action of the vocabulary. `playbook` maps each mode of the playbook to the
        position of its choice among the candidates. If the vocabulary's builds store the follow-up's move,
        `follow_up_move` must have the indices of its actions.
        """
        actions = np.asarray(actions)
        if not vocabulary.has_follow_up_columns:
            features = action_features[actions]
        elif follow_up_move is None:
            raise InputError("These candidates' features tell of the follow-up's move. Give it as follow_up_move=.")
        else:
            moves = np.array([[*follow_up_move, NO_MORE]])
            features = features_beside_follow_up(action_features, vocabulary, actions, np.zeros_like(actions), moves)
        row = {**evidence, "decision_time": time, "cand_mask": np.ones(len(actions), bool)}
        row |= {"cand_action": actions, "cand_features": features}
        row |= {"dec_operating_mode": OPERATING_MODES.index(operating_mode)}
        row |= {PLAYBOOK_ARRAYS[mode]: index for mode, index in (playbook or {}).items()}
        return cls.from_batch({name: np.asarray(values)[None] for name, values in row.items()}, None, vocabulary)

    def __len__(self) -> int:
        return len(self.time)

    @cached_property
    def menus(self) -> Menus:
        return Menus(self.cand_decision)

    @cached_property
    def cand_lead(self) -> np.ndarray:
        """Each candidate's action. For `nothing` and `follow_up` it is the move's first, or monitor(300)."""
        leads, is_move = self.cand_action.copy(), self.cand_action >= NOTHING
        if is_move.any():
            leads[is_move] = actions_of(self.cand_features[is_move], self.vocabulary)
        return leads

    @property
    def free_crews(self) -> np.ndarray | None:
        """The number of free crews at each decision, by its running receipts, or None if crews are not limited."""
        if not self.vocabulary.crews:
            return None
        receipts = SourceItems(self.time, self.items, self.vocabulary, "receipt")
        at_work = (receipts.code("status") == Status.RUNNING) & TOOL_TAKES_CREW[receipts.code("tool")]
        return self.vocabulary.crews - receipts.count(0, 1, at_work)[:, 0].astype(np.int64)

    @property
    def published_features(self) -> np.ndarray:
        """The paper's 90 columns of `cand_features`, which its rules read whatever other tools a set has."""
        columns = self.vocabulary.action_columns
        if columns == PUBLISHED.action_columns:
            return self.cand_features
        return self.cand_features.take(_published_among(columns), axis=1)

    def scaled(self, items: Items, scaler: Scaler) -> np.ndarray:
        """Return the payloads of some of these decisions' items, as `scaler` scales them."""
        to_apply = self._still_to_apply(scaler)
        return to_apply.apply(items.source, items.payload) if to_apply and len(items.source) else items.payload

    def _still_to_apply(self, scaler: Scaler) -> Scaler | None:
        """Return `scaler` if the payloads are unscaled, and None if it has already been applied."""
        if self.scaled_by is None:
            return scaler
        if self.scaled_by != scaler:
            raise InputError(
                "These payloads were scaled and clipped for another set than the rule's. "
                "Score the rule on a build, whose payloads are stored unscaled."
            )
        return None

    def summary(self, scaler: Scaler) -> np.ndarray:
        """Return the paper's evidence summary as [candidates, 151]. `SUMMARY_COLUMNS` names the columns."""
        return self.summary_blocks(scaler).dense()

    def summary_blocks(self, scaler: Scaler) -> Features:
        """Return `summary` as `Features`. It is computed once for all rules that have the same scaler."""
        for known, summary in self._summaries:
            if known == scaler:
                return summary
        summary = evidence_summary(*self._feature_inputs(), self._still_to_apply(scaler))
        self._summaries.append((scaler, summary))
        return summary

    def features(
        self, scaler: Scaler, *, evidence: bool, attacks: bool, departs: bool = False, modes: bool = False
    ) -> Features:
        """Return a boosted rule's input.

        That is the action columns, then the paper's summary if the rule reads `evidence`, and then the `ATTACK_COLUMNS`
        if it reads `attacks`. A rule that reads no evidence gets only those of the last that name a tool. One
        that `departs` from the follow-up, and reads evidence, gets the `DEPARTURE_COLUMNS`. One that reads
        `modes` and evidence gets `mode_columns` last.
        """
        blocks = [Block.plain(self.published_features)]
        if evidence:
            blocks += self.summary_blocks(scaler).blocks
        if attacks:
            blocks.append(attack_tool_columns(self.cand_lead))
        if attacks and evidence:
            blocks += attack_evidence_columns(*self._feature_inputs())
        if departs and evidence:
            blocks += departure_columns(*self._feature_inputs(), self.cand_features, self._still_to_apply(scaler))
        if modes and evidence:
            blocks.append(self.mode_columns)
        return Features(tuple(blocks))

    @property
    def mode_columns(self) -> Block:
        """The two `MODE_PRODUCTS` of each candidate's operating mode, as shares of the base case's."""
        modes = np.zeros(len(self), np.int64) if self.operating_mode is None else self.operating_mode
        return Block((np.array(MODE_PRODUCTS)[modes] / MODE_PRODUCTS[0]).astype(np.float32), self.cand_decision)

    def _feature_inputs(self) -> tuple[np.ndarray, Items, np.ndarray, np.ndarray, Vocabulary]:
        return self.time, self.items, self.cand_decision, self.cand_lead, self.vocabulary


@cache
def _published_among(columns: tuple[str, ...]) -> np.ndarray:
    """Return the position of each published action column among `columns`."""
    return np.array([columns.index(name) for name in PUBLISHED.action_columns])


def playbook_of(arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return each playbook mode's choices, for the modes whose array is among these."""
    return {mode: arrays[name] for mode, name in PLAYBOOK_ARRAYS.items() if name in arrays}
