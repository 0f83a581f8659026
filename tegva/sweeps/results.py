"""A finished sweep: its cells, and their figures as tables."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tegva.dataset.reading.reader import Dataset
from tegva.errors import InputError
from tegva.recipe import Recipe, names
from tegva.statistics.bootstrap import Estimate
from tegva.statistics.formatting import aligned, measure, plain_json
from tegva.store.result_tables import Cell, Table, cell_text
from tegva.sweeps.figures import figure_info, open_cell
from tegva.sweeps.grid import value_text

INTERVALS = "95 % intervals from resampling episodes."
PAIRED_INTERVALS = f"{INTERVALS} Differences are from the first cell, paired by seed."


@dataclass(frozen=True)
class SweepCell:
    """One combination of the varied values, with what was measured on it."""

    values: dict[str, Any]  # by the varied keys
    build: str  # the path of the build that serves it
    content_hash: str  # of that build
    relabelled: bool  # whether its costs or horizon differ from that build's
    recipe: Recipe = field(repr=False)
    figures: dict[str, Estimate] = field(repr=False)
    differences: dict[str, Estimate] = field(repr=False)  # from the first cell
    unusable: dict[str, int] = field(repr=False)  # for each policy that played, its unusable answers

    def open(self, **options: Any) -> Dataset:
        """Open the cell's dataset. It takes the options of `tegva.open`."""
        return open_cell(self.build, self.recipe, **options)


@dataclass(frozen=True)
class Sweep:
    """What `tegva.sweep` returns: the cells with their figures, and tables and plots of them."""

    path: str
    cells: list[SweepCell]
    shown: list[str]  # the figures of `table` and `plot`, unless they are given others
    episodes_simulated: int  # by this run
    notices: list[str]
    where: list[str]  # the conditions on the episodes that are measured
    train_where: list[str]  # the conditions on the episodes that rules are fitted on
    reads_hidden: list[str]  # the policies that read hidden state in any cell

    @property
    def subset(self) -> str:
        """Return the sentences that open a caption and say which episodes were measured, or "" if all were."""
        parts = {"Only the episodes with": self.where, "Rules are fitted on the episodes with": self.train_where}
        return "".join(f"{start} {' and '.join(each)}. " for start, each in parts.items() if each)

    @property
    def keys(self) -> list[str]:
        """Return the varied keys."""
        return list(self.cells[0].values)

    def chosen(self, figures: str | Sequence[str] = ()) -> list[str]:
        """Return the named figures as a list, or the usual ones if none is named. Refuse an unknown one."""
        known = self.cells[0].figures
        figures = [figures] if isinstance(figures, str) else list(figures or self.shown)
        for figure in figures:
            if figure not in known:
                raise InputError(f"Cannot show the {names.unknown('figure', figure, known)}.")
        return figures

    def table(self, figures: str | Sequence[str] = (), *, differences: bool = False) -> Table:
        """Return a table with a row for each cell and a column for each figure.

        figures: keys of sweep.csv. By default, the usual ones.
        differences: add a column for each figure's difference from the first cell.
        """
        figures = self.chosen(figures)
        columns, rows = self.keys, [self._values(cell) for cell in self.cells]
        for figure in figures:
            label, is_share = self._label(figure), figure_info(figure).is_share
            columns.append(label)
            for row, cell in zip(rows, self.cells, strict=True):
                row.append(measure(cell.figures[figure], is_share))
            if differences:
                columns.append(f"{label}, difference")
                rows[0].append(None)
                for row, cell in zip(rows[1:], self.cells[1:], strict=True):
                    row.append(measure(cell.differences[figure], is_share, signed=True))
        for policy in self._with_unusable_answers(figures):
            columns.append(f"{policy}: unusable answers")
            for row, cell in zip(rows, self.cells, strict=True):
                row.append(cell.unusable[policy])
        return Table(self.subset + (PAIRED_INTERVALS if differences else INTERVALS), columns, rows)

    def long_table(self, *, differences: bool = False) -> Table:
        """Return a table with a row for each cell and figure: that of sweep.csv, or else of differences.csv."""
        rows: list[list[Cell]] = []
        if differences:
            fields = list(Estimate._fields[:4])  # with the p-value
            for cell in self.cells[1:]:
                rows += [[*self._values(cell), figure, *each[:4]] for figure, each in cell.differences.items()]
        else:
            fields = list(Estimate._fields[:3])
            for cell in self.cells:
                rows += [[*self._values(cell), figure, *each[:3]] for figure, each in cell.figures.items()]
                rows += [[*self._values(cell), figure, count, None, None] for figure, count in self._marks(cell)]
        return Table(self.subset + PAIRED_INTERVALS, [*self.keys, "figure", *fields], rows)

    def plot(self, path: str | os.PathLike[str] | None = None, figures: str | Sequence[str] = ()) -> Any:
        """Return a matplotlib figure with a panel for each figure. Also save it, if `path` is a .png, .svg or .pdf."""
        from tegva.benchmark.scoring.plot import save_plot
        from tegva.sweeps.plot import draw

        values, estimates = [cell.values for cell in self.cells], [cell.figures for cell in self.cells]
        titles = {name: self._label(name) for name in self.chosen(figures)}
        figure = draw(values, estimates, titles, self.subset)
        if path is not None:
            save_plot(figure, path)
        return figure

    def to_json(self) -> dict[str, Any]:
        """Return what `tegva sweep --json` prints."""
        kept = ("values", "build", "content_hash", "relabelled", "figures", "differences", "unusable")
        cells = [{name: getattr(cell, name) for name in kept} for cell in self.cells]
        return plain_json({name: value for name, value in vars(self).items() if name != "shown"} | {"cells": cells})

    def text(self) -> str:
        """Return what `tegva sweep` prints."""
        blocks = []
        for figure in self.shown:
            rows = [list(map(cell_text, row)) for row in self.table(figure, differences=True).rows]
            header = [*self.keys, "mean", "difference"]
            if self._with_unusable_answers([figure]):
                header.append("unusable answers")
            blocks.append(f"{self._label(figure)} ({figure})\n{aligned([header, *rows])}")
        return "\n\n".join([*blocks, "\n".join([self.subset + PAIRED_INTERVALS, *self.notices])])

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    def _label(self, figure: str) -> str:
        label = figure_info(figure).label
        return f"{label} (reads hidden state)" if _policy_of(figure) in self.reads_hidden else label

    def _with_unusable_answers(self, figures: Sequence[str]) -> list[str]:
        """Return the policies of these figures that gave an unusable answer in any cell."""
        policies = dict.fromkeys(filter(None, map(_policy_of, figures)))
        return [policy for policy in policies if any(cell.unusable.get(policy) for cell in self.cells)]

    def _marks(self, cell: SweepCell) -> Iterator[tuple[str, int]]:
        """Yield what sweep.csv says of each policy besides its scores. These are counts, and have no interval."""
        for policy, count in cell.unusable.items():
            yield f"play.{policy}.unusable_answers", count
            yield f"play.{policy}.reads_hidden", int(policy in self.reads_hidden)

    @staticmethod
    def _values(cell: SweepCell) -> list[Cell]:
        return [value if type(value) in (int, float) else value_text(value) for value in cell.values.values()]


def _policy_of(figure: str) -> str | None:
    """Return the policy that a figure such as `play.frugal.cost` is about, or None for any other figure."""
    return figure.removeprefix("play.").rpartition(".")[0] if figure.startswith("play.") else None
