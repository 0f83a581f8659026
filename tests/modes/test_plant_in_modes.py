"""The six modes under Ricker's controller: against his table, against tep-studio, and against a converged run."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from tep_studio import RickerMultiLoopController, TennesseeEastmanProcess
from tep_studio.control.registry import RICKER_MODE1

import tegva
from tegva.plant.operating_points import OPERATING_POINTS
from tegva.plant.seam import Channel, Valve
from tegva.recipe import load_recipe
from tegva.simulation.fault_names import with_chosen
from tegva.vocabulary import GROUPS, LINKS, MEASUREMENTS, OPERATING_MODES, Cause
from tegva.vocabulary.clock import NEVER, STEP_HOURS
from tegva.world.episode import Episode, warmed_up
from tegva.world.incidents.scenario import Scenario
from tegva.world.running import run_stretches, stretches_of
from tegva.world.stepping import AtWakeup
from tests.simulating import prepare

# The 41 readings and 12 valves of each mode, from N. L. Ricker, Computers & Chemical Engineering 19 (1995) 949-959.
with Path(__file__).with_name("ricker_1995.csv").open() as table:
    RICKER = {mode: np.array(numbers, float) for mode, *numbers in list(csv.reader(table))[1:]}
MODES = OPERATING_MODES[1:]
HOUR, ONSET = 2000, 2335
NO_NOISE = 0x10


def played(cases, hours, *, noise=0, substeps=1, kernel=None, second_order=True, seed=0, onset=ONSET, **options):
    """Run (mode, fault, background) cases side by side, with nobody answering."""
    overrides = {"plant.mode": OPERATING_MODES, "plant.noise_scale": noise, "plant.substeps": substeps}
    engine = prepare(load_recipe("natural", overrides), kernel)
    engine.rules["integrator"]["second_order"] = second_order
    sound = Scenario(seed, (), Cause.NONE, 0, onset, onset + hours * HOUR, False)
    scenarios = [
        with_chosen(replace(sound, operating_mode=OPERATING_MODES.index(mode)), *rest) for mode, *rest in cases
    ]
    episodes = warmed_up([Episode(engine, each, keeps_log=False, summarised=False, **options) for each in scenarios])
    run_stretches(engine.rules, episodes, stretches_of(episodes, NEVER), AtWakeup.PASS)
    return episodes


def readings_of(episode):
    return episode.state.trajectory["field"][: episode.step + 1]


def test_without_noise_each_mode_stays_at_rickers_table():
    episodes = played([(mode, "", "") for mode in OPERATING_MODES], 24, keep_trajectory=True)
    for mode, episode in zip(OPERATING_MODES, episodes, strict=True):
        errors = np.abs(readings_of(episode)[:, :22] / RICKER[mode][:22] - 1).max(axis=0)
        print(f"{mode}: within {errors[:21].max():.2%}, and XMEAS 22 within {errors[21]:.2%}")
        assert errors[:21].max() < 0.005
        if RICKER[mode][41 + Valve.CONDENSER_WATER] < 90:
            assert errors[21] < 0.005
        else:  # the override holds this valve at 90 % and not at the table's 99 %, so the water leaves warmer
            assert episode.state.trajectory["valves"][-1, Valve.CONDENSER_WATER] == pytest.approx(90.1, abs=0.1)
            assert errors[21] < 0.013


@pytest.mark.parametrize("seeds", [[0], pytest.param(range(1, 10), marks=pytest.mark.long)], ids=str)
def test_each_mode_holds_for_48_hours_under_idv8(seeds):
    for seed in seeds:
        assert not any(each.trip_code for each in played([(m, "", "IDV8") for m in MODES], 48, noise=1, seed=seed))


@pytest.mark.parametrize(("disturbance", "tripped"), [("IDV1", ("mode4",)), ("IDV6", MODES)])
def test_idv1_trips_only_mode_4_and_idv6_every_mode(disturbance, tripped):
    episodes = played([(mode, "", disturbance) for mode in MODES], 24, noise=1)
    assert tuple(mode for mode, episode in zip(MODES, episodes, strict=True) if episode.trip_code) == tripped


def test_no_mode_takes_a_second_substep_at_rest():
    for episode in played([(mode, "", "") for mode in MODES], 6, noise=1):
        # Only a step in several stages writes the valves' targets.
        (at_rest,) = episode.engine.lanes_at_rest[episode.scenario.operating_mode]["plant"]["valve_targets"]
        assert (episode.state.lane["plant"]["valve_targets"] == at_rest).all()


def test_output_follows_a_cut_more_closely_under_rickers_controller():
    def fall_after_three_hours(controller):
        overrides = {"plant.controller": controller, "plant.noise_scale": 0}
        run = tegva.Simulation("natural", overrides, incident=(), background=(), keep_trajectory=True)
        run.advance(7200)
        run._position.episode.state.lane["controller"]["production_target"] *= 0.9
        run.advance(5 * 3600)
        output = run.hidden.trajectory()["field"][:, Channel.PRODUCTION]
        return 1 - output[-1] / output[0]

    ramped = 0.3 * 3 / 24  # how far the set-point has come by then
    assert fall_after_three_hours("published") < 0.7 * ramped
    assert 0.85 * ramped < fall_after_three_hours("ricker") < ramped


def reconfigured_tep_studio(mode, readings):
    """tep-studio's controller, at rest in a mode. Its %G loop multiplies by the index where Ricker's divides."""
    old, valves, percent_g = RICKER_MODE1, OPERATING_POINTS[mode][38:], readings[Channel.PRODUCT_G]
    curves = [np.polyval(curve, percent_g) for curve in (old.nominal.p2_coeffs, old.nominal.p3_coeffs)]
    index, shift = np.linalg.solve([[curves[0], -32], [curves[1], 46]], readings[1:3])
    r1, r4, r5, r6, r7 = readings[[0, 3, 9, 13, 16]] / index
    nominal = replace(
        old.nominal,
        fp_base=index,
        ff_gain_d=32 / index**2,
        ff_gain_e=46 / index**2,
        ratios=old.nominal.ratios | {"r1": r1, "r4": r4},
        static_mv=dict(zip(old.nominal.static_mv, RICKER[mode][41:][[4, 8, 11]], strict=True)),
    )
    feed_loops = [replace(loop, x0=valves[at]) for loop, at in zip(old.feed_loops, (2, 3, 0, 1, 5, 6, 7), strict=True)]
    starts = {"reactor_pressure": r5, "separator_level": r6, "stripper_level": r7, "pct_g": shift}
    starts |= {"reactor_level": readings[10], "reactor_temperature": valves[9], "separator_temperature": valves[10]}
    loops = {name: replace(getattr(old, name), x0=start) for name, start in starts.items()}
    registry = replace(old, nominal=nominal, feed_loops=tuple(feed_loops), **loops)
    controller = RickerMultiLoopController(registry=registry, enable_pct_g_feedback=True)
    controller.reset(readings)
    return controller


def in_tep_studio(mode, idv, steps):
    plant = TennesseeEastmanProcess(ms_flag=NO_NOISE, solver_method="Euler")
    readings = [plant.reset(initial_state=np.array(OPERATING_POINTS[mode]))[0]]
    controller = reconfigured_tep_studio(mode, readings[0])
    for step in range(1, steps + 1):
        commands, _ = controller.compute_action(readings[-1], time=plant.time)
        commands[4] = np.clip(commands[4] - 2 * max(commands[10] - 90, 0), 0, 100)
        active = (np.arange(1, 29) == idv) * float(step >= ONSET)
        readings.append(
            plant.advance(commands, control_interval=STEP_HOURS * (1 - 1e-9), disturbances=active).measurements
        )
    return np.array(readings)


@pytest.mark.parametrize(
    ("mode", "idv", "hours"),
    [
        ("mode3", 1, 2),
        *(pytest.param(mode, *run, marks=pytest.mark.long) for mode in MODES for run in ((1, 6), (2, 4), (4, 2))),
    ],
)
def test_each_mode_follows_tep_studio_under_a_disturbance(mode, idv, hours):
    hours = 2 if (mode, idv) == ("mode4", 1) else hours  # it trips after five
    ours = readings_of(*played([(mode, f"IDV{idv}", "")], hours, keep_trajectory=True))[:, :22]
    theirs = in_tep_studio(mode, idv, len(ours) - 1)[:, :22]
    worst = np.abs(ours - theirs).max(axis=0) / theirs[0]
    print(f"largest error {worst.max():.2%} of the reading at rest, in {MEASUREMENTS[worst.argmax()]}")
    assert worst.max() < 0.005 < np.abs(theirs / theirs[0] - 1).max()


def test_modes_run_side_by_side_as_they_do_alone_on_both_models(kernel):
    cases = [(mode, "source:reactor", "IDV8") for mode in OPERATING_MODES]
    ends = []
    for model in (None, kernel):
        together = played(cases, 2, noise=1, kernel=model)
        alone = [played([case], 2, noise=1, kernel=model)[0] for case in cases[2:4]]
        for one, other in zip(together[2:4], alone, strict=True):
            assert one.state.lane["plant"]["field"].tobytes() == other.state.lane["plant"]["field"].tobytes()
        ends.append(np.array([[each.step, *each.state.lane["plant"]["field"].ravel()] for each in together]))
    np.testing.assert_allclose(*ends, rtol=1e-7)
    assert (ends[0] != ends[1]).any()


CONTROLLED = (1, 2, 3, 4, 7, 8, 9, 10, 11, 12, 14, 15, 17, 23, 25, 40)  # no other XMEAS reaches a valve
SENSOR_FAULTS = ("drift=0.08", "drift=-0.08", "bias=0.06", "bias=-0.06")  # the largest that the recipes draw
FAULTS = [
    *((f"XMEAS{number}:{fault}", "") for number in CONTROLLED for fault in SENSOR_FAULTS),
    *((f"XMEAS9:drift={drift}", "") for drift in (-0.07, -0.0575, -0.045, -0.03, 0.03)),
    *((f"source:{group}", background) for group in GROUPS for background in ("", "IDV1", "IDV8")),
    *((link, "IDV1") for link in LINKS[len(GROUPS) :]),
]
# A first-order method misses the first two by 2 % and 4 %. The third ends in a very stiff reactor.
HARD = [("mode2", "XMEAS9:bias=0.06", ""), ("mode4", "source:reactor", ""), ("mode6", "source:reactor", "IDV1")]


def endings(cases, **options):
    """The steps from the onset to the end, and the trip codes."""
    return np.array([(each.step - ONSET + 1, each.trip_code) for each in played(cases, 13, **options)]).T


def largest_error(ending, reference):
    assert (ending[1] == reference[1]).all()
    return np.abs(ending[0] / reference[0] - 1).max()


def test_hard_trips_are_those_of_plain_euler_at_a_fine_step():
    default, fine, finer = endings(HARD), *(endings(HARD, substeps=n, second_order=False) for n in (20, 60))
    assert default[1].all()
    assert largest_error(fine, finer) < 0.002
    assert largest_error(default, finer) < 0.01


@pytest.mark.long
def test_every_trip_is_that_of_a_converged_run():
    cases = [(mode, *fault) for mode in MODES for fault in FAULTS]
    default, fine = endings(cases), endings(cases, substeps=8)
    trips = fine[1] > 0
    assert (default[1] == fine[1]).all()
    # The finest run is of plain Euler, so it shares no correction with the others.
    tripping = [case for case, tripped in zip(cases, trips, strict=True) if tripped]
    finest = endings(tripping, substeps=100, second_order=False)
    errors = largest_error(default[:, trips], finest), largest_error(fine[:, trips], finest)
    print(f"{len(tripping)} of {len(cases)} trip, within {errors[0]:.2%}; with 8 sub-steps within {errors[1]:.2%}")
    assert errors[0] < 0.01 and errors[1] < 0.002


def swings(episode):
    """The largest amplitudes from step to step of the reactor's and the separator's temperature and pressure."""
    return np.abs(np.diff(readings_of(episode)[:, [8, 10, 6, 12]], 6, axis=0)).max(axis=0) / 2**6


LARGEST_SWINGS = (0.1, 0.1, 2.0, 2.0)  # °C and kPa; measurement noise alone reaches a third of each


def test_a_hot_and_nearly_empty_separator_does_not_swing():
    run = {"cases": [("mode1", "source:feeds", "IDV8")], "hours": 4, "noise": 1, "seed": 2, "onset": 3135}
    assert (swings(*played(**run, keep_trajectory=True)) < LARGEST_SWINGS).all()
    # The estimate of stiffness that serves the published controller misses this state.
    assert (swings(*played(**run, keep_trajectory=True, second_order=False)) > LARGEST_SWINGS).any()


@pytest.mark.long
@pytest.mark.parametrize("mode", MODES)
def test_no_fault_makes_a_mode_swing(mode):
    found = [
        swings(episode)
        for seed, first in enumerate(range(0, len(FAULTS), 8))
        for episode in played(
            [(mode, *each) for each in FAULTS[first : first + 8]], 10, noise=1, seed=seed, keep_trajectory=True
        )
    ]
    print("largest swings:", np.max(found, axis=0))
    assert (np.array(found) < LARGEST_SWINGS).all()
