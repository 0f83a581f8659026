import math

import numpy as np
import pytest

from tegva import vocabulary as v
from tegva.dataset.action_features import action_features, actions_of
from tegva.dataset.split_rule import split_codes, split_of
from tegva.dataset.stored_vocabulary import published_vocabulary
from tegva.recipe import load_recipe
from tegva.vocabulary import PUBLISHED


@pytest.mark.parametrize(("first", "counts"), [(1000, [600, 200, 200]), (500000, [599, 201, 200])])
def test_the_published_seeds_split_as_published(first, counts):
    assert np.bincount(split_codes(np.arange(first, first + 1000))).tolist() == counts


def test_seeds_whose_product_overflows_follow_the_rule():
    for seed in [0, *np.random.default_rng(0).integers(2**33, 2**40, 200).tolist()]:
        u = seed * 2654435761 % 2**32 / 2**32
        assert split_of(seed) == ("train" if u < 0.6 else "val" if u < 0.8 else "test")


def test_payload_widths_are_as_published():
    assert PUBLISHED.payload_dim == (
        20,
        25,
        25,
        25,
        15,
        95,
        4,
        5,
        5,
        5,
        3,
        19,
        12,
        15,
        15,
        15,
        9,
        57,
        50,
        13,
        13,
        5,
        79,
    )


def durations(median, spread):
    return {82: math.log1p(median), 83: math.log1p(median * math.exp(1.2816 * spread))}


@pytest.mark.parametrize(
    ("action", "columns"),
    [
        ("trace_link(sensor:reactor)", {0: 1, 11: 1, 15: 1, 21: 1, **durations(120, 0.4), 84: 0.05, 86: 1}),
        ("recalibrate_sensor(feed_A_flow)", {6: 1, 12: 1, 17: 1, 37: 1, **durations(3600, 0.5), 84: 0.5, 89: 1}),
        ("set_production(0.9)", {8: 1, 12: 1, 18: 1, 78: 1, 80: 0.5, **durations(30, 0.3), 84: 0.05, 88: 1}),
        ("monitor(900)", {9: 1, 13: 1, 18: 1, 78: 1, 81: 1, **durations(1, 0.3), 85: 1}),
        ("escalate(incident:1)", {10: 1, 14: 1, 19: 1, 79: 1, **durations(900, 0.5), 84: 1, 86: 1}),
    ],
)
def test_action_columns_are_as_published(action, columns):
    row = action_features(load_recipe())[v.ACTION_NAMES.index(action)]
    assert len(row) == len(PUBLISHED.action_columns) == 90
    assert {index: row[index] for index in np.flatnonzero(row)} == pytest.approx(columns)


def test_features_name_their_action_and_follow_the_recipe():
    features = action_features(load_recipe("natural", {"tools.trace_link.median": 60}))
    assert actions_of(features, PUBLISHED).tolist() == list(range(109))
    assert features[0, 82] == pytest.approx(math.log(61))


def test_the_vocabulary_locates_each_block():
    vocab = published_vocabulary(load_recipe())
    assert list(vocab["action_blocks"].values()) == [[0, 11], [11, 15], [15, 20], [20, 80], [85, 90]]
    assert {
        source: [(block["key"], block["offset"], len(block["ids"])) for block in blocks]
        for source, blocks in vocab["subject_blocks"].items()
    } == {
        "alert": [("subject", 3, 6), ("measurement", 9, 41)],
        "link_health": [("subject", 2, 11)],
        "trace_link": [("subject", 2, 11)],
        "receipt": [("subject", 19, 60)],
    }
    assert vocab["payload_scaled"]["window:recycle"] == [True, True, True, True, False] * 3
    assert np.flatnonzero(vocab["payload_scaled"]["alert"]).tolist() == [2]
    assert vocab["source_group"] == [*range(6)] * 3 + [None] * 5
