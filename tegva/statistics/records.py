"""The columns that only a build can give: they need its episodes, worlds and single rollouts."""

import numpy as np

from tegva.clock import CHECKPOINT_STEPS, seconds
from tegva.dataset.labels import Arrays, candidate_rows, cost_terms, decision_rows, rollout_cost
from tegva.dataset.menus import Menus
from tegva.dataset.schema import SAMPLED_WORLD
from tegva.recipe import Recipe
from tegva.statistics import replicates
from tegva.statistics.choices import Choices
from tegva.store.parts import Tables
from tegva.vocabulary import TARGET_GROUP, Cause

HOUR = 3600


def record_columns(tables: Tables, recipe: Recipe) -> tuple[Arrays, Arrays, Arrays]:
    """Columns of the decisions, the candidates and the episodes, from the raw tables of whole episodes."""
    episodes = tables["episodes"]
    decisions = _incident_columns(tables) | _twin_columns(tables)
    of_decisions, candidates = _rollout_columns(tables, recipe, decisions["twin_posterior"])
    kept = ("seed", "cause", "sensor_fault", "backup_available", "ambiguous", "trip_code")
    decided = np.isin(episodes["seed"], tables["decisions"]["seed"])
    return decisions | of_decisions, candidates, {name: episodes[name] for name in kept} | {"decided": decided}


def _incident_columns(tables: Tables) -> Arrays:
    decisions = tables["decisions"]
    episodes = tables["episodes"][np.searchsorted(tables["episodes"]["seed"], decisions["seed"])]
    return {
        "cause": episodes["cause"],
        "pair_group": np.where(episodes["ambiguous"], np.array(TARGET_GROUP)[episodes["target"]], -1),
        "since_onset": seconds(decisions["step"]) - episodes["onset"],
        "trace_separates_worlds": decisions["trace_separates_worlds"],
    }


def _twin_columns(tables: Tables) -> Arrays:
    """Meaningless for a decision that has no twin."""
    worlds = tables["worlds"]
    sampled = worlds[worlds["world"] == SAMPLED_WORLD]
    twin, twins = sampled.copy(), worlds[worlds["world"] != SAMPLED_WORLD]
    twin["weight"] = 0
    twin[decision_rows(tables["decisions"], twins)] = twins
    is_link = sampled["cause"] == Cause.LINK_FAULT
    link, module = np.where(is_link, sampled, twin), np.where(is_link, twin, sampled)
    with np.errstate(invalid="ignore"):  # a recipe can make a cause or its evidence impossible
        return {
            "prior_link": np.exp(link["log_prior"] - np.logaddexp(link["log_prior"], module["log_prior"])),
            "log_likelihood_ratio": link["log_likelihood"] - module["log_likelihood"],
            "twin_excluded": twin["excluded"],
            "twin_posterior": twin["weight"],
            "report_windows": sampled["report_windows"],
        }


def _rollout_columns(tables: Tables, recipe: Recipe, twin_posterior: np.ndarray) -> tuple[Arrays, Arrays]:
    grid = tables["rollouts"].reshape(-1, recipe.replicates)
    sampled, twins = grid[grid["world"][:, 0] == SAMPLED_WORLD], grid[grid["world"][:, 0] != SAMPLED_WORLD]
    menus, actions = Menus(decision_rows(tables["decisions"], tables["candidates"])), tables["candidates"]["action"]
    twin_rows = candidate_rows(tables, twins[:, 0])

    def per_candidate(of_twins: np.ndarray) -> np.ndarray:
        values = np.full(len(sampled), np.nan)
        values[twin_rows] = of_twins
        return values

    costs, twin_costs = rollout_cost(sampled, recipe.costs), rollout_cost(twins, recipe.costs)
    belief_costs = costs.copy()
    belief_costs[twin_rows] += twin_posterior[menus.decision[twin_rows], None] * (twin_costs - costs[twin_rows])
    twin_tripped = twins["trip_code"] > 0
    candidates = {
        "deviation": replicates.sample_deviation(costs),
        "trip_code": sampled["trip_code"],
        "twin_deviation": per_candidate(replicates.sample_deviation(twin_costs)),
        "twin_trips": per_candidate(twin_tripped.sum(axis=1)),
        "twin_early_trips": per_candidate((twin_tripped & (seconds(twins["steps"]) <= HOUR)).sum(axis=1)),
        **{f"{name}_cost": term.mean(axis=1) for name, term in cost_terms(sampled, recipe.costs).items()},
    }
    short = sampled["horizon_steps"][menus.starts, 0] < recipe.checkpoints * CHECKPOINT_STEPS
    return _noise_columns(menus, actions, costs, belief_costs) | {"short_horizon": short}, candidates


def _noise_columns(menus: Menus, actions: np.ndarray, costs: np.ndarray, belief_costs: np.ndarray) -> Arrays:
    paired, independent = replicates.pair_variances(menus, costs)
    disjoint, flip = replicates.instability(menus, actions, costs)
    belief_disjoint, belief_flip = replicates.instability(menus, actions, belief_costs)
    return {
        "paired_variance": paired,
        "independent_variance": independent,
        "not_separated": replicates.runner_up_not_separated(Choices(menus, actions, costs.mean(axis=1)), costs),
        "best_set_disjoint": disjoint,
        "gather_flip": flip,
        "belief_best_set_disjoint": belief_disjoint,
        "belief_gather_flip": belief_flip,
    }
