"""Simulations and costs that are drawn from a belief, against the true episode."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tegva
from tegva.errors import InputError
from tegva.vocabulary import TARGETS, Cause
from tegva.vocabulary.clock import NEVER
from tegva.world.desk.records import Phase
from tegva.world.stepping import AtWakeup

KNOWN_FIELDS = ("ticks", "next_tick", "submissions", "results", "changed_step")


def known_agenda(run):
    """The agenda without what the defender cannot know: the reports on their way, and when a running tool ends."""
    episode, entries = run._position.episode, []
    for entry in episode.state.agenda[: episode.desk["agenda_size"]]:
        fields = {
            Phase.START: ("step", "action", "submission"),
            Phase.COMPLETE: ("started_step", "action", "submission"),
            Phase.WAKE: ("step", "wake_reason"),
        }
        if entry["phase"] in fields:
            entries.append((entry["phase"], *(entry[name] for name in fields[entry["phase"]])))
    return sorted(entries)


def test_a_sample_stands_where_the_true_episode_does(settings, seed_of):
    run = tegva.Simulation(
        settings, seed=seed_of(cause=Cause.LINK_FAULT, target=TARGETS.index("sensor:stripper"), backup_available=True)
    )
    draws, phases = np.random.default_rng(0), set()
    while run.advance():
        run.submit([*run.view().playbook("frugal"), *draws.choice(run.view().candidates, int(draws.random() < 0.3))])
        if run.step % 2:
            continue
        view, sample = run.view(), run.view().belief().sample(run.step)
        assert sample.view().history.items.tobytes() == view.history.items.tobytes()
        assert np.array_equal(sample.view().observation, view.observation)
        assert np.array_equal(sample.view().mask, view.mask)
        assert known_agenda(sample) == known_agenda(run)
        ours, theirs = sample._position.episode, run._position.episode
        assert [name for name in KNOWN_FIELDS if not np.array_equal(ours.desk[name], theirs.desk[name])] == []
        stale = [each.desk["stale_alerts"] * (each.desk["alert_step"] < NEVER) for each in (ours, theirs)]
        assert stale[0] == stale[1]
        assert ours.silenced == theirs.silenced
        assert sample.hidden.cost == pytest.approx(run.hidden.cost, abs=0.5)
        readings = [each.state.lane["plant"]["process"]["readings"][0, :, 0] for each in (ours, theirs)]
        assert readings[0][[6, 7, 8, 11, 14]] == pytest.approx(readings[1][[6, 7, 8, 11, 14]], abs=4)
        phases |= {entry[0] for entry in known_agenda(run)}
    assert len(phases) == 3


@pytest.fixture(scope="module")
def held(settings, seed_of):
    """A run at its first stale alerts."""
    run = tegva.Simulation(settings, seed=seed_of(cause=Cause.IO_MODULE_FAULT))
    while run.advance() and "replace_io_module(source:stripper)" not in run.view().candidates:
        pass
    return run


def test_costs_are_those_of_playing_the_samples(held):
    view = held.view()
    plan = ["set_production(0.9)", "replace_io_module(source:stripper)"]
    moves = ["follow_up", "nothing", "monitor(900)", "repair_link(sensor:stripper)", plan, view.playbook("act_first")]
    costs = view.belief().costs(moves, range(5, 7))
    for column, replicate in enumerate(range(5, 7)):
        for row, move in enumerate(moves):
            run = view.belief().sample(replicate)
            run.submit(move)
            start, end = run.hidden.cost, run.step + 2000
            run._position.episode.run_to(end, AtWakeup.FOLLOW_UP)
            run._driver._survey()
            left_open = 10 * (not run.trip and not run._position.episode.desk["tally"]["resolved"])
            assert run.hidden.cost - start + left_open == pytest.approx(costs.by_replicate[row, column])
    assert costs.best == moves[costs.mean.argmin()]
    assert costs.error == pytest.approx(costs.by_replicate.std(axis=1, ddof=1) / 2**0.5)
    assert not costs.beside(1).mean[1]
    assert view.action_names[moves[-1][0]] in str(costs).splitlines()[-1]


def test_threads_can_share_a_belief(held):
    belief, ranges = held.view().belief(), [range(first, first + 8) for first in range(0, 32, 8)]
    with ThreadPoolExecutor(len(ranges)) as pool:
        parts = list(pool.map(lambda numbers: belief.costs(["follow_up"], numbers).by_replicate, ranges))
    assert np.array_equal(np.hstack(parts), belief.costs(["follow_up"], 32).by_replicate)


def test_a_sample_does_not_give_its_own_future_away(held):
    sample = held.view().belief().sample(3)
    keys = [run._position.episode.state.tape["key"].item() for run in (sample, sample.hidden.sample(3))]
    assert keys[0] != keys[1]


def test_samples_follow_the_probabilities(held):
    belief = held.view().belief()
    drawn = [belief.sample(replicate).hidden.incident[:2] for replicate in range(32)]
    assert len(set(drawn)) > 2
    assert all(abs(drawn.count(key) - 32 * chance) <= 2 for key, chance in belief.probabilities.items())


def test_before_the_onset_a_sample_has_a_future_of_its_own(settings):
    run = tegva.Simulation(settings, seed=0)
    run.advance(until=4100)
    incidents = [run.view().belief().sample(replicate).hidden.incident for replicate in range(24)]
    assert all(4200 <= each.onset <= 5402 for each in incidents)
    assert len({each.onset for each in incidents}) > 20
    assert len({each.cause for each in incidents}) > 3


@pytest.mark.parametrize(
    ("moves", "replicates", "problem"),
    [
        ([], 4, "Give a list"),
        (["repair"], 4, "no action"),
        (["nothing"], 0, "replicates"),
        (["nothing"], range(0), "replicates"),
        (["nothing"], range(10**30), "replicates"),
    ],
)
def test_bad_requests_for_costs_are_refused(held, moves, replicates, problem):
    with pytest.raises(InputError, match=problem):
        held.view().belief().costs(moves, replicates)
