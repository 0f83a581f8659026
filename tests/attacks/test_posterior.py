"""The analytic posterior against plain rejection sampling, on a world so small that histories repeat."""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
import pytest
from scipy import stats

from tegva.dataset.schema import likelihood_terms
from tegva.labelling.worlds import Worlds
from tegva.recipe import load_recipe
from tegva.vocabulary import ACTION_NAMES
from tegva.world.defender.items import Citation, kinds_of
from tegva.world.episode import Episode, Proposal, warmed_up
from tegva.world.incidents.scenario import look_alikes, sample_scenario
from tests.simulating import prepare

TOOLS = ("trace_link", "inspect_traffic", "escalate", "switch_to_backup", "repair_link", "replace_io_module")
SMALL = {
    "incidents.kind": {"link_fault": 2, "io_module_fault": 1},
    "incidents.link": {"sensor:recycle": 1},
    "incidents.module": {"recycle": 1},
    "incidents.onset": [20, 20],
    "incidents.duration": 200,
    "incidents.backup_missing": 0,
    "attacks": {"share": 0.5, "forgery": 0.6, "returns_after": 120, "report_when_present": 0, "report_when_absent": 0},
    "link_reports": {"when_down": 0, "when_up": 0},
    "summaries": {"outage_probability": 0, "spread": 0},
    "results": {"trace_accuracy": 0.9, "operator_accuracy": 0.8},
    **{f"tools.{tool}": {"median": 3, "spread": 0} for tool in (*TOOLS, "secure_link")},
}
TRACE, INSPECT, SECURE = (f"{tool}(sensor:recycle)" for tool in ("trace_link", "inspect_traffic", "secure_link"))
REPAIRS = ["repair_link(sensor:recycle)", "replace_io_module(source:recycle)"]
REPORTING = {"attacks.report_when_present": 0.6, "attacks.report_when_absent": 0.15, "link_reports.when_down": 0.5}
# The recipe's changes, what is submitted when, the step of the decision, and the terms that should matter.
STORIES = {
    "verdicts": ({}, {2015: [TRACE, INSPECT, "escalate(incident:1)"]}, 2030, ("traces", "inspections", "operator")),
    "reports, one of them perhaps on its way": (REPORTING, {}, 2048, ("reports", "intrusions")),
    "returns": ({}, {2015: ["switch_to_backup(sensor:recycle)"], 2062: [TRACE]}, 2095, ("returns", "traces")),
    "repairs": ({}, {2015: REPAIRS, 2030: [INSPECT], 2062: [TRACE]}, 2075, ("returns", "inspections")),
    "securing": ({}, {2015: [SECURE], 2030: [INSPECT, "escalate(incident:1)"]}, 2038, ("operator",)),
}
LEAST_COUNT = 20
GROUNDS = Citation(1, np.inf, np.zeros(0, np.int64))


def played(before_onset, scenario, draw, story, wrap=lambda episode: episode):
    """With new draws for everything but the plant's noise."""
    episode = before_onset.with_incident(scenario)
    episode.reseed(draw, 1)
    episode.state.tape["key"] = before_onset.state.tape["key"]
    player = wrap(episode)
    for step, actions in story[1].items():
        episode.run_to(step)
        for action in actions:
            assert player.submit(Proposal(ACTION_NAMES.index(action), GROUNDS))
    episode.run_to(story[2])
    return player


def history(episode):
    """All that has arrived from the suspect link and its group, and the returns."""
    items = episode.items
    items = items[(items["arrival_time"] <= episode.now) & (items["issued_step"] > 2010)]
    items = items[np.isin(items["subject"], (4, 15)) | (kinds_of(items) == 6)]
    return (*(items[name].tobytes() for name in ("source", "issued_step", "payload")), episode.return_steps().tobytes())


@cache
def frequencies(name, draws):
    """For each history that came often enough, the worlds table and how often each of its worlds was the true one."""
    recipe, story = load_recipe(load_recipe("attack", SMALL), STORIES[name][0]), STORIES[name]
    first = sample_scenario(recipe, 0)
    scenarios = {each.identity: each for each in (first, *look_alikes(recipe, first))}
    (before_onset,) = warmed_up([Episode(prepare(recipe), first)])
    before_onset.defender["ticket_open"] = True
    counts, examples = defaultdict(Counter), {}
    for draw in range(draws):
        scenario = scenarios[sample_scenario(recipe, draw).identity]
        seen = history(played(before_onset, scenario, draw, story))
        counts[seen][scenario.identity] += 1
        examples[seen] = (scenario, draw)
    often = [seen for seen in counts if counts[seen].total() >= LEAST_COUNT]
    tables = [played(before_onset, *examples[seen], story, Worlds).table() for seen in often]
    return [
        (table, np.array([counts[seen][identity] for identity in table[["cause", "cover"]].tolist()]))
        for seen, table in zip(often, tables, strict=True)
    ]


def p_value(samples, weigh):
    """Of a G-test over all histories."""
    statistic = freedom = 0
    for table, counts in samples:
        weights = weigh(table)
        possible = weights > 0
        if counts[~possible].any():
            return 0.0
        statistic += 2 * stats.entropy(counts[possible], weights[possible]) * counts.sum()
        freedom += possible.sum() - 1
    return stats.chi2.sf(statistic, freedom)


def without(term):
    def weigh(table):
        others = sum(table[f"log_likelihood_{name}"] for name in likelihood_terms(table) if name != term)
        return np.exp(table["log_prior"] + others) * ~table["excluded"]

    return weigh


@pytest.mark.parametrize("draws", [1000, pytest.param(6000, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", STORIES)
def test_the_posterior_is_the_frequency_and_needs_each_of_its_terms(name, draws):
    samples = frequencies(name, draws)
    assert sum(counts.sum() for _, counts in samples) > draws / 2
    assert p_value(samples, lambda table: table["weight"]) > 1e-3
    for term in STORIES[name][3]:
        assert p_value(samples, without(term)) < 1e-4, term
