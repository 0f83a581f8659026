"""Physical properties of mixtures of the eight species. Units are the kernel's: lb, lb-mol, ft³, mmHg, MMBTU, °C."""

import math
from typing import NamedTuple

import numpy as np

from tegva.jit import inlined
from tegva.jit.elementary import exp
from tegva.jit.lanes import Lanes, Pack, any_lane, where
from tegva.jit.packs import reciprocals, total, weighted_total
from tegva.plant.seam import single, singles

A, B, C, D, E, F, G, H = range(8)
GASES = (A, B, C)  # they do not condense
CONDENSABLES = (D, E, F, G, H)

MOLAR_MASS = singles(2.0, 25.4, 28.0, 32.0, 46.0, 48.0, 62.0, 76.0)
GAS_MOLAR_MASS, CONDENSABLE_MOLAR_MASS = MOLAR_MASS[:D], MOLAR_MASS[D:]
ZERO_CELSIUS = single(273.15)
GAS_CONSTANT = single(998.9)  # mmHg ft³ / (lb-mol K)
GAS_CONSTANT_AS_HEAT = 3.57696e-6  # MMBTU / (lb-mol K)

# ln(vapour pressure) = a + b / (T + c), for D, E, G and H. F's is E's.
ANTOINE_A = singles(15.92, 16.35, 16.43, 17.21)
ANTOINE_B = singles(-1444.0, -2114.0, -2748.0, -3318.0)
ANTOINE_C = singles(259.0, 265.5, 232.9, 249.6)
ANTOINE_ROWS = (0, 1, 1, 2, 3)

# Liquid density of the condensables as a quadratic in T. Dissolved gases count 1 lb/ft³.
DENSITY_AT_ZERO = singles(23.3, 33.9, 32.8, 49.9, 50.5)
DENSITY_LINEAR = singles(-0.07, -0.0957, -0.0995, -0.0191, -0.0541)
DENSITY_SQUARE = singles(-2e-4, -1.52e-4, -2.33e-4, -4.25e-4, -1.5e-4)

# Per lb: heat capacity as a quadratic in T (one row a power), and the heat of vaporisation.
LIQUID_HEAT_CAPACITY = np.array(
    [
        [1e-6, 1e-6, 1e-6, 9.6e-7, 5.73e-7, 6.52e-7, 5.15e-7, 4.71e-7],
        [0, 0, 0, 8.7e-9, 2.41e-9, 2.18e-9, 5.65e-10, 8.7e-10],
        [0, 0, 0, 4.81e-11, 1.82e-11, 1.94e-11, 3.82e-12, 2.62e-12],
    ]
)
VAPOUR_HEAT_CAPACITY = np.array(
    [
        [3.411e-6, 3.799e-7, 2.491e-7, 3.567e-7, 3.463e-7, 3.93e-7, 1.7e-7, 1.5e-7],
        [7.18e-10, 1.08e-9, 1.36e-11, 8.51e-10, 8.96e-10, 1.02e-9, 0, 0],
        [6e-13, -3.98e-13, -3.93e-14, -3.12e-13, -3.27e-13, -3.12e-13, 0, 0],
    ]
)
HEAT_OF_VAPORISATION = np.array([1e-6, 1e-6, 1e-6, 8.67e-5, 1.6e-4, 1.6e-4, 2.25e-4, 2.09e-4])
FAHRENHEIT_PER_CELSIUS = 1.8
SETTLED_CELSIUS, MOST_EXTRA_ROUNDS = 0.15, 4


class Cubic(NamedTuple):
    """Enthalpy as a polynomial in temperature. The coefficients are numbers, lanes or packs."""

    constant: Lanes
    linear: Lanes
    square: Lanes
    cube: Lanes


def _molar_enthalpy(latent: np.ndarray, heat_capacity: np.ndarray) -> np.ndarray:
    """Return the coefficients of each species' enthalpy per lb-mol, with one row for each power of the temperature."""
    return np.vstack([latent, heat_capacity * FAHRENHEIT_PER_CELSIUS / [[1], [2], [3]]]) * MOLAR_MASS


_LIQUID = _molar_enthalpy(np.zeros(8), LIQUID_HEAT_CAPACITY)
_VAPOUR = _molar_enthalpy(HEAT_OF_VAPORISATION, VAPOUR_HEAT_CAPACITY)


def _per_species(table: np.ndarray, species: tuple[int, ...]) -> Cubic:
    return Cubic(*map(tuple, table[:, species].tolist()))


def fixed_vapour(shares: tuple[float, ...]) -> Cubic:
    """Return the molar enthalpy of a vapour whose composition never changes."""
    return Cubic(*(math.fsum(row * shares) for row in _VAPOUR))


LIQUID = _per_species(_LIQUID, CONDENSABLES)
DISSOLVED_GAS_HEAT = _per_species(_LIQUID, GASES).linear
VAPOUR = _per_species(_VAPOUR, GASES + CONDENSABLES)
GAS = _per_species(_VAPOUR, GASES)


@inlined
def enthalpy_curve(moles: Pack, species: Cubic) -> Cubic:
    """Return a mixture's enthalpy as one cubic, so that the sum over its species is taken only once."""
    return Cubic(
        weighted_total(moles, species.constant),
        weighted_total(moles, species.linear),
        weighted_total(moles, species.square),
        weighted_total(moles, species.cube),
    )


@inlined
def enthalpy(curve: Cubic, temperature: Lanes) -> Lanes:
    return curve.constant + sensible_heat(curve, temperature)


@inlined
def sensible_heat(curve: Cubic, temperature: Lanes) -> Lanes:
    return temperature * (curve.linear + temperature * (curve.square + temperature * curve.cube))


@inlined
def heat_capacity(curve: Cubic, temperature: Lanes) -> Lanes:
    return curve.linear + temperature * (2.0 * curve.square + temperature * (3.0 * curve.cube))


@inlined
def _two_newton_steps(curves: Cubic, heats: Pack, guesses: Pack) -> Pack:
    inverse_slopes = reciprocals(heat_capacity(curves, guesses))
    closer = guesses - (sensible_heat(curves, guesses) - heats) * inverse_slopes
    inverse_slopes = inverse_slopes * (2.0 - heat_capacity(curves, closer) * inverse_slopes)  # spares a division
    return closer - (sensible_heat(curves, closer) - heats) * inverse_slopes


@inlined
def solve_temperatures(curves: Cubic, heats: Pack, guesses: Pack) -> Pack:
    """Return the temperatures at which the vessels hold these sensible heats.

    The guesses are the last step's temperatures. From those, one round of two Newton steps is enough except in a
    runaway.
    """
    temperatures = _two_newton_steps(curves, heats, guesses)
    for _ in range(MOST_EXTRA_ROUNDS):
        unsettled = total(abs(temperatures - guesses)) > SETTLED_CELSIUS
        if not any_lane(unsettled):
            break
        guesses = temperatures
        temperatures = where(unsettled, _two_newton_steps(curves, heats, guesses), guesses)
    return temperatures


@inlined
def liquid_volume(condensables: Pack, temperature: Lanes) -> Lanes:
    densities = DENSITY_AT_ZERO + (DENSITY_LINEAR + DENSITY_SQUARE * temperature) * temperature
    return total(condensables * CONDENSABLE_MOLAR_MASS * reciprocals(densities))


@inlined
def vapour_pressures(temperature: Lanes) -> Pack:
    """Return the vapour pressures of the five pure condensables."""
    return exp(ANTOINE_A + ANTOINE_B * reciprocals(temperature + ANTOINE_C))[ANTOINE_ROWS]
