"""What every model promises, and the baselines."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from tegva.behaviour import (
    HMPM,
    ActionTree,
    CategoricalHMM,
    Log,
    MarkovChain,
    MaxMarkovChain,
    MixtureTransition,
    TwoStage,
    Uniform,
    load_model,
)
from tegva.behaviour.models.scoring import score_predictions
from tegva.errors import InputError

TREE = ActionTree(["wait", ("scan", "a"), ("scan", "b"), "never"])
MODELS = [
    Uniform(),
    MarkovChain(0),
    MarkovChain(2),
    MixtureTransition(2),
    MaxMarkovChain(2),
    CategoricalHMM(3, max_iter=5),
    HMPM(2, fallback=True, max_iter=3),
    TwoStage(3),
]


@pytest.fixture(scope="module")
def log():
    """Full, partial and missing actions; the last episode has one step."""
    random = np.random.default_rng(0)
    seen = [*TREE.leaves[:3], ("scan",), None]
    mask = np.column_stack([np.ones((61, 3), bool), random.random(61) < 0.5])
    actions = [seen[index] for index in random.choice(5, 61, p=[0.4, 0.2, 0.2, 0.1, 0.1])]
    return Log.from_actions(actions, np.arange(61) // 20, tree=TREE, context=random.normal(size=(61, 2)), mask=mask)


@pytest.fixture(scope="module", params=MODELS, ids=repr)
def model(request, log):
    return clone(request.param).fit(log)


def test_every_feasible_action_has_a_probability_even_if_it_never_occurred(model, log):
    probabilities = model.predict_proba(log)
    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert np.array_equal(probabilities > 0, log.mask)
    expected = np.log((probabilities * TREE.below[log.actions]).sum(axis=1))
    assert model.score_samples(log) == pytest.approx(expected)
    assert model.score(log) == pytest.approx(expected[log.complete].mean())


def test_online_predictions_equal_the_batch_ones_so_none_looks_ahead(model, log):
    expected, online = model.predict_proba(log)[20:40], model.online()
    for step, row in enumerate(range(20, 40)):
        assert online.predict_proba(log.context[row], log.mask[row]) == pytest.approx(expected[step])
        online.update(TREE.paths[log.actions[row]], log.context[row], log.mask[row])


def test_a_saved_model_predicts_the_same(model, log, tmp_path):
    model.save(tmp_path / "model")
    loaded = load_model(tmp_path / "model")
    assert loaded.get_params() == model.get_params()
    assert np.array_equal(loaded.predict_proba(log), model.predict_proba(log))


def test_samples_follow_the_models_own_predictions(model):
    sample = model.sample(3, 3000, context=np.zeros((9000, 2)), random_state=0)
    surprise = np.eye(len(TREE))[sample.actions] - model.predict_proba(sample)
    after_wait = np.roll(sample.actions == 0, 1)
    assert np.abs(surprise[after_wait].mean(axis=0)).max() < 0.03


@pytest.mark.parametrize("unfitted", MODELS, ids=repr)
def test_one_step_episodes_and_a_single_action(unfitted):
    with pytest.raises(NotFittedError):
        unfitted.predict("a")
    assert clone(unfitted).fit("aaa").predict_proba("aa") == pytest.approx(np.ones((2, 1)))
    log = Log.from_actions("aaab" * 10, np.arange(40))
    assert clone(unfitted).fit(log).predict(log).tolist() == ["a"] * 40


def test_a_damaged_or_pickled_file_is_refused(tmp_path):
    MarkovChain().fit("abab").save(tmp_path / "model")
    (tmp_path / "cut").write_bytes((tmp_path / "model").read_bytes()[:-40])
    np.savez(tmp_path / "pickled.npz", header=np.array({"format": 1}, dtype=object))
    for name in ("cut", "pickled.npz"):
        with pytest.raises(InputError, match="damaged, or is not a model"):
            load_model(tmp_path / name)


def test_another_logs_actions_are_matched_by_name():
    model = MarkovChain(smoothing=0).fit("abcabc")
    assert model.score_samples(Log.from_actions("bc"))[1] == 0
    with pytest.raises(InputError, match="'z' is not in the model's tree"):
        model.score("az")
    open_ended = MarkovChain(0, smoothing=1).fit(Log.from_actions("aa", tree=ActionTree(["a", "(other)"])))
    assert open_ended.score("z") == pytest.approx(np.log(1 / 4))


def test_a_chain_counts_within_episodes():
    model = MarkovChain(smoothing=0).fit(Log.from_actions("aabab", [1, 1, 1, 2, 2]))
    assert model.predict_proba("aba") == pytest.approx(np.array([[1, 0], [1 / 3, 2 / 3], [1 / 2, 1 / 2]]))


def test_a_sampled_mixture_of_lags_is_recovered():
    truth = MixtureTransition(2).fit("abc")
    truth.lag_weights_ = np.array([0.3, 0.7])
    truth.transitions_[:3] = [[0.1, 0.8, 0.1], [0.2, 0.1, 0.7], [0.6, 0.3, 0.1]]
    model = MixtureTransition(2).fit(truth.sample(100, 300, random_state=0))
    assert model.lag_weights_ == pytest.approx(truth.lag_weights_, abs=0.02)
    assert model.transitions_[:3] == pytest.approx(truth.transitions_[:3], abs=0.02)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"episodes": np.arange(61) % 2}, "must lie together"),
        ({"context": np.full((61, 1), np.nan)}, "NaN"),
        ({"context": np.zeros((60, 1))}, r"shape \(60, 1\)"),
        ({"exploration": np.full(61, 30)}, "between 0 and 1"),
    ],
)
def test_a_bad_log_is_refused(log, change, message):
    with pytest.raises(InputError, match=message):
        replace(log, **change)


def test_scores_of_a_small_case():
    log = Log.from_actions(["a", "b", "a", None], [1, 1, 2, 2])
    scores = score_predictions(log, np.array([[0.75, 0.25], [0.75, 0.25], [0.5, 0.5], [0.0, 1.0]]))
    assert scores.log_loss.mean == pytest.approx(-np.log(0.75 * 0.25 * 0.5) / 3)
    assert scores.top1.mean == pytest.approx(1.5 / 3)
    assert scores.calibration_error[:3] == pytest.approx((0.5 / 3, np.nan, np.nan), nan_ok=True)
