"""The path from the instruments to the controller and back, with its faults.

An instrument reads a *field* value. Its I/O module *publishes* that, unless the sensor or the module is faulty. The
sensor link *delivers* it to the controller, unless the link is down. A backup link delivers it 20 steps late, out of a
delay line. Actuator links carry the controller's commands to the valves.
"""

import numpy as np

from tegva.jit import Record, compiled, inlined
from tegva.jit.bits import as_set, has, lowest, without_lowest
from tegva.jit.blocks import floats, load, record, simd, store, words
from tegva.jit.lanes import WIDTH, Lanes, Pack, any_lane, broadcast, where
from tegva.plant.seam import CHANNELS, FIRST_GAS_ANALYSER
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

# A setting is everything that a desk can do to its lane, packed into one integer. These are its fields' first bits.
DOWN_LINKS = 0  # the set of links that hold their last values
BACKUP_LINKS = DOWN_LINKS + len(LINKS)  # the set of sensor links that are on their backup
FROZEN_MODULES = BACKUP_LINKS + FIRST_ACTUATOR_LINK  # the set of groups whose module is frozen
SENSOR_FAULTY = FROZEN_MODULES + len(GROUPS)  # whether the episode's sensor fault is active
INJECTED = SENSOR_FAULTY + 1  # whether an attacker's forged readings or command get through
FEED_RESTORED = INJECTED + 1  # whether the attacker who shut the A feed is gone
PRODUCTION_LEVEL = FEED_RESTORED + 1  # one more than the index into PRODUCTION_FRACTIONS, so that no setting is 0

READINGS = record(values=floats(CHANNELS))
NETWORK = record(
    delivered=floats(CHANNELS),  # the values that the controller and the detectors get
    applied=floats(len(VALVES)),  # the valve commands that last got through
    # The lane's setting, unpacked into sets.
    down_links=words(),  # the links that are down
    held=words(),  # the channels that keep their last delivered value
    delayed=words(),  # the channels that come through a backup
    frozen=words(),  # the channels that keep their last published value
    offset=words(),  # the channels that have a bias or a drift
    injected=words(),  # the channels whose readings an attacker replaces
    forced=words(),  # the valves whose commands an attacker replaces
    # What the episode's attacker sends, whether or not it gets through.
    can_inject=words(),  # a set of channels
    can_force=words(),  # a set of valves
    forced_command=floats(),  # the command for those valves
    # The episode's sensor fault, whether or not it has begun.
    can_freeze=words(),  # the channel as a set, if it freezes
    can_offset=words(),  # the channel as a set, if it has a bias or a drift
    bias=floats(),  # in the channel's unit
    drift_per_step=floats(),  # in the channel's unit
    drift_from_step=floats(),  # the step at which the drift is zero
    # The analysers' values may change until this step. After it their channels can be skipped.
    analysers_busy_until=floats(),
    # The delay line: what the last steps published, by the common clock modulo its length.
    line=(READINGS, (LINE_LENGTH,)),
)


def start_network(network: Record, readings: np.ndarray, valves: np.ndarray) -> None:
    network["delivered"][:] = network["line"]["values"] = readings
    network["applied"][:] = valves


def set_sensor_fault(network: Record, readings: np.ndarray, scenario: Scenario) -> None:
    """Prepare the scenario's sensor fault, if it has one. Its size is relative to the base readings given."""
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
    """Return the set of channels that belong to a set of groups."""
    channels = 0
    for group in range(len(GROUPS)):
        if has(groups, group):
            channels |= GROUP_CHANNEL_BITS[group]
    return channels


@inlined
def analysers_settled_by(step: int) -> int:
    """Return the last step of the window in which a change at this step leaves the delay line."""
    return (step + LINE_LENGTH + WINDOW_STEPS - 1) // WINDOW_STEPS * WINDOW_STEPS


@compiled
def apply_setting(network: Record, lane: int, setting: int, step: int) -> None:
    """Unpack a setting into one lane's sets. It takes effect at `step`."""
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
    """Return three sets of channels over all live lanes: injected, held or delayed, and frozen or offset."""
    injected = rerouted = corrupted = 0
    for lane in range(WIDTH):
        if live[lane]:
            injected |= as_set(network.injected[lane])
            rerouted |= as_set(network.held[lane] | network.delayed[lane])
            corrupted |= as_set(network.frozen[lane] | network.offset[lane])
    return injected, rerouted, corrupted


@inlined
def place_in_line(step: int) -> int:
    return int(np.int64(np.uint64(step + LINE_LENGTH) % np.uint64(LINE_LENGTH)))


@inlined
def published_at(network: Record, step: int) -> Record:
    """Return a step's slot in the delay line. Until that step publishes, the slot holds what a backup delivers."""
    return network.line[place_in_line(step)]


@inlined
def copy_channels(channels: int, source: np.ndarray, target: np.ndarray) -> None:
    """Copy a set of channels from one READINGS record's values to another's."""
    while channels:
        store(target, lowest(channels), load(source, lowest(channels)))
        channels = without_lowest(channels)


@inlined
def reroute(network: Record, channels: int, oldest: np.ndarray, values: np.ndarray, sample: np.ndarray) -> None:
    """Replace these channels' newest `values` by the `oldest` where a backup delivers them, or by the held ones.

    The results also go to `sample`, and to the network's `delivered`, where a link that is down finds them again.
    """
    lanes = simd(network)
    while channels:
        channel = lowest(channels)
        bit = broadcast(CHANNEL_BIT[channel])
        sent = where(lanes.delayed & bit != 0, load(oldest, channel), load(values, channel))
        delivered = where(lanes.held & bit != 0, load(network.delivered, channel), sent)
        store(values, channel, delivered)
        store(sample, channel, delivered)
        store(network.delivered, channel, delivered)
        channels = without_lowest(channels)


@inlined
def corrupt(
    network: Record, channels: int, own_step: Lanes, previous: np.ndarray, values: np.ndarray, copy: np.ndarray
) -> None:
    """Give these channels' `values`, and their `copy`, any error, or the `previous` ones where they are frozen."""
    lanes = simd(network)
    while channels:
        channel = lowest(channels)
        bit, reading = broadcast(CHANNEL_BIT[channel]), load(values, channel)
        error = lanes.bias + lanes.drift_per_step * (own_step - lanes.drift_from_step)
        reading = where(lanes.offset & bit != 0, reading + error, reading)
        reading = where(lanes.frozen & bit != 0, load(previous, channel), reading)
        store(values, channel, reading)
        store(copy, channel, reading)
        channels = without_lowest(channels)


@inlined
def pass_commands(network: Record, commands: Pack) -> Pack:
    """Return the commands that reach the valves. An actuator link that is down repeats its last ones."""
    lanes = simd(network)
    if any_lane(lanes.down_links & ACTUATOR_LINKS != 0):
        commands = where(lanes.down_links & VALVE_LINK_BITS != 0, lanes.applied, commands)
    lanes.applied = commands
    return commands
