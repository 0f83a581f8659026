"""`tegva stats`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from tegva.cli.options import By, Flag, Json, TableFile, TrainWhere, Where
from tegva.errors import InputError


def stats(
    out: str,
    /,
    *,
    where: Where = (),
    train_where: TrainWhere = (),
    by: By = None,
    every_figure: Annotated[Flag, Parameter(name="--all")] = False,
    published: Flag = False,
    test_labels: Flag = False,
    table: TableFile = None,
    as_json: Json = False,
) -> None:
    """Compute a dataset's statistics. `dev` is train and val together; `amb` is the ambiguous decisions.

    Parameters
    ----------
    out
        A build's folder or s3:// address, or an export.
    every_figure
        List every figure by its key. That is the default in a pipe, while a terminal gets the headline figures.
    published
        Print each published figure beside ours, with a verdict.
    test_labels
        Also read the test split's labels, and list every figure. Otherwise only its sizes are given.
    """
    import tegva
    from tegva.statistics.agreement_report import verdicts, verdicts_text
    from tegva.statistics.formatting import aligned, json_text, number
    from tegva.statistics.overview import overview, overview_text
    from tegva.store.result_tables import check_table_file

    if published and (where or train_where or by):
        raise InputError("The published figures are of whole sets. Drop --published, or --where and --by.")
    check_table_file(table)
    data = tegva.open(out, where=where, train_where=train_where or None)
    sets = data.by(by) if by else {"value": data}
    one_screen = sys.stdout.isatty() and not (every_figure or published or test_labels or as_json)
    if one_screen or table:
        caption = f"{data.title}, train and val splits{f', by {by}' if by else ''}"
        headlines = overview(sets, "\n".join([caption, *data.notices]))
        if table:
            headlines.write(table)
        if one_screen:
            print(overview_text(headlines))
            return
    figures = {name: tegva.stats(each, test_labels=test_labels) for name, each in sets.items()}
    for notice in data.notices:
        print(notice, file=sys.stderr)
    notices = {"notices": data.notices} if data.notices else {}  # a sound set's JSON holds nothing but figures
    if published:
        result = verdicts(data, figures["value"])
        print(json_text(result._asdict() | notices) if as_json else verdicts_text(result))
    elif as_json:
        print(json_text({**(figures if by else figures["value"]), **notices}))
    else:
        rows = [[key, *(number(each[key]) for each in figures.values())] for key in next(iter(figures.values()))]
        print(aligned([["figure", *sets], *rows] if by else rows))
