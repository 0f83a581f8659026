"""Figures of any pool of decisions: its episodes, costs, trips, best actions and label noise."""

import math

import numpy as np

from tegva.dataset.lookups import ACTION_TOOL
from tegva.statistics.build_columns import HOUR
from tegva.statistics.pool import Pool
from tegva.statistics.reductions import Figures, count, mean, median, prefixed, quantile, ratio
from tegva.vocabulary import SENSOR_FAULTS, Cause, Family, Tool

COSTLY_GAP = 10  # acting is better than gathering by at least so many points
SAME_OUTCOME = 0.01  # points
INQUIRIES = {Tool.TRACE_LINK: "a trace", Tool.VERIFY_SENSOR: "a field check", Tool.ESCALATE: "an escalation"}


def high_stakes(pool: Pool, trips: str = "p_trip") -> np.ndarray:
    """Return whether each decision's candidates differ in their chance of a trip."""
    chances = pool.candidates[trips]
    return -pool.menus.lowest(-chances) > pool.menus.lowest(chances)


def waiting_co_optimal(pool: Pool) -> np.ndarray:
    """Return whether a `monitor` is among each decision's best candidates, under hindsight labels."""
    return pool.hindsight.co_optimal(pool.hindsight.family == Family.MONITOR)


def tool_optimal(pool: Pool, tool: Tool) -> np.ndarray:
    """Return whether the tool is strictly cheaper than every other at each decision, under belief labels."""
    return ~pool.belief.co_optimal(ACTION_TOOL[pool.candidates["action"]] != tool)


def best_cost(pool: Pool) -> np.ndarray:
    """Return each decision's lowest cost under belief labels."""
    return pool.menus.lowest(pool.candidates["belief_cost"])


def gathering_figures(pool: Pool) -> Figures:
    """Return how often gathering is best, and what it is worth, under both label sets."""
    return {
        "decisions.offering_both_kinds": count(~np.isnan(pool.hindsight.gap)),
        "gather_optimal": count(pool.hindsight.gather),
        "gather_optimal_share": mean(pool.hindsight.gather),
        "belief.gather_optimal": count(pool.belief.gather),
        "belief.gather_optimal_share": mean(pool.belief.gather),
        "value_of_gathering": mean(pool.hindsight.value_of_gathering),
        "belief.value_of_gathering": mean(pool.belief.value_of_gathering),
        "tie_share": mean(pool.hindsight.tie),
        "belief.tie_share": mean(pool.belief.tie),
        "belief.best_cost": mean(best_cost(pool)),
        **{f"belief.{tool.name.lower()}_optimal_share": mean(tool_optimal(pool, tool)) for tool in INQUIRIES},
    }


def scoring_figures(pool: Pool) -> Figures:
    """Return the figures that show how well a split can tell decision rules apart."""
    return {
        "high_stakes": count(high_stakes(pool)),
        "belief.high_stakes": count(high_stakes(pool, "belief_p_trip")),
        "belief.gather_optimal_share": mean(pool.belief.gather),
        "belief.costly_gather_decisions": count(pool.belief.gap >= COSTLY_GAP),
    }


def label_figures(pool: Pool) -> Figures:
    """Return the figures that need only the labels, which an export has too."""
    costs, times, sizes = pool.candidates["cost"], pool.candidates["trip_time"], pool.decisions["n_candidates"]
    stakes, hindsight = high_stakes(pool), pool.hindsight
    # Without the rollouts, only the trips of the replicates that every decision has are known.
    trips = count(pool.candidates.get("trips", ~np.isnan(times)))
    early_trips = count(pool.candidates.get("early_trips", times <= HOUR))
    return {
        "decisions.with_deadline_share_approx": mean(pool.decisions["has_deadline"]),
        "decisions.high_stakes": count(stakes),
        "decisions.high_stakes_share": mean(stakes),
        "candidates_per_decision.mean": mean(sizes),
        "candidates_per_decision.lowest": int(sizes.min()) if len(pool) else np.nan,
        "candidates_per_decision.highest": int(sizes.max()) if len(pool) else np.nan,
        "J.mean": mean(costs),
        "J.median": median(costs),
        "J.q95": quantile(costs, 0.95),
        "rollouts.trips": trips,
        "rollouts.trips_within_1h": early_trips,
        "rollouts.trips_within_1h_share": ratio(early_trips, trips),
        **(_error_bar_figures(pool) if "replicates" in pool.decisions else {}),
        **gathering_figures(pool),
        "wait_co_optimal_share": mean(waiting_co_optimal(pool)),
        "tie_monitor_only_share": mean(~hindsight.co_optimal(hindsight.family != Family.MONITOR)[hindsight.tie]),
    }


def _error_bar_figures(pool: Pool) -> Figures:
    squared_errors = pool.menus.total(pool.candidates["belief_error"] ** 2) / pool.menus.sizes
    return {"replicates.mean": mean(pool.decisions["replicates"]), "belief.error_rms": math.sqrt(mean(squared_errors))}


def episode_figures(pool: Pool, cause_names: tuple[str, ...]) -> Figures:
    """Return the counts of episodes by cause, and their trip rate."""
    episodes = pool.episodes
    undecided = ~episodes["decided"]
    causes = {name: episodes["cause"] == code for code, name in enumerate(cause_names)}
    if not causes["none"].any():
        del causes["none"]
    faults = {name: episodes["sensor_fault"] == code for code, name in enumerate(SENSOR_FAULTS) if code}
    return {
        **{f"episodes.{name}": count(chosen) for name, chosen in causes.items()},
        "episodes.nobackup_share": mean(~episodes["backup_available"]),
        "episodes.trip_rate_under_behaviour": mean(episodes["trip_code"] > 0),
        "episodes_without_decisions": count(undecided),
        **{
            f"episodes_without_decisions.{name}": count(undecided & chosen)
            for name, chosen in (causes | faults).items()
        },
        "amb.episodes": count(episodes["ambiguous"]),
        "amb.episodes.link_fault": count(episodes["ambiguous"] & (episodes["cause"] == Cause.LINK_FAULT)),
    }


def rollout_figures(pool: Pool) -> Figures:
    """Return the figures that need a build's single rollouts."""
    decisions, candidates = pool.decisions, pool.candidates
    return {
        "decisions.short_horizon": count(decisions["short_horizon"]),
        "J.mean_trip_part": mean(candidates["trip_cost"]),
        "twin_rollouts.trips": count(candidates["twin_trips"]),
        "twin_rollouts.trips_within_1h": count(candidates["twin_early_trips"]),
        "gather_optimal_tool_cost_only_share": mean(_same_outcome(pool)[pool.hindsight.gather == 1]),
        "crn_variance_ratio": ratio(decisions["paired_variance"].sum(), decisions["independent_variance"].sum()),
        "runner_up_not_separated_share": mean(decisions["not_separated"]),
        **prefixed("replicate_sample_sd", _spread(candidates["deviation"])),
        **prefixed("twin_replicate_sample_sd", _spread(candidates["twin_deviation"])),
        "bootstrap.best_set_disjoint": mean(decisions["best_set_disjoint"]),
        "bootstrap.gather_flip": mean(decisions["gather_flip"]),
        "belief.best_settled_share": mean(decisions["best_settled"]),
        "belief.gather_settled_share": mean(decisions["gather_settled"]),
    }


def _same_outcome(pool: Pool) -> np.ndarray:
    """Return whether the best observation and the best direct action differ only in what their tools cost."""
    choices, costs = pool.hindsight, pool.candidates
    observation, direct = choices.cheapest(choices.observe), choices.cheapest(~choices.observe)
    running, safety = (
        costs["lost_production_cost"] + costs["backup_cost"],
        costs["trip_cost"] + costs["near_limit_cost"] + costs["open_fault_cost"],
    )
    return np.all([np.abs(part[observation] - part[direct]) <= SAME_OUTCOME for part in (running, safety)], axis=0)


def _spread(values: np.ndarray) -> Figures:
    shares = {"q05": 0.05, "q25": 0.25, "median": 0.5, "q75": 0.75, "q95": 0.95}
    return {"mean": mean(values)} | {name: quantile(values, share) for name, share in shares.items()}
