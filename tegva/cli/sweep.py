"""The `tegva sweep` command."""

import dataclasses
import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tegva.cli.evaluate import _own_models
from tegva.cli.options import Flag, Json, Repeated, TableFile, TrainWhere, Where
from tegva.work.progress import counted, duration_text, size_text


def sweep(
    out: str,
    /,
    *,
    vary: Repeated = (),
    recipe: str | None = None,
    episodes: int | None = None,
    first_seed: int | None = None,
    replicates: int | None = None,
    assignments: Annotated[Repeated, Parameter(name="--set")] = (),
    kernel: str | None = None,
    where: Where = (),
    train_where: TrainWhere = (),
    evaluate: Flag = False,
    play: int = 0,
    rule: Repeated = (),
    load: Repeated = (),
    model: Repeated = (),
    policy: Repeated = (),
    scaler: str | None = None,
    hand_over: int | None = None,
    margin: float | None = None,
    figure: Repeated = (),
    table: TableFile = None,
    plot: Path | None = None,
    max_cells: int = 64,
    workers: int | None = None,
    ray: str | None = None,
    dry_run: Flag = False,
    as_json: Json = False,
) -> None:
    """Build every combination of some recipe values on the same seeds, and compare them. Run it again to resume.

    Parameters
    ----------
    out
        A new or empty folder, an s3:// address, or an earlier sweep, whose builds are used again.
    vary
        KEY=VALUE,VALUE, with a dotted recipe key. The first value is the baseline. May be repeated.
    recipe
        natural, stress, attack, operations, modes or a recipe file. By default that of the sweep in OUT, or natural.
    episodes
        How many episodes each cell has.
    first_seed
        The first episode's seed; the others follow it.
    replicates
        Rollouts of each candidate in each world.
    assignments
        KEY=VALUE, for every cell. May be repeated.
    kernel
        Simulate with the authors' temexd_mod.c, not the built-in model.
    evaluate
        Also fit the baseline rules in each cell, and score them on its val split.
    play
        Also let the playbooks play this many new episodes in each cell.
    rule
        Play this rule too. May be repeated.
    load
        Saved rules (a file or a folder) to use in place of fitting, or a folder of `tegva learn`. May be repeated.
    model
        FILE.py:FUNCTION from a batch to its candidates' costs, to score or play. May be repeated.
    policy
        FILE.py:FUNCTION from a view to the actions to submit, to play. May be repeated.
    scaler
        The build that your model was trained on, whose scaling it then gets in every cell.
    hand_over
        Let the cell's follow-up take over from each rule and model after this many decisions.
    margin
        The margin by which each model departs from the follow-up, in the cells that offer its move.
    figure
        Print, plot and tabulate this figure of sweep.csv in place of the usual ones. May be repeated.
    plot
        Also draw the plot to this .png, .svg or .pdf file.
    max_cells
        A grid with more cells is refused.
    workers
        How many processes work. By default, one for each core that may be used.
    ray
        Build on Ray: local, auto, or the HOST:PORT of a cluster's head.
    dry_run
        Print the time and disk that the builds would take, and write nothing.
    """
    from tegva.recipe import parse_overrides
    from tegva.store.result_tables import check_table_file
    from tegva.sweeps import running
    from tegva.sweeps.grid import parse_grid
    from tegva.sweeps.request import RESULT_FILES

    check_table_file(table, *(Path(out, name) for name in RESULT_FILES))
    if plot and not dry_run:
        from tegva.benchmark.scoring.plot import check_plot_file

        check_plot_file(plot)
    with redirect_stdout(sys.stderr):  # what a user's code prints must not spoil the JSON
        result = running.sweep(
            out,
            recipe,
            vary=parse_grid(vary),
            episodes=episodes,
            first_seed=first_seed,
            replicates=replicates,
            overrides=parse_overrides(assignments),
            kernel=kernel,
            where=where,
            train_where=train_where,
            evaluate=evaluate,
            play=play,
            rules=rule,
            load=load,
            models=_own_models(model, ()),
            policies=_own_models(policy, (), "policy"),
            scaler=scaler,
            hand_over=hand_over,
            margin=margin,
            figures=figure,
            max_cells=max_cells,
            workers=workers,
            ray=ray,
            dry_run=dry_run,
        )
    if dry_run:
        print(json.dumps(dataclasses.asdict(result)) if as_json else _estimate_text(result))
        return
    if table:
        result.table(differences=True).write(table)
    if plot:
        result.plot(plot)
    work = f"{counted(len(result.cells), 'cell')}, {counted(result.episodes_simulated, 'episode')} simulated"
    summary = f"{result.text()}\n{work}. {result.path} has {', '.join(reversed(RESULT_FILES))}."
    print(json.dumps(result.to_json()) if as_json else summary)


def _estimate_text(estimate: Any) -> str:
    return (
        f"Cells     {estimate.cells:,}, from {counted(estimate.builds, 'build')} of "
        f"{counted(estimate.episodes, 'episode')}; {estimate.episodes_to_simulate:,} episodes to simulate\n"
        f"Time      about {duration_text(estimate.wall_seconds)} with {counted(estimate.workers, 'worker')} "
        f"({duration_text(estimate.cpu_seconds)} of CPU), without scoring rules or playing policies\n"
        f"Disk      about {size_text(estimate.size)} when finished\n"
        "Estimated from a few episodes of each build on this machine. Nothing was written."
    ) + "".join(f"\n\n{notice}" for notice in estimate.notices)
