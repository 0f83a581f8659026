import pytest

from tegva.recipe import load_recipe
from tegva.simulation.settings import Settings

# Few hypotheses need few gains, and short episodes need few windows.
SMALL = {
    "incidents.kind": {"none": 1, "link_fault": 2, "io_module_fault": 2, "sensor_fault": 2},
    "incidents.link": {"sensor:stripper": 2, "actuator:reactor": 1},
    "incidents.module": {"stripper": 1},
    "incidents.sensors": ["reactor_temperature"],
    "incidents.sensor_fault": {"drift": 1},
    "incidents.background": {"IDV8": 1},
    "incidents.onset": [600, 1800],
    "incidents.duration": 7200,
    "attacks.share": 0.3,
    "horizon": 3600,
    "replicates": 1,
    "labels.precision": "none",
}


@pytest.fixture(scope="session")
def small():
    return SMALL


@pytest.fixture(scope="session")
def settings():
    return Settings.of(load_recipe("operations", SMALL))


@pytest.fixture(scope="session")
def seed_of(settings):
    """A function from the fields of a scenario to the first seed that has them."""
    from tegva.world.incidents.scenario import sample_scenario

    def find(**wanted):
        scenarios = (sample_scenario(settings.recipe, seed) for seed in range(1000))
        return next(each.seed for each in scenarios if all(getattr(each, key) == wanted[key] for key in wanted))

    return find
