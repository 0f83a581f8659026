"""What an attacker who imitates no fault puts on its link: replayed readings, a forced reading or a valve command.

The forged readings are written ahead for each tape. A lane's setting says whether they get through.
"""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import lowest, without_lowest
from tegva.jit.blocks import load, record, simd, store
from tegva.jit.lanes import Pack, any_lane, where
from tegva.plant.dynamics import from_own_tape
from tegva.plant.seam import CHANNELS
from tegva.recipe import Recipe
from tegva.vocabulary import FIRST_MEASUREMENT, VALVES, Attack
from tegva.vocabulary.clock import WARM_UP_STEPS, WINDOW_STEPS, steps_covering
from tegva.world.incidents.scenario import Scenario
from tegva.world.physical.network import READINGS
from tegva.world.rules import GROUP_CHANNEL_BITS

VALVE_BITS = tuple(1 << valve for valve in range(len(VALVES)))

INJECTION = record(
    channels="i8",  # the set of channels whose readings it replaces
    valves="i8",  # the set of valves whose commands it replaces
    value="f8",  # the forced reading or valve command
    onset_step="i8",  # the step at which a replay begins its loop
)
FORGED = record(ahead=(READINGS, (WINDOW_STEPS,)))  # by step in the window


def new_injection(recipe: Recipe, scenario: Scenario, lane: Record) -> tuple[np.ndarray, np.ndarray]:
    """Set up a lane at time 0 for the scenario's attack, if it has one.

    Returns an array of one INJECTION record, and a zeroed array by step and channel for the readings that a replay
    loops.
    """
    injections, loop_steps = np.zeros(1, INJECTION), 0
    injection, network = injections[0], lane["network"]
    injection["onset_step"] = scenario.onset_step
    if scenario.attack == Attack.REPLAY:
        injection["channels"] = GROUP_CHANNEL_BITS[scenario.target]
        loop_steps = min(max(steps_covering(recipe.attacks.replay_seconds), 1), WARM_UP_STEPS)
    elif scenario.attack == Attack.FORCED_READING:
        channel, chosen = scenario.target - FIRST_MEASUREMENT, scenario.forced_value
        injection["channels"] = 1 << channel
        injection["value"] = scenario.magnitude * lane["plant"]["field"][channel, 0] if chosen is None else chosen
    elif scenario.attack == Attack.FORCED_VALVE:
        injection["valves"], injection["value"] = 1 << scenario.forced_valve, scenario.forced_value
    network["can_inject"], network["can_force"], network["forced_command"], _ = injection.item()
    return injections, np.zeros((loop_steps, CHANNELS))


@inlined
def record_loop(loop: np.ndarray, delivered: np.ndarray, lane: int, step: int) -> None:
    """Record the readings of the warm-up's last steps, which a replay attack sends again."""
    row = step - (WARM_UP_STEPS + 1 - len(loop))
    if 0 <= row < len(loop):
        for channel in range(CHANNELS):
            loop[row, channel] = delivered[channel, lane]


@compiled
def forge(forged: Record, tape: int, injection: Record, loop: np.ndarray, step: int) -> None:
    """Write the readings that the attacker sends at a step of the tape's own clock."""
    channels, readings = injection.channels, forged.ahead[step % WINDOW_STEPS].values
    row = (step - injection.onset_step) % max(len(loop), 1)
    while channels:
        readings[lowest(channels), tape] = loop[row, lowest(channels)] if len(loop) else injection.value
        channels = without_lowest(channels)


@inlined
def inject_readings(network: Record, plant: Record, forged: Record, step: int, channels: int) -> None:
    """Deliver the forged readings in the lanes where they get through.

    Those channels also count as held, so the true readings do not overwrite them later in the step.
    """
    while channels:
        channel = lowest(channels)
        reading = from_own_tape(plant, load(forged.ahead[step % WINDOW_STEPS].values, channel))
        injected = simd(network).injected & (1 << channel) != 0
        store(network.delivered, channel, where(injected, reading, load(network.delivered, channel)))
        channels = without_lowest(channels)


@inlined
def inject_commands(network: Record, commands: Pack) -> Pack:
    """Return the valve commands, with the attacker's in place of any that it forces."""
    lanes = simd(network)
    if not any_lane(lanes.forced != 0):
        return commands
    return where(lanes.forced & VALVE_BITS != 0, lanes.forced_command, commands)
