"""NumPy's random streams, seeded as `default_rng` seeds them. A tape needs a dozen, and NumPy takes 11 µs for each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random.bit_generator import ISeedSequence

from tegva.jit import entry_point, inlined

# The constants of NumPy's SeedSequence, which hashes entropy into a pool of four words, and the pool into a state.
POOL = 4
INTO_POOL, INTO_POOL_STEP, FROM_POOL, FROM_POOL_STEP = 0x43B0D7E5, 0x931E8875, 0x8B51F9DD, 0x58F38DED
MIX_OWN, MIX_OTHER = 0xCA01F9DD, 0x4973F715
WORD = 0xFFFFFFFF


def words_of(*numbers: int) -> list[int]:
    """Entropy as NumPy splits it."""
    return [number >> shift & WORD for number in numbers for shift in range(0, number.bit_length() or 1, 32)]


def padded(words: list[int]) -> list[int]:
    """Zeros up to the pool's size make no difference. A child's number comes after them."""
    return words + [0] * (POOL - len(words))


def streams(words: list[int], last_words: Sequence[int]) -> list[np.random.Generator]:
    """For each of `last_words`, the stream whose entropy is `words` and then that one."""
    entropy = np.array(padded([*words, 0]))
    states = np.empty((len(last_words), 2 * POOL), "<u4")
    _hash_entropy(entropy, len(words), np.array(last_words), np.empty(POOL, np.int64), states)
    return [np.random.Generator(np.random.PCG64(_Hashed(state))) for state in states.view("<u8")]  # type: ignore[arg-type]


class _Hashed(ISeedSequence):
    def __init__(self, state: np.ndarray) -> None:
        self.state = state

    def generate_state(self, n_words: int, dtype: Any = None) -> np.ndarray:
        return self.state


@inlined
def _hashed(word: int, factor: int, step: int) -> tuple[int, int]:
    """With the factor for the next word."""
    next_factor = factor * step & WORD
    word = (word ^ factor) * next_factor & WORD
    return word ^ word >> 16, next_factor


@entry_point
def _hash_entropy(entropy: np.ndarray, varied: int, choices: np.ndarray, pool: np.ndarray, states: np.ndarray) -> None:
    for row in range(len(choices)):
        entropy[varied], factor = choices[row], np.int64(INTO_POOL)
        for place in range(POOL):
            pool[place], factor = _hashed(entropy[place], factor, INTO_POOL_STEP)
        for source in range(len(entropy)):
            for place in range(POOL):
                if place != source:
                    word = pool[source] if source < POOL else entropy[source]
                    word, factor = _hashed(word, factor, INTO_POOL_STEP)
                    word = (MIX_OWN * pool[place] - MIX_OTHER * word) & WORD
                    pool[place] = word ^ word >> 16
        factor = np.int64(FROM_POOL)
        for place in range(2 * POOL):
            states[row, place], factor = _hashed(pool[place % POOL], factor, FROM_POOL_STEP)
