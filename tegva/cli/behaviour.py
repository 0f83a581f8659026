"""The `tegva behaviour` commands: compare, fit, predict, show and off-policy."""

import sys
import zipfile
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from tegva.behaviour.logs.columns import Columns
from tegva.behaviour.models.settings import Settings
from tegva.cli.options import Flag, Json, Repeated, TableFile
from tegva.errors import InputError
from tegva.importer.options import UNSAID, Spelling

app = App(
    name="behaviour",
    help="Predict the next action in a build or in your own log, and estimate a rule's cost from logged actions.",
)

ColumnOptions = Annotated[Columns, Parameter(name="*", group="Columns of a file")]
SpellingOptions = Annotated[Spelling, Parameter(name="*", group="How a file is written")]
SettingOptions = Annotated[Settings, Parameter(name="*", group="Models", negative=())]
A_FILE = "For your own log"
OfAFile = Annotated[str | None, Parameter(group=A_FILE)]
NO_COLUMNS, NO_SETTINGS = Columns(), Settings()


@app.command
def compare(
    log: str,
    /,
    *,
    models: str = "",
    skip: Repeated = (),
    columns: ColumnOptions = NO_COLUMNS,
    spelling: SpellingOptions = UNSAID,
    settings: SettingOptions = NO_SETTINGS,
    table: TableFile = None,
    as_json: Json = False,
) -> None:
    """Fit every model on some episodes, and give its log loss, accuracy and calibration on the others.

    Parameters
    ----------
    log
        A build's folder or s3:// address, or a CSV, .xlsx or Parquet file with one row per step.
    models
        The models to compare, separated by commas. By default all: uniform, first_order, high_order, mmc, mtd,
        logistic, two_stage, hmpm, hmpm_supervised.
    skip
        An action or operation that is not scored, such as idle. May be repeated.
    as_json
        Print one JSON object.
    """
    from tegva.behaviour import compare_models, read_log
    from tegva.behaviour.reports.text import comparison_text
    from tegva.statistics.formatting import json_text
    from tegva.store.result_tables import check_table_file

    check_table_file(table, log)
    names = [name.strip() for name in models.split(",") if name.strip()]
    loaded = read_log(log, **asdict(columns), **asdict(spelling))
    result = compare_models(loaded, names, skip=skip, notify=lambda name: _say(f"Fitting {name}"), **asdict(settings))
    print(json_text(result) if as_json else comparison_text(result))
    if table:
        result.table().write(table)


@app.command
def fit(
    log: str,
    file: Path,
    /,
    *,
    model: str = "hmpm",
    columns: ColumnOptions = NO_COLUMNS,
    spelling: SpellingOptions = UNSAID,
    settings: SettingOptions = NO_SETTINGS,
    as_json: Json = False,
) -> None:
    """Fit one model and save it. A declared test split, such as a build's, is left out.

    Parameters
    ----------
    log
        A build's folder or s3:// address, or a CSV, .xlsx or Parquet file with one row per step.
    file
        Where to save the model, as a NumPy archive.
    model
        One of uniform, first_order, high_order, mmc, mtd, logistic, two_stage, hmpm or hmpm_supervised.
    as_json
        Print one JSON object.
    """
    from tegva.behaviour import read_log
    from tegva.behaviour.models.selection import describe, fit_named
    from tegva.behaviour.reports.text import settings_text
    from tegva.statistics.formatting import json_text

    _check_destinations([file], [log])
    if file.is_file() and not _is_archive(file):
        raise InputError(f"{file} exists and is not a saved model. Name a new file.")
    loaded = read_log(log, **asdict(columns), **asdict(spelling))
    _say(*(f"Note: {note}" for note in loaded.notes))
    fitted = fit_named(model, settings, loaded)
    fitted.save(file, loaded.source)
    result = {"file": str(file), "model": model, "settings": describe(fitted, model), "actions": fitted.tree_.names}
    print(
        json_text(result) if as_json else f"Saved {model} in {file}. {settings_text(describe(fitted, model))}".strip()
    )


@app.command
def predict(
    file: Path,
    log: str,
    /,
    *,
    to: Path | None = None,
    following: Annotated[Flag, Parameter(name="--next")] = False,
    every_action: Annotated[Flag, Parameter(name="--all")] = False,
    episode: Annotated[str | None, Parameter(name="--only")] = None,
    plot: Path | None = None,
    spelling: SpellingOptions = UNSAID,
    as_json: Json = False,
) -> None:
    """Predict each step of a log from the steps before it, as CSV.

    Parameters
    ----------
    file
        A model saved by `fit`.
    log
        A build, or a file with the columns that the model was fitted on.
    to
        Write the table to this CSV or .parquet file.
    following
        Predict only the step after each episode's last.
    every_action
        Add a column with the probability of each action.
    episode
        Take only this episode. A build's episodes are named by their seeds.
    plot
        Draw the regime belief along the first episode, in a .png, .svg or .pdf file. No table is printed.
    as_json
        Print the table as one JSON object of columns.
    """
    from tegva.behaviour.logs.reading import read_log_for
    from tegva.behaviour.models.loading import load_with_source
    from tegva.behaviour.reports import predictions
    from tegva.statistics.formatting import json_text
    from tegva.store.archives import write_file

    _check_destinations([path for path in (to, plot) if path], [file, log])
    model, source = load_with_source(file)
    loaded = read_log_for(model.tree_, source, log, spelling)
    _say(*(f"Note: {note}" for note in loaded.notes))
    steps = loaded.log if episode is None else predictions.one_episode(loaded.log, episode)
    table = predictions.prediction_table(model, steps, following, every_action)
    if plot:
        from tegva.behaviour.reports.plots import plot_bytes

        write_file(plot, plot_bytes(model, steps[: steps.bounds[1]], plot.suffix))
    if to:
        write_file(to, predictions.table_bytes(table, parquet=to.suffix.lower() == ".parquet"))
    _say(*(f"Wrote {path}" for path in (plot, to) if path))
    if as_json:
        print(json_text(table.to_pydict()))
    elif not (to or plot):
        sys.stdout.buffer.write(predictions.table_bytes(table, parquet=False))


@app.command
def show(
    file: Path, /, *, top: int = 3, plot: Path | None = None, table: TableFile = None, as_json: Json = False
) -> None:
    """Show what a model learned: what each regime prefers and how long it lasts, or what follows each action.

    Parameters
    ----------
    file
        A model saved by `fit`.
    top
        How many of each row's likeliest actions to name. --json has them all.
    plot
        Also draw the probabilities, in a .png, .svg or .pdf file.
    """
    from tegva.behaviour import load_model, show_model
    from tegva.statistics.formatting import json_text, table_text
    from tegva.store.archives import write_file
    from tegva.store.result_tables import check_table_file

    check_table_file(table)
    _check_destinations([path for path in (plot, table) if path], [file])
    shown = show_model(load_model(file), top)
    if plot:
        from tegva.behaviour.reports.plots import preferences_bytes

        write_file(plot, preferences_bytes(shown, plot.suffix))
    if table:
        shown.table().write(table)
    print(json_text(shown) if as_json else f"{table_text(shown.table())}\n{shown.table().caption}".strip())


@app.command
def off_policy(
    out: str,
    /,
    *,
    split: Literal["train", "val", "test", "dev"] | None = None,
    labels: Literal["belief", "hindsight"] = "belief",
    predictions: Path | None = None,
    cost: OfAFile = None,
    rule: Annotated[Repeated, Parameter(group=A_FILE)] = (),
    propensity: OfAFile = None,
    model: OfAFile = None,
    action: OfAFile = None,
    episode: OfAFile = None,
    time: OfAFile = None,
    context: OfAFile = None,
    categories: OfAFile = None,
    spelling: SpellingOptions = UNSAID,
    as_json: Json = False,
) -> None:
    """Estimate what other rules would cost, from the logged actions alone. For a build, also give the exact cost.

    Parameters
    ----------
    out
        A build's folder or s3:// address, or a CSV, .xlsx or Parquet file with one row per step.
    split
        The build's decisions to use. The default is `dev`, which is train and val together, unless --predictions
        covers only one of the two.
    labels
        Which of the build's cost labels to use.
    predictions
        Add your own rule: a table of predicted costs, as `tegva evaluate` takes it.
    cost
        The column with the cost of each step's action. By default `cost`.
    rule
        The columns with the action that your rule would have taken. May be repeated. By default each rule always
        takes one of the commonest actions.
    propensity
        A column with the probability of the logged action, if it is known.
    model
        The model that estimates that probability if it is not known, named as for `fit`. By default hmpm.
    action
        The action's columns, as for `fit`.
    episode
        The column that tells episodes apart.
    time
        The column that orders the steps, or several columns separated by commas, as in date,time.
    context
        Columns that are known before each action, separated by commas.
    categories
        The context columns whose numbers are names, such as codes, and not quantities.
    """
    import tegva
    from tegva.behaviour import estimate_from_log, estimate_off_policy
    from tegva.behaviour.logs.reading import is_build
    from tegva.behaviour.reports.text import off_policy_text, table_estimates_text
    from tegva.benchmark.scoring.cost_tables import SPLIT_GROUPS, CostTable
    from tegva.statistics.formatting import json_text

    columns = {"action": action, "episode": episode, "time": time, "context": context, "categories": categories}
    of_a_file = {"propensity": propensity, "model": model, **columns}
    if not is_build(out):
        if split or predictions or labels != "belief":
            raise InputError(f"--split, --labels and --predictions need a build, and {out} is not one. Use --rule.")
        result = estimate_from_log(out, cost or "cost", rules=rule, **of_a_file, **asdict(spelling))
        print(json_text(result) if as_json else table_estimates_text(result))
        return
    if given := [name for name, value in {"cost": cost, "rule": rule, **of_a_file}.items() if value]:
        raise InputError(f"{out} is a build, which has its own costs and columns. Leave out --{', --'.join(given)}.")
    data, rules = tegva.open(out), {}
    chosen: str = split or "dev"
    if predictions:
        table = CostTable(predictions, spelling)
        _say(*(f"Note: {note}" for note in table.table.notes))
        if split is None and table.splits == {"test"}:
            raise InputError(f"{predictions} is of the test split, whose labels are sealed. Name it: --split test")
        if split is None and len(covered := table.splits - {"test"}) == 1:
            chosen = covered.pop()
        rules["predictions"] = table.costs(data, chosen, spare_splits=True)
    result = estimate_off_policy(data, rules, splits=SPLIT_GROUPS[chosen], labels=labels)
    print(json_text(result) if as_json else off_policy_text(result))


def _is_archive(file: Path) -> bool:
    """Return whether a file is one of our NumPy archives. A workbook is a zip file too, but has no header.npy."""
    return zipfile.is_zipfile(file) and zipfile.Path(file, "header.npy").exists()


def _say(*lines: str) -> None:
    for line in lines:
        print(line, file=sys.stderr)


def _check_destinations(destinations: list[Path], inputs: list[Path | str]) -> None:
    """Refuse to write over an input or a folder, so that arguments in the wrong order cannot destroy a log."""
    taken = [Path(path).expanduser().resolve() for path in inputs]
    for path in destinations:
        resolved = path.expanduser().resolve()
        if resolved.is_dir() or any(resolved.is_relative_to(other) for other in taken):
            raise InputError(f"Cannot write {path}: it is a folder, or part of this command's input. Name a new file.")
        taken.append(resolved)
