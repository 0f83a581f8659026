"""`tegva.sweep`: build every cell on one set of workers, measure each, and write the results."""

import io
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tegva.benchmark.rules.saving import File
from tegva.benchmark.scoring.comparisons import BELIEF_TRAINED
from tegva.dataset.reading.reader import Dataset, Location
from tegva.dataset.reading.subsets import Where, conditions
from tegva.dataset.relabelling import relabelled_values
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.pipeline.build import run_build, with_flags
from tegva.pipeline.estimate import SAMPLE_PARTS, estimate_request
from tegva.recipe import names
from tegva.recipe.loading import RecipeSource
from tegva.store.result_tables import Table
from tegva.store.storage import StorageError
from tegva.store.versions import notices_for
from tegva.sweeps.figures import BUILD_FIGURES, Scoring, Totals, build_totals, estimates, open_cell
from tegva.sweeps.grid import MAX_CELLS
from tegva.sweeps.planning import CELLS, DIFFERENCES, FIGURES, PLAN, PLOT, RESULTS, SweepPlan, plan_sweep
from tegva.sweeps.results import Sweep, SweepCell
from tegva.work.progress import Progress
from tegva.work.runners import check_workers, open_runner, usable_cores

USUAL_FIGURES = (
    "dev.amb.belief.value_of_gathering",
    "dev.amb.value_of_gathering",
    "dev.amb.belief.gather_optimal_share",
    "dev.episodes.trip_rate_under_behaviour",
)


@dataclass(frozen=True)
class SweepEstimate:
    """Of the builds alone, on cores like this machine's."""

    path: str
    cells: int
    builds: int
    episodes: int  # in each
    episodes_to_simulate: int
    workers: int
    cpu_seconds: float
    wall_seconds: float
    size: int  # bytes
    notices: list[str]  # what the builds would warn of


def sweep(
    path: str | os.PathLike[str],
    recipe: RecipeSource | None = None,
    *,
    vary: Mapping[str, Iterable[Any]] | None = None,
    episodes: int | None = None,
    first_seed: int | None = None,
    replicates: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    kernel: str | os.PathLike[str] | None = None,
    where: Where = (),
    train_where: Where = (),
    evaluate: bool = False,
    play: int = 0,
    rules: Sequence[str] = (),
    load: File | Sequence[File] = (),
    models: Mapping[str, Any] | None = None,
    policies: Mapping[str, Any] | None = None,
    scaler: Scaler | Dataset | Location | None = None,
    hand_over: int | None = None,
    figures: Sequence[str] = (),
    max_cells: int = MAX_CELLS,
    workers: int | None = None,
    ray: str | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Any:
    """Build every combination of `vary`'s values on the same seeds, and compare them. Called again, it resumes.

    `vary` maps dotted recipe keys to lists of values. The other arguments are the options of `tegva sweep`. Returns a
    `Sweep`, or with `dry_run` a `SweepEstimate`.
    """
    check_workers(workers, ray)
    overrides = with_flags(overrides, episodes=episodes, first_seed=first_seed, replicates=replicates)
    plan = plan_sweep(path, recipe, vary, overrides, kernel, max_cells)
    for cell in plan.cells:
        where, train_where = (list(map(str, conditions(each, cell.recipe.vocabulary))) for each in (where, train_where))
    rules, figures = ([each] if isinstance(each, str) else list(each) for each in (rules, figures))
    local_workers = workers if workers and ray is None else usable_cores()
    own = dict(models or {}), dict(policies or {})
    scoring = Scoring(
        evaluate, play, [*where], [*train_where], rules, load, *own, scaler, hand_over, plan.kernel, local_workers
    )
    scoring = scoring.after(plan.measuring).checked()
    _check_figures(figures, scoring)
    report = Progress(progress)
    notices = list(dict.fromkeys(notice for build in plan.builds for notice in notices_for(build.request.plan)))
    if dry_run:
        return _estimate(plan, workers, notices, report)

    plan = replace(plan, measuring=scoring.options)
    if not plan.has_results:  # else only after measuring, so that a mistaken subset costs none
        _commit(plan)
    totals, hashes, simulated = _build_and_measure(plan, scoring.where, workers, ray, report)
    builds = {number: build for build in plan.builds for number in build.cells}
    for number, cell in enumerate(plan.cells if scoring.evaluate or scoring.play else ()):
        report.say(f"Scoring cell {number + 1} of {len(plan.cells)}: {cell.name}")
        scores, said = scoring.totals(open_cell(builds[number].storage, cell.recipe), plan.storage, report.say)
        totals[number] |= scores
        notices += [notice.replace(builds[number].storage.location, "each cell") for notice in said]
    cells = []
    for number, (cell, *measured) in enumerate(zip(plan.cells, *estimates(totals), strict=True)):
        build = builds[number]
        relabelled = relabelled_values(cell.recipe) != relabelled_values(build.request.recipe)
        served = build.storage.location, hashes[build.folder], relabelled
        cells.append(SweepCell(cell.values, *served, cell.recipe, *measured))
    _commit(plan)
    shown = [figure for figure in figures if figure in totals[0]] or _usual_figures(totals[0], scoring)
    result = Sweep(
        plan.storage.location, cells, shown, simulated, list(dict.fromkeys(notices)), scoring.where, scoring.train_where
    )
    _write(plan, result, [builds[number].folder for number in range(len(cells))])
    result.chosen(figures)  # only now, so that a rule's mistyped name costs no scores
    return result


def _check_figures(figures: Sequence[str], scoring: Scoring) -> None:
    """Those of rules and policies can be checked only when they are there."""
    scored = ("val.",) * scoring.evaluate + ("play.",) * bool(scoring.play)
    for figure in (each for each in figures if each not in BUILD_FIGURES and not each.startswith(scored)):
        raise InputError(
            f"Cannot show the {names.unknown('figure', figure, BUILD_FIGURES)}. "
            "--evaluate adds val.RULE.belief_regret, and --play adds play.POLICY.cost."
        )


def _usual_figures(measured: Totals, scoring: Scoring) -> list[str]:
    regrets = [f"val.{name}.belief_regret" for name in (BELIEF_TRAINED, *scoring.models)]
    costs = [key for key in measured if key.startswith("play.") and key.endswith(".cost")]
    return [key for key in (*USUAL_FIGURES, *regrets, *costs) if key in measured]


def _estimate(plan: SweepPlan, workers: int | None, notices: list[str], report: Progress) -> SweepEstimate:
    """The builds sample different seeds, so that together they need few episodes each."""
    each, parts = [], max(1, SAMPLE_PARTS // len(plan.builds))
    with report.stage("Sampling", len(plan.builds), "build") as advance:
        for number, build in enumerate(plan.builds):
            seeds, size = build.request.plan.seeds, parts * build.request.plan.part_size
            start = number % max(1, len(seeds) // size) * size
            each.append(estimate_request(build.storage, build.request, seeds[start : start + size], workers))
            advance(1)
    summed = ("episodes_to_simulate", "cpu_seconds", "wall_seconds", "size")
    return SweepEstimate(
        plan.storage.location,
        len(plan.cells),
        len(each),
        plan.base.episodes,
        workers=each[0].workers,
        notices=notices,
        **{name: sum(getattr(one, name) for one in each) for name in summed},
    )


def _commit(plan: SweepPlan) -> None:
    """An earlier grid's results go first, so that they cannot pass for this one's. Its builds stay."""
    try:
        if plan.storage.read_if_present(PLAN) != plan.to_bytes():
            for name in reversed(RESULTS):
                plan.storage.delete(name)
            plan.storage.write(PLAN, plan.to_bytes())
    except StorageError as error:
        raise InputError(f"{error} A sweep needs a place that you can write to.") from None


def _build_and_measure(
    plan: SweepPlan, where: Where, workers: int | None, ray: str | None, report: Progress
) -> tuple[list[Totals], dict[str, str], int]:
    """Each cell's totals, each build's content hash, and the number of episodes simulated."""
    users_code = any(build.request.runs_users_code for build in plan.builds)
    hashes, simulated, totals = {}, 0, {}
    with open_runner(workers, ray, users_code=users_code) as runner:
        for count, build in enumerate(plan.builds, start=1):
            more = f" and {len(build.cells) - 1} more by relabelling" if len(build.cells) > 1 else ""
            report.say(f"Build {count} of {len(plan.builds)}: {plan.cells[build.cells[0]].name}{more}")
            built = run_build(build.storage, build.request, runner, None, report)
            hashes[build.folder], simulated = str(built.content_hash), simulated + built.episodes_simulated
        shared = [(runner.share(build.storage), build.cells) for build in plan.builds]
        tasks = [(number, storage, plan.cells[number].recipe) for storage, numbers in shared for number in numbers]
        with report.stage("Measuring", len(tasks), "cell") as advance:
            for number, measured in runner.map(partial(build_totals, where), tasks):
                totals[number] = measured
                advance(1)
    return [totals[number] for number in sorted(totals)], hashes, simulated


def _write(plan: SweepPlan, result: Sweep, folders: list[str]) -> None:
    """sweep.csv comes last, and marks a finished sweep."""
    values = (row[: len(result.keys)] for row in result.table().rows)
    rows = [
        [*own, folder, cell.content_hash, "yes" if cell.relabelled else "no"]
        for own, folder, cell in zip(values, folders, result.cells, strict=True)
    ]
    picture = io.BytesIO()
    result.plot().savefig(picture, format="png", dpi=130)
    contents = {
        CELLS: Table("", [*result.keys, "build", "content_hash", "relabelled"], rows).csv().encode(),
        DIFFERENCES: result.long_table(differences=True).csv().encode(),
        PLOT: picture.getvalue(),
        FIGURES: result.long_table().csv().encode(),
    }
    for name in RESULTS:
        plan.storage.write(name, contents[name])
    plan.storage.tidy("scores")
