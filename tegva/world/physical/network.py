"""From the field to the controller and back: instrument and module faults, links, and the backup's delay line."""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import as_set, has
from tegva.jit.blocks import floats, load, record, simd, words
from tegva.jit.lanes import WIDTH, Lanes, Pack, any_lane, where
from tegva.plant.seam import BASE_VALVES, CHANNELS, FIRST_GAS_ANALYSER
from tegva.vocabulary import (
    FIRST_ACTUATOR_LINK,
    FIRST_MEASUREMENT,
    GROUPS,
    LINKS,
    VALVE_GROUPS,
    VALVES,
    Fault,
    SensorFault,
)
from tegva.vocabulary.clock import NEVER, STEP_HOURS, WINDOW_STEPS
from tegva.world.incidents.scenario import Scenario
from tegva.world.rules import CHANNEL_BIT, GROUP_CHANNEL_BITS

BACKUP_DELAY_STEPS = 20
LINE_LENGTH = BACKUP_DELAY_STEPS + 1
VALVE_LINK_BITS = tuple(1 << LINKS.index(f"actuator:{group}") for group in VALVE_GROUPS.values())
ACTUATOR_LINKS = sum(set(VALVE_LINK_BITS))

# A setting is everything that a desk can do to its lane, packed in one integer. These are its fields' first bits.
DOWN_LINKS = 0
BACKUP_LINKS = DOWN_LINKS + len(LINKS)
FROZEN_MODULES = BACKUP_LINKS + FIRST_ACTUATOR_LINK
SENSOR_FAULTY = FROZEN_MODULES + len(GROUPS)
INJECTED = SENSOR_FAULTY + 1  # what an attacker with no cover sends gets through
FEED_RESTORED = INJECTED + 1  # the attacker who shut the A feed is gone
PRODUCTION_LEVEL = FEED_RESTORED + 1  # counted from 1, so no setting is 0

PUBLISHED = record(values=floats(CHANNELS))
NETWORK = record(
    delivered=floats(CHANNELS),
    applied=floats(len(VALVES)),  # the commands that last got through
    # What the setting means, as sets of links and channels.
    down_links=words(),
    held=words(),
    delayed=words(),
    frozen=words(),
    offset=words(),
    injected=words(),
    forced=words(),  # a set of valves
    # What the episode's attacker sends, whether or not it gets through: sets of channels and valves, and a command.
    can_inject=words(),
    can_force=words(),
    forced_command=floats(),
    # The episode's sensor fault, whether or not it has begun: the channel as a set, and its error.
    can_freeze=words(),
    can_offset=words(),
    bias=floats(),
    drift_per_step=floats(),
    drift_from_step=floats(),
    # The analysers' values rarely change. Until this step they may, and after it their channels can be skipped.
    analysers_busy_until=floats(),
    line=(PUBLISHED, (LINE_LENGTH,)),  # what the last steps published, by the common clock modulo the length
)


def start_network(network: Record, readings: np.ndarray) -> None:
    network["delivered"][:] = network["line"]["values"] = readings
    network["applied"][:] = np.array(BASE_VALVES)[:, None]


def set_sensor_fault(network: Record, readings: np.ndarray, scenario: Scenario) -> None:
    if scenario.fault == Fault.CORRUPTS_SENSOR:
        channel = scenario.target - FIRST_MEASUREMENT
        error = scenario.magnitude * readings[channel]
        network["can_freeze" if scenario.sensor_fault == SensorFault.FROZEN else "can_offset"][:] = 1 << channel
        if scenario.sensor_fault == SensorFault.DRIFT:
            network["drift_per_step"][:] = error * STEP_HOURS
        else:
            network["bias"][:] = error


@inlined
def _channels_of(groups: int) -> int:
    channels = 0
    for group in range(len(GROUPS)):
        if has(groups, group):
            channels |= GROUP_CHANNEL_BITS[group]
    return channels


@inlined
def analysers_settled_by(step: int) -> int:
    """The end of the window in which a change at this step leaves the delay line."""
    return (step + LINE_LENGTH + WINDOW_STEPS - 1) // WINDOW_STEPS * WINDOW_STEPS


@compiled
def apply_setting(network: Record, lane: int, setting: int, step: int) -> None:
    faulty = has(setting, SENSOR_FAULTY)
    offset = as_set(network.can_offset[lane]) if faulty else 0
    injected = as_set(network.can_inject[lane]) if has(setting, INJECTED) else 0
    if not network.offset[lane]:  # so a drift starts from zero each time
        network.drift_from_step[lane] = step - 1
    network.down_links[lane], network.injected[lane] = setting >> DOWN_LINKS, injected
    network.forced[lane] = as_set(network.can_force[lane]) if has(setting, INJECTED) else 0
    network.held[lane] = _channels_of(setting >> DOWN_LINKS) | injected
    network.delayed[lane] = _channels_of(setting >> BACKUP_LINKS)
    network.frozen[lane] = _channels_of(setting >> FROZEN_MODULES) | (as_set(network.can_freeze[lane]) if faulty else 0)
    network.offset[lane] = offset
    network.analysers_busy_until[lane] = (
        NEVER if (offset | injected) >> FIRST_GAS_ANALYSER else analysers_settled_by(step)
    )


@inlined
def unusual_channels(network: Record, live: np.ndarray) -> tuple[int, int, int]:
    """The sets that some live lane has injected, has held or delayed, and has frozen or offset."""
    injected = rerouted = corrupted = 0
    for lane in range(WIDTH):
        if live[lane]:
            injected |= as_set(network.injected[lane])
            rerouted |= as_set(network.held[lane] | network.delayed[lane])
            corrupted |= as_set(network.frozen[lane] | network.offset[lane])
    return injected, rerouted, corrupted


@inlined
def published_at(network: Record, step: int) -> Record:
    """The slot of this step holds, until it is published, what the backup sends."""
    return network.line[np.uint64(step + LINE_LENGTH) % np.uint64(LINE_LENGTH)]


@inlined
def rerouted_reading(network: Record, step: int, channel: int, newest: Lanes) -> Lanes:
    lanes, oldest = simd(network), load(published_at(network, step).values, channel)
    sent = where(lanes.delayed & CHANNEL_BIT[channel] != 0, oldest, newest)
    return where(lanes.held & CHANNEL_BIT[channel] != 0, load(network.delivered, channel), sent)


@inlined
def corrupted_reading(network: Record, channel: int, reading: Lanes, previous: Lanes, own_step: Lanes) -> Lanes:
    lanes = simd(network)
    error = lanes.bias + lanes.drift_per_step * (own_step - lanes.drift_from_step)
    reading = where(lanes.offset & CHANNEL_BIT[channel] != 0, reading + error, reading)
    return where(lanes.frozen & CHANNEL_BIT[channel] != 0, previous, reading)


@inlined
def pass_commands(network: Record, commands: Pack) -> Pack:
    lanes = simd(network)
    if any_lane(lanes.down_links & ACTUATOR_LINKS != 0):
        commands = where(lanes.down_links & VALVE_LINK_BITS != 0, lanes.applied, commands)
    lanes.applied = commands
    return commands
