"""A finished sweep: its cells, and their figures as tables."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tegva.dataset.reading.reader import Dataset
from tegva.errors import InputError
from tegva.recipe import Recipe, names
from tegva.statistics.bootstrap import Estimate
from tegva.statistics.formatting import aligned, measure, plain_json
from tegva.store.result_tables import Cell, Table, cell_text
from tegva.sweeps.figures import about, open_cell
from tegva.sweeps.grid import value_text

INTERVALS = "95 % intervals from resampling episodes. Differences are from the first cell, paired by seed."


@dataclass(frozen=True)
class SweepCell:
    values: dict[str, Any]  # by the varied keys
    build: str  # the path of the build that serves it
    content_hash: str  # that build's
    relabelled: bool
    recipe: Recipe = field(repr=False)
    figures: dict[str, Estimate] = field(repr=False)
    differences: dict[str, Estimate] = field(repr=False)

    def open(self, **options: Any) -> Dataset:
        """The cell's dataset, with the options of `tegva.open`."""
        return open_cell(self.build, self.recipe, **options)


@dataclass(frozen=True)
class Sweep:
    path: str
    cells: list[SweepCell]
    shown: list[str]  # the figures of `table` and `plot`, unless they are given others
    episodes_simulated: int  # by this run
    notices: list[str]
    where: list[str]  # the conditions on the episodes that are measured
    train_where: list[str]  # and on those that rules are fitted on

    @property
    def subset(self) -> str:
        """For the start of a caption. Empty if every episode counts."""
        parts = {"Only the episodes with": self.where, "Rules are fitted on the episodes with": self.train_where}
        return "".join(f"{start} {' and '.join(each)}. " for start, each in parts.items() if each)

    @property
    def keys(self) -> list[str]:
        return list(self.cells[0].values)

    def chosen(self, figures: str | Sequence[str] = ()) -> list[str]:
        known = self.cells[0].figures
        figures = [figures] if isinstance(figures, str) else list(figures or self.shown)
        for figure in (each for each in figures if each not in known):
            raise InputError(f"Cannot show the {names.unknown('figure', figure, known)}.")
        return figures

    def table(self, figures: str | Sequence[str] = (), *, differences: bool = False) -> Table:
        """A row for each cell and a column for each figure; with `differences`, another for its difference."""
        figures = self.chosen(figures)
        columns, rows = self.keys, [self._values(cell) for cell in self.cells]
        for figure in figures:
            label, is_share, _ = about(figure)
            columns += [label, f"{label}, difference"][: 1 + differences]
            for row, cell in zip(rows, self.cells, strict=True):
                change = None if cell is self.cells[0] else measure(cell.differences[figure], is_share, signed=True)
                row += [measure(cell.figures[figure], is_share), change][: 1 + differences]
        return Table(self.subset + (INTERVALS if differences else INTERVALS.partition(" Diff")[0]), columns, rows)

    def long_table(self, *, differences: bool = False) -> Table:
        """A row for each cell and figure, as in sweep.csv or differences.csv."""
        fields = Estimate._fields[: 3 + differences]
        rows = [
            [*self._values(cell), figure, *estimate[: len(fields)]]
            for cell in self.cells[differences:]
            for figure, estimate in (cell.differences if differences else cell.figures).items()
        ]
        return Table(self.subset + INTERVALS, [*self.keys, "figure", *fields], rows)

    def plot(self, path: str | os.PathLike[str] | None = None, figures: str | Sequence[str] = ()) -> Any:
        """The matplotlib figure, which is also saved if a .png, .svg or .pdf file is named."""
        from tegva.benchmark.scoring.plot import save_plot
        from tegva.sweeps.plot import draw

        values, estimates = [cell.values for cell in self.cells], [cell.figures for cell in self.cells]
        figure = draw(values, estimates, self.chosen(figures), self.subset)
        if path is not None:
            save_plot(figure, path)
        return figure

    def to_json(self) -> dict[str, Any]:
        kept = ("values", "build", "content_hash", "relabelled", "figures", "differences")
        cells = [{name: getattr(cell, name) for name in kept} for cell in self.cells]
        return plain_json({name: value for name, value in vars(self).items() if name != "shown"} | {"cells": cells})

    def text(self) -> str:
        blocks = []
        for figure in self.shown:
            rows = [list(map(cell_text, row)) for row in self.table(figure, differences=True).rows]
            blocks.append(f"{about(figure).label} ({figure})\n{aligned([[*self.keys, 'mean', 'difference'], *rows])}")
        return "\n\n".join([*blocks, "\n".join([self.subset + INTERVALS, *self.notices])])

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    @staticmethod
    def _values(cell: SweepCell) -> list[Cell]:
        return [value if type(value) in (int, float) else value_text(value) for value in cell.values.values()]
