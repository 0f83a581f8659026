"""`tegva review`."""

import sys

from tegva.cli.options import Json, Repeated, TableFile


def review(
    kept: str,
    /,
    *,
    seed: int | None = None,
    policy: Repeated = (),
    plot: str | None = None,
    top: int = 10,
    replicates: int = 32,
    kernel: str | None = None,
    table: TableFile = None,
    as_json: Json = False,
) -> None:
    """Show where one policy lost to another, from the episodes that `tegva play --keep` stored.

    Parameters
    ----------
    kept
        The folder or s3:// address that was given to --keep.
    seed
        Print both timelines of this episode. Without it, list the episodes that the first policy lost most.
    policy
        A policy's name, once or twice. By default the first is the one that has played last, and the second frugal.
    plot
        Draw the episode to this .png, .svg or .pdf file.
    top
        How many episodes to list.
    replicates
        How many rollouts in each world label a move, at the wake-up at which the policies part.
    kernel
        The kernel's file, if the episodes were played on it.
    """
    from tegva.playing.review import running, tables
    from tegva.statistics.formatting import json_text
    from tegva.store.result_tables import check_table_file

    check_table_file(table)
    told = running.review(kept, seed, policy, plot=plot, top=top, replicates=replicates, kernel=kernel)
    print(json_text(told) if as_json else tables.review_text(told))
    if table:
        told.table().write(table)
    if plot is not None:
        print(f"Drew {plot}", file=sys.stderr)
