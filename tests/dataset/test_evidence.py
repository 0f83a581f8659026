"""Evidence rows against the selection rules, written out one item at a time."""

import numpy as np
import pytest

import tegva
from tegva import vocabulary as v
from tegva.dataset import schema
from tegva.dataset.evidence import evidence_row, evidence_rows, exclusion_counts
from tegva.dataset.schema import is_valid
from tegva.recipe import load_recipe
from tegva.store.parts import select_seeds
from tegva.vocabulary.clock import seconds
from tests.dataset.random_tables import RECEIPT, random_tables, table


def plain_row(pool, step):
    """The numbers of the row's items, in slot order."""
    now = seconds(step)
    items = [dict(zip(pool.dtype.names, item, strict=True)) for item in pool.tolist()]
    for item in items:
        item["valid"] = item["arrival_time"] <= now < min(item["valid_until"], item["retracted_at"])
    items = [i for i in items if i["arrival_time"] <= now + 120 and (i["event_time"] >= now - 1800 or i["valid"])]
    items = [i for i in items if i["submitted_step"] < step and not (i["valid"] and i["issued_step"] > step)]
    if sum(item["valid"] for item in items) >= 256:
        items = [item for item in items if item["valid"]]
    ranks = dict.fromkeys(range(len(v.SOURCES)), 0)
    for item in sorted(items, key=lambda i: (i["arrival_time"], i["event_time"], i["item"]), reverse=True):
        ranks[item["source"]] = item["rank"] = ranks[item["source"]] + 1
    taken = sorted(items, key=lambda i: (not i["valid"], i["rank"], -i["arrival_time"], -i["item"]))[:256]
    return [item["item"] for item in sorted(taken, key=lambda i: (i["arrival_time"], i["item"]))]


@pytest.mark.parametrize("pool_size", [0, 100, 600, 1500], ids=["none", "few", "too many", "too many valid"])
def test_rows_follow_the_selection_rules(pool_size):
    tables = random_tables(load_recipe("natural", {"episodes": 6}), pool_size)
    rows = evidence_rows(tables["items"], tables["decisions"])
    for row, decision in enumerate(tables["decisions"]):
        pool = tables["items"][tables["items"]["seed"] == decision["seed"]]
        expected = plain_row(pool, decision["step"])
        assert rows["item_id"][row].tolist() == expected + [-1] * (256 - len(expected))
        items, present = pool[np.searchsorted(pool["item"], expected)], rows["present"][row]
        for name in ("source", "event_start", "event_time", "arrival_time", "valid_until", "payload"):
            np.testing.assert_array_equal(rows[name][row, present], items[name])
        retracted = np.where(items["retracted_at"] > seconds(decision["step"]), np.inf, items["retracted_at"])
        np.testing.assert_array_equal(rows["retracted_at"][row, present], retracted)
    assert rows["present"].all() == (pool_size >= 600)
    assert is_valid(rows, seconds(tables["decisions"]["step"])[:, None]).all(axis=1).any() == (pool_size == 1500)


def test_an_empty_slot_is_as_published():
    row = evidence_row(np.zeros(0, schema.ITEMS), 3000)
    times = [row[name][0] for name in ("event_start", "event_time", "arrival_time", "valid_until", "retracted_at")]
    np.testing.assert_array_equal(times, [np.nan, np.nan, np.inf, -np.inf, -np.inf])
    assert (row["item_id"] == -1).all()
    assert not any(row[name].any() for name in ("present", "source", "kind", "payload"))


def test_validity_begins_at_arrival_and_ends_at_expiry_or_retraction():
    items = table(
        schema.ITEMS, 4, arrival_time=[10, 11, 0, 0], valid_until=[20, 20, 10, 20], retracted_at=[11, 30, 30, 10]
    )
    assert is_valid(items, 10).tolist() == [True, False, False, False]


def test_exclusions_are_counted_over_the_whole_pool():
    trace = v.SOURCES.index("trace_link")
    items = table(
        schema.ITEMS,
        7,
        seed=[1] * 6 + [2],
        source=[0, RECEIPT, RECEIPT, RECEIPT, trace, trace, RECEIPT],
        submitted_step=[-1, 5, 10, 10, 10, 20, 10],
    )
    decisions = table(schema.DECISIONS, 2, seed=1, step=[10, 20])
    assert exclusion_counts(items, decisions).tolist() == [[2, 1, 1], [0, 1, 0]]


def test_a_live_row_is_the_row_that_the_reader_gives(random_build, raw):
    split = tegva.open(random_build, scaled=False).val
    arrays = split.arrays(rows=slice(0, 20))
    for row, (seed, step) in enumerate(zip(arrays["dec_episode_seed"], arrays["dec_step"], strict=True)):
        for name, values in evidence_row(select_seeds(raw, range(seed, seed + 1))["items"], step).items():
            np.testing.assert_array_equal(values, arrays[name][row], name)


@pytest.mark.parametrize("pool_size", [600, 1500])
def test_the_valid_part_of_a_row_does_not_depend_on_the_future(pool_size):
    tables = random_tables(load_recipe("natural", {"episodes": 1}), pool_size)
    decision, items = tables["decisions"][:1], tables["items"]
    now = seconds(decision["step"][0])
    full, past = (evidence_rows(pool, decision) for pool in (items, items[items["arrival_time"] <= now]))
    assert full["item_id"][is_valid(full, now)].tolist() == past["item_id"][is_valid(past, now)].tolist()
