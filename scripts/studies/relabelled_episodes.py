"""What the two studies of labels share: a build's training and validation episodes, labelled under other settings."""

import argparse
import sys

import numpy as np
from joblib import Memory, Parallel, delayed

from tegva.dataset.labels import LABEL_TABLES
from tegva.dataset.reader import Dataset
from tegva.recipe import Recipe
from tegva.simulation import raw_tables
from tegva.simulation.settings import Settings
from tegva.statistics.bootstrap import episode_mean
from tegva.statistics.formatting import with_interval
from tegva.store.parts import Tables
from tegva.versions import RESULTS_VERSION

SEEDS_AT_ONCE = 10


def parse_options(description: str, episodes: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("build", help="a finished build, such as the full stress set")
    parser.add_argument("--episodes", type=int, default=episodes, help="at most so many, from the lowest seed")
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
