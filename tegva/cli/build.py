"""The `tegva build` command."""

from __future__ import annotations

import dataclasses
import json
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from tegva.cli.options import Flag, Json, Repeated
from tegva.errors import InputError, TegvaError
from tegva.support.commands import command_text
from tegva.work.progress import counted, duration_text, size_text

if TYPE_CHECKING:
    from tegva.pipeline.build import BuildResult
    from tegva.pipeline.estimate import Estimate


def build(
    out: str,
    /,
    *,
    recipe: str | None = None,
    episodes: int | None = None,
    first_seed: int | None = None,
    replicates: int | None = None,
    precision: str | None = None,
    assignments: Annotated[Repeated, Parameter(name="--set")] = (),
    kernel: str | None = None,
    workers: int | None = None,
    ray: str | None = None,
    shard: str | None = None,
    dry_run: Flag = False,
    as_json: Json = False,
) -> None:
    """Build a dataset. Run it again to resume, mend or grow one.

    Omitted options come from the plan stored in OUT, or for a new build from the natural recipe.

    Parameters
    ----------
    out
        A new or empty folder, an s3:// address, or an earlier build.
    recipe
        natural, stress, attack, operations, modes or a recipe file.
    episodes
        How many episodes. More than a build holds makes it grow.
    first_seed
        The first episode's seed; the others follow it.
    replicates
        Rollouts of each candidate in each world. With --precision, the fewest.
    precision
        The wanted standard error, in points, of a label's difference from its decision's mean, such as 1.5. Each
        decision then gets as many replicates as it needs, up to labels.most_replicates. none turns that off.
    assignments
        KEY=VALUE, with a dotted recipe key and a TOML value. May be repeated.
    kernel
        Simulate with the authors' temexd_mod.c (the file, its folder or their zip), not the built-in model.
    workers
        How many processes work. By default, one for each core that may be used.
    ray
        Run on Ray: local, auto, or the HOST:PORT of a cluster's head.
    shard
        I/N: simulate only share I of N, counting from 0. A last build without it assembles.
    dry_run
        Print the plan with estimates of time and disk, and write nothing.
    """
    try:
        import tegva
        from tegva.recipe import parse_overrides

        run: Any = tegva.estimate if dry_run else tegva.build
        outcome = run(
            out,
            recipe,
            episodes=episodes,
            first_seed=first_seed,
            replicates=replicates,
            precision=precision,
            overrides=parse_overrides(assignments),
            kernel=kernel,
            workers=workers,
            ray=ray,
            shard=shard,
        )
    except InputError:
        raise
    except TegvaError as error:
        raise TegvaError(
            f"{error}\nFinished parts are kept. Once that is put right, run the same command again."
        ) from None
    if as_json:
        print(json.dumps(dataclasses.asdict(outcome)))
    else:
        print(_estimate_text(outcome) if dry_run else _summary(outcome))


def _summary(result: BuildResult) -> str:
    work = f"{counted(result.episodes_simulated, 'episode')} simulated in {duration_text(result.wall_seconds)}"
    if not result.finished:
        return (
            f"This shard is done: {work}. The build has {result.episodes_done:,} of {result.episodes:,}.\n"
            f"When every shard has ended, assemble the dataset with: {command_text('build', result.path)}"
        )
    if result.episodes_simulated or result.files_written:
        headline = f"Built {result.path}: {work}, with {counted(result.workers, 'worker')}."
    else:
        headline = f"{result.path} is finished, and every file is whole."
    return f"{headline}\n{contents_text(result)}\n\nTry next:\n{_next_steps(result)}"


def contents_text(build: Any) -> str:
    """Return two lines on a finished build: its counts and size, and its content hash."""
    counts = ", ".join(
        counted(build.counts[f"{noun}s"], noun) for noun in ("episode", "decision", "candidate", "rollout")
    )
    return f"{counts}; {size_text(build.size)}.\ncontent_hash {build.content_hash}"


def _next_steps(result: BuildResult) -> str:
    path = result.path
    if result.rebuild_command:
        return f"  {result.rebuild_command}  # build the same recipe under today's rules"
    steps = {
        command_text("explain", path): "see one gather-or-act decision",
        command_text("stats", path): "the dataset's statistics",
        command_text("evaluate", path): "score the baseline decision rules",
        command_text("export", path, "DEST", "--format", "npz"): "write the published layout",
        f"data = tegva.open({path!r})": "in Python",
    }
    width = max(map(len, steps))
    return "\n".join(f"  {step:<{width}}  # {purpose}" for step, purpose in steps.items())


def _estimate_text(estimate: Estimate) -> str:
    from tegva.recipe import load_recipe, recipe_options

    options = recipe_options(load_recipe(estimate.recipe))
    last_seed = estimate.first_seed + estimate.episodes - 1
    return (
        f"Plan           {command_text('build', estimate.path, *options)}\n"
        f"Process model  {estimate.process_model}, results version {estimate.results_version}\n"
        f"Episodes       {estimate.episodes:,} (seeds {estimate.first_seed} to {last_seed}) in "
        f"{counted(estimate.parts, 'part')}; {estimate.episodes_to_simulate:,} to simulate\n"
        f"Replicates     {estimate.mean_replicates:.3g} for a decision, on average\n"
        f"Time           about {duration_text(estimate.wall_seconds)} with {counted(estimate.workers, 'worker')} "
        f"({duration_text(estimate.cpu_seconds)} of CPU), and a few seconds to start\n"
        f"Disk           about {size_text(estimate.size)} when finished\n"
        f"Estimated from {counted(estimate.sample_episodes, 'episode')} on this machine. Nothing was written."
    ) + "".join(f"\n\n{notice}" for notice in estimate.notices)
