import pytest

from tegva.recipe import load_recipe
from tegva.vocabulary import ACTIONS, Kind, SensorFault, Tool
from tests.simulating import simulate

SWITCH, REPAIR, TRACE, RESTORE = (
    f"{tool}(sensor:recycle)" for tool in ("switch_to_backup", "repair_link", "trace_link", "restore_primary")
)
REPLACE, VERIFY, ESCALATE = "replace_io_module(source:recycle)", "verify_sensor(source:recycle)", "escalate(incident:1)"
# A trace outlives the replacement that it leads to, which keeps its useless sequel out of most cases.
FAST = {f"tools.{tool}": {"median": 200, "spread": 0, "units": 1} for tool in ("repair_link", "replace_io_module")}
QUIET = {"detectors.deviation_score": 1000}  # an analyser's noise can draw an escalation
FAST |= QUIET | {"results.trace_lifetime": 3000}


def names(submitted):
    return [name for name, _ in submitted]


@pytest.mark.parametrize(
    ("target", "backup", "policy", "expected"),
    [
        ("sensor:recycle", True, "act_first", [SWITCH, REPAIR]),
        ("sensor:recycle", False, "act_first", [REPAIR]),
        ("sensor:recycle", True, "investigate_first", [TRACE, SWITCH, REPAIR]),
        ("source:recycle", True, "act_first", [SWITCH, REPAIR, REPLACE]),
        ("source:recycle", False, "act_first", [REPAIR, REPLACE]),
        ("source:recycle", True, "investigate_first", [TRACE, REPLACE]),
        ("actuator:recycle", True, "act_first", ["repair_link(actuator:recycle)"]),
        (
            "actuator:recycle",
            True,
            "investigate_first",
            ["trace_link(actuator:recycle)", "repair_link(actuator:recycle)"],
        ),
        ("sensor:recycle", True, "informed", [SWITCH, REPAIR, RESTORE]),
    ],
)
def test_each_policy_resolves_the_fault_in_its_own_way(stage, target, backup, policy, expected):
    slow_repair = {"tools.repair_link": {"median": 900, "spread": 0, "units": 1}, "results.trace_lifetime": 900}
    episode = stage(target, backup=backup, settings=FAST | (slow_repair if policy == "informed" else {}))
    assert names(episode.play(policy, 8000)) == expected
    assert episode.desk["tally"]["resolved"]


def test_stale_alerts_that_outlive_a_replacement_draw_a_useless_link_repair(stage):
    episode = stage("source:recycle", settings=QUIET | {"tools.replace_io_module.spread": 0})
    first = episode.play("investigate_first", 3000)
    assert names(first + episode.play("act_first", 8000)) == [TRACE, REPLACE, SWITCH, REPAIR]


def test_one_frozen_channel_is_recalibrated(stage):
    episode = stage("purge_flow", sensor_fault=SensorFault.FROZEN, settings=QUIET)
    assert names(episode.play("act_first", 8000)) == ["recalibrate_sensor(purge_flow)"]


def test_the_second_batch_of_deviations_escalates_even_after_another_escalation(stage):
    episode = stage(disturbances=(6,))
    episode.run_to(2470)
    episode.do(ESCALATE)
    ((name, step),) = episode.play("act_first", 4000)
    assert (name, step) == (ESCALATE, sorted(set(episode.of_kind(Kind.ALERT)["issued_step"]))[1] + 3)


@pytest.mark.parametrize("question", [VERIFY, ESCALATE])
@pytest.mark.parametrize(("target", "first"), [("source:recycle", REPLACE), ("sensor:recycle", SWITCH)])
def test_only_informed_acts_on_field_checks_and_the_operator(stage, question, target, first):
    episode = stage(target, settings={f"tools.{question.partition('(')[0]}.spread": 0})
    episode.run_to(2600)
    episode.do(question)
    episode.run_to(3300)
    assert names(episode.copy().play("act_first", 3500))[0] == SWITCH
    assert names(episode.play("informed", 3500))[0] == first


def test_only_informed_recalibrates_a_drifting_channel_after_a_field_check(stage):
    episode = stage("compressor_work", sensor_fault=SensorFault.DRIFT, magnitude=0.02, settings=QUIET)
    episode.run_to(2600)
    episode.do(VERIFY)
    assert episode.copy().play("act_first", 9000) == []
    assert names(episode.play("informed", 9000)) == ["recalibrate_sensor(compressor_work)"]


@pytest.mark.parametrize("policy", ["informed", "vigilant"])
def test_a_repair_on_an_earlier_backup_is_no_reason_to_leave_a_later_one(stage, policy):
    slow_repair = {"tools.repair_link": {"median": 900, "spread": 0, "units": 1}, "results.trace_lifetime": 900}
    episode = stage("sensor:recycle", settings=FAST | slow_repair)
    assert names(episode.play(policy, 8000)) == [SWITCH, REPAIR, RESTORE]
    episode.do(TRACE)  # so that there is something to cite
    episode.run_to(8300)
    assert episode.do(SWITCH)
    assert episode.play(policy, 10000) == []
    assert episode.do(REPAIR)
    assert names(episode.play(policy, 12000)) == [RESTORE]


@pytest.mark.parametrize("seed", [77000026, 77000093])
def test_vigilant_stays_on_a_second_backup_in_the_attack_recipes_episodes(seed):
    submissions = simulate(load_recipe("attack", {"replicates": 1, "horizon": 1800}), [seed])["submissions"]
    tools = [ACTIONS[action].tool for action in submissions["action"]]
    assert tools.count(Tool.SWITCH_TO_BACKUP) >= 2
    assert tools.count(Tool.RESTORE_PRIMARY) == 1
