"""Compare the CPU time of stratified sampling with that of independent sampling.

    python scripts/speed/sampling.py [RECIPE] [EPISODES]

Each part is simulated under both in turn, so that a busy machine slows them alike.
"""

import sys
import time

from tegva.recipe import load_recipe
from tegva.recipe.value_types import SAMPLINGS
from tegva.simulation import raw_tables
from tegva.simulation.settings import Settings


def main(recipe: str = "stress", episodes: str = "96") -> None:
    settings = {name: Settings(load_recipe(recipe, {"labels.sampling": name})) for name in SAMPLINGS}
    seeds, seconds = load_recipe(recipe).seeds[: int(episodes)], dict.fromkeys(SAMPLINGS, 0.0)
    for each in settings.values():
        raw_tables(each, seeds[:1])  # loads the compiled code
    for turn, first in enumerate(range(0, len(seeds), 8)):
        for name in SAMPLINGS[:: (-1) ** turn]:
            started = time.process_time()
            raw_tables(settings[name], seeds[first : first + 8])
            seconds[name] += time.process_time() - started
    print(f"stratified / independent: {seconds['stratified'] / seconds['independent']:.3f}; {seconds}")


if __name__ == "__main__":
    main(*sys.argv[1:])
