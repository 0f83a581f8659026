"""The second phase of a build: see that each part is stored and whole, and simulate those that are not."""

from collections.abc import Callable, Sequence
from functools import partial

from tegva.errors import TegvaError
from tegva.pipeline import tasks
from tegva.pipeline.tasks import Failure, PartOrder, PartSummary
from tegva.pipeline.work import Work
from tegva.recipe import load_recipe, recipe_options
from tegva.simulation.settings import Settings
from tegva.store import parts
from tegva.store.manifest import Plan, read_manifest
from tegva.work.progress import command_text, counted
from tegva.work.runners import WorkerLostError

MAX_FAILURES = 20  # by then the cause is not in any one episode


def ensure_parts(work: Work, wanted: Sequence[range], settings: Callable[[], Settings]) -> list[PartSummary]:
    """In seed order. The simulator is not loaded unless a part is missing."""
    stored = [seeds for name in work.storage.sizes(parts.FOLDER) if (seeds := parts.part_seeds(name))]
    summaries = _survey(work, sorted(set(wanted).intersection(stored), key=lambda seeds: seeds.start))
    stops = {seeds.start: seeds.stop for seeds in wanted}
    outgrown = sorted((seeds for seeds in stored if seeds.stop < stops.get(seeds.start, 0)), key=len)
    shorter = {seeds.start: seeds for seeds in outgrown}
    orders = [PartOrder(seeds, shorter.get(seeds.start)) for seeds in wanted if seeds not in summaries]
    if orders:
        summaries |= _simulate(work, orders, settings())
    for seeds in outgrown:
        work.storage.delete(parts.part_name(seeds))
    for summary in summaries.values():
        work.watch.add(summary.seconds)
    return [summaries[seeds] for seeds in wanted]


def _survey(work: Work, stored: Sequence[range]) -> dict[range, PartSummary]:
    """A part that is sound in itself but not the one in the manifest has been replaced, and is damaged too."""
    manifest = read_manifest(work.storage)
    recorded = manifest.files if manifest else {}
    summaries = {}
    with work.progress.stage("Verifying", len(stored), "stored part") as advance:
        for summary in work.runner.map(partial(tasks.survey_part, work.context), stored):
            if summary and summary.record == recorded.get(parts.part_name(summary.seeds), summary.record):
                summaries[summary.seeds] = summary
            advance(1)
    if damaged := len(stored) - len(summaries):
        work.progress.say(f"Found {counted(damaged, 'damaged part')}, to be made again")
    return summaries


def _simulate(work: Work, orders: Sequence[PartOrder], settings: Settings) -> dict[range, PartSummary]:
    summaries = {}
    failures: list[Failure] = []
    with work.progress.stage("Simulating", sum(len(order.seeds) for order in orders), "episode") as advance:
        try:
            for outcome in work.runner.map(partial(tasks.make_part, work.context, settings), orders):
                advance(len(outcome.seeds))
                if isinstance(outcome, PartSummary):
                    summaries[outcome.seeds] = outcome
                elif len(failures := [*failures, outcome]) >= MAX_FAILURES:
                    break
        except WorkerLostError as error:
            seeds = error.item.seeds
            raise TegvaError(
                f"{error} It was simulating seeds {seeds[0]} to {seeds[-1]}. To try them alone:\n"
                f"  {reproducing_command(work.context.plan, seeds)}"
            ) from None
    if failures:
        raise TegvaError(_failure_report(work.context.plan, failures))
    return summaries


def _failure_report(plan: Plan, failures: list[Failure]) -> str:
    lines = [f"{counted(len(failures), 'episode')} failed:"]
    for failure in sorted(failures, key=lambda failure: failure.seed):
        command = reproducing_command(plan, range(failure.seed, failure.seed + 1))
        lines += [f"  Seed {failure.seed}: {failure.message}", f"    To reproduce it: {command}"]
    return "\n".join(lines)


def reproducing_command(plan: Plan, seeds: range) -> str:
    options = recipe_options(load_recipe(plan.recipe, {"first_seed": seeds.start, "episodes": len(seeds)}))
    kernel = ["--kernel", plan.kernel_path or "PATH"] if plan.kernel_sha256 else []
    return command_text("build", f"seed-{seeds.start}", *options, *kernel, "--workers", 1)
