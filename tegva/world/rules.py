"""A recipe in the form that compiled code reads, and the rows of tools and causes as tables."""

from typing import Any

import numpy as np

from tegva import vocabulary as v
from tegva.dataset import schema
from tegva.dataset.lookups import ACTION_FAMILY, ACTION_TARGET, ACTION_TOOL
from tegva.jit import inlined
from tegva.jit.blocks import record
from tegva.plant.dynamics import INTEGRATOR
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER
from tegva.recipe import Recipe
from tegva.vocabulary import clock

seconds = inlined(clock.seconds)
steps_covering = inlined(clock.steps_covering)
is_valid = inlined(schema.is_valid)

ACTION_ARGUMENT = np.array([action.argument for action in v.ACTIONS])
ACTION_RESPONDS = np.equal(ACTION_FAMILY, v.Family.RESPOND)
ACTION_NEEDS = np.array([row.needs for row in v.TOOL_ROWS])[ACTION_TOOL]
ACTION_EFFECT = np.array([row.effect for row in v.TOOL_ROWS])[ACTION_TOOL]
ACTION_RESULT = np.array([row.result for row in v.TOOL_ROWS])[ACTION_TOOL]
# The first action with each tool and target, or -1.
ACTION_FOR = np.full((len(v.TOOLS), len(v.TARGETS)), -1)
for _index, _action in reversed(list(enumerate(v.ACTIONS))):
    ACTION_FOR[_action.tool, _action.target] = _index
ACTION_PAIR = ACTION_FOR[ACTION_TOOL, ACTION_TARGET]

_RESULT_KINDS = {
    v.Result.READINGS: v.Kind.HISTORIAN,
    v.Result.FIELD_CHECK: v.Kind.FIELD_CHECK,
    v.Result.DIAGNOSIS: v.Kind.OPERATOR_REPORT,
    v.Result.NONE: -1,
}
# By tool: the kind of evidence that it brings, and its place among those that give verdicts; or -1.
RESULT_KIND = np.array(
    [v.KINDS.index(row.name) if row.name in v.VERDICT_TOOLS else _RESULT_KINDS[row.result] for row in v.TOOL_ROWS]
)
VERDICT_SLOT = np.array([v.VERDICT_TOOLS.index(name) if name in v.VERDICT_TOOLS else -1 for name in v.TOOLS])

CAUSE_FAULT = np.array([row.fault for row in v.CAUSE_ROWS])
REPORTS_LOSS = np.array([row.reports_loss for row in v.CAUSE_ROWS])
# By cause and tool.
CURED_BY = np.array([[tool in row.cured_by for tool in v.TOOLS] for row in v.CAUSE_ROWS])
FOUND_BY = np.array([[tool in row.found_by for tool in v.TOOLS] for row in v.CAUSE_ROWS])

FINDS_ATTACKER = np.array([row.finds_attacker for row in v.TOOL_ROWS])

CHANNEL_BIT = 1 << np.arange(CHANNELS)
GROUP_OF_CHANNEL = np.array(v.CHANNEL_GROUP)
GROUP_SIZE = np.array([len(channels) for channels in v.GROUP_CHANNELS])
GROUP_CHANNEL_BITS = np.array([sum(1 << channel for channel in channels) for channels in v.GROUP_CHANNELS])

# Where a source's payload marks an item's codes: the column for the code 0, or UNMARKED.
ONE_HOTS = record(subject="i8", detail="i8", finding="i8")
UNMARKED = v.PAYLOAD_WIDTH

# A learned policy's rules, round after round. One applies if each of its columns lies in its range.
MOST_CONDITIONS, MOST_ROUNDS, MOST_DEPARTURES = 12, 16, 512
DEPARTURE = record(
    tool="i2",
    kind="i2",  # of move
    conditions="i2",
    gain="f4",
    column=("i2", (MOST_CONDITIONS,)),
    above=("f4", (MOST_CONDITIONS,)),
    at_most=("f4", (MOST_CONDITIONS,)),
)
DEPARTURES = record(rounds="i8", round_ends=("i8", (MOST_ROUNDS,)), rules=(DEPARTURE, (MOST_DEPARTURES,)))

RULES = record(
    one_hots=(ONE_HOTS, (len(v.SOURCES),)),
    actions="i8",  # how many there are
    candidate_items="i8",
    citation_items="i8",
    causes="i8",  # the set of those that exist
    summary_delay=("f8", (len(v.GROUPS),)),
    summary_lifetime=("f8", (len(v.GROUPS),)),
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
    tool_median=("f8", (len(v.TOOLS),)),
    tool_spread=("f8", (len(v.TOOLS),)),
    tool_units=("f8", (len(v.TOOLS),)),
    result_lifetime=("f8", (len(v.TOOLS),)),
    verdict_accuracy=("f8", (len(v.VERDICT_TOOLS),)),
    clean_accuracy=("f8", (len(v.VERDICT_TOOLS),)),  # where there is nothing to find
    operator_accuracy="f8",
    has_attacks="?",
    forgery="f8",
    return_chance="f8",
    report_when_present="f8",
    report_when_absent="f8",
    receipt_lifetime="f8",
    latency="f8",
    reminder="f8",
    tick="f8",
    rate_window="f8",
    citation_lead="f8",
    summed_clock="?",
    integrator=INTEGRATOR,
    # The addresses of compiled functions.
    follow_up="i8",
    write_ahead="i8",
    advance_lanes="i8",
    guard="i8",  # or 0, if the follow-up is not a user's own
    amend="i8",  # or 0, if the follow-up is not a learned policy
    departures=DEPARTURES,
)


def rules_of(recipe: Recipe, engine: dict[str, Any]) -> np.ndarray:
    summaries, detectors = recipe.summaries, recipe.detectors
    stale_windows = np.full(CHANNELS, detectors.stale_windows)
    stale_windows[FIRST_GAS_ANALYSER:] = detectors.stale_windows_gas
    stale_windows[FIRST_PRODUCT_ANALYSER:] = detectors.stale_windows_product
    values = {
        "summary_delay": [summaries.delay[group] for group in v.GROUPS],
        "summary_lifetime": [summaries.lifetime[group] for group in v.GROUPS],
        "summary_spread": summaries.spread,
        "alert_delay": detectors.delay,
        "alert_lifetime": detectors.lifetime,
        **{f"report_{name}": value for name, value in recipe.link_reports},
        **{
            f"tool_{name}": [getattr(recipe.tools.get(tool), name, 0) for tool in v.TOOLS]
            for name in ("median", "spread", "units")
        },
        **summaries.model_dump(include={"outage_probability", "outage_windows"}),
        **detectors.model_dump(include={"repeat_windows", "deviation_score", "deviation_windows"}),
        "stale_windows": stale_windows,
        "one_hots": [_one_hots(recipe.vocabulary, source) for source in v.SOURCES],
        "actions": len(recipe.vocabulary.actions),
        **recipe.decisions.model_dump(include={"candidate_items", "citation_items"}),
        "causes": sum(1 << v.CAUSES.index(cause) for cause in recipe.causes),
        "result_lifetime": [_result_lifetime(recipe, row) for row in v.TOOL_ROWS],
        "verdict_accuracy": [verdict_accuracy(recipe, tool, True) for tool in v.VERDICT_TOOLS],
        "clean_accuracy": [verdict_accuracy(recipe, tool, False) for tool in v.VERDICT_TOOLS],
        "has_attacks": recipe.has_attacks,
        "return_chance": recipe.attacks.return_chance,
        **recipe.attacks.model_dump(include={"forgery", "report_when_present", "report_when_absent"}),
        **recipe.results.model_dump(include={"operator_accuracy", "receipt_lifetime"}),
        **recipe.executor.model_dump(include={"latency", "reminder", "tick", "rate_window"}),
        "citation_lead": recipe.executor.latency + recipe.executor.citation_margin,
        "summed_clock": recipe.summed_clock,
        **engine,
    }
    return np.array([tuple(values[name] for name in RULES.names or ())], RULES)


def verdict_accuracy(recipe: Recipe, tool: str, something_to_find: bool) -> float:
    if tool == "trace_link":
        return recipe.results.trace_accuracy
    settings = recipe.tools.get(tool)
    if settings is None or settings.accuracy is None:
        return 0.0
    return settings.accuracy if something_to_find or settings.false_alarm is None else 1 - settings.false_alarm


def _result_lifetime(recipe: Recipe, row: v.ToolRow) -> float:
    results = recipe.results
    return {
        v.Result.NONE: 0.0,
        v.Result.VERDICT: getattr(recipe.tools.get(row.name), "lifetime", None) or results.trace_lifetime,
        v.Result.READINGS: results.historian_lifetime,
        v.Result.FIELD_CHECK: results.field_check_lifetime,
        v.Result.DIAGNOSIS: results.operator_lifetime,
    }[row.result]


def _one_hots(vocabulary: v.Vocabulary, source: str) -> tuple[int, ...]:
    columns = vocabulary.columns_of(source) if source in vocabulary.sources else ()
    targets = [index for index, column in enumerate(columns) if column.startswith("subject=")]
    subject = targets[0] - v.TARGETS.index(columns[targets[0]].removeprefix("subject=")) if targets else UNMARKED
    first_details = (f"measurement={v.MEASUREMENTS[0]}", f"tool={v.TOOLS[0]}")
    first_findings = ("stale", "loss", f"cause={v.CAUSES[0]}", f"status={v.RECEIPT_STATUSES[0]}")
    return subject, *(
        next((index for index, column in enumerate(columns) if column in firsts), UNMARKED)
        for firsts in (first_details, first_findings)
    )
