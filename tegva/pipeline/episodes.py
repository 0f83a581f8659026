"""The second phase of a build: verify the stored parts, and simulate those that are missing or damaged."""

from collections.abc import Callable, Sequence
from functools import partial

from tegva.errors import TegvaError
from tegva.pipeline import tasks
from tegva.pipeline.build_run import BuildRun
from tegva.pipeline.tasks import Failure, PartOrder, PartSummary
from tegva.recipe import load_recipe, recipe_options
from tegva.simulation.settings import Settings
from tegva.store import parts
from tegva.store.manifest import Plan, read_manifest
from tegva.support.commands import command_text
from tegva.work.progress import counted
from tegva.work.runners import WorkerLostError

MAX_FAILURES = 20  # the build stops after this many, since the cause is then not in any one episode


def ensure_parts(run: BuildRun, wanted: Sequence[range], settings: Callable[[], Settings]) -> list[PartSummary]:
    """See that the wanted parts are stored and intact, and return their summaries in seed order.

    `settings` is called only if a part must be simulated, so that a finished build needs no simulator.
    """
    summaries = intact_parts(run, wanted)
    stops = {seeds.start: seeds.stop for seeds in wanted}
    # A part is outgrown if the build has grown since, and now wants a longer part that starts at the same seed.
    stored = sorted(parts.stored_parts(run.storage), key=len)
    outgrown = [seeds for seeds in stored if seeds.stop < stops.get(seeds.start, 0)]
    shorter = {seeds.start: seeds for seeds in outgrown}
    orders = [PartOrder(seeds, shorter.get(seeds.start)) for seeds in wanted if seeds not in summaries]
    if orders:
        summaries |= _simulate(run, orders, settings())
    for seeds in outgrown:
        run.storage.delete(parts.part_name(seeds))
    for summary in summaries.values():
        run.watch.add(summary.seconds)
    return [summaries[seeds] for seeds in wanted]


def intact_parts(run: BuildRun, wanted: Sequence[range]) -> dict[range, PartSummary]:
    """Return the summaries of those wanted parts that are stored and intact, by their seeds.

    A part with a right checksum of its own still counts as damaged if the manifest records another.
    """
    stored = sorted(set(wanted).intersection(parts.stored_parts(run.storage)), key=lambda seeds: seeds.start)
    manifest = read_manifest(run.storage)
    recorded = manifest.files if manifest else {}
    summaries = {}
    with run.progress.stage("Verifying", len(stored), "stored part") as advance:
        for summary in run.runner.map(partial(tasks.summarise_part, run.context), stored):
            if summary and summary.record == recorded.get(parts.part_name(summary.seeds), summary.record):
                summaries[summary.seeds] = summary
            advance(1)
    if damaged := len(stored) - len(summaries):
        run.progress.say(f"Found {counted(damaged, 'damaged part')}, to be made again")
    return summaries


def _simulate(run: BuildRun, orders: Sequence[PartOrder], settings: Settings) -> dict[range, PartSummary]:
    summaries = {}
    failures: list[Failure] = []
    with run.progress.stage("Simulating", sum(len(order.seeds) for order in orders), "episode") as advance:
        try:
            for outcome in run.runner.map(partial(tasks.make_part, run.context, settings), orders):
                advance(len(outcome.seeds))
                if isinstance(outcome, PartSummary):
                    summaries[outcome.seeds] = outcome
                else:
                    failures.append(outcome)
                if len(failures) >= MAX_FAILURES:
                    break
        except WorkerLostError as error:
            seeds = error.item.seeds
            raise TegvaError(
                f"{error} It was simulating seeds {seeds[0]} to {seeds[-1]}. To try them alone:\n"
                f"  {reproducing_command(run.context.plan, seeds)}"
            ) from None
    if failures:
        raise TegvaError(_failure_report(run.context.plan, failures))
    return summaries


def _failure_report(plan: Plan, failures: list[Failure]) -> str:
    lines = [f"{counted(len(failures), 'episode')} failed:"]
    for failure in sorted(failures, key=lambda failure: failure.seed):
        command = reproducing_command(plan, range(failure.seed, failure.seed + 1))
        lines += [f"  Seed {failure.seed}: {failure.message}", f"    To reproduce it: {command}"]
    return "\n".join(lines)


def reproducing_command(plan: Plan, seeds: range) -> str:
    """Return a command that builds only these seeds of the plan, in one process."""
    options = recipe_options(load_recipe(plan.recipe, {"first_seed": seeds.start, "episodes": len(seeds)}))
    kernel = ["--kernel", plan.kernel_path or "PATH"] if plan.kernel_sha256 else []
    return command_text("build", f"seed-{seeds.start}", *options, *kernel, "--workers", 1)
