"""The built-in process model: the flowsheet that joins the units, its balances and instruments."""

from functools import partial
from typing import NamedTuple

from tegva.jit import Record, entry_point, inlined
from tegva.jit.blocks import simd, store, unchanging
from tegva.jit.lanes import Lanes, Pack
from tegva.jit.packs import entries, join, reciprocals, total
from tegva.plant import mixtures, seam, units
from tegva.plant.limits import EMPTY_LEVEL_FT3, FT3_PER_M3, LEVEL_PERCENT_PER_FT3, interlocks
from tegva.plant.mixtures import (
    CONDENSABLES,
    GAS_CONSTANT,
    GAS_CONSTANT_AS_HEAT,
    GASES,
    MOLAR_MASS,
    ZERO_CELSIUS,
    Cubic,
    enthalpy,
    enthalpy_curve,
)
from tegva.plant.seam import Channel, Condition, Valve, single, singles

REACTOR_VOLUME, SEPARATOR_VOLUME, HEADER_VOLUME = 1300.0, 3500.0, 5000.0
REACTOR_WATER_HOLDUP, CONDENSER_WATER_HOLDUP = 7060.0, 11138.0
SEPARATOR_UNDERFLOW_RANGE, STRIPPER_UNDERFLOW_RANGE = 1500.0, 1000.0
REACTOR_INLET_COEFFICIENT, REACTOR_OUTLET_COEFFICIENT, PURGE_COEFFICIENT = 1937.6, 4574.21, 0.151169
ATMOSPHERE = 760.0

# The A and D feeds carry a trace of B, and the E feed one of F.
PURITY, TRACE = singles(0.9999, 1e-4)
A_FEED = mixtures.fixed_vapour((PURITY, TRACE, 0, 0, 0, 0, 0, 0))
D_FEED = mixtures.fixed_vapour((0, TRACE, 0, PURITY, 0, 0, 0, 0))
E_FEED = mixtures.fixed_vapour((0, 0, 0, 0, PURITY, TRACE, 0, 0))

KG_PER_LB = single(0.454)
KSCM_PER_MOLE = single(0.359) / FT3_PER_M3
KG_PER_MOLE_OF_D_FEED = (TRACE * MOLAR_MASS[mixtures.B] + PURITY * MOLAR_MASS[mixtures.D]) * KG_PER_LB
KG_PER_MOLE_OF_E_FEED = (PURITY * MOLAR_MASS[mixtures.E] + TRACE * MOLAR_MASS[mixtures.F]) * KG_PER_LB
FEED_UNITS = (KSCM_PER_MOLE, KG_PER_MOLE_OF_D_FEED, KG_PER_MOLE_OF_E_FEED, KSCM_PER_MOLE)
KPA_PER_MMHG = single(101.325) / ATMOSPHERE
STEAM_KG_PER_MMBTU, KW_PER_MMBTU = 1040.0 * KG_PER_LB, 293.07
A_TO_F = tuple(range(6))


class Feeds(NamedTuple):
    """The four fresh feeds, in lb-mol and MMBTU per hour."""

    a: Lanes
    d: Lanes
    e: Lanes
    ac: Lanes  # the mixed feed of A and C
    to_header: Pack  # the flow of each species in the A, D and E feeds together
    heat_to_header: Lanes
    to_stripper: Pack  # the flow of each gas in the A and C feed
    heat_to_stripper: Lanes


@inlined
def fresh_feeds(valves: Pack, conditions: Pack) -> Feeds:
    a = valves[Valve.FEED_A] * conditions[Condition.A_FEED_RANGE] * 0.01
    d = valves[Valve.FEED_D] * conditions[Condition.D_FEED_RANGE] * 0.01
    e = valves[Valve.FEED_E] * conditions[Condition.E_FEED_RANGE] * 0.01
    ac = valves[Valve.FEED_AC] * conditions[Condition.AC_FEED_RANGE] * 0.01 + 1e-10
    to_header = join(PURITY * a, TRACE * (a + d), 0.0, PURITY * d, PURITY * e, TRACE * e, 0.0, 0.0)
    heat_to_header = (
        a * enthalpy(A_FEED, conditions[Condition.A_FEED_TEMPERATURE])
        + d * enthalpy(D_FEED, conditions[Condition.D_FEED_TEMPERATURE])
        + e * enthalpy(E_FEED, conditions[Condition.E_FEED_TEMPERATURE])
    )
    share_a, share_b = conditions[Condition.AC_FEED_SHARE_A], conditions[Condition.AC_FEED_SHARE_B]
    to_stripper = ac * join(share_a, share_b, 1.0 - share_a - share_b)
    heat_to_stripper = enthalpy(enthalpy_curve(to_stripper, mixtures.GAS), conditions[Condition.AC_FEED_TEMPERATURE])
    return Feeds(a, d, e, ac, to_header, heat_to_header, to_stripper, heat_to_stripper)


@inlined
def vessel_temperatures(states: Pack, guesses: Pack) -> Pack:
    """Return the temperatures of the reactor, the separator, the stripper and the header, from their energies."""
    stripper_moles, header_moles = states[seam.STRIPPER_MOLES], states[seam.HEADER_MOLES]
    reactor = enthalpy_curve(states[seam.REACTOR_MOLES][CONDENSABLES], mixtures.LIQUID)
    separator = enthalpy_curve(states[seam.SEPARATOR_MOLES][CONDENSABLES], mixtures.LIQUID)
    stripper = enthalpy_curve(stripper_moles[CONDENSABLES], mixtures.LIQUID)
    header = enthalpy_curve(header_moles, mixtures.VAPOUR)
    dissolved = total(stripper_moles[GASES] * mixtures.DISSOLVED_GAS_HEAT)
    flow_work = GAS_CONSTANT_AS_HEAT * total(header_moles)  # per kelvin: the header's state is internal energy
    curves = Cubic(
        0.0,
        join(reactor.linear, separator.linear, stripper.linear + dissolved, header.linear - flow_work),
        join(reactor.square, separator.square, stripper.square, header.square),
        join(reactor.cube, separator.cube, stripper.cube, header.cube),
    )
    heats = join(
        states[seam.REACTOR_ENERGY],
        states[seam.SEPARATOR_ENERGY],
        states[seam.STRIPPER_ENERGY],
        states[seam.HEADER_ENERGY] - header.constant + flow_work * ZERO_CELSIUS,
    )
    return mixtures.solve_temperatures(curves, heats, guesses)


@partial(entry_point, for_c=True)
def evaluate(block: Record) -> None:
    """Fill in a PROCESS record's rates, readings and trip code.

    A flow `per_mmhg` or `per_mole` is multiplied by its source's partial pressures or holdups to give each species.
    Each result is written as soon as it is known, which frees its registers. A `store` fills a row for each value,
    from the named one on; a vessel's energy follows its moles.
    """
    process = simd(block)
    given = unchanging(process)
    states, valves, conditions = given.states, given.valves, given.conditions
    temperatures = vessel_temperatures(states, process.temperatures)
    process.temperatures = temperatures
    reactor_moles, separator_moles = states[seam.REACTOR_MOLES], states[seam.SEPARATOR_MOLES]
    stripper_moles, header_moles = states[seam.STRIPPER_MOLES], states[seam.HEADER_MOLES]
    reactor_water, condenser_water = states[seam.REACTOR_WATER_OUT], states[seam.CONDENSER_WATER_OUT]
    rates, readings = block.rates, block.readings

    # What is in each vessel.
    reactor_temperature, separator_temperature, stripper_temperature, header_temperature = entries(temperatures)
    header_total = total(header_moles)
    liquids = join(total(reactor_moles[CONDENSABLES]), total(separator_moles[CONDENSABLES]), total(stripper_moles))
    per_reactor_mole, per_separator_mole, per_stripper_mole, per_header_mole, per_header_pound = entries(
        reciprocals(join(liquids, header_total, total(header_moles * MOLAR_MASS)))
    )
    store(readings, Channel.REACTOR_TEMPERATURE, reactor_temperature)
    store(readings, Channel.SEPARATOR_TEMPERATURE, separator_temperature)
    store(readings, Channel.STRIPPER_TEMPERATURE, stripper_temperature)
    store(readings, Channel.REACTOR_WATER_OUT, join(reactor_water, condenser_water))
    store(readings, Channel.REACTOR_FEED_A, header_moles[A_TO_F] * (100.0 * per_header_mole))
    store(readings, Channel.PRODUCT_D, stripper_moles[CONDENSABLES] * (100.0 * per_stripper_mole))
    header_mole_kelvins = header_total * (header_temperature + ZERO_CELSIUS)
    header_pressure = header_mole_kelvins * (GAS_CONSTANT / HEADER_VOLUME)

    # The stripper: the A and C feed rises through the separator's liquid.
    underflow_per_mole = valves[Valve.SEPARATOR_UNDERFLOW] * (SEPARATOR_UNDERFLOW_RANGE / 100) * per_separator_mole
    underflow_heat = underflow_per_mole * states[seam.SEPARATOR_ENERGY]
    feeds = fresh_feeds(valves, conditions)
    store(readings, Channel.FEED_A, join(feeds.a, feeds.d, feeds.e, feeds.ac) * FEED_UNITS)
    underflow = underflow_per_mole * separator_moles[CONDENSABLES]
    shares = units.stripped_shares(feeds.ac, underflow_per_mole * liquids[1], stripper_temperature)
    overhead = join(feeds.to_stripper * units.GAS_STRIPPED, underflow * shares)
    overhead_heat = enthalpy(enthalpy_curve(overhead, mixtures.VAPOUR), stripper_temperature)
    product_per_mole = valves[Valve.STRIPPER_UNDERFLOW] * (STRIPPER_UNDERFLOW_RANGE / 100) * per_stripper_mole
    steam = units.steam_duty(valves[Valve.STRIPPER_STEAM], conditions[Condition.STEAM_GAIN], stripper_temperature)
    store(readings, Channel.STEAM, steam * STEAM_KG_PER_MMBTU)
    stripper_gain = join(feeds.to_stripper, underflow) - overhead - product_per_mole * stripper_moles
    product_heat = product_per_mole * states[seam.STRIPPER_ENERGY]
    stripper_heating = feeds.heat_to_stripper + underflow_heat - overhead_heat - product_heat + steam
    store(rates, seam.STRIPPER_MOLES[0], join(stripper_gain, stripper_heating))

    # The reactor and the separator, with their levels and pressures.
    reactor = units.two_phase_vessel(reactor_moles, per_reactor_mole, reactor_temperature, REACTOR_VOLUME)
    separator = units.two_phase_vessel(separator_moles, per_separator_mole, separator_temperature, SEPARATOR_VOLUME)
    made, reaction_heat = units.react(reactor, conditions[Condition.G_KINETICS], conditions[Condition.H_KINETICS])
    stripper_volume = mixtures.liquid_volume(stripper_moles[CONDENSABLES], stripper_temperature)
    stripper_volume = stripper_volume + total(stripper_moles[GASES] * mixtures.GAS_MOLAR_MASS)
    volumes = join(reactor.liquid_volume, separator.liquid_volume, stripper_volume)
    reactor_level, separator_level, stripper_level = entries((volumes - EMPTY_LEVEL_FT3) * LEVEL_PERCENT_PER_FT3)
    reactor_kpa, separator_kpa, header_kpa = entries(
        (join(reactor.pressure, separator.pressure, header_pressure) - ATMOSPHERE) * KPA_PER_MMHG
    )
    process.trip_code = interlocks(reactor_kpa, reactor_temperature, volumes)
    underflow_m3 = underflow_per_mole * separator.liquid_volume * (1 / FT3_PER_M3)
    product_m3 = product_per_mole * stripper_volume * (1 / FT3_PER_M3)
    store(readings, Channel.REACTOR_PRESSURE, join(reactor_kpa, reactor_level))
    store(readings, Channel.SEPARATOR_LEVEL, join(separator_level, separator_kpa, underflow_m3))
    store(readings, Channel.STRIPPER_LEVEL, join(stripper_level, header_kpa, product_m3))

    # The gas loop: header, reactor, condenser and separator, then the purge or the compressor.
    per_reactor_mass, per_separator_mass, per_separator_mmhg = entries(
        reciprocals(join(reactor.molar_mass_times_pressure, separator.molar_mass_times_pressure, separator.pressure))
    )
    inlet_per_mole = (
        units.root_of_drop(header_pressure, reactor.pressure) * REACTOR_INLET_COEFFICIENT * per_header_pound
    )
    inlet_heat = inlet_per_mole * (states[seam.HEADER_ENERGY] + GAS_CONSTANT_AS_HEAT * header_mole_kelvins)
    opening = REACTOR_OUTLET_COEFFICIENT * (1.0 - 0.25 * conditions[Condition.REACTOR_OUTLET_BLOCKAGE])
    outlet_per_mmhg = units.root_of_drop(reactor.pressure, separator.pressure) * opening * per_reactor_mass
    outlet_heat = outlet_per_mmhg * reactor.molar_enthalpy_times_pressure
    purge_mass = valves[Valve.PURGE] * PURGE_COEFFICIENT * units.root_of_drop(separator.pressure, ATMOSPHERE)
    recycle_mass, work = units.compress(
        separator, per_separator_mmhg, header_pressure, valves[Valve.COMPRESSOR_RECYCLE]
    )
    purge_per_mmhg, recycle_per_mmhg, work = entries(join(purge_mass, recycle_mass, work) * per_separator_mass)
    vapour_per_mmhg = purge_per_mmhg + recycle_per_mmhg
    store(readings, Channel.RECYCLE, recycle_per_mmhg * separator.pressure * KSCM_PER_MOLE)
    store(readings, Channel.REACTOR_FEED, inlet_per_mole * header_total * KSCM_PER_MOLE)
    store(readings, Channel.PURGE, purge_per_mmhg * separator.pressure * KSCM_PER_MOLE)
    store(readings, Channel.COMPRESSOR_WORK, work * KW_PER_MMBTU)
    store(readings, Channel.PURGE_A, separator.partial_pressures * (100.0 * per_separator_mmhg))

    # The two coolers.
    cooling = units.reactor_duty(reactor, reactor_water, valves[Valve.AGITATOR], conditions[Condition.REACTOR_FOULING])
    condensing = units.condenser_duty(
        outlet_per_mmhg * reactor.pressure,
        reactor_temperature,
        condenser_water,
        conditions[Condition.CONDENSER_FOULING],
    )
    reactor_gpm = valves[Valve.REACTOR_WATER] * conditions[Condition.REACTOR_WATER_RANGE] * 0.01
    condenser_gpm = valves[Valve.CONDENSER_WATER] * conditions[Condition.CONDENSER_WATER_RANGE] * 0.01
    reactor_warming = units.water_warming(
        reactor_gpm, conditions[Condition.REACTOR_WATER_IN], reactor_water, cooling, REACTOR_WATER_HOLDUP
    )
    condenser_warming = units.water_warming(
        condenser_gpm, conditions[Condition.CONDENSER_WATER_IN], condenser_water, condensing, CONDENSER_WATER_HOLDUP
    )
    store(rates, seam.REACTOR_WATER_OUT, join(reactor_warming, condenser_warming))

    # Moles and energy of the reactor, the separator and the header.
    outlet, inlet = outlet_per_mmhg * reactor.partial_pressures, inlet_per_mole * header_moles
    reactor_heating = inlet_heat - outlet_heat + reaction_heat + cooling
    store(rates, seam.REACTOR_MOLES[0], join(inlet - outlet + made, reactor_heating))
    separator_gain = outlet - vapour_per_mmhg * separator.partial_pressures - join(0.0, 0.0, 0.0, underflow)
    vapour_heat = vapour_per_mmhg * separator.molar_enthalpy_times_pressure
    separator_heating = outlet_heat - vapour_heat - work - underflow_heat + condensing
    store(rates, seam.SEPARATOR_MOLES[0], join(separator_gain, separator_heating))
    header_gain = feeds.to_header + overhead + recycle_per_mmhg * separator.partial_pressures - inlet
    recycle_heat = recycle_per_mmhg * separator.molar_enthalpy_times_pressure
    header_heating = feeds.heat_to_header + overhead_heat + recycle_heat + work - inlet_heat
    store(rates, seam.HEADER_MOLES[0], join(header_gain, header_heating))
