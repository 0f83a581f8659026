"""The direct model as a decision rule: one network for each seed, and their mean as an ensemble."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.features.paper_summary import SUMMARY_COLUMNS
from tegva.benchmark.rules.base import FittedRule
from tegva.benchmark.rules.margins import safe_margin, with_margin
from tegva.benchmark.rules.network import VARIANTS
from tegva.benchmark.rules.network.inputs import Inputs, Standardiser, encode
from tegva.benchmark.rules.network.losses import Targets
from tegva.benchmark.rules.network.model import DirectModel, Heads
from tegva.benchmark.rules.network.training import best_device, predict, train
from tegva.benchmark.sample import Sample
from tegva.errors import InputError
from tegva.vocabulary import MODE_PRODUCTS, PUBLISHED, Vocabulary, first_rows


@dataclass(frozen=True, eq=False)
class NetworkRule(FittedRule):
    """Predicts each candidate's cost as the mean over one trained network for each seed."""

    standardiser: Standardiser
    models: Sequence[DirectModel]

    predicts_costs = True

    def heads(self, decisions: Decisions) -> list[Heads]:
        """Return all the predictions of each seed's network."""
        if replace(decisions.vocabulary, crews=0, has_modes=False, has_observer=False) != _vocabulary(self.settings):
            raise InputError(
                f"{self.name} was trained with other causes, tools or candidates. Train one on this set (--network)."
            )
        variant, modes = VARIANTS[self.settings["variant"]], self.settings.get("reads_modes", False)
        inputs = encode(decisions, variant, self.scaler, self.standardiser, modes)
        return [predict(model, inputs) for model in self.models]

    def costs_by_seed(self, decisions: Decisions) -> np.ndarray:
        costs = np.array([heads.cost.numpy() for heads in self.heads(decisions)], float)
        margin = self.settings.get("departure_margin")
        return costs if margin is None else with_margin(costs, decisions.cand_action, margin)

    def costs(self, decisions: Decisions) -> np.ndarray:
        return self.costs_by_seed(decisions).mean(axis=0)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.standardiser._asdict() | {
            f"{member}.{name}": weights.cpu().numpy()
            for member, model in enumerate(self.models)
            for name, weights in model.state_dict().items()
        }

    @classmethod
    def restore(cls, arrays: Mapping[str, np.ndarray], **common: Any) -> Self:
        variant = VARIANTS[common["settings"]["variant"]]
        standardiser = Standardiser(*(arrays[name].reshape(len(SUMMARY_COLUMNS)) for name in Standardiser._fields))
        vocabulary = _vocabulary(common["settings"])
        width = len(vocabulary.action_columns)
        if variant.reads_summary:
            width += len(SUMMARY_COLUMNS) + int(standardiser.flagged.sum())
        if common["settings"].get("reads_modes", False):
            width += len(MODE_PRODUCTS[0])
        models = [DirectModel(width, variant.predicts_summary, vocabulary) for _ in common["settings"]["runs"]]
        for member, model in enumerate(models):
            weights = {name: arrays[f"{member}.{name}"].reshape(old.shape) for name, old in model.state_dict().items()}
            model.load_state_dict({name: torch.tensor(values) for name, values in weights.items()})
        return cls(**common, standardiser=standardiser, models=[model.to(best_device()) for model in models])


def _vocabulary(settings: Mapping[str, Any]) -> Vocabulary:
    """Return the vocabulary that a network was trained with."""
    return first_rows(*settings["rows"]) if "rows" in settings else PUBLISHED


def fit_network(
    name: str, training: Sample, val: Sample, seeds: Sequence[int], epochs: int, notify: Callable[[str], None]
) -> NetworkRule:
    """Train the variant called `name` once for each seed, stopping early by its error on `val`."""
    variant, scaler, vocabulary = VARIANTS[name], training.scaler, training.data.vocabulary
    standardiser = Standardiser.fit(training.summary)
    inputs, val_inputs = (
        Inputs.join([encode(block, variant, scaler, standardiser, training.has_modes) for block in sample.blocks()])
        for sample in (training, val)
    )
    summary = standardiser.standardise(training.summary) if variant.predicts_summary else training.summary[:, :0]
    targets = Targets.of(training, variant.labels, summary)

    def validation_error(model: DirectModel) -> float:
        error = predict(model, val_inputs).cost.numpy() - val.cost[variant.labels]
        return float(np.mean(val.menus.centred(error) ** 2))

    runs = [
        train(
            inputs, targets, validation_error, seed, epochs, lambda text: notify(f"Training {name}, {text}"), vocabulary
        )
        for seed in seeds
    ]
    settings: dict[str, Any] = {"variant": name, "runs": [history._asdict() for _, history in runs]}
    if vocabulary != PUBLISHED:
        settings["rows"] = [len(vocabulary.causes), len(vocabulary.tools)]
    if vocabulary.has_follow_up_columns:
        settings["rows"].append(True)
    if training.has_modes:
        settings["reads_modes"] = True
    models = [model for model, _ in runs]
    if training.offers_follow_up:
        costs = np.mean([predict(model, val_inputs).cost.numpy() for model in models], axis=0, dtype=float)
        settings |= {"follow_up": training.follow_up, "departure_margin": safe_margin(val, costs)}
    return NetworkRule(f"direct_{name}", scaler, training.episodes, val.episodes, settings, standardiser, models)
