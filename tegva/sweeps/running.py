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
from tegva.pipeline.build import BuildResult, run_build, with_flags
from tegva.pipeline.estimate import SAMPLE_PARTS, estimate_request
from tegva.recipe import names
from tegva.recipe.loading import RecipeSource
from tegva.store.result_tables import Table
from tegva.store.versions import notices_for
from tegva.sweeps.figures import BUILD_FIGURES, Totals, build_totals, estimates, open_cell
from tegva.sweeps.grid import MAX_CELLS
from tegva.sweeps.outdated import require_current_rules
from tegva.sweeps.request import CELLS_FILE, DIFFERENCES_FILE, FIGURES_FILE, PLOT_FILE, SweepRequest, resolve_sweep
from tegva.sweeps.results import Sweep, SweepCell
from tegva.sweeps.scoring import CellScores, Scoring
from tegva.work.progress import Progress
from tegva.work.runners import Runner, check_workers, open_runner, usable_cores

USUAL_FIGURES = (
    "dev.amb.belief.value_of_gathering",
    "dev.amb.value_of_gathering",
    "dev.amb.belief.gather_optimal_share",
    "dev.episodes.trip_rate_under_behaviour",
)


@dataclass(frozen=True)
class SweepEstimate:
    """What a sweep's builds would take, on cores like this machine's. Scoring and playing are not counted."""

    path: str
    cells: int
    builds: int
    episodes: int  # in each build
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
    margin: float | None = None,
    figures: Sequence[str] = (),
    max_cells: int = MAX_CELLS,
    workers: int | None = None,
    ray: str | None = None,
    dry_run: bool = False,
    progress: bool = True,
) -> Any:
    """Build every combination of some recipe values on the same seeds, and compare them. Called again, it resumes.

    Return a `Sweep`, or with `dry_run` a `SweepEstimate`. Whatever is omitted comes from the sweep stored in `path`.

    path: a new or empty folder, an s3:// address, or an earlier sweep.
    vary: maps dotted recipe keys to lists of values. The first values make the baseline.
    recipe, episodes, first_seed, replicates, overrides, kernel, workers, ray: as for `tegva.build`, in every cell.
    where, train_where: conditions on the episodes to measure, and on those to fit rules on.
    evaluate: also fit the baseline rules in each cell, and score them on its val split.
    play: also play this many new episodes in each cell.
    rules, load, models, policies, scaler, hand_over, margin: as for `evaluate` and `play` in `tegva.benchmark`.
    figures: the keys of the figures to show, in place of the usual ones.
    max_cells: a larger grid is refused.
    dry_run: only estimate the builds' time and disk, and write nothing.
    progress: report progress on stderr.
    """
    check_workers(workers, ray)
    overrides = with_flags(overrides, episodes=episodes, first_seed=first_seed, replicates=replicates)
    request = resolve_sweep(path, recipe, vary, overrides, kernel, max_cells)
    scoring = Scoring(
        evaluate=evaluate,
        play=play,
        where=_checked_conditions(where, request),
        train_where=_checked_conditions(train_where, request),
        rules=_as_list(rules),
        load=_as_list(load),
        models=dict(models or {}),
        policies=dict(policies or {}),
        scaler=scaler,
        hand_over=hand_over,
        margin=margin,
        kernel=request.kernel,
        workers=workers if workers and ray is None else usable_cores(),
    )
    scoring = scoring.completed_from(request.measuring).checked()
    figures = _as_list(figures)
    _check_figures(figures, scoring)
    require_current_rules(request, simulates_anyway=dry_run or scoring.play > 0)
    report = Progress(progress)
    if dry_run:
        return _estimate(request, workers, report)

    request = replace(request, measuring=scoring.options)
    users_code = any(build.request.runs_users_code for build in request.builds)
    with open_runner(workers, ray, users_code=users_code) as runner:
        request.begin()
        built = _build_all(request, runner, report)
        totals = _measure_all(request, scoring.where, runner, report)
    scores = _score_all(request, scoring, report)
    # Only a figure that every cell has can be compared. The rule follow_up needs a cell that offers that move.
    in_all = [figure for figure in scores[0].totals if all(figure in each.totals for each in scores)]
    for cell_totals, cell_scores in zip(totals, scores, strict=True):
        cell_totals.update({figure: cell_scores.totals[figure] for figure in in_all})
    notices = [*_known_faults(request), *(notice for each in scores for notice in each.notices)]
    result = Sweep(
        path=request.storage.location,
        cells=_finished_cells(request, built, totals, scores),
        shown=[figure for figure in figures if figure in totals[0]] or _usual_figures(totals[0], scoring),
        episodes_simulated=sum(each.episodes_simulated for each in built.values()),
        notices=list(dict.fromkeys(notices)),
        where=scoring.where,
        train_where=scoring.train_where,
        reads_hidden=list(dict.fromkeys(policy for each in scores for policy in each.reads_hidden)),
    )
    request.replace_results(_result_files(request, result))
    result.chosen(figures)  # only now, so that a rule's mistyped name costs no scores
    return result


def _as_list(values: Any) -> list[Any]:
    return [values] if isinstance(values, str | os.PathLike) else list(values)


def _checked_conditions(where: Where, request: SweepRequest) -> list[str]:
    """Return the conditions as text. Refuse one that some cell's vocabulary does not know."""
    texts: list[str] = []
    for cell in request.cells:
        where = texts = list(map(str, conditions(where, cell.recipe.vocabulary)))
    return texts


def _known_faults(request: SweepRequest) -> list[str]:
    return list(dict.fromkeys(notice for build in request.builds for notice in notices_for(build.request.plan)))


def _check_figures(figures: Sequence[str], scoring: Scoring) -> None:
    """Refuse an unknown figure. The name of a rule or policy in a figure can be checked only after scoring."""
    for figure in figures:
        is_score = (scoring.evaluate and figure.startswith("val.")) or (scoring.play and figure.startswith("play."))
        if figure not in BUILD_FIGURES and not is_score:
            raise InputError(
                f"Cannot show the {names.unknown('figure', figure, BUILD_FIGURES)}. "
                "--evaluate adds val.RULE.belief_regret, and --play adds play.POLICY.cost."
            )


def _usual_figures(measured: Totals, scoring: Scoring) -> list[str]:
    regrets = [f"val.{name}.belief_regret" for name in (BELIEF_TRAINED, *scoring.models)]
    costs = [key for key in measured if key.startswith("play.") and key.endswith(".cost")]
    return [key for key in (*USUAL_FIGURES, *regrets, *costs) if key in measured]


def _estimate(request: SweepRequest, workers: int | None, report: Progress) -> SweepEstimate:
    """Estimate the builds. Each samples other seeds, so a few episodes of each are enough."""
    each, parts = [], max(1, SAMPLE_PARTS // len(request.builds))
    with report.stage("Sampling", len(request.builds), "build") as advance:
        for number, build in enumerate(request.builds):
            seeds, size = build.request.plan.seeds, parts * build.request.plan.part_size
            start = number % max(1, len(seeds) // size) * size
            each.append(estimate_request(build.storage, build.request, seeds[start : start + size], workers))
            advance(1)
    summed = ("episodes_to_simulate", "cpu_seconds", "wall_seconds", "size")
    return SweepEstimate(
        request.storage.location,
        len(request.cells),
        len(each),
        request.base.episodes,
        workers=each[0].workers,
        notices=_known_faults(request),
        **{name: sum(getattr(one, name) for one in each) for name in summed},
    )


def _build_all(request: SweepRequest, runner: Runner, report: Progress) -> dict[str, BuildResult]:
    """Finish every build, and return the results by the builds' folders."""
    built = {}
    for count, build in enumerate(request.builds, start=1):
        more = f" and {len(build.cells) - 1} more by relabelling" if len(build.cells) > 1 else ""
        report.say(f"Build {count} of {len(request.builds)}: {request.cells[build.cells[0]].name}{more}")
        built[build.folder] = run_build(build.storage, build.request, runner, None, report)
    return built


def _measure_all(request: SweepRequest, where: Where, runner: Runner, report: Progress) -> list[Totals]:
    """Return the totals of each cell's dataset, in the order of the cells."""
    tasks = []
    for build in request.builds:
        storage = runner.share(build.storage)
        tasks += [(number, storage, request.cells[number].recipe) for number in build.cells]
    totals = {}
    with report.on(runner).stage("Measuring", len(tasks), "cell") as advance:
        for (number, _, _), measured in runner.completed(partial(build_totals, where), tasks):
            totals[number] = measured
            advance(1)
    return [totals[number] for number in sorted(totals)]


def _score_all(request: SweepRequest, scoring: Scoring, report: Progress) -> list[CellScores]:
    if not (scoring.evaluate or scoring.play):
        return [CellScores() for _ in request.cells]
    all_scores = []
    for number, cell in enumerate(request.cells):
        report.say(f"Scoring cell {number + 1} of {len(request.cells)}: {cell.name}")
        storage = request.build_of(number).storage
        of_cell = replace(scoring, follow_up=cell.recipe.follow_up)
        scores = of_cell.scores(open_cell(storage, cell.recipe), request.folder, report.say)
        scores.notices = [notice.replace(storage.location, "each cell") for notice in scores.notices]
        all_scores.append(scores)
    return all_scores


def _finished_cells(
    request: SweepRequest, built: Mapping[str, BuildResult], totals: list[Totals], scores: list[CellScores]
) -> list[SweepCell]:
    figures, differences = estimates(totals)
    cells = []
    for number, cell in enumerate(request.cells):
        build = request.build_of(number)
        cells.append(
            SweepCell(
                values=cell.values,
                build=build.storage.location,
                content_hash=str(built[build.folder].content_hash),
                relabelled=relabelled_values(cell.recipe) != relabelled_values(build.request.recipe),
                recipe=cell.recipe,
                figures=figures[number],
                differences=differences[number],
                unusable=scores[number].unusable,
            )
        )
    return cells


def _result_files(request: SweepRequest, result: Sweep) -> dict[str, bytes]:
    rows = []
    for number, (cell, row) in enumerate(zip(result.cells, result.table().rows, strict=True)):
        values = row[: len(result.keys)]
        rows.append([*values, request.build_of(number).folder, cell.content_hash, "yes" if cell.relabelled else "no"])
    picture = io.BytesIO()
    result.plot().savefig(picture, format="png", dpi=130)
    return {
        CELLS_FILE: Table("", [*result.keys, "build", "content_hash", "relabelled"], rows).csv().encode(),
        DIFFERENCES_FILE: result.long_table(differences=True).csv().encode(),
        PLOT_FILE: picture.getvalue(),
        FIGURES_FILE: result.long_table().csv().encode(),
    }
