"""The desk's tape: its random draws for telemetry, durations, verdicts and the operator, all made beforehand.

The streams and the order of their draws are those of the published generator.
"""

import zlib
from enum import IntEnum
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator, SeedSequence, default_rng

from tegva.jit import Record, entry_point, inlined
from tegva.jit.blocks import load, record, store
from tegva.jit.elementary import exp
from tegva.jit.lanes import WIDTH, broadcast, first_lane
from tegva.vocabulary import GROUPS, LINKS, TOOLS, VERDICT_KINDS, VERDICT_TOOLS

DURATION_STREAMS = tuple(zlib.crc32(tool.encode()) for tool in TOOLS)
VERDICT_STREAMS = tuple(zlib.crc32(f"{tool}:accuracy".encode()) for tool in VERDICT_TOOLS)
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
    has_attacks = rules["has_attacks"][0]
    if len(tape.windows):
        _draw_telemetry(rules, _stream(entropy, Stream.TELEMETRY), outages.copy(), tape.windows)
        if has_attacks:
            _draw_attack_windows(rules, _stream(entropy, Stream.ATTACK_WINDOWS), tape.windows)
    _draw_tools(rules, _stream(entropy, Stream.TOOLS), tape.tools, tools)
    _draw_operator(rules, _stream(entropy, Stream.OPERATOR), tape.tools)
    if has_attacks:
        uniforms = _stream(entropy, Stream.FORGERY).random((len(tape.tools), 1 + len(VERDICT_TOOLS)))
        forged = uniforms < rules["forgery"][0]
        tape.tools["report_forged"], tape.tools["verdict_forged"] = forged[:, 0], forged[:, 1:]


def same_draws(entropy: list[int], other: list[int]) -> bool:
    """Return whether two entropies give the same tape. Different lists can, since NumPy pads a short one with zeros."""
    return np.array_equal(SeedSequence(entropy).pool, SeedSequence(other).pool)


def _stream(entropy: list[int], stream: Stream) -> Generator:
    """Return one child of `SeedSequence(entropy).spawn`, without making the others."""
    return default_rng(SeedSequence(entropy, spawn_key=(stream.value,)))


def _draw_tools(rules: np.ndarray, parent: Generator, rows: np.ndarray, tools: int) -> None:
    """Draw the durations and verdicts of a set of tools. Each has a stream that is seeded by the tool's name."""
    root = int(parent.integers(2**63 - 1))
    # NumPy would split the root into these words for every stream, which is a quarter of a stream's cost.
    words = np.array([root, 0] if root < 2**32 else [root % 2**32, root // 2**32, 0], np.uint32)

    def stream(name_hash: int) -> Generator:
        """Return the same generator as `default_rng([root, name_hash])`."""
        words[-1] = name_hash
        return default_rng(words)

    normals, uniforms = rows["duration_normal"], rows["verdict_uniform"]
    for tool in rules["tool_spread"][0].nonzero()[0].tolist():  # a duration without a spread needs no draws
        if tools >> tool & 1:
            normals[:, tool] = stream(DURATION_STREAMS[tool]).standard_normal(len(rows))
    for slot, tool in enumerate(VERDICT_KINDS.values()):
        if tools >> tool & 1 and rules["tool_median"][0, tool]:  # a tool that the recipe lacks has no median
            uniforms[:, slot] = stream(VERDICT_STREAMS[slot]).random(len(rows))
    rows["undrawn"] = ALL_TOOLS & ~tools


def _draw_operator(rules: np.ndarray, draws: Generator, rows: np.ndarray) -> None:
    """Draw for each of the operator's reports whether it is right, and if not, which wrong cause it names."""
    accuracy, wrong_causes = float(rules["operator_accuracy"][0]), int(rules["causes"][0]).bit_count() - 1
    rows["operator_error"] = [
        OPERATOR_IS_RIGHT if draws.random() < accuracy else draws.integers(wrong_causes) for _ in range(len(rows))
    ]


@partial(entry_point, counts_references=True)
def _draw_telemetry(rules_array: np.ndarray, draws: Generator, outages: np.ndarray, windows: np.ndarray) -> None:
    """Draw each window's outages, the delays of its summaries, and its link reports."""
    rules = rules_array[0]
    for index in range(len(windows)):
        window = windows[index]
        for group in range(len(GROUPS)):
            if outages[group] == 0 and draws.random() < rules.outage_probability:
                outages[group] = draws.geometric(1.0 / rules.outage_windows)
            if outages[group] == 0:
                window.summary_normal[group] = draws.standard_normal()
            else:
                window.summary_normal[group] = np.nan
                outages[group] -= 1
            window.outage_left[group] = outages[group]
        for link in range(len(LINKS)):
            chance = draws.random()
            window.reports_if_down |= int(chance < rules.report_when_down) << link
            window.reports_if_up |= int(chance < rules.report_when_up) << link
            window.report_delay[link] = draws.standard_normal()
        for row in range(-(-len(LINKS) // WIDTH)):
            store(
                window.report_delay, row, rules.report_delay * exp(rules.report_spread * load(window.report_delay, row))
            )


@partial(entry_point, counts_references=True)
def _draw_attack_windows(rules_array: np.ndarray, draws: Generator, windows: np.ndarray) -> None:
    """Draw each window's intrusion reports, and whether an attacker would come back in it."""
    rules = rules_array[0]
    for index in range(len(windows)):
        window = windows[index]
        window.attacker_returns = draws.random() < rules.return_chance
        for link in range(len(LINKS)):
            chance = draws.random()
            window.intrusions_if_present |= int(chance < rules.report_when_present) << link
            window.intrusions_if_absent |= int(chance < rules.report_when_absent) << link
            if chance < max(rules.report_when_present, rules.report_when_absent):
                normal = draws.standard_normal()
                window.intrusion_delay[link] = log_normal(rules.report_delay, rules.report_spread, normal)


@inlined
def report_delay(window: Record, link: int) -> float:
    return window.report_delay[link]


@inlined
def log_normal(median: float, spread: float, normal: float) -> float:
    """Turn a standard normal draw into a log-normal one, with the same bits on every machine."""
    return median * first_lane(exp(broadcast(spread * normal)))
