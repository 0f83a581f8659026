import pytest

from tegva.recipe import load_recipe

SMALL = {"episodes": 12, "replicates": 1, "horizon": 1800, "decisions.per_episode": 6, "attacks.share": 0.6}
KINDS = {"incidents.kind": {"replay": 1, "link_fault": 3, "io_module_fault": 2, "sensor_fault": 2}}


@pytest.fixture(scope="session")
def attack_build(shared_build):
    return shared_build("attack-build", load_recipe("attack", SMALL | KINDS))
