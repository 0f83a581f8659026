"""`evaluate`: fits or loads the rules, lets each choose, and scores the choices."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tegva.benchmark.rules import fitting
from tegva.benchmark.rules.base import FittedRule
from tegva.benchmark.rules.boosted import TreeRule
from tegva.benchmark.rules.fitting import Notify
from tegva.benchmark.rules.margins import require_margin
from tegva.benchmark.rules.network import INSTALL_ADVICE, VARIANTS, torch_is_installed
from tegva.benchmark.rules.playbook_picks import planned_picks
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
    """The results of `evaluate`: a dict of plain JSON that also has a `table()`."""

    def __init__(self, scoreboard: Scoreboard) -> None:
        super().__init__(scoreboard.results(), results_table)
        self.regrets = scoreboard.episode_regrets()  # for a sweep, which pairs its cells by seed


def evaluate(
    data: Dataset | Location,
    *,
    split: str = "val",
    where: Where = (),
    train_where: Where = (),
    by: str | None = None,
    models: Mapping[str, Model | File] | None = None,
    policies: Mapping[str, Callable[[Any], Any]] | None = None,
    concurrency: int | None = None,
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
    margin: float | None = None,
    planner: bool = False,
    workers: int | None = None,
    notify: Notify = lambda text: None,
) -> Evaluation:
    """Score the paper's baselines, and any models of your own, on a build or an export.

    Returns a dict of plain JSON, as `tegva evaluate --json` prints it. For example,
    `results["regret"][RULE]["belief"]["all"]` holds a mean regret and its interval. `results.table()` gives a table.

    data: an open dataset, or its path or address.
    split: the split to score: `val`, `test` or `all`. Only the last two read the test labels.
    where: the episodes to score, as conditions for `Dataset.where`.
    train_where: the episodes to fit and tune the rules on. It needs a build, since the scaler is fitted on them too.
    by: an episode field to break the regrets down by.
    models: your models by name. Each is a function from a batch to costs, or a CSV, .xlsx or Parquet file of costs.
    policies: your policies by name. Each is a function of a view, and is asked once with each `decision.view()`.
    concurrency: how many decisions an async policy has in flight, by default 1, or a batched one, by default 64.
    scaler: the set that your models' functions were trained on. They then get payloads that are scaled as in that set.
    decimal, sheet: the decimal mark and the sheet of those files, if they cannot be told from the file.
    load: saved rules, or folders of them, to score in place of fitting the baselines.
    save: a folder in which to save the rules that are fitted.
    grid: choose the boosted rules' settings on the validation split, in place of the paper's choices.
    sensitivity: also refit the belief-trained rule on 15 misspecified posteriors.
    networks: the variants of the direct model to train, or `all`.
    seeds, epochs: how many networks to train of each variant, and for at most how many epochs.
    margin: how many cost points gathering must be predicted to save before the margin rule gathers; 1 by default.
        On a set that offers `follow_up`, also how many your models must predict to save on it; 0 by default.
    planner: also score `planner`, which rolls each candidate out under the belief of the decision's view.
    workers: how many processes the planner uses; by default one for each core.
    notify: a function that gets each line of progress.
    """
    variants = _variants(networks)
    _check_numbers(seeds, epochs, margin)
    if load and (grid or sensitivity):
        raise InputError("--grid and --sensitivity fit the baselines, and --load takes their place. Drop one of them.")
    if split in ("train", "dev"):
        raise InputError("The rules are fitted on the train split, so score another: val, test or all.")
    if workers is not None and not planner:
        raise InputError("--workers is for the planner. Add --planner, or drop the option.")
    whole = data if isinstance(data, Dataset) else open_dataset(data)
    data = whole.where(train_where)
    sample = Sample(whole.where(where, refit_scaler=False).reopen(scaler=data), split)
    scoreboard = Scoreboard(sample, by)
    if train_where:
        scoreboard.notices.append(f"The training set is {data.title}; its scaler is fitted there.")
    if sensitivity:
        sample.data.relabel()  # refuses an export before the slow part starts

    # What the user gave is checked before anything slow starts.
    models = models or {}
    functions = [name for name, model in models.items() if callable(model)]
    if variants or not load or (functions and scaler is None):
        _require_own_scaler(data)
    if functions or scaler is not None:
        scaling = scaling_of(data, scaler, functions)
        scoreboard.notices.append(scaling.notice(functions))
    own = {}
    for name, model in models.items():
        if callable(model):
            own[name] = costs_of_model(name, model, sample, scaling.scaler)
        else:
            costs = CostTable(model, Spelling(decimal=decimal, sheet=sheet))
            own[name] = costs.costs(sample.data, split, among=whole if where else None)
            scoreboard.notices += costs.table.notes
    loaded = list(_loaded(load, scoreboard.notices))
    if not torch_is_installed() and (variants or not load):
        scoreboard.notices.append(f"Skipped the direct model ({', '.join(variants or VARIANTS)}): {INSTALL_ADVICE}.")
        variants = []
    elif not variants and not load:
        scoreboard.notices.append("Skipped the direct model, which trains only when asked for (--network).")
    if save is not None:
        _prepare_folder(save, something_to_save=bool(variants or not load))

    chosen = {}
    if policies or concurrency is not None:
        from tegva.benchmark.scoring.user_policies import choices_of_policies  # It imports the compiler.

        chosen = choices_of_policies(policies or {}, sample, concurrency, notify)

    planned = planned_picks(sample, workers, notify) if planner else None

    fitted: list[FittedRule] = []
    if variants or not load:
        train = Sample(data, "train")
        val = sample  # the episodes to tune on, which by default are the scored ones
        if (grid or variants or train.offers_follow_up) and (split != "val" or where or train_where):
            val = Sample(data, "val")
        if not load:
            tune_on = val if grid or train.offers_follow_up else None
            gathering_margin = fitting.GATHERING_MARGIN if margin is None else margin
            fitted += _saved(fitting.fit_baselines(train, tune_on, gathering_margin, notify, grid=grid), save)
        if variants:
            fitted += _saved(fitting.fit_networks(variants, train, val, seeds, epochs, notify), save)

    notify(f"Scoring {len(sample):,} decisions")
    scoreboard.add_rules(fitted, loaded)
    scoreboard.add_replayed_playbooks()
    if not load:
        scoreboard.add_exact_references(exact_threshold(train))
    if sensitivity:
        nominal = next(rule for rule in fitted if isinstance(rule, TreeRule) and rule.name == BELIEF_TRAINED)
        scoreboard.add_misspecified(fitting.fit_misspecified(train, val, nominal, notify))
    for name, predicted in own.items():
        scoreboard.add_own(name, predicted, {"scaler": scaling.owner} if name in functions else None, margin or 0.0)
    if planned is not None:
        scoreboard.add_policy("planner", sample.menus.cheapest(sample.menus.preferring(planned)), ())
    for name, choices in chosen.items():
        scoreboard.add_policy(name, *choices)
        scoreboard.notices += choices.notices(name)
    return Evaluation(scoreboard)


def _variants(networks: str | Sequence[str]) -> list[str]:
    """Return the names of the requested network variants, in their standard order."""
    typed = networks if isinstance(networks, str) else ",".join(networks)
    names = typed.lower().replace("-", "_").replace(",", " ").split()
    for name in names:
        if name not in (*VARIANTS, "all"):
            raise InputError(f"There is no network {name!r}. Choose from: {', '.join(VARIANTS)}, all.")
    return [name for name in VARIANTS if name in names or "all" in names]


def _check_numbers(seeds: int, epochs: int, margin: float | None) -> None:
    if seeds < 1 or epochs < 1:
        raise InputError(f"A network needs at least one seed and one epoch, not {seeds} and {epochs}.")
    if margin is not None:
        require_margin(margin)


def _require_own_scaler(data: Dataset) -> None:
    """Refuse to train on part of an export, where the scores would differ from those of its build."""
    if data.scaler_is_stale:
        raise InputError(
            f"Cannot train on {data.title}: an export's scaler was fitted on all its training episodes, including "
            "those that you leave out, and only the build has the evidence to fit it again. Evaluate the build, or "
            "export the build with the same --train-where and evaluate that. To accept the whole set's scaler, run in "
            "Python: tegva.benchmark.evaluate(tegva.open(OUT).where(train_where=CONDITION, refit_scaler=False))"
        )


def _prepare_folder(folder: File, something_to_save: bool) -> None:
    if not something_to_save:
        raise InputError("With --load and no network to train, nothing is fitted. Drop --save or --load.")
    open_storage(Path(folder))  # refuses a URL, or a path that is a file
    try:
        Path(folder).expanduser().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {folder}: {error.strerror}. Save the rules elsewhere.") from error


def _saved(rules: Iterable[FittedRule], folder: File | None) -> Iterator[FittedRule]:
    """Yield the rules, and save each as it comes, so that an interrupted run keeps those that it has."""
    for rule in rules:
        if folder is not None:
            save_rule(rule, Path(folder))
        yield rule


def _loaded(paths: File | Sequence[File], notices: list[str]) -> Iterator[FittedRule]:
    """Yield the saved rules. A network is skipped, with a notice, if PyTorch is not installed."""
    for file in rule_files(paths):
        try:
            yield load_rule(file)
        except NeedsTorchError as error:
            notices.append(f"Skipped a rule: {error}")
