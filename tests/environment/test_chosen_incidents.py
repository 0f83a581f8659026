"""The environments take an incident, or none, as `Simulation` does."""

import gymnasium
import numpy as np
import pytest

import tegva
from tegva.errors import InputError

ID = "tegva/IncidentResponse-v1"
SHORT = {"incidents.onset": [60, 120], "incidents.duration": 600}
CHOSEN = {"incident": "sensor:reactor", "background": "IDV1"}


def played_out(env, **reset):
    """Return the last observation of an episode in which nothing is done."""
    env.reset(seed=7, **reset)
    while not any((step := env.step("nothing"))[2:4]):
        pass
    return step[0].tolist()


def simulated(**chosen):
    run = tegva.Simulation("stress", SHORT, seed=7, **chosen)
    while run.advance():
        pass
    return run.view().observation.tolist()


def test_an_option_of_reset_replaces_the_environments_incident_for_one_episode():
    env = gymnasium.make(ID, recipe="stress", overrides=SHORT, **CHOSEN)
    healthy = played_out(env, options={"incident": "none"})
    assert (
        healthy == simulated(**CHOSEN | {"incident": "none"}) != played_out(env) == simulated(**CHOSEN) != simulated()
    )


def test_the_vector_environment_chooses_as_single_ones_do():
    pair = [gymnasium.make_vec(ID, 2, mode, recipe="stress", overrides=SHORT, **CHOSEN) for mode in (None, "sync")]
    assert type(pair[0]) is not type(pair[1])
    np.testing.assert_array_equal(*(envs.reset(seed=3, options={"incident": "none"})[0] for envs in pair))
    endings = 0
    while endings < 4:
        ours, theirs = (envs.step(np.full(2, pair[0].NOTHING)) for envs in pair)
        np.testing.assert_array_equal(ours[0], theirs[0])
        endings += np.sum(ours[2] | ours[3])


@pytest.mark.parametrize(
    ("incident", "message"), [("sensor:reacter", "Did you mean"), ("sensor:reactor:attack", "no attacks")]
)
def test_an_incident_that_cannot_happen_is_refused_at_once(incident, message):
    with pytest.raises(InputError, match=message):
        gymnasium.make(ID, recipe="stress", incident=incident)
