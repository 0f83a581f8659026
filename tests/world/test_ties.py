"""The summed clock, against a plain running sum and the ties that are known of the published generator."""

from itertools import accumulate

import numba
import numpy as np
import pytest

from tegva.plant.published.clock import summed_hours
from tegva.vocabulary import Kind, Wake
from tegva.vocabulary.clock import seconds
from tegva.world.published_clock import rollout_steps, step_after_warm_up

HOURS = np.array([0.0, *accumulate([0.0005] * 300_000)])
SECONDS = HOURS * 3600
PUBLISHED = {"numerics": "published"}


def test_the_clock_is_the_running_sum():
    read = numba.njit(lambda steps: [summed_hours(step) for step in range(steps)])
    assert read(len(HOURS)) == HOURS.tolist()


def test_every_third_tick_is_late_but_for_a_stretch():
    ticks = [step_after_warm_up(True, 900.0 * count) for count in range(1, 28)]
    assert ticks == [step + (not 5000 <= step <= 9500) for step in range(2500, 16_000, 500)]


def test_a_rollout_can_last_a_step_more():
    lengths = {step: rollout_steps(True, step, 10_800.0) for step in (4256, 4257, 4882, 4883)}
    assert lengths == {4256: (6000, 6000), 4257: (6001, 6000), 4882: (6001, 6000), 4883: (6001, 6001)}
    assert rollout_steps(False, 4883, 10_800.0) == (6000, 6000)


@pytest.mark.parametrize(("start", "steps"), [(3622, 501), (3623, 500), (7687, 500), (7688, 501)])
def test_a_wait_of_900_seconds(stage, start, steps):
    episode = stage(settings=PUBLISHED)
    episode.run_to(start)
    episode.do("monitor(900)", waits=True)
    while (reasons := episode.next_wakeup()) and not reasons & Wake.REMINDER:
        assert episode.silenced
    assert (episode.step - start, episode.silenced) == (steps, False)


@pytest.mark.parametrize("start", [2600, 5000, 9000])
def test_the_rate_limit_runs_out_by_the_summed_clock(stage, start):
    episode = stage("source:recycle", settings=PUBLISHED | {"executor.rate_limit": 1})
    episode.run_to(start)
    assert episode.do("repair_link(sensor:feeds)")
    for step in (start + 999, start + 1000, start + 1001):
        episode.run_to(step)
        assert episode.can("repair_link(sensor:feeds)") == (SECONDS[start] <= SECONDS[step] - 1800)


def test_items_expire_and_stop_being_citable_by_the_summed_clock(stage):
    episode = stage("source:recycle", settings=PUBLISHED)
    for step in range(2600, 11_000, 400):
        episode.run_to(step)
        episode.do("trace_link(sensor:feeds)")
    episode.run_to(11_500)
    for kind, delay, lifetime, lead, tie in ((Kind.TRACE_LINK, 0, 900, 0, 500), (Kind.ALERT, 5, 600, 65, 300)):
        items = episode.of_kind(kind)
        issued = items["issued_step"]
        expected = SECONDS[issued + tie] + lead < SECONDS[issued] + delay + lifetime
        assert list(seconds(issued + tie) + lead < items["valid_until"]) == list(expected)
        assert expected.any() and not expected.all()
