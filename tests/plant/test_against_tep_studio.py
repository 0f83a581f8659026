"""The whole closed loop, and its randomness, against tep-studio: the kernel and controller that the paper used."""

import numba
import numpy as np
import pytest
from scipy import stats
from tep_studio import RickerMultiLoopController, TennesseeEastmanProcess

from tegva.plant.disturbances import condition_at, first_segments
from tegva.plant.noise import NOISE_LEVELS, noise_key
from tegva.plant.seam import Condition
from tegva.plant.tape import new_tape, process_tapes, write_ahead
from tegva.recipe import load_recipe
from tegva.vocabulary import GROUP_CHANNELS, LINKS, Cause
from tegva.vocabulary.clock import NEVER, STEP_HOURS
from tegva.world.episode import Episode, warmed_up
from tegva.world.incidents.scenario import Scenario
from tests.simulating import prepare

ONSET = 2400
REACTOR = list(GROUP_CHANNELS[1])
NO_NOISE = 0x10
# Rounding in tep-studio's summed clock decides which step its product analyser reports in. A hair's lag settles that.
SHORT_STEP = STEP_HOURS * (1 - 1e-9)


def switched_on(*numbers):
    return np.isin(np.arange(1, 29), numbers).astype(float)


def ours(steps, background, disturbance, held):
    incident = {"cause": Cause.DISTURBANCE, "disturbances": (disturbance,) if disturbance else ()}
    if held:
        incident = {"cause": Cause.LINK_FAULT, "target": LINKS.index("sensor:reactor")}
    scenario = Scenario(
        0,
        (background,) if background else (),
        onset=0,
        onset_step=ONSET,
        end_step=steps,
        backup_available=False,
        **incident,
    )
    episode = Episode(prepare(load_recipe("natural", {"plant.noise_scale": 0})), scenario, keep_trajectory=True)
    warmed_up([episode])
    episode.run_to(steps)
    return episode.state.trajectory["field"][: episode.step + 1], episode.trip_code


def theirs(steps, background, disturbance, held):
    plant, controller = TennesseeEastmanProcess(ms_flag=NO_NOISE, solver_method="Euler"), RickerMultiLoopController()
    readings = [plant.reset()[0]]
    controller.reset(readings[0])
    for step in range(1, steps + 1):
        delivered = readings[-1].copy()
        if held and step >= ONSET:
            delivered[REACTOR] = readings[ONSET - 2][REACTOR]
        commands, _ = controller.compute_action(delivered, time=plant.time)
        active = switched_on(background, disturbance if step >= ONSET else 0)
        result = plant.advance(commands, control_interval=SHORT_STEP, disturbances=active)
        readings.append(result.measurements)
        if result.shutdown_status["terminated"]:
            break
    return np.array(readings), int(result.shutdown_status["code"])


def long(*values, id):
    return pytest.param(*values, id=id, marks=pytest.mark.long)


@pytest.mark.parametrize(
    ("steps", "background", "disturbance", "held", "trips"),
    [
        pytest.param(6000, 0, 0, False, False, id="base case"),
        pytest.param(8400, 0, 1, False, False, id="IDV1"),
        pytest.param(24000, 0, 6, False, True, id="IDV6"),
        pytest.param(14000, 1, 0, True, True, id="held reactor group"),
        long(8400, 0, 0, True, True, id="held reactor group in the base case"),
        *(long(6000, 0, idv, False, False, id=f"IDV{idv}") for idv in (2, 3, 4, 5, 7)),
        *(long(4000, 1, idv, False, False, id=f"IDV{idv}") for idv in (15, 19)),
        long(4000, 4, 14, False, False, id="IDV14"),
    ],
)
def test_trajectories_and_trips_agree_without_noise(steps, background, disturbance, held, trips):
    (our_path, our_trip), (their_path, their_trip) = (
        run(steps, background, disturbance, held) for run in (ours, theirs)
    )
    assert our_trip == their_trip
    assert bool(our_trip) == trips
    assert len(our_path) - ONSET == pytest.approx(len(their_path) - ONSET, rel=1e-3)

    common = min(len(our_path), len(their_path))
    worst = (np.abs(our_path[:common] - their_path[:common]) / their_path[0]).max()
    print(f"largest error {worst:.1e} of base; steps {len(our_path)} and {len(their_path)}")
    assert worst < 1e-3


def our_noise(steps):
    tapes = process_tapes(new_tape(noise_key(0), 1.0, (), (), NEVER), np.zeros(1, np.int64))
    noise = []
    for first in range(20, steps + 20, 20):
        write_ahead(tapes[0], first, first + 19)
        noise.append(tapes["ahead"]["noise"][0, :, :, 0].copy())
    return np.concatenate(noise)


def kernel_outputs(flag, seed, hours, name, disturbances=()):
    """What the kernel reports at these times, with its state held at the base case."""
    plant = TennesseeEastmanProcess(ms_flag=flag)
    plant.reset(seed=seed, disturbances=switched_on(*disturbances))
    return np.array([plant.kernel.outputs(hour, plant.state)[name].copy() for hour in hours])


def test_measurement_noise_has_the_kernels_distribution():
    hours = np.arange(1, 4001) * 0.25001  # every analyser reports at every call
    noisy, clean = (kernel_outputs(flag, 1431655765, hours, "measurements") for flag in (0, NO_NOISE))
    np.testing.assert_allclose((noisy - clean).std(axis=0), NOISE_LEVELS, rtol=0.05)

    standard = our_noise(20000) / NOISE_LEVELS[:22]
    np.testing.assert_allclose(standard.std(axis=0), 1, rtol=0.02)
    assert stats.ks_2samp(standard.ravel(), ((noisy - clean) / NOISE_LEVELS).ravel()).pvalue > 0.001
    assert stats.kurtosis(standard.ravel()) == pytest.approx(-0.1, abs=0.025)  # a sum of twelve uniforms; not 0
    with_previous_step = np.hstack([standard[1:], standard[:-1]])
    assert np.abs(np.corrcoef(with_previous_step.T) - np.eye(44)).max() < 0.035


# How the kernel's monitor shows each condition: its column there, and the factor for its unit.
MONITORED = [(0, 100), (1, 100), *((column, 1) for column in range(3, 15))]
MONITORED += [*((column, 0.454) for column in range(15, 19)), *((column, 0.003785411784 * 60) for column in (19, 20))]
RANDOM_DISTURBANCES = (8, 9, 10, 11, 12, 13, 16, 17, 18, 20, 21, 22, 23, 24, 25, 26, 27, 28)


@pytest.fixture(scope="module")
def kernel_walks():
    hours = np.arange(1, 30001) * 0.04
    return kernel_outputs(0x12, 1431655765, hours, "disturbance_monitors", RANDOM_DISTURBANCES)


@numba.njit
def walk(condition, segments, key, disturbances, samples, every):
    values = np.empty(samples)
    for sample in range(samples):
        values[sample] = condition_at((sample + 1) * every, condition, segments[condition], key, disturbances)
    return values


@pytest.mark.parametrize("condition", Condition)
def test_random_disturbances_have_the_kernels_size_and_pace(condition, kernel_walks):
    column, factor = MONITORED[condition]
    kernels = kernel_walks[:, column] / factor
    active = sum(1 << idv for idv in RANDOM_DISTURBANCES)
    mine = walk(int(condition), first_segments(), np.uint64(noise_key(1)), active, 8 * len(kernels), 80)
    assert mine.mean() == pytest.approx(kernels.mean(), abs=0.15 * kernels.std())
    assert mine.std() == pytest.approx(kernels.std(), rel=0.08)
    assert np.abs(np.diff(mine)).mean() == pytest.approx(np.abs(np.diff(kernels)).mean(), rel=0.12)
