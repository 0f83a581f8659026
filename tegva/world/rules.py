"""A recipe in the form that compiled code reads, and the registry of actions as tables."""

import numpy as np

from tegva import clock
from tegva.jit import inlined
from tegva.jit.blocks import record
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER
from tegva.recipe import Recipe
from tegva.vocabulary import ACTIONS, CHANNEL_GROUP, GROUP_CHANNELS, GROUPS, TARGETS, TOOL_FAMILY, TOOLS, Family

seconds = inlined(clock.seconds)
steps_covering = inlined(clock.steps_covering)

ACTION_TOOL = np.array([action.tool for action in ACTIONS])
ACTION_TARGET = np.array([action.target for action in ACTIONS])
ACTION_ARGUMENT = np.array([action.argument for action in ACTIONS])
ACTION_RESPONDS = np.array([TOOL_FAMILY[action.tool] == Family.RESPOND for action in ACTIONS])
# The first action with each tool and target, or -1.
ACTION_FOR = np.full((len(TOOLS), len(TARGETS)), -1)
for _index, _action in reversed(list(enumerate(ACTIONS))):
    ACTION_FOR[_action.tool, _action.target] = _index
ACTION_PAIR = ACTION_FOR[ACTION_TOOL, ACTION_TARGET]

CHANNEL_BIT = 1 << np.arange(CHANNELS)
GROUP_OF_CHANNEL = np.array(CHANNEL_GROUP)
GROUP_SIZE = np.array([len(channels) for channels in GROUP_CHANNELS])
GROUP_CHANNEL_BITS = np.array([sum(1 << channel for channel in channels) for channels in GROUP_CHANNELS])

RULES = record(
    summary_delay=("f8", (len(GROUPS),)),
    summary_lifetime=("f8", (len(GROUPS),)),
    summary_spread="f8",
    outage_probability="f8",
    outage_windows="f8",
    report_when_down="f8",
    report_when_up="f8",
    report_delay="f8",
    report_spread="f8",
    report_lifetime="f8",
    alert_delay="f8",
    alert_lifetime="f8",
    repeat_windows="f8",
    stale_windows=("f8", (CHANNELS,)),
    deviation_score="f8",
    deviation_windows="f8",
    tool_median=("f8", (len(TOOLS),)),
    tool_spread=("f8", (len(TOOLS),)),
    tool_units=("f8", (len(TOOLS),)),
    trace_accuracy="f8",
    operator_accuracy="f8",
    trace_lifetime="f8",
    historian_lifetime="f8",
    field_check_lifetime="f8",
    operator_lifetime="f8",
    receipt_lifetime="f8",
    latency="f8",
    reminder="f8",
    tick="f8",
    # The addresses of compiled functions.
    model="i8",
    follow_up="i8",
    write_ahead="i8",
    advance_lanes="i8",
)


def rules_of(recipe: Recipe, addresses: dict[str, int]) -> np.ndarray:
    summaries, detectors = recipe.summaries, recipe.detectors
    stale_windows = np.full(CHANNELS, detectors.stale_windows)
    stale_windows[FIRST_GAS_ANALYSER:] = detectors.stale_windows_gas
    stale_windows[FIRST_PRODUCT_ANALYSER:] = detectors.stale_windows_product
    values = {
        "summary_delay": [summaries.delay[group] for group in GROUPS],
        "summary_lifetime": [summaries.lifetime[group] for group in GROUPS],
        "summary_spread": summaries.spread,
        "alert_delay": detectors.delay,
        "alert_lifetime": detectors.lifetime,
        **{f"report_{name}": value for name, value in recipe.link_reports},
        **{
            f"tool_{name}": [getattr(recipe.tools[tool], name) for tool in TOOLS]
            for name in ("median", "spread", "units")
        },
        **summaries.model_dump(include={"outage_probability", "outage_windows"}),
        **detectors.model_dump(include={"repeat_windows", "deviation_score", "deviation_windows"}),
        "stale_windows": stale_windows,
        **recipe.results.model_dump(),
        **recipe.executor.model_dump(include={"latency", "reminder", "tick"}),
        **addresses,
    }
    return np.array([tuple(values[name] for name in RULES.names or ())], RULES)
