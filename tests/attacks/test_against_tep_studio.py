"""Attacks with no cover, beside tep-studio with the same manipulation between its plant and its controller."""

import numpy as np
import pytest
from tep_studio import RickerMultiLoopController, TennesseeEastmanProcess

import tegva
from tegva.vocabulary import GROUP_CHANNELS, GROUPS, MEASUREMENTS, TRIP_REASONS, VALVES
from tegva.vocabulary.clock import STEP_HOURS, WARM_UP_STEPS
from tests.plant.test_against_tep_studio import NO_NOISE, SHORT_STEP, long, switched_on

LOOP_STEPS = 300
QUIET = {"plant.noise_scale": 0, "incidents.onset": [600, 600], "attacks.replay_seconds": LOOP_STEPS * 1.8}


def theirs(attack, background, onset, steps, substeps=1):
    subject, _, how = attack.rpartition(":")
    plant = TennesseeEastmanProcess(ms_flag=NO_NOISE, solver_method="Euler", fixed_step=STEP_HOURS / substeps)
    controller = RickerMultiLoopController()
    readings = [plant.reset()[0]]
    controller.reset(readings[0])
    for step in range(1, steps + 1):
        delivered, active = readings[-1].copy(), step >= onset
        if active and how == "replay":
            group = list(GROUP_CHANNELS[GROUPS.index(subject.removeprefix("sensor:"))])
            delivered[group] = readings[WARM_UP_STEPS - LOOP_STEPS + (step - onset) % LOOP_STEPS][group]
        if active and subject in MEASUREMENTS:
            delivered[MEASUREMENTS.index(subject)] = float(how.removeprefix("forced="))
        commands = np.array(controller.compute_action(delivered, time=plant.time)[0])
        if active and subject in VALVES:
            commands[VALVES.index(subject)] = float(how.removeprefix("forced="))
        result = plant.advance(commands, control_interval=SHORT_STEP, disturbances=switched_on(background))
        readings.append(result.measurements)
        if result.shutdown_status["terminated"]:
            break
    return np.array(readings), TRIP_REASONS[int(result.shutdown_status["code"])]


@pytest.mark.parametrize(
    ("attack", "background", "steps", "trips"),
    [
        pytest.param("sensor:reactor:replay", 1, 7000, True, id="replay"),
        pytest.param("separator_level:forced=20", 0, 7000, True, id="forced reading"),
        pytest.param("stripper_underflow_valve:forced=0", 0, 3000, True, id="forced valve"),
        long("sensor:separator:replay", 1, 12000, False, id="replay of the separator"),
        long("stripper_level:forced=90", 0, 12000, True, id="forced level"),
        long("reactor_pressure:forced=2750", 0, 12000, False, id="forced pressure"),
        long("purge_valve:forced=100", 0, 12000, False, id="open purge"),
        long("feed_E_valve:forced=100", 0, 6000, True, id="open feed"),
    ],
)
def test_trajectories_and_trips_agree_without_noise(attack, background, steps, trips):
    disturbances = [f"IDV{background}"] if background else []
    substeps = 4 if attack == "sensor:reactor:replay" else 1  # it heats the reactor, so both sides need sub-steps
    overrides = QUIET | {"plant.substeps": substeps}
    run = tegva.Simulation("attack", overrides, incident=attack, background=disturbances, keep_trajectory=True)
    run.advance(steps * 1.8)
    ours, onset = run.hidden.trajectory()["field"], run.hidden.incident.onset_step
    expected, trip = theirs(attack, background, onset, steps, substeps)
    assert ((run.trip or "none"), trip != "none") == (trip, trips)
    assert len(ours) - onset == pytest.approx(len(expected) - onset, rel=1e-3)

    common = min(len(ours), len(expected))
    worst = (np.abs(ours[:common] - expected[:common]) / expected[0]).max()
    print(f"largest error {worst:.1e} of base; steps {len(ours)} and {len(expected)}")
    assert worst < 1e-3


@pytest.mark.long
def test_a_shut_cooling_valve_trips_as_in_a_converged_run():
    """The reactor gets too hot for tep-studio's own step, which then trips on the pressure instead."""
    attack = "reactor_cooling_water_valve:forced=0"
    run = tegva.Simulation("attack", QUIET, incident=attack, background=())
    run.advance(3000 * 1.8)
    expected, trip = theirs(attack, 0, run.hidden.incident.onset_step, 3000, substeps=400)
    onset = run.hidden.incident.onset_step
    assert (run.trip, run.step - onset) == (trip, pytest.approx(len(expected) - 1 - onset, rel=0.01))
