"""Turns playbooks, decision rules, models and oracles into players of whole episodes."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import compress
from typing import NamedTuple, TypeAlias

import numpy as np

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.features.items import ITEM_ARRAYS, Items
from tegva.benchmark.rules.base import AlwaysWait, Rule
from tegva.benchmark.scoring.user_models import Model, offered_costs
from tegva.dataset.action_features import action_features
from tegva.dataset.labels import Arrays
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.scaler import Scaler
from tegva.environment.seer import foresee
from tegva.errors import InputError
from tegva.recipe import Recipe
from tegva.recipe.value_types import FOLLOW_UPS
from tegva.simulation import Simulation
from tegva.simulation.together import Shown, advance_together, are_decisions, play_out, show_together, sleep_together
from tegva.vocabulary import WAIT
from tegva.vocabulary.clock import NEVER

# Each is given several episodes at once, since the simulator and a model are far quicker on a batch.
Chooser: TypeAlias = Callable[[list[Simulation]], Sequence[int]]  # one action for each episode at a decision, or -1
ORACLES = {"belief_oracle": "y_J_belief", "hindsight_oracle": "y_J"}


class Player(NamedTuple):
    play: Callable[[list[Simulation]], Iterable[Simulation] | None]  # to their ends. It may give each as that ends
    reads_summaries: bool = False
    reads_labels: bool = False


def following(playbook: str, departures: bytes | None = None) -> Player:
    return Player(partial(play_out, playbook=playbook, departures=departures))


def asking(choose: Chooser, hand_over: int | None, *, summaries: bool = True, labels: bool = False) -> Player:
    return Player(partial(_ask, choose, math.inf if hand_over is None else hand_over), summaries, labels)


def _ask(choose: Chooser, hand_over: float, runs: list[Simulation]) -> Iterator[Simulation]:
    """Asks for one action at each decision, and does nothing at other wake-ups. `act_first` may take over."""
    decisions, live = dict.fromkeys(runs, 0), runs
    while live := [run for run in live if decisions[run] < hand_over]:
        advance_together(live)
        asked = list(compress(live, are_decisions(live)))
        yield from (run for run in live if run.over)
        live = [run for run in live if not run.over]
        for run, action in zip(asked, choose(asked) if asked else (), strict=True):
            decisions[run] += 1
            if action >= 0:
                run.submit(int(action), advice="act_first")  # or it would advise the same escalation for ever
    play_out(handed_over := [run for run in runs if not run.over], "act_first")
    yield from handed_over


def _do_nothing(runs: list[Simulation]) -> None:
    sleep_together(runs, [NEVER] * len(runs))


def fixed_players(hand_over: int | None) -> dict[str, Player]:
    return {
        **{name: following(name) for name in FOLLOW_UPS},
        "do_nothing": Player(_do_nothing),
        "seer": Player(foresee),
        AlwaysWait.name: asking(lambda runs: [WAIT] * len(runs), hand_over, summaries=False),
        "random": asking(_at_random, hand_over, summaries=False),
        **{name: asking(partial(_by_labels, labels), hand_over, labels=True) for name, labels in ORACLES.items()},
    }


def _at_random(runs: list[Simulation]) -> list[int]:
    return [np.random.default_rng([run.hidden.seed, run.step]).choice(run.view().candidate_indices) for run in runs]


def _by_labels(name: str, runs: list[Simulation]) -> list[int]:
    labelled = (run.hidden.label() for run in runs)
    return [labels["cand_action"][labels[name].argmin()] for labels in labelled]


def by_rule(rule: Rule, runs: list[Simulation]) -> list[int]:
    return rule.choose(decisions_of(show_together(runs), runs[0].recipe)).tolist()


def by_model(name: str, model: Model, scaler: Scaler, runs: list[Simulation]) -> list[int]:
    """For a callable as `tegva evaluate --model` takes it."""
    decisions = decisions_of(shown := show_together(runs), runs[0].recipe)
    batch = batch_of(decisions, shown.backup_available, scaler)
    offered = batch["cand_mask"].copy()  # the model may write in its input
    costs = offered_costs(name, model(batch), offered)
    if not np.isfinite(costs).all():
        run = runs[decisions.cand_decision[np.isfinite(costs).argmin()]]
        raise InputError(
            f"The model {name} must give each candidate a finite cost. See seed {run.hidden.seed}, step {run.step}."
        )
    return decisions.cand_action[decisions.menus.cheapest(costs) == 1].tolist()


def decisions_of(shown: Shown, recipe: Recipe) -> Decisions:
    """Just what the dataset would hold for these wake-ups."""
    owners, actions = shown.cand_decision, shown.cand_action
    places = np.full((len(shown.time), len(recipe.vocabulary.actions)), -1)
    places[owners, actions] = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return Decisions(
        time=shown.time,
        items=Items(**shown.items),
        cand_decision=owners,
        cand_action=actions,
        cand_features=action_features(recipe)[actions],
        playbook={mode: places[np.arange(len(places)), advised] for mode, advised in shown.advised.items()},
        vocabulary=recipe.vocabulary,
    )


def batch_of(decisions: Decisions, backup_available: np.ndarray, scaler: Scaler) -> Arrays:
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
        "row": np.full(len(decisions), -1),
        "decision_time": decisions.time,
        "dec_tau": decisions.time.copy(),
        "dec_n_candidates": decisions.menus.sizes.copy(),
        "dec_backup_available": backup_available,
        **_padded(evidence, "present", np.bincount(items.decision, minlength=len(decisions))),
        **_padded(candidates, "cand_mask", decisions.menus.sizes),
    }


def _padded(columns: Arrays, mask_name: str, sizes: np.ndarray) -> Arrays:
    mask = np.arange(max(1, sizes.max())) < sizes[:, None]
    padded = {name: np.zeros((*mask.shape, *values.shape[1:]), values.dtype) for name, values in columns.items()}
    for name, values in columns.items():
        padded[name][mask] = values
    return padded | {mask_name: mask}
