"""Turns playbooks, decision rules, models and oracles into players of whole episodes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from tegva.benchmark.decisions import ITEM_ARRAYS, Decisions, Items
from tegva.benchmark.rules import AlwaysWait, Rule
from tegva.benchmark.user_models import Model, offered_costs
from tegva.clock import seconds
from tegva.dataset.labels import Arrays
from tegva.dataset.scaler import Scaler
from tegva.environment.game import Game
from tegva.environment.observations import shown_rows
from tegva.errors import InputError
from tegva.vocabulary import ACTION_NAMES, MODES, WAIT
from tegva.world.items import KIND_OF_SOURCE
from tegva.world.playbook import BUILT_IN_POLICIES

# Each is given several games at once, since a model is far quicker on a batch.
Player: TypeAlias = Callable[[list[Game]], Sequence[Sequence[int]]]  # a move for each game
Chooser: TypeAlias = Callable[[list[Game]], Sequence[int]]  # one action for each game at a decision, or -1
ESCALATE = ACTION_NAMES.index("escalate(incident:1)")
ORACLES = {"belief_oracle": "y_J_belief", "hindsight_oracle": "y_J"}


def follow(playbook: str, games: list[Game]) -> list[Sequence[int]]:
    return [game.plan(playbook) for game in games]


def do_nothing(games: list[Game]) -> list[Sequence[int]]:
    return [()] * len(games)


@dataclass(frozen=True)
class Asking:
    """Asks for one action at each decision, and does nothing at other wake-ups. `act_first` may take over."""

    choose: Chooser
    hand_over: int | None

    def __call__(self, games: list[Game]) -> list[Sequence[int]]:
        moves: dict[Game, Sequence[int]] = {}
        if self.hand_over is not None:
            moves |= {game: game.plan("act_first") for game in games if game.decisions_played >= self.hand_over}
        if asked := [game for game in games if game.is_decision and game not in moves]:
            for game, action in zip(asked, self.choose(asked), strict=True):
                moves[game] = [int(action)] if action >= 0 else []
                if action == ESCALATE and ESCALATE in game.plan("act_first"):
                    game.episode.defender["memory"]["escalated"] = True  # or its advice would be the same for ever
        return [moves.get(game, ()) for game in games]


def fixed_players(hand_over: int | None) -> dict[str, Player]:
    choosers: dict[str, Chooser] = {AlwaysWait.name: lambda games: [WAIT] * len(games), "random": _at_random}
    choosers |= {name: partial(_by_labels, labels) for name, labels in ORACLES.items()}
    return {
        **{name: partial(follow, name) for name in BUILT_IN_POLICIES},
        "do_nothing": do_nothing,
        **{name: Asking(choose, hand_over) for name, choose in choosers.items()},
    }


def _at_random(games: list[Game]) -> list[int]:
    return [np.random.default_rng([game.seed, game.step]).choice(game.candidates()) for game in games]


def _by_labels(name: str, games: list[Game]) -> list[int]:
    labelled = (game.label(game.candidates()) for game in games)
    return [labels["cand_action"][labels[name].argmin()] for labels in labelled]


def by_rule(rule: Rule, games: list[Game]) -> list[int]:
    return rule.choose(decisions_of(games)).tolist()


def by_model(name: str, model: Model, scaler: Scaler, games: list[Game]) -> list[int]:
    """For a callable as `tegva evaluate --model` takes it."""
    decisions = decisions_of(games)
    batch = batch_of(decisions, games, scaler)
    offered = batch["cand_mask"].copy()  # the model may write in its input
    costs = offered_costs(name, model(batch), offered)
    if not np.isfinite(costs).all():
        game = games[decisions.cand_decision[np.isfinite(costs).argmin()]]
        raise InputError(
            f"The model {name} must give each candidate a finite cost. See seed {game.seed}, step {game.step}."
        )
    return decisions.cand_action[decisions.menus.cheapest(costs) == 1].tolist()


def decisions_of(games: list[Game]) -> Decisions:
    """Just what the dataset would hold for these wake-ups."""
    shown = [game.items.take(shown_rows(game)) for game in games]
    menus = [game.candidates() for game in games]
    actions = np.concatenate(menus)
    return Decisions(
        time=seconds(np.array([game.step for game in games])),
        items=Items(_owners(shown), *(np.concatenate([items[name] for items in shown]) for name in ITEM_ARRAYS)),
        cand_decision=_owners(menus),
        cand_action=actions,
        cand_features=games[0].world.action_features[actions],
        playbook={mode: np.array(list(map(partial(_playbook_choice, mode), games, menus))) for mode in MODES},
    )


def _owners(lists: list[np.ndarray]) -> np.ndarray:
    return np.repeat(np.arange(len(lists)), list(map(len, lists)))


def _playbook_choice(mode: str, game: Game, menu: np.ndarray) -> int:
    first, *_ = game.plan(mode) or [WAIT]
    return menu.tolist().index(first) if first in menu else -1


def batch_of(decisions: Decisions, games: list[Game], scaler: Scaler) -> Arrays:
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
        "row": np.full(len(games), -1),
        "decision_time": decisions.time,
        "dec_tau": decisions.time.copy(),
        "dec_n_candidates": decisions.menus.sizes.copy(),
        "dec_backup_available": np.array([game.episode.scenario.backup_available for game in games]),
        **_padded(evidence, "present", np.bincount(items.decision, minlength=len(games))),
        **_padded(candidates, "cand_mask", decisions.menus.sizes),
    }


def _padded(columns: Arrays, mask_name: str, sizes: np.ndarray) -> Arrays:
    mask = np.arange(max(1, sizes.max())) < sizes[:, None]
    padded = {name: np.zeros((*mask.shape, *values.shape[1:]), values.dtype) for name, values in columns.items()}
    for name, values in columns.items():
        padded[name][mask] = values
    return padded | {mask_name: mask}
