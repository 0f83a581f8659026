"""The interlocks: where the plant shuts down, and what its instruments read there."""

from typing import NamedTuple

from tegva.jit import inlined
from tegva.jit.lanes import Lanes, Pack, where
from tegva.jit.packs import entries
from tegva.plant.seam import Channel, single, singles

FT3_PER_M3 = single(35.3145)
STRIPPER_VOLUME = 156.5
EMPTY_LEVEL_FT3 = singles(84.6, 27.5, 78.25)  # reactor, separator, stripper
LEVEL_PERCENT_PER_FT3 = (100 / single(666.7), 100 / 290.0, 100 / STRIPPER_VOLUME)
LEVELS = (Channel.REACTOR_LEVEL.value, Channel.SEPARATOR_LEVEL.value, Channel.STRIPPER_LEVEL.value)

MOST_PRESSURE_KPA, MOST_TEMPERATURE = 3000.0, 175.0
MOST_LIQUID_FT3 = (24 * FT3_PER_M3, 12 * FT3_PER_M3, 8 * FT3_PER_M3)
LEAST_LIQUID_FT3 = (2 * FT3_PER_M3, FT3_PER_M3, FT3_PER_M3)


@inlined
def interlocks(pressure_kpa: Lanes, temperature: Lanes, liquid_volumes: Pack) -> Lanes:
    """Return the trip code, an index into TRIP_REASONS, or 0 for no trip. If several apply, the highest counts."""
    reactor, separator, stripper = entries(liquid_volumes)
    code = where(pressure_kpa > MOST_PRESSURE_KPA, 1.0, 0.0)
    code = where(reactor > MOST_LIQUID_FT3[0], 2.0, where(reactor < LEAST_LIQUID_FT3[0], 3.0, code))
    code = where(temperature > MOST_TEMPERATURE, 4.0, code)
    code = where(separator > MOST_LIQUID_FT3[1], 5.0, where(separator < LEAST_LIQUID_FT3[1], 6.0, code))
    return where(stripper > MOST_LIQUID_FT3[2], 7.0, where(stripper < LEAST_LIQUID_FT3[2], 8.0, code))


class Limit(NamedTuple):
    """The channel whose interlock causes a trip, and its reading at that moment."""

    channel: int
    reading: float  # the interlock acts on the true value, without noise


def _level(vessel: int, volumes: tuple[float, ...]) -> Limit:
    return Limit(LEVELS[vessel], (volumes[vessel] - EMPTY_LEVEL_FT3[vessel]) * LEVEL_PERCENT_PER_FT3[vessel])


# The limit behind each trip code.
TRIP_READINGS = {
    1: Limit(Channel.REACTOR_PRESSURE, MOST_PRESSURE_KPA),
    2: _level(0, MOST_LIQUID_FT3),
    3: _level(0, LEAST_LIQUID_FT3),
    4: Limit(Channel.REACTOR_TEMPERATURE, MOST_TEMPERATURE),
    5: _level(1, MOST_LIQUID_FT3),
    6: _level(1, LEAST_LIQUID_FT3),
    7: _level(2, MOST_LIQUID_FT3),
    8: _level(2, LEAST_LIQUID_FT3),
}
