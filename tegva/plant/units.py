"""The plant's units, after Downs and Vogel (1993): reactor, condenser, compressor and stripper. Flows are per hour."""

from typing import NamedTuple

from tegva.jit import inlined
from tegva.jit.elementary import clip, exp, log
from tegva.jit.lanes import Lanes, Pack, maximum, sqrt, where
from tegva.jit.packs import entries, join, reciprocals, total
from tegva.plant.mixtures import (
    CONDENSABLES,
    GAS_CONSTANT,
    GASES,
    MOLAR_MASS,
    VAPOUR,
    ZERO_CELSIUS,
    A,
    C,
    D,
    E,
    enthalpy,
    enthalpy_curve,
    liquid_volume,
    vapour_pressures,
)
from tegva.plant.seam import single, singles

# The reactions: A + C + D -> G, A + C + E -> H, A + E -> F, and 3 D -> 2 F.
LOG_RATE_FACTORS = singles(31.5859536, 3.00094014, 53.4060443)
ACTIVATION_KELVIN = singles(20130.85052843482, 10065.42526421741, 30196.27579265224)
ORDER_IN_A, ORDER_IN_C = 1.1544, 0.3735
D_TO_E_BYPRODUCT_RATE = 0.767488334
HEAT_OF_G, HEAT_OF_H = 0.06899381054, 0.05

# The cooling bundle is dry at 10 % of 780 ft³ and covered at 50 %.
BUNDLE_FT3_PER_PERCENT, BUNDLE_COVER_PER_PERCENT = single(7.8), single(0.025)
REACTOR_CONDUCTANCE = 0.85549
CONDENSER_CONDUCTANCE, CONDENSER_HALF_FLOW = single(0.404655), single(3528.73)
STEAM_CONDUCTANCE, STEAM_TEMPERATURE = single(0.03), 100.0
WATER_HEAT_PER_GPM = single(500.53)  # BTU / (h °F)
MMBTU_AS_WATER_HEAT = 1e6 / single(1.8)

COMPRESSOR_FULL_FLOW, COMPRESSOR_MAX_RATIO = 280275.0, single(1.3)
COMPRESSOR_CURVE = COMPRESSOR_FULL_FLOW / 1.197
COMPRESSION_HEAT = 1.8e-6 * 1.9872
RECYCLE_VALVE_COEFFICIENT = 53.349

GAS_STRIPPED = singles(0.995, 0.991, 0.99)
STRIPPING_FACTORS = singles(8.501, 11.402, 11.795, 0.048, 0.0242)
STRIPPED_WITHOUT_LIQUID = singles(0.9999, 0.999, 0.999, 0.99, 0.98)
LEAST_LIQUID_FEED = single(0.1)
# Volatility is a hyperbola in temperature, flat below COLD and straight above HOT.
COLD, COLD_VOLATILITY, HOT, HOT_OFFSET = singles(5.292, 0.1, 170.0, 120.262)
VOLATILITY_SCALE, VOLATILITY_POLE, VOLATILITY_OFFSET = singles(363.744, 177.0, 2.22579488)


class Vessel(NamedTuple):
    """The contents of the reactor or the separator: a liquid under its own vapour and the gases."""

    temperature: Lanes
    liquid_volume: Lanes
    vapour_volume: Lanes
    partial_pressures: Pack
    pressure: Lanes
    molar_mass_times_pressure: Lanes  # of the vapour
    molar_enthalpy_times_pressure: Lanes


@inlined
def two_phase_vessel(moles: Pack, per_liquid_mole: Lanes, temperature: Lanes, volume: float) -> Vessel:
    liquid = liquid_volume(moles[CONDENSABLES], temperature)
    vapour_volume = volume - liquid
    partial_pressures = join(
        moles[GASES] * (GAS_CONSTANT * (temperature + ZERO_CELSIUS) / vapour_volume),
        vapour_pressures(temperature) * (moles[CONDENSABLES] * per_liquid_mole),
    )
    return Vessel(
        temperature,
        liquid,
        vapour_volume,
        partial_pressures,
        total(partial_pressures),
        total(partial_pressures * MOLAR_MASS),
        enthalpy(enthalpy_curve(partial_pressures, VAPOUR), temperature),
    )


@inlined
def root_of_drop(upstream: Lanes, downstream: Lanes) -> Lanes:
    """Return the square root of a pressure drop, or 0 if the flow would reverse."""
    return sqrt(maximum(upstream - downstream, 0.0))


@inlined
def react(reactor: Vessel, g_kinetics: Lanes, h_kinetics: Lanes) -> tuple[Pack, Lanes]:
    """Return the moles of each species that the reactions make, and the heat that they release."""
    pressures = reactor.partial_pressures
    arrhenius = LOG_RATE_FACTORS - ACTIVATION_KELVIN * (1.0 / (reactor.temperature + ZERO_CELSIUS))
    log_drive = ORDER_IN_A * log(pressures[A]) + ORDER_IN_C * log(pressures[C])
    g_rate, h_rate, f_rate = entries(exp(join(arrhenius[0] + log_drive, arrhenius[1] + log_drive, arrhenius[2])))
    fed = (pressures[A] > 0.0) & (pressures[C] > 0.0)
    g = where(fed, g_rate * (g_kinetics * pressures[D] * reactor.vapour_volume), 0.0)
    h = where(fed, h_rate * (h_kinetics * pressures[E] * reactor.vapour_volume), 0.0)
    f_per_pressure = f_rate * (pressures[A] * reactor.vapour_volume)
    f_from_e = f_per_pressure * pressures[E]
    f_from_d = f_per_pressure * (D_TO_E_BYPRODUCT_RATE * pressures[D])
    made = join(-(g + h + f_from_e), 0.0, -(g + h), -(g + 1.5 * f_from_d), -(h + f_from_e), f_from_e + f_from_d, g, h)
    return made, HEAT_OF_G * g + HEAT_OF_H * h


@inlined
def reactor_duty(reactor: Vessel, water_temperature: Lanes, agitator: Lanes, fouling: Lanes) -> Lanes:
    """Return the heat that flows into the reactor from its cooling bundle, which is normally negative."""
    level = reactor.liquid_volume * (1 / BUNDLE_FT3_PER_PERCENT)
    covered = where(level > 50.0, 1.0, where(level < 10.0, 0.0, level * BUNDLE_COVER_PER_PERCENT - 0.25))
    speed = (agitator + 150.0) * 0.01
    conductance = covered * (speed * (2.75 - 0.5 * speed) - 2.5) * REACTOR_CONDUCTANCE
    return conductance * (water_temperature - reactor.temperature) * (1.0 - 0.35 * fouling)


@inlined
def condenser_duty(flow: Lanes, temperature: Lanes, water_temperature: Lanes, fouling: Lanes) -> Lanes:
    """Return the heat that flows into the reactor's outflow from the condenser's water, which is normally negative."""
    ratio = flow * (1 / CONDENSER_HALF_FLOW)
    fourth_power = (ratio * ratio) * (ratio * ratio)
    conductance = CONDENSER_CONDUCTANCE * fourth_power / (fourth_power + 1.0)
    return conductance * ((water_temperature - temperature) * (1.0 - 0.25 * fouling))


@inlined
def steam_duty(valve: Lanes, gain: Lanes, temperature: Lanes) -> Lanes:
    """Return the heat that the steam brings to the stripper."""
    return valve * (STEAM_CONDUCTANCE / 100) * (1.0 + gain) * maximum(STEAM_TEMPERATURE - temperature, 0.0)


@inlined
def water_warming(gallons_per_minute: Lanes, inlet: Lanes, outlet: Lanes, duty: Lanes, holdup: float) -> Lanes:
    """Return the rate of change of a cooler's outlet temperature."""
    return (gallons_per_minute * WATER_HEAT_PER_GPM * (inlet - outlet) - duty * MMBTU_AS_WATER_HEAT) * (1 / holdup)


@inlined
def compress(separator: Vessel, per_suction_pressure: Lanes, discharge: Lanes, valve: Lanes) -> tuple[Lanes, Lanes]:
    """Return the mass that goes on past the recycle valve, and the work times `molar_mass_times_pressure`."""
    ratio = clip(discharge * per_suction_pressure, 1.0, COMPRESSOR_MAX_RATIO)
    mass = COMPRESSOR_FULL_FLOW + COMPRESSOR_CURVE * (1.0 - ratio * ratio * ratio)
    work = mass * ((separator.temperature + 273.15) * COMPRESSION_HEAT * (discharge - separator.pressure))
    returned = valve * RECYCLE_VALVE_COEFFICIENT * root_of_drop(discharge, separator.pressure)
    return maximum(mass - returned, 0.001), work


@inlined
def stripped_shares(gas_feed: Lanes, liquid_feed: Lanes, temperature: Lanes) -> Pack:
    """Return the share of each condensable that leaves the stripper overhead."""
    volatility = VOLATILITY_SCALE / (VOLATILITY_POLE - temperature) - VOLATILITY_OFFSET
    volatility = where(
        temperature > HOT, temperature - HOT_OFFSET, where(temperature < COLD, COLD_VOLATILITY, volatility)
    )
    lift = STRIPPING_FACTORS * (gas_feed * volatility)
    return where(liquid_feed > LEAST_LIQUID_FEED, lift * reciprocals(lift + liquid_feed), STRIPPED_WITHOUT_LIQUID)
