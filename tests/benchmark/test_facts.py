"""Stored policies, rules and models read facts by name or by position, so each reader must keep its layout."""

import hashlib
import shutil
from pathlib import Path

import numpy as np

import tegva
from tegva.behaviour.logs.from_build import read_steps
from tegva.benchmark.sample import Sample
from tegva.vocabulary import PUBLISHED
from tegva.world.flat_observation import flat_columns


def digest(values):
    return hashlib.sha256(np.ascontiguousarray(values).tobytes()).hexdigest()[:12]


def test_each_reader_gives_what_release_d226fb8_gave(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "fixtures" / "stored-by-d226fb8.zip", tmp_path)
    data = tegva.open(tmp_path / "build")
    found = {
        "flat names": digest(flat_columns(PUBLISHED)[0]),
        "flat names with attacks": digest(flat_columns(data.vocabulary)[0]),
        "features": digest(np.nan_to_num(Sample(data, "all").features.dense(), nan=-1)),
        "context flags": digest(read_steps(data).context),
    }
    assert found == {
        "flat names": "9e745c248d66",
        "flat names with attacks": "2720ad86ae67",
        "features": "b08192eca3d1",
        "context flags": "71a199196c41",
    }
