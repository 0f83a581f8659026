"""A recipe as the RULES record that compiled code reads, and the tables of tools and causes as arrays."""

from typing import Any

import numpy as np

from tegva import vocabulary as v
from tegva.dataset import schema
from tegva.dataset.lookups import ACTION_FAMILY, ACTION_TARGET, ACTION_TOOL, TOOL_TAKES_CREW
from tegva.jit import inlined
from tegva.jit.blocks import record
from tegva.plant.dynamics import INTEGRATOR
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER, FIRST_PRODUCT_ANALYSER
from tegva.recipe import Recipe
from tegva.vocabulary import clock

seconds = inlined(clock.seconds)
steps_covering = inlined(clock.steps_covering)
is_valid = inlined(schema.is_valid)

# For each action: its argument, whether it is a response, and its tool's precondition, effect and result.
ACTION_ARGUMENT = np.array([action.argument for action in v.ACTIONS])
ACTION_RESPONDS = np.equal(ACTION_FAMILY, v.Family.RESPOND)
ACTION_NEEDS = np.array([row.needs for row in v.TOOL_ROWS])[ACTION_TOOL]
ACTION_EFFECT = np.array([row.effect for row in v.TOOL_ROWS])[ACTION_TOOL]
ACTION_RESULT = np.array([row.result for row in v.TOOL_ROWS])[ACTION_TOOL]
ACTION_TAKES_CREW = TOOL_TAKES_CREW[ACTION_TOOL]
# For each tool and target, the first action that has them, or -1.
ACTION_FOR = np.full((len(v.TOOLS), len(v.TARGETS)), -1)
for _index, _action in reversed(list(enumerate(v.ACTIONS))):
    ACTION_FOR[_action.tool, _action.target] = _index
# For each action, the first action with the same tool and target. It stands for that pair whatever the argument.
ACTION_PAIR = ACTION_FOR[ACTION_TOOL, ACTION_TARGET]

_RESULT_KINDS = {
    v.Result.READINGS: v.Kind.HISTORIAN,
    v.Result.FIELD_CHECK: v.Kind.FIELD_CHECK,
    v.Result.DIAGNOSIS: v.Kind.OPERATOR_REPORT,
    v.Result.NONE: -1,
}
# For each tool, the kind of evidence that it brings, or -1.
RESULT_KIND = np.array(
    [v.KINDS.index(row.name) if row.name in v.VERDICT_TOOLS else _RESULT_KINDS[row.result] for row in v.TOOL_ROWS]
)
# For each tool, its index in VERDICT_TOOLS, or -1.
VERDICT_SLOT = np.array([v.VERDICT_TOOLS.index(name) if name in v.VERDICT_TOOLS else -1 for name in v.TOOLS])

CAUSE_FAULT = np.array([row.fault for row in v.CAUSE_ROWS])
REPORTS_LOSS = np.array([row.reports_loss for row in v.CAUSE_ROWS])
# For each cause and tool, whether the tool cures the cause, and whether its verdict reveals it.
CURED_BY = np.array([[tool in row.cured_by for tool in v.TOOLS] for row in v.CAUSE_ROWS])
FOUND_BY = np.array([[tool in row.found_by for tool in v.TOOLS] for row in v.CAUSE_ROWS])

FINDS_ATTACKER = np.array([row.finds_attacker for row in v.TOOL_ROWS])

CHANNEL_BIT = 1 << np.arange(CHANNELS)
GROUP_OF_CHANNEL = np.array(v.CHANNEL_GROUP)
GROUP_SIZE = np.array([len(channels) for channels in v.GROUP_CHANNELS])
GROUP_CHANNEL_BITS = np.array([sum(1 << channel for channel in channels) for channels in v.GROUP_CHANNELS])

# Where a source's payload has an item's codes as one-hot columns: the column for the code 0, or UNMARKED.
ONE_HOTS = record(subject="i8", detail="i8", finding="i8")
UNMARKED = v.PAYLOAD_WIDTH

# A learned policy is a playbook with *departures*: rules that change its plan. See policies/learned_rules.py.
MOST_CONDITIONS, MOST_ROUNDS, MOST_DEPARTURES = 12, 16, 512
DEPARTURE = record(
    tool="i2",  # the tool of the action that the rule is about
    kind="i2",  # an index into learned_rules.KINDS: add, trim or drop
    conditions="i2",  # how many entries of the three arrays below are in use. The rule applies if all hold
    gain="f4",  # the expected saving. Of the rules that apply, the one with the largest wins
    column=("i2", (MOST_CONDITIONS,)),  # the fact that each condition tests, as a column of MOVE_FACTS
    above=("f4", (MOST_CONDITIONS,)),  # the fact must be greater than this
    at_most=("f4", (MOST_CONDITIONS,)),  # and no greater than this
)
DEPARTURES = record(
    rounds="i8",  # the number of rounds. Each can make one move
    round_ends=("i8", (MOST_ROUNDS,)),  # the index in `rules` at which each round ends
    rules=(DEPARTURE, (MOST_DEPARTURES,)),  # the rules of all rounds, in order
)

# A recipe's values under short names. Times are in seconds. A delay or a duration is log-normal, with a median and a
# spread, which is the standard deviation of its logarithm.
RULES = record(
    one_hots=(ONE_HOTS, (len(v.SOURCES),)),  # for each source of evidence
    actions="i8",  # the number of actions that the recipe has
    candidate_items="i8",  # how many of the newest relevant items suggest candidates
    citation_items="i8",  # the most items in a standard citation
    causes="i8",  # the set of causes that the recipe has
    # Window summaries.
    summary_delay=("f8", (len(v.GROUPS),)),  # each group's median
    summary_lifetime=("f8", (len(v.GROUPS),)),  # how long each group's stay valid after they arrive
    summary_spread="f8",  # of the delay
    outage_probability="f8",  # the chance in each window that a group's summaries stop
    outage_windows="f8",  # the mean length of such an outage
    # Link reports.
    report_when_down="f8",  # the chance in each window that a broken link reports loss
    report_when_up="f8",  # the same for a sound link
    report_delay="f8",  # the median, for intrusion reports too
    report_spread="f8",  # of the delay
    report_lifetime="f8",
    # Alerts.
    alert_delay="f8",  # a fixed time
    alert_lifetime="f8",
    repeat_windows="f8",  # an alert is repeated after this many windows while its condition lasts
    stale_windows=("f8", (CHANNELS,)),  # a channel is stale after this many windows without a change
    deviation_score="f8",  # a window's mean deviates if it is this many standard deviations from normal
    deviation_windows="f8",  # so many deviating windows in a row raise an alert
    # Tools. Those that the recipe lacks have zeros.
    tool_median=("f8", (len(v.TOOLS),)),  # of the duration
    tool_spread=("f8", (len(v.TOOLS),)),  # of the duration
    tool_units=("f8", (len(v.TOOLS),)),  # the resource units that one start costs
    result_lifetime=("f8", (len(v.TOOLS),)),  # how long a result stays valid
    verdict_accuracy=("f8", (len(v.VERDICT_TOOLS),)),  # the chance of a right verdict if there is a fault
    clean_accuracy=("f8", (len(v.VERDICT_TOOLS),)),  # the same if there is nothing to find
    operator_accuracy="f8",  # the chance that the operator names the right cause
    # Attacks.
    has_attacks="?",
    forgery="f8",  # the chance that a verdict or an operator's report shows the imitated fault
    return_chance="f8",  # the chance in each window that an attacker who has let go comes back
    report_when_present="f8",  # the chance in each window of an intrusion report on an attacked link
    report_when_absent="f8",  # the same on any other link
    # The executor.
    receipt_lifetime="f8",
    latency="f8",  # from an action's submission to its start
    reminder="f8",  # from a switch to backup, or a change of production, to the wake-up that recalls it
    tick="f8",  # between the defender's regular wake-ups
    rate_window="f8",  # the span over which the rate limit counts responses
    citation_lead="f8",  # a cited item must stay valid for longer than this
    # Numerics.
    summed_clock="?",  # whether the published clock decides ties
    integrator=INTEGRATOR,
    # The addresses of compiled functions.
    follow_up="i8",  # the follow-up policy
    write_ahead="i8",  # writes the process tapes
    advance_lanes="i8",  # steps a block of lanes
    guard="i8",  # calls a user's follow-up and checks what it did; 0 for a built-in one
    amend="i8",  # applies the departures to the follow-up's plan; 0 if there are none
    departures=DEPARTURES,  # the rules that `amend` applies
)


def rules_of(recipe: Recipe, engine: dict[str, Any]) -> np.ndarray:
    """Return an array of one RULES record. `engine` has the fields that the recipe does not give, such as addresses."""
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
    """Return the chance that a tool's verdict is right, or 0 if the recipe lacks the tool."""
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
    """Return the fields of ONE_HOTS for a source."""
    columns = vocabulary.columns_of(source) if source in vocabulary.sources else ()
    targets = [index for index, column in enumerate(columns) if column.startswith("subject=")]
    subject = targets[0] - v.TARGETS.index(columns[targets[0]].removeprefix("subject=")) if targets else UNMARKED
    first_details = (f"measurement={v.MEASUREMENTS[0]}", f"tool={v.TOOLS[0]}")
    first_findings = ("stale", "loss", f"cause={v.CAUSES[0]}", f"status={v.RECEIPT_STATUSES[0]}")
    return subject, *(
        next((index for index, column in enumerate(columns) if column in firsts), UNMARKED)
        for firsts in (first_details, first_findings)
    )
