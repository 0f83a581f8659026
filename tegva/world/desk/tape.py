"""The desk's random draws, made beforehand from the published streams: telemetry, durations, verdicts, the operator."""

import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from tegva.jit import Record, entry_point, inlined
from tegva.jit.blocks import load, record, store
from tegva.jit.elementary import exp
from tegva.jit.lanes import WIDTH, broadcast, first_lane
from tegva.vocabulary import GROUPS, LINKS, TOOLS, VERDICT_TOOLS
from tegva.world.rules import VERDICT_SLOT
from tegva.world.streams import padded, streams, words_of

TOOL_STREAMS = tuple(zlib.crc32(tool.encode()) for tool in TOOLS)
VERDICT_STREAMS = tuple(zlib.crc32(f"{tool}:accuracy".encode()) for tool in VERDICT_TOOLS)
OPERATOR_IS_RIGHT = -1
PUBLISHED_STREAMS, ALL_STREAMS = 3, 5
LINK_PLACES = -(-len(LINKS) // 8) * 8  # whole vectors

# What happens to the telemetry of one window, whatever the links' modes.
WINDOW_DRAWS = record(
    report_delay=("f8", (LINK_PLACES,)),
    summary_normal=("f8", (len(GROUPS),)),  # sets the delay; NaN in an outage
    outage_left=("i8", (len(GROUPS),)),  # windows after this one
    reports_if_down="i8",  # sets of links
    reports_if_up="i8",
    intrusions_if_present="i2",
    intrusions_if_absent="i2",
    attacker_returns="?",  # if it has let go
    intrusion_delay=("f4", (len(LINKS),)),  # only of the reports that can be issued
)
# Row j is for the j-th start and the j-th verdict of each tool, and the j-th operator report.
TOOL_DRAWS = record(
    duration_normal=("f8", (len(TOOLS),)),
    verdict_uniform=("f8", (len(VERDICT_TOOLS),)),
    operator_error="i8",
    verdict_forged=("u1", (len(VERDICT_TOOLS),)),
    report_forged="?",
)


class DeskTape(NamedTuple):
    windows: np.ndarray
    tools: np.ndarray


def draw_tape(rules: np.ndarray, entropy: list[int], outages: np.ndarray, windows: int, starts: int) -> DeskTape:
    """A longer tape with the same entropy begins with the same draws."""
    telemetry, durations, operator, *of_attacks = streams(
        padded(words_of(*map(int, entropy))), range(ALL_STREAMS if rules["has_attacks"][0] else PUBLISHED_STREAMS)
    )
    tape = DeskTape(np.zeros(windows, WINDOW_DRAWS), np.zeros(starts, TOOL_DRAWS))
    _draw_telemetry(rules, telemetry, outages.copy(), tape.windows)
    tools = rules["tool_median"][0].nonzero()[0].tolist()  # those that the recipe has
    slots = [slot for slot in VERDICT_SLOT[tools].tolist() if slot >= 0]
    root = words_of(int(durations.integers(2**63 - 1)))
    own = streams(root, [TOOL_STREAMS[tool] for tool in tools] + [VERDICT_STREAMS[slot] for slot in slots])
    normals, uniforms = tape.tools["duration_normal"], tape.tools["verdict_uniform"]
    for tool, stream in zip(tools, own, strict=False):
        normals[:, tool] = stream.standard_normal(starts)
    for slot, stream in zip(slots, own[len(tools) :], strict=True):
        uniforms[:, slot] = stream.random(starts)
    accuracy, wrong_causes = float(rules["operator_accuracy"][0]), int(rules["causes"][0]).bit_count() - 1
    tape.tools["operator_error"] = [
        OPERATOR_IS_RIGHT if operator.random() < accuracy else operator.integers(wrong_causes) for _ in range(starts)
    ]
    if of_attacks:
        attack_windows, forgery = of_attacks
        _draw_attack_windows(rules, attack_windows, tape.windows)
        forged = forgery.random((starts, 1 + len(VERDICT_TOOLS))) < rules["forgery"][0]
        tape.tools["report_forged"], tape.tools["verdict_forged"] = forged[:, 0], forged[:, 1:]
    return tape


def same_draws(entropy: list[int], other: list[int]) -> bool:
    return padded(words_of(*entropy)) == padded(words_of(*other))


@partial(entry_point, counts_references=True)  # numba counts references to a Generator
def _draw_telemetry(
    rules_array: np.ndarray, draws: np.random.Generator, outages: np.ndarray, windows: np.ndarray
) -> None:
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
def _draw_attack_windows(rules_array: np.ndarray, draws: np.random.Generator, windows: np.ndarray) -> None:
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
    return median * first_lane(exp(broadcast(spread * normal)))
