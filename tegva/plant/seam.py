"""The interface of a process model: the PROCESS record, which the model reads and writes at each step.

Both the built-in model and the kernel implement it. kernel_bindings/evaluate.c has the same layout.
"""

from enum import IntEnum

import numpy as np

from tegva.jit.blocks import floats, record
from tegva.vocabulary import MEASUREMENTS, VALVES

# Where the 38 states sit. Amounts are in lb-mol of species A to H, energies in MMBTU, temperatures in °C.
REACTOR_MOLES, REACTOR_ENERGY = tuple(range(8)), 8
SEPARATOR_MOLES, SEPARATOR_ENERGY = tuple(range(9, 17)), 17
STRIPPER_MOLES, STRIPPER_ENERGY = tuple(range(18, 26)), 26
HEADER_MOLES, HEADER_ENERGY = tuple(range(27, 35)), 35
REACTOR_WATER_OUT, CONDENSER_WATER_OUT = 36, 37
STATES = 38

CHANNELS = len(MEASUREMENTS)
FIRST_GAS_ANALYSER = 22  # the channels before it are read at every step
FIRST_PRODUCT_ANALYSER = 36
ALL_CHANNELS, CONTINUOUS_CHANNELS = (1 << CHANNELS) - 1, (1 << FIRST_GAS_ANALYSER) - 1  # as sets


class Valve(IntEnum):
    FEED_D = 0
    FEED_E = 1
    FEED_A = 2
    FEED_AC = 3
    COMPRESSOR_RECYCLE = 4
    PURGE = 5
    SEPARATOR_UNDERFLOW = 6
    STRIPPER_UNDERFLOW = 7
    STRIPPER_STEAM = 8
    REACTOR_WATER = 9
    CONDENSER_WATER = 10
    AGITATOR = 11


class Channel(IntEnum):
    """The measurements that code refers to by name."""

    FEED_A = 0
    FEED_D = 1
    FEED_E = 2
    FEED_AC = 3
    RECYCLE = 4
    REACTOR_FEED = 5
    REACTOR_PRESSURE = 6
    REACTOR_LEVEL = 7
    REACTOR_TEMPERATURE = 8
    PURGE = 9
    SEPARATOR_TEMPERATURE = 10
    SEPARATOR_LEVEL = 11
    SEPARATOR_PRESSURE = 12
    SEPARATOR_UNDERFLOW = 13
    STRIPPER_LEVEL = 14
    PRODUCTION = 16
    STRIPPER_TEMPERATURE = 17
    STEAM = 18
    COMPRESSOR_WORK = 19
    REACTOR_WATER_OUT = 20
    REACTOR_FEED_A = 22
    REACTOR_FEED_C = 24
    PURGE_A = 28
    PRODUCT_D = 36
    PRODUCT_G = 39


class Condition(IntEnum):
    """The outside conditions that disturbances move, in the kernel's order."""

    AC_FEED_SHARE_A = 0
    AC_FEED_SHARE_B = 1
    D_FEED_TEMPERATURE = 2
    AC_FEED_TEMPERATURE = 3
    REACTOR_WATER_IN = 4
    CONDENSER_WATER_IN = 5
    G_KINETICS = 6
    H_KINETICS = 7
    STEAM_GAIN = 8
    REACTOR_FOULING = 9
    CONDENSER_FOULING = 10
    REACTOR_OUTLET_BLOCKAGE = 11
    A_FEED_TEMPERATURE = 12
    E_FEED_TEMPERATURE = 13
    A_FEED_RANGE = 14  # a range is the flow through a fully open valve
    D_FEED_RANGE = 15
    E_FEED_RANGE = 16
    AC_FEED_RANGE = 17
    REACTOR_WATER_RANGE = 18
    CONDENSER_WATER_RANGE = 19


PROCESS = record(
    # The model's inputs.
    states=floats(STATES),  # amounts, energies and cooling water temperatures, in the order given above
    valves=floats(len(VALVES)),  # positions, in percent
    # Of the reactor, separator, stripper and header. The model replaces these guesses by its solution.
    temperatures=floats(4),
    conditions=floats(len(Condition)),  # the outside conditions, indexed by Condition
    live=floats(),  # 1 or 0. A model may skip the lanes that have 0
    # The model's outputs.
    rates=floats(STATES),  # the change of each state per hour
    readings=floats(CHANNELS),  # the measurements, without noise or analyser delay
    trip_code=floats(),  # an index into TRIP_REASONS, or 0
)


def single(value: float) -> float:
    """Round a constant to single precision. The kernel does so with many, and the built-in model must match it."""
    return float(np.float32(value))


def singles(*values: float) -> tuple[float, ...]:
    return tuple(map(single, values))
