"""`view.history` against the episode's own log."""

import numpy as np

import tegva
from tegva.benchmark import play
from tegva.recipe import load_recipe
from tegva.simulation.live import replay_episode
from tegva.simulation.settings import Settings
from tegva.vocabulary import Cause

COMPARED = ["source", "subject", "serial", "arrival_time", "valid_until", "submission", "payload"]


def test_a_history_has_all_that_has_arrived_and_nothing_else(settings, seed_of):
    run, views = tegva.Simulation(settings, seed=seed_of(cause=Cause.IO_MODULE_FAULT)), []
    while run.advance():
        if run.step % 3:  # Some wake-ups get no view, and some get two.
            views.append(run.view())
            run.submit(run.view().playbook("frugal"))
            views.append(run.view())
    log = run._position.episode.items
    log = log[np.argsort(log["arrival_time"], kind="stable")]
    for view in views[::5]:
        items = view.history.items
        arrived = log[(log["arrival_time"] <= view.time) & (log["submission"] < len(view.submissions))]
        assert all(np.array_equal(items[name], arrived[name]) for name in COMPARED)
        assert np.array_equal(
            items["retracted_at"], np.where(arrived["retracted_at"] <= view.time, arrived["retracted_at"], np.inf)
        )
        assert not items["seed"].any()
        assert view.history.submissions == view.submissions
    last = views[-1]
    assert tuple(item for item in last.history if item.valid) == last.evidence
    assert len(last.history) == len(last.history.evidence) > 10 * len(last.evidence)


def test_a_builds_episode_has_its_summaries_after_the_last_decision():
    recipe = load_recipe("stress", {"decisions.per_episode": 1, "incidents.duration": 3600})
    view = replay_episode(Settings.of(recipe), recipe.first_seed).view()
    assert view.time - max(item.event_time for item in view.history if item.kind == "window_summary") < 100


def test_a_policy_in_play_has_the_whole_history_although_it_sleeps(settings, small):
    seen = []

    def sleeper(view):
        seen.append(view)
        view.wake_at_news(or_in=6000)
        return "nothing"

    play(
        "operations",
        overrides={key: small[key] for key in small if key.startswith(("incidents", "attacks"))},
        rules=[],
        policies={"sleeper": sleeper},
        episodes=1,
        first_seed=0,
    )
    run = tegva.Simulation(settings, seed=0)
    run.advance(until=seen[-1].time)
    assert len(seen[-1].history) > 1000
    assert seen[-1].history.items.tobytes() == run.view().history.items.tobytes()
