"""`tegva.stats`: every figure of a dataset, under the same keys as the published figures."""

from collections import Counter
from functools import partial

import numpy as np

from tegva.dataset.evidence import EXCLUSION_COUNTERS
from tegva.dataset.reading.reader import Dataset, Location
from tegva.dataset.schema import SAMPLED_WORLD
from tegva.dataset.split_rule import SPLITS
from tegva.statistics.figures import ambiguity, evidence, outcomes
from tegva.statistics.figures.attacks import attack_figures
from tegva.statistics.headlines import HEADLINES
from tegva.statistics.pool import DEVELOPMENT, Pool, development_pool, open_for_statistics, read_pool
from tegva.statistics.reductions import Figures, count, prefixed, ratio
from tegva.store.result_tables import Results, Table

_SCOPES = {"all": SPLITS, **{name: (name,) for name in SPLITS}, "dev": DEVELOPMENT}


def stats(data: Dataset | Location, *, test_labels: bool = False) -> Figures:
    """Return a dict of a dataset's figures, by keys such as `dev.amb.belief.gather_optimal_share`.

    `data` is an open dataset, or its path or address. A figure that has no data is NaN. Of the test split only the
    sizes are given, unless `test_labels` is true. An npz or HDF5 export gives only the figures that need neither single
    rollouts nor episodes. docs/guides/statistics.md defines the keys.

    The dict holds only numbers. The dataset's known faults are in `data.notices`, and in the caption of `.table()`.
    """
    data = open_for_statistics(data, test_labels)
    return figures_of(data, development_pool(data), read_pool(data, "test") if test_labels else None)


def figures_of(data: Dataset, development: Pool, test: Pool | None = None) -> Figures:
    """Return what `stats` does, for a dataset that was opened with `open_for_statistics` and whose pools are read."""
    is_training = np.arange(len(development)) < len(data.train)
    pools = {"train": development.where(is_training), "val": development.where(~is_training)}
    if test is not None:
        pools["test"] = test
    figures = size_figures(data) | prefixed("dev", _development_figures(data, development))
    for name, pool in pools.items():
        figures |= prefixed(name, outcomes.scoring_figures(pool))
    figures["train.invalid_slot_share"] = evidence.invalid_slot_share(data.reopen(look_ahead=True).train)
    figures |= prefixed("train", evidence.scaler_figures(data.scaler, data.vocabulary))
    if data.recipe:
        differing = ambiguity.likeliest_not_most_probable(pools["train"].ambiguous)
        figures["train.amb.likeliest_cause_not_most_probable"] = differing
    ordered = sorted(figures.items(), key=lambda figure: list(_SCOPES).index(figure[0].partition(".")[0]))
    return Results(dict(ordered), partial(_table, notices=data.notices))


def _table(figures: Figures, notices: list[str]) -> Table:
    rows = [(HEADLINES[key].label, key, figures[key]) for key in HEADLINES if key in figures]
    caption = " ".join([f"The headlines among {len(figures)} figures.", *notices])
    return Table(caption, ("figure", "key", "value"), rows)


def size_figures(data: Dataset) -> Figures:
    """Return the counts of each split and of their unions. No cost is read."""
    sizes = {name: _sizes(data, name) for name in SPLITS}
    figures: Figures = {}
    for scope, names in _SCOPES.items():
        total: Counter[str] = Counter()
        for name in names:
            total.update(sizes[name])
        figures |= prefixed(scope, {key: total[key] for key in total if all(key in sizes[name] for name in names)})
    return figures


def _sizes(data: Dataset, name: str) -> dict[str, int]:
    """Return the counts of one split. An npz or HDF5 export has no episodes or rollouts to count."""
    split = data[name]
    ambiguous, backup = split.array("dec_family"), split.array("dec_backup_available")
    candidates = split.array("dec_n_candidates")
    sizes = {
        "episodes_with_decisions": split.counts["episodes"],
        "decisions": len(split),
        "candidates": count(candidates),
        "nobackup.decisions": count(~backup),
        "amb.decisions": count(ambiguous),
        "amb.candidates": count(candidates[ambiguous]),
        "amb.backup.decisions": count(ambiguous & backup),
        "amb.nobackup.decisions": count(ambiguous & ~backup),
        **{name: split.counts[name] for name in EXCLUSION_COUNTERS if name in split.counts},
    }
    if data.recipe is None:
        return sizes
    worlds = split.records("worlds")
    twins = np.add.reduceat(worlds["reached"].astype(int), np.flatnonzero(worlds["world"] == SAMPLED_WORLD)) - 1
    sizes = {"episodes": len(split.records("episodes")), **sizes}
    replicates: np.ndarray | int = data.recipe.replicates
    if data.recipe.labels.wanted_error:
        labelled = data.reopen(test_labels=True)[name]
        if "dec_replicates" not in labelled.names:  # an export that withholds the test labels
            return sizes
        replicates = labelled.array("dec_replicates")
    return sizes | {"rollouts": count(replicates * candidates), "twin_rollouts": count(replicates * candidates * twins)}


def _development_figures(data: Dataset, pool: Pool) -> Figures:
    figures = outcomes.episode_figures(pool, data.vocabulary.causes) if data.recipe else {}
    figures |= outcomes.label_figures(pool)
    if data.recipe:
        stale = np.concatenate([evidence.stale_groups(data[name]) for name in DEVELOPMENT])
        figures |= outcomes.rollout_figures(pool) | evidence.staleness_figures(pool.decisions, stale)
        figures |= ambiguity.trip_cost_figures(pool, data.recipe.costs.trip)
        if data.recipe.has_attacks:
            figures |= attack_figures(pool)
    figures["amb.decisions_share"] = ratio(len(pool.ambiguous), len(pool))
    return figures | prefixed("amb", _ambiguous_figures(pool.ambiguous, built=data.recipe is not None))


def _ambiguous_figures(pool: Pool, built: bool) -> Figures:
    figures: Figures = {"decisions.before_onset": count(pool.decisions["before_onset"])}
    figures |= ambiguity.belief_figures(pool) | ambiguity.calibration_figures(pool) | ambiguity.bin_figures(pool)
    if built:
        figures |= ambiguity.twin_figures(pool) | ambiguity.excess_over_historian(pool) | ambiguity.class_figures(pool)
    for name, part in (("backup", pool.with_backup), ("nobackup", pool.without_backup)):
        figures |= prefixed(name, ambiguity.belief_figures(part) | (ambiguity.class_figures(part) if built else {}))
    return figures
