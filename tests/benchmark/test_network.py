import numpy as np
import pytest
from scipy.stats import norm

torch = pytest.importorskip("torch")

import tegva  # noqa: E402
from tegva.benchmark import Decisions, evaluate, load_rule  # noqa: E402
from tegva.benchmark.rules.network import VARIANTS, losses, training  # noqa: E402
from tegva.benchmark.rules.network.inputs import Standardiser  # noqa: E402
from tegva.benchmark.rules.network.rule import fit_network  # noqa: E402
from tegva.benchmark.rules.saving import save_rule  # noqa: E402
from tegva.benchmark.sample import Sample  # noqa: E402
from tegva.dataset.fields import EVIDENCE_ARRAYS  # noqa: E402
from tegva.dataset.schema import is_valid  # noqa: E402

ROUNDING = 1e-4


def fit(build, variant, seeds=(0,), epochs=1, split="val"):
    return fit_network(variant, Sample(build, split), Sample(build, "val"), seeds, epochs, lambda text: None)


@pytest.fixture(scope="module", params=[name for name, variant in VARIANTS.items() if variant.labels == "belief"])
def rule(request, random_build):
    return fit(random_build, request.param)


@pytest.fixture
def batch(random_build):
    """With its expired and future items."""
    batch = tegva.open(random_build, look_ahead=True, scaled=False).train.batches(6)[0]
    batch["event_time"] -= np.linspace(0, 1, batch["present"].shape[1])  # the summary settles ties by slot order
    return batch


def outputs(rule, batch):
    (heads,) = rule.heads(Decisions.from_batch(batch))
    return np.column_stack([head.numpy() for head in heads if head is not None])


def test_invalid_items_change_nothing(rule, batch):
    before = outputs(rule, batch)
    invalid = ~is_valid(batch, batch["decision_time"][:, None])
    assert (invalid & batch["present"]).sum() > 100
    batch["payload"][invalid], batch["event_time"][invalid], batch["source"][invalid] = np.nan, np.nan, 22
    batch["retracted_at"][~invalid] = batch["decision_time"].max() + 1
    np.testing.assert_array_equal(outputs(rule, batch), before)


def test_valid_items_do_change_it(rule, batch):
    before = outputs(rule, batch)
    batch["present"] &= batch["source"] != 18
    assert np.abs(outputs(rule, batch) - before).max() > 100 * ROUNDING


def test_the_order_of_items_changes_nothing(rule, batch):
    order = np.random.default_rng(0).permutation(batch["present"].shape[1])
    shuffled = batch | {name: batch[name][:, order] for name in EVIDENCE_ARRAYS}
    np.testing.assert_allclose(outputs(rule, shuffled), outputs(rule, batch), atol=ROUNDING)


def test_other_candidates_and_decisions_change_nothing(rule, batch):
    together = outputs(rule, batch)
    for number, (row, place) in list(enumerate(np.argwhere(batch["cand_mask"])))[::7]:
        alone = {name: values[row : row + 1] for name, values in batch.items()}
        alone["cand_mask"] = np.arange(batch["cand_mask"].shape[1])[None] == place
        np.testing.assert_allclose(outputs(rule, alone)[0], together[number], atol=ROUNDING)


def test_no_evidence_at_all(rule, batch):
    batch["present"][:] = False
    assert np.isfinite(outputs(rule, batch)).all()


def test_a_saved_network_predicts_the_same(rule, batch, tmp_path):
    save_rule(rule, tmp_path)
    np.testing.assert_array_equal(outputs(load_rule(next(tmp_path.iterdir())), batch), outputs(rule, batch))


def test_seeds_repeat_and_differ(random_build, batch):
    rule = fit(random_build, "summary_only", seeds=(0, 1, 0))
    first, second, again = costs = rule.costs_by_seed(Decisions.from_batch(batch))
    assert (first == again).all()
    assert (first != second).all()
    np.testing.assert_allclose(rule.costs(Decisions.from_batch(batch)), costs.mean(axis=0))


def test_it_learns(stress_build, monkeypatch):
    monkeypatch.setattr(training, "AVERAGE_DECAY", 0.5)  # there are only a few steps to average
    rule, val = fit(stress_build, "summary_only", epochs=40), Sample(stress_build, "val")
    error = rule.costs(next(val.blocks())) - val.cost["belief"]
    assert np.mean(error**2) < 0.7 * val.cost["belief"].var()


def test_training_stops_early_and_keeps_the_best_epoch(random_build, monkeypatch):
    errors, weights = iter([3, 1, 2, 2, 0]), []

    def scripted(inputs, targets, validation_error, *rest):
        def error(model):
            weights.append(model.norm.bias.clone())
            return next(errors)

        return training.train(inputs, targets, error, *rest)

    monkeypatch.setattr(training, "PATIENCE", 2)
    monkeypatch.setattr("tegva.benchmark.rules.network.rule.train", scripted)
    rule = fit(random_build, "summary_only", epochs=9)
    assert rule.settings["runs"] == [{"seed": 0, "epochs": 4, "best_epoch": 2, "stopped_early": True}]
    assert [torch.equal(each, rule.models[0].norm.bias) for each in weights] == [False, True, False, False]


def test_e2_e3_and_ensembles_in_a_run(random_build, results, saved_rules, tmp_path):
    networks = ["item_path", "Summary-Only,item_path_hindsight"]
    found = evaluate(random_build, networks=networks, seeds=2, epochs=1, save=tmp_path, load=saved_rules)
    assert {
        (row["experiment"], row["rule"], row["minus"]) for row in found["comparisons"] if row["experiment"] > "E1"
    } == {
        ("E2", "direct_summary_only", "direct_item_path"),
        ("E2", "direct_summary_only_ensemble", "gbm_belief_trained"),
        ("E3", "direct_item_path", "direct_item_path_hindsight"),
    }
    assert any("optimistic" in notice for notice in found["notices"])
    assert any("limit of 1 epochs" in notice for notice in found["notices"])

    again = evaluate(random_build, load=tmp_path / "direct_summary_only.rule.npz")
    assert again["rules"]["direct_summary_only_ensemble"]["episodes_left_out"] == again["episodes"]
    assert again["regret"]["direct_summary_only"]["belief"]["all"]["mean"] is None


def test_standardiser():
    nan = np.nan
    fitted = Standardiser.fit(np.array([[1, 5, nan, 0], [3, 5, nan, nan], [2, 5, nan, 4]]))
    np.testing.assert_allclose(
        fitted.columns(np.array([[1000, 7, 9, 4], [nan, 5, nan, nan]])), [[10, 2, 0, 1, 1, 0], [0, 0, 0, 0, 1, 1]]
    )


def test_hazard_targets_respect_censoring():
    at_risk, tripped = losses.hazard_targets(np.array([[1.5, 2, 3.5, 12]]) / 12, np.array([[1, 1, 0, 0]]))
    assert (4 * at_risk).tolist() == [[4, 4, 2, *[1] * 9]]
    assert (4 * tripped).tolist() == [[0, 2, *[0] * 10]]


def test_the_duration_loss_is_a_censored_normal_likelihood():
    targets = losses.Targets(*[None] * 5, torch.tensor([[1.0, 2.0, np.nan]]), torch.tensor([[0.0, 1, 0]]), None)
    loss = losses._duration_loss(torch.tensor([[0.5, np.log(2)]]), targets)
    expected = -(norm.logpdf(1, 0.5, 2) + np.log(2 * np.pi) / 2 + norm.logsf(2, 0.5, 2)) / 2
    assert loss.item() == pytest.approx(expected, rel=1e-5)
