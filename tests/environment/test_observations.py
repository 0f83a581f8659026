"""The flat observation and the text."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import tegva
from tegva.errors import InputError

V1 = "tegva/IncidentResponse-v1"


@pytest.mark.parametrize(("recipe", "actions", "observation"), [("stress", 110, "flat"), ("attack", 132, "text")])
def test_gymnasium_accepts_it(recipe, actions, observation):
    env = gymnasium.make(V1, recipe=recipe, observation=observation, render_mode="ansi").unwrapped
    check_env(env)
    assert (env.action_space.n, env.action_names[-1]) == (actions, "nothing")
    assert 200 < len(set(env.observation_names)) == len(env.observation_names) < 500
    assert any("tampered" in name for name in env.observation_names) == (recipe == "attack")


def test_the_observation_changes_nothing_and_the_numbers_say_what_the_evidence_says():
    old, new = (gymnasium.make(V1, recipe="stress", observation=each).unwrapped for each in ("evidence", "flat"))
    old.reset(seed=500012), new.reset(seed=500012)
    base = dict(zip(tegva.vocabulary.MEASUREMENTS, tegva.simulate(duration=60, noise=0).field[0], strict=True))
    ended, busy = False, set()
    while not ended:
        theirs, ours = old.step(old.playbook("frugal")), new.step(new.playbook("frugal"))
        assert theirs[1:4] == ours[1:4] and (theirs[0]["action_mask"] == ours[4]["action_mask"]).all()
        flat, view = dict(zip(new.observation_names, ours[0], strict=True)), new._started().view()
        stale = {each.values["measurement"] for each in view.evidence if each.values.get("stale")}
        assert {name.removesuffix(".stale") for name in flat if name.endswith(".stale") and flat[name]} == stale
        means = [each.values["reactor_level:mean"] for each in view.evidence if each.source == "window:reactor"]
        expected = 10 * (means[-1] / base["reactor_level"] - 1) if means else 0
        assert flat["reactor_level.reading"] == pytest.approx(expected, abs=1e-4)
        assert bool(flat["sensor:reactor.tracing"]) == ("trace_link(sensor:reactor)" in view.at_work)
        busy |= {name for name in flat if flat[name]}
        ended = ours[2] or ours[3]
    assert {"reactor.stale_share", "reactor_level.stale"} <= busy


def test_a_stored_decision_reads_as_the_live_one(stress_build):
    data = tegva.open(stress_build, look_ahead=True)
    texts = []
    for row in range(0, len(data.train), 17):
        decision = data.train[row]
        texts.append(tegva.Simulation.from_build(data, decision.seed, decision.step).view().text())
        assert decision.text() == texts[-1]
        assert all(f"\n- {each.action}" in texts[-1] for each in decision.candidates)
    assert all(words in "".join(texts) for words in ("is stale", "kPa gauge", ": running", "a trace"))


def test_another_hidden_cause_changes_neither_text_nor_numbers():
    causes = ("sensor:reactor", "source:reactor", "sensor:reactor:attack", "source:reactor:attack")
    quiet = {"link_reports.when_down": 0.0003, "attacks.report_when_present": 0.0003}
    run = tegva.Simulation("attack", quiet, incident=causes[0])
    while run.advance() and "is stale" not in run.view().text():
        pass
    others = [run.hidden.sample(0, world=world) for world in range(1, 4)]
    assert len({(each.hidden.incident.cause, each.hidden.incident.cover) for each in (run, *others)}) == 4
    others.append(tegva.Simulation("attack", quiet, incident=causes[2]))
    others[-1].advance(until=run.time)
    for other in others:
        assert other.view().text() == run.view().text()
        np.testing.assert_array_equal(other.view().observation, run.view().observation)


@pytest.mark.parametrize("options", [{"observation": "txt"}, {"scaler": "out"}])
def test_bad_options_are_explained(options):
    with pytest.raises(InputError, match="observation"):
        gymnasium.make(V1, **options)
