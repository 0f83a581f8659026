import math

import numpy as np
import pytest
from scipy import stats

from tegva.labelling.chances import BACKUP, DOWN, UP, normal_cdf, report_term
from tegva.labelling.posterior import normalised
from tegva.recipe import load_recipe
from tegva.vocabulary import ACTION_NAMES, GROUPS, TARGET_GROUP, Cause, Kind, Report
from tegva.world.defender.items import kinds_of
from tegva.world.episode import Proposal
from tegva.world.incidents.scenario import look_alikes, sample_scenario
from tests.simulating import position_of, prepare, recording

NATURAL = load_recipe("natural")
AMBIGUOUS = [seed for seed in range(1000, 1040) if look_alikes(NATURAL, sample_scenario(NATURAL, seed))]
LINK_SEED = 1002  # sensor:reactor


def act(pair, name):
    pair.worlds.submit(Proposal(ACTION_NAMES.index(name), pair.episode.standard_citation()))


def point_at(pair, step):
    pair.episode.run_to(step)
    return pair.worlds.decision_point(0, np.array([0]), pair.episode.standard_citation())


def twin_of(pair):
    return pair.worlds.caught_up()[1]


def test_the_papers_check_value():
    link, module = (5 * math.log(report_term(NATURAL, mode, None, 1000.0)) for mode in (DOWN, UP))
    prior = 14 / 27
    assert normalised([math.log(prior) + link, math.log(1 - prior) + module])[0] == pytest.approx(0.4549, abs=5e-5)


def test_report_terms():
    for z in np.linspace(-9, 9, 61):
        assert normal_cdf(z) == pytest.approx(stats.norm.cdf(z), abs=1e-13)
    assert report_term(NATURAL, DOWN, None, 0.0) == 1
    assert report_term(NATURAL, DOWN, None, 15.0) == pytest.approx(0.975)
    assert [report_term(NATURAL, mode, Report.LOSS, 99.0) for mode in (UP, DOWN, BACKUP)] == [0.0003, 0.05, 0]
    assert [report_term(NATURAL, mode, Report.BACKUP, 99.0) for mode in (UP, DOWN, BACKUP)] == [0, 0, 1]


@pytest.mark.parametrize("seed", AMBIGUOUS[:8])
def test_delivered_readings_are_identical_until_a_repair_tells_the_causes_apart(seed):
    pair = position_of(prepare(load_recipe("natural", {"tools.repair_link.median": 300})), seed, keep_trajectory=True)
    onset, link = pair.episode.scenario.onset_step, f"sensor:{GROUPS[TARGET_GROUP[pair.episode.scenario.target]]}"
    assert not point_at(pair, onset + 1000).worlds["excluded"].any()
    assert not pair.episode.trip_code
    citation = pair.episode.standard_citation()._replace(subjects=1)
    pair.worlds.submit(Proposal(ACTION_NAMES.index(f"repair_link({link})"), citation))
    worlds = point_at(pair, onset + 2000).worlds

    with_link_fault = pair.episode if pair.episode.scenario.cause == Cause.LINK_FAULT else twin_of(pair)
    ours, theirs = (world.state.trajectory["delivered"] for world in (pair.episode, twin_of(pair)))
    assert np.flatnonzero((ours != theirs).any(axis=1))[0] == with_link_fault.desk["repaired_step"] + 1
    assert worlds["excluded"].tolist() == [False, True]
    assert worlds["weight"].tolist() == [1, 0]


def test_the_posterior_multiplies_silences_reports_traces_and_diagnoses():
    pair = position_of(prepare(load_recipe("natural", {"tools.escalate.median": 60})), LINK_SEED)
    onset = pair.episode.scenario.onset_step
    pair.episode.run_to(onset + 150)
    act(pair, "trace_link(sensor:reactor)")
    act(pair, "trace_link(sensor:feeds)")
    act(pair, "escalate(incident:1)")
    worlds = point_at(pair, onset + 600).worlds

    items, now = pair.episode.items, pair.episode.now
    items = items[items["arrival_time"] <= now]
    kinds = kinds_of(items)
    reported = set(items["event_time"][(kinds == Kind.LINK_HEALTH) & (items["subject"] == 1)])
    (healthy,) = items["payload"][(kinds == Kind.TRACE_LINK) & (items["subject"] == 1), 0]
    (diagnosis,) = items["payload"][kinds == Kind.OPERATOR_REPORT]
    odds = 14 / 13 * (0.03 / 0.97 if healthy else 0.97 / 0.03)
    odds *= (0.85 if diagnosis[1] else 0.0375) / (0.85 if diagnosis[2] else 0.0375)
    closes = [36.0 * window for window in range(1000) if onset * 1.8 <= 36 * window <= now]
    for close in closes:
        arrived = stats.lognorm.cdf(now - close, 0.3, scale=15)
        odds *= 0.05 / 0.0003 if close in reported else (1 - 0.05 * arrived) / (1 - 0.0003 * arrived)
    assert worlds["report_windows"].tolist() == [len(closes)] * 2
    assert worlds["weight"][0] / worlds["weight"][1] == pytest.approx(odds, rel=1e-6)
    assert pair.worlds.trace_separates_worlds()


def test_the_twin_remembers_only_what_the_real_defender_saw():
    certain = {"results.trace_accuracy": 1, "results.operator_accuracy": 1, "link_reports.when_down": 1}
    pair = position_of(prepare(load_recipe("natural", certain | {"tools.escalate.median": 60})), LINK_SEED)
    pair.episode.run_to(pair.episode.scenario.onset_step + 150)
    act(pair, "trace_link(sensor:reactor)")
    act(pair, "escalate(incident:1)")
    point = point_at(pair, pair.episode.step + 300)
    real, inherited = (snapshot.desk["defender"]["memory"][0] for snapshot in point.snapshots)
    own = twin_of(pair).defender["memory"]

    def findings(memory):
        return memory["trace"][1]["finding"], memory["operator_report"]["finding"], memory["report"][1]["key"] != 0

    assert findings(own) == (1, Cause.IO_MODULE_FAULT, False)
    assert findings(inherited) == findings(real) == (0, Cause.LINK_FAULT, True)
    assert inherited["trace"][1]["valid_until"] == real["trace"][1]["valid_until"] > pair.episode.now


def test_labelling_does_not_disturb_the_episode():
    labelled = recording(prepare(load_recipe("natural", {"decisions.exploration": 0})), LINK_SEED)
    less = recording(
        prepare(load_recipe("natural", {"decisions.exploration": 0, "decisions.per_episode": 1})), LINK_SEED
    )
    for run in (labelled, less):
        run.play()
    assert (len(labelled.points), len(less.points)) == (4, 1)
    assert labelled.submissions == less.submissions
    assert labelled.episode.describe().tobytes() == less.episode.describe().tobytes()
