import json
import shutil
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pytest

import tegva
from tegva import check, simulation
from tegva import vocabulary as v
from tegva.cli import main
from tegva.dataset import evidence, fields
from tegva.dataset.evidence import EMPTY_SLOT
from tegva.dataset.scaler import fit_scaler
from tegva.dataset.writing import jobs
from tegva.errors import InputError, TegvaError
from tegva.recipe import load_recipe
from tegva.vocabulary.clock import seconds
from tests.checks.planting import edit_table, group, read_part, rebuild_from, replan, reseal, set_values, write_part

EPISODES = 8
QUICK = {"replicates": 2, "horizon": 1800}
RECEIPT = v.SOURCES.index("receipt")


@pytest.fixture(scope="module")
def clean(shared_build):
    return shared_build("checked-build", load_recipe("stress", QUICK), episodes=EPISODES)


@pytest.fixture
def build(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "build")


class Slot(NamedTuple):
    index: tuple[int, int]
    seed: int
    step: int
    item: int

    @property
    def place(self):
        return (self.seed, self.step, self.item)


def valid_slot(path, source=1, running=False):
    """The last slot of the training split that holds a valid item of a source."""
    train = group(path)
    arrays = {name: train[name][:] for name in (*evidence.VALIDITY_ARRAYS, "source", "item_id")}
    fits = evidence.is_valid(arrays, train["decision_time"][:][:, None]) & (arrays["source"] == source)
    row, slot = map(int, np.argwhere(fits & (np.isinf(arrays["valid_until"]) == running))[-1])
    return Slot(
        (row, slot), int(train["dec_episode_seed"][row]), int(train["dec_step"][row]), arrays["item_id"][row, slot]
    )


def pool_row(tables, slot):
    return np.flatnonzero((tables["items"]["seed"] == slot.seed) & (tables["items"]["item"] == slot.item))[0]


def outcomes(path, sample=0, **options):
    return {result.name: result for result in check(path, sample=sample, **options).results}


def failed(results):
    return {name for name, result in results.items() if result.state == "failed"}


def places(result):
    return [(failure.seed, failure.step, failure.item) for failure in result.failures]


@pytest.mark.parametrize("name", ["stress_build", pytest.param("natural_build", marks=pytest.mark.long)])
def test_a_build_passes_every_check(name, request, kernel_path, capsys):
    path = request.getfixturevalue(name)
    main(["check", str(path), "--sample", "2", "--kernel", str(kernel_path), "--json"])
    report = json.loads(capsys.readouterr().out)
    assert report["ok"]
    assert [key for key, result in report["checks"].items() if result["state"] != "passed"] == ["kernel_hash"]
    assert report["checks"]["rollouts"]["examined"] == sum(map(len, tegva.open(path).values()))


def test_the_kernel_audit_leaves_out_a_sticking_valve(kernel_path, tmp_path):
    """Under IDV 14 this episode's belief costs differ by 4e-5 between the models, from rounding alone."""
    tegva.build(tmp_path, "natural", first_seed=1009, episodes=2, replicates=1, workers=1, progress=False)
    report = tegva.check(tmp_path, kernel=kernel_path, sample=2)
    assert report.ok
    assert "1 sampled episodes left out" in repr(report)


def test_a_failure_exits_1_and_names_the_seed_decision_and_item(build, capsys):
    slot = valid_slot(build, RECEIPT, running=True)
    number = np.count_nonzero(group(build)["dec_episode_seed"][: slot.index[0]] == slot.seed)
    set_values(build, slot.index, retracted_at=seconds(slot.step, 500))
    with pytest.raises(SystemExit, match="1"):
        main(["check", str(build), "--sample", "0"])
    lines = capsys.readouterr().out.splitlines()
    (heading,) = [index for index, line in enumerate(lines) if line.startswith("FAILED  retractions")]
    assert lines[heading + 1].startswith(
        f"    seed {slot.seed}, decision {number}, step {slot.step}, item {slot.item}:"
    )


def test_a_flipped_bit(build):
    file = build / "dataset.zarr/train/y_J/c.0"
    file.write_bytes(file.read_bytes()[:-1] + bytes([file.read_bytes()[-1] ^ 1]))
    results = outcomes(build)
    assert failed(results) == {"checksums"}
    assert "train/y_J/c.0" in results["checksums"].failures[0].problem
    assert results["labels"].state == "skipped"


def test_a_chunk_that_cannot_be_decoded(build):
    (build / "dataset.zarr/train/payload/c.0.0.0").write_bytes(b"not Zstandard")
    reseal(build)
    assert "payload of train" in outcomes(build)["evidence"].failures[0].problem


def test_another_content_hash(build):
    reseal(build, content_hash="0" * 64)
    assert failed(outcomes(build)) == {"content_hash"}


def test_another_kernel(build):
    replan(build, kernel_sha256="0" * 64)
    assert failed(outcomes(build)) == {"kernel_hash"}


def with_last(column, value):
    def edit(table):
        values = pa.array([*table[column].to_pylist()[:-1], value], table[column].type)
        return table.set_column(table.column_names.index(column), column, values)

    return edit


@pytest.mark.parametrize(
    ("table", "edit"),
    [
        ("rollouts", lambda table: table[:-1]),
        ("wakeups", with_last("idle_propensity", 0.123)),
        ("candidates", with_last("y_J_belief", -1.0)),
        ("submissions", with_last("action", "no such action")),
        ("decisions", lambda table: table.append_column("index", table["step"])),
        ("decisions", lambda table: table.drop_columns("posterior")),
    ],
    ids=["last row dropped", "raw value", "label", "unknown name", "stray column", "dropped column"],
)
def test_a_table_that_disagrees(build, table, edit):
    edit_table(build, table, edit)
    assert failed(outcomes(build)) == {"tables"}


@pytest.mark.parametrize(
    ("source", "name", "column", "value", "caught_by"),
    [
        (1, "payload", 0, 1.5, "evidence"),
        (1, "payload", 0, np.nan, "payloads"),
        (1, "payload", 94, 1.0, "payloads"),
        (RECEIPT, "payload", len(v.PUBLISHED.tools) + v.Status.FAILED, 1.0, "payloads"),
        (1, "event_time", None, 1e6, "future_items"),
        (1, "event_start", None, 1e6, "future_items"),
    ],
)
def test_a_wrong_value_in_a_slot(build, source, name, column, value, caught_by):
    slot = valid_slot(build, source)
    set_values(build, slot.index if column is None else (*slot.index, column), **{name: value})
    assert slot.place in places(outcomes(build)[caught_by])


def test_an_item_of_no_such_episode(build):
    slot = valid_slot(build)
    set_values(build, slot.index, item_id=10**6)
    assert places(outcomes(build)["evidence"])[0] == (slot.seed, slot.step, 10**6)


def test_a_repeated_item(build):
    slot = valid_slot(build)
    row, position = slot.index
    set_values(build, (row, position + 1), **{name: group(build)[name][slot.index] for name in EMPTY_SLOT})
    assert "repeated" in outcomes(build)["evidence"].failures[0].problem


def test_a_missing_valid_item(build):
    slot = valid_slot(build)
    row, position = slot.index
    shortened = {name: np.delete(group(build)[name][row], position, axis=0) for name in EMPTY_SLOT}
    set_values(build, (row, slice(0, -1)), **shortened)
    set_values(build, (row, -1), **EMPTY_SLOT)
    results = outcomes(build)
    assert failed(results) == {"valid_items"}
    assert places(results["valid_items"]) == [slot.place]


@pytest.mark.parametrize(("delay", "message"), [(0, "at this decision"), (1, "after this"), (None, "no action")])
def test_a_receipt_of_an_own_later_or_unknown_action(build, delay, message):
    slot, tables = valid_slot(build, RECEIPT), read_part(build)
    submissions, item = tables["submissions"], tables["items"][pool_row(tables, slot)]
    owner = (submissions["seed"] == slot.seed) & (submissions["submission"] == item["submission"])
    if delay is None:
        tables["submissions"] = submissions[~owner]
    else:
        submissions["step"][owner] = slot.step + delay
    write_part(build, tables)
    assert any(message in failure.problem for failure in outcomes(build)["own_actions"].failures)


def test_a_back_dated_item(build):
    slot, tables = valid_slot(build, RECEIPT), read_part(build)
    tables["items"]["issued_step"][pool_row(tables, slot)] = slot.step + 3
    write_part(build, tables)
    assert outcomes(build)["future_items"].failures[0].item == slot.item


def test_a_candidate_that_no_evidence_suggests(build):
    tables = read_part(build)
    first = tables["candidates"][0].copy()
    for name in ("candidates", "rollouts"):
        rows = tables[name]
        chosen = (rows["seed"] == first["seed"]) & (rows["step"] == first["step"]) & (rows["action"] == first["action"])
        rows["action"][chosen] = v.ACTION_NAMES.index("recalibrate_sensor(purge_H_concentration)")
    write_part(build, tables)
    assert places(outcomes(build)["candidates"])[0] == (first["seed"], first["step"], None)


@pytest.mark.parametrize("fault", ["rollout", "weight"])
def test_a_lost_rollout_or_a_wrong_posterior(build, fault):
    tables = read_part(build)
    if fault == "rollout":
        row, tables["rollouts"] = tables["rollouts"][200], np.delete(tables["rollouts"], 200)
    else:
        row = tables["worlds"][-1]
        row["weight"] += 1e-6
    write_part(build, tables)
    assert places(outcomes(build)["rollouts"]) == [(row["seed"], row["step"], None)]


def test_every_label_and_decision_field_is_recomputed(build):
    names = [
        name for name, field in fields.arrays_of(v.PUBLISHED).items() if field.dims[0] in ("decision", "candidate")
    ]
    names = [name for name in names if name not in fields.EVIDENCE_ARRAYS]
    for name in names:
        array = group(build)[f"hidden/{name}" if fields.ARRAYS[name].role == "hidden" else name]
        value = array[-1]
        changed = {"b": lambda x: ~x, "i": lambda x: x + 1, "f": lambda x: np.nan_to_num(x) * (1 + 1e-6) + 1e-6}
        array.with_config({"write_empty_chunks": True})[-1] = changed[array.dtype.kind](value)
    reseal(build)
    assert outcomes(build)["labels"].failed == len(names)


def test_a_seed_in_two_splits(build):
    seed = int(group(build)["dec_episode_seed"][0])
    set_values(build, 0, "test", dec_episode_seed=seed)
    (failure,) = outcomes(build)["splits"].failures
    assert (failure.seed, failure.problem) == (seed, "it is in train and test, and its hash gives train")


@pytest.mark.parametrize("counts_disguised", [False, True])
def test_a_scaler_that_saw_the_test_split(build, counts_disguised):
    file = build / "dataset.zarr/zarr.json"
    root = json.loads(file.read_text())
    leaky = fit_scaler([read_part(build)["items"]]).to_json()
    if counts_disguised:
        for name, source in root["attributes"]["scaler"]["sources"].items():
            leaky["sources"][name]["count"] = source["count"]
    root["attributes"]["scaler"] = leaky
    file.write_text(json.dumps(root))
    reseal(build)
    assert failed(outcomes(build)) == {"scaler"}


def test_a_hidden_array_beside_the_inputs(build):
    shutil.copytree(build / "dataset.zarr/val/hidden/dec_kind", build / "dataset.zarr/val/dec_kind")
    (failure,) = outcomes(build)["hidden_fields"].failures
    assert failure.problem.endswith("dec_kind")


def test_a_reader_that_gives_hidden_fields_unasked(clean, monkeypatch):
    monkeypatch.setattr(tegva.Split, "_allows", lambda self, role: True)
    assert failed(outcomes(clean)) == {"hidden_fields"}


def test_replay_finds_a_summary_that_knows_the_future(build):
    slot, tables = valid_slot(build), read_part(build)
    items = tables["items"]
    later = items[(items["seed"] == slot.seed) & (items["source"] == 1)][-1]
    items["payload"][pool_row(tables, slot)] = later["payload"] * 1.001
    rebuild_from(build, tables)
    results = outcomes(build, sample=EPISODES)
    assert failed(results) == {"replay", "reproduction"}
    assert slot.place in places(results["replay"])


@pytest.mark.parametrize("has_parts", [True, False])
def test_a_sampled_episode_that_was_not_kept_is_read_again(build, monkeypatch, has_parts):
    if not has_parts:
        shutil.rmtree(build / "episodes")
    monkeypatch.setattr("tegva.pipeline.checks.running.KEPT_EPISODES", 1)
    result = outcomes(build, sample=2)["reproduction"]
    assert (result.state, result.examined) == ("passed", 2)


def test_a_replay_that_changes_nothing_proves_nothing(clean, monkeypatch):
    tables = read_part(clean)

    def unchanged(_, seed):
        items, decisions = (tables[name][tables[name]["seed"] == seed] for name in ("items", "decisions"))
        return ((step, items) for step in decisions["step"])

    monkeypatch.setattr(simulation, "replays_with_other_futures", unchanged)
    (failure,) = outcomes(clean, sample=2)["replay"].failures
    assert "same future" in failure.problem


def test_a_decision_that_the_replay_never_reaches(clean, monkeypatch):
    replays = simulation.replays_with_other_futures
    monkeypatch.setattr(simulation, "replays_with_other_futures", lambda *given: iter(list(replays(*given))[1:]))
    (failure,) = outcomes(clean, sample=1)["replay"].failures
    assert (failure.decision, failure.problem) == (0, "the replayed episode has no decision there")


def test_wrong_rollouts_fail_reproduction_and_the_audit_on_the_kernel(build, kernel_path):
    tables = read_part(build)
    tables["rollouts"]["lost_production_hours"] += 1e-5
    rebuild_from(build, tables)
    results = outcomes(build, sample=2, kernel=kernel_path)
    assert failed(results) == {"reproduction", "kernel_labels"}
    assert results["kernel_labels"].failures[0].decision == 0


def test_a_copy_without_parts_says_what_it_skipped_and_still_finds_faults(build):
    shutil.rmtree(build / "episodes")
    results = outcomes(build, sample=2)
    assert not failed(results)
    assert "episodes/" in results["own_actions"].note
    assert {results[name].state for name in ("labels", "replay", "reproduction")} == {"passed"}


def test_a_build_on_the_kernel_is_replayed_on_it(tmp_path, kernel_path):
    tegva.build(tmp_path, load_recipe("stress", QUICK), episodes=1, kernel=kernel_path, workers=1)
    assert "--kernel" in outcomes(tmp_path, sample=1)["replay"].note
    results = outcomes(tmp_path, sample=1, kernel=kernel_path)
    assert {results[name].state for name in ("kernel_hash", "replay", "reproduction")} == {"passed"}


def test_a_follow_up_file_runs_only_if_the_user_names_it(tmp_path):
    policy, mark, out = tmp_path / "idle.py", tmp_path / "ran", tmp_path / "out"
    policy.write_text(f"open({str(mark)!r}, 'w').close()\ndef idle(defender, plan):\n    pass\n", encoding="utf-8")
    options = ["--recipe", "stress", "--episodes", "1", "--workers", "1", "--set", f"follow_up={policy}:idle"]
    subprocess.run([sys.executable, "-m", "tegva", "build", out, *options], check=True)
    mark.unlink()
    partly = outcomes(out, sample=1)["reproduction"]
    assert (partly.state, mark.exists()) == ("passed", False) and "--follow-up" in partly.note
    wholly = outcomes(out, sample=1, follow_up=policy)["reproduction"]
    assert (wholly.state, mark.exists(), wholly.note) == ("passed", True, "")
    policy.write_text("def idle(defender, plan): return")
    with pytest.raises(InputError, match="hash differs"):
        check(out, follow_up=policy)


@pytest.mark.parametrize("fault", ["own_actions", "labels"])
def test_a_build_with_a_faulty_builder_writes_no_manifest(build, monkeypatch, fault):
    def keeps_own_actions(items, decisions):
        items = items.copy()
        items["submitted_step"] = -1
        return evidence.evidence_rows(items, decisions)

    def forgets_the_twin(tables, recipe, label_arrays=jobs.label_arrays):
        labels = label_arrays(tables, recipe)
        return labels | {"y_J_belief": labels["y_J"]}

    patch = ("evidence_rows", keeps_own_actions) if fault == "own_actions" else ("label_arrays", forgets_the_twin)
    monkeypatch.setattr(jobs, *patch)
    (build / "manifest.json").unlink()
    with pytest.raises(TegvaError, match=f"{fault}: seed 5000"):
        tegva.build(build, workers=1, progress=False)
    assert not (build / "manifest.json").exists()


def test_bad_requests_are_refused(clean, tmp_path):
    for path, options, message in [
        (tmp_path / "nothing", {}, "holds no build"),
        (clean, {"sample": -1}, "0 or more"),
        (clean, {"follow_up": "mine.py"}, "Leave out --follow-up"),
    ]:
        with pytest.raises(InputError, match=message):
            check(path, **options)
