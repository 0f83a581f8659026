"""What `frugal` does differently where crews are limited."""

import pytest

from tegva.vocabulary import Kind, SensorFault
from tegva.world.episode import warmed_up

ONE_CREW = {"executor.crews": 1}
END = 14000


def actions(episode):
    return [name for name, _ in episode.play("frugal", END)]


@pytest.mark.parametrize(("crews", "copies"), [(0, 2), (1, 1), (3, 1)])
def test_it_orders_a_second_copy_only_if_crews_are_unlimited(stage, crews, copies):
    played = actions(stage("source:recycle", settings={"executor.crews": crews}))
    assert played == ["trace_link(sensor:recycle)"] * 2 + ["replace_io_module(source:recycle)"] * copies


@pytest.mark.parametrize("target", ["sensor:recycle", "source:recycle", "actuator:recycle"])
def test_a_repair_waits_for_two_verdicts(stage, target):
    reports = {"link_reports.when_down": 0.05 if target.startswith("actuator") else 0}
    episode = stage(target, settings=ONE_CREW | reports)
    repaired_at = next(step for name, step in episode.play("frugal", END) if name.startswith(("repair", "replace")))
    assert (episode.of_kind(Kind.TRACE_LINK)["issued_step"] <= repaired_at).sum() == 2


def test_a_loss_report_spares_the_traces(stage):
    episode = stage("sensor:recycle", settings=ONE_CREW | {"link_reports.when_down": 1})
    assert actions(episode) == [
        f"{tool}(sensor:recycle)" for tool in ("switch_to_backup", "repair_link", "restore_primary")
    ]


def test_it_leaves_a_backup_that_a_healthy_link_does_not_need(stage):
    episode = stage("source:recycle", settings=ONE_CREW)
    episode.run_to(2600)
    episode.do("switch_to_backup(sensor:feeds)")
    assert [name for name in actions(episode) if "feeds" in name][-1] == "restore_primary(sensor:feeds)"
    assert not episode.defender["backup_links"]


def test_it_finds_a_biased_reactor_temperature_by_its_effects(stage):
    episode = stage("reactor_temperature", settings=ONE_CREW, sensor_fault=SensorFault.BIAS, magnitude=-0.04)
    assert actions(episode) == ["verify_sensor(source:reactor)", "recalibrate_sensor(reactor_temperature)"]


def test_it_keeps_the_crew_free_to_throw_an_attacker_out(stage):
    settings = ONE_CREW | {"attacks.share": 0.3, "attacks.report_when_absent": 0, "tools.inspect_traffic.accuracy": 1}
    fault = stage("sensor:recycle", settings=settings)
    (episode,) = warmed_up([type(fault)(fault.engine, fault.scenario.imitated())])
    responses = [name for name in actions(episode) if not name.startswith(("trace", "inspect"))]
    assert responses == ["secure_link(sensor:recycle)"]
