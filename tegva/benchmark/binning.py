"""Features cut into bins at their quantiles, and laid out for summing over many sets of rows."""

from typing import NamedTuple

import numpy as np

from tegva.benchmark.features.matrix import Features
from tegva.benchmark.histograms import WORD, Cells

MOST_BINS = 255  # and one more, the column's last, for NaN
MOST_ROWS = 200_000  # that the quantiles are taken from
SAMPLING_SEED = 2357136044  # what scikit-learn draws from random_state=0
ROWS_AT_ONCE = 16_384


class Binned(NamedTuple):
    columns: list[int]  # those of the features that vary, since no other can be split on
    edges: list[np.ndarray]  # the greatest value of each of their bins
    bins: np.ndarray  # [columns, rows]
    cells: Cells


def binned(features: Features) -> Binned:
    size = len(features)
    sampled = np.random.RandomState(SAMPLING_SEED).choice(size, MOST_ROWS) if size > MOST_ROWS else slice(None)
    varying = {number: column for number, column in enumerate(features.columns()) if _varies(column.table[column.rows])}
    edges, bins = [], np.empty((len(varying), size), np.uint8)
    for place, (values, rows) in enumerate(varying.values()):
        edges.append(_edges(values[rows[sampled]]))
        bins[place] = edges[-1].searchsorted(values).astype(np.uint8)[rows]  # NaN sorts last
    return Binned(list(varying), edges, bins, _cells(bins, [len(each) + 1 for each in edges]))


def _varies(values: np.ndarray) -> bool:
    return not (np.isnan(values).all() or (values == values[0]).all())


def _edges(values: np.ndarray) -> np.ndarray:
    """Halfway between the distinct values, or at quantiles if there are too many."""
    known = values[~np.isnan(values)]
    distinct = np.unique(known).astype(float)
    if len(distinct) <= MOST_BINS:
        return np.append((distinct[:-1] + distinct[1:]) / 2, np.inf)
    percents = np.linspace(0, 100, MOST_BINS + 1)[1:-1]
    return np.append(np.unique(np.percentile(known.astype(float), percents, method="averaged_inverted_cdf")), np.inf)


def _cells(bins: np.ndarray, sizes: list[int]) -> Cells:
    counts = [np.bincount(column, minlength=size) for column, size in zip(bins, sizes, strict=True)]
    usual, has_missing = np.array([each.argmax() for each in counts], np.uint8), [each[-1] > 0 for each in counts]
    first = np.cumsum([0, *sizes], dtype=np.int64)
    in_usual, unusual, by_row = [], [], [np.zeros(1, np.int64)]
    for some in np.split(bins.T, range(ROWS_AT_ONCE, bins.shape[1], ROWS_AT_ONCE)):
        is_usual = np.ones((len(some), len(bins) + -len(bins) % WORD), bool)
        is_usual[:, : len(bins)] = some == usual
        in_usual.append(np.packbits(is_usual, axis=1, bitorder="little").view("<u8"))
        row, column = np.nonzero(~is_usual)
        unusual.append((first[column] + some[row, column]).astype(np.uint32))
        by_row.append(np.bincount(row, minlength=len(some)))
    lists = np.concatenate(in_usual), np.concatenate(unusual), np.concatenate(by_row).cumsum()
    return Cells(first, usual, np.array(has_missing, bool), *lists)
