"""`tegva.Simulation`, as a user meets it."""

import copy
import gc
import pickle
import re
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva.errors import InputError, TegvaError
from tegva.labelling import posterior
from tegva.recipe import load_recipe
from tegva.world.episode import Episode

SEED = 500012  # the reactor's readings go stale, and there is no backup
SHORT = {"incidents.duration": 3000}
AT_ONCE = {
    f"tools.{tool}.{key}": value
    for tool in ("repair_link", "trace_link")
    for key, value in [("median", 60), ("spread", 0)]
}
REPAIR, TRACE = "repair_link(sensor:reactor)", "trace_link(sensor:reactor)"


def at_first_decision(overrides=SHORT, **options):
    run = tegva.Simulation("stress", overrides, seed=SEED, **options)
    while run.advance() and not run.view().is_decision:
        pass
    return run


def played_out(run, playbook="act_first"):
    seen = []
    while run.advance():
        seen.append((run.step, run.view().items.tobytes()))
        run.submit(run.view().playbook(playbook))
    return seen, run.hidden.cost, run.trip


def weights(run):
    return {world.cause: world.weight for world in run.hidden.worlds}


def test_it_sees_and_labels_what_a_build_stores(stress_build):
    stored = tegva.open(stress_build, hidden=True, test_labels=True, scaled=False).decision(SEED)
    run = at_first_decision(None)
    view = run.view()
    assert (view.step, view.time, view.evidence) == (stored.step, stored.time, stored.evidence)
    assert view.candidates == tuple(each.action for each in stored.candidates)
    labels = run.hidden.label(view.candidates)
    assert labels["y_J_belief"].tolist() == [each.labels["J_belief"] for each in stored.candidates]
    assert run.hidden.worlds[0].weight == stored.hidden["posterior"]
    assert [world.prior for world in run.hidden.worlds if world.cause == "link_fault"] == pytest.approx([19 / 49])


def test_copies_and_pickles_go_on_alike_and_apart():
    run = at_first_decision()
    run.submit([TRACE, "monitor(300)"])
    others = [run.copy(), copy.copy(run), copy.deepcopy(run), pickle.loads(pickle.dumps(run))]
    expected = played_out(run), weights(run)
    for other in others:
        assert not other.over
        assert (played_out(other), weights(other)) == expected


def test_a_view_holds_nothing_hidden_and_writing_in_it_changes_nothing():
    run = at_first_decision()
    expected, view = played_out(run.copy()), run.view()
    assert view.evidence and view.candidates and view.playbook() and not view.valid_items["seed"].any()
    reached, unvisited = {}, [view]
    while unvisited:
        if id(held := unvisited.pop()) not in reached and not isinstance(held, type):
            reached[id(held)] = held
            unvisited += [*gc.get_referents(held), *([held.base] if isinstance(held, np.ndarray) else [])]
    assert not [each for each in reached.values() if isinstance(each, Episode) or (type(each) is int and each == SEED)]
    arrays = [each for each in reached.values() if isinstance(each, np.ndarray)]
    items = np.concatenate([each for each in arrays if each.dtype == view.valid_items.dtype])
    assert (items["arrival_time"] <= view.time).all() and not items["seed"].any()
    assert sum(each.nbytes for each in arrays) - items.nbytes < view.valid_items.nbytes
    view.mask[:], view.valid_items["valid_until"] = True, 0
    assert run.submit("set_production(0.8)") == 0
    assert played_out(run) == expected


def test_simulations_share_an_engine_only_if_their_weights_have_the_same_order():
    kinds = [("link_fault", 1), ("sensor_fault", 1)]
    first, same, turned = (
        tegva.Simulation("natural", {"incidents.kind": dict(each)}) for each in (kinds, kinds, kinds[::-1])
    )
    assert first._driver.engine is same._driver.engine
    assert first.recipe == turned.recipe and first.hidden.incident.cause != turned.hidden.incident.cause


def test_samples_follow_the_weights_and_their_defender_knows_the_same():
    run = at_first_decision(SHORT | {"results.trace_accuracy": 0.7, "link_reports.when_down": 0.001})
    run.submit(TRACE)
    run.advance(run.time + 400)
    chance = weights(run)["link_fault"]
    samples = [run.hidden.sample(replicate) for replicate in range(150)]
    share = np.mean([each.hidden.incident.cause == "link_fault" for each in samples])
    assert abs(share - chance) < 3 * np.sqrt(chance * (1 - chance) / len(samples)) < 0.13
    for sample in {each.hidden.incident.cause: each for each in samples}.values():
        assert sample.view().valid_items.tobytes() == run.view().valid_items.tobytes()
        assert sample.view().playbook() == run.view().playbook()
        assert weights(sample) == pytest.approx(weights(run))


def test_a_sample_plays_as_that_worlds_rollout():
    run = at_first_decision({"incidents.duration": 5000, "replicates": 2})
    costs = np.zeros((2, 2))
    for world, replicate in np.ndindex(2, 2):
        sample = run.hidden.sample(replicate, world)
        sample.submit(TRACE)
        costs[world, replicate] = played_out(sample)[1] - run.hidden.cost
    belief = np.dot(list(weights(run).values()), costs.mean(axis=1))
    assert run.hidden.label(TRACE)["y_J_belief"] == pytest.approx([belief], abs=1e-9)


@pytest.mark.parametrize("seed", [SEED, 2**41])
def test_a_fresh_future_never_has_the_real_ones_draws(seed):
    """NumPy pads entropy with zeros, so replicate 0 at wake-up 0 would be seeded as the episode is."""

    def duration_of_a_trace(run):
        run.submit(TRACE)
        while "trace_link" not in [item.kind for item in run.view().evidence]:
            run.advance()
        return run.step

    run = tegva.Simulation("stress", {"tools.trace_link.spread": 1}, seed=seed)
    run.advance()
    first = run.hidden.sample(0, world=0)
    again = first.hidden.sample(0, world=0)
    by_a_detour = run.hidden.sample(1, world=0).hidden.sample(0, world=0)
    real = duration_of_a_trace(run)
    assert real != duration_of_a_trace(first) != duration_of_a_trace(again) != real != duration_of_a_trace(by_a_detour)


def test_a_monitor_silences_the_defender_in_every_world():
    run = at_first_decision()
    run.submit("monitor(900)")
    for sample in (run.hidden.sample(1, world) for world in range(2)):
        assert sample.advance() and sample.time == pytest.approx(run.time + 900)


def test_a_pause_changes_no_later_label():
    paused = tegva.Simulation("stress", SHORT, seed=SEED)
    assert paused.advance(3700) and len(paused.hidden.label()["y_J"])
    while paused.advance() and not paused.view().is_decision:
        pass
    assert paused.hidden.label(TRACE)["y_J"] == at_first_decision().hidden.label(TRACE)["y_J"]


def test_a_world_that_the_evidence_makes_impossible_cannot_be_sampled():
    run, _ = after_both([TRACE, REPAIR], {"results.trace_accuracy": 1})
    with pytest.raises(InputError, match="rules out world 1"):
        run.hidden.sample(0, world=1)


def after_both(actions, overrides=None):
    """Natural seed 1002 is a link fault, and both tools end in one step."""
    recipe = load_recipe("natural", AT_ONCE | (overrides or {}))
    run = tegva.Simulation(recipe, seed=1002)
    run.advance((run.hidden.incident.onset_step + 150) * 1.8)
    assert run.submit(actions) == 2
    while not (traces := [item for item in run.view().evidence if item.kind == "trace_link"]):
        run.advance()
    assert run.step == run.hidden.incident.repaired_step
    return run, traces[0].values["healthy"]


@pytest.mark.parametrize(
    ("actions", "healthy", "chances"),
    [
        ([REPAIR, TRACE], 1, [0.97, 0.97]),
        ([TRACE, REPAIR], 0, [0.97, 0.03]),
    ],
)
def test_a_trace_is_weighed_by_the_state_that_it_read(actions, healthy, chances):
    run, verdict = after_both(actions)
    assert verdict == healthy
    assert [np.exp(world.log_likelihood["traces"]) for world in run.hidden.worlds] == pytest.approx(chances)
    assert run._position.worlds.trace_separates_worlds() == (chances[0] != chances[1])


def test_evidence_that_is_impossible_under_the_truth_is_an_error(monkeypatch):
    run, _ = after_both([REPAIR, TRACE], {"results.trace_accuracy": 1})
    assert 0.3 < weights(run)["link_fault"] < 0.6
    monkeypatch.setattr(posterior, "finds_fault", lambda *_: True)
    with pytest.raises(TegvaError, match="impossible under its true cause"):
        weights(run)


def test_a_chosen_incident_has_its_look_alikes_even_if_the_recipe_never_draws_them():
    run = tegva.Simulation("natural", {"incidents.kind": {"disturbance": 1}}, incident="source:feeds", background=())
    assert run.hidden.incident[:2] == ("io_module_fault", "source:feeds") and not run.hidden.incident.background
    assert weights(run) == {"io_module_fault": 0.5, "link_fault": 0.5}
    assert weights(tegva.Simulation(incident="none")) == {"none": 1}


def test_the_history_ends_at_the_weights_and_an_ended_episode_stays_ended():
    run = at_first_decision()
    played_out(run, "investigate_first")
    assert run.hidden.history()[-1].weights == pytest.approx(list(weights(run).values()), abs=1e-9)
    assert (run.advance(), run.submit(TRACE), run.view().is_decision) == (False, 0, False)


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda run: tegva.Simulation("stress", SEED), "seed="),
        (lambda run: run.submit(b"ab"), "whole number"),
        (lambda run: run.advance(10), "after the present 3600"),
        (lambda run: run.submit("trace_link(sensor:reaktor)"), r"Did you mean trace_link\(sensor:reactor\)"),
        (lambda run: run.view().playbook("act_frist"), "Did you mean act_first"),
        (lambda run: run.hidden.trajectory(), "keep_trajectory=True"),
        (lambda run: run.advance() and run.hidden.sample(0, world=2), "from 0 to 1"),
        (lambda run: run.advance() and run.hidden.sample(-1), "replicate"),
        (lambda run: tegva.Simulation(seed=1.5), "seed must be a whole number"),
        (lambda run: tegva.Simulation(incident="sensor:reaktor"), "Did you mean"),
        (lambda run: tegva.simulate(onset=108000), r"^Cannot simulate with onset=108000: it should be less .* 86400"),
        (lambda run: tegva.simulate(noise=-1), r"^Cannot simulate with noise=-1: it should be greater"),
        (lambda run: tegva.simulate(duration=float("nan")), r"^Cannot simulate with duration=nan"),
    ],
)
def test_bad_input_is_explained(use, message):
    with pytest.raises(InputError, match=message):
        use(tegva.Simulation("stress", seed=SEED))


def test_the_examples_in_the_guide_run(capsys):
    page = (Path(__file__).parents[2] / "docs" / "guides" / "simulation.md").read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)), {})
    assert TRACE in capsys.readouterr().out


def test_a_stored_decision_is_reached_with_its_labels(stress_build):
    data = tegva.open(stress_build)
    for row in range(3, len(data.train), 19):
        stored = data.train[row]
        run = tegva.Simulation.from_build(stress_build, stored.seed, stored.step)
        assert run.hidden.label()["y_J_belief"].tolist() == [each.labels["J_belief"] for each in stored.candidates]
    assert tegva.Simulation.from_build(data, SEED).over
    with pytest.raises(InputError, match="Its decisions are at steps"):
        tegva.Simulation.from_build(data, SEED, 1)
    with pytest.raises(InputError, match="from 500000 to 500039"):
        tegva.Simulation.from_build(data, 7)
