"""`tegva evaluate`."""

import json
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, Literal

from tegva.cli.options import By, Flag, Json, Repeated, TableFile, TrainWhere, Where
from tegva.errors import InputError
from tegva.importer.options import DecimalMark


def evaluate(
    out: str,
    /,
    *,
    split: Literal["val", "test", "all", "train", "dev"] = "val",
    where: Where = (),
    train_where: TrainWhere = (),
    by: By = None,
    model: Repeated = (),
    policy: Repeated = (),
    concurrency: int | None = None,
    scaler: str | None = None,
    predictions: Repeated = (),
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
    template: Path | None = None,
    save: Path | None = None,
    load: Repeated = (),
    grid: Flag = False,
    sensitivity: Flag = False,
    network: Repeated = (),
    seeds: int = 1,
    epochs: int = 100,
    margin: float | None = None,
    planner: Flag = False,
    workers: int | None = None,
    plot: Path | None = None,
    table: TableFile = None,
    as_json: Json = False,
) -> None:
    """Score the paper's baselines on a dataset, and your own model beside them.

    Parameters
    ----------
    out
        A finished build, or its export as npz, HDF5 or Parquet.
    split
        The split to score. The test labels stay sealed unless you name test or all. A template can also be of
        train, or of dev, which is train and val.
    model
        FILE.py:FUNCTION or MODULE:FUNCTION, from a batch to its candidates' costs. May be repeated.
    policy
        FILE.py:FUNCTION from a view to its move, such as a language-model agent. It is asked once at each decision,
        and shown the briefing and the text. May be repeated.
    concurrency
        How many decisions an async or batched policy has in flight.
    scaler
        The build that your model was trained on. The model then gets payloads scaled as in that build.
    predictions
        A CSV, .xlsx or Parquet file with the columns seed, step, action and cost. May be repeated.
    decimal
        The decimal mark of the --predictions file. You are asked for it if the file leaves a doubt.
    sheet
        The sheet to read, if the --predictions file is a workbook with several.
    template
        Write a file for --predictions with empty costs, and score nothing.
    save
        Save the fitted rules in this folder.
    load
        Score a saved rule, or a folder of them, in place of fitting the baselines. May be repeated.
    grid
        Choose the boosted rules' settings on the validation split, in place of the paper's choices.
    sensitivity
        Refit the boosted rule on 15 misspecified posteriors.
    network
        Also train this direct model: item_path, summary_items, summary_only, summary_auxiliary, item_path_hindsight,
        or all. Needs PyTorch. May be repeated.
    seeds
        How many networks to train of each variant. Several are also scored as an ensemble.
    epochs
        Stop training a network after this many epochs.
    margin
        The margin rule gathers only if that is predicted to save this many cost points; 1 by default. On a set that
        offers follow_up, your models depart from it only if they predict to save more than this; 0 by default.
    planner
        Also score the planner, which rolls each candidate out under the defender's own belief. It takes about half a
        CPU-second for each decision.
    workers
        How many processes the planner uses. By default, one for each core.
    plot
        Draw the regrets and paired differences, with intervals, to this .png, .svg or .pdf file.
    """
    import tegva
    from tegva import benchmark
    from tegva.benchmark.scoring.tables import results_text
    from tegva.store.result_tables import check_table_file

    if template is not None:
        if any((model, policy, scaler, predictions, save, load, grid, sensitivity, network, planner, plot, table, by)):
            raise InputError(
                "--template only writes the template. Score the filled file afterwards: --predictions FILE"
            )
        rows = benchmark.write_template(tegva.open(out, where=where), template, split)
        _notify(f"Wrote {rows:,} candidates. Fill in their costs, then use --predictions.")
        print(json.dumps({"template": str(template), "rows": rows}) if as_json else template)
        return
    check_table_file(table, *predictions)
    if plot is not None:
        from tegva.benchmark.scoring.plot import check_plot_file

        check_plot_file(plot)
    with redirect_stdout(sys.stderr):  # what a user's model prints must not spoil the JSON
        results = benchmark.evaluate(
            out,
            split=split,
            where=where,
            train_where=train_where,
            by=by,
            models=_own_models(model, predictions),
            policies=_own_models(policy, (), "policy"),
            concurrency=concurrency,
            scaler=scaler,
            decimal=decimal,
            sheet=sheet,
            load=load,
            save=save,
            grid=grid,
            sensitivity=sensitivity,
            networks=network,
            seeds=seeds,
            epochs=epochs,
            margin=margin,
            planner=planner,
            workers=workers,
            notify=_notify,
        )
    if as_json:
        for notice in results["notices"]:
            _notify(notice)
        print(json.dumps(results))
    else:
        print(results_text(results))
    if table is not None:
        results.table().write(table)
    if plot is not None:
        benchmark.plot_results(results, plot)


def _own_models(addresses: tuple[str, ...], files: tuple[str, ...], role: str = "model") -> dict[str, Any]:
    """Return the user's models or policies, named after their function or file, or as typed if two share a name."""
    from tegva.user_code.loading import load_function

    models: dict[str, Any] = {address: load_function(role, address) for address in addresses}
    models |= {file: file for file in files}
    short = {address: address.rpartition(":")[2] for address in addresses} | {file: Path(file).stem for file in files}
    names = list(short.values())
    return {short[typed] if names.count(short[typed]) == 1 else typed: model for typed, model in models.items()}


def _notify(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
