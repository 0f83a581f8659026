import re
from pathlib import Path

import pytest

from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.simulation import raw_tables
from tegva.simulation.settings import EpisodeError, Settings
from tests.simulating import simulate

SEEDS = [500001, 500004]
DOCS = Path(__file__).parents[2] / "docs" / "guides" / "follow-ups.md"


def run(follow_up):
    return simulate(load_recipe("stress", {"follow_up": str(follow_up)}), SEEDS)


def write(folder, text):
    (folder / "my policy.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return f"{folder / 'my policy.py'}:follow_up"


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
    monkeypatch.setattr("tegva.cache.FileLock", None)  # it is compiled now, so it needs no lock
    elsewhere = Settings(load_recipe("stress", {"follow_up": "elsewhere.py:follow_up"}), follow_up_source=source)
    assert from_file.tobytes() == raw_tables(elsewhere, SEEDS)["rollouts"].tobytes()
    survived = (from_file["trip_code"] == 0) & (default["rollouts"]["trip_code"] == 0)
    ours, usual = (rows["lost_production_hours"][survived, -1].mean() for rows in (from_file, default["rollouts"]))
    assert ours > 1.5 * usual


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def follow_up(defender, plan:\n", "SyntaxError"),
        ("def other(defender, plan): pass\n", "no attribute 'follow_up'"),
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
    source = "def follow_up(defender, plan):\n    defender.memory.switched[defender.step] = 1.0\n"
    with pytest.raises(EpisodeError, match=r"seed 500001.*IndexError"):
        run(write(tmp_path, source))
    assert run("act_first")["rollouts"].tobytes() == default["rollouts"].tobytes()
