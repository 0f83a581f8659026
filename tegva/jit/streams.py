"""NumPy's default generator in compiled code, where it is far quicker to seed and to draw from.

A stream gives the draws of `numpy.random.default_rng` bit for bit. Its seeding is that of `SeedSequence`, and its words
are those of O'Neill's PCG64. numba's own ports of NumPy's distributions turn the words into draws.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tegva.jit.blocks import record
from tegva.jit.compiler import Record, compiled, inlined
from tegva.jit.numba_internals import distributions, intrinsic, ir, random_methods, supply_words, types
from tegva.jit.records import zeros_on_stack

POOL_WORDS = 4
STREAM = record(
    high="u8",  # the two halves of the generator's state
    low="u8",
    increment_high="u8",  # the two halves of what it adds at each step
    increment_low="u8",
    spare="i8",  # the unused half of the word that gave the last 32-bit draw, or -1
    pool=("u4", (POOL_WORDS,)),  # while seeding: the mixed entropy
    hash_factor="u4",  # while seeding: the last multiplier of the hash
    entropy=("u4", (POOL_WORDS,)),  # room for the caller to put a short entropy together
)
new_stream = zeros_on_stack(STREAM)

# SeedSequence has one hash for entropy going into its pool, and one for words coming out. Each has a first multiplier,
# and a factor that gives the next.
_HASH_IN, _HASH_OUT = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED)
_KEPT_FACTOR, _ADDED_FACTOR = np.uint32(0xCA01F9DD), np.uint32(0x4973F715)
_MULTIPLIER_HIGH, _MULTIPLIER_LOW = np.uint64(0x2360ED051FC65DA4), np.uint64(0x4385DF649FCCF645)
_ONE = np.uint64(1)

normal, geometric = compiled(distributions.random_standard_normal), compiled(distributions.random_geometric)
_word_up_to = compiled(random_methods.bounded_lemire_uint64)
_half_up_to = compiled(random_methods.buffered_bounded_lemire_uint32)


def child_entropy(entropy: Iterable[int]) -> np.ndarray:
    """Return the words that seed a child of `SeedSequence(entropy)`. The caller puts its number in the last."""
    words = [each >> bit & 0xFFFFFFFF for each in map(int, entropy) for bit in range(0, each.bit_length() or 1, 32)]
    return np.array([*words, *[0] * (POOL_WORDS - len(words)), 0], np.uint32)


@intrinsic
def _high_product(typing: Any, one: Any, other: Any) -> Any:
    """Return the upper 64 bits of the product of two words."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(each, wide) for each in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), arguments[0].type)

    return types.uint64(types.uint64, types.uint64), emit


@inlined
def _add(stream: Record, high: int, low: int) -> None:
    stream.low += low
    stream.high += high + np.uint64(stream.low < low)


@inlined
def _next_word(stream: Record) -> int:
    """Take a step of the 128-bit congruential generator, and return its folded and rotated state."""
    high, low = stream.high, stream.low
    stream.high = high * _MULTIPLIER_LOW + low * _MULTIPLIER_HIGH + _high_product(low, _MULTIPLIER_LOW)
    stream.low = low * _MULTIPLIER_LOW
    _add(stream, stream.increment_high, stream.increment_low)
    folded, turn = stream.high ^ stream.low, np.int64(stream.high >> 58)
    return np.uint64(folded >> turn) | np.uint64(folded << (-turn & 63))


@inlined
def _next_half(stream: Record) -> int:
    half, stream.spare = stream.spare, -1
    if half >= 0:
        return np.uint32(half)
    word = _next_word(stream)
    stream.spare = word >> 32
    return np.uint32(word)


@inlined
def uniform(stream: Record) -> float:
    """Return what `Generator.random()` does."""
    return np.int64(_next_word(stream) >> 11) * 2.0**-53


supply_words(STREAM, _next_word, _next_half, uniform)


@inlined
def integer_below(stream: Record, end: int) -> int:
    """Return what `Generator.integers(end)` does, for any positive `end` but 2**32."""
    if end > 2**32:
        return np.int64(_word_up_to(stream, np.uint64(end - 1)))
    return np.int64(_half_up_to(stream, np.uint32(end - 1))) if end > 1 else 0


@inlined
def _folded(value: int) -> int:
    return np.uint32(np.uint32(value) ^ np.uint32(value) >> 16)


@compiled
def _hashed(stream: Record, word: int, factor: int) -> int:
    masked = np.uint32(word) ^ stream.hash_factor
    stream.hash_factor *= np.uint32(factor)
    return _folded(masked * stream.hash_factor)


@compiled
def seed(stream: Record, entropy: np.ndarray) -> None:
    """Start a stream as `default_rng` does from an array of 32-bit words."""
    pool, stream.hash_factor = stream.pool, _HASH_IN[0]
    for place in range(POOL_WORDS):
        pool[place] = _hashed(stream, entropy[place] if place < len(entropy) else np.uint32(0), _HASH_IN[1])
    # Each word of the pool is mixed into the others, and then each further word of the entropy into all.
    for source in range(max(len(entropy), POOL_WORDS)):
        for place in range(POOL_WORDS):
            if place != source:
                added = _hashed(stream, pool[source] if source < POOL_WORDS else entropy[source], _HASH_IN[1])
                pool[place] = _folded(_KEPT_FACTOR * pool[place] - _ADDED_FACTOR * added)

    stream.hash_factor = _HASH_OUT[0]
    start_high, start_low = _word_from_pool(stream, 0), _word_from_pool(stream, 2)
    high, low = _word_from_pool(stream, 0), _word_from_pool(stream, 2)
    stream.increment_high, stream.increment_low = (
        np.uint64(high << 1) | np.uint64(low >> 63),
        np.uint64(low << 1) | _ONE,
    )
    stream.high, stream.low, stream.spare = stream.increment_high, stream.increment_low, -1
    _add(stream, start_high, start_low)
    _next_word(stream)


@compiled
def _word_from_pool(stream: Record, place: int) -> int:
    low = np.uint64(_hashed(stream, stream.pool[place], _HASH_OUT[1]))
    return low | np.uint64(np.uint64(_hashed(stream, stream.pool[place + 1], _HASH_OUT[1])) << 32)
