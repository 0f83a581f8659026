"""The Minari export, as Minari's own tools see it."""

import json
from dataclasses import asdict

import pytest

import tegva
from tegva.errors import InputError

minari = pytest.importorskip("minari")
IDS = [f"tegva/{split}-v0" for split in ("test", "train", "val")]


@pytest.fixture(scope="module")
def exported(played_build, tmp_path_factory):
    folder = tmp_path_factory.mktemp("minari")
    tegva.export(played_build, folder, "minari", authors=["A lab"])
    return folder


@pytest.fixture(autouse=True)
def datasets_path(exported, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(exported))


def test_minari_lists_and_shows_the_datasets_and_their_namespace():
    from minari.cli import app
    from minari.namespace import get_namespace_metadata
    from typer.testing import CliRunner

    listing = CliRunner().invoke(app, ["list", "local"], catch_exceptions=False).output
    assert all(name in listing for name in IDS)
    assert "Total Steps" in CliRunner().invoke(app, ["show", IDS[0]], catch_exceptions=False).output
    assert "Tennessee Eastman" in get_namespace_metadata("tegva")["description"]


@pytest.mark.filterwarnings("ignore::UserWarning:minari")  # Minari asks for an email address and a link to the code
def test_the_metadata_are_those_that_minari_itself_stores(tmp_path, monkeypatch):
    from minari.data_collector import EpisodeBuffer
    from minari.data_collector.callbacks import EpisodeMetadataCallback

    ours = minari.load_dataset("tegva/train-v0")
    about = list(ours.storage.get_episode_metadata(range(len(ours))))
    for episode, stored in zip(ours, about, strict=True):
        assert EpisodeMetadataCallback()({"rewards": episode.rewards}).items() <= stored.items()

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    first = EpisodeBuffer(**asdict(ours[0]), seed=about[0]["seed"])
    rewritten = minari.create_dataset_from_buffers("own-v0", [first], ours.recover_environment(), data_format="hdf5")
    assert next(iter(rewritten.storage.get_episode_metadata([0]))).keys() <= about[0].keys()
    theirs, own = (json.loads((each.storage.data_path / "metadata.json").read_bytes()) for each in (rewritten, ours))
    assert theirs.keys() <= own.keys()
    assert own["dataset_size"] == pytest.approx(ours.storage.get_size(), abs=0.11)


def test_its_rewards_count_as_test_labels(played_build, exported):
    with pytest.raises(InputError, match=r"in tegva/test-v0/data/main_data\.hdf5\. "):
        tegva.export(played_build, exported, "splits", withhold_test_labels=True)
