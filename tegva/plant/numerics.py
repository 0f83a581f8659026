"""What a recipe's `numerics` chooses in the plant."""

import numpy as np

from tegva.jit import Record
from tegva.plant import substeps
from tegva.plant.dynamics import IN_STAGES, INTEGRATOR
from tegva.recipe import Recipe


def integrator_of(recipe: Recipe, model: int) -> Record:
    """`model` is the address of a process model."""
    least = recipe.plant.substeps
    limit = substeps.STIFFNESS_LIMIT if recipe.numerics == "stable" else np.inf
    return np.array([(model, IN_STAGES.address(substeps.integrate), least > 1, least, limit)], INTEGRATOR)[0]
