"""Models and rules that tegva 0.1.0 saved still load, and predict what they did then. The fixture never changes.

To keep it small, the network's weights were replaced by short repeating patterns before it was saved.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tegva
from tegva.behaviour import load_model
from tegva.behaviour.models.loading import CLASSES
from tegva.benchmark import Decisions, load_rule
from tegva.cli import main
from tegva.errors import InputError

FIXTURES = Path(__file__).parent / "fixtures"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    shutil.unpack_archive(FIXTURES / "saved-1.zip", folder)
    shutil.unpack_archive(FIXTURES / "format-1.zip", folder / "build")
    return folder


@pytest.fixture(scope="module")
def predicted(saved):
    with np.load(saved / "predicted.npz") as arrays:
        return dict(arrays)


@pytest.mark.parametrize("name", CLASSES)
def test_a_model(saved, predicted, name):
    steps = ["wait", ("scan", "db"), None, ("scan",), ("scan", "web"), "wait"]
    np.testing.assert_allclose(load_model(saved / f"{name}.npz").predict_proba(steps), predicted[name], rtol=1e-9)


def test_a_model_of_the_command_line_reads_its_log_as_it_did(saved, monkeypatch):
    monkeypatch.chdir(saved)
    main(["behaviour", "predict", "command.npz", "log.csv", "--all", "--to", "again.csv"])
    pd.testing.assert_frame_equal(pd.read_csv("again.csv"), pd.read_csv("predicted.csv"), rtol=1e-9)


@pytest.mark.parametrize("name", ["gbm_margin", "threshold_estimated", "direct_summary_items"])
def test_a_rule(saved, predicted, name):
    if name.startswith("direct"):
        pytest.importorskip("torch")
    decisions = Decisions.from_batch(tegva.open(saved / "build", scaled=False).train.batches(4)[0])
    np.testing.assert_allclose(load_rule(saved / f"{name}.rule.npz").costs(decisions), predicted[name], rtol=1e-4)


def test_a_rule_is_no_model_and_a_model_no_rule(saved):
    with pytest.raises(InputError, match="is not a model"):
        load_model(saved / "gbm_margin.rule.npz")
    with pytest.raises(InputError, match="is not a whole saved rule"):
        load_rule(saved / "Uniform.npz")
