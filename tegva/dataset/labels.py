"""The arithmetic that turns rollouts and the worlds' weights into labels. Building and relabelling both use it.

Stored labels use only + - * / and sqrt, in a fixed order, so they are the same on every CPU.
"""

import math

import numpy as np

from tegva.dataset.action_features import action_features
from tegva.dataset.lookups import ACTION_FAMILY, DISTURBS
from tegva.dataset.replicates import (
    block_means,
    block_sizes,
    decision_rows,
    ordered_sum,
    over_equal_replicates,
    replicate_counts,
    standard_error,
)
from tegva.dataset.schema import COST_QUANTITIES, OBSERVED, SAMPLED_WORLD, covers_of
from tegva.dataset.whole_moves import features_beside_follow_up, lead_actions
from tegva.recipe import Recipe
from tegva.recipe.sections import Costs
from tegva.store.parts import Tables
from tegva.vocabulary import Cause, Family
from tegva.vocabulary.candidates import CANDIDATE_CODES
from tegva.vocabulary.clock import CHECKPOINT_STEPS, STEP_HOURS, seconds

Arrays = dict[str, np.ndarray]
LABEL_TABLES = ("episodes", "decisions", "candidates", "worlds", "rollouts")
_FIRST_ACTION_EVENTS = ("first_rejected", "first_started", "first_completed")


def cost_terms(rollouts: np.ndarray, costs: Costs) -> Arrays:
    """Return the weighted terms of each rollout's cost at its horizon, by the names of their weights."""
    return _weighted(_charged(rollouts, -1, rollouts["trip_code"] > 0), costs)


def _charged(rollouts: np.ndarray, checkpoint: int, tripped: np.ndarray) -> Arrays:
    """Return what each rollout is charged for at a checkpoint, by the keys of `OBSERVED`."""
    quantities = {name: rollouts[name][..., checkpoint] for name, _ in COST_QUANTITIES}
    return {"tripped": tripped, **quantities, "fault_left_open": ~tripped & ~rollouts["resolved"][..., checkpoint]}


def _weighted(charged: Arrays, costs: Costs) -> Arrays:
    return {
        "trip": costs.trip * charged["tripped"],
        "near_limit": costs.near_limit * (charged["near_limit_steps"] * STEP_HOURS),
        "lost_production": costs.lost_production * charged["lost_production_hours"],
        "backup": costs.backup * (charged["backup_steps"] * STEP_HOURS),
        "effort": costs.effort * charged["resource_units"],
        "open_fault": costs.open_fault * charged["fault_left_open"],
    }


def set_observed(candidates: np.ndarray, rollouts: np.ndarray) -> None:
    """Fill in the `OBSERVED` columns of some candidates, from the observer's rollouts by candidate and replicate."""
    for checkpoint in range(rollouts["resolved"].shape[-1]):
        tripped = (rollouts["trip_code"] > 0) & (rollouts["steps"] <= (checkpoint + 1) * CHECKPOINT_STEPS)
        for name, values in _charged(rollouts, checkpoint, tripped).items():
            candidates[OBSERVED[name]][:, checkpoint] = _mean(values.astype(np.float64))


def _observer_label(candidates: np.ndarray, recipe: Recipe) -> Arrays:
    """Return `y_J_observer` if the candidates have the columns that it is computed from."""
    if not set(OBSERVED.values()) <= set(candidates.dtype.names or ()):
        return {}
    means = {name: candidates[column][:, -1] for name, column in OBSERVED.items()}
    return {"y_J_observer": sum(_weighted(means, recipe.costs).values(), np.zeros(len(candidates)))}


def rollout_cost(rollouts: np.ndarray, costs: Costs) -> np.ndarray:
    """Return the cost J of each rollout, which is the sum of its `cost_terms`."""
    return sum(cost_terms(rollouts, costs).values(), np.zeros(rollouts.shape))


def candidate_rows(tables: Tables, rows: np.ndarray) -> np.ndarray:
    """Return the index into the candidates table for each of `rows`, which have a seed, a step and an action."""

    def key(table: np.ndarray) -> np.ndarray:
        return decision_rows(tables["decisions"], table) * CANDIDATE_CODES + table["action"]

    return np.searchsorted(key(tables["candidates"]), key(rows))


def candidate_leads(tables: Tables) -> np.ndarray:
    """Return the action that gives each candidate its tool, family and target. See `whole_moves`."""
    decisions, candidates = tables["decisions"], tables["candidates"]
    if "follow_up_move" not in (decisions.dtype.names or ()):
        return candidates["action"]
    return lead_actions(candidates["action"], decision_rows(decisions, candidates), decisions["follow_up_move"])


def decision_arrays(tables: Tables) -> Arrays:
    """Return `decision_time`, `segment` and the `dec_` arrays. Segments count from 0 within these tables.

    `dec_replicates` is left out if the tables have no rollouts.
    """
    decisions, worlds = tables["decisions"], tables["worlds"]
    episodes = tables["episodes"][np.searchsorted(tables["episodes"]["seed"], decisions["seed"])]
    twins = worlds[worlds["world"] != SAMPLED_WORLD]
    twin_rows, rows = decision_rows(decisions, twins), np.arange(len(decisions))
    segment = np.unique(decisions["seed"], return_inverse=True)[1].astype(np.int64)
    has_modes = "operating_mode" in (episodes.dtype.names or ())
    return {
        "decision_time": seconds(decisions["step"]),
        "segment": segment,
        "dec_tau": seconds(decisions["step"]),
        "dec_segment": segment,
        "dec_episode_seed": decisions["seed"].astype(np.int64),
        "dec_step": decisions["step"].astype(np.int64),
        "dec_n_candidates": decisions["n_candidates"].astype(np.int64),
        **({"dec_chance": decisions["chance"].copy()} if "chance" in (decisions.dtype.names or ()) else {}),
        **({"dec_replicates": replicate_counts(decisions, tables["rollouts"])} if "rollouts" in tables else {}),
        "dec_explored": decisions["explored"].copy(),
        "dec_backup_available": episodes["backup_available"].copy(),
        **({"dec_operating_mode": episodes["operating_mode"].astype(np.int64)} if has_modes else {}),
        "dec_baseline_act_first": decisions["baseline_act_first"].astype(np.int64),
        "dec_baseline_investigate_first": decisions["baseline_investigate_first"].astype(np.int64),
        "dec_onset": decisions["onset_applied"].copy(),
        "dec_kind": np.where(decisions["onset_applied"], episodes["cause"], Cause.NONE).astype(np.int64),
        "dec_oracle_tts": np.where(decisions["deadline_steps"] >= 0, seconds(decisions["deadline_steps"]), np.nan),
        "dec_family": episodes["ambiguous"].copy(),
        "dec_posterior": worlds["weight"][worlds["world"] == SAMPLED_WORLD],
        "dec_twin_ok": np.isin(rows, twin_rows[twins["reached"]]),
        "dec_belief_fallback": ~episodes["ambiguous"]
        | np.isin(rows, twin_rows[~twins["reached"] & (twins["weight"] > 0)])
        | beyond_belief(worlds),
    }


def beyond_belief(worlds: np.ndarray) -> np.ndarray:
    """Return, for each decision, whether the evidence rules out every world that the defender believes in."""
    possible = ~worlds["excluded"] & np.isfinite(worlds["log_prior"] + worlds["log_likelihood"])
    return ~np.logical_or.reduceat(possible, np.flatnonzero(worlds["world"] == SAMPLED_WORLD))


def candidate_arrays(tables: Tables, recipe: Recipe) -> Arrays:
    """Return the `cand_` arrays. `cand_decision` counts from 0 within these tables."""
    actions = tables["candidates"]["action"].astype(np.int64)
    decision, by_action = decision_rows(tables["decisions"], tables["candidates"]), action_features(recipe)
    if recipe.vocabulary.has_follow_up_columns:
        moves = tables["decisions"]["follow_up_move"]
        features = features_beside_follow_up(by_action, recipe.vocabulary, actions, decision, moves)
    else:
        features = by_action[actions]
    return {"cand_features": features, "cand_action": actions, "cand_decision": decision}


def label_arrays(tables: Tables, recipe: Recipe) -> Arrays:
    """Return every `y_` array, with one row per candidate. `tables` holds the `LABEL_TABLES` of whole episodes.

    An array with a column for each replicate keeps only those that every decision has.
    """

    def labels(equal: Tables, replicates: int) -> tuple[Arrays, Arrays]:
        arrays = _labels(equal, replicates, recipe)
        return {}, {name: each[:, : recipe.replicates] if each.ndim == 2 else each for name, each in arrays.items()}

    return over_equal_replicates(tables, recipe.replicates, labels)[1]


def _labels(tables: Tables, replicates: int, recipe: Recipe) -> Arrays:
    """Return the labels of decisions that all have this many replicates."""
    candidates = tables["candidates"]
    grid = tables["rollouts"].reshape(-1, replicates)  # one row per (decision, world, candidate)
    sampled = grid["world"][:, 0] == SAMPLED_WORLD
    costs, tripped = rollout_cost(grid, recipe.costs), (grid["trip_code"] > 0).astype(np.float64)
    mean_costs, trip_shares = _mean(costs), _mean(tripped)
    decision = decision_rows(tables["decisions"], candidates)
    observe = ACTION_FAMILY[candidate_leads(tables)] == Family.OBSERVE
    hindsight = mean_costs[sampled]
    deviations = costs[sampled] - hindsight[:, None]
    sizes = block_sizes(replicates, recipe.labels.stratified)
    belief, belief_trips, by_block = posterior_means(
        tables, grid[:, 0], mean_costs, trip_shares, block_means(costs, sizes)
    )
    own = grid[sampled]
    horizon, stop = _horizon_and_stop(tables["episodes"], own, recipe)
    return {
        "y_J": hindsight,
        "y_J_std": np.sqrt(_mean(deviations * deviations)),
        "y_regret": hindsight - _lowest(hindsight, decision),
        "y_p_trip": trip_shares[sampled],
        "y_trip_event": tripped[sampled],
        "y_trip_time": stop,
        "y_horizon": horizon,
        **_resolution(tables, own["resolved"][..., -1], own["mitigated"][..., -1]),
        **_first_action(own, stop),
        "y_observe": observe,
        "y_voi": _value_of_information(hindsight, observe, decision),
        "y_J_belief": belief,
        "y_J_belief_error": standard_error(by_block - _decision_means(by_block, decision), sizes),
        "y_p_trip_belief": belief_trips,
        "y_voi_belief": _value_of_information(belief, observe, decision),
        **_observer_label(candidates, recipe),
    }


def _horizon_and_stop(episodes: np.ndarray, rollouts: np.ndarray, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Return the seconds from the decision to each rollout's horizon, and to its stop.

    Under the published numerics a horizon is not rounded to the step that reaches it.
    """
    if not recipe.summed_clock:
        return seconds(rollouts["horizon_steps"]), seconds(rollouts["steps"])
    end = episodes["onset"][np.searchsorted(episodes["seed"], rollouts["seed"])] + recipe.incidents.duration
    horizon = np.minimum(end - seconds(rollouts["step"]), recipe.horizon)
    return horizon, np.where(rollouts["trip_code"] > 0, seconds(rollouts["steps"]), horizon)


def _mean(values: np.ndarray) -> np.ndarray:
    return ordered_sum(values) / values.shape[-1]


def _mean_where(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):
        means = ordered_sum(np.where(counted, values, 0)) / counted.sum(axis=-1)
    return np.where(counted.any(axis=-1), means, np.nan)  # the NaN of 0/0 has a sign that depends on the CPU


def _lowest(values: np.ndarray, decision: np.ndarray) -> np.ndarray:
    """Return, for each candidate, the lowest value among the candidates of its decision."""
    lowest = np.full(decision.max(initial=0) + 1, np.inf)
    np.minimum.at(lowest, decision, values)
    return lowest[decision]


def _decision_means(values: np.ndarray, decision: np.ndarray) -> np.ndarray:
    """Return, for each candidate's row of values, the mean of the rows of its decision."""
    return (_totals(decision, values) / np.bincount(decision)[:, None])[decision]


def _totals(groups: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Add up the values, or the rows of values, of each group in order."""
    if values.ndim == 1:
        return np.bincount(groups, values).astype(np.float64)
    return np.stack([_totals(groups, column) for column in values.T], axis=-1)


def _value_of_information(costs: np.ndarray, observe: np.ndarray, decision: np.ndarray) -> np.ndarray:
    """Return how much less each observation costs than the best other candidate, and NaN for those others."""
    return np.where(observe, _lowest(np.where(observe, np.inf, costs), decision) - costs, np.nan)


def posterior_means(tables: Tables, first_rollouts: np.ndarray, *quantities: np.ndarray) -> list[np.ndarray]:
    """Return each quantity's mean over worlds for each candidate, weighted by the posterior.

    `first_rollouts` has one rollout of each (decision, world, candidate), and each quantity has a value or a row of
    values for each.
    """
    weights = label_weights(tables["worlds"])
    weight = weights[decision_rows(tables["decisions"], first_rollouts), first_rollouts["world"]]
    candidate = candidate_rows(tables, first_rollouts)
    return [_totals(candidate, (weight * values.T).T) for values in quantities]


def label_weights(worlds: np.ndarray) -> np.ndarray:
    """Return the weights that belief labels give these rows of the worlds table, by decision and world."""
    is_first = worlds["world"] == SAMPLED_WORLD
    world_decision = np.cumsum(is_first) - 1
    weights = np.zeros((np.count_nonzero(is_first), int(worlds["world"].max(initial=0)) + 1))
    weights[world_decision, worlds["world"]] = np.where(worlds["excluded"], 0.0, worlds["weight"])
    # With no other world left, or a possible one that has no rollouts, belief is an exact copy of hindsight.
    copied = np.count_nonzero(np.delete(weights, SAMPLED_WORLD, axis=1), axis=1) == 0
    copied[world_decision[~worlds["reached"] & (worlds["weight"] > 0)]] = True
    weights[copied] = np.arange(weights.shape[1]) == SAMPLED_WORLD
    return weights


def _resolution(tables: Tables, resolved: np.ndarray, mitigated: np.ndarray) -> Arrays:
    episodes = tables["episodes"]
    undefined = np.isin(tables["candidates"]["seed"], episodes["seed"][DISTURBS[episodes["cause"]]])
    return {
        "y_p_resolved": np.where(undefined, np.nan, _mean(resolved)),
        "y_p_mitigated": np.where(undefined, np.nan, _mean(mitigated)),
    }


def _first_action(rollouts: np.ndarray, stop: np.ndarray) -> Arrays:
    """Return the labels that tell whether a rollout's first action succeeded, and how long it ran."""
    rejected, started, completed, steps = (rollouts[name] for name in (*_FIRST_ACTION_EVENTS, "steps"))
    refused, done = rejected >= 0, completed >= 0
    censored = ~refused & ~done
    observed = seconds(np.where(started >= 0, np.where(done, completed, steps) - started, 0))
    observed = np.maximum(observed - censored * (seconds(steps) - stop), 0.0)
    return {
        "y_first_censored": censored.astype(np.float64),
        "y_duration_censored": censored.astype(np.float64),
        "y_p_success": _mean_where(done, ~censored),
        "y_duration": _mean_where(observed, done),
        "y_duration_time": np.where(refused, np.nan, observed),
    }


def first_checkpoints(rows: np.ndarray, checkpoints: int) -> np.ndarray:
    """Return a copy of some rollouts or candidates in which each column by checkpoint has only the first few."""
    fields = [(name, kind, *[(checkpoints,) for _ in shape]) for name, kind, *shape in rows.dtype.descr]
    short = np.empty(len(rows), fields)
    for name in short.dtype.names or ():
        short[name] = rows[name] if rows[name].ndim == 1 else rows[name][:, :checkpoints]
    return short


def shortened(rollouts: np.ndarray, checkpoints: int) -> np.ndarray:
    """Return the rollouts as a build with a horizon of `checkpoints` half hours would have recorded them."""
    horizon, short = checkpoints * CHECKPOINT_STEPS, first_checkpoints(rollouts, checkpoints)
    short["trip_code"][rollouts["steps"] > horizon] = 0
    for name in ("steps", "horizon_steps"):
        short[name] = np.minimum(rollouts[name], horizon)
    for name in _FIRST_ACTION_EVENTS:
        short[name][rollouts[name] > horizon] = -1
    return short


def perturbed(worlds: np.ndarray, temperature: float, shift: float) -> np.ndarray:
    """Return the worlds with weights proportional to prior × likelihood ** temperature, times exp(shift) for a link.

    At infinite temperature the likeliest world takes all the weight; among equals, the one with the largest shifted
    prior does. An excluded world stays excluded, and a cause that the recipe never draws stays impossible.
    """
    first = worlds["world"] == SAMPLED_WORLD
    starts, decision = np.flatnonzero(first), np.cumsum(first) - 1
    prior = np.where(worlds["excluded"], -np.inf, worlds["log_prior"] + shift * (covers_of(worlds) == Cause.LINK_FAULT))

    def relative(scores: np.ndarray) -> np.ndarray:
        """Return each score minus the best score of its decision."""
        best = np.maximum.reduceat(scores, starts)[decision]
        return np.subtract(scores, best, out=np.zeros(len(scores)), where=scores != best)

    if math.isinf(temperature):
        likeliest = relative(np.where(np.isinf(prior), -np.inf, worlds["log_likelihood"])) == 0
        odds = (relative(np.where(likeliest, prior, -np.inf)) == 0).astype(float)
    else:
        odds = np.exp(relative(prior + temperature * worlds["log_likelihood"] if temperature else prior))
    odds *= np.isfinite(prior + worlds["log_likelihood"] if temperature else prior)
    result, total = worlds.copy(), np.add.reduceat(odds, starts)[decision]
    result["weight"] = np.divide(odds, total, out=first.astype(float), where=total > 0)
    return result


def with_attack_share(worlds: np.ndarray, share: float) -> np.ndarray:
    """Return the worlds with the priors of a defender who believes in this share of attacks.

    Their weights stay as they were until `perturbed` computes them again.
    """
    decision = np.cumsum(worlds["world"] == SAMPLED_WORLD)
    _, pair, sizes = np.unique(decision << 8 | worlds["cover"], return_inverse=True, return_counts=True)
    of_cover = np.bincount(pair, np.exp(worlds["log_prior"]))[pair]
    factor = np.where(worlds["cause"] == Cause.LINK_ATTACK, share, 1 - share)
    result = worlds.copy()
    with np.errstate(divide="ignore"):
        result["log_prior"] = np.where(sizes[pair] > 1, np.log(of_cover * factor), worlds["log_prior"])
    return result


def total_weights(worlds: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return, for each decision, the total posterior of the worlds that the mask `chosen` marks."""
    return np.add.reduceat(np.where(chosen, worlds["weight"], 0.0), np.flatnonzero(worlds["world"] == SAMPLED_WORLD))
