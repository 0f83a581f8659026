import numpy as np
import pytest

from tegva import vocabulary as v
from tegva.benchmark import SUMMARY_COLUMNS
from tegva.benchmark.features.matrix import Features
from tegva.benchmark.rules.threshold import HeldGroups
from tegva.dataset.menus import Menus

TRACE, SWITCH, REPAIR = (f"{tool}(sensor:reactor)" for tool in ("trace_link", "switch_to_backup", "repair_link"))
REPLACE, WAIT, PLAYBOOK = "replace_io_module(source:reactor)", "monitor(300)", "escalate(incident:1)"
OTHERS = ["trace_link(sensor:feeds)", "repair_link(actuator:reactor)", "replace_io_module(source:feeds)"]


def choice(p_link, stale=3, receipts=(), without=()):
    offered = {TRACE, SWITCH, REPAIR, REPLACE, WAIT, PLAYBOOK, *OTHERS} - set(without)
    names = [name for name in v.ACTION_NAMES if name in offered]
    summary = np.zeros((len(names), len(SUMMARY_COLUMNS)))
    summary[:, SUMMARY_COLUMNS.index("stale_alerts@reactor")] = stale
    summary[:, SUMMARY_COLUMNS.index("stale_share@reactor")] = stale / 5
    summary[:, SUMMARY_COLUMNS.index("latest_status@target")] = [dict(receipts).get(name, np.nan) for name in names]
    actions = np.array([v.ACTION_NAMES.index(name) for name in names])
    groups = HeldGroups(Menus(np.zeros(len(names), int)), actions, Features.plain(summary), np.array(names) != PLAYBOOK)
    return names[groups.costs(np.array([p_link]), 0.8).argmin()]


@pytest.mark.parametrize(
    ("situation", "expected"),
    [
        ({"p_link": 0.5}, TRACE),
        ({"p_link": 0.5, "stale": 2}, PLAYBOOK),
        ({"p_link": np.nan}, PLAYBOOK),
        ({"p_link": 0.5, "receipts": {TRACE: v.Status.RUNNING}}, WAIT),
        ({"p_link": 0.3, "without": [TRACE]}, REPLACE),
        ({"p_link": 0.1, "receipts": {TRACE: v.Status.SUCCEEDED}}, REPLACE),
        ({"p_link": 0.1, "receipts": {REPLACE: v.Status.RUNNING}}, WAIT),
        ({"p_link": 0.1, "receipts": {REPLACE: v.Status.REJECTED}}, REPLACE),
        ({"p_link": 0.8}, SWITCH),
        ({"p_link": 0.9, "without": [SWITCH]}, REPAIR),
        ({"p_link": 0.9, "receipts": {SWITCH: v.Status.RUNNING}}, REPAIR),
    ],
)
def test_what_the_rule_does(situation, expected):
    assert choice(**situation) == expected
