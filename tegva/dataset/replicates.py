"""Working with the replicates of decisions, whose number may differ from one decision to the next."""

from collections.abc import Callable, Iterator

import numpy as np

from tegva.dataset.split_rule import take_rows
from tegva.store.parts import Tables

Arrays = dict[str, np.ndarray]
STRATIFIED_BLOCKS = 4
_BY_DECISION = ("decisions", "candidates", "worlds", "rollouts")


def decision_rows(decisions: np.ndarray, rows: np.ndarray | Arrays) -> np.ndarray:
    """Return the index into `decisions` for each of `rows`, which have a seed and a step."""
    first_seed = decisions["seed"][0] if len(decisions) else 0

    def key(table: np.ndarray | Arrays) -> np.ndarray:
        return (table["seed"] - first_seed) << 32 | table["step"]

    return np.searchsorted(key(decisions), key(rows))


def replicate_counts(decisions: np.ndarray, rollouts: np.ndarray) -> np.ndarray:
    """Return each decision's number of replicates, which all of its candidates and worlds have."""
    starts = np.flatnonzero(rollouts["replicate"] == 0)
    counts = np.zeros(len(decisions), np.int64)
    keys = {name: rollouts[name][starts] for name in ("seed", "step")}
    counts[decision_rows(decisions, keys)] = np.diff(starts, append=len(rollouts))
    return counts


def over_equal_replicates(
    tables: Tables, fewest: int, columns: Callable[[Tables, int], tuple[Arrays, Arrays]]
) -> tuple[Arrays, Arrays]:
    """Return columns for the decisions and for the candidates, worked out for each number of replicates in turn.

    `columns` gets the tables of the decisions that have one number of replicates, and that number. Tables without
    decisions are given with `fewest`.
    """
    counts = replicate_counts(tables["decisions"], tables["rollouts"])
    if len(numbers := np.unique(counts).tolist()) <= 1:
        return columns(tables, max(numbers, default=fewest))
    of_rows = {name: counts[decision_rows(tables["decisions"], tables[name])] for name in _BY_DECISION}
    results = [
        columns(tables | {name: take_rows(tables[name], of_rows[name] == number) for name in _BY_DECISION}, number)
        for number in numbers
    ]
    of_decisions, of_candidates = zip(*results, strict=True)
    return dict(_interleaved(of_decisions, counts)), dict(_interleaved(of_candidates, of_rows["candidates"]))


def _interleaved(groups: tuple[Arrays, ...], counts: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each column of the groups, which are in order of their replicates, in the order of the original rows."""
    places = np.argsort(np.argsort(counts, kind="stable"))
    for name in groups[0]:
        yield name, np.concatenate([group[name] for group in groups])[places]


def block_sizes(replicates: int, stratified: bool) -> np.ndarray:
    """Return the lengths of the runs of consecutive replicates whose means show how noisy a label is.

    Independent replicates each count alone. Stratified ones differ from each other on purpose, so their scatter would
    greatly overstate the noise of their mean. They are cut into four blocks, each of which is spread evenly by itself.
    The blocks still fill each other's gaps, so their scatter errs on the high side.
    """
    blocks = min(replicates, STRATIFIED_BLOCKS) if stratified else replicates
    return np.diff(np.arange(blocks + 1) * replicates // blocks)


def ordered_sum(values: np.ndarray) -> np.ndarray:
    """Sum along the last axis from left to right. `np.sum` would choose its own order, and so its own rounding."""
    return np.add.accumulate(values, axis=-1, dtype=np.float64)[..., -1]


def block_means(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the mean of each block along the last axis, which runs over the replicates."""
    if len(sizes) == values.shape[-1]:
        return values
    blocks = np.split(values, np.cumsum(sizes)[:-1], axis=-1)
    return np.stack([ordered_sum(block) for block in blocks], axis=-1) / sizes


def standard_error(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return the standard error of the mean of all replicates, from their `block_means`. It is NaN for one block."""
    if len(sizes) == 1:
        return np.full(means.shape[:-1], np.nan)
    replicates = int(sizes.sum())
    deviations = means - ordered_sum(means * sizes)[..., None] / replicates
    return np.sqrt(ordered_sum(deviations * deviations * sizes) / ((len(sizes) - 1) * replicates))
