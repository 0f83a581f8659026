"""Any recipe that is accepted must run. numba checks array bounds only if told so before it is imported."""

import os
import random
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest

import tegva
from tegva.errors import InputError
from tegva.recipe import load_recipe, recipe_options
from tegva.recipe.loading import load_variant
from tegva.recipe.merging import leaves
from tegva.recipe.value_types import FOLLOW_UPS, NUMERICS, WEIGHT_TABLES
from tegva.vocabulary import DISTURBANCES, MEASUREMENTS

# The ends of the documented ranges, and a few values between. One that a key does not accept is passed over.
NUMBERS = (0, 1e-9, 0.01, 0.5, 1, 2, 3, 8, 10, 34, 60, 200, 1800, 10_000, 86_400, 100_000, 604_800, 1e9, 2**40)
SLOW_KEYS = {  # kept small, or the test would take hours
    "episodes": (2,),
    "replicates": (1, 2, 3, 9),
    "horizon": (1800, 3600, 12_600),
    "decisions.per_episode": (1, 3, 10),
    "plant.substeps": (1, 1, 3),
    "incidents.duration": (60, 2000, 9000, 21_600),
}


def random_value(rng, key, default):
    name = key.rpartition(".")[2]
    if key in SLOW_KEYS:
        return rng.choice(SLOW_KEYS[key])
    if key == "follow_up":
        return rng.choice(FOLLOW_UPS)
    if key == "numerics":
        return rng.choice(NUMERICS)
    if isinstance(default, dict):
        choices = WEIGHT_TABLES[name][1]
        return {choice: rng.choice(NUMBERS) for choice in rng.sample(choices, rng.randint(1, len(choices)))}
    if name in ("sensors", "disturbances"):
        return rng.choices(MEASUREMENTS if name == "sensors" else list(DISTURBANCES), k=rng.randint(1, 4))
    if isinstance(default, tuple):
        return sorted(rng.choices(NUMBERS, k=2))
    return rng.choice(NUMBERS)


def random_recipe(seed):
    rng = random.Random(seed)
    recipe, share_changed = load_recipe(rng.choice(["natural", "stress"])), rng.choice([0.1, 0.3, 1.0])
    for path, default in leaves(recipe.model_dump()):
        key = ".".join(path)
        attempts = 20 if key in SLOW_KEYS or rng.random() < share_changed else 0
        for _ in range(attempts):
            try:
                recipe = load_recipe(recipe, {key: random_value(rng, key, default)})
                break
            except InputError:
                continue
    # These multiply the work too. A tool that takes a millisecond would make a decision of nearly every step.
    chances = {f"decisions.{key}": min(value, 0.05) for key, value in recipe.decisions if key.startswith("chance_")}
    return load_variant(
        recipe, chances | {"labels.most_replicates": min(recipe.labels.most_replicates, recipe.replicates + 3)}
    )


def build_and_check(seed):
    """The number of decisions."""
    recipe = random_recipe(seed)
    print(f"random recipe {seed}:", shlex.join(recipe_options(recipe)), flush=True)
    with tempfile.TemporaryDirectory() as folder:
        tegva.build(folder, recipe, workers=1, progress=False)
        report = tegva.check(folder, sample=1)
        assert report.ok, [result for result in report.results if result.failed]
        splits = tegva.open(folder, test_labels=True).values()
        assert all(np.isfinite(split.array("y_J_belief")).all() for split in splits)
        return sum(map(len, splits))


@pytest.mark.parametrize("seeds", [range(8), pytest.param(range(8, 60), marks=pytest.mark.long)], ids=str)
def test_random_recipes_run_within_bounds(seeds):
    variables = {"NUMBA_BOUNDSCHECK": "1", "PYTHONPATH": str(Path(__file__).parents[2])}
    command = [sys.executable, __file__, str(seeds.start), str(seeds.stop)]
    run = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    assert run.returncode == 0, f"{run.stdout.splitlines()[-1:]}\n{run.stderr}"


if __name__ == "__main__":
    assert sum(map(build_and_check, range(*map(int, sys.argv[1:])))) > 0
