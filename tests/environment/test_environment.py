import copy
import itertools
import pickle
import re
import subprocess
import sys
import warnings
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env, data_equivalence

import tegva
import tegva.benchmark
from tegva.dataset.evidence import evidence_row
from tegva.dataset.labels import cost_terms
from tegva.dataset.schema import COST_QUANTITIES, rollout_dtype
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.vocabulary import ACTION_NAMES, MODES, WAIT
from tests.simulating import simulate

ID = "tegva/IncidentResponse-v1"
NOTHING = 109
SHORT = {"incidents.onset": [60, 120], "incidents.duration": 900}
EVIDENCE = ("present", "source", "kind", "event_start", "event_time", "arrival_time", "valid_until", "payload")


def make(recipe="stress", **options):
    return gymnasium.make(ID, recipe=recipe, observation="evidence", **options).unwrapped


def step_of(observation):
    return round(observation["decision_time"][0] / 1.8)


def finish(env, policy):
    """Each remaining step's (observation, reward, terminated, truncated, info)."""
    steps = [env.step(policy())]
    while not any(steps[-1][2:4]):
        steps.append(env.step(policy()))
    return steps


def to_first_decision(env, seed):
    observation, info = env.reset(seed=seed)
    while not info["wake_reasons"] & 1:
        observation, *_, info = env.step(NOTHING)
    return observation


def stored_cost(row, trip_code, recipe):
    rollout = np.zeros((), rollout_dtype(1))
    rollout["trip_code"] = trip_code
    for name, _ in COST_QUANTITIES:
        rollout[name] = row[name]
    return sum(cost_terms(rollout, recipe.costs).values())


def assert_same_evidence(observation, row):
    count = row["present"].sum()
    for name in EVIDENCE:
        expected = np.minimum(row[name], 1e7) if name == "valid_until" else row[name]
        np.testing.assert_array_equal(observation[name][:count], expected[:count], err_msg=name)
        assert not observation[name][count:].any()


@pytest.mark.parametrize("imports", ["tegva, gymnasium", "gymnasium, tegva"])
def test_importing_tegva_registers_it_without_the_compiler(imports):
    code = f"import sys, {imports}; gymnasium.spec({ID!r}); assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True, cwd=Path(tegva.__file__).parent.parent)


def test_importing_tegva_leaves_gymnasium_alone():
    code = "import sys, tegva; assert not {'gymnasium', 'numpy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(tegva.__file__).parent.parent)


@pytest.mark.parametrize("actions_per_step", [1, 3])
def test_it_passes_gymnasiums_checker_without_a_warning(actions_per_step):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        check_env(make(actions_per_step=actions_per_step))


@pytest.mark.parametrize("name", ["natural", "stress"])
def test_the_playbook_gives_the_builders_episode_step_for_step(name):
    recipe = load_recipe(name, {"decisions.exploration": 0, "replicates": 1, "horizon": 1800})
    tables, env = simulate(recipe, recipe.seeds[:12]), make(recipe)
    assert set(tables["episodes"]["mode"]) == {0, 1}
    for episode in tables["episodes"]:
        own = {name: table[table["seed"] == episode["seed"]] for name, table in tables.items()}
        (observation, _), cost = env.reset(seed=episode["seed"]), 0.0
        for wakeup in own["wakeups"]:
            assert step_of(observation) == wakeup["step"]
            assert wakeup["wakeup"] == 0 or cost == pytest.approx(stored_cost(wakeup, 0, recipe), abs=1e-9)
            env.playbook(MODES[1 - episode["mode"]])  # asking must change nothing
            plan = env.playbook(MODES[episode["mode"]])
            assert list(plan) == own["submissions"]["action"][own["submissions"]["step"] == wakeup["step"]].tolist()
            assert (observation["action_mask"][:NOTHING] <= wakeup["admissible"]).all()
            assert observation["action_mask"][list(plan)].all()
            if wakeup["labelled"]:
                assert_same_evidence(observation, evidence_row(own["items"], wakeup["step"]))
            observation, reward, terminated, truncated, info = env.step(plan)
            cost -= reward
        assert (terminated, truncated) == (episode["trip_code"] > 0, episode["trip_code"] == 0)
        assert (step_of(observation), info["trip"]) == (episode["last_step"], episode["trip_code"])
        assert cost == pytest.approx(stored_cost(episode, episode["trip_code"], recipe), abs=1e-9)


def test_observations_candidates_and_labels_are_the_datasets(stress_build):
    data = tegva.open(stress_build, hidden=True)
    split, env = data.train, make(scaler=data)
    episodes, submissions = split.records("episodes")[:8], split.records("submissions")
    rows = {key: row for row, key in enumerate(split.records("decisions")[["seed", "step"]].tolist())}
    explored = []
    for seed, mode in episodes[["seed", "mode"]].tolist():
        observation, info = env.reset(seed=seed)
        while step_of(observation) <= max((step for owner, step in rows if owner == seed), default=0):
            step, move = step_of(observation), env.playbook(MODES[mode])
            if (row := rows.get((seed, step))) is not None:
                stored = split.arrays(rows=slice(row, row + 1))
                assert info["is_decision"]
                assert_same_evidence(observation, {name: stored[name][0] for name in EVIDENCE})
                for name, values in env.label().items():
                    np.testing.assert_array_equal(values, stored[name], err_msg=name)
                if stored["dec_explored"][0]:
                    move = submissions["action"][(submissions["seed"] == seed) & (submissions["step"] == step)]
                    explored.append(move)
            observation, *_, info = env.step(move)
    assert len(explored) > 5


def test_the_cause_cannot_be_seen_until_evidence_tells_it():
    """A link and a module fail alike. With link reports off, the agent is shown the same thing under either."""
    quiet = {"link_reports.when_down": 0, "link_reports.when_up": 0, "incidents.kind": {"io_module_fault": 1}}
    envs = [make(overrides=quiet | {"incidents.module": {"stripper": 1}} | SHORT) for _ in range(2)]
    for env in envs:
        env.reset(seed=4)
    position = envs[1]._run._position
    position.worlds._worlds = position.worlds.caught_up()[1:]  # the twin, on the very same draws
    envs[1]._run = envs[1]._run.copy()
    assert envs[0]._run.hidden.incident.cause != envs[1]._run.hidden.incident.cause
    runs = [finish(env, lambda: NOTHING) for env in envs]
    assert any(step[4]["is_decision"] for step in runs[0])
    assert data_equivalence(*runs, exact=True)


def test_every_info_has_the_same_keys_so_that_recorders_can_stack_them():
    env = make(overrides=SHORT)
    infos = [env.reset(seed=1)[1], env.restore(env.snapshot())[1], *(step[4] for step in finish(env, lambda: WAIT))]
    assert len({tuple((key, type(value)) for key, value in info.items()) for info in infos}) == 1


def test_waiting_silences_the_agent_only_if_that_is_turned_on():
    def steps(**options):
        env = make(overrides=SHORT, **options)
        first = step_of(env.reset(seed=1)[0])
        return [first, *(step_of(step[0]) for step in finish(env, lambda: WAIT))]

    assert set(np.diff(steps(monitor_silences=True)[:-1])) == {167}
    assert np.median(np.diff(steps())) < 5


def test_a_restored_replicate_is_that_rollout_of_the_label():
    env = make(
        overrides={"replicates": 2, "horizon": 21600}, monitor_silences=True
    )  # so that rollouts run to the episode's end
    to_first_decision(env, 500012)
    snapshot, labels = env.snapshot(), env.label(["monitor(900)", "trace_link(sensor:reactor)"])
    for action, cost, times in zip(labels["cand_action"], labels["y_J"], labels["y_trip_time"], strict=True):
        costs = []
        for replicate in range(2):
            start = env.restore(snapshot, replicate=replicate)[0]["decision_time"][0]
            steps = [env.step(action), *finish(env, env.playbook)]
            assert steps[-1][0]["decision_time"][0] - start == pytest.approx(times[replicate])
            costs.append(-sum(step[1] for step in steps))
        assert np.mean(costs) == pytest.approx(cost, abs=1e-9)


def test_snapshots_copies_and_pickles_go_on_as_the_original_does():
    env = make(overrides={"incidents.duration": 3000})
    to_first_decision(env, 500012)
    env.restore(env.snapshot(), replicate=3)
    env.step(env.playbook("investigate_first"))
    observation, *_ = env.step(["escalate(incident:1)", "Monitor (300)"])
    snapshot, others = env.snapshot(), [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    env.label()
    expected = finish(env, env.playbook)
    for each in (snapshot, snapshot, pickle.loads(pickle.dumps(snapshot))):
        assert data_equivalence(env.restore(each)[0], observation, exact=True)
        assert data_equivalence(finish(env, env.playbook), expected, exact=True)
    for other in others:
        assert data_equivalence(finish(other, other.playbook), expected, exact=True)
    with pytest.raises(InputError, match="these settings"):
        make("natural").restore(snapshot)


def test_a_masked_action_is_rejected_and_changes_nothing():
    env = make()
    masked = np.flatnonzero(to_first_decision(env, 500012)["action_mask"] == 0)
    assert ACTION_NAMES.index("set_production(0.8)") in masked
    snapshot, (*outcome, info) = env.snapshot(), env.step(masked)
    assert info["rejected"] == len(masked)
    env.restore(snapshot)
    assert data_equivalence(tuple(outcome), env.step(NOTHING)[:4], exact=True)


def spam(seed, duration, most):
    env = make(overrides={"incidents.onset": [2, 2], "incidents.duration": duration})
    random = np.random.default_rng(seed)
    env.reset(seed=seed)
    counts, ended = [], False
    while not ended:
        observation, reward, terminated, truncated, _ = env.step(random.integers(110, size=random.integers(most)))
        ended = terminated or truncated
        counts.append(observation["present"].sum())
        if len(counts) % 25 == 0:
            assert observation in env.observation_space and -np.inf < reward <= 0
            assert_same_evidence(observation, evidence_row(env._run._position.episode.items, step_of(observation)))
            if len(counts) == 50 and not ended:
                assert np.isfinite(env.label(WAIT)["y_J_belief"]).all()
    assert max(counts) == 256


def test_spamming_actions_cannot_crash_it():
    spam(500012, 480, 120)


@pytest.mark.long
@pytest.mark.parametrize(("seed", "duration", "most"), [(1, 21600, 6), (500012, 3600, 30)])
def test_nor_can_a_long_spell_of_it(seed, duration, most):
    spam(seed, duration, most)


@pytest.mark.parametrize("action", [-1, 110, 1.5, None, True, "repair_link(sensor:reaktor)", [[0]], [0, 200], {0, 1}])
def test_what_is_no_action_is_refused_before_anything_happens(action):
    env = make(overrides=SHORT)
    env.reset(seed=0)
    snapshot = env.snapshot()
    with pytest.raises(InputError, match=r"(?i)action"):
        env.step(action)
    after = env.step(NOTHING)
    env.restore(snapshot)
    assert data_equivalence(after, env.step(NOTHING), exact=True)


def test_an_episode_may_end_before_its_first_wakeup():
    env = make(overrides={"incidents.onset": [2, 2], "incidents.duration": 60})
    with pytest.raises(ResetNeeded):
        env.step(NOTHING)
    env.reset(seed=0)
    _, reward, terminated, truncated, _ = env.step(0)
    assert (terminated, truncated) == (False, True) and reward < 0
    with pytest.raises(ResetNeeded):
        env.step(NOTHING)


def test_the_examples_in_the_docs_run(capsys):
    guides = Path(__file__).parents[2] / "docs" / "guides"
    page = "".join((guides / name).read_text(encoding="utf-8") for name in ("environment.md", "policies.md"))
    names = {}
    for example in re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        exec(example, names)
    assert "trace_link(sensor:reactor)" in capsys.readouterr().out
    scores = tegva.benchmark.play("stress", rules=[], policies={"hesitant": names["hesitant"]}, episodes=2)["scores"]
    assert scores["hesitant"]["actions"]["mean"] > 0


@pytest.mark.parametrize("mode", ["sync", pytest.param("async", marks=pytest.mark.long)])
def test_vector_environments_play_the_same_episodes_and_go_on_to_new_ones(mode):
    options = {"context": "spawn"} if mode == "async" else {}
    envs = gymnasium.make_vec(ID, 2, mode, options, recipe="stress", overrides=SHORT, observation="evidence")
    single = make(overrides=SHORT)
    assert data_equivalence({name: each[1] for name, each in envs.reset(seed=7)[0].items()}, single.reset(seed=8)[0])
    expected, seeds = finish(single, lambda: WAIT), []
    ended = np.zeros(2, bool)
    for number in range(len(expected) + 30):
        observations, rewards, terminated, truncated, _ = envs.step(np.array([NOTHING, WAIT]))
        assert observations in envs.observation_space
        assert number >= len(expected) or rewards[1] == expected[number][1]
        seeds += [run.hidden.seed for run, anew in zip(envs.get_attr("_run"), ended, strict=True) if anew]
        ended = terminated | truncated
    envs.close()
    assert len(set(seeds)) == len(seeds) > 2 and min(seeds) > 2**40 + 10**7


def test_a_one_hot_action_is_that_action_and_a_mask_names_the_actions_to_label():
    env = make()
    to_first_decision(env, 500012)
    here, trace = env.snapshot(), ACTION_NAMES.index("trace_link(sensor:reactor)")
    expected = env.step(trace)
    for one_hot in (np.eye(110, dtype=np.int64)[trace], np.eye(109, dtype=bool)[trace]):
        env.restore(here)
        assert data_equivalence(env.step(one_hot), expected, exact=True)
    mask = np.isin(range(110), [trace, WAIT, NOTHING]).astype(np.int8)
    assert env.label(mask)["cand_action"].tolist() == sorted([trace, WAIT])
    with pytest.raises(InputError, match="3 of its entries are set"):
        env.step(mask)
    with pytest.raises(InputError, match="1,000 actions at most"):
        env.step(itertools.repeat(trace))


def test_reset_refuses_options_that_it_would_ignore():
    for env in (make(), gymnasium.make_vec(ID, 2)):
        with pytest.raises(InputError, match="no option 'fault'"):
            env.reset(options={"fault": "sensor:reactor"})


def test_every_value_in_info_is_a_number():
    for env in (make(), gymnasium.make_vec(ID, 2)):
        assert all(np.asarray(value).dtype.kind in "bi" for value in env.reset(seed=1)[1].values())


def test_text_is_refused_where_shared_memory_would_garble_it():
    with pytest.raises(InputError, match="shared_memory"):
        gymnasium.make_vec(ID, 2, "async", observation="text")
