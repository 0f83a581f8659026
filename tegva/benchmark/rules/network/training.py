"""Trains one network with AdamW, a moving average of the weights, and early stopping on the validation split."""

from collections.abc import Callable
from copy import deepcopy
from typing import NamedTuple

import numpy as np
import torch
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn

from tegva.benchmark.rules.network.inputs import Inputs, rows_of
from tegva.benchmark.rules.network.losses import Targets, total_loss
from tegva.benchmark.rules.network.model import DirectModel, Heads
from tegva.vocabulary import PUBLISHED, Vocabulary

BATCH = 32
LEARNING_RATE = 5e-4
WEIGHT_DECAY = 1e-2
GRADIENT_NORM = 0.1
AVERAGE_DECAY = 0.995
PATIENCE = 15


class History(NamedTuple):
    """How one network's training went."""

    seed: int
    epochs: int
    best_epoch: int
    stopped_early: bool  # False if the limit on epochs stopped it


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def train(
    inputs: Inputs,
    targets: Targets,
    validation_error: Callable[[DirectModel], float],
    seed: int,
    epochs: int,
    notify: Callable[[str], None],
    vocabulary: Vocabulary = PUBLISHED,
) -> tuple[DirectModel, History]:
    """Train a network, and return its averaged weights from the epoch with the lowest validation error."""
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        model = DirectModel(inputs.descriptor.shape[1], targets.summary.shape[1] > 0, vocabulary).to(best_device())
        optimiser = torch.optim.AdamW(model.parameters(), LEARNING_RATE, weight_decay=WEIGHT_DECAY, fused=True)
        average = AveragedModel(model, multi_avg_fn=get_ema_multi_avg_fn(AVERAGE_DECAY))
        best, best_epoch, best_error = model, 0, np.inf
        for epoch in range(1, epochs + 1):
            for batch in torch.randperm(len(inputs.item_counts)).split(BATCH):
                _step(model, optimiser, inputs, targets, batch)
                average.update_parameters(model)
            error = validation_error(average.module)  # type: ignore[arg-type]
            notify(f"seed {seed}, epoch {epoch}: validation error {error:.3f}")
            if error < best_error:
                best, best_epoch, best_error = deepcopy(average.module), epoch, error  # type: ignore[assignment]
            if epoch - best_epoch >= PATIENCE:
                break
    return best, History(seed, epoch, best_epoch, epoch - best_epoch >= PATIENCE)


def _step(
    model: DirectModel, optimiser: torch.optim.Optimizer, inputs: Inputs, targets: Targets, batch: torch.Tensor
) -> None:
    device = best_device()
    taken = inputs.take(batch).to(device)
    wanted = targets.take(rows_of(batch, inputs.candidate_counts), device)
    optimiser.zero_grad()
    total_loss(model(taken), wanted, taken.candidate_counts).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), GRADIENT_NORM, foreach=True)
    optimiser.step()


@torch.inference_mode()
def predict(model: DirectModel, inputs: Inputs) -> Heads:
    """Return the network's predictions for any number of decisions, on the CPU."""
    model.eval()
    device = next(model.parameters()).device
    batches = [model(inputs.take(batch).to(device)) for batch in torch.arange(len(inputs.item_counts)).split(BATCH)]
    return Heads(*(None if parts[0] is None else torch.cat(parts).cpu() for parts in zip(*batches, strict=True)))  # type: ignore[arg-type]
