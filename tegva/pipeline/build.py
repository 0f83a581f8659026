"""`tegva.build`: make a dataset, or resume, mend or grow the one that is there."""

import dataclasses
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from tegva.errors import InputError
from tegva.pipeline import assembly, episodes, planning
from tegva.pipeline.build_run import BuildRun
from tegva.pipeline.canary import identify
from tegva.pipeline.own_code import with_verified_code
from tegva.pipeline.planning import Request
from tegva.pipeline.status import Status, describe
from tegva.pipeline.tasks import BuildContext, Stopwatch
from tegva.recipe.loading import RecipeSource
from tegva.store import versions
from tegva.store.manifest import Plan
from tegva.store.storage import Storage, open_storage
from tegva.work.progress import Progress
from tegva.work.runners import Runner, check_workers, open_runner


@dataclass(frozen=True, kw_only=True)
class BuildResult(Status):
    """What `tegva.build` returns: the build's status afterwards, and what this run did."""

    episodes_simulated: int
    files_written: int  # derived files, not parts
    workers: int
    wall_seconds: float
    seconds: dict[str, float]  # by stage, summed over the workers


def build(
    path: str | os.PathLike[str],
    recipe: RecipeSource | None = None,
    *,
    episodes: int | None = None,
    first_seed: int | None = None,
    replicates: int | None = None,
    precision: float | str | None = None,
    overrides: Mapping[str, Any] | None = None,
    kernel: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    shard: str | tuple[int, int] | None = None,
    progress: bool = True,
) -> BuildResult:
    """Build a dataset, and return its status. Called again, it finishes, mends or grows that build.

    Whatever is omitted comes from the stored plan, or for a new build from the natural recipe.

    path: a new or empty folder, an s3:// address, or an earlier build.
    recipe: "natural", "stress", "attack", "operations", "modes", a TOML file, a nested dict or a `Recipe`.
    episodes: how many episodes. More than a build holds makes it grow.
    first_seed: the first episode's seed; the others follow it.
    replicates: the rollouts of each candidate in each world. With `precision`, the fewest.
    precision: the wanted standard error, in points, of a belief label's difference from its decision's mean;
        or "none".
    overrides: recipe values by dotted key, such as `{"costs.trip": 200}`.
    kernel: the path of the authors' temexd_mod.c, to use in place of the built-in process model.
    workers: how many processes work. By default, one for each core.
    ray: "local", "auto" or HOST:PORT, to run on Ray.
    shard: "I/N" or (I, N), to simulate only share I of N and assemble nothing.
    progress: report progress on stderr.
    """
    started = time.perf_counter()
    storage = open_storage(path)
    share = parse_shard(shard)
    check_workers(workers, ray)
    overrides = with_flags(
        overrides, episodes=episodes, first_seed=first_seed, replicates=replicates, precision=precision
    )
    request = planning.resolve(storage, recipe, overrides, kernel)
    if cannot_be_built(storage, request, share):
        versions.require_current_rules(request.plan, storage)
    with open_runner(workers, ray, users_code=request.runs_users_code) as runner:
        result = run_build(storage, request, runner, share, Progress(progress))
    return dataclasses.replace(result, wall_seconds=time.perf_counter() - started)


def cannot_be_built(storage: Storage, request: Request, share: slice | None = None) -> bool:
    """Return whether the build is outdated and lacks a part, which today's simulator cannot make. Write nothing."""
    if not versions.outdated_rules(request.plan):
        return False
    wanted = request.plan.parts()[share or slice(None)]
    context = BuildContext(storage, request.plan, request.recipe)
    intact = episodes.intact_parts(BuildRun(storage, context, Runner(), Progress(shown=False), Stopwatch()), wanted)
    return not request.plan.canary or len(intact) < len(wanted)


def run_build(
    storage: Storage, request: Request, runner: Runner, share: slice | None, progress: Progress
) -> BuildResult:
    """Run the three phases on an open runner. With `share`, make only that slice of the parts, and do not assemble."""
    watch, progress = Stopwatch(), progress.on(runner)
    with watch.stage("start_up"):
        request = with_verified_code(storage, request, runner, progress)
        plan = planning.commit(storage, _with_canary(request, runner, progress), request.stored)
    for notice in versions.notices_for(plan):
        progress.say(notice)
    storage.tidy(*assembly.FOLDERS)  # first, since leftovers may be what filled the disk
    run = BuildRun(storage, BuildContext(runner.share(storage), plan, request.recipe), runner, progress, watch)
    summaries, written = [], 0
    if share or not (manifest := assembly.already_finished(run)):
        summaries = episodes.ensure_parts(run, plan.parts()[share or slice(None)], request.settings)
        manifest, written = (None, 0) if share else assembly.finish(run, summaries)
    return BuildResult(
        **vars(describe(storage, plan, manifest, whole=True)),
        episodes_simulated=sum(summary.simulated for summary in summaries),
        files_written=written,
        workers=runner.workers,
        wall_seconds=0.0,
        seconds=watch.seconds,
    )


def _with_canary(request: Request, runner: Runner, progress: Progress) -> Plan:
    """Return the plan with its canary hash. For a new or changed plan, check first that the workers agree on it.

    This also makes all the workers start and compile at the same time.
    """
    plan = request.plan
    if plan == request.stored or versions.outdated_rules(plan):  # nothing new will be simulated for an outdated build
        return plan
    identities, count = [], min(runner.workers, len(plan.parts()))
    with progress.stage("Starting", count, "worker", announce=False) as advance:
        for identity in runner.map(partial(identify, request.settings()), range(count)):
            identities.append(identity)
            advance(1)
    canaries = [identity.canary for identity in identities]
    canary = plan.canary or max(canaries, key=canaries.count)
    for identity in identities:
        identity.require(versions.RESULTS_VERSION, canary)
    return dataclasses.replace(plan, canary=canary)


def with_flags(overrides: Mapping[str, Any] | None, **flags: float | str | None) -> dict[str, Any]:
    """Return the overrides together with options such as `episodes`, which are short for recipe keys."""
    merged = dict(overrides or {})
    for flag, value in flags.items():
        key = "labels.precision" if flag == "precision" else flag
        if value is not None and merged.setdefault(key, value) != value:
            raise InputError(f"{key} is given twice, as {value} and as {merged[key]}. Keep one.")
    return merged


def parse_shard(shard: str | tuple[int, int] | None) -> slice | None:
    """Return the slice of the parts that `--shard I/N` names, or None for no shard."""
    if shard is None:
        return None
    text = shard if isinstance(shard, str) else "/".join(map(str, shard))
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text)
    if match is None or int(match[1]) >= int(match[2]):
        raise InputError(f"--shard takes I/N with I from 0 to N - 1, such as 0/4 to 3/4, not {text!r}.")
    return slice(int(match[1]), None, int(match[2]))
