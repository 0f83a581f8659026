"""Waking a policy only at news, and the text of what has changed."""

import inspect
import pickle
import re
from itertools import pairwise

import pytest

import tegva
from tegva.errors import InputError
from tegva.vocabulary import Wake

QUIET = {"link_reports.when_up": 0, "incidents.duration": 7200, "incidents.backup_missing": 0}


def frozen_separator(overrides=QUIET):
    """A frozen separator module, which raises the same alerts again and again and does not trip the plant."""
    return tegva.Simulation("stress", overrides, incident="source:separator", background=())


def views_of(run, policy):
    views = []
    while run.advance():
        views.append(run.view())
        run.submit(policy(views[-1]))
    return views


def sleepy(or_in=None, moves=()):
    """Return a policy that always asks to be woken at news, and makes these moves from the first alert on."""
    waiting = list(moves)

    def policy(view):
        view.wake_at_news(or_in)
        return waiting.pop(0) if waiting and view.is_decision else "nothing"

    return policy


def test_a_repeated_alert_is_no_news():
    awake, asleep = views_of(frozen_separator(), lambda view: "nothing"), views_of(frozen_separator(), sleepy())
    alerts = [view for view in awake if view.reasons & Wake.ALERT]
    assert len(alerts) > 15
    assert [view.time for view in asleep] == [awake[0].time, alerts[0].time]


def test_the_time_limit_wakes_at_the_first_wakeup_from_then_on():
    awake = [view.time for view in views_of(frozen_separator(), lambda view: "nothing")]
    asleep = views_of(frozen_separator(), sleepy(1000))
    timed = [(before.time, view.time) for before, view in pairwise(asleep) if "is stale" not in view.text(before)]
    assert len(timed) > 4
    assert all(time == next(each for each in awake if each >= before + 1000) for before, time in timed)


def test_an_action_wakes_at_its_end_and_a_remedy_makes_one_repeat_news():
    views = views_of(
        frozen_separator(), sleepy(moves=["trace_link(sensor:separator)", "repair_link(sensor:separator)"])
    )
    texts = [view.text(since=before) for before, view in pairwise(views)]
    expected = [
        "separator_level is stale",
        "a trace finds",
        "repair_link on sensor:separator: succeeded",
        "repeated stale",
    ]
    assert [words in text for words, text in zip(expected, texts, strict=True)] == [True] * 4


def test_a_rejection_at_submission_wakes_at_the_next_step():
    one_too_many = ["repair_link(sensor:feeds)"] * 4
    _, before, after, *_ = views_of(frozen_separator(), sleepy(moves=[one_too_many]))
    assert after.step == before.step + 1 and "rejected" in after.text(since=before)


def test_a_repeated_backup_report_is_no_news_but_a_reminder_is():
    views = views_of(frozen_separator(), sleepy(moves=["switch_to_backup(sensor:separator)"]))
    switched = next(view for view in views if "succeeded" in view.text())
    later = [view for view in views if view.time > switched.time + 400]
    assert [(view.reasons & Wake.REMINDER, round(view.time - switched.time)) for view in later] == [
        (Wake.REMINDER, 3600)
    ]
    assert "on backup" in later[0].text()


def test_a_monitor_wakes_when_its_time_is_up():
    run = tegva.Simulation("stress", QUIET, incident=(), background=(), monitor_silences=False)
    run.view().wake_at_news()
    run.submit("monitor(900)")
    assert run.advance() and run.time == pytest.approx(3600 + 900, abs=15)


def test_every_loss_report_that_an_awake_policy_sees_is_news():
    def loss_reports(policy):
        run = tegva.Simulation("stress", QUIET, incident="actuator:recycle", background=())
        views = views_of(run, policy)
        return len(views), {each.identifier for view in views for each in view.evidence if each.kind == "link_health"}

    (calls, seen), (fewer, seen_asleep) = loss_reports(lambda view: "nothing"), loss_reports(sleepy())
    assert seen_asleep == seen and len(seen) > 3 and fewer <= len(seen) + 1 < calls


def test_copies_sleep_on_by_themselves_and_until_ends_a_sleep():
    run = frozen_separator()
    run.view().wake_at_news()
    copies = [run.copy(), pickle.loads(pickle.dumps(run))]
    run.advance(until=3700)
    run.advance()
    assert run.view().reasons == Wake.TICK
    assert all(each.advance() and each.view().reasons & Wake.ALERT for each in copies)


@pytest.mark.parametrize("seconds", [-1, float("nan"), "soon", True])
def test_a_bad_time_is_refused(seconds):
    view = frozen_separator().view()
    with pytest.raises(InputError, match="number of seconds"):
        view.wake_at_news(seconds)
    with pytest.raises(InputError, match="an earlier view, or a time"):
        view.text(since=seconds)


def test_the_changes_hold_each_new_finding_once_and_nothing_old():
    views = views_of(tegva.Simulation("stress", seed=500012), lambda view: view.playbook("frugal"))
    for since in (lambda view: view, lambda view: view.time):
        story = "".join(view.text(since=since(before)) for before, view in pairwise(views))
        assert (
            story.count("reactor_pressure is stale (") == story.count("repair_link on sensor:reactor: succeeded") == 1
        )
    assert views[5].text(since=views[5]).endswith("Nothing has changed.")

    def offered(view):
        return {view.action_names[action] for action in view.candidate_indices if view.mask[action]}

    candidates = offered(views[0])
    for before, view in pairwise(views):
        sections = {
            lines[0]: set(lines[1:]) for part in view.text(before).split("\n\n") if (lines := part.split("\n- "))
        }
        candidates = (candidates | sections.get("New candidates:", set())) - sections.get(
            "No longer candidates:", set()
        )
        assert candidates == offered(view)


def test_a_slow_drift_shows_in_the_changes_and_a_deviation_has_its_direction():
    run = tegva.Simulation("stress", QUIET, incident="IDV6", background=())
    views = views_of(run, lambda view: "nothing")
    reading = r"(\w+) [-.\de+]+ (?:kscmh|kg/h|kPa gauge|%|°C|m3/h|kW|mol %)(?: \((above|below))?"
    sides = dict(re.findall(reading, views[0].text()))
    for before, view in pairwise(views):
        sides |= re.findall(reading, view.text(since=before))
        assert dict(re.findall(reading, view.text().partition("Alerts")[0])).items() <= sides.items()
    assert sum(map(bool, sides.values())) > 5
    (line,) = (each for each in views[-1].text().splitlines() if "feed_A_flow deviates" in each)
    assert "kscmh, below its normal 0.25052" in line


def counting_frugal(counts, sleeps):
    def policy(view):
        counts[0] += 1
        counts[1] += len(view.text(since=view.notes.get("seen")))
        if sleeps:
            view.notes["seen"] = view
            view.wake_at_news()
        return view.playbook("frugal")

    return policy


@pytest.mark.parametrize("episodes", [2, pytest.param(40, marks=pytest.mark.long)])
@pytest.mark.parametrize("recipe", ["stress", "operations"])
def test_frugal_keeps_its_cost_with_a_fifth_of_the_calls_and_a_tenth_of_the_characters(recipe, episodes):
    awake, asleep = [0, 0], [0, 0]
    policies = {"awake": counting_frugal(awake, False), "asleep": counting_frugal(asleep, True)}
    results = tegva.benchmark.play(recipe, rules=[], policies=policies, episodes=episodes, strict=True)
    assert abs(results["difference"]["asleep"]["frugal"]["cost"]["mean"]) <= 0.2
    assert asleep[0] <= awake[0] / 5 and asleep[1] <= awake[1] / 10


def waiting(view):
    view.wake_at_news(1000)
    return "query_historian(source:feeds)" if view.reasons.name == "TICK" else "nothing"


def test_a_behaviour_sleeps_in_a_build_as_it_does_in_a_simulation(tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(inspect.getsource(waiting), encoding="utf-8")
    short = {"incidents.duration": 3600}
    overrides = short | {"behaviour": f"{file}:waiting", "decisions.exploration": 0, "replicates": 1, "horizon": 1800}
    tegva.build(tmp_path / "out", "stress", episodes=1, overrides=overrides, workers=1, progress=False)
    logged = tegva.Simulation.from_build(tmp_path / "out", 500000).submissions
    run = tegva.Simulation("stress", short)
    views_of(run, waiting)
    assert logged == run.submissions
    assert 0 < len(logged) < (run.time - 3600) / 600  # Awake, it would submit every 300 s.
