"""`tegva explain`."""

import sys

from tegva.cli.options import Json


def explain(
    out: str,
    /,
    *,
    seed: int | None = None,
    decision: int | None = None,
    plot: str | None = None,
    kernel: str | None = None,
    follow_up: str | None = None,
    as_json: Json = False,
) -> None:
    """Tell one decision as a story: the incident, the evidence, the posterior and the candidates.

    Parameters
    ----------
    out
        A build's folder or s3:// address.
    seed
        The episode. By default, the training or validation episode in which gathering gains the most.
    decision
        Which of its decisions, counted from 0. By default, the one at which gathering gains the most.
    plot
        Draw the plant's path under the leading candidates, in each world, to this .png, .svg or .pdf file.
    kernel
        The kernel's file, for a build that used it and no longer finds it.
    follow_up
        The build's own follow-up file, which --plot has to run.
    """
    from tegva.report.explain import choosing, text
    from tegva.statistics.formatting import json_text

    told = choosing.explain(out, seed, decision, plot=plot, kernel=kernel, follow_up=follow_up)
    print(json_text(told) if as_json else text.story_text(told))
    if plot is not None:
        print(f"Drew {plot}", file=sys.stderr)
