"""The vectorised labels against their definitions, written out one candidate at a time."""

import math
from statistics import fmean, pstdev

import numpy as np
import pytest
import scipy.stats

from tegva import vocabulary as v
from tegva.dataset import schema
from tegva.dataset.fields import ARRAYS
from tegva.dataset.labels import decision_arrays, label_arrays, perturbed
from tegva.dataset.replicates import decision_rows
from tegva.recipe import load_recipe
from tests.dataset.random_tables import random_tables, table


def at(rows, **keys):
    return rows[np.logical_and.reduce([rows[name] == value for name, value in keys.items()])]


def cost(rollout):
    hours = 1.8 / 3600
    return (
        100 * (rollout["trip_code"] != 0)
        + 5 * hours * rollout["near_limit_steps"][-1]
        + 10 * rollout["lost_production_hours"][-1]
        + 0.5 * hours * rollout["backup_steps"][-1]
        + 0.2 * rollout["resource_units"][-1]
    )


def status(rollout):
    stamps = {"refused": "first_rejected", "succeeded": "first_completed", "running": "first_started"}
    return next((name for name, stamp in stamps.items() if rollout[stamp] >= 0), "queued")


def duration(rollout):
    ends = {"refused": math.nan, "succeeded": rollout["first_completed"], "running": rollout["steps"]}
    return 1.8 * (ends.get(status(rollout), rollout["first_started"]) - rollout["first_started"])


def mean_or_nan(values):
    return fmean(values) if values else math.nan


def candidate_labels(rollouts, worlds, cause, action):
    own, twin = at(rollouts, world=0), at(rollouts, world=1)
    share = worlds["weight"][0] if len(twin) else 1
    twin = twin if len(twin) else own
    censored = [status(r) in ("queued", "running") for r in own]
    return {
        "y_J": fmean(map(cost, own)),
        "y_J_std": pstdev([float(cost(r)) for r in own]),
        "y_p_trip": fmean(own["trip_code"] != 0),
        "y_trip_event": own["trip_code"] != 0,
        "y_trip_time": 1.8 * own["steps"],
        "y_horizon": 1.8 * own["horizon_steps"],
        "y_p_resolved": math.nan if cause == v.Cause.DISTURBANCE else fmean(own["resolved"][:, -1]),
        "y_p_mitigated": math.nan if cause == v.Cause.DISTURBANCE else fmean(own["mitigated"][:, -1]),
        "y_first_censored": censored,
        "y_duration_censored": censored,
        "y_p_success": mean_or_nan([status(r) == "succeeded" for r in own if status(r) in ("succeeded", "refused")]),
        "y_duration": mean_or_nan([duration(r) for r in own if status(r) == "succeeded"]),
        "y_duration_time": [duration(r) for r in own],
        "y_observe": v.ACTION_NAMES[action].startswith(("trace_link", "query_historian", "verify_sensor")),
        "y_J_belief": share * fmean(map(cost, own)) + (1 - share) * fmean(map(cost, twin)),
        "by_replicate": np.array(
            [share * cost(one) + (1 - share) * cost(other) for one, other in zip(own, twin, strict=True)]
        ),
        "y_p_trip_belief": share * fmean(own["trip_code"] != 0) + (1 - share) * fmean(twin["trip_code"] != 0),
    }


def plain_labels(tables):
    for decision in tables["decisions"]:
        key = {"seed": decision["seed"], "step": decision["step"]}
        rollouts, worlds = at(tables["rollouts"], **key), at(tables["worlds"], **key)
        cause = at(tables["episodes"], seed=key["seed"])["cause"][0]
        actions = at(tables["candidates"], **key)["action"]
        rows = [candidate_labels(at(rollouts, action=action), worlds, cause, action) for action in actions]
        for row in rows:
            row["y_regret"] = row["y_J"] - min(other["y_J"] for other in rows)
            differences = row["by_replicate"] - np.mean([other["by_replicate"] for other in rows], axis=0)
            row["y_J_belief_error"] = scipy.stats.sem(differences) if len(differences) > 1 else math.nan
            for suffix in ("", "_belief"):
                acting = min(other[f"y_J{suffix}"] for other in rows if not other["y_observe"])
                row[f"y_voi{suffix}"] = acting - row[f"y_J{suffix}"] if row["y_observe"] else math.nan
        yield from rows


@pytest.mark.parametrize("replicates", [1, 4])
def test_labels_follow_their_definitions(replicates):
    recipe = load_recipe("natural", {"episodes": 25, "replicates": replicates})
    tables = random_tables(recipe, items=0)
    labels, expected = label_arrays(tables, recipe), list(plain_labels(tables))
    # Only a recipe with `labels.observer` has the observer's label.
    assert labels.keys() == {name for name in ARRAYS if name.startswith("y_")} - {"y_J_observer"}
    for name, values in labels.items():
        assert values.dtype == ARRAYS[name].dtype
        np.testing.assert_allclose(values, np.array([row[name] for row in expected], float), 1e-12, 1e-11, err_msg=name)
        assert not np.signbit(values[np.isnan(values)]).any(), "the sign of a computed NaN depends on the CPU"


def test_belief_is_exactly_hindsight_without_a_possible_twin(raw, random_recipe):
    labels, worlds = label_arrays(raw, random_recipe), raw["worlds"]
    twins = at(worlds, world=1)
    mixed = np.isin(
        decision_rows(raw["decisions"], raw["candidates"]),
        decision_rows(raw["decisions"], twins[~twins["excluded"] & twins["reached"]]),
    )
    assert (twins["excluded"] & twins["reached"]).any() and (~twins["excluded"] & ~twins["reached"]).any()
    for name in ("y_J", "y_p_trip", "y_voi"):
        assert labels[f"{name}_belief"][~mixed].tobytes() == labels[name][~mixed].tobytes()
    assert (labels["y_J_belief"][mixed] != labels["y_J"][mixed]).all()


def test_decision_fields_follow_their_definitions(raw):
    arrays = decision_arrays(raw)
    for row, decision in enumerate(raw["decisions"]):
        sampled, *twin = at(raw["worlds"], seed=decision["seed"], step=decision["step"])
        assert arrays["dec_kind"][row] == (sampled["cause"] if decision["onset_applied"] else 0)
        assert arrays["dec_posterior"][row] == sampled["weight"]
        assert arrays["dec_twin_ok"][row] == (bool(twin) and twin[0]["reached"])
        assert arrays["dec_belief_fallback"][row] == (not twin or (twin[0]["weight"] > 0 and not twin[0]["reached"]))
        assert arrays["dec_tau"][row] == pytest.approx(1.8 * decision["step"])
    np.testing.assert_array_equal(
        arrays["dec_oracle_tts"], np.where(raw["decisions"]["deadline_steps"] < 0, np.nan, 900)
    )


SILENCE = 5 * math.log(0.95 / 0.9997)  # five windows without a loss report


@pytest.mark.parametrize(
    ("ratio", "temperature", "shift", "link"),
    [
        (SILENCE, 1, 0, 0.4549),  # the paper's check value
        (SILENCE, 0, 0, 14 / 27),
        (SILENCE, 0, 1, 14 * math.e / (14 * math.e + 13)),
        (SILENCE, 2, 0, 14 * 0.95**10 / (14 * 0.95**10 + 13 * 0.9997**10)),
        (SILENCE, math.inf, 1, 0),
        (0, math.inf, 0, 1),
        (0, math.inf, -1, 0),
        (-math.inf, 0.5, 0, 0),
        (-math.inf, 0, 0, 14 / 27),
    ],
)
def test_the_perturbed_posterior(ratio, temperature, shift, link):
    """Three decisions: a link episode, a module episode, and a link episode whose twin is excluded."""
    cause = np.array([1, 2, 2, 1, 1, 2])
    worlds = table(
        schema.WORLDS,
        6,
        world=[0, 1] * 3,
        cause=cause,
        log_prior=np.log(np.where(cause == 1, 14 / 27, 13 / 27)),
        log_likelihood=np.where(cause == 1, ratio, 0) - 3,
        excluded=[False] * 5 + [True],
        weight=[1, 0] * 3,
    )
    expected = [link, 1 - link, 1 - link, link, 1, 0]
    assert perturbed(worlds, temperature, shift)["weight"] == pytest.approx(expected, abs=5e-5)


@pytest.mark.parametrize(
    ("temperature", "shift", "odds"),
    [
        (1, 0, [0.5 * 0.1, 0.3 * 0.4, 0.2 * 0.4, 0]),
        (2, 1, [0.5 * math.e * 0.01, 0.3 * 0.16, 0.2 * 0.16, 0]),
        (math.inf, 0, [0, 1, 0, 0]),
    ],
)
def test_the_perturbed_posterior_of_four_worlds(temperature, shift, odds):
    columns = {"log_prior": np.log([0.5, 0.3, 0.2, 0.9]), "log_likelihood": np.log([0.1, 0.4, 0.4, 1])}
    worlds = table(schema.WORLDS, 4, world=range(4), cause=range(1, 5), excluded=[0, 0, 0, 1], **columns)
    assert perturbed(worlds, temperature, shift)["weight"] == pytest.approx(np.divide(odds, sum(odds)))
