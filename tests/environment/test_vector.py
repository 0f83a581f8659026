"""The vector environment, against Gymnasium's own over single environments."""

import copy
import pickle

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import SyncVectorEnv

import tegva  # noqa: F401 (registers the environment)
from tegva.errors import InputError

V1 = "tegva/IncidentResponse-v1"
SHORT = {"incidents.duration": 2400, "incidents.onset": [60, 600]}


def assert_same(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        if isinstance(one, dict):
            assert one.keys() == other.keys()
            assert_same(one.values(), map(other.get, one))
        else:
            np.testing.assert_array_equal(one, other, strict=True)


@pytest.mark.parametrize(
    "options",
    [{"recipe": "stress"}, {"recipe": "attack", "mask": "candidates", "monitor_silences": True, "actions_per_step": 3}],
)
@pytest.mark.parametrize("steps", [120, pytest.param(2000, marks=pytest.mark.long)])
def test_it_gives_what_single_environments_give(options, steps):
    options = options | {"overrides": SHORT if steps < 1000 else {}}
    ours, theirs = gymnasium.make_vec(V1, 10, **options), gymnasium.make_vec(V1, 10, "sync", **options)
    assert not isinstance(ours, SyncVectorEnv)
    assert (ours.action_space, ours.observation_space) == (theirs.action_space, theirs.observation_space)
    assert_same(ours.reset(seed=7), theirs.reset(seed=7))
    ours.action_space.seed(0)
    draws, ended, rejected = np.random.default_rng(0), 0, 0
    for step in range(steps):
        actions = ours.action_space.sample()
        actions[draws.random(actions.shape) < 0.3] = ours.NOTHING
        assert_same(given := ours.step(actions), theirs.step(actions))
        assert_same(ours.call("action_masks"), theirs.call("action_masks"))
        ended, rejected = ended + np.sum(given[2] | given[3]), rejected + given[4]["rejected"].sum()
        if step == 30:
            some, seeds = np.arange(10) % 3 == 0, [None, *range(9)]
            assert_same(*(each.reset(seed=seeds, options={"reset_mask": some})[:1] for each in (ours, theirs)))
    assert ended >= 10 and rejected > 100


def test_late_and_lost_summaries_are_read_as_from_the_log():
    late = {"summaries.spread": 1.5, "summaries.outage_probability": 0.1, "summaries.outage_windows": 12}
    ours, theirs = (gymnasium.make_vec(V1, 3, mode, overrides=SHORT | late) for mode in (None, "sync"))
    assert_same(ours.reset(seed=1), theirs.reset(seed=1))
    column, readings = ours.observation_names.index("reactor_pressure.reading"), []
    for _ in range(25):
        assert_same(given := ours.step([ours.NOTHING] * 3), theirs.step([ours.NOTHING] * 3))
        readings += given[0][:, column].tolist()
    assert 0 < readings.count(0.0) < len(readings)


def test_an_episode_that_was_warmed_up_in_advance_is_dropped_if_its_seed_is_not_drawn():
    ours, theirs = (gymnasium.make_vec(V1, 3, mode, overrides=SHORT) for mode in (None, "sync"))
    assert_same(ours.reset(seed=1), theirs.reset(seed=1))
    outdated = 0
    for _ in range(50):
        assert_same(ours.step([ours.NOTHING] * 3), theirs.step([ours.NOTHING] * 3))
        outdated += len(ours._prepared)
        for generator in (*ours.np_random, *theirs.np_random):
            generator.random()
    assert outdated


def test_a_move_keeps_its_order_when_its_episode_runs_out_of_room():
    ours, theirs = (gymnasium.make_vec(V1, 1, mode, actions_per_step=40) for mode in (None, "sync"))
    assert_same(ours.reset(seed=1), theirs.reset(seed=1))
    ours.action_space.seed(0)
    for _ in range(150):
        actions = ours.action_space.sample()
        assert_same(ours.step(actions), theirs.step(actions))
    assert tuple(ours._driver.positions[0].submissions) == theirs.envs[0].unwrapped._run.submissions


def test_an_episode_that_ends_before_its_first_wake_up_takes_no_action():
    quiet = {"executor.tick": 6e5, "incidents.duration": 60, "incidents.onset": [2, 4]}
    ours, theirs = (gymnasium.make_vec(V1, 2, mode, overrides=quiet) for mode in (None, "sync"))
    assert_same(ours.reset(seed=1), theirs.reset(seed=1))
    assert_same(given := ours.step([0, 0]), theirs.step([0, 0]))
    assert given[4]["rejected"].all()


def test_copies_go_their_own_ways():
    envs = gymnasium.make_vec(V1, 3, overrides=SHORT)
    copy.deepcopy(envs).reset(seed=1)
    envs.reset(seed=1)
    copies, actions = [copy.deepcopy(envs), pickle.loads(pickle.dumps(envs))], np.zeros(3, int)
    expected = [envs.step(actions) for _ in range(60)]
    del envs
    for other in copies:
        for step in expected:
            assert_same(other.step(actions), step)


@pytest.mark.parametrize(
    "options", [{"observation": "evidence"}, {"autoreset_mode": "SameStep"}, {"max_episode_steps": 2}]
)
def test_other_options_get_single_environments(options):
    envs = gymnasium.make_vec(V1, 2, **options)
    assert isinstance(envs, SyncVectorEnv) and envs.reset(seed=1)[0] in envs.observation_space


def test_bad_input_is_explained_and_loses_nothing():
    envs, twin = gymnasium.make_vec(V1, 2), gymnasium.make_vec(V1, 2)
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    assert_same(envs.reset(seed=3), twin.reset(seed=3))
    for actions in ([0], [0, -1], [0, envs.NOTHING + 1], [0.5, 1], ["nothing", "nothing"], [0, [1, 2]]):
        with pytest.raises(InputError, match="whole numbers from 0 to"):
            envs.step(actions)
    for seed in ([1], -1, [1, "two"]):
        with pytest.raises(InputError, match="seed"):
            envs.reset(seed=seed)
    with pytest.raises(InputError, match="vectorization_mode"):
        envs.call("snapshot")
    assert_same(envs.step([0, 1]), twin.step([0, 1]))


def test_it_draws_unnamed_seeds_from_its_np_random():
    ours, theirs = (gymnasium.make_vec(V1, 2, mode) for mode in (None, "sync"))
    assert_same(ours.reset(seed=7), theirs.reset(seed=7))
    assert ours.np_random_seed == theirs.np_random_seed == (7, 8)
    ours.np_random = [np.random.default_rng(seed) for seed in (1, 2)]
    theirs.set_attr("np_random", [np.random.default_rng(seed) for seed in (1, 2)])
    assert_same(ours.reset(), theirs.reset())
