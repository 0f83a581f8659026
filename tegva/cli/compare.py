"""`tegva compare`."""

from tegva.cli.options import Json, TableFile, Where


def compare(a: str, b: str, /, *, where: Where = (), table: TableFile = None, as_json: Json = False) -> None:
    """Show the settings in which two builds differ, and what that did to the headline figures.

    Parameters
    ----------
    a
        A build's folder or s3:// address.
    b
        The build to compare it with. Differences are B minus A, paired by seed where the builds share seeds.
    """
    import tegva
    from tegva.statistics import comparison
    from tegva.statistics.formatting import json_text
    from tegva.store.result_tables import check_table_file

    check_table_file(table)
    result = comparison.compare(tegva.open(a, where=where), tegva.open(b, where=where))
    print(json_text(result) if as_json else comparison.comparison_text(result))
    if table:
        result.table().write(table)
