import numpy as np
import pytest

import tegva
from tegva.dataset.fields import ARRAYS
from tegva.dataset.reading import batches as batches_module


@pytest.mark.parametrize(
    ("size", "shuffle", "keeps_labels"),
    [(7, True, True), (32, True, False), (50, False, True), (1000, True, True), (50, False, False)],
)
def test_an_epoch_gives_each_decision_once_with_its_own_rows(random_build, monkeypatch, size, shuffle, keeps_labels):
    if not keeps_labels:
        monkeypatch.setattr(batches_module, "_KEPT_CANDIDATES", 0)
    monkeypatch.setattr(batches_module, "_WINDOW_ROWS", 30)
    train = tegva.open(random_build).train
    whole, batches = train.arrays(), list(train.batches(size, shuffle=shuffle))
    order = np.concatenate([batch["row"] for batch in batches]).tolist()
    assert sorted(order) == list(range(len(train)))
    assert (order != sorted(order)) == shuffle
    assert sum(len(batch["row"]) != size for batch in batches) <= 1
    for batch in batches:
        rows = batch["row"]
        candidates = np.concatenate([np.flatnonzero(whole["cand_decision"] == row) for row in rows])
        for name in whole.keys() - {"payload_dim", "cand_decision"}:
            if "slot" in ARRAYS[name].dims:
                mask, expected = batch["present"], whole[name][rows][whole["present"][rows]]
            elif "candidate" in ARRAYS[name].dims:
                mask, expected = batch["cand_mask"], whole[name][candidates]
            else:
                mask, expected = np.ones(len(rows), bool), whole[name][rows]
            np.testing.assert_array_equal(batch[name][mask], expected, name, strict=True)
            assert not batch[name][~mask].any()
            assert mask[..., -1].any()


def test_the_seed_decides_the_order(npz_folder):
    train = tegva.open(npz_folder).train
    first, again, other = (train.batches(16, shuffle=True, seed=seed, names=["y_J"])[0] for seed in (0, 0, 1))
    assert first.keys() == {"row", "cand_mask", "y_J"}
    assert first["row"].tolist() == again["row"].tolist() != other["row"].tolist()


@pytest.mark.parametrize("start", [None, pytest.param("spawn", marks=pytest.mark.long)])
def test_a_data_loader_with_workers_gives_the_same_epoch(random_build, start):
    torch = pytest.importorskip("torch")
    batches = tegva.open(random_build).relabel(costs={"trip": 50}).train.batches(16, shuffle=True)
    loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2, multiprocessing_context=start)
    for loaded, expected in zip(list(loader), batches, strict=True):
        np.testing.assert_equal({name: tensor.numpy() for name, tensor in loaded.items()}, expected)
