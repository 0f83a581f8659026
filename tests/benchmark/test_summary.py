import math
from dataclasses import replace

import numpy as np
import pytest

import tegva
from tegva import vocabulary as v
from tegva.benchmark import SUMMARY_COLUMNS, Decisions
from tegva.benchmark.sample import Sample
from tegva.errors import InputError
from tegva.vocabulary import GROUP_MEASUREMENTS, PUBLISHED

NAN = math.nan


def readable_items(arrays):
    """One row's slots as dicts: payload values by column name, and each one-hot as a string."""
    items = []
    for slot in np.flatnonzero(arrays["present"][0]):
        source = arrays["source"][0, slot]
        item = {"source": v.SOURCES[source], "time": arrays["event_time"][0, slot]}
        for column, value in zip(PUBLISHED.payload_columns[source], arrays["payload"][0, slot].tolist(), strict=False):
            key, one_hot, name = column.partition("=")
            if not one_hot or value:
                item[key] = name if one_hot else value
        items.append(item)
    return items


def plain_summary(items, now, action):
    """The definition, item by item."""

    def those(source, **wanted):
        return [item for item in items if item["source"] == source and wanted.items() <= item.items()]

    def latest(found, read):
        return read(max(found, key=lambda item: item["time"])) if found else NAN

    def of_group(group):
        channels, subject = GROUP_MEASUREMENTS[v.GROUPS.index(group)], f"source:{group}"
        stale = those("alert", subject=subject, stale=1)
        return [
            len(stale),
            len(those("alert", subject=subject, deviation=1)),
            len({item["measurement"] for item in stale}) / len(channels),
            max((item["score"] for item in those("alert", subject=subject)), default=NAN),
            latest(
                those(f"field_check:{group}"), lambda i: max(abs(i[f"{m}:published_minus_field"]) for m in channels)
            ),
            latest(those(f"window:{group}"), lambda i: np.mean([i[f"{m}:frac_unchanged"] for m in channels])),
        ]

    def of_link(link):
        reports, traces = those("link_health", subject=link), those("trace_link", subject=link)
        return [
            len(reports),
            len(those("link_health", subject=link, loss=1)),
            latest(reports, lambda item: item["loss"]),
            latest(reports, lambda item: item["backup"]),
            latest(traces, lambda item: item["healthy"]),
            latest(traces, lambda item: item["backup"]),
        ]

    ages = [now - item["time"] for item in those("alert")]
    cause = latest(those("operator_report"), lambda item: item["cause"])
    target = v.TARGETS[action.target]
    measured = [name for name, channels in zip(v.GROUPS, GROUP_MEASUREMENTS, strict=True) if target in channels]
    group = next(iter(measured), target.partition(":")[2])
    link = target if target in v.LINKS else f"sensor:{group}"
    return [
        *(len(items), len(ages), max(ages, default=NAN), min(ages, default=NAN), cause in v.PUBLISHED.causes),
        *(cause == name for name in v.PUBLISHED.causes),
        *np.transpose([of_group(name) for name in v.GROUPS]).ravel(),
        *np.transpose([of_link(name) for name in v.LINKS]).ravel(),
        *(len(those("receipt", tool=tool)) for tool in v.PUBLISHED.tools),
        *(
            latest(those("receipt", tool=tool), lambda item: item["status"] == "succeeded")
            for tool in v.PUBLISHED.tools
        ),
        *(of_group(group) + of_link(link) if group in v.GROUPS else [NAN] * 12),
        *(len(those("alert", measurement=target, **{kind: 1})) if measured else NAN for kind in ("stale", "deviation")),
        len(those("receipt", subject=target)),
        bool(those("receipt", subject=target, status="running")),
        latest(
            those("receipt", subject=target, tool=v.TOOLS[action.tool]),
            lambda item: v.RECEIPT_STATUSES.index(item["status"]),
        ),
    ]


@pytest.mark.parametrize("build", ["random_build", "stress_build"])
def test_the_summary_follows_its_definition(build, request):
    path = request.getfixturevalue(build)
    split, sample = tegva.open(path).train, Sample(path, "train")
    expected = []
    for row in range(min(60, len(split))):
        arrays = split.arrays(rows=slice(row, row + 1))
        items = readable_items(arrays)
        expected += [plain_summary(items, arrays["decision_time"][0], v.ACTIONS[a]) for a in arrays["cand_action"]]
    assert len(set(SUMMARY_COLUMNS)) == 151
    np.testing.assert_allclose(sample.summary[: len(expected)], expected, rtol=1e-5)
    if build == "random_build":
        assert not np.array(SUMMARY_COLUMNS)[np.isnan(expected).all(axis=0)].tolist(), "never tested"


def test_every_way_in_gives_the_same_summary(random_build):
    data, expected = tegva.open(random_build), Sample(random_build, "val").summary
    for options, scaled_by in [({}, data.scaler), ({"scaled": False, "look_ahead": True}, None)]:
        (batch,) = data.reopen(**options).val.batches(1000)
        np.testing.assert_array_equal(Decisions.from_batch(batch, scaled_by).summary(data.scaler), expected)


def test_payloads_scaled_for_another_set_are_refused(random_build, stress_build):
    data = tegva.open(random_build)
    with pytest.raises(InputError, match="another set"):
        Decisions.from_batch(data.val.batches()[0], data.scaler).summary(tegva.open(stress_build).scaler)


def test_malformed_items_are_refused(random_build):
    data = tegva.open(random_build, scaled=False)
    decisions = Decisions.from_batch(data.val.batches(2)[0])
    items = decisions.items
    for wrong in ({"decision": items.decision + 1}, {"source": items.source + 99}, {"payload": items.payload[:1]}):
        with pytest.raises(IndexError):
            replace(decisions, items=items._replace(**wrong)).summary(data.scaler)
    with pytest.raises(InputError, match="95 columns"):
        replace(decisions, items=items._replace(payload=items.payload[:, :9])).summary(data.scaler)


def test_a_decision_without_evidence(random_build):
    data = tegva.open(random_build, scaled=False)
    batch = data.val.batches(2)[0]
    batch["present"][:] = False
    expected = [plain_summary([], 0, v.ACTIONS[action]) for action in batch["cand_action"][batch["cand_mask"]]]
    np.testing.assert_array_equal(Decisions.from_batch(batch).summary(data.scaler), expected)
