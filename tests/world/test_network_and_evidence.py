import numpy as np
import pytest

from tegva.vocabulary import GROUP_CHANNELS, MEASUREMENTS, VALVES, Alert, Cause, Kind, Report, SensorFault

RECYCLE, ANALYSERS = list(GROUP_CHANNELS[4]), list(GROUP_CHANNELS[5])


def paths(episode):
    trajectory = episode.state.trajectory[: episode.step + 1]
    return trajectory["field"], trajectory["delivered"]


def completion(episode):
    return int(episode.of_kind(Kind.RECEIPT)[-1]["issued_step"])


@pytest.mark.parametrize(("group", "channels"), [("recycle", RECYCLE), ("analyzers", ANALYSERS)])
def test_a_link_delivers_holds_and_delays(stage, group, channels):
    episode = stage(f"sensor:{group}")
    episode.run_to(3500)
    episode.do(f"switch_to_backup(sensor:{group})")
    episode.run_to(5000)
    field, delivered = (path[:, channels] for path in paths(episode))
    switched = completion(episode)
    np.testing.assert_array_equal(delivered[1 : stage.onset], field[: stage.onset - 1])
    assert (delivered[stage.onset : switched + 1] == field[stage.onset - 2]).all()
    np.testing.assert_array_equal(delivered[switched + 1 :], field[switched - 20 : -21])
    assert episode.describe()["backup_steps"] == 5000 - switched + 1


def test_a_frozen_module_stays_frozen_on_backup_until_it_is_replaced(stage):
    episode = stage("source:recycle")
    episode.run_to(2600)
    episode.do("switch_to_backup(sensor:recycle)")
    episode.do("recalibrate_sensor(purge_flow)")
    episode.do("replace_io_module(source:recycle)")
    episode.run_to(9000)
    field, delivered = (path[:, RECYCLE] for path in paths(episode))
    replaced = int(episode.desk["repaired_step"])
    assert stage.onset < replaced < 8000
    assert (delivered[stage.onset : replaced + 22] == field[stage.onset - 1]).all()
    np.testing.assert_array_equal(delivered[replaced + 22 :], field[replaced + 1 : -21])


def test_a_broken_actuator_link_holds_only_its_own_valves(stage):
    episode = stage("actuator:recycle")
    episode.run_to(3000)
    valves = episode.state.trajectory["valves"][2900:3000]
    assert np.ptp(valves[:, VALVES.index("purge_valve")]) < 1e-12
    assert np.ptp(valves[:, VALVES.index("feed_A_valve")]) > 1e-3


@pytest.mark.parametrize("channel", ["compressor_work", "purge_B_concentration"])
@pytest.mark.parametrize("fault", [SensorFault.BIAS, SensorFault.DRIFT])
def test_bias_and_drift_are_shares_of_the_base_reading(stage, channel, fault):
    episode = stage(channel, sensor_fault=fault, magnitude=-0.04)
    episode.run_to(4000)
    field, delivered = (path[:, MEASUREMENTS.index(channel)] for path in paths(episode))
    hours = (np.arange(4000) - stage.onset + 1) * 0.0005
    expected = -0.04 * field[0] * np.where(hours > 0, hours if fault == SensorFault.DRIFT else 1, 0)
    np.testing.assert_allclose(delivered[1:] - field[:-1], expected, atol=1e-11)


def test_summaries_are_the_statistics_of_the_delivered_window(stage):
    episode = stage("sensor:recycle", background=(8,))
    episode.run_to(2700)
    _, delivered = paths(episode)
    summaries = episode.of_kind(Kind.WINDOW_SUMMARY)
    assert len(summaries) > 0.95 * 6 * 135
    for item in summaries[::7]:
        samples = delivered[20 * item["serial"] + 1 : 20 * item["serial"] + 21, GROUP_CHANNELS[item["source"]]]
        slope = np.polyfit(np.arange(20) * 1.8, samples - samples[0], 1)[0]
        expected = np.c_[samples[-1], samples.mean(0), samples.std(0), slope, (np.diff(samples, axis=0) == 0).mean(0)]
        np.testing.assert_allclose(item["payload"][: expected.size], expected.ravel(), rtol=1e-6, atol=1e-11)
        assert (item["event_start"], item["event_time"]) == (36 * item["serial"], 36 * item["serial"] + 36)


def alerts_by_the_rules(delivered):
    """A plain version of both detectors."""
    windows = delivered[1 : 1 + (len(delivered) - 1) // 20 * 20].reshape(-1, 20, 41)
    means = windows.mean(axis=1)
    centre = means[16:100].mean(axis=0)
    scores = np.abs(means - centre) / np.maximum(means[16:100].std(axis=0), 0.05 * np.abs(centre))
    alerts = set()
    for channel, threshold in enumerate([5] * 22 + [45] * 14 + [375] * 5):
        run = deviant = 0
        for window in range(len(windows)):
            run = run + 1 if np.ptp(windows[window, :, channel]) == 0 else 0
            deviant = deviant + 1 if window >= 100 and scores[window, channel] > 8 else 0
            if run >= threshold and (run - threshold) % 10 == 0:
                alerts.add((window, channel, Alert.STALE, run))
            if deviant >= 3 and (deviant - 3) % 10 == 0:
                alerts.add((window, channel, Alert.DEVIATION, round(scores[window, channel])))
    return alerts


@pytest.mark.parametrize(
    ("target", "details"),
    [("source:analyzers", {"background": (1,)}), ("sensor:stripper", {}), (None, {"disturbances": (6,)})],
)
def test_alerts_follow_the_detectors_rules(stage, target, details):
    episode = stage(target, **details)
    episode.run_to(11000)
    alerts = episode.of_kind(Kind.ALERT)
    found = {(item["serial"], item["detail"], item["finding"], round(item["payload"][2])) for item in alerts}
    assert len(found) > 10
    assert found == alerts_by_the_rules(paths(episode)[1])
    assert (alerts["arrival_time"] == alerts["event_time"] + 5).all()


def test_link_reports_follow_the_mode(stage):
    episode = stage("sensor:recycle")
    episode.run_to(6000)
    episode.do("switch_to_backup(sensor:recycle)")
    episode.run_to(7000)
    reports = episode.of_kind(Kind.LINK_HEALTH)
    on_backup = reports["issued_step"] > completion(episode)
    assert set(reports["subject"]) == {4}
    assert 2 <= np.sum(~on_backup) <= 20  # 5 % of 180 windows
    assert np.sum(on_backup) == 7000 // 20 - completion(episode) // 20
    np.testing.assert_array_equal(reports["finding"], np.where(on_backup, Report.BACKUP, Report.LOSS))


@pytest.mark.parametrize(
    ("target", "details", "healthy", "wrong", "cause"),
    [
        ("sensor:recycle", {}, 0, 0, Cause.LINK_FAULT),
        ("source:recycle", {}, 1, 3, Cause.IO_MODULE_FAULT),
        ("purge_flow", {"sensor_fault": SensorFault.FROZEN}, 1, 1, Cause.SENSOR_FAULT),
    ],
)
def test_what_the_observations_find(stage, target, details, healthy, wrong, cause):
    episode = stage(target, **details)
    episode.run_to(2600)
    for name in ("trace_link(sensor:recycle)", "verify_sensor(source:recycle)", "query_historian(source:recycle)"):
        episode.do(name)
    episode.do("escalate(incident:1)")
    episode.run_to(6000)
    field, delivered = (path[:, RECYCLE].astype(np.float32) for path in paths(episode))
    (trace,), (check,), (history,), (report,) = (
        episode.of_kind(kind) for kind in (Kind.TRACE_LINK, Kind.FIELD_CHECK, Kind.HISTORIAN, Kind.OPERATOR_REPORT)
    )
    assert trace["payload"][0] == healthy
    assert report["payload"].argmax() == cause
    np.testing.assert_array_equal(history["payload"][:3], delivered[history["issued_step"]])
    np.testing.assert_array_equal(check["payload"][:3], field[check["issued_step"]])
    assert np.count_nonzero(check["payload"][6:9]) == check["finding"] == wrong
    assert sorted(item["serial"] for item in (trace, check, history, report)) == [1, 2, 3, 4]


def test_running_costs_follow_the_field_values(stage):
    episode = stage("source:reactor", background=(1,))
    episode.run_to(14000)
    assert episode.trip_code
    field = paths(episode)[0]
    margins = np.c_[3000 - field[:, 6], 175 - field[:, 8], field[:, [7, 11, 14]], 100 - field[:, [7, 11, 14]]]
    counted = slice(2001, episode.step)  # the tripping step accrues nothing
    costs = episode.describe()
    assert costs["near_limit_steps"] == (margins[counted] < 0.1 * margins[2000]).any(axis=1).sum() > 0
    lost = np.maximum(0, 1 - field[counted, 16] / field[0, 16]).sum() * 0.0005
    assert costs["lost_production_hours"] == pytest.approx(lost)


def test_production_ramps_slowly_towards_a_cut(stage):
    episode = stage("sensor:analyzers", settings={"plant.noise_scale": 0})
    episode.run_to(3400)
    episode.do("set_production(0.9)")
    episode.run_to(3600)
    start = completion(episode)
    episode.run_to(start + 6000)
    controller = episode.state.lane[0]["controller"]
    assert controller["production"][0] / 22.94873 == pytest.approx(1 - 0.0375, abs=1e-5)
