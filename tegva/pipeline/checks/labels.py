"""Recompute the labels and decision fields from the raw rows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.lookups import DISTURBS
from tegva.dataset.schema import SAMPLED_WORLD, covers_of, likelihood_terms
from tegva.pipeline.checks.candidates import leads_and_features, step_key
from tegva.pipeline.checks.evidence import Arrays
from tegva.pipeline.checks.findings import Failure, Findings, at_decision, at_row, differs
from tegva.recipe import Recipe
from tegva.store.parts import Tables
from tegva.vocabulary.candidates import CANDIDATE_NAMES
from tegva.vocabulary.clock import STEP_HOURS, STEP_SECONDS

TOLERANCE = 1e-9
# These are differences of costs, so they carry the rounding of the costs, however small they are themselves.
_COST_DIFFERENCES = ("y_J_std", "y_J_belief_error", "y_regret", "y_voi", "y_voi_belief")
_ROUNDING = 1e-12
_OBSERVES = np.array([v.TOOL_FAMILY[action.tool] == v.Family.OBSERVE for action in v.ACTIONS])


class Expected(NamedTuple):
    """The arrays as recomputed from raw tables. `segment` and `cand_decision` count from 0 within those tables."""

    by_decision: Arrays
    by_candidate: Arrays
    rollout_costs: np.ndarray

    def without(self, names: tuple[str, ...]) -> "Expected":
        by_decision, by_candidate = (
            {key: own[key] for key in own if key not in names} for own in (self.by_decision, self.by_candidate)
        )
        return Expected(by_decision, by_candidate, self.rollout_costs)


def disagrees(name: str, found: np.ndarray, values: np.ndarray, expected: Expected | None) -> np.ndarray:
    """Return, for each row, whether a stored field differs from its recomputed `values` beyond the tolerance."""
    rounding = _ROUNDING * expected.rollout_costs.max() if expected and name in _COST_DIFFERENCES else 0.0
    return differs(found, values, TOLERANCE if values.dtype == np.float64 else 0, rounding)


class _Layout:
    """The decision, world and candidate that each row should belong to, if no row is missing."""

    def __init__(self, tables: Tables, recipe: Recipe) -> None:
        worlds, sizes = tables["worlds"], tables["decisions"]["n_candidates"].astype(np.int64)
        self.first_candidate = np.cumsum(sizes) - sizes
        self.candidate_decision = np.repeat(np.arange(len(sizes)), sizes)
        self.world_decision = np.searchsorted(step_key(tables["decisions"]), step_key(worlds)).clip(max=len(sizes) - 1)
        # A line is the replicates of one candidate in one world.
        lines = sizes[self.world_decision] * worlds["reached"]
        self.line_world = np.repeat(np.arange(len(worlds)), lines)
        shift = self.first_candidate[self.world_decision] - (np.cumsum(lines) - lines)
        self.line_candidate = np.arange(len(self.line_world)) + shift[self.line_world]
        self.replicates = _replicates(tables, recipe)
        self.line_length = self.replicates[self.world_decision[self.line_world]]
        self.line_start = np.cumsum(self.line_length) - self.line_length
        self.rollout_line = np.repeat(np.arange(len(self.line_world)), self.line_length)
        self.rollout_replicate = np.arange(len(self.rollout_line)) - self.line_start[self.rollout_line]

    def line_means(self, values: np.ndarray) -> np.ndarray:
        """Return the mean over each line of a value for each rollout."""
        return np.add.reduceat(values, self.line_start, dtype=float) / self.line_length


def _replicates(tables: Tables, recipe: Recipe) -> np.ndarray:
    """Return the number of replicates that each decision should have, going by the last one that it has."""
    decisions, rollouts = tables["decisions"], tables["rollouts"]
    allowed = np.minimum(recipe.replicates << np.arange(11), recipe.most_replicates)
    found = np.zeros(len(decisions), rollouts["replicate"].dtype)
    if recipe.labels.wanted_error:
        rows = np.searchsorted(step_key(decisions), step_key(rollouts)).clip(max=len(decisions) - 1)
        np.maximum.at(found, rows, rollouts["replicate"])
    return allowed[np.searchsorted(allowed, found, side="right").clip(max=len(allowed) - 1)]


def expected_arrays(findings: Findings, tables: Tables, recipe: Recipe) -> Expected | None:
    """Recompute the arrays from the raw tables. If a row is missing, record that failure and return None."""
    decisions = tables["decisions"]
    layout = _Layout(tables, recipe)
    findings.count("rollouts", len(decisions))
    if failure := _first_gap(tables, layout):
        findings.fail("rollouts", failure)
        return None
    episodes = tables["episodes"][np.searchsorted(tables["episodes"]["seed"], decisions["seed"])]
    _check_posterior(findings, tables, layout, episodes, recipe)
    costs = _rollout_costs(tables["rollouts"], recipe)
    leads, features = leads_and_features(tables, layout.candidate_decision, recipe)
    labels = _labels(tables, layout, costs, recipe, episodes, _OBSERVES[leads])
    inputs = {"cand_action": tables["candidates"]["action"], "cand_features": features}
    if recipe.labels.observer:
        labels["y_J_observer"] = _observer_costs(tables["candidates"], recipe)
    by_candidate = {"cand_decision": layout.candidate_decision, **inputs, **labels}
    return Expected(_decision_fields(tables, layout, episodes), by_candidate, costs)


def check_labels(findings: Findings, tables: Tables, expected: Expected, arrays: Arrays) -> None:
    """Compare the stored labels and decision fields with the recomputed ones."""
    decisions = tables["decisions"]
    for table, fields in (("decisions", expected.by_decision), ("candidates", expected.by_candidate)):
        findings.count("labels", len(tables[table]))
        for name, values in fields.items():
            wrong = disagrees(name, arrays[name], values, expected)
            findings.fail_where(
                "labels", wrong, partial(mismatch, decisions, tables[table], name, arrays[name], values)
            )


def mismatch(
    decisions: np.ndarray, table: np.ndarray, name: str, found: np.ndarray, expected: np.ndarray, row: int
) -> Failure:
    """Return the failure that says how field `name` differs in one row of `table`."""
    owner = f" of {CANDIDATE_NAMES[table['action'][row]]}" if "action" in (table.dtype.names or ()) else ""
    values = f"is {found[row]}, not {expected[row]}" if expected.ndim == 1 else "differs"
    return at_row(decisions, table[row], f"{name}{owner} {values}")


def _first_gap(tables: Tables, layout: _Layout) -> Failure | None:
    """Return a failure for the first missing or misplaced world, candidate or rollout, or None."""
    decisions, candidates, worlds = tables["decisions"], tables["candidates"], tables["worlds"]
    if not (has_episode := np.isin(decisions["seed"], tables["episodes"]["seed"])).all():
        return at_decision(decisions, int(has_episode.argmin()), "it has no episode")
    sampled = worlds[(worlds["world"] == SAMPLED_WORLD) & worlds["reached"]]
    for name, table, rows in (
        ("sampled world", sampled, np.arange(len(decisions))),
        ("worlds", worlds, layout.world_decision),
        ("candidates", candidates, layout.candidate_decision),
    ):
        if (row := _first_difference([step_key(table)], [step_key(decisions)[rows]])) is not None:
            return at_decision(decisions, rows[row], f"a row of its {name} is missing or misplaced")
    rollouts, lines = tables["rollouts"], layout.rollout_line
    world, action = layout.line_world[lines], candidates["action"][layout.line_candidate[lines]]
    row = _first_difference(
        [step_key(rollouts), rollouts["world"], rollouts["action"], rollouts["replicate"]],
        [step_key(worlds)[world], worlds["world"][world], action, layout.rollout_replicate],
    )
    if row is not None:
        return at_decision(decisions, layout.world_decision[world[row]], "a rollout is missing or misplaced")
    return None


def _first_difference(found: list[np.ndarray], expected: list[np.ndarray]) -> int | None:
    """Return the first row of `expected` at which two lists of columns differ, or None."""
    shared = min(len(found[0]), len(expected[0]))
    unequal = np.any([one[:shared] != other[:shared] for one, other in zip(found, expected, strict=True)], axis=0)
    if unequal.any():
        return int(unequal.argmax())
    return None if len(found[0]) == len(expected[0]) else min(shared, len(expected[0]) - 1)


def _check_posterior(findings: Findings, tables: Tables, layout: _Layout, episodes: np.ndarray, recipe: Recipe) -> None:
    """Check that each decision has the right worlds, and that their weights follow from Bayes' rule."""
    decisions, worlds, of_decision = tables["decisions"], tables["worlds"], layout.world_decision
    terms = sum(worlds[f"log_likelihood_{name}"] for name in likelihood_terms(worlds))
    joint = _log_joint(worlds)
    joint[_no_world_possible(worlds, layout)[of_decision] & (worlds["world"] == SAMPLED_WORLD)] = 0.0
    total = np.full(len(decisions), -np.inf)
    np.logaddexp.at(total, of_decision, joint)
    for name, values in (("log_likelihood", np.asarray(terms)), ("weight", np.exp(joint - total[of_decision]))):
        wrong = differs(worlds[name], values, TOLERANCE)
        findings.fail_where(
            "rollouts", wrong, partial(mismatch, decisions, worlds, f"a world's {name}", worlds[name], values)
        )
    findings.fail_where(
        "rollouts",
        (np.bincount(of_decision) > 1) != episodes["ambiguous"],
        partial(at_decision, decisions, problem="it must have a twin if, and only if, its incident is ambiguous"),
    )
    if not recipe.belief:
        findings.fail_where(
            "rollouts",
            _no_world_possible(worlds, layout),
            partial(at_decision, decisions, problem="none of its worlds is possible"),
        )
    causes = np.unique(np.column_stack([of_decision, worlds["cause"], covers_of(worlds)]), axis=0)[:, 0]
    numbered = worlds["world"] == np.arange(len(worlds)) - np.searchsorted(of_decision, of_decision)
    findings.fail_where(
        "rollouts",
        (np.bincount(causes) != np.bincount(of_decision)) | _any_world(layout, ~numbered),
        partial(at_decision, decisions, problem="its worlds must be numbered in order, each with a cause of its own"),
    )


def _rollout_costs(rollouts: np.ndarray, recipe: Recipe) -> np.ndarray:
    weights = recipe.costs
    per_step = (
        weights.near_limit * rollouts["near_limit_steps"][:, -1] + weights.backup * rollouts["backup_steps"][:, -1]
    )
    return (
        np.where(rollouts["trip_code"] != 0, weights.trip, np.where(rollouts["resolved"][:, -1], 0, weights.open_fault))
        + STEP_HOURS * per_step
        + weights.lost_production * rollouts["lost_production_hours"][:, -1]
        + weights.effort * rollouts["resource_units"][:, -1]
    )


def _observer_costs(candidates: np.ndarray, recipe: Recipe) -> np.ndarray:
    costs = recipe.costs
    weights = {
        "tripped": costs.trip,
        "fault_left_open": costs.open_fault,
        "near_limit_steps": STEP_HOURS * costs.near_limit,
        "backup_steps": STEP_HOURS * costs.backup,
        "lost_production_hours": costs.lost_production,
        "resource_units": costs.effort,
    }
    return np.sum([weight * candidates[f"observer_{name}"][:, -1] for name, weight in weights.items()], axis=0)


def _any_world(layout: _Layout, flags: np.ndarray) -> np.ndarray:
    """Return, for each decision, whether `flags` is true for any of its worlds."""
    return np.bincount(layout.world_decision, flags) > 0


def _log_joint(worlds: np.ndarray) -> np.ndarray:
    return np.where(worlds["excluded"], -np.inf, worlds["log_prior"] + worlds["log_likelihood"])


def _no_world_possible(worlds: np.ndarray, layout: _Layout) -> np.ndarray:
    """Return a mask of the decisions at which every world is impossible. The sampled one then has all weight."""
    return ~_any_world(layout, _log_joint(worlds) > -np.inf)


def _lacks_rollouts(worlds: np.ndarray, layout: _Layout) -> np.ndarray:
    """Return a mask of the decisions with a possible world that has no rollouts.

    Their belief labels copy the hindsight labels.
    """
    return _any_world(layout, ~worlds["reached"] & (worlds["weight"] > 0))


def _decision_fields(tables: Tables, layout: _Layout, episodes: np.ndarray) -> Arrays:
    decisions, worlds = tables["decisions"], tables["worlds"]
    time, deadline = decisions["step"] * STEP_SECONDS, decisions["deadline_steps"]
    segment = np.cumsum(np.diff(decisions["seed"], prepend=decisions["seed"][:1]) != 0)
    copied = ("step", "n_candidates", "chance", "explored", "baseline_act_first", "baseline_investigate_first")
    of_episode = ("backup_available", "operating_mode")
    return {
        "dec_episode_seed": decisions["seed"],
        **{f"dec_{name}": decisions[name] for name in copied if name in (decisions.dtype.names or ())},
        **dict.fromkeys(("decision_time", "dec_tau"), time),
        **dict.fromkeys(("segment", "dec_segment"), segment),
        "dec_replicates": layout.replicates,
        **{f"dec_{name}": episodes[name] for name in of_episode if name in (episodes.dtype.names or ())},
        "dec_onset": decisions["onset_applied"],
        "dec_kind": episodes["cause"] * decisions["onset_applied"],
        "dec_oracle_tts": np.where(deadline < 0, np.nan, deadline * STEP_SECONDS),
        "dec_family": episodes["ambiguous"],
        "dec_posterior": worlds["weight"][worlds["world"] == SAMPLED_WORLD],
        "dec_twin_ok": _any_world(layout, worlds["reached"] & (worlds["world"] != SAMPLED_WORLD)),
        "dec_belief_fallback": ~episodes["ambiguous"]
        | _lacks_rollouts(worlds, layout)
        | _no_world_possible(worlds, layout),
    }


def _labels(
    tables: Tables, layout: _Layout, costs: np.ndarray, recipe: Recipe, episodes: np.ndarray, observes: np.ndarray
) -> Arrays:
    worlds, of_decision = tables["worlds"], layout.candidate_decision
    rollouts, own = tables["rollouts"], worlds["world"][layout.line_world] == SAMPLED_WORLD
    first = layout.line_start[own, None] + np.arange(recipe.replicates)  # the rollouts that the arrays show singly
    trips = (rollouts["trip_code"] != 0).astype(float)
    copies_hindsight = _lacks_rollouts(worlds, layout)[layout.world_decision[layout.line_world]]
    line_weight = np.where(copies_hindsight, own, worlds["weight"][layout.line_world])

    def mean(values: np.ndarray) -> np.ndarray:
        return layout.line_means(values)[own]

    def believed(values: np.ndarray) -> np.ndarray:
        return np.bincount(layout.line_candidate, line_weight * layout.line_means(values))

    def lowest(values: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(values, layout.first_candidate)[of_decision]

    def worth_of_observing(values: np.ndarray) -> np.ndarray:
        return np.where(observes, lowest(np.where(observes, np.inf, values)) - values, np.nan)

    disturbed = DISTURBS[episodes["cause"]]
    horizon, stop = rollouts["horizon_steps"][first] * STEP_SECONDS, rollouts["steps"][first] * STEP_SECONDS
    if recipe.summed_clock:  # then a horizon is not rounded to a step
        left = episodes["onset"] + recipe.incidents.duration - tables["decisions"]["step"] * STEP_SECONDS
        horizon = np.minimum(horizon, left[of_decision, None])
        stop = np.where(trips[first] > 0, stop, horizon)
    hindsight, belief = mean(costs), believed(costs)
    return {
        "y_J": hindsight,
        "y_J_std": np.sqrt(mean((costs - layout.line_means(costs)[layout.rollout_line]) ** 2)),
        "y_regret": hindsight - lowest(hindsight),
        "y_J_belief": belief,
        "y_J_belief_error": _belief_errors(layout, line_weight[layout.rollout_line] * costs, recipe),
        "y_observe": observes,
        "y_voi": worth_of_observing(hindsight),
        "y_voi_belief": worth_of_observing(belief),
        "y_trip_event": trips[first],
        "y_p_trip": mean(trips),
        "y_p_trip_belief": believed(trips),
        "y_trip_time": stop,
        "y_horizon": horizon,
        **{
            f"y_p_{name}": np.where(disturbed[of_decision], np.nan, mean(rollouts[name][:, -1]))
            for name in ("resolved", "mitigated")
        },
        **_first_action_labels(rollouts, first, stop, mean),
    }


def _belief_errors(layout: _Layout, weighted_costs: np.ndarray, recipe: Recipe) -> np.ndarray:
    """Return each candidate's standard error, from the rollouts' costs times the weights of their worlds."""
    of_decision = layout.candidate_decision
    blocks = np.minimum(layout.replicates, 4) if recipe.labels.stratified else layout.replicates
    candidate = layout.line_candidate[layout.rollout_line]
    decision, width = of_decision[candidate], int(blocks.max())
    block = ((layout.rollout_replicate + 1) * blocks[decision] - 1) // layout.replicates[decision]
    totals = np.bincount(candidate * width + block, weighted_costs, len(of_decision) * width).reshape(-1, width)
    edges = np.minimum(np.arange(width + 1), blocks[:, None]) * layout.replicates[:, None] // blocks[:, None]
    sizes, replicates = np.diff(edges)[of_decision], layout.replicates[of_decision]
    decision_means = np.add.reduceat(totals, layout.first_candidate) / np.bincount(of_decision)[:, None]
    differences = totals - decision_means[of_decision]
    deviations = differences / np.maximum(sizes, 1) - (differences.sum(axis=1) / replicates)[:, None]
    variances = (sizes * deviations**2).sum(axis=1) / replicates
    return np.sqrt(variances / np.where(blocks > 1, blocks - 1, np.nan)[of_decision])


def _first_action_labels(
    rollouts: np.ndarray, first: np.ndarray, stop: np.ndarray, mean: Callable[[np.ndarray], np.ndarray]
) -> Arrays:
    """Return the labels on whether the candidate action itself succeeded, and how long it ran.

    `stop` has the seconds to the end of each of the `first` rollouts, and `mean` averages over all of a candidate's.
    """
    start, end = (STEP_SECONDS * rollouts[name] for name in ("first_started", "first_completed"))
    refused, completed = rollouts["first_rejected"] >= 0, end >= 0
    ran = np.select(
        [refused[first], completed[first], start[first] >= 0],
        [np.nan, (end - start)[first], np.maximum(stop - start[first], 0)],
        0.0,
    )
    with np.errstate(invalid="ignore"):  # 0/0 gives the NaN that the label should have
        return {
            **dict.fromkeys(("y_first_censored", "y_duration_censored"), ~(refused | completed)[first]),
            "y_duration_time": ran,
            "y_duration": mean((end - start) * completed) / mean(completed),
            "y_p_success": mean(completed) / mean(refused | completed),
        }
