import json

import numpy as np
import pytest
from sklearn.preprocessing import RobustScaler

from tegva import vocabulary as v
from tegva.dataset import schema
from tegva.dataset.scaler import Scaler, fit_scaler
from tegva.dataset.split_rule import split_codes
from tegva.dataset.writing import jobs
from tests.dataset.random_tables import ALERT, derived_files, table


def items_of(source, payload):
    items = table(schema.ITEMS, len(payload), source=v.SOURCES.index(source))
    items["payload"][:, : payload.shape[1]] = payload
    return items


@pytest.mark.parametrize("count", [20, 21, 22, 23, 500])
def test_it_agrees_with_scikit_learn_and_numpy(count):
    payload = np.random.default_rng(count).standard_cauchy((count, 15)).astype(np.float32)
    payload[:, 1] = 7  # constant
    payload[3:, 2] = 0  # no interquartile range
    items, values = items_of("window:recycle", payload), payload.astype(float)
    fitted = fit_scaler([items[:5], items[5:]]).sources["window:recycle"]
    robust = RobustScaler().fit(values)
    scale = np.maximum(np.subtract(*np.percentile(values, [75, 25], axis=0)) / 1.349, 0.1 * values.std(axis=0))
    scale[1], fixed = 1, np.arange(15) % 5 == 4
    assert fitted["count"] == count
    assert fitted["center"] == pytest.approx(np.where(fixed, 0, robust.center_), rel=1e-12)
    assert fitted["scale"] == pytest.approx(np.where(fixed, 1, scale), rel=1e-12)
    assert fitted["origin"] == (["fitted"] * 4 + ["fixed"]) * 3


def test_rare_sources_borrow_from_summaries_or_stay_unfitted():
    random = np.random.default_rng(0)
    counts = {"window:recycle": 50, "field_check:recycle": 19, "alert": 19}
    sources = fit_scaler(items_of(name, random.normal(9, 2, (count, 15))) for name, count in counts.items()).sources
    window, check = sources["window:recycle"], sources["field_check:recycle"]
    assert check["center"] == window["center"][::5] * 2 + [0, 0, 0]
    assert check["scale"] == window["scale"][::5] * 3
    assert sources["historian:recycle"]["center"] == window["center"][::5]
    assert check["origin"][1] == "window:recycle/purge_flow:last"
    assert sources["alert"]["origin"][:4] == ["fixed", "fixed", "unfitted", "fixed"]
    assert set(sources["historian:feeds"]["origin"]) == {"unfitted"}


def test_apply_scales_clips_and_leaves_the_rest(everything):
    scaler = Scaler.from_json(json.loads(json.dumps(everything.scaler.to_json())))
    center, scale = (scaler.sources["alert"][key][2] for key in ("center", "scale"))
    payload = np.zeros((1, 3, 95), np.float32)
    payload[..., 0], payload[..., 2] = 1, [center + 2 * scale, 1e9, -1e9]
    expected = payload.copy()
    expected[..., 2] = [2, 10, -10]
    np.testing.assert_allclose(scaler.apply(np.full((1, 3), ALERT), payload), expected, atol=1e-4)
    assert payload[0, 1, 2] == 1e9


def test_a_build_fits_on_its_first_training_episodes_only(raw, random_recipe, everything, monkeypatch):
    training = raw["episodes"]["seed"][split_codes(raw["episodes"]["seed"]) == 0]
    assert everything.scaler == fit_scaler([raw["items"][np.isin(raw["items"]["seed"], training)]])
    monkeypatch.setattr(jobs, "FITTED_EPISODES", 10)
    root = json.loads(derived_files(raw, random_recipe)["dataset.zarr/zarr.json"])
    first = fit_scaler([raw["items"][np.isin(raw["items"]["seed"], training[:10])]])
    assert Scaler.from_json(root["attributes"]["scaler"]) == first != everything.scaler
