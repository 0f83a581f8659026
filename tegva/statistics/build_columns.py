"""The columns of a `Pool` that only a build can give, because they need its episodes, worlds and rollouts."""

import numpy as np

from tegva.dataset.labels import (
    Arrays,
    beyond_belief,
    candidate_leads,
    candidate_rows,
    cost_terms,
    decision_rows,
    rollout_cost,
    total_weights,
)
from tegva.dataset.menus import Menus
from tegva.dataset.schema import SAMPLED_WORLD, covers_of
from tegva.recipe import Recipe
from tegva.statistics import label_noise
from tegva.statistics.choices import Choices
from tegva.store.parts import Tables
from tegva.vocabulary import FIRST_ACTUATOR_LINK, FIRST_MODULE, SABOTAGED_LINK, TARGET_GROUP, Cause
from tegva.vocabulary.clock import CHECKPOINT_STEPS, seconds

HOUR = 3600


def record_columns(tables: Tables, recipe: Recipe) -> tuple[Arrays, Arrays, Arrays]:
    """Return columns for the decisions, the candidates and the episodes, from the raw tables of whole episodes."""
    episodes = tables["episodes"]
    decisions = _incident_columns(tables) | _world_columns(tables["worlds"])
    of_decisions, candidates = _rollout_columns(tables, recipe)
    kept = ("seed", "cause", "sensor_fault", "backup_available", "ambiguous", "trip_code")
    decided = np.isin(episodes["seed"], tables["decisions"]["seed"])
    return decisions | of_decisions, candidates, {name: episodes[name] for name in kept} | {"decided": decided}


def _incident_columns(tables: Tables) -> Arrays:
    """Return the columns that describe each decision's incident.

    `pair_group` and `pair_link` are the sensor group and the link that an ambiguous incident is about, or -1.
    """
    decisions = tables["decisions"]
    episodes = tables["episodes"][np.searchsorted(tables["episodes"]["seed"], decisions["seed"])]
    target = episodes["target"]
    of_readings = (target < FIRST_ACTUATOR_LINK) | (target >= FIRST_MODULE)
    group = np.where(episodes["ambiguous"] & of_readings & (target >= 0), np.array(TARGET_GROUP)[target], -1)
    link = np.where(target < 0, SABOTAGED_LINK, target)
    return {
        "cause": episodes["cause"],
        "pair_group": group,
        "pair_link": np.where(episodes["ambiguous"] & (target < FIRST_MODULE), link, group),
        "since_onset": seconds(decisions["step"]) - episodes["onset"],
        "trace_separates_worlds": decisions["trace_separates_worlds"],
    }


def _world_columns(worlds: np.ndarray) -> Arrays:
    """Return the columns that describe each decision's belief. They mean nothing for a decision without a twin.

    Its twins count together, and the link fault is set against all other causes.
    """
    is_twin, is_link = worlds["world"] != SAMPLED_WORLD, covers_of(worlds) == Cause.LINK_FAULT
    starts, prior = np.flatnonzero(~is_twin), worlds["log_prior"]

    def log_total(values: np.ndarray, among: np.ndarray | bool = True) -> np.ndarray:
        return np.logaddexp.reduceat(np.where(among, values, -np.inf), starts)

    def log_likelihood(among: np.ndarray) -> np.ndarray:
        """Average these worlds' likelihoods by their priors, or equally if all their priors are 0."""
        weights = np.where(np.isinf(log_total(prior, among))[np.cumsum(~is_twin) - 1], 0.0, prior)
        return log_total(weights + worlds["log_likelihood"], among) - log_total(weights, among)

    with np.errstate(invalid="ignore"):  # a recipe can make a cause or its evidence impossible
        return {
            "prior_link": np.exp(log_total(prior, is_link) - log_total(prior)),
            "log_likelihood_ratio": log_likelihood(is_link) - log_likelihood(~is_link),
            "twin_excluded": np.logical_or.reduceat(worlds["excluded"], starts)
            & np.logical_and.reduceat(worlds["excluded"] | ~is_twin, starts),
            "twin_posterior": np.add.reduceat(worlds["weight"] * is_twin, starts),
            "p_attack": total_weights(worlds, worlds["cause"] == Cause.LINK_ATTACK),
            "beyond_belief": beyond_belief(worlds),
            "report_windows": worlds["report_windows"][starts],
        }


def _rollout_columns(tables: Tables, recipe: Recipe) -> tuple[Arrays, Arrays]:
    """Return the columns of the decisions and of the candidates that need single rollouts."""
    grid = tables["rollouts"].reshape(-1, recipe.replicates)
    sampled, twins = grid[grid["world"][:, 0] == SAMPLED_WORLD], grid[grid["world"][:, 0] != SAMPLED_WORLD]
    menus, actions = Menus(decision_rows(tables["decisions"], tables["candidates"])), candidate_leads(tables)
    twin_rows = candidate_rows(tables, twins[:, 0])
    twin_counts = np.bincount(twin_rows, minlength=len(sampled))

    def per_candidate(of_twins: np.ndarray) -> np.ndarray:
        return np.where(twin_counts > 0, np.bincount(twin_rows, of_twins, len(sampled)), np.nan)

    costs, twin_costs = rollout_cost(sampled, recipe.costs), rollout_cost(twins, recipe.costs)
    first_world = np.flatnonzero(tables["worlds"]["world"] == SAMPLED_WORLD)
    weights = tables["worlds"]["weight"][first_world[menus.decision[twin_rows]] + twins["world"][:, 0]]
    belief_costs = costs.copy()
    np.add.at(belief_costs, twin_rows, weights[:, None] * (twin_costs - costs[twin_rows]))
    twin_tripped = twins["trip_code"] > 0
    candidates = {
        "deviation": label_noise.sample_deviation(costs),
        "trip_code": sampled["trip_code"],
        "twin_deviation": per_candidate(label_noise.sample_deviation(twin_costs) / twin_counts[twin_rows]),
        "twin_trips": per_candidate(twin_tripped.sum(axis=1)),
        "twin_early_trips": per_candidate((twin_tripped & (seconds(twins["steps"]) <= HOUR)).sum(axis=1)),
        **{f"{name}_cost": term.mean(axis=1) for name, term in cost_terms(sampled, recipe.costs).items()},
    }
    short = sampled["horizon_steps"][menus.starts, 0] < recipe.checkpoints * CHECKPOINT_STEPS
    return _noise_columns(menus, actions, costs, belief_costs) | {"short_horizon": short}, candidates


def _noise_columns(menus: Menus, actions: np.ndarray, costs: np.ndarray, belief_costs: np.ndarray) -> Arrays:
    paired, independent = label_noise.pair_variances(menus, costs)
    disjoint, flip = label_noise.instability(menus, actions, costs)
    belief_disjoint, belief_flip = label_noise.instability(menus, actions, belief_costs)
    return {
        "paired_variance": paired,
        "independent_variance": independent,
        "not_separated": label_noise.runner_up_not_separated(Choices(menus, actions, costs.mean(axis=1)), costs),
        "best_set_disjoint": disjoint,
        "gather_flip": flip,
        "belief_best_set_disjoint": belief_disjoint,
        "belief_gather_flip": belief_flip,
    }
