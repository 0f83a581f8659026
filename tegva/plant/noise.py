"""Counter-based process noise. A draw depends only on its key, step and channel, so there is no state to save."""

import hashlib

import numpy as np

from tegva.jit import inlined
from tegva.jit.elementary import MANTISSA_BITS, ONE, as_float
from tegva.jit.lanes import Lanes, broadcast, from_bits

# The standard deviation of each measurement, in its own unit.
NOISE_LEVELS = np.array(
    [
        *(0.0012, 18.0, 22.0, 0.05, 0.2, 0.21, 0.3, 0.5, 0.01, 0.0017, 0.01),
        *(1.0, 0.3, 0.125, 1.0, 0.3, 0.115, 0.01, 1.15, 0.2, 0.01, 0.01),
        *(0.25, 0.1, 0.25, 0.1, 0.25, 0.025),
        *(0.25, 0.1, 0.25, 0.1, 0.25, 0.025, 0.05, 0.05),
        *(0.01, 0.01, 0.01, 0.5, 0.5),
    ]
)
STREAMS_PER_STEP = 128  # a channel's stream is its index; disturbances use those from 64

# The constants of Steele, Lea and Flood's SplitMix64.
GOLDEN_GAMMA = np.uint64(0x9E3779B97F4A7C15)
FIRST_MIXER = np.uint64(0xBF58476D1CE4E5B9)
SECOND_MIXER = np.uint64(0x94D049BB133111EB)

EVERY_OTHER_DIGIT = sum(31 << bit for bit in range(0, 60, 10))
ROOT_TWELVE = 3.4641016151377544


def noise_key(*identity: int) -> int:
    """Return a 64-bit key that is a hash of some integers, such as a seed, a wake-up and a replicate."""
    return int.from_bytes(hashlib.blake2b(repr(tuple(map(int, identity))).encode(), digest_size=8).digest(), "little")


@inlined
def random_word(keys: Lanes, step: int, stream: int) -> Lanes:
    """Return 64 random bits for each key, for one stream at one step."""
    word = keys + broadcast(np.uint64(step * STREAMS_PER_STEP + stream) * GOLDEN_GAMMA)
    word = (word ^ (word >> 30)) * FIRST_MIXER
    word = (word ^ (word >> 27)) * SECOND_MIXER
    return word ^ (word >> 31)


@inlined
def keys_ahead(keys: Lanes, steps: Lanes) -> Lanes:
    """Return the keys that draw at each step what the given keys draw `steps` later."""
    return keys_beside(keys, steps * STREAMS_PER_STEP)


@inlined
def keys_beside(keys: Lanes, streams: Lanes) -> Lanes:
    """Return the keys that draw in each stream what the given keys draw `streams` further on."""
    return keys + streams * GOLDEN_GAMMA


@inlined
def centred_uniform(word: Lanes) -> Lanes:
    """Turn a random word into a uniform number between -0.5 and 0.5."""
    return from_bits((word >> (64 - MANTISSA_BITS)) | ONE) - 1.5


@inlined
def sum_of_twelve_uniforms(word: Lanes) -> Lanes:
    """Turn one random word into the kernel's near-normal noise, with mean 0 and variance 1.

    The kernel adds twelve uniforms. Here twelve five-bit digits of the word are their leading bits. One more uniform,
    with the variance of all twelve remainders, stands in for the rest. That changes the fourth moment by a millionth.
    """
    pairs = (word & EVERY_OTHER_DIGIT) + ((word >> 5) & EVERY_OTHER_DIGIT)
    fours = pairs + (pairs >> 30)
    digit_sum = as_float((fours + (fours >> 10) + (fours >> 20)) & 1023)
    return (digit_sum - 12 * 15.5 + ROOT_TWELVE * centred_uniform(word * GOLDEN_GAMMA)) * (1 / 32)


@inlined
def measurement_noise(word: Lanes, level: Lanes, scale: float) -> Lanes:
    """Turn a random word into the noise of a channel with this entry of NOISE_LEVELS."""
    return sum_of_twelve_uniforms(word) * (level * scale)
