"""What an attacker with no cover puts on its link: looped readings, a forced reading, or a forced valve command.

That is the same for every lane of an episode. A lane's setting says whether it gets through.
"""

import numpy as np

from tegva.clock import WARM_UP_STEPS, WINDOW_STEPS, steps_covering
from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import load, record, simd, store
from tegva.jit.lanes import Pack, broadcast, where
from tegva.plant.seam import CHANNELS
from tegva.recipe import Recipe
from tegva.vocabulary import FIRST_MEASUREMENT, VALVES, Attack
from tegva.world.bits import lowest, without_lowest
from tegva.world.rules import GROUP_CHANNEL_BITS
from tegva.world.scenario import Scenario

VALVE_BITS = tuple(1 << valve for valve in range(len(VALVES)))

INJECTION = record(
    channels="i8",  # the sets that it replaces
    valves="i8",
    value="f8",  # of a forced reading or valve
    onset_step="i8",
    ahead=("f8", (WINDOW_STEPS, CHANNELS)),  # the readings of the coming steps, by step modulo the window
)


def new_injection(recipe: Recipe, scenario: Scenario, base_readings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With room for the readings that a replay loops, by step and channel."""
    injections, loop_steps = np.zeros(1, INJECTION), 0
    injection = injections[0]
    injection["onset_step"] = scenario.onset_step
    if scenario.attack == Attack.REPLAY:
        injection["channels"] = GROUP_CHANNEL_BITS[scenario.target]
        loop_steps = min(max(steps_covering(recipe.attacks.replay_seconds), 1), WARM_UP_STEPS)
    elif scenario.attack == Attack.FORCED_READING:
        channel, chosen = scenario.target - FIRST_MEASUREMENT, scenario.forced_value
        injection["channels"] = 1 << channel
        injection["value"] = scenario.magnitude * base_readings[channel] if chosen is None else chosen
        injection["ahead"] = injection["value"]
    elif scenario.attack == Attack.FORCED_VALVE:
        injection["valves"], injection["value"] = 1 << scenario.forced_valve, scenario.forced_value
    return injections, np.zeros((loop_steps, CHANNELS))


@inlined
def record_loop(loop: np.ndarray, delivered: np.ndarray, step: int) -> None:
    row = step - (WARM_UP_STEPS + 1 - len(loop))
    if 0 <= row < len(loop):
        for channel in range(CHANNELS):
            loop[row, channel] = delivered[channel, 0]


@inlined
def loop_ahead(injection: Record, loop: np.ndarray, first_step: int, last_step: int) -> None:
    for step in range(first_step, last_step + 1 if len(loop) else 0):
        for channel in range(CHANNELS):
            injection.ahead[step % WINDOW_STEPS, channel] = loop[(step - injection.onset_step) % len(loop), channel]


@compiled
def inject_readings(network: Record, injection: Record, step: int) -> None:
    """The link then holds them, as it would the last values that got through."""
    channels, injected = injection.channels, simd(network).injected != 0
    while channels:
        channel = lowest(channels)
        forged = broadcast(injection.ahead[step % WINDOW_STEPS, channel])
        store(network.delivered, channel, where(injected, forged, load(network.delivered, channel)))
        channels = without_lowest(channels)


@inlined
def inject_commands(network: Record, injection: Record, commands: Pack) -> Pack:
    if not injection.valves:
        return commands
    forced = (simd(network).injected != 0) & (broadcast(injection.valves) & VALVE_BITS != 0)
    return where(forced, injection.value, commands)
