"""The desk's tape: its random draws for telemetry, durations, verdicts and the operator, all made beforehand.

The streams and the order of their draws are those of the published generator.
"""

import zlib
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.random import SeedSequence

from tegva.jit import Record, compiled, entry_point, inlined
from tegva.jit.bits import has, size
from tegva.jit.blocks import load, record, store
from tegva.jit.elementary import exp
from tegva.jit.lanes import WIDTH, broadcast, first_lane
from tegva.jit.streams import child_entropy, geometric, integer_below, new_stream, normal, seed, uniform
from tegva.vocabulary import GROUPS, LINKS, TOOLS, VERDICT_KINDS, VERDICT_TOOLS

DURATION_STREAMS = tuple(zlib.crc32(tool.encode()) for tool in TOOLS)
VERDICT_STREAMS = tuple(zlib.crc32(f"{tool}:accuracy".encode()) for tool in VERDICT_TOOLS)
TOOL_OF_VERDICT = tuple(map(int, VERDICT_KINDS.values()))
OPERATOR_IS_RIGHT = -1
ALL_TOOLS = (1 << len(TOOLS)) - 1  # as a set
RESERVED_ROWS = 2  # of the tool draws, on a desk that has `reserved_targets`
LINK_PLACES = -(-len(LINKS) // 8) * 8  # rounded up to whole vectors

# The draws for one window's telemetry. They cover each state that a link can be in, so all rollouts can share them.
WINDOW_DRAWS = record(
    report_delay=("f8", (LINK_PLACES,)),  # for each link, the seconds until its report would arrive
    summary_normal=("f8", (len(GROUPS),)),  # a standard normal that sets each summary's delay; NaN in an outage
    outage_left=("i8", (len(GROUPS),)),  # for how many more windows each group's outage lasts
    reports_if_down="i8",  # the set of links that report loss if they are broken
    reports_if_up="i8",  # the set that report loss if they are sound
    intrusions_if_present="i2",  # the set that have an intrusion report if an attacker is on them
    intrusions_if_absent="i2",  # the set that have one if not
    attacker_returns="?",  # whether an attacker who has let go comes back at this close
    intrusion_delay=("f4", (len(LINKS),)),  # seconds; drawn only for the links in one of those two sets
)
# Row j has the draws for the j-th start and the j-th verdict of each tool, and for the j-th operator's report.
# A desk that has `reserved_targets` keeps the first rows for the work on those, and counts other work from there.
TOOL_DRAWS = record(
    duration_normal=("f8", (len(TOOLS),)),  # a standard normal that sets the duration
    verdict_uniform=("f8", (len(VERDICT_TOOLS),)),  # the verdict is right if this is below the accuracy
    operator_error="i8",  # OPERATOR_IS_RIGHT, or which of the wrong causes the operator names
    undrawn="i8",  # the set of tools whose duration and verdict the row lacks
    missed="i8",  # one of those, as a set, if a desk has asked for its draw
    verdict_forged=("u1", (len(VERDICT_TOOLS),)),  # whether an attacker would forge the verdict
    report_forged="?",  # whether an attacker would forge the operator's report
)


class Stream(IntEnum):
    """The children of a tape's seed sequence. The first three are those of the published generator."""

    TELEMETRY = 0
    TOOLS = 1
    OPERATOR = 2
    ATTACK_WINDOWS = 3
    FORGERY = 4


class DeskTape(NamedTuple):
    windows: np.ndarray  # WINDOW_DRAWS rows
    tools: np.ndarray  # TOOL_DRAWS rows


def draw_tape(rules: np.ndarray, entropy: list[int], outages: np.ndarray, windows: int, starts: int) -> DeskTape:
    """Draw the tape for this many windows, and for this many starts of each tool.

    `rules` holds one RULES record. `entropy` is the episode's seed, followed for a rollout by its wake-up and
    replicate. `outages` gives for each group the windows that are left of its present outage of summaries. A longer
    tape with the same entropy begins with the same draws.
    """
    tape = DeskTape(np.zeros(windows, WINDOW_DRAWS), np.zeros(starts, TOOL_DRAWS))
    fill_tape(tape, rules, entropy, outages)
    return tape


def fill_tape(
    tape: DeskTape, rules: np.ndarray, entropy: list[int], outages: np.ndarray, tools: int = ALL_TOOLS
) -> None:
    """Write the draws of `draw_tape` into a tape that is all zeros.

    Only the set of `tools` gets durations and verdicts. A desk that needs another's raises BufferFull.
    """
    words = child_entropy(entropy)
    _fill(rules, words, outages.copy(), tape.windows, tape.tools, tools)
    if rules["has_attacks"][0]:
        _fill_for_attacks(rules, words, tape.windows, tape.tools)


def same_draws(entropy: list[int], other: list[int]) -> bool:
    """Return whether two entropies give the same tape. Different lists can, since NumPy pads a short one with zeros."""
    return np.array_equal(SeedSequence(entropy).pool, SeedSequence(other).pool)


@entry_point
def _fill(
    all_rules: np.ndarray, entropy: np.ndarray, outages: np.ndarray, windows: np.ndarray, rows: np.ndarray, tools: int
) -> None:
    rules, draws = all_rules[0], new_stream()
    _draw_telemetry(rules, _child(draws, entropy, Stream.TELEMETRY.value), outages, windows)
    _draw_tools(rules, _child(draws, entropy, Stream.TOOLS.value), rows, tools)
    _draw_operator(rules, _child(draws, entropy, Stream.OPERATOR.value), rows)


@entry_point
def _fill_for_attacks(all_rules: np.ndarray, entropy: np.ndarray, windows: np.ndarray, rows: np.ndarray) -> None:
    rules, draws = all_rules[0], new_stream()
    _draw_attack_windows(rules, _child(draws, entropy, Stream.ATTACK_WINDOWS.value), windows)
    _draw_forgeries(rules, _child(draws, entropy, Stream.FORGERY.value), rows)


@compiled
def _child(draws: Record, entropy: np.ndarray, number: int) -> Record:
    """Start a stream afresh as one child of the tape's seed sequence, and return it."""
    entropy[-1] = number
    seed(draws, entropy)
    return draws


@compiled
def _seed_by_name(draws: Record, root: int, name_hash: int) -> None:
    """Start a stream afresh as `default_rng([root, name_hash])`. A root of more than 32 bits takes two words."""
    words = draws.entropy
    words[0], words[1], words[2] = root, root >> 32 if root >> 32 else name_hash, name_hash if root >> 32 else 0
    seed(draws, words[:3])


@compiled
def _draw_tools(rules: Record, draws: Record, rows: np.ndarray, tools: int) -> None:
    """Draw the durations and verdicts of a set of tools. Each has a stream that is seeded by the tool's name."""
    root = integer_below(draws, 2**63 - 1)
    for tool in range(len(TOOLS)):
        if has(tools, tool) and rules.tool_spread[tool]:  # a duration without a spread needs no draws
            _seed_by_name(draws, root, DURATION_STREAMS[tool])
            for row in range(len(rows)):
                rows[row].duration_normal[tool] = normal(draws)
    for slot in range(len(VERDICT_TOOLS)):
        tool = TOOL_OF_VERDICT[slot]
        if has(tools, tool) and rules.tool_median[tool]:  # a tool that the recipe lacks has no median
            _seed_by_name(draws, root, VERDICT_STREAMS[slot])
            for row in range(len(rows)):
                rows[row].verdict_uniform[slot] = uniform(draws)
    for row in range(len(rows)):
        rows[row].undrawn = ALL_TOOLS & ~tools


@compiled
def _draw_operator(rules: Record, draws: Record, rows: np.ndarray) -> None:
    """Draw for each of the operator's reports whether it is right, and if not, which wrong cause it names."""
    for row in range(len(rows)):
        is_right = uniform(draws) < rules.operator_accuracy
        rows[row].operator_error = OPERATOR_IS_RIGHT if is_right else integer_below(draws, size(rules.causes) - 1)


@compiled
def _draw_forgeries(rules: Record, draws: Record, rows: np.ndarray) -> None:
    """Draw which reports and verdicts an attacker would forge."""
    for row in range(len(rows)):
        rows[row].report_forged = uniform(draws) < rules.forgery
        for slot in range(len(VERDICT_TOOLS)):
            rows[row].verdict_forged[slot] = uniform(draws) < rules.forgery


@compiled
def _draw_telemetry(rules: Record, draws: Record, outages: np.ndarray, windows: np.ndarray) -> None:
    """Draw each window's outages, the delays of its summaries, and its link reports."""
    for index in range(len(windows)):
        window = windows[index]
        for group in range(len(GROUPS)):
            if outages[group] == 0 and uniform(draws) < rules.outage_probability:
                outages[group] = geometric(draws, 1.0 / rules.outage_windows)
            if outages[group] == 0:
                window.summary_normal[group] = normal(draws)
            else:
                window.summary_normal[group] = np.nan
                outages[group] -= 1
            window.outage_left[group] = outages[group]
        for link in range(len(LINKS)):
            chance = uniform(draws)
            window.reports_if_down |= int(chance < rules.report_when_down) << link
            window.reports_if_up |= int(chance < rules.report_when_up) << link
            window.report_delay[link] = normal(draws)
        for row in range(-(-len(LINKS) // WIDTH)):
            store(
                window.report_delay, row, rules.report_delay * exp(rules.report_spread * load(window.report_delay, row))
            )


@compiled
def _draw_attack_windows(rules: Record, draws: Record, windows: np.ndarray) -> None:
    """Draw each window's intrusion reports, and whether an attacker would come back in it."""
    for index in range(len(windows)):
        window = windows[index]
        window.attacker_returns = uniform(draws) < rules.return_chance
        for link in range(len(LINKS)):
            chance = uniform(draws)
            window.intrusions_if_present |= int(chance < rules.report_when_present) << link
            window.intrusions_if_absent |= int(chance < rules.report_when_absent) << link
            if chance < max(rules.report_when_present, rules.report_when_absent):
                window.intrusion_delay[link] = log_normal(rules.report_delay, rules.report_spread, normal(draws))


@inlined
def report_delay(window: Record, link: int) -> float:
    return window.report_delay[link]


@inlined
def log_normal(median: float, spread: float, draw: float) -> float:
    """Turn a standard normal draw into a log-normal one, with the same bits on every machine."""
    return median * first_lane(exp(broadcast(spread * draw)))
