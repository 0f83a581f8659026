"""Check that the splits are kept apart from each other, and the hidden fields from the inputs."""

import json
from collections import defaultdict

import numpy as np

from tegva.dataset.fields import ARRAYS
from tegva.dataset.files.zarr_chunks import COORDINATES, ROOT_METADATA, STORE
from tegva.dataset.reading.reader import open_dataset
from tegva.pipeline.checks.findings import Failure, Findings
from tegva.pipeline.checks.stored import SPLITS, Stored, split_by_hash

# Listed here again, so that a wrong role in the field dictionary is noticed.
HIDDEN_ARRAYS = {
    *("dec_onset", "dec_kind", "dec_oracle_tts", "dec_family", "dec_posterior", "dec_twin_ok", "dec_belief_fallback")
}
HIDDEN_COLUMNS = {
    "episodes": {"background", "cause", "target", "sensor_fault", "magnitude", "disturbance", "onset", "ambiguous"}
    | {"last_step", "trip_reason", "repaired_step"}
    | {"cover", "attack", "attacked_link", "forced_valve", "forced_value", "returns", "secured_step"},
    "decisions": {"onset_applied", "deadline_steps", "trace_separates_worlds", "posterior"},
}


def check_splits(findings: Findings, seeds_by_split: dict[str, set[int]]) -> None:
    """Check that each seed is only in the split of its hash. `seeds_by_split` has the seeds found in each."""
    homes = defaultdict(list)
    for split, seeds in seeds_by_split.items():
        for seed in seeds:
            homes[seed].append(split)
    findings.count("splits", len(homes))
    for seed, splits in sorted(homes.items()):
        if splits != [split_by_hash(seed)]:
            problem = f"it is in {' and '.join(splits)}, and its hash gives {split_by_hash(seed)}"
            findings.fail("splits", Failure(problem, seed))


def check_hidden_fields(findings: Findings, stored: Stored) -> None:
    """Check that no hidden field lies among the stored inputs, or is given by the reader by default."""
    for place, name, allowed in (*_stored_arrays(stored), *_given_by_the_reader(stored)):
        findings.count("hidden_fields", 1)
        if not allowed:
            findings.fail("hidden_fields", Failure(f"{place} {name}"))


def _stored_arrays(stored: Stored) -> list[tuple[str, str, bool]]:
    """Return (place, name, allowed) for each array that a Zarr reader finds, listed in the manifest or not."""
    root = json.loads(stored.manifest.read_file(stored.storage, ROOT_METADATA))
    files = [name.removeprefix(f"{STORE}/") for name in stored.storage.sizes(STORE) if name.endswith("/zarr.json")]
    paths = {*root["consolidated_metadata"]["metadata"], *(name.removesuffix("/zarr.json") for name in files)}
    inputs = {*ARRAYS, *COORDINATES, "hidden"} - HIDDEN_ARRAYS
    return [
        (f"{STORE}/{split} holds, outside its hidden group,", name, name in inputs)
        for split, _, name in sorted(path.partition("/") for path in paths)
        if split in SPLITS and name and not name.startswith("hidden/")
    ]


def _is_label(array: str) -> bool:
    return array.startswith("y_") or array == "dec_replicates"  # the pilot's rollouts decide it


def _given_by_the_reader(stored: Stored) -> list[tuple[str, str, bool]]:
    """Return (place, name, allowed) for each array and column that `tegva.open` gives by default."""
    given = []
    for name, split in open_dataset(stored.storage).items():
        place = f"by default, the reader's {name} split gives"
        arrays = split.arrays(rows=slice(0, 64))
        given += [
            (place, array, array not in HIDDEN_ARRAYS and not (name == "test" and _is_label(array))) for array in arrays
        ]
        late = arrays["arrival_time"][arrays["present"]] > np.repeat(arrays["decision_time"], arrays["present"].sum(1))
        given.append((place, "items that have not arrived", not late.any()))
        for table, hidden in HIDDEN_COLUMNS.items():
            columns = next(split.table_blocks(table)).column_names
            given += [(place, f"{table}.{column}", column not in hidden) for column in columns]
    return given
