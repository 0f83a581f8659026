"""Labelled decisions to fit rules on or to score them on. The labels are in memory, and the evidence is streamed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from tegva.benchmark.decisions import PLAYBOOK_ARRAYS, Decisions, playbook_of
from tegva.benchmark.features.attack_features import attack_tool_columns
from tegva.benchmark.features.items import ITEM_ARRAYS, Items
from tegva.benchmark.features.matrix import Block, Features
from tegva.dataset.labels import LABEL_TABLES, Arrays
from tegva.dataset.lookups import ACTION_FAMILY
from tegva.dataset.menus import Menus
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.replicates import over_equal_replicates
from tegva.dataset.split_rule import SPLITS
from tegva.errors import InputError
from tegva.recipe.value_types import without_folder
from tegva.statistics.label_noise import noisy_labels
from tegva.statistics.pool import lead_actions_of
from tegva.store.parts import Tables
from tegva.vocabulary import PUBLISHED, Cause, Family
from tegva.vocabulary.candidates import FOLLOW_UP

BLOCK = 512  # decisions that are read at a time


def no_decisions(data: Dataset, split: str) -> str:
    """Return the error message for a split that has no decisions."""
    wider = "" if data.title == data.path else ", or widen the conditions"
    return f"The {split} split of {data.title} has no decisions. Build more episodes (--episodes){wider}."


class Sample:
    """The decisions of one split of a dataset, or of `all` three in a row, with their labels.

    The test labels are read only if `split` is `test` or `all`. `seed`, `step`, `ambiguous` and `backup_available` have
    a row for each decision. `action`, `lead`, `observe`, `cost[labels]` and `p_trip[labels]` have one for each
    candidate. `lead` is as `Decisions.cand_lead`.
    """

    def __init__(self, data: Dataset | Location, split: str) -> None:
        if split not in (*SPLITS, "all"):
            raise InputError(f"There is no split {split!r}. Choose one of: {', '.join(SPLITS)}, all.")
        data = data if isinstance(data, Dataset) else open_dataset(data)
        self.split, self.scaler = split, data.scaler
        self._scaled_by = data.scaler if data.stored_scaled else None
        self.data = data.reopen(
            hidden=True, look_ahead=False, test_labels=split in ("test", "all"), scaled=data.stored_scaled
        )
        self.split_names = SPLITS if split == "all" else (split,)

        self.seed, self.step = self.array("dec_episode_seed"), self.array("dec_step")
        if not len(self.seed):
            raise InputError(no_decisions(data, split))
        self.episodes = np.unique(self.seed)
        self.menus = Menus(np.repeat(np.arange(len(self.seed)), self.array("dec_n_candidates")))
        self.action = self.array("cand_action")
        self.offers_follow_up = bool((self.action == FOLLOW_UP).any())
        self.lead = self.action
        if self.offers_follow_up:
            self.lead = np.concatenate([lead_actions_of(self.data[name]) for name in self.split_names])
        self.observe = ACTION_FAMILY[self.lead] == Family.OBSERVE
        self.cost = {"belief": self.array("y_J_belief"), "hindsight": self.array("y_J")}
        self.p_trip = {"belief": self.array("y_p_trip_belief"), "hindsight": self.array("y_p_trip")}
        self.ambiguous, self.backup_available = self.array("dec_family"), self.array("dec_backup_available")

    def __len__(self) -> int:
        return len(self.seed)

    def array(self, name: str) -> np.ndarray:
        """Return one of the dataset's arrays, joined over this sample's splits."""
        return np.concatenate([self.data[split].array(name) for split in self.split_names])

    @cached_property
    def label_noise(self) -> dict[str, np.ndarray]:
        """By label set, the estimated points by which each decision's lowest label is too low through its noise.

        They are NaN with one replicate, and for an npz or HDF5 export, which has no rollouts.
        """
        if (recipe := self.data.recipe) is None:
            return dict.fromkeys(self.cost, np.full(len(self), np.nan))

        def optimism(tables: Tables, replicates: int) -> tuple[Arrays, Arrays]:
            return {name: each.optimism() for name, each in noisy_labels(tables, replicates, recipe).items()}, {}

        blocks = (block for split in self.split_names for block in self.data[split].record_blocks(*LABEL_TABLES))
        found = [over_equal_replicates(block, recipe.replicates, optimism)[0] for block in blocks]
        return {labels: np.concatenate([block[labels] for block in found]) for labels in self.cost}

    def groups(self, field: str) -> dict[str, np.ndarray]:
        """Return a mask of the decisions for each value that an episode field takes."""
        seeds = {
            value: np.concatenate([data[split].array("dec_episode_seed") for split in self.split_names])
            for value, data in self.data.by(field).items()
        }
        return {value: np.isin(self.seed, each) for value, each in seeds.items() if len(each)}

    def blocks(self) -> Iterator[Decisions]:
        """Yield what a rule may see of the decisions, a block at a time and in order."""
        names = ("decision_time", "cand_decision", "cand_action", "cand_features", *PLAYBOOK_ARRAYS.values())
        for split in (self.data[name] for name in self.split_names):
            for start in range(0, len(split), BLOCK):
                rows = slice(start, start + BLOCK)
                arrays, evidence = split.arrays(names, rows), split.evidence(rows, ITEM_ARRAYS)
                yield Decisions(
                    arrays["decision_time"],
                    Items(evidence["row"] - start, *(evidence[name] for name in ITEM_ARRAYS)),
                    arrays["cand_decision"] - start,
                    arrays["cand_action"],
                    arrays["cand_features"],
                    playbook_of(arrays),
                    self._scaled_by,
                    self.data.vocabulary,
                    split.array("dec_operating_mode", rows) if self.has_modes else None,
                )

    @property
    def follow_up(self) -> str:
        """The follow-up that the labels assume, without the folder of a user's file."""
        return without_folder(self.data.provenance.get("recipe", {}).get("follow_up", "act_first"))

    @property
    def has_attacks(self) -> bool:
        return self.data.vocabulary.has_attack_rows

    @property
    def has_modes(self) -> bool:
        return self.data.vocabulary.has_modes

    @property
    def by_attack(self) -> dict[str, np.ndarray]:
        """Masks of the decisions during an attack and during a fault. It is empty for a set without attacks."""
        attacked = self.array("dec_kind") == Cause.LINK_ATTACK
        return (
            {"attack": attacked, "fault": (self.array("dec_kind") != Cause.NONE) & ~attacked}
            if self.has_attacks
            else {}
        )

    @cached_property
    def features(self) -> Features:
        """A boosted rule's input for every candidate, as `Decisions.features` defines it."""
        by_action = np.zeros((len(self.data.vocabulary.actions), len(PUBLISHED.action_columns)), np.float32)
        pieces = []
        for decisions in self.blocks():
            features = decisions.features(
                self.scaler,
                evidence=True,
                attacks=self.has_attacks,
                departs=self.offers_follow_up,
                modes=self.has_modes,
            )
            actions, *others = features.blocks
            by_action[decisions.cand_lead] = actions.table
            pieces.append(others)
        return Features((Block(by_action, self.lead), *map(Block.join, zip(*pieces, strict=True))))

    @property
    def action_features(self) -> Features:
        """The columns of `features` that depend on the action alone."""
        blocks = [self.features.blocks[0]]
        if self.has_attacks:
            blocks.append(attack_tool_columns(self.lead))
        return Features(tuple(blocks))

    @property
    def summary_blocks(self) -> Features:
        """The columns of `features` that are the paper's evidence summary."""
        return Features(self.features.blocks[1:3])

    @property
    def summary(self) -> np.ndarray:
        return self.summary_blocks.dense()

    @property
    def link_posterior(self) -> np.ndarray:
        """The exact probability of a link fault at each decision; NaN before the onset or if it is unambiguous."""
        posterior = np.concatenate([self.data[split]._link_beliefs()["p_link"] for split in self.split_names])
        return np.where(self.ambiguous & self.array("dec_onset"), posterior, np.nan)

    def beside_follow_up(self, values: np.ndarray) -> np.ndarray:
        """Return each candidate's value minus that of its decision's `follow_up`."""
        return values - values[self.action == FOLLOW_UP][self.menus.decision]

    def mean_regret(self, predicted: np.ndarray, labels: str) -> float:
        """Return the mean regret, under these labels, of always taking the lowest predicted cost."""
        menus, cost = self.menus, self.cost[labels]
        return float(np.nanmean(menus.total(menus.cheapest(predicted) * cost) - menus.lowest(cost)))
