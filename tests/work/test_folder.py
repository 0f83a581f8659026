"""The resumable work folder."""

import json

import pytest

from tegva.errors import InputError
from tegva.recipe import load_recipe
from tegva.work.folder import PLAN_FILES, WorkFolder
from tests.pipeline.helpers import snapshot


def begun(path, overrides=None, **settings):
    folder = WorkFolder(path, "test.json", "a test")
    folder.begin({"size": 3} | settings, load_recipe("stress", overrides))
    return folder


def test_results_are_found_again_only_under_their_identity(tmp_path):
    begun(tmp_path).results("mine.py:act", "a").store(7, b"first\n")
    begun(tmp_path).results("mine.py:act", "b").store(8, b"")
    folder = begun(tmp_path, {"episodes": 5})
    assert folder.results("mine.py:act", "a").load_all([7, 8]) == {7: b"first\n"}
    assert folder.results("mine.py:act", "b").load_all([7, 8]) == {8: b""}
    assert folder.results("MINE.py:act", "a").load(7) is None


def test_a_damaged_or_misplaced_result_counts_as_missing(tmp_path):
    results = begun(tmp_path).results("policy", 1)
    results.store(1, b"12.5")
    file = tmp_path / results.folder / "1"
    whole = file.read_bytes()
    file.with_name("2").write_bytes(whole)
    assert results.load_all([1, 2]) == {1: b"12.5"}
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in [*flipped, whole[:-1], b"", b"{}"]:
        file.write_bytes(damaged)
        assert results.load(1) is None


def test_other_settings_and_other_files_are_refused_and_nothing_is_touched(tmp_path):
    begun(tmp_path / "ours")
    before = snapshot(tmp_path)
    with pytest.raises(InputError, match=r"size: 3 -> 4\n  costs.trip: 100\S* -> 7"):
        begun(tmp_path / "ours", {"costs.trip": 7}, size=4)
    with pytest.raises(InputError, match=r"other files, such as ours/test\.json"):
        begun(tmp_path)
    assert snapshot(tmp_path) == before


def test_a_damaged_plan_is_refused_and_its_loss_costs_no_result(tmp_path):
    begun(tmp_path).results("policy", 1).store(1, b"kept")
    plan = tmp_path / "test.json"
    for damaged in (plan.read_text().replace('"size": 3', '"size": 4'), "{}", "[", "[]"):
        plan.write_text(damaged)
        with pytest.raises(InputError, match=r"damaged\. Delete it"):
            begun(tmp_path, size=4)
    plan.unlink()
    assert begun(tmp_path, size=4).results("policy", 1).load(1) is None
    plan.unlink()
    assert begun(tmp_path).results("policy", 1).load(1) == b"kept"


def test_a_plan_that_was_stored_without_a_checksum_still_binds(tmp_path):
    recipe = load_recipe("stress").model_dump(mode="json")
    (tmp_path / "test.json").write_text(json.dumps({"size": 3, "recipe": recipe}))
    begun(tmp_path)
    with pytest.raises(InputError, match="size: 3 -> 4"):
        begun(tmp_path, size=4)


@pytest.mark.parametrize("plan_file", PLAN_FILES)
def test_the_folder_of_another_command_is_refused(tmp_path, plan_file):
    other = WorkFolder(tmp_path, plan_file, "other work")
    other.begin({}, load_recipe())
    other.results("policy", 1).store(1, b"kept")
    with pytest.raises(InputError, match="holds other files"):
        begun(tmp_path)
