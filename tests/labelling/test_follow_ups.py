import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.simulation import raw_tables
from tegva.simulation.settings import EpisodeError, Settings
from tegva.user_code.loading import UserCode
from tegva.vocabulary import PRODUCTION_FRACTIONS, Kind, Status, Tool
from tegva.world.defender.items import kinds_of
from tegva.world.defender.memory import DEFENDER
from tegva.world.stepping import AtWakeup
from tests.simulating import simulate

SEEDS = [500001, 500004]
DOCS = Path(__file__).parents[2] / "docs" / "guides" / "follow-ups.md"


def run(follow_up):
    return simulate(load_recipe("stress", {"follow_up": str(follow_up)}), SEEDS)


def write(folder, text):
    (folder / "my policy.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return f"{folder / 'my policy.py'}:follow_up"


def code_of(text):
    return UserCode("follow-up policy", "elsewhere.py", "follow_up", text)


@pytest.fixture(scope="module")
def default():
    return run("act_first")


@pytest.mark.parametrize("name", ["investigate_first", "informed"])
def test_a_follow_up_changes_the_rollouts_and_nothing_else(name, default):
    other = run(name)
    assert [table for table in default if default[table].tobytes() != other[table].tobytes()] == ["rollouts"]


def test_the_documented_policy_runs_from_a_file_or_from_its_text(tmp_path, default, monkeypatch):
    (source,) = re.findall(r"```python\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL)
    from_file = run(write(tmp_path, source))["rollouts"]
    monkeypatch.setattr("tegva.support.cache.FileLock", None)  # it is compiled now, so it needs no lock
    elsewhere = Settings(load_recipe("stress", {"follow_up": "elsewhere.py:follow_up"}), follow_up=code_of(source))
    assert from_file.tobytes() == raw_tables(elsewhere, SEEDS)["rollouts"].tobytes()
    survived = (from_file["trip_code"] == 0) & (default["rollouts"]["trip_code"] == 0)
    ours, usual = (rows["lost_production_hours"][survived, -1].mean() for rows in (from_file, default["rollouts"]))
    assert ours > 1.5 * usual


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def follow_up(defender, plan:\n", "SyntaxError"),
        ("def other(defender, plan): pass\n", "has no function follow_up"),
        ("def follow_up(defender): pass\n", "does not compile"),
        ("def follow_up(defender, plan):\n    defender.faulty\n", "faulty"),  # nothing hidden is in reach
    ],
)
def test_a_faulty_policy_is_refused_with_its_cause(tmp_path, source, message):
    with pytest.raises(InputError, match=message):
        run(write(tmp_path, source))


def test_a_missing_file_is_refused():
    with pytest.raises(InputError, match=r"nowhere\.py"):
        run("nowhere.py:follow_up")


def test_a_policy_that_reads_out_of_bounds_fails_its_episode_and_harms_no_other(tmp_path, default):
    source = """from tegva.world.follow_up import compiled
@compiled
def note(defender):
    print(defender.step)  # this needs the helper's Python environment
    defender.notes[defender.step] = 1.0
def follow_up(defender, plan):
    if defender.backup_available:
        defender.memory.switched[defender.step] = 1.0
    note(defender)
"""
    with pytest.raises(EpisodeError, match=r"seed 500001.*IndexError"):
        run(write(tmp_path, source))
    recipe = load_recipe("stress", {"follow_up": write(tmp_path, source), "incidents.backup_missing": 0})
    with pytest.raises(EpisodeError, match="IndexError"):  # seed 500001 has no backup, so that was the helper's
        simulate(recipe, SEEDS)
    assert run("act_first")["rollouts"].tobytes() == default["rollouts"].tobytes()


# One compilation serves every case: the test says in the notes what the policy is to do.
MEDDLER = """
from tegva.world.follow_up import act_first

def follow_up(defender, plan):
    act_first(defender, plan)
    case = defender.notes[0]
{cases}
"""
FORGERIES = {
    "plan.size = 999": "plan.size",
    "plan.size, plan.actions[0] = 1, 200": "not in the registry",
    "plan.size, plan.actions[0], plan.citations[0].subjects, plan.citations[0].valid_until = 1, 35, 2, 1e9": "cite()",
}


def writes_to(dtype, place):
    """A statement for each field that changes it, with the field's name."""
    for name in dtype.names:
        kind, field = dtype[name], f"{place}.{name}"
        if kind.names:
            yield from writes_to(kind, field)
        else:
            entry = field + (str([size - 1 for size in kind.shape]) if kind.shape else "")
            entry += f".{kind.base.names[0]}" if kind.base.names else ""
            yield f"{entry} = {'not ' if kind.kind == 'b' else '1 + '}{entry}", f"changed {field},"


def meddled(source, case):
    recipe = load_recipe("stress", {"follow_up": "meddler.py:follow_up", "replicates": 1, "horizon": 1800})
    run = tegva.Simulation(Settings(recipe, follow_up=code_of(source)), seed=500012)
    run.advance(run.hidden.incident.onset + 300)
    run._position.episode.defender["notes"][0] = case
    return run.hidden.label("trace_link(sensor:reactor)")["y_J"][0]


def test_a_policy_can_change_no_field_of_the_defender_and_forge_no_plan():
    cases = dict(writes_to(DEFENDER, "defender")) | FORGERIES | {"defender.backup_available = True": "backup_available"}
    own = cases.pop("defender.notes[15] = 1 + defender.notes[15]")
    statements = ["defender.notes[15] += 1", *cases]
    source = MEDDLER.format(cases="\n".join(f"    if case == {n}: {each}" for n, each in enumerate(statements)))
    assert own and len(cases) > 40
    assert meddled(source, 0) > 0
    for case, message in enumerate(cases.values(), 1):
        with pytest.raises(ValueError, match=re.escape(message)):
            meddled(source, case)


def test_a_policy_is_compiled_anew_when_its_file_loads_other_values(tmp_path, default):
    text = (
        "from pathlib import Path\nfrom tegva.world.follow_up import act_first\n"
        "ACTS = Path(__file__).with_name('acts').read_text() == 'yes'\n"
        "def follow_up(defender, plan):\n    if ACTS:\n        act_first(defender, plan)\n"
    )
    for acts in ("yes", "no"):
        (tmp_path / "acts").write_text(acts)
        assert (run(write(tmp_path, text))["rollouts"].tobytes() == default["rollouts"].tobytes()) == (acts == "yes")


def test_the_documented_policy_undoes_its_cut():
    (source,) = re.findall(r"```python\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL)
    recipe = load_recipe("natural", {"follow_up": "cautious.py:follow_up"})
    run = tegva.Simulation(Settings(recipe, follow_up=code_of(source)), seed=1002)
    run.advance(run.hidden.incident.onset + 300)
    episode = run.hidden.sample(0, world=0)._position.episode
    episode.run_to(episode.scenario.end_step, AtWakeup.FOLLOW_UP)
    items = episode.items
    ended = items[(items["finding"] == Status.SUCCEEDED) & (items["detail"] == Tool.SET_PRODUCTION)]
    assert np.count_nonzero(kinds_of(ended) == Kind.RECEIPT) == 2
    assert PRODUCTION_FRACTIONS[episode.defender["production_level"]] == 1


@pytest.mark.long
def test_threads_do_not_disturb_each_other_when_a_follow_up_prints(tmp_path, capfd):
    (tmp_path / "loud.py").write_text("def loud(defender, plan):\n    print(defender.step)\n")
    runs = [tegva.Simulation("stress", {"follow_up": f"{tmp_path}/loud.py:loud"}, seed=seed) for seed in range(4)]

    def costs(run):
        return [run.hidden.rollout(0, replicate).cost for replicate in range(5)], run.hidden.label()["y_J"].tolist()

    for run in runs:
        run.advance(7500)
    runs = [run for run in runs if not run.over]
    with ThreadPoolExecutor(len(runs)) as pool:
        assert list(pool.map(costs, runs)) == list(map(costs, runs))


@pytest.mark.long
def test_a_follow_up_may_hold_a_playbook_in_a_variable(tmp_path):
    source = """from tegva.world.follow_up import act_first, informed
def follow_up(defender, plan):
    playbook = act_first if defender.step >= 0 else informed
    playbook(defender, plan)
"""
    assert run(write(tmp_path, source))["rollouts"].tobytes() == run("act_first")["rollouts"].tobytes()
