"""The adapter that lets a rule or a model, which chooses one candidate at a decision, play whole episodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.features.items import ITEM_ARRAYS, Items
from tegva.benchmark.rules.base import Rule
from tegva.benchmark.scoring.user_models import Model, offered_costs
from tegva.dataset.action_features import action_features
from tegva.dataset.labels import Arrays
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.recipe import Recipe
from tegva.simulation.batch_inputs import BatchInputs, batch_inputs
from tegva.simulation.driver import Driver
from tegva.simulation.hidden import labels_of
from tegva.vocabulary import ACTIONS, WAIT, Tool
from tegva.vocabulary.clock import NEVER, steps_covering

# A chooser is given the rows of a driver that stand at a decision. It returns an action for each, or -1 for none.
Chooser: TypeAlias = Callable[[Driver, np.ndarray], Sequence[int] | np.ndarray]
# After each action, a rule waits for this many steps. Only a monitor has a time.
WAITING_STEPS = np.array([steps_covering(each.argument) if each.tool == Tool.MONITOR else 0 for each in ACTIONS])


def play_by_choices(choose: Chooser, hand_over: int | None, driver: Driver) -> Iterator[int]:
    """Play all of a driver's episodes, and yield each one's row as it ends.

    The chooser is asked at each decision, and nothing is done at other wake-ups. To a rule `monitor(T)` means "wait",
    so after one it is not asked for T seconds. After `hand_over` decisions, `act_first` plays the rest.
    """
    limit = NEVER if hand_over is None else hand_over
    decisions, waits_until = np.zeros((2, len(driver.rows)), np.int64)
    rows = driver.rows
    while len(rows := rows[decisions[rows] < limit]):
        running = driver.advance(rows)
        if len(running) < len(rows):
            yield from np.setdiff1d(rows, running).tolist()
        rows, steps = running, driver.steps()
        asked = rows[driver.surveys["is_decision"][rows] & (steps[rows] >= waits_until[rows])]
        if len(asked):
            decisions[asked] += 1
            actions = np.asarray(choose(driver, asked))
            acting, actions = asked[actions >= 0], actions[actions >= 0]
            accepted = driver.submit_each(acting, actions[:, None])
            waits_until[acting] = steps[acting] + WAITING_STEPS[actions] * accepted
    handed_over = np.flatnonzero(~driver.surveys["over"])
    driver.sleep(handed_over, until=(waits_until[handed_over] - 1).tolist())
    driver.play_out("act_first")
    yield from handed_over.tolist()


def always_wait(driver: Driver, rows: np.ndarray) -> list[int]:
    return [WAIT] * len(rows)


def at_random(driver: Driver, rows: np.ndarray) -> list[int]:
    positions = [driver.positions[row] for row in rows]
    return [
        np.random.default_rng([each.episode.scenario.seed, each.episode.step]).choice(each.candidates())
        for each in positions
    ]


def by_labels(label: str, driver: Driver, rows: np.ndarray) -> list[int]:
    """Choose as an oracle: roll out every candidate, and take the one with the least value of this label."""
    labelled = (labels_of(driver.positions[row], driver.positions[row].candidates()) for row in rows)
    return [labels["cand_action"][labels[label].argmin()] for labels in labelled]


def by_rule(rule: Rule, driver: Driver, rows: np.ndarray) -> np.ndarray:
    return rule.choose(_decisions_of(batch_inputs(driver, rows), driver.engine.recipe))


def by_model(name: str, model: Model, scaler: Scaler, driver: Driver, rows: np.ndarray) -> np.ndarray:
    """Choose by a callable such as `tegva evaluate --model` takes."""
    inputs = batch_inputs(driver, rows)
    decisions = _decisions_of(inputs, driver.engine.recipe)
    batch = _batch_of(decisions, inputs.backup_available, scaler)
    offered = batch["cand_mask"].copy()  # The model may write in its input.
    costs = offered_costs(name, model(batch), offered)
    if not np.isfinite(costs).all():
        episode = driver.positions[rows[decisions.cand_decision[np.isfinite(costs).argmin()]]].episode
        raise InputError(
            f"The model {name} must give each candidate a finite cost. "
            f"See seed {episode.scenario.seed}, step {episode.step}."
        )
    return decisions.cand_action[decisions.menus.cheapest(costs) == 1]


def _decisions_of(inputs: BatchInputs, recipe: Recipe) -> Decisions:
    """Return the wake-ups in the form in which a rule reads stored decisions."""
    owners, actions = inputs.cand_decision, inputs.cand_action
    places = np.full((len(inputs.time), len(recipe.vocabulary.actions)), -1)
    places[owners, actions] = np.arange(len(owners)) - np.searchsorted(owners, owners)
    return Decisions(
        time=inputs.time,
        items=Items(**inputs.items),
        cand_decision=owners,
        cand_action=actions,
        cand_features=action_features(recipe)[actions],
        playbook={mode: places[np.arange(len(places)), advised] for mode, advised in inputs.advised.items()},
        vocabulary=recipe.vocabulary,
    )


def _batch_of(decisions: Decisions, backup_available: np.ndarray, scaler: Scaler) -> Arrays:
    """Return the inputs as `Split.batches` gives them: scaled, and padded with zeros. Every `row` is -1."""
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
