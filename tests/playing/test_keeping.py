"""`play --keep` reuses episodes, but never those of a policy that has changed."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from tegva.benchmark import play
from tegva.cli import main
from tegva.errors import InputError

SHORT = {"incidents.onset": [300, 600], "incidents.duration": 900}
QUICK = {"rules": [], "episodes": 2, "overrides": SHORT}
LOADS_WEIGHTS = """
import numpy as np
weights = np.load("weights.npy")

def mine(view):
    return "query_historian(source:feeds)" if view.step < weights[0] else "nothing"
"""


def played(keep, **options):
    """The results, and the last line of progress."""
    lines = []
    return play("stress", keep=keep, notify=lines.append, **QUICK | options), lines[-1]


def test_kept_episodes_survive_a_crash_and_are_not_played_again(tmp_path):
    failures = [TimeoutError()]

    def costly(view):
        if failures and len(list(tmp_path.glob("results/a_b-*/*"))) == 1:
            raise failures.pop()
        return {view.playbook(): 0.5, "query_historian(source:feeds)": 0.5}

    costly.policy_version = 1
    with pytest.raises(TimeoutError, match="seed 501001"):
        played(tmp_path, policies={"a/b": costly})
    resumed, progress = played(tmp_path, policies={"a/b": costly})
    assert progress == "Playing a/b on 1 episodes; 1 are kept"
    assert resumed == play("stress", policies={"a/b": costly}, **QUICK)
    costly.policy_version = 2
    assert "kept" not in played(tmp_path, policies={"a/b": costly})[1]
    with pytest.raises(InputError, match=r"costs\.trip: 100 -> 5"):
        played(tmp_path, overrides=SHORT | {"costs.trip": 5})


def test_a_file_with_other_weights_plays_again(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("mine.py").write_text(LOADS_WEIGHTS)
    command = "play stress --rule seer --episodes 1 --set incidents.duration=60 --json --keep k --policy mine.py:mine"
    runs = []
    for weight in (0, 2400, 0):
        np.save("weights.npy", [weight])
        main(command.split())
        out, err = capsys.readouterr()
        runs.append((json.loads(out)["tool_use"]["mine"]["query_historian"] > 0, "mine on 0 episodes" in err))
    assert runs == [(False, False), (True, False), (False, True)]


def test_a_policy_that_may_read_anything_is_never_taken_for_the_same(tmp_path):
    def reader(view):
        return (tmp_path / "answer").read_text()

    for answer, uses in (("nothing", False), ("query_historian(source:feeds)", True)):
        (tmp_path / "answer").write_text(answer)
        results, _ = played(tmp_path / "kept", policies={"reader": reader}, episodes=1)
        assert (results["tool_use"]["reader"]["query_historian"] > 0) == uses
        assert "policy_version" in results["notices"][-1]


def test_a_damaged_episode_is_played_again(tmp_path):
    first, _ = played(tmp_path)
    next(tmp_path.glob("results/seer-*/*")).write_text("{}")
    assert played(tmp_path) == (first, "Playing seer on 1 episodes; 1 are kept")


def test_strict_stops_at_a_kept_unusable_answer(tmp_path):
    chatty = {"chatty": lambda view: "I would trace it"}
    played(tmp_path, policies=chatty)
    with pytest.raises(InputError, match="chatty at step"):
        played(tmp_path, policies=chatty, strict=True)


def test_a_models_finished_episodes_are_kept_when_it_fails_in_another(tmp_path, stress_build):
    def model(batch):
        if any(tmp_path.glob("results/mine-*/*")):
            raise TimeoutError
        return batch["cand_action"]

    with pytest.raises(TimeoutError):
        play(stress_build, rules=[], models={"mine": model}, episodes=6, keep=tmp_path, overrides=SHORT)
    assert 0 < len(list(tmp_path.glob("results/mine-*/*"))) < 6


def test_the_folder_that_d226fb8_kept_goes_on_and_loses_nothing(tmp_path, monkeypatch, capsys):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "stored-by-d226fb8.zip", tmp_path)
    monkeypatch.chdir(tmp_path)
    before = {file: file.read_bytes() for file in Path("kept").rglob("*.*")}
    rivals = "--rule gbm_belief_trained --load rules --load learned --policy mine.py:hesitant"
    for _ in range(2):
        main(f"play stress --episodes 3 --hand-over 3 {rivals} --keep kept --json".split())
        out, err = capsys.readouterr()
        assert json.loads(out)["episode_costs"] == json.loads(Path("played.json").read_text())["episode_costs"]
    assert err.count("3 are kept") == 7
    assert {file: file.read_bytes() for file in before} == before
