"""The desk's random draws, made beforehand from the published streams: telemetry, durations, verdicts, the operator."""

import zlib
from functools import partial
from typing import NamedTuple

import numpy as np

from tegva.jit import Record, entry_point, inlined
from tegva.jit.blocks import floats, load, record, store
from tegva.jit.elementary import exp
from tegva.jit.lanes import WIDTH, broadcast, first_lane
from tegva.vocabulary import GROUPS, LINKS, TOOLS, VERDICT_TOOLS
from tegva.world.rules import VERDICT_SLOT

TOOL_STREAMS = tuple(zlib.crc32(tool.encode()) for tool in TOOLS)
VERDICT_STREAMS = tuple(zlib.crc32(f"{tool}:accuracy".encode()) for tool in VERDICT_TOOLS)
OPERATOR_IS_RIGHT = -1
ATTACK_WINDOWS, FORGERY = 3, 4  # the streams that follow the published three

# What happens to the telemetry of one window, whatever the links' modes.
WINDOW_DRAWS = record(
    report_delay=floats(2),  # by link, in two rows of eight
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
    words = _words(*map(int, entropy))
    telemetry, durations, operator = (_stream(words, child) for child in range(3))
    tape = DeskTape(np.zeros(windows, WINDOW_DRAWS), np.zeros(starts, TOOL_DRAWS))
    _draw_telemetry(rules, telemetry, outages.copy(), tape.windows)
    root = _words(int(durations.integers(2**63 - 1)))
    normals = tape.tools["duration_normal"]
    for tool in rules["tool_median"][0].nonzero()[0].tolist():  # those that the recipe has
        normals[:, tool] = _stream([*root, TOOL_STREAMS[tool]]).standard_normal(starts)
        if (slot := VERDICT_SLOT[tool]) >= 0:
            tape.tools["verdict_uniform"][:, slot] = _stream([*root, VERDICT_STREAMS[slot]]).random(starts)
    accuracy, wrong_causes = float(rules["operator_accuracy"][0]), int(rules["causes"][0]).bit_count() - 1
    tape.tools["operator_error"] = [
        OPERATOR_IS_RIGHT if operator.random() < accuracy else operator.integers(wrong_causes) for _ in range(starts)
    ]
    if rules["has_attacks"][0]:
        _draw_attack_windows(rules, _stream(words, ATTACK_WINDOWS), tape.windows)
        forged = _stream(words, FORGERY).random((starts, 1 + len(VERDICT_TOOLS))) < rules["forgery"][0]
        tape.tools["report_forged"], tape.tools["verdict_forged"] = forged[:, 0], forged[:, 1:]
    return tape


def same_draws(entropy: list[int], other: list[int]) -> bool:
    """NumPy pads entropy with zeros to four words."""
    one, two = (words + [0] * (4 - len(words)) for words in (_words(*entropy), _words(*other)))
    return one == two


def _words(*numbers: int) -> list[int]:
    """Entropy as NumPy splits it. It seeds from an array of words faster than from integers."""
    return [number >> shift & 0xFFFFFFFF for number in numbers for shift in range(0, number.bit_length() or 1, 32)]


def _stream(words: list[int], *child: int) -> np.random.Generator:
    return np.random.Generator(np.random.PCG64(np.random.SeedSequence(np.array(words, np.uint32), spawn_key=child)))


@partial(entry_point, _nrt=True)  # numba counts references to a Generator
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
            window.report_delay[link // WIDTH, link % WIDTH] = draws.standard_normal()
        for row in range(2):
            store(
                window.report_delay, row, rules.report_delay * exp(rules.report_spread * load(window.report_delay, row))
            )


@partial(entry_point, _nrt=True)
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
    return window.report_delay[link // WIDTH, link % WIDTH]


@inlined
def log_normal(median: float, spread: float, normal: float) -> float:
    return median * first_lane(exp(broadcast(spread * normal)))
