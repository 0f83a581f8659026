"""The filter: it takes a history, and gives weighted particles."""

import math
import threading
from functools import lru_cache

import numpy as np

from tegva.errors import InputError
from tegva.inference.evidence import evidence_of, wait_for
from tegva.inference.gains import Gains
from tegva.inference.history import Estimate, History, Progress
from tegva.inference.records import MEASURED, PARTICLE, UNKNOWN
from tegva.inference.setting import FAINT_NOISE, MOST_PARTICLES, Setting
from tegva.inference.windows import take_windows
from tegva.plant.noise import NOISE_LEVELS
from tegva.plant.seam import CHANNELS
from tegva.recipe import Recipe
from tegva.vocabulary.clock import STEP_SECONDS, WARM_UP_STEPS, WINDOW_STEPS, steps_covering
from tegva.world.engine import Engine
from tegva.world.physical.detectors import WARM_UP_WINDOWS, calibrate
from tegva.world.physical.meters import start_meters


class Filter:
    """The filter for one believed recipe and operating mode. Get it from `filter_of`, since it keeps its gains."""

    def __init__(self, engine: Engine, mode: int) -> None:
        self.setting = Setting(engine, mode)
        self.gains = Gains(self.setting)
        self.lock = threading.RLock()  # Whoever uses the setting's memory holds it.
        first = self.setting.first_particles
        self._start = Estimate(0, first, first["log_weight"], np.zeros((0, CHANNELS)))

    def update(self, progress: Progress, history: History) -> Estimate:
        """Return the estimate of the present. `progress` is moved on to the last window whose telemetry is complete."""
        complete_steps = history.step - math.floor(wait_for(self.setting.recipe) / STEP_SECONDS) - 1
        complete = max(complete_steps, 0) // WINDOW_STEPS
        reached = progress.estimate or self._start
        earlier = reached if reached.step <= complete * WINDOW_STEPS else self._start
        first = earlier.step // WINDOW_STEPS
        windows, completions = evidence_of(self.setting, history, first)
        with self.lock:
            settled = self._after(earlier, windows[: complete - first], completions)
            progress.estimate = settled if settled.step >= reached.step else reached
            return self._after(settled, windows[complete - first :], completions)

    def replay_loop(self, estimate: Estimate, noise: float = FAINT_NOISE) -> np.ndarray:
        """Return the readings that a replay attack would send, as far as the warm-up's means tell them."""
        recipe = self.setting.recipe
        if not (recipe.incidents.kind.get("replay") and len(estimate.warm_up_means) == WARM_UP_WINDOWS):
            return np.zeros((0, CHANNELS))
        steps = min(max(steps_covering(recipe.attacks.replay_seconds), 1), WARM_UP_STEPS)
        loop = np.repeat(estimate.warm_up_means, WINDOW_STEPS, axis=0)[-steps:]
        levels = NOISE_LEVELS[:MEASURED] * recipe.plant.noise_scale * noise * 12**0.5
        loop[:, :MEASURED] += levels * (np.random.default_rng(0).random((steps, MEASURED)) - 0.5)
        return loop

    def _after(self, estimate: Estimate, windows: np.ndarray, completions: np.ndarray) -> Estimate:
        """Return the estimate after some more windows."""
        warming = int(np.count_nonzero(windows["last_step"] <= WARM_UP_STEPS))
        if warming:
            means = np.vstack([estimate.warm_up_means, windows["mean"][:warming]])
            estimate = self._run(estimate, windows[:warming], completions, means)
            if estimate.step == WARM_UP_STEPS:
                self._end_warm_up(estimate)
        if warming < len(windows):
            estimate = self._run(estimate, windows[warming:], completions, estimate.warm_up_means)
        return estimate

    def _end_warm_up(self, estimate: Estimate) -> None:
        """Calibrate a new estimate's detectors and meters. A missing mean is taken from the window before."""
        recipe, means = self.setting.recipe, estimate.warm_up_means
        for window, row in enumerate(means):
            missing = np.isnan(row)
            row[missing] = (means[window - 1] if window else self.setting.engine.base_readings[self.setting.mode])[
                missing
            ]
        for lane in estimate.particles["lane"]:
            calibrate(lane["detectors"], means, recipe.detectors.deviation_floor)
            start_meters(lane, recipe.plant.near_limit_share)

    def _run(self, estimate: Estimate, windows: np.ndarray, completions: np.ndarray, means: np.ndarray) -> Estimate:
        work, loop, last_step = self.setting.work, self.replay_loop(estimate), int(windows["last_step"][-1])
        work.in_use[0], work.order[:] = len(estimate.particles), np.arange(MOST_PARTICLES)
        work.particles[: work.in_use[0]].view(np.uint8)[:] = estimate.particles.view(np.uint8)
        resumes = False
        while len(windows):
            done, missing = take_windows(self.setting.work._replace(loop=loop), windows, completions, resumes)
            windows, resumes = windows[done:], True
            if missing != UNKNOWN:
                self.gains.make(missing)
        rows = work.particles.view(np.uint8).reshape(MOST_PARTICLES, -1)[work.order[: work.in_use[0]]]
        return Estimate(last_step, rows.ravel().view(PARTICLE), work.weights[: work.in_use[0]].copy(), means)


def require_belief(recipe: Recipe) -> None:
    """Refuse a recipe whose views give no belief."""
    if recipe.why_no_belief:
        raise InputError(f"There is no belief in this world: {recipe.why_no_belief}.")


@lru_cache(maxsize=32)
def filter_of(engine: Engine, mode: int) -> Filter:
    """Return the filter for the engine of a believed recipe. It runs on the built-in process model."""
    recipe = engine.recipe
    require_belief(recipe)
    return _filter_for(recipe.model_copy(update={"follow_up": "act_first"}).model_dump_json(), mode)


@lru_cache(maxsize=8)
def _filter_for(recipe: str, mode: int) -> Filter:
    """Equal recipes share a filter, whichever process they came from."""
    return Filter(Engine(Recipe.model_validate_json(recipe)), mode)
