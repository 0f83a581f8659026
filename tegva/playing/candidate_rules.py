"""The adapter that lets a rule or a model, which chooses one candidate at a decision, play whole episodes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np

from tegva.benchmark.decisions import Decisions
from tegva.benchmark.features.items import ITEM_ARRAYS, Items
from tegva.benchmark.rules.base import Rule
from tegva.benchmark.rules.margins import with_margin
from tegva.benchmark.scoring.user_models import Model, offered_costs
from tegva.dataset.action_features import action_features
from tegva.dataset.labels import Arrays
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.dataset.menus import Menus
from tegva.dataset.scaler import Scaler
from tegva.dataset.whole_moves import features_beside_follow_up
from tegva.errors import InputError
from tegva.recipe import Recipe
from tegva.simulation.batch_inputs import BatchInputs, batch_inputs
from tegva.simulation.driver import Driver
from tegva.simulation.hidden import labels_of
from tegva.vocabulary import ACTIONS, WAIT, Tool
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING
from tegva.vocabulary.clock import NEVER, steps_covering

# A chooser is given the rows of a driver that stand at a decision. It returns a candidate for each, or -1 for none.
Chooser: TypeAlias = Callable[[Driver, np.ndarray], Sequence[int] | np.ndarray]
# After each action, a rule waits for this many steps. Only a monitor has a time.
WAITING_STEPS = np.array([steps_covering(each.argument) if each.tool == Tool.MONITOR else 0 for each in ACTIONS])


def play_by_choices(choose: Chooser, hand_over: int | None, driver: Driver) -> Iterator[int]:
    """Play all of a driver's episodes, and yield each one's row as it ends.

    The chooser is asked at each wake-up that a build could label. At the others, the follow-up plays if the recipe
    offers its move, and otherwise nobody does. To a rule `monitor(T)` means "wait", so after one nobody plays for T
    seconds. After `hand_over` decisions, the follow-up plays the rest.
    """
    settings = driver.engine.recipe.decisions
    limit = NEVER if hand_over is None else hand_over
    decisions, waits_until = np.zeros((2, len(driver.rows)), np.int64)
    rows = driver.rows
    while len(rows := rows[decisions[rows] < limit]):
        running = driver.advance(rows)
        if len(running) < len(rows):
            yield from np.setdiff1d(rows, running).tolist()
        rows, steps = running, driver.steps()
        awake = rows[steps[rows] >= waits_until[rows]]
        is_asked = driver.surveys["is_decision"][awake] | settings.whole_episode
        asked = awake[is_asked]
        if settings.follow_up_candidates:
            driver.follow_up(awake[~is_asked])
        if len(asked):
            decisions[asked] += 1
            actions = np.asarray(choose(driver, asked))
            driver.follow_up(asked[actions == FOLLOW_UP])
            is_action = (actions >= 0) & (actions < NOTHING)
            acting, actions = asked[is_action], actions[is_action]
            accepted = driver.submit_each(acting, actions[:, None])
            waits_until[acting] = steps[acting] + WAITING_STEPS[actions] * accepted
    handed_over = np.flatnonzero(~driver.surveys["over"])
    driver.sleep(handed_over, until=(waits_until[handed_over] - 1).tolist())
    driver.play_out()
    yield from handed_over.tolist()


def always_wait(driver: Driver, rows: np.ndarray) -> list[int]:
    return [WAIT] * len(rows)


def at_random(driver: Driver, rows: np.ndarray) -> list[int]:
    positions = [driver.positions[row] for row in rows]
    return [
        np.random.default_rng([each.episode.scenario.seed, each.episode.step]).choice(each.offered())
        for each in positions
    ]


def by_labels(label: str, driver: Driver, rows: np.ndarray) -> list[int]:
    """Choose as an oracle: roll out every candidate, and take the one with the least value of this label."""
    labelled = (labels_of(driver.positions[row], driver.positions[row].offered()) for row in rows)
    return [labels["cand_action"][labels[label].argmin()] for labels in labelled]


def by_rule(rule: Rule, driver: Driver, rows: np.ndarray) -> np.ndarray:
    return rule.choose(_decisions_of(batch_inputs(driver, rows), driver.engine.recipe))


def by_model(name: str, model: Model, scaler: Scaler, margin: float, driver: Driver, rows: np.ndarray) -> np.ndarray:
    """Choose by a callable such as `tegva evaluate --model` takes. It departs from `follow_up` by the margin."""
    inputs = batch_inputs(driver, rows)
    decisions = _decisions_of(inputs, driver.engine.recipe)
    batch = _batch_of(decisions, inputs, scaler)
    offered = batch["cand_mask"].copy()  # The model may write in its input.
    costs = offered_costs(name, model(batch), offered)
    if not np.isfinite(costs).all():
        episode = driver.positions[rows[decisions.cand_decision[np.isfinite(costs).argmin()]]].episode
        raise InputError(
            f"The model {name} must give each candidate a finite cost. "
            f"See seed {episode.scenario.seed}, step {episode.step}."
        )
    return decisions.cand_action[decisions.menus.cheapest(with_margin(costs, decisions.cand_action, margin)) == 1]


def _decisions_of(inputs: BatchInputs, recipe: Recipe) -> Decisions:
    """Return the wake-ups in the form in which a rule reads stored decisions."""
    owners, actions, by_action = inputs.cand_decision, inputs.cand_action, action_features(recipe)
    if inputs.follow_up_moves is None:
        features = by_action[actions]
    else:
        features = features_beside_follow_up(by_action, recipe.vocabulary, actions, owners, inputs.follow_up_moves)
    menus, idle = Menus(owners), NOTHING if recipe.decisions.follow_up_candidates else WAIT

    def places(advised: np.ndarray) -> np.ndarray:
        rows = menus.first(actions == np.where(advised == WAIT, idle, advised)[owners])
        return np.where(rows < 0, -1, rows - menus.starts)

    return Decisions(
        time=inputs.time,
        items=Items(**inputs.items),
        cand_decision=owners,
        cand_action=actions,
        cand_features=features,
        playbook={mode: places(advised) for mode, advised in inputs.advised.items()},
        vocabulary=recipe.vocabulary,
        operating_mode=inputs.operating_mode,
    )


def _batch_of(decisions: Decisions, inputs: BatchInputs, scaler: Scaler) -> Arrays:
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
        "dec_backup_available": inputs.backup_available,
        **({"dec_operating_mode": inputs.operating_mode} if decisions.vocabulary.has_modes else {}),
        **_padded(evidence, "present", np.bincount(items.decision, minlength=len(decisions))),
        **_padded(candidates, "cand_mask", decisions.menus.sizes),
    }


def _padded(columns: Arrays, mask_name: str, sizes: np.ndarray) -> Arrays:
    mask = np.arange(max(1, sizes.max())) < sizes[:, None]
    padded = {name: np.zeros((*mask.shape, *values.shape[1:]), values.dtype) for name, values in columns.items()}
    for name, values in columns.items():
        padded[name][mask] = values
    return padded | {mask_name: mask}
