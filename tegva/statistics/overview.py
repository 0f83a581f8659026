"""Shows a dataset's headline figures on one screen, for the whole set or by the values of a field."""

import math
from collections.abc import Mapping

from tegva.dataset.reading.reader import Dataset
from tegva.statistics.all_figures import stats
from tegva.statistics.bootstrap import Estimate
from tegva.statistics.formatting import aligned, measure, number, percent
from tegva.statistics.headlines import HEADLINES, headlines
from tegva.statistics.pool import development_pool, open_for_statistics
from tegva.store.result_tables import Cell, Measure, Table, cell_text

SIZES = ("Episodes with decisions", "Decisions")


def overview(sets: Mapping[str, Dataset], caption: str) -> Table:
    """Return a table of the headline figures of the train and val splits, with a column for each set."""
    columns = [_column(open_for_statistics(data)) for data in sets.values()]
    rows = [(label, *(column[label] for column in columns)) for label in columns[0]]
    return Table(caption, ("figure", *sets), rows)


def _column(data: Dataset) -> dict[str, Cell]:
    counts = [data.train.counts[key] + data.val.counts[key] for key in ("episodes", "decisions")]
    column: dict[str, Cell] = dict(zip(SIZES, counts, strict=True))
    if data.recipe:
        estimates = headlines(development_pool(data))
    else:  # intervals need the table of episodes
        figures = stats(data)
        estimates = {key: Estimate(figures[key], *[math.nan] * 3) for key in HEADLINES if key in figures}
    return column | {HEADLINES[key].label: measure(each, HEADLINES[key].is_share) for key, each in estimates.items()}


def overview_text(table: Table) -> str:
    """Return the table as text for a terminal. With several columns there is no room for the intervals."""
    single = len(table.columns) == 2
    shares = {headline.label for headline in HEADLINES.values() if headline.is_share}

    def shown(label: Cell, cell: Cell) -> str:
        if single or not isinstance(cell, Measure):
            return cell_text(cell)
        mean = math.nan if cell.mean is None else cell.mean
        return percent(mean) if label in shares else number(mean, 3)

    rows = [[str(label), *(shown(label, cell) for cell in cells)] for label, *cells in table.rows]
    more = "95 % intervals over episodes." if single else "--table FILE has the intervals."
    header = [] if single else [["", *table.columns[1:]]]
    return f"{table.caption}\n{aligned([*header, *rows])}\nCosts are in points. {more} --all lists every figure."
