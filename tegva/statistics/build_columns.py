"""The columns of a `Pool` that only a build can give, because they need its episodes, worlds and rollouts."""

from functools import partial

import numpy as np

from tegva.dataset.labels import (
    Arrays,
    beyond_belief,
    candidate_rows,
    cost_terms,
    rollout_cost,
    total_weights,
)
from tegva.dataset.menus import Menus
from tegva.dataset.replicates import decision_rows, over_equal_replicates
from tegva.dataset.schema import SAMPLED_WORLD, covers_of
from tegva.dataset.split_rule import take_rows
from tegva.recipe import Recipe
from tegva.statistics import label_noise
from tegva.store.parts import Tables
from tegva.vocabulary import FIRST_ACTUATOR_LINK, FIRST_MODULE, SABOTAGED_LINK, TARGET_GROUP, Cause
from tegva.vocabulary.clock import CHECKPOINT_STEPS, seconds

HOUR = 3600


def record_columns(tables: Tables, recipe: Recipe) -> tuple[Arrays, Arrays, Arrays]:
    """Return columns for the decisions, the candidates and the episodes, from the raw tables of whole episodes."""
    episodes = tables["episodes"]
    decisions = _incident_columns(tables) | _world_columns(tables["worlds"])
    of_decisions, candidates = over_equal_replicates(tables, recipe.replicates, partial(_rollout_columns, recipe))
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


def _rollout_columns(recipe: Recipe, tables: Tables, replicates: int) -> tuple[Arrays, Arrays]:
    """Return the columns that need single rollouts, for decisions with this many replicates and their candidates."""
    rollouts, is_sampled = tables["rollouts"], tables["rollouts"]["world"] == SAMPLED_WORLD
    sampled, twins = (take_rows(rollouts, chosen).reshape(-1, replicates) for chosen in (is_sampled, ~is_sampled))
    menus = Menus(decision_rows(tables["decisions"], tables["candidates"]))
    twin_rows = candidate_rows(tables, twins[:, 0])
    twin_counts = np.bincount(twin_rows, minlength=len(sampled))

    def per_candidate(of_twins: np.ndarray) -> np.ndarray:
        return np.where(twin_counts > 0, np.bincount(twin_rows, of_twins, len(sampled)), np.nan)

    costs, twin_costs = rollout_cost(sampled, recipe.costs), rollout_cost(twins, recipe.costs)
    tripped, twin_tripped = sampled["trip_code"] > 0, twins["trip_code"] > 0
    candidates = {
        "deviation": label_noise.sample_deviation(costs),
        "trip_code": sampled["trip_code"][:, : recipe.replicates],
        "trips": tripped.sum(axis=1),
        "early_trips": (tripped & (seconds(sampled["steps"]) <= HOUR)).sum(axis=1),
        "twin_deviation": per_candidate(label_noise.sample_deviation(twin_costs) / twin_counts[twin_rows]),
        "twin_trips": per_candidate(twin_tripped.sum(axis=1)),
        "twin_early_trips": per_candidate((twin_tripped & (seconds(twins["steps"]) <= HOUR)).sum(axis=1)),
        **{f"{name}_cost": term.mean(axis=1) for name, term in cost_terms(sampled, recipe.costs).items()},
    }
    short = sampled["horizon_steps"][menus.starts, 0] < recipe.checkpoints * CHECKPOINT_STEPS
    paired, independent = label_noise.pair_variances(menus, costs)
    decisions = {"short_horizon": short, "paired_variance": paired, "independent_variance": independent}
    hindsight, belief = label_noise.noisy_labels(tables, replicates, recipe).values()
    decisions["not_separated"] = hindsight.runner_up_not_separated()
    decisions["best_set_disjoint"], decisions["gather_flip"] = hindsight.instability()
    decisions["belief_best_set_disjoint"], decisions["belief_gather_flip"] = belief.instability()
    decisions["best_settled"], decisions["gather_settled"] = belief.best_is_settled(), belief.gathering_is_settled()
    return decisions, candidates
