"""Repeat Table 1 of the HMPM paper on regenerated CAGE 2 episodes, without its neural network.

    python -m scripts.studies.cage2 FOLDER

FOLDER holds cage2.csv.gz, which docs/results/behaviour.md describes. Settings are chosen on the validation episodes.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from scripts.studies.chains import print_row
from tegva.behaviour import HMPM, ActionTree, Log, MarkovChain, TwoStage
from tegva.behaviour.models.base import Model
from tegva.behaviour.models.scoring import score_predictions
from tegva.importer.user_tables import read_table

HOSTS = (
    "Defender",
    *(f"Enterprise{index}" for index in range(3)),
    *(f"Op_Host{index}" for index in range(3)),
    "Op_Server0",
    *(f"User{index}" for index in range(5)),
)
TREE = ActionTree(
    [
        "noop",
        *(("discover_systems", subnet) for subnet in ("Enterprise", "Operational", "User")),
        *((operation, host) for operation in ("discover_services", "exploit", "escalate", "impact") for host in HOSTS),
    ]
)
NOOP = 0
RIDGES = (0.01, 0.1, 1.0)


def read_log(folder: Path) -> tuple[Log, np.ndarray]:
    """Return the log and each step's split. The context is the defender's 52 observed bits and the host it restores."""
    table = read_table(folder / "cage2.csv.gz")
    bits = [[bit == "1" for bit in observation[1:]] for observation in table.text("blue_obs")]
    context = np.hstack([bits, table.text("blue_arg")[:, None] == np.array(HOSTS)])
    actions = [TREE.leaves[index] for index in table.integers("red_action")]
    log = Log.from_actions(actions, table.integers("episode"), tree=TREE, context=context, regimes=table.text("policy"))
    return log, table.text("split")


def flattened(log: Log) -> Log:
    return replace(log, tree=ActionTree(TREE.names))


def as_fitted(model: Model, log: Log) -> Log:
    return log if model.tree_ is TREE else flattened(log)


def active_loss(model: Model, log: Log) -> float:
    return -model.score_samples(as_fitted(model, log))[log.actions != NOOP].mean()


def rows(splits: dict[str, Log]) -> Iterator[tuple[str, list[Model]]]:
    """Yield the name of each row of the table, and the fitted models to choose among for it."""
    train = splits["train"]

    def classes(last_action: bool) -> list[Model]:
        models = [HMPM(supervised=True, stay=0.99, last_action=last_action, ridge=r, residual_ridge=r) for r in RIDGES]
        return [model.fit(train).tune_stay(splits["switch_val"]) for model in models]

    def staged(log: Log, last_action: bool = False, hard: bool = False) -> list[Model]:
        return [TwoStage(48, last_action=last_action, hard=hard, ridge=ridge).fit(log) for ridge in RIDGES]

    yield "Action bigram", [MarkovChain(1, smoothing).fit(train) for smoothing in (0.01, 0.1, 1)]
    yield "Fixed state weights", [HMPM(1, last_action=False, ridge=ridge).fit(train) for ridge in RIDGES]
    yield "3 policy classes", classes(last_action=False)
    yield "Posterior mode", staged(train, hard=True)
    yield "Filtered, flat softmax", staged(flattened(train))
    yield "Filtered", staged(train)
    yield "No latent state +a", [HMPM(1, ridge=ridge).fit(train) for ridge in RIDGES]
    yield "3 policy classes +a", classes(last_action=True)
    yield "Filtered +a", staged(train, last_action=True)
    yield "Joint HMPM +a", [HMPM(regimes).fit(train) for regimes in (2, 3, 4, 6)]
    guarded = HMPM(supervised=True, stay=0.99, fallback=True).fit(train).tune_stay(splits["switch_val"])
    yield "3 policy classes +a, fallback", [guarded]


def main(folder: Path) -> None:
    whole, split = read_log(folder)
    splits = {name: whole[split == name] for name in set(split)}
    print_row("Predictor", "Log loss", "Top-1 %", "ECE", "Switch log loss", "Switch ECE", "Chosen")
    for name, candidates in rows(splits):
        model = min(candidates, key=lambda model: active_loss(model, splits["val"]))
        test, switch = (
            score_predictions(log, model.predict_proba(as_fitted(model, log)), log.actions != NOOP)
            for log in (splits["test"], splits["switch_test"])
        )
        losses = ["{:.3f} [{:.2f}, {:.2f}]".format(*scores.log_loss[:3]) for scores in (test, switch)]
        errors = [f"{scores.calibration_error.mean:.3f}" for scores in (test, switch)]
        print_row(name, losses[0], f"{100 * test.top1.mean:.1f}", errors[0], losses[1], errors[1], model)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
