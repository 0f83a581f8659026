import math

import numpy as np
import pytest

import tegva
from tegva.dataset.columns import COLUMNS

COSTS = {"trip": 37.5, "near_limit": 11, "lost_production": 3, "backup": 2, "effort": 0.7}


def open_all(path):
    return tegva.open(path, hidden=True, test_labels=True)


def assert_same_bits(one, other):
    for split in one:
        ours, theirs = one[split].arrays(), other[split].arrays()
        assert [name for name in ours if ours[name].tobytes() != theirs[name].tobytes()] == []
        for table in COLUMNS:
            assert one[split].records(table).tobytes() == other[split].records(table).tobytes(), table
            assert one[split].table(table).to_pandas().equals(other[split].table(table).to_pandas()), table


@pytest.mark.parametrize(
    "horizon", [3600, *(pytest.param(seconds, marks=pytest.mark.long) for seconds in (1800, 5400))]
)
def test_relabelling_equals_a_fresh_build(stress_build, tmp_path, horizon):
    built = open_all(stress_build)
    relabelled = built.relabel(costs=COSTS, horizon=horizon)
    tegva.build(tmp_path, relabelled.recipe, workers=1, progress=False)
    assert_same_bits(relabelled, open_all(tmp_path))
    trips = [data.train.array("y_trip_event").sum() for data in (relabelled, built)]
    assert 0 < trips[0] < trips[1], "the shorter horizon should cut off some trips and keep others"


def test_the_posterior_recomputed_from_its_terms_is_the_simulators(stress_build):
    built = open_all(stress_build)
    again = built.relabel(shift=1e-300).train
    assert (built.train.array("dec_posterior") < 1).any()
    for name in ("dec_posterior", "y_J_belief"):
        np.testing.assert_allclose(again.array(name), built.train.array(name), rtol=1e-11)


def test_relabelling_with_no_change_changes_nothing(random_build):
    built = open_all(random_build)
    there_and_back = built.relabel(horizon=1800, temperature=2).relabel(horizon=10800, temperature=1)
    assert_same_bits(there_and_back, built)


def test_what_is_omitted_stays(random_build):
    data = open_all(random_build).relabel(costs={"trip": np.float32(5)}, shift=1).relabel(horizon=np.int64(3600))
    assert data.provenance["relabelled"] == {
        "costs": {"trip": 5, "near_limit": 5, "lost_production": 10, "backup": 0.5, "effort": 0.2, "open_fault": 0},
        "horizon": 3600,
        "temperature": 1,
        "shift": 1,
    }
    assert data.train.array("y_horizon").max() == 3600


def test_a_perturbed_posterior_moves_only_belief_labels(random_build):
    built = open_all(random_build).train
    hard = open_all(random_build).relabel(temperature=math.inf).train
    changed = {name for name in built.names if built.array(name).tobytes() != hard.array(name).tobytes()}
    assert changed - {"dec_belief_fallback"} == {
        "dec_posterior",
        "y_J_belief",
        "y_J_belief_error",
        "y_p_trip_belief",
        "y_voi_belief",
    }
    assert set(hard.array("dec_posterior")) == {0, 1}
    assert hard.table("decisions")["posterior"].to_pylist() == hard.array("dec_posterior").tolist()
