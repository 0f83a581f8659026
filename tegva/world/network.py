"""From the field to the controller and back: instrument and module faults, links, and the backup's delay line."""

import numpy as np

from tegva.clock import NEVER, STEP_HOURS, WINDOW_STEPS
from tegva.jit import Record, compiled, inlined
from tegva.jit.blocks import floats, load, prefetch, record, simd, store, words
from tegva.jit.lanes import Lanes, Pack, where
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
from tegva.world.bits import has
from tegva.world.rules import CHANNEL_BIT, GROUP_CHANNEL_BITS
from tegva.world.scenario import Scenario

BACKUP_DELAY_STEPS = 20
LINE_LENGTH = BACKUP_DELAY_STEPS + 1
VALVE_LINK_BITS = tuple(1 << LINKS.index(f"actuator:{group}") for group in VALVE_GROUPS.values())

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
    injected=words(),  # 1 or 0
    # The episode's sensor fault, whether or not it has begun: the channel as a set, and its error.
    can_freeze=words(),
    can_offset=words(),
    bias=floats(),
    drift_per_step=floats(),
    drift_from_step=floats(),
    # The analysers' values rarely change. Until this step they may, and after it their channels can be skipped.
    analysers_busy_until=floats(),
    line=(PUBLISHED, (LINE_LENGTH,)),  # what the last steps published, by step modulo the length
)


def start_network(network: Record, readings: np.ndarray, scenario: Scenario) -> None:
    network["delivered"][:] = network["line"]["values"] = readings
    network["applied"][:] = np.array(BASE_VALVES)[:, None]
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
def apply_setting(network: Record, lane: int, setting: int, step: int, injected_channels: int) -> None:
    faulty = has(setting, SENSOR_FAULTY)
    offset = np.int64(network.can_offset[lane]) if faulty else 0
    injected = injected_channels if has(setting, INJECTED) else 0
    if not network.offset[lane]:  # so a drift starts from zero each time
        network.drift_from_step[lane] = step - 1
    network.down_links[lane], network.injected[lane] = setting >> DOWN_LINKS, has(setting, INJECTED)
    network.held[lane] = _channels_of(setting >> DOWN_LINKS) | injected
    network.delayed[lane] = _channels_of(setting >> BACKUP_LINKS)
    network.frozen[lane] = _channels_of(setting >> FROZEN_MODULES) | (
        np.int64(network.can_freeze[lane]) if faulty else 0
    )
    network.offset[lane] = offset
    network.analysers_busy_until[lane] = (
        NEVER if (offset | injected) >> FIRST_GAS_ANALYSER else analysers_settled_by(step)
    )


@inlined
def deliver(network: Record, step: int, channel: int) -> Lanes:
    lanes = simd(network)
    newest = load(network.line[(step + LINE_LENGTH - 1) % LINE_LENGTH].values, channel)
    oldest = load(network.line[step % LINE_LENGTH].values, channel)
    prefetch(network.line[(step + 1) % LINE_LENGTH].values, channel)  # the line is too long to stay in the cache
    sent = where(lanes.delayed & CHANNEL_BIT[channel] != 0, oldest, newest)
    delivered = where(lanes.held & CHANNEL_BIT[channel] != 0, load(network.delivered, channel), sent)
    store(network.delivered, channel, delivered)
    return delivered


@inlined
def pass_commands(network: Record, commands: Pack) -> Pack:
    lanes = simd(network)
    applied = where(lanes.down_links & VALVE_LINK_BITS != 0, lanes.applied, commands)
    lanes.applied = applied
    return applied


@inlined
def sensor_error(network: Record, step: int) -> Lanes:
    lanes = simd(network)
    return lanes.bias + lanes.drift_per_step * (step - lanes.drift_from_step)


@inlined
def publish(network: Record, step: int, channel: int, field: Lanes, error: Lanes) -> None:
    lanes = simd(network)
    previous = load(network.line[(step + LINE_LENGTH - 1) % LINE_LENGTH].values, channel)
    reading = where(lanes.offset & CHANNEL_BIT[channel] != 0, field + error, field)
    reading = where(lanes.frozen & CHANNEL_BIT[channel] != 0, previous, reading)
    store(network.line[step % LINE_LENGTH].values, channel, reading)
