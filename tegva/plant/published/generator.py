"""The kernel's random generator. A draw multiplies its state in double precision, and keeps the low 32 bits.

Large products are rounded, which soon makes the state a multiple of 8. From then on no product is rounded, so one
multiplication skips any number of draws. It also limits the generator's period to 2^27 at best.
"""

import numpy as np

from tegva.jit import inlined
from tegva.jit.elementary import as_float
from tegva.jit.lanes import Lanes, any_lane, as_word, broadcast, first_lane

MULTIPLIER, MODULUS = 9228907, 2**32
LARGEST_STATE = 2**63 // MULTIPLIER * 3 // 2  # above any seed of a recipe; its product fits in 64 bits
LOW_BITS = np.uint64(MODULUS - 1)
ROUNDING_BITS = ~np.uint64(MODULUS - 8)  # a state without any of these gives exact products
DRAWS_PER_NOISE = 12
LONGEST_SKIP = 24 * DRAWS_PER_NOISE
POWERS = np.array([pow(MULTIPLIER, draws, MODULUS) for draws in range(LONGEST_SKIP + 1)], np.uint64)


def rollout_state(seed: int, wakeup: int, replicate: int, *variant: int) -> int:
    """Return the generator's state at the start of a rollout. At the start of an episode, the state is the seed."""
    stream = np.random.default_rng(np.random.SeedSequence([seed, wakeup, replicate, *variant], spawn_key=(3,)))
    return int(np.random.SeedSequence(int(stream.integers(2**63 - 1))).generate_state(1)[0]) | 1


@inlined
def _may_round(states: Lanes) -> bool:
    return any_lane(states & ROUNDING_BITS != 0)


@inlined
def _next_states(states: Lanes) -> Lanes:
    return as_word(as_float(states) * MULTIPLIER) & LOW_BITS


@inlined
def states_after(states: Lanes, draws: int) -> Lanes:
    """Return the generators' states after skipping this many draws."""
    while draws and _may_round(states):
        states, draws = _next_states(states), draws - 1
    return states * POWERS[draws] & LOW_BITS


@inlined
def signed_uniform(state: int) -> tuple[int, float]:
    """Return the next state of one generator, and its draw as a number between -1 and 1."""
    state = first_lane(_next_states(broadcast(state)))
    return state, state * (2.0 / MODULUS) - 1.0


@inlined
def unit_noise(states: Lanes) -> tuple[Lanes, Lanes]:
    """Return the generators' next states, and for each the sum of twelve uniforms minus 6."""
    total, last = broadcast(0), states
    if _may_round(states):
        for _ in range(DRAWS_PER_NOISE):
            last = _next_states(last)
            total = total + last
    else:
        for draws in range(1, DRAWS_PER_NOISE + 1):
            last = (states & LOW_BITS) * POWERS[draws] & LOW_BITS  # LLVM has a faster product for 32 bits
            total = total + last
    return last, as_float(total) * (1.0 / MODULUS) - 6.0
