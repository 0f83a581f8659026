"""The work that commit d226fb8 stored opens whole, and goes on. The fixture never changes."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import tegva
from tegva.benchmark import load_policy
from tegva.errors import InputError
from tests.pipeline.helpers import build, snapshot

FIXTURE = Path(__file__).parent / "fixtures" / "stored-by-d226fb8.zip"
SMALL = {"replicates": 2, "horizon": 3600, "decisions.per_episode": 2}
BUILDS = {
    "sweep/builds/346a540fcfc5": ("stress", SMALL),
    "logged": ("stress", SMALL | {"behaviour": "mine.py:hesitant"}),
}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    """Each test works in its own copy of the fixture."""
    shutil.unpack_archive(FIXTURE, tmp_path)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("name", BUILDS)
def test_a_build_opens_and_is_reproduced(name):
    status = tegva.status(name)
    assert status.finished and sum(map(len, tegva.open(name).values())) == status.counts["decisions"]
    report = tegva.check(name, behaviour="mine.py" if name == "logged" else None)
    skipped = {each.name for each in report.results if each.state == "skipped"}
    assert report.ok and skipped <= {"kernel_hash", "kernel_labels", "scaler"}  # These have no training episode.


@pytest.mark.parametrize("name", BUILDS)
def test_a_build_is_left_alone_resumes_and_grows(name):
    recipe, overrides = BUILDS[name]
    first, before = tegva.status(name), snapshot(Path(name))
    build(name)
    changed = {file for file, state in snapshot(Path(name)).items() if before.get(file) != state}
    assert changed == ({"plan.json"} if name == "logged" else set())  # The plan gains the behaviour's identity.

    shutil.rmtree(Path(name, "episodes"))
    Path(name, "manifest.json").unlink()
    assert build(name).content_hash == first.content_hash
    grown = build(name, episodes=first.episodes + 1)
    assert grown.episodes_simulated == 1
    overrides = overrides | {"labels.sampling": "independent"}
    assert grown.content_hash == build("new", recipe, overrides=overrides, episodes=grown.episodes).content_hash


def test_its_first_command_goes_on_with_independent_sampling_even_if_the_plan_is_lost():
    name, before = "logged", tegva.status("logged").content_hash
    recipe, overrides = BUILDS[name]
    assert build(name, recipe, overrides=overrides, episodes=tegva.status(name).episodes).content_hash == before
    with pytest.raises(InputError, match=r'labels\.sampling: "independent" -> "stratified"'):
        build(name, overrides={"labels.sampling": "stratified"})
    episodes = tegva.status(name).episodes
    for file in ("plan.json", "manifest.json"):
        Path(name, file).unlink()
    assert build(name, recipe, overrides=overrides, episodes=episodes).content_hash == before


def test_a_build_gives_error_bars_on_reading_and_stores_the_same_once_it_is_mended():
    def error_bars():
        splits = tegva.open("build", test_labels=True).values()
        arrays = [split.array(name).tolist() for split in splits for name in ("dec_replicates", "y_J_belief_error")]
        return arrays, [split.table("candidates")["y_J_belief_error"].to_pylist() for split in splits]

    worked_out = error_bars()
    assert tegva.status("build").format == 1 and any(map(any, worked_out[1]))
    next(Path("build/tables/episodes").iterdir()).unlink()
    build("build")
    assert tegva.status("build").format == 2 and error_bars() == worked_out and tegva.check("build").ok


def test_its_attack_build_opens_but_is_outdated_by_the_correction_of_vigilant():
    data, before = tegva.open("build"), snapshot(Path("build"))
    assert sum(map(len, data.values())) == 6 and "leave a second backup" in data.notices[0]
    report = tegva.check("build")
    assert report.ok and {each.name: each.state for each in report.results}["reproduction"] == "skipped"
    with pytest.raises(InputError, match="tegva build build-rebuilt --recipe attack"):
        build("build", episodes=4)
    assert snapshot(Path("build")) == before


def test_a_sweep_resumes_with_its_figures_and_grows():
    before = pd.read_csv("sweep/sweep.csv").set_index(["costs.trip", "figure"])["mean"]
    assert tegva.sweep("sweep", "stress", workers=1, progress=False).episodes_simulated == 0
    after = pd.read_csv("sweep/sweep.csv").set_index(["costs.trip", "figure"])["mean"]
    assert (100, "play.do_nothing.cost") in before.index
    pd.testing.assert_series_equal(after[before.index], before)
    assert tegva.sweep("sweep", episodes=3, workers=1, progress=False).episodes_simulated == 1


def test_a_learned_policy_loads_and_its_folder_keeps_its_settings():
    assert load_policy("learned").seeds[0] == json.loads(Path("learned/learning.json").read_text())["first_seed"]
    assert load_policy("full_policy.json").rounds
    with pytest.raises(InputError, match=r"\(stored -> asked for\):\n  episodes: 150 -> 151\nTo go on"):
        tegva.learn("learned", episodes=151, workers=1)


@pytest.mark.long
def test_learning_goes_on_without_trusting_work_that_has_no_checksum():
    before = load_policy("learned")
    for file in Path("learned/work").iterdir():
        file.write_bytes(file.read_bytes()[:200])
    assert tegva.learn("learned", episodes=150, rounds=1, workers=1) == before == load_policy("learned")
    assert tegva.learn("learned", episodes=150, rounds=2, workers=1).seeds[1] == before.seeds[1] + 150
