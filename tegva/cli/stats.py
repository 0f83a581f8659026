"""`tegva stats`."""

from typing import Annotated

from cyclopts import Parameter

from tegva.cli.build import Flag


def stats(
    out: str,
    /,
    *,
    published: Flag = False,
    test_labels: Flag = False,
    as_json: Annotated[Flag, Parameter(name="--json")] = False,
) -> None:
    """Compute a dataset's statistics. `dev` is train and val together; `amb` is the ambiguous decisions.

    Parameters
    ----------
    out
        A build's folder or s3:// address, or a folder in the published npz layout.
    published
        Print each published figure beside ours, with a verdict.
    test_labels
        Also read the test split's labels. Otherwise only its sizes are given.
    as_json
        Print one JSON object.
    """
    import tegva
    from tegva.statistics.agreement_report import verdicts, verdicts_text
    from tegva.statistics.formatting import aligned, json_text, number

    data = tegva.open(out)
    figures = tegva.stats(data, test_labels=test_labels)
    if published:
        result = verdicts(data, figures)
        print(json_text(result) if as_json else verdicts_text(result))
    else:
        print(json_text(figures) if as_json else aligned((key, number(value)) for key, value in figures.items()))
