"""The inner loops of growing a tree: sum the gradients by bin, find the best split, and part the rows.

Every sum runs in the order of the rows. Features that split the rows alike are told apart only by rounding, so another
order would grow other trees.
"""

from typing import NamedTuple

import numpy as np

from tegva.jit import entry_point, inlined

FEWEST_ROWS = 20  # in a leaf
L2_PENALTY = 1.0
GRADIENT, COUNT = 0, 1  # the columns of a histogram
WORD = 64


class Cells(NamedTuple):
    """A histogram has a cell for each bin of each column. In most columns of a row, it lies in the usual bin."""

    first: np.ndarray  # [columns + 1]
    usual: np.ndarray  # [columns]: the bin with the most rows
    has_missing: np.ndarray  # [columns]
    in_usual: np.ndarray  # [rows, words]: a bit for each column
    unusual: np.ndarray  # row by row, the cells of the other columns
    first_unusual: np.ndarray  # [rows + 1]


@entry_point
def fill_histogram(
    cells: Cells, rows: np.ndarray, gradients: np.ndarray, usual_sums: np.ndarray, histogram: np.ndarray
) -> None:
    """`usual_sums` is room for each bit of a row. Both it and the histogram come as zeros."""
    in_usual, unusual, first_unusual = cells.in_usual, cells.unusual, cells.first_unusual
    for row in rows:
        gradient = np.float64(gradients[row])
        for word in range(len(usual_sums)):
            bits = in_usual[row, word]
            for bit in range(WORD):  # in vectors
                usual_sums[word, bit] += gradient if bits & np.uint64(1 << bit) else 0.0
        for place in range(np.uint64(first_unusual[row]), np.uint64(first_unusual[row + 1])):
            cell = unusual[place]
            histogram[cell, GRADIENT] += gradient
            histogram[cell, COUNT] += 1
    for column in range(len(cells.usual)):
        others = 0.0
        for other in range(cells.first[column], cells.first[column + 1]):
            others += histogram[other, COUNT]
        usual = cells.first[column] + cells.usual[column]
        histogram[usual, GRADIENT] = usual_sums[column // WORD, column % WORD]
        histogram[usual, COUNT] = len(rows) - others


def leaf_value(gradient: float, count: float) -> float:
    return -gradient / (count + L2_PENALTY + 1e-15)


_leaf_value = inlined(leaf_value)


@entry_point
def best_split(
    cells: Cells, histogram: np.ndarray, gradient: float, count: float, value: float
) -> tuple[float, int, int, bool, float, float]:
    """The gain, or 0; the column; its last bin on the left; whether NaN goes left; and each side's gradient."""
    best = (0.0, 0, 0, False, 0.0, 0.0)
    for column in range(len(cells.usual)):
        first, missing = cells.first[column], cells.first[column + 1] - 1
        # One side takes bin after bin, and NaN stays on the other.
        for sweep in range(1 + cells.has_missing[column]):
            from_right = sweep == 1
            near, taken = 0.0, 0.0
            for step in range(missing - first - from_right):
                cell = missing - 1 - step if from_right else first + step
                near, taken = near + histogram[cell, GRADIENT], taken + histogram[cell, COUNT]
                if taken >= FEWEST_ROWS and count - taken >= FEWEST_ROWS:
                    left, right = (gradient - near, near) if from_right else (near, gradient - near)
                    on_left = count - taken if from_right else taken
                    gain = gradient * value - left * _leaf_value(left, on_left)
                    gain -= right * _leaf_value(right, count - on_left)
                    if gain > best[0]:
                        best = (gain, column, cell - first - from_right, from_right, left, gradient - left)
    return best


@entry_point
def part_rows(rows: np.ndarray, bins: np.ndarray, last_bin: int, also_left: int, room: np.ndarray) -> int:
    """Puts the rows that go left first, each side in its old order, and counts them."""
    on_left, on_right = 0, 0
    for row in rows:
        goes_left = (bins[row] <= last_bin) | (bins[row] == also_left)
        rows[on_left], room[on_right] = row, row  # both, since a branch could not be predicted
        on_left, on_right = on_left + goes_left, on_right + 1 - goes_left
    for place in range(on_right):
        rows[on_left + place] = room[place]
    return on_left
