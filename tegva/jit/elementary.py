"""Elementary functions built from basic arithmetic, because a system's own differ between machines in the last bit."""

import math

from tegva.jit.compiler import entry_point, inlined
from tegva.jit.lanes import Lanes, bits_of, broadcast, first_lane, from_bits, maximum, minimum

LN2 = 0.6931471805599453
ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
EXPONENT_BIAS = 1023
MANTISSA_BITS = 52
ONE = EXPONENT_BIAS << MANTISSA_BITS
SQRT_HALF = 0x3FE6A09E667F3BCD
TWO_TO_THE_52 = (EXPONENT_BIAS + MANTISSA_BITS) << MANTISSA_BITS


@inlined
def clip(x: Lanes, low: Lanes, high: Lanes) -> Lanes:
    return minimum(maximum(x, low), high)


@inlined
def as_float(small_word: Lanes) -> Lanes:
    """Convert a whole number below 2^52 to a float, also on CPUs that have no vector instruction for that."""
    return from_bits(small_word | TWO_TO_THE_52) - 2.0**52


@inlined
def exp(x: Lanes) -> Lanes:
    """Return the exponential of an x within ±700, with a relative error of about 1e-14."""
    rounded = x * (1 / LN2) + ROUNDER
    r = x - (rounded - ROUNDER) * LN2
    r2 = r * r
    r4 = r2 * r2
    first = (1.0 + r) + r2 * (1 / 2 + r * (1 / 6))
    second = (1 / 24 + r * (1 / 120)) + r2 * (1 / 720 + r * (1 / 5040))
    third = (1 / 40320 + r * (1 / 362880)) + r2 * (1 / 3628800 + r * (1 / 39916800))
    return from_bits(bits_of(first + r4 * (second + r4 * third)) + (bits_of(rounded) << MANTISSA_BITS))


@inlined
def log(x: Lanes) -> Lanes:
    """Return the natural logarithm of a positive x that is not subnormal, with an absolute error of about 1e-14."""
    biased_exponent = (bits_of(x) + (ONE - SQRT_HALF)) >> MANTISSA_BITS
    mantissa = from_bits(bits_of(x) + ONE - (biased_exponent << MANTISSA_BITS))  # between 0.707 and 1.414
    s = (mantissa - 1.0) / (mantissa + 1.0)
    s2 = s * s
    s4 = s2 * s2
    first = (2.0 + s2 * (2 / 3)) + s4 * (2 / 5 + s2 * (2 / 7))
    second = (2 / 9 + s2 * (2 / 11)) + s4 * (2 / 13 + s2 * (2 / 15))
    return (as_float(biased_exponent) - EXPONENT_BIAS) * LN2 + s * (first + s4 * s4 * second)


@entry_point
def portable_exp(x: float) -> float:
    """Return `exp(x)` with the same bits on every machine. Python code uses it for results that are stored."""
    return 0.0 if x < -700.0 else math.inf if x > 700.0 else first_lane(exp(broadcast(x)))


@entry_point
def portable_log(x: float) -> float:
    """Return `log(x)` with the same bits on every machine, or minus infinity for an x of 1e-300 or less."""
    return first_lane(log(broadcast(x))) if x > 1e-300 else -math.inf
