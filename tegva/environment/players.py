"""Turns playbooks, decision rules, models and oracles into players of whole episodes."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.items import ITEM_ARRAYS, Items
from tegva.benchmark.rules import AlwaysWait, Rule
from tegva.benchmark.user_models import Model, offered_costs
from tegva.dataset.labels import Arrays
from tegva.dataset.layouts import KIND_OF_SOURCE, action_features
from tegva.dataset.scaler import Scaler
from tegva.environment.seer import cure
from tegva.errors import InputError
from tegva.recipe.fields import FOLLOW_UPS
from tegva.simulation import Simulation
from tegva.simulation.moves import Move
from tegva.simulation.view import View
from tegva.vocabulary import MODES, WAIT

# Each is given several episodes at once, since a model is far quicker on a batch.
Player: TypeAlias = Callable[[list[Simulation], list[int]], None]  # submits; it is told each one's decisions so far
Chooser: TypeAlias = Callable[[list[Simulation]], Sequence[int]]  # one action for each episode at a decision, or -1
ORACLES = {"belief_oracle": "y_J_belief", "hindsight_oracle": "y_J"}


def follow(playbook: str, runs: list[Simulation], _: object = None) -> None:
    for run in runs:
        run.submit(run.view().playbook(playbook))


def do_nothing(runs: list[Simulation], _: object) -> None:
    pass


def foresee(runs: list[Simulation], _: object) -> None:
    for run in runs:
        cure(run)


def by_view(policy: Callable[[View], Move], runs: list[Simulation], _: object) -> None:
    for run in runs:
        run.submit(policy(run.view()))


@dataclass(frozen=True)
class Asking:
    """Asks for one action at each decision, and does nothing at other wake-ups. `act_first` may take over."""

    choose: Chooser
    hand_over: int | None

    def __call__(self, runs: list[Simulation], decisions: list[int]) -> None:
        limit = math.inf if self.hand_over is None else self.hand_over
        follow("act_first", [run for run, played in zip(runs, decisions, strict=True) if played >= limit])
        asked = [run for run, played in zip(runs, decisions, strict=True) if played < limit and run.view().is_decision]
        for run, action in zip(asked, self.choose(asked) if asked else (), strict=True):
            if action >= 0:
                run.submit(int(action), advice="act_first")  # or it would advise the same escalation for ever


def fixed_players(hand_over: int | None) -> dict[str, Player]:
    choosers: dict[str, Chooser] = {AlwaysWait.name: lambda runs: [WAIT] * len(runs), "random": _at_random}
    choosers |= {name: partial(_by_labels, labels) for name, labels in ORACLES.items()}
    return {
        **{name: partial(follow, name) for name in FOLLOW_UPS},
        "do_nothing": do_nothing,
        "seer": foresee,
        **{name: Asking(choose, hand_over) for name, choose in choosers.items()},
    }


def _at_random(runs: list[Simulation]) -> list[int]:
    return [np.random.default_rng([run.hidden.seed, run.step]).choice(run.view().candidate_indices) for run in runs]


def _by_labels(name: str, runs: list[Simulation]) -> list[int]:
    labelled = (run.hidden.label() for run in runs)
    return [labels["cand_action"][labels[name].argmin()] for labels in labelled]


def by_rule(rule: Rule, runs: list[Simulation]) -> list[int]:
    return rule.choose(decisions_of(runs)).tolist()


def by_model(name: str, model: Model, scaler: Scaler, runs: list[Simulation]) -> list[int]:
    """For a callable as `tegva evaluate --model` takes it."""
    decisions = decisions_of(runs)
    batch = batch_of(decisions, runs, scaler)
    offered = batch["cand_mask"].copy()  # the model may write in its input
    costs = offered_costs(name, model(batch), offered)
    if not np.isfinite(costs).all():
        run = runs[decisions.cand_decision[np.isfinite(costs).argmin()]]
        raise InputError(
            f"The model {name} must give each candidate a finite cost. See seed {run.hidden.seed}, step {run.step}."
        )
    return decisions.cand_action[decisions.menus.cheapest(costs) == 1].tolist()


def decisions_of(runs: list[Simulation]) -> Decisions:
    """Just what the dataset would hold for these wake-ups."""
    views, recipe = [run.view() for run in runs], runs[0].recipe
    shown, menus = [view.items for view in views], [view.candidate_indices for view in views]
    actions = np.concatenate(menus)
    return Decisions(
        time=np.array([view.time for view in views]),
        items=Items(_owners(shown), *(np.concatenate([items[name] for items in shown]) for name in ITEM_ARRAYS)),
        cand_decision=_owners(menus),
        cand_action=actions,
        cand_features=action_features(recipe)[actions],
        playbook={mode: np.array([_playbook_choice(mode, view) for view in views]) for mode in MODES},
        vocabulary=recipe.vocabulary,
    )


def _owners(lists: list[np.ndarray]) -> np.ndarray:
    return np.repeat(np.arange(len(lists)), list(map(len, lists)))


def _playbook_choice(mode: str, view: View) -> int:
    (first, *_), menu = view.playbook(mode) or [WAIT], view.candidate_indices
    return menu.tolist().index(first) if first in menu else -1


def batch_of(decisions: Decisions, runs: list[Simulation], scaler: Scaler) -> Arrays:
    """The inputs in the form of `Split.batches`: scaled, and padded with zeros. `row` is -1, as no split has them."""
    items = decisions.items
    evidence = {name: getattr(items, name) for name in ITEM_ARRAYS} | {
        "source": items.source.astype(np.int64),
        "kind": KIND_OF_SOURCE[items.source],
        "payload": decisions.scaled(items, scaler),
        "retracted_at": np.full(len(items.source), np.inf),
    }
    candidates = {"cand_action": decisions.cand_action, "cand_features": decisions.cand_features}
    return {
        "row": np.full(len(runs), -1),
        "decision_time": decisions.time,
        "dec_tau": decisions.time.copy(),
        "dec_n_candidates": decisions.menus.sizes.copy(),
        "dec_backup_available": np.array([run.view().backup_available for run in runs]),
        **_padded(evidence, "present", np.bincount(items.decision, minlength=len(runs))),
        **_padded(candidates, "cand_mask", decisions.menus.sizes),
    }


def _padded(columns: Arrays, mask_name: str, sizes: np.ndarray) -> Arrays:
    mask = np.arange(max(1, sizes.max())) < sizes[:, None]
    padded = {name: np.zeros((*mask.shape, *values.shape[1:]), values.dtype) for name, values in columns.items()}
    for name, values in columns.items():
        padded[name][mask] = values
    return padded | {mask_name: mask}
