"""`executor.crews`: field work needs a free crew, and the playbooks wait for one."""

import numpy as np
import pytest

from tegva.dataset.lookups import ACTION_TOOL
from tegva.recipe import load_recipe
from tegva.simulation.driver import Driver
from tegva.vocabulary import PLAYBOOKS, TOOLS, Kind, Status
from tegva.world.defender.items import kinds_of
from tests.simulating import prepare

FIELD_WORK = ("verify_sensor", "repair_link", "recalibrate_sensor", "replace_io_module", "secure_link")
ALERTED = 2600


def with_crews(stage, crews, target="sensor:recycle", step=ALERTED):
    episode = stage(target, settings={"executor.crews": crews, "attacks.share": 0.1})
    episode.run_to(step)
    return episode


def statuses(episode, submission):
    receipts = episode.of_kind(Kind.RECEIPT)
    return [Status(finding) for finding in receipts["finding"][receipts["submission"] == submission]]


def test_a_busy_crew_masks_field_work_and_nothing_else(stage):
    episode = with_crews(stage, 1)
    before = episode.describe()["admissible"].copy()
    episode.do("verify_sensor(source:feeds)")
    episode.run_to(ALERTED + 3)
    masked = np.flatnonzero(before != episode.describe()["admissible"])
    assert masked.tolist() == [action for action, tool in enumerate(ACTION_TOOL) if TOOLS[tool] in FIELD_WORK]
    while statuses(episode, 0)[-1] != Status.SUCCEEDED:
        assert not episode.can("repair_link(sensor:recycle)")
        episode.next_wakeup()
    assert episode.can("repair_link(sensor:recycle)")


@pytest.mark.parametrize(("crews", "started"), [(0, 3), (1, 1), (2, 2)])
def test_work_that_finds_no_crew_at_its_start_is_rejected_free_of_charge(stage, crews, started):
    episode = with_crews(stage, crews)
    assert all(episode.do("repair_link(sensor:recycle)") for _ in range(3))
    episode.run_to(ALERTED + 3)
    assert [statuses(episode, n)[-1] for n in range(3)] == [Status.RUNNING] * started + [Status.REJECTED] * (
        3 - started
    )
    assert episode.describe()["resource_units"] == 10 * started


@pytest.mark.parametrize("playbook", PLAYBOOKS)
@pytest.mark.parametrize("target", ["sensor:recycle", "source:recycle", "actuator:recycle"])
def test_a_playbook_repairs_once_the_crew_is_back(stage, playbook, target):
    """The backup ends the stale alerts of a broken sensor link long before the crew is free."""
    settings = {"executor.crews": 1, "tools.verify_sensor": {"median": 4000, "spread": 0}}
    episode = stage(target, settings=settings)
    episode.run_to(stage.onset)
    episode.do("verify_sensor(source:feeds)")
    episode.play(playbook, 14000)
    assert episode.desk["repaired_step"] > stage.onset + 4000 / 1.8


@pytest.mark.parametrize("crews", [1, 2])
def test_random_moves_never_have_more_field_work_running_than_there_are_crews(crews):
    engine = prepare(load_recipe("attack", {"executor.crews": crews, "incidents.duration": 9000}))
    driver, draws = Driver.start(engine, range(4)), np.random.default_rng(crews)
    while len(rows := driver.advance()):
        for row in rows[draws.random(len(rows)) < 0.2]:
            driver.submit(row, tuple(draws.integers(engine.action_count, size=3).tolist()))
    most = []
    for position in driver.positions:
        receipts = position.episode.items[kinds_of(position.episode.items) == Kind.RECEIPT]
        work = receipts[
            (receipts["finding"] == Status.RUNNING) & np.isin(np.take(TOOLS, receipts["detail"]), FIELD_WORK)
        ]
        starts, ends = work["arrival_time"], work["retracted_at"]
        most += ((starts <= starts[:, None]) & (starts[:, None] < ends)).sum(axis=1).tolist()
    assert max(most) == crews
