"""Turns a recipe's `numerics` into the plant's starting state, its integrator, and the source of its noise.

Compiled functions are passed by address, so the published ones are compiled only for a recipe that asks for them.
"""

from functools import cache

import numpy as np

from tegva.jit import Record
from tegva.plant import substeps
from tegva.plant.dynamics import IN_STAGES, INTEGRATOR
from tegva.plant.noise import noise_key
from tegva.plant.operating_points import OPERATING_POINTS, PRINTED_BASE_CASE
from tegva.plant.published import runge_kutta
from tegva.plant.published.generator import LARGEST_STATE, MODULUS, rollout_state
from tegva.plant.published.tape import write_published
from tegva.plant.tape import WRITE_AHEAD, write_ahead
from tegva.recipe import Recipe


def operating_point(recipe: Recipe, mode: str) -> tuple[float, ...]:
    """Return the states and valve positions that the plant starts from in an operating mode."""
    return PRINTED_BASE_CASE if recipe.numerics == "published" else OPERATING_POINTS[mode]


def integrator_of(recipe: Recipe, model: int) -> Record:
    """Return the INTEGRATOR record for a recipe. `model` is the address of a process model."""
    least = recipe.plant.substeps
    if recipe.numerics == "published":
        in_stages, always = _published_addresses()["integrator"], True
    else:
        in_stages, always = IN_STAGES.address(substeps.integrate), least > 1
    # The published controller keeps the first-order method, under which all its stored results were made.
    second_order = recipe.plant.controller != "published"
    return np.array([(model, in_stages, always, second_order, least)], INTEGRATOR)[0]


def tape_writer(recipe: Recipe) -> int:
    """Return the address of the WRITE_AHEAD function that fills the recipe's process tapes."""
    return _published_addresses()["tape"] if recipe.numerics == "published" else WRITE_AHEAD.address(write_ahead)


def tape_key(recipe: Recipe, seed: int, *rollout: int) -> int:
    """Return the key of an episode's process tape. Given a wake-up and a replicate too, return that of a rollout's."""
    key = noise_key(recipe.noise_seed, seed, *rollout)
    if recipe.numerics != "published":
        return key
    if recipe.noise_seed or seed > LARGEST_STATE:
        return key % MODULUS | 1
    return rollout_state(seed, *rollout) if rollout else seed


@cache
def _published_addresses() -> dict[str, int]:
    return {"integrator": IN_STAGES.address(runge_kutta.integrate), "tape": WRITE_AHEAD.address(write_published)}
