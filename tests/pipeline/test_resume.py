"""Mending, growing, sharding and refusing, in this process."""

import dataclasses
import json
import shlex
import shutil
import socket

import pytest

import tegva
from tegva import simulation
from tegva.errors import InputError, TegvaError
from tegva.pipeline import assembly, planning, tasks
from tegva.simulation.settings import EpisodeError
from tegva.store import parts
from tegva.store.manifest import MANIFEST, PLAN, read_plan
from tegva.store.storage import open_storage
from tests.pipeline.helpers import (
    QUICK,
    QUICK_OPTIONS,
    assert_not_finished,
    assert_same_build,
    build,
    rewritten,
    snapshot,
    stored_parts,
)

PART = "episodes/000500008-000500015.h5"
CHUNK = "dataset.zarr/train/payload/c.0.0.0"
TABLE = "tables/rollouts/train-0000000500000.parquet"


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)


def delete(path):
    path.unlink()


def test_a_finished_build_is_left_alone(copy, cli, monkeypatch):
    monkeypatch.delattr("tegva.store.parts.decode_part")  # its checksums are enough
    before = snapshot(copy)
    code, out, _ = cli("build", copy, "--workers", 1)
    assert (code, snapshot(copy)) == (0, before)
    assert tegva.status(copy).content_hash in out


@pytest.mark.parametrize("damage", [truncate, flip_a_bit, delete])
@pytest.mark.parametrize("name", [PART, CHUNK, TABLE, "dataset.zarr/zarr.json", MANIFEST, PLAN])
def test_only_a_damaged_file_is_made_again(copy, quick_build, name, damage):
    damage(copy / name)
    status = tegva.status(copy)
    assert (status.finished, status.content_hash) == (False, None)
    assert status.damaged == ([] if (name, damage) == (MANIFEST, delete) else [name])
    before = snapshot(copy)
    result = build(copy)
    assert result.episodes_simulated == (8 if name == PART else 0)
    if name != MANIFEST:  # which alone vouches for the derived files
        assert rewritten(copy, before) - {MANIFEST} == {name}
    assert_same_build(copy, quick_build)


def test_the_manifest_is_withdrawn_before_a_derived_file_changes(copy, quick_build, monkeypatch):
    delete(copy / CHUNK)
    before = snapshot(copy)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(tasks, "assemble", interrupt)
        build(copy)
    assert not (copy / MANIFEST).exists()
    build(copy)
    assert rewritten(copy, before) == {CHUNK, MANIFEST}
    assert_same_build(copy, quick_build)


def interrupt(*_):
    raise KeyboardInterrupt


def test_assembly_goes_on_where_it_stopped(copy, quick_build, monkeypatch):
    delete(copy / MANIFEST)
    assemble, done = tasks.assemble, []

    def two_jobs_only(context, order):
        done.append(order.job)
        return assemble(context, order) if len(done) <= 2 else interrupt()

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(assembly, "RECEIPT_EVERY_SECONDS", 0)
        patch.setattr(tasks, "assemble", two_jobs_only)
        build(copy)
    before = snapshot(copy)
    build(copy)
    assert not rewritten(copy, before) & {*done[0].files, *done[1].files}
    assert_same_build(copy, quick_build)


def test_growth_simulates_only_the_new_episodes(out, quick_build):
    small = build(out, "stress", overrides=QUICK | {"episodes": 11})
    before = snapshot(out)
    grown = build(out, episodes=20)
    assert grown.episodes_simulated == 9
    assert grown.content_hash != small.content_hash
    assert stored_parts(out)[0] not in rewritten(out, before)
    assert_same_build(out, quick_build)


def test_growth_keeps_the_derived_files_that_it_does_not_change(out, tmp_path, monkeypatch):
    for name, value in [("files.zarr_chunks.EVIDENCE_CHUNK_ROWS", 2), ("writing.jobs._EVIDENCE_JOB_DECISIONS", 6)]:
        monkeypatch.setattr(f"tegva.dataset.{name}", value)  # many jobs, as in a large build
    monkeypatch.setattr("tegva.dataset.writing.jobs._TABLE_JOB_ROWS", 100)
    build(out, "stress", overrides=QUICK | {"episodes": 15})
    before = snapshot(out)
    build(out, episodes=20)
    assert not {CHUNK, TABLE} & rewritten(out, before)
    build(tmp_path / "at once", "stress", overrides=QUICK)
    assert_same_build(out, tmp_path / "at once")


def test_a_build_that_began_to_grow_is_unfinished(copy):
    build(copy, episodes=32, shard="3/4")
    assert_not_finished(copy)
    assert tegva.status(copy).episodes_done == 28


def test_the_hash_does_not_depend_on_the_size_of_parts(out, quick_build, monkeypatch):
    monkeypatch.setattr(planning, "PART_SIZE", 3)
    result = build(out, "stress", overrides=QUICK)
    assert (result.parts, result.content_hash) == (7, tegva.status(quick_build).content_hash)


def test_the_hash_covers_the_cost_weights(tmp_path):
    one = QUICK | {"episodes": 1}
    results = [build(tmp_path / str(trip), "stress", overrides=one | {"costs.trip": trip}) for trip in (100, 101)]
    assert results[0].content_hash != results[1].content_hash


def test_shards_share_the_work_and_a_plain_build_assembles(out, quick_build, cli):
    shards = [build(out, "stress", overrides=QUICK, shard=(number, 4)) for number in (2, 0, 3)]
    assert [shard.episodes_simulated for shard in shards] == [4, 8, 0]
    code, text, _ = cli("build", out, "--shard", "1/4", "--workers", 1)
    assert code == 0 and "When every shard has ended" in text
    assert_not_finished(out)
    code, text, _ = cli("status", out, "--json")
    assert (code, json.loads(text)["state"], json.loads(text)["episodes_done"]) == (1, "unfinished", 20)
    assert build(out).episodes_simulated == 0
    assert_same_build(out, quick_build)


def test_leftovers_are_cleared_and_users_files_kept(copy):
    leftovers = [copy / folder / f".{'0' * 32}.tmp" for folder in ("", "episodes", "tables/rollouts")]
    theirs = [copy / "notes.txt", copy / "tables" / "rollouts" / "mine.csv", copy / "episodes" / "draft.tmp"]
    for path in leftovers + theirs:
        path.write_text("half a file")
    assert tegva.status(copy).finished
    build(copy, episodes=21)
    assert [path.exists() for path in leftovers + theirs] == [False] * 3 + [True] * 3


def test_a_copy_without_parts_is_finished_and_can_get_them_back(copy, quick_build):
    shutil.rmtree(copy / "episodes")
    status = tegva.status(copy)
    assert (status.finished, status.parts_stored) == (True, 0)
    assert build(copy).files_written == 0
    assert_same_build(copy, quick_build)


def test_parts_without_a_plan_are_taken_up_only_with_their_settings(copy, quick_build):
    delete(copy / PLAN)
    delete(copy / MANIFEST)
    assert tegva.status(copy).state == "damaged"
    with pytest.raises(InputError, match="seeds 500000 to 500019"):
        build(copy, "stress", episodes=20)
    assert build(copy, "stress", overrides=QUICK).episodes_simulated == 0
    assert_same_build(copy, quick_build)


def test_a_part_of_another_build_is_not_taken_for_ours(copy, quick_build, tmp_path):
    build(tmp_path / "other", "stress", overrides=QUICK | {"noise_seed": 1}, shard="1/3")
    shutil.copy(tmp_path / "other" / PART, copy / PART)
    assert build(copy).episodes_simulated == 8
    assert_same_build(copy, quick_build)


def rewrite_part(path):
    """Sound in itself, with other results: what an edited copy of the simulator would leave."""
    header = parts.part_header((path / PART).read_bytes())
    tables = parts.decode_part((path / PART).read_bytes())
    tables["rollouts"]["resource_units"] += 1
    (path / PART).write_bytes(parts.encode_part(tables, *header))


def test_a_sound_part_that_is_not_the_manifests_is_made_again(copy, quick_build):
    rewrite_part(copy)
    assert tegva.status(copy).damaged == [PART]
    assert build(copy).episodes_simulated == 8
    assert_same_build(copy, quick_build)


def test_files_derived_from_other_content_are_made_again(copy, quick_build):
    rewrite_part(copy)
    delete(copy / MANIFEST)
    assert build(copy).content_hash != tegva.status(quick_build).content_hash
    delete(copy / PART)
    build(copy)
    assert_same_build(copy, quick_build)


def test_the_same_recipe_again_keeps_its_overrides(copy):
    assert build(copy, "stress").episodes == 20


def test_a_recipe_file_edited_to_more_episodes_grows_the_build(out, tmp_path):
    recipe = tmp_path / "mine.toml"
    for episodes in (1, 2):
        recipe.write_text(f"episodes = {episodes}\nreplicates = 1\nhorizon = 1800\n")
        result = build(out, recipe)
        assert (result.episodes, result.episodes_simulated) == (episodes, 1)


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        (["--recipe", "natural"], "incidents.backup_missing: 0.5 -> 0"),
        (["--set", "costs.trip=7"], "costs.trip: 100 -> 7"),
        (["--replicates", 2], "replicates: 1 -> 2"),
        (["--first-seed", 3], "first_seed: 500000 -> 3"),
        (["--episodes", 19], "episodes: 20 -> 19"),
    ],
)
def test_other_settings_are_refused_with_the_difference(copy, cli, options, difference):
    before = snapshot(copy)
    code, _, err = cli("build", copy, *options)
    assert (code, snapshot(copy)) == (2, before)
    assert difference in err


def test_another_process_model_is_refused(copy, kernel_path):
    with pytest.raises(InputError, match="process model: built-in -> kernel"):
        build(copy, kernel=kernel_path)


def test_a_kernel_build_remembers_its_kernel(out, kernel_path, tmp_path):
    folder = shutil.copytree(kernel_path.parent, tmp_path / "kernel")
    build(out, "stress", overrides=QUICK | {"episodes": 1}, kernel=folder)
    assert build(out, episodes=2).process_model == "kernel"
    moved = folder.rename(tmp_path / "moved")
    with pytest.raises(InputError, match="--kernel PATH"):
        build(out, episodes=3)
    assert tegva.status(out).finished
    assert build(out, episodes=3, kernel=moved).episodes_simulated == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [({"results_version": 99}, "results version 99.*Upgrade"), ({"canary": "f00d"}, f"{socket.gethostname()}.*canary")],
)
def test_a_build_begun_by_a_simulator_that_computes_differently_is_refused(copy, change, message):
    storage = open_storage(copy)
    storage.write(PLAN, dataclasses.replace(read_plan(storage), **change).to_bytes())
    delete(copy / PART)
    before = snapshot(copy)
    for options in ({}, {"episodes": 21}):
        with pytest.raises(InputError, match=message):
            build(copy, **options)
    assert snapshot(copy) == before


def test_a_build_stops_if_another_grows_its_plan(copy, monkeypatch):
    delete(copy / MANIFEST)
    storage, describe = open_storage(copy), assembly._describe

    def grow_meanwhile(plan, *rest):
        storage.write(PLAN, dataclasses.replace(plan, recipe=plan.recipe | {"episodes": 30}).to_bytes())
        return describe(plan, *rest)

    monkeypatch.setattr(assembly, "_describe", grow_meanwhile)
    with pytest.raises(TegvaError, match="changed while this build ran"):
        build(copy)
    assert not (copy / MANIFEST).exists()


def test_a_failed_episode_is_reported_with_a_command_that_reproduces_it(out, quick_build, cli, monkeypatch):
    simulate = simulation.raw_tables

    def failing(settings, seeds):
        if 500_010 in seeds:
            raise EpisodeError(500_010, "its queue is full")
        return simulate(settings, seeds)

    monkeypatch.chdir(out.parent)
    with monkeypatch.context() as patch:
        patch.setattr(simulation, "raw_tables", failing)
        code, _, err = cli("build", out, *QUICK_OPTIONS, "--workers", 1)
        assert code == 1 and "500010" in err and "its queue is full" in err
        assert len(stored_parts(out)) == 2
        command = next(line for line in err.splitlines() if "To reproduce" in line).partition(": tegva ")[2]
        code, _, err = cli(*shlex.split(command))
        assert code == 1 and "its queue is full" in err
    assert_not_finished(out)
    assert build(out).episodes_simulated == 8
    assert_same_build(out, quick_build)
