"""The published generator and integrator, step by step against tep-studio with its noise on."""

import numpy as np
import pytest
from tep_studio import RickerMultiLoopController, TennesseeEastmanProcess

import tegva
from tegva.errors import InputError

ONSET_STEP = 2335
pytestmark = pytest.mark.filterwarnings("ignore:.*short period")


def theirs(seed, background, disturbance, steps):
    plant, controller = TennesseeEastmanProcess(), RickerMultiLoopController()
    readings = [plant.reset(seed=seed)[0]]
    controller.reset(readings[0])
    for step in range(1, steps):
        commands, _ = controller.compute_action(readings[-1], time=plant.time)
        active = np.isin(np.arange(1, 29), [background, disturbance * (step >= ONSET_STEP)])
        readings.append(plant.advance(commands, control_interval=0.0005, disturbances=active).measurements)
    return np.array(readings)


@pytest.mark.parametrize(
    ("seed", "background", "disturbance", "duration"),
    [
        (1001, 8, 4, 300),
        pytest.param(2**40 - 3, 17, 13, 21_600, marks=pytest.mark.long),
        *(pytest.param(idv, 20, idv, 4000, marks=pytest.mark.long) for idv in (1, 2, 6, 7, 12, 18, 26)),
    ],
)
def test_every_reading_is_tep_studios(seed, background, disturbance, duration, kernel):
    options = {"background": background, "duration": duration, "seed": seed, "numerics": "published"}
    runs = [tegva.simulate(disturbance, kernel=model, **options).field[:-1] for model in (None, kernel)]
    expected = theirs(seed, background, disturbance, len(runs[0]))
    worst = max((np.abs(run - expected) / expected[0]).max() for run in runs)
    print(f"largest error {worst:.0e} of base in {len(expected)} steps")
    assert worst < 1e-9


def test_substeps_are_refused():
    with pytest.raises(InputError, match="no sub-steps"):
        tegva.simulate(numerics="published", substeps=2)
