import json

import numpy as np
import pandas as pd
import pytest
from pyarrow import parquet
from tep_studio import ClosedLoopSimulation, TennesseeEastmanProcess

import tegva
from tegva.cli import main
from tegva.errors import InputError
from tegva.simulation import TRIP_READINGS
from tegva.vocabulary import GROUP_CHANNELS, MEASUREMENTS, TRIP_REASONS, VALVES

ONSET_STEP = 2335  # 600 s after the warm-up
BRIEF = {"duration": 1800}


def test_a_noiseless_run_with_several_disturbances_follows_tep_studio():
    run = tegva.simulate(["IDV1", "IDV2", "IDV3", "idv(4)", 5], onset=2, duration=900, noise=0)
    onset = next(event.step for event in run.events)
    switches = np.isin(np.arange(1, 29), [1, 2, 3, 4, 5]).astype(float)
    process = TennesseeEastmanProcess(solver_method="Euler", ms_flag=0x10)
    peer = ClosedLoopSimulation(simulator=process, horizon=run.time[-1] / 3600)
    results = peer.run(disturbance_schedule=lambda hours: switches * (round(hours / 0.0005) >= onset - 1)).results
    theirs, ours = results[-1].measurements[:22], run.field[-1, :22]
    moved = np.abs(ours - run.field[onset - 1, :22])
    assert (np.abs(ours - theirs) <= 0.03 * moved + 2e-4 * np.abs(ours)).all()
    assert moved[6] > 5  # kPa: there was something to follow


def test_a_background_is_there_from_the_start_and_a_fault_from_the_onset():
    quiet, faulty = (tegva.simulate(faults, **BRIEF).field for faults in ((), "IDV1"))
    assert np.flatnonzero((quiet != faulty).any(axis=1))[0] in (ONSET_STEP, ONSET_STEP + 1)
    assert (tegva.simulate(background="IDV1", **BRIEF).field[5] != quiet[5]).any()
    assert (tegva.simulate(seed=1, **BRIEF).field[5] != quiet[5]).any()


@pytest.mark.parametrize(
    "fault",
    ["IDV6", "stripper_level:drift=-1", "stripper_level:drift=1", "separator_level:bias=1", "reactor_level:drift=1"],
)
def test_a_trip_ends_the_run_at_the_limit_that_it_names(fault):
    run = tegva.simulate(fault, noise=0, duration=43200)
    channel, reading = TRIP_READINGS[TRIP_REASONS.index(run.trip.reason)]
    before, last = run.field[-2:, channel]
    assert min(before, last) <= reading <= max(before, last)
    assert run.trip.time == run.time[-1]


def test_the_kernel_trips_at_the_same_step(kernel):
    ours, theirs = (tegva.simulate("reactor_temperature:bias=-0.5", kernel=each) for each in (None, kernel))
    assert ours.trip == theirs.trip is not None
    assert 0 < np.abs(ours.field - theirs.field).max() < 1e-5


def test_equipment_faults_part_the_delivered_readings_from_the_fields():
    def wrong(fault):
        run = tegva.simulate(fault, duration=300)
        assert (run.delivered[1:ONSET_STEP] == run.field[: ONSET_STEP - 1]).all()
        return run.delivered[-1] - run.field[-2], run.field[0]

    for fault in ("sensor:stripper", "Source:Stripper"):
        assert tuple(np.flatnonzero(wrong(fault)[0])) == GROUP_CHANNELS[3]
    error, base = wrong("XMEAS 8:bias=5%")
    assert error == pytest.approx(0.05 * base * (np.arange(len(MEASUREMENTS)) == 7))


def test_a_replay_has_the_readings_that_the_stored_summaries_were_made_of(stress_build):
    data = tegva.open(stress_build, scaled=False)
    decision = data.train[0]
    run = tegva.replay(data, decision.seed)
    summaries = [item for item in decision.evidence if item.source == "window:reactor"]
    assert summaries
    for item in summaries:
        window = run.delivered[(item.event_start < run.time) & (run.time <= item.event_time), 6]
        assert item.values["reactor_pressure:mean"] == pytest.approx(window.mean(), rel=1e-6)
    stored = [row for row in data.train.table("submissions").to_pylist() if row["seed"] == decision.seed]
    actions = [(event.step, event.what) for event in run.events if event.kind == "action"]
    assert actions == [(row["step"], row["action"]) for row in stored]


def test_the_command_writes_the_same_table_as_csv_and_parquet(tmp_path, capsys):
    for name in ("run.csv", "run.parquet"):
        main(["simulate", str(tmp_path / name), "--fault", "IDV6", "--duration", "43200", "--every", "100", "--json"])
    report = json.loads(capsys.readouterr().out.splitlines()[-1])
    text, binary = pd.read_csv(tmp_path / "run.csv"), pd.read_parquet(tmp_path / "run.parquet")
    pd.testing.assert_frame_equal(text, binary, check_dtype=False)
    assert text.shape[1] == 2 + 41 + 41 + 12 + 12 + 2
    assert list(text)[-2:] == ["event", "active"]
    assert {"field.reactor_temperature [degC]", "valve.purge_valve [%]"} <= set(text)
    assert text["step"].tolist() == list(range(0, round(report["trip"]["time"] / 1.8) + 1, 100))
    assert text.dropna(subset="event")[["step", "event"]].values.tolist() == [
        [2400, "fault: IDV6 (loss of the A feed) begins"],
        [text["step"].max(), f"trip: {report['trip']['reason']}"],
    ]
    assert json.loads(parquet.read_schema(tmp_path / "run.parquet").metadata[b"trip"]) == report["trip"]


def test_commands_are_the_controllers_even_where_they_do_not_reach_the_valve():
    run, purge = tegva.simulate("purge_valve:forced=0", mode="mode3", **BRIEF), VALVES.index("purge_valve")
    assert run.valves[-1, purge] == pytest.approx(0) and run.commands[-1, purge] > 20
    others = np.arange(len(VALVES)) != purge
    assert run.commands[-100:, others].mean(axis=0) == pytest.approx(run.valves[-100:, others].mean(axis=0), abs=0.3)


def test_the_picture_shows_what_moved_most_or_what_was_named(tmp_path):
    def panels(*arguments):
        main(["simulate", "--fault", "IDV6", "--duration", "3600", "--plot", str(tmp_path / "run.svg"), *arguments])
        picture = (tmp_path / "run.svg").read_text(encoding="utf-8")
        return {name for name in (*MEASUREMENTS, *VALVES) if f" {name.replace('_', ' ')} (" in picture}

    assert {"feed_A_flow", "feed_A_valve"} <= panels("--mode", "mode2")
    assert panels("--channel", "XMV6", "--channel", "reactor_level") == {"purge_valve", "reactor_level"}


def test_a_run_may_last_200_hours():
    assert tegva.simulate(mode="mode5", duration=720_000).time[-1] == pytest.approx(724_200, abs=2)


def test_the_picture_names_the_trip_and_the_actions(stress_build, tmp_path, capsys):
    episodes = tegva.open(stress_build, hidden=True).train.records("episodes")
    seed, code = episodes[(episodes["trip_code"] > 0) & episodes["ambiguous"]][["seed", "trip_code"]][0].item()
    main(["simulate", "--build", str(stress_build), "--seed", str(seed), "--plot", str(tmp_path / "run.svg")])
    picture, printed = (tmp_path / "run.svg").read_text(encoding="utf-8"), capsys.readouterr().out
    assert f"trip: {TRIP_REASONS[code]}" in picture and f"trip: {TRIP_REASONS[code]}" in printed
    assert printed.split("action: ")[1].splitlines()[0] in picture


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.csv --fault IDV29", "IDV28"),
        ("a.csv --fault reactor_presure:frozen", "Did you mean reactor_pressure"),
        ("a.csv --fault reactor_level", "MEASUREMENT:frozen"),
        ("a.csv --fault reactor_level:bias=nan", "from -1 to 1"),
        ("a.csv --fault sensor:feeds --fault source:feeds", "Keep one"),
        ("a.csv --background sensor:feeds", "unknown disturbance"),
        ("a.csv --duration 0", "duration"),
        ("a.csv --seed -1", "seed"),
        ("a.csv --mode mode7", "Cannot simulate with the unknown mode"),
        ("a.csv --mode mode3 --controller published", "Leave the controller out"),
        ("a.csv --mode mode3 --numerics published", "Leave the numerics out"),
        ("a.csv --every 0 --duration 60", "--every"),
        ("a.xlsx", ".parquet or .csv"),
        ("a.csv --plot a.png --channel XMEAS42", "reactor_pressure"),
        ("a.csv --build somewhere", "--seed"),
    ],
)
def test_bad_input_is_explained_and_writes_nothing(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit, match="2"):
        main(["simulate", *arguments.split()])
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_seed_outside_the_build_is_refused(stress_build):
    with pytest.raises(InputError, match="500000 to 500039"):
        tegva.replay(stress_build, 3)
