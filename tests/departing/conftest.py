import pytest

import tegva

CHEAP = {"replicates": 2, "horizon": 3600, "labels.precision": "none"}


@pytest.fixture(scope="session")
def departing_build(shared_build):
    return shared_build("departing-build", "operations", episodes=16, overrides=CHEAP)


@pytest.fixture(scope="session")
def data(departing_build):
    return tegva.open(departing_build, hidden=True, test_labels=True)
