"""How much of "gathering is optimal" remains at 64 replicates? On ambiguous decisions, under belief labels."""

import argparse
import sys

import numpy as np
from joblib import Memory, Parallel, delayed
from scipy.special import stdtrit

import tegva
from tegva.dataset.labels import LABEL_TABLES, decision_rows, label_arrays
from tegva.dataset.menus import Menus
from tegva.dataset.reading.reader import Dataset
from tegva.recipe import Recipe, load_recipe
from tegva.simulation import raw_tables
from tegva.simulation.settings import Settings
from tegva.statistics.bootstrap import episode_mean
from tegva.statistics.choices import Choices
from tegva.statistics.formatting import aligned, with_interval
from tegva.statistics.label_noise import runner_up_not_separated
from tegva.store.parts import Tables
from tegva.store.versions import RESULTS_VERSION

MOST = 64
SEEDS_AT_ONCE = 10


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", help="a finished build, such as the full stress set")
    parser.add_argument("--episodes", type=int, default=120, help="at most so many, from the lowest seed")
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--cache", help="a folder that keeps the simulated tables for the next run")
    return parser.parse_args()


def development_tables(data: Dataset) -> Tables:
    tables = {name: np.concatenate([data[split].records(name) for split in ("train", "val")]) for name in LABEL_TABLES}
    return {name: table[np.argsort(table["seed"], kind="stable")] for name, table in tables.items()}


def of_seeds(tables: Tables, seeds: np.ndarray) -> Tables:
    return {name: table[np.isin(table["seed"], seeds)] for name, table in tables.items()}


def _label(recipe: Recipe, seeds: list[int], results_version: int) -> Tables:
    print(f"Simulating seeds {seeds[0]} to {seeds[-1]} (results version {results_version})", file=sys.stderr)
    return {name: table for name, table in raw_tables(Settings.of(recipe), seeds).items() if name in LABEL_TABLES}


def simulated(recipe: Recipe, seeds: np.ndarray, options: argparse.Namespace) -> Tables:
    label = delayed(Memory(options.cache, verbose=0).cache(_label))
    batches = (seeds[start : start + SEEDS_AT_ONCE].tolist() for start in range(0, len(seeds), SEEDS_AT_ONCE))
    parts = Parallel(options.workers)(label(recipe, batch, RESULTS_VERSION) for batch in batches)
    return {name: np.concatenate([part[name] for part in parts]) for name in LABEL_TABLES}


def figure(values: np.ndarray, seeds: np.ndarray, *, is_share: bool = True, signed: bool = False) -> str:
    return with_interval(episode_mean(values, seeds), is_share, signed)


def costs_by_replicate(tables, recipe) -> dict[str, np.ndarray]:
    """[candidates, replicates], for hindsight and for belief."""
    single, grid = load_recipe(recipe, {"replicates": 1}), tables["rollouts"].reshape(-1, MOST)
    labels = [label_arrays(tables | {"rollouts": grid[:, k].copy()}, single) for k in range(MOST)]
    return {name: np.column_stack([each[name] for each in labels]) for name in ("y_J", "y_J_belief")}


def gains(choices: Choices, costs: np.ndarray) -> np.ndarray:
    """[decisions, replicates]: the cost of these labels' best direct action, less that of their best observation."""
    act, gather = choices.cheapest(~choices.observe), choices.cheapest(choices.observe)
    return np.where(np.isnan(choices.gap)[:, None], np.nan, costs[act] - costs[gather])


def main() -> None:
    options = parse_options()
    data = tegva.open(options.build, hidden=True)
    stored, few = development_tables(data), data.recipe.replicates
    chosen = stored["episodes"]["seed"][stored["episodes"]["ambiguous"]][: options.episodes]
    tables = simulated(load_recipe(data.recipe, {"replicates": MOST}), chosen, options)
    if not np.array_equal(
        tables["rollouts"][tables["rollouts"]["replicate"] < few], of_seeds(stored, chosen)["rollouts"]
    ):
        raise SystemExit(f"The first {few} replicates differ from the build's. Build it again with this release.")

    seeds, costs = tables["decisions"]["seed"], costs_by_replicate(tables, data.recipe)
    menus, belief = Menus(decision_rows(tables["decisions"], tables["candidates"])), costs["y_J_belief"]

    def choices(grid: np.ndarray) -> Choices:
        return Choices(menus, tables["candidates"]["action"], grid.mean(axis=1))

    first, full = choices(belief[:, :few]), choices(belief)
    rows = [("replicates", "gathering is optimal", f"minus {few} replicates", "runner-up not separated")]
    for count in (4, 8, 16, 32, MOST):
        gather, hindsight = choices(belief[:, :count]).gather, costs["y_J"][:, :count]
        unresolved = runner_up_not_separated(choices(hindsight), hindsight)
        cells = figure(gather, seeds), figure(gather - first.gather, seeds, signed=True), figure(unresolved, seeds)
        rows.append((str(count), *cells))
    print(f"{len(seeds):,} decisions of {len(chosen):,} ambiguous episodes\n\n{aligned(rows)}\n")

    # Chosen on one half of the replicates and tested on the other, so that the choice does not flatter the test.
    half = choices(belief[:, : MOST // 2])
    held_out = gains(half, belief[:, MOST // 2 :])
    margin = stdtrit(MOST // 2 - 1, 0.975) * held_out.std(axis=1, ddof=1) / np.sqrt(MOST // 2)
    confirmed = np.where(np.isnan(half.gap), np.nan, (half.gather == 1) & (held_out.mean(axis=1) > margin))
    gathered, acted = (np.where(first.gather == answer, 1.0, np.nan) for answer in (1, 0))
    later_gain = gains(first, belief[:, few:]).mean(axis=1)
    rows = [
        (f"Of the answers 'gather' at {few}, still so at {MOST}", figure(gathered * full.gather, seeds)),
        (f"Of the other answers at {few}, 'gather' at {MOST}", figure(acted * full.gather, seeds)),
        (f"Gain of a 'gather' at {few}, as labelled", figure(-gathered * first.gap, seeds, is_share=False)),
        (f"The same choices on the other {MOST - few}", figure(gathered * later_gain, seeds, is_share=False)),
        ("'Gather' on 32 replicates and significant on the other 32", figure(confirmed, seeds)),
    ]
    print(aligned(rows))


if __name__ == "__main__":
    main()
