"""`evaluate`: fit or load the rules, let each choose, and score the choices."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from tegva.benchmark.rules import fitting
from tegva.benchmark.rules.base import FittedRule
from tegva.benchmark.rules.boosted import BoostedRule
from tegva.benchmark.rules.fitting import Notify
from tegva.benchmark.rules.network import INSTALL_ADVICE, VARIANTS, torch_is_installed
from tegva.benchmark.rules.saving import File, NeedsTorchError, load_rule, rule_files, save_rule
from tegva.benchmark.rules.threshold import exact_threshold
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.comparisons import BELIEF_TRAINED
from tegva.benchmark.scoring.cost_tables import CostTable
from tegva.benchmark.scoring.scoreboard import Scoreboard
from tegva.benchmark.scoring.tables import results_table
from tegva.benchmark.scoring.user_models import Model, costs_of_model, scaling_of
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.reading.subsets import Where
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.importer.options import DecimalMark, Spelling
from tegva.store.result_tables import Results
from tegva.store.storage import open_storage


class Evaluation(Results):
    def __init__(self, field: Scoreboard) -> None:
        super().__init__(field.results(), results_table)
        self.regrets = field.episode_regrets()  # for a sweep, which pairs its cells by seed


def evaluate(
    data: Dataset | Location,
    *,
    split: str = "val",
    where: Where = (),
    train_where: Where = (),
    by: str | None = None,
    models: Mapping[str, Model | File] | None = None,
    scaler: Scaler | Dataset | Location | None = None,
    decimal: DecimalMark | None = None,
    sheet: str | None = None,
    load: File | Sequence[File] = (),
    save: File | None = None,
    grid: bool = False,
    sensitivity: bool = False,
    networks: str | Sequence[str] = (),
    seeds: int = 1,
    epochs: int = 100,
    margin: float = 1.0,
    notify: Notify = lambda text: None,
) -> Evaluation:
    """Score the paper's baselines, and any models of your own, on a build or an export. Returns plain JSON.

    split: `val`, or else `test` or `all`, which unseal the test labels.
    where, train_where: the episodes to score, and those to fit and tune on; as `Dataset.where` takes them.
    by: a field to break the regrets down by.
    models: by name, each a callable from a batch to its costs, or a CSV, .xlsx or Parquet file of costs.
    scaler: the set that those callables were trained on, whose scaling they then get.
    decimal, sheet: the decimal mark and the sheet of those files, where they leave a doubt.
    load: saved rules, or folders of them, to score in place of fitting the baselines.
    save: a folder for the rules that are fitted.
    grid, sensitivity: also run the boosted rules' grid, and the grid of misspecified posteriors.
    networks: variants of the direct model to train, or `all`; each with so many `seeds`, for at most `epochs`.
    margin: of the margin rule, in cost points.
    """
    variants = _variants(networks)
    _check_numbers(seeds, epochs, margin)
    if load and (grid or sensitivity):
        raise InputError("--grid and --sensitivity fit the baselines, and --load takes their place. Drop one of them.")
    if split in ("train", "dev"):
        raise InputError("The rules are fitted on the train split, so score another: val, test or all.")
    whole = data if isinstance(data, Dataset) else open_dataset(data)
    data = whole.where(train_where)
    sample = Sample(whole.where(where, refit_scaler=False).reopen(scaler=data), split)
    field = Scoreboard(sample, by)
    if train_where:
        scaler_of = "its scaler is fitted there" if data.manifest else "an export keeps the scaler of the whole set"
        field.notices.append(f"The training set is {data.title}; {scaler_of}.")
    if sensitivity:
        sample.data.relabel()  # refuses an npz folder, before the slow part

    # What the user gave is checked before anything slow starts.
    models = models or {}
    functions = [name for name, model in models.items() if callable(model)]
    if functions or scaler is not None:
        scaling = scaling_of(data, scaler, functions)
        field.notices.append(scaling.notice(functions))
    own = {}
    for name, model in models.items():
        if callable(model):
            own[name] = costs_of_model(name, model, sample, scaling.scaler)
        else:
            costs = CostTable(model, Spelling(decimal=decimal, sheet=sheet))
            own[name] = costs.costs(sample.data, split, among=whole if where else None)
            field.notices += costs.table.notes
    loaded = list(_loaded(load, field.notices))
    if not torch_is_installed() and (variants or not load):
        field.notices.append(f"Skipped the direct model ({', '.join(variants or VARIANTS)}): {INSTALL_ADVICE}.")
        variants = []
    elif not variants and not load:
        field.notices.append("Skipped the direct model, which trains only when asked for (--network).")
    if save is not None:
        _prepare_folder(save, something_to_save=bool(variants or not load))

    fitted: list[FittedRule] = []
    if variants or not load:
        train = Sample(data, "train")
        val = Sample(data, "val") if (split != "val" or where or train_where) and (grid or variants) else sample
        if not load:
            fitted += _saved(fitting.fit_baselines(train, val if grid else None, margin, notify), save)
        if variants:
            fitted += _saved(fitting.fit_networks(variants, train, val, seeds, epochs, notify), save)

    notify(f"Scoring {len(sample):,} decisions")
    field.add_rules(fitted, loaded)
    if not load:
        field.add_exact_references(exact_threshold(train))
    if sensitivity:
        nominal = next(rule for rule in fitted if isinstance(rule, BoostedRule) and rule.name == BELIEF_TRAINED)
        field.add_misspecified(fitting.fit_misspecified(train, nominal, notify))
    for name, predicted in own.items():
        field.add_own(name, predicted, {"scaler": scaling.owner} if name in functions else None)
    return Evaluation(field)


def _variants(networks: str | Sequence[str]) -> list[str]:
    typed = networks if isinstance(networks, str) else ",".join(networks)
    names = typed.lower().replace("-", "_").replace(",", " ").split()
    for name in names:
        if name not in (*VARIANTS, "all"):
            raise InputError(f"There is no network {name!r}. Choose from: {', '.join(VARIANTS)}, all.")
    return [name for name in VARIANTS if name in names or "all" in names]


def _check_numbers(seeds: int, epochs: int, margin: float) -> None:
    if seeds < 1 or epochs < 1:
        raise InputError(f"A network needs at least one seed and one epoch, not {seeds} and {epochs}.")
    if not 0 <= margin < math.inf:
        raise InputError(f"The margin is a number of cost points, 0 or more, not {margin}.")


def _prepare_folder(folder: File, something_to_save: bool) -> None:
    if not something_to_save:
        raise InputError("With --load and no network to train, nothing is fitted. Drop --save or --load.")
    open_storage(Path(folder))  # refuses an address and a file
    try:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Save the rules elsewhere.") from error


def _saved(rules: Iterable[FittedRule], folder: File | None) -> Iterator[FittedRule]:
    """Each is saved as soon as it is fitted, so that an interrupted run keeps what it finished."""
    for rule in rules:
        if folder is not None:
            save_rule(rule, Path(folder))
        yield rule


def _loaded(paths: File | Sequence[File], notices: list[str]) -> Iterator[FittedRule]:
    for file in rule_files(paths):
        try:
            yield load_rule(file)
        except NeedsTorchError as error:
            notices.append(f"Skipped a rule: {error}")
