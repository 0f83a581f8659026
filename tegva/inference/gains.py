"""Makes the Kalman gains, from the linear models of a window.

Each effect of an incident has a linear model, and each model a gain for every age. The gains depend on the recipe
alone, so they are made once in a process, when a particle first needs them.
"""

from functools import cache

import numpy as np

from tegva.inference.algebra import add_products, eliminate, product
from tegva.inference.linear_models import Linear, LinearModels, trim_variances
from tegva.inference.records import AGES, HEALTHY, MEASURED, ROUGHNESS, Stage
from tegva.inference.setting import Setting

STEADY_AGE = 200  # A healthy plant's gain has settled by this age.
ROUGH_STEPS = 12  # A gain with more noise has settled after this many further windows.
LOADING = 0.05  # Each mean gets this share more variance, so that no gain rests on a fine difference between channels.
SPREAD_AGES = (0, 1, 2, 4, 8, 16, 32, AGES - 1)  # The uncertainty of the state is kept for these ages.


class Gains:
    """The gains of a setting. `make` puts those of one linear model into the setting's `work`."""

    def __init__(self, setting: Setting) -> None:
        self._setting = setting
        self._left: dict[int, dict[int, np.ndarray]] = {}  # by model and age, the covariance that a gain leaves
        self._models, self.spread = LinearModels(setting), cache(self._find_spread)

    def make(self, model: int) -> None:
        """Make the gains of a linear model, unless they exist."""
        if model in self._left:
            return
        background, hypothesis, stage = self._setting.models[model]
        linear = self._models.of(background, hypothesis if stage == Stage.ACTING else HEALTHY)
        if stage == Stage.QUIET:
            covariance = np.zeros((len(linear.effects),) * 2)
            for _ in range(STEADY_AGE):
                gain, covariance = _kalman_step(linear, covariance)
            self._keep(model, linear, [(gain, covariance)] * AGES)
            return
        before = int(self._setting.work.hypotheses["models"][background, hypothesis, stage - 1])
        self.make(before)
        first = self._models.with_unknown_start(linear, background, hypothesis) if stage == Stage.ACTING else linear
        steps = [_kalman_step(first, self._left[before][AGES - 1])]
        while len(steps) < AGES:
            steps.append(_kalman_step(linear, steps[-1][1]))
        self._keep(model, linear, steps)

    def _keep(self, model: int, linear: Linear, steps: list[tuple[np.ndarray, np.ndarray]]) -> None:
        """Store the gains of a model's ages, and make its others."""
        guessed_trims = np.append(np.zeros(MEASURED), trim_variances(self._setting)[self._setting.work.state_words])
        for added in (guessed_trims, *(roughness * roughness * linear.model_error for roughness in ROUGHNESS)):
            rough = linear._replace(noise=linear.noise + np.diag(added))
            steps.append(steps[AGES - 1])
            for _ in range(ROUGH_STEPS):
                steps[-1] = _kalman_step(rough, steps[-1][1])
        work, slot = self._setting.work, len(self._left)
        if slot == len(work.gains):
            larger = np.zeros((2 * slot, *work.gains.shape[1:]))
            larger[:slot] = work.gains
            work = self._setting.work = work._replace(gains=larger)
        work.gains[slot], work.slots[model] = [gain for gain, _ in steps], slot
        self._left[model] = {age: steps[age][1] for age in SPREAD_AGES}

    def _find_spread(self, model: int, age: int) -> np.ndarray:
        """Return the Cholesky factor of the uncertainty that is left in a particle's state, at one of SPREAD_AGES."""
        self.make(model)
        factor = self._left[model][age].copy()
        factor[np.diag_indices(len(factor))] *= 1 + 1e-9  # Some numbers are copies of others.
        eliminate(factor, len(factor))
        return factor


def _kalman_step(linear: Linear, covariance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a window's gain, and the covariance of the state after it, from the covariance before it."""
    joint = linear.noise.copy()
    add_products(joint, linear.effects, product(covariance, linear.effects))
    joint[range(MEASURED), range(MEASURED)] *= 1 + LOADING
    eliminate(joint, MEASURED)
    left = joint[MEASURED:, MEASURED:]
    return joint[:MEASURED].copy(), (left + left.T) / 2
