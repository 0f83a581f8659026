"""What is measured in each cell, as totals by episode, so that any two cells can be paired."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from tegva import __version__
from tegva.benchmark.rules.saving import File, rule_files
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.reading.subsets import Where
from tegva.dataset.relabelling import relabel_arguments, relabelled_values
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.recipe import Recipe, names
from tegva.statistics.bootstrap import Estimate, summarise
from tegva.statistics.headlines import FURTHER_FIGURES, HEADLINES, Resampled, Terms, mean_terms, resample
from tegva.statistics.pool import development_pool, open_for_statistics
from tegva.store.storage import Storage, checksum

BUILD_FIGURES = HEADLINES | FURTHER_FIGURES
# In `stats` these two lean on the row above them.
_ALONE = {
    f"dev.amb.{part}.belief.gather_optimal_share": f"Ambiguous, {words} a backup channel: gathering is best, belief"
    for part, words in (("backup", "with"), ("nobackup", "without"))
}
Totals = dict[str, Terms]  # by figure; each with one row for each of its episodes


class About(NamedTuple):
    label: str
    is_share: bool
    labels: str | None  # belief or hindsight, if it is under one of them


def about(figure: str) -> About:
    if figure in BUILD_FIGURES:
        label, is_share = _ALONE.get(figure, BUILD_FIGURES[figure].label), BUILD_FIGURES[figure].is_share
        return About(label, is_share, next((each for each in ("belief", "hindsight") if each in label), None))
    scope, _, rest = figure.partition(".")
    name, _, quantity = rest.rpartition(".")
    if scope == "play":
        return About(f"{name}: {quantity.replace('_', ' ')} in whole episodes", quantity == "trip_rate", None)
    labels = quantity.removesuffix("_regret")
    return About(f"{name}: regret, {labels}", False, labels)


def open_cell(location: Location, recipe: Recipe, **options: Any) -> Dataset:
    """The build that serves a cell, with that cell's labels."""
    data = open_dataset(location, **options)
    assert data.recipe is not None
    wanted = relabelled_values(recipe)
    return data if wanted == relabelled_values(data.recipe) else data.relabel(**relabel_arguments(wanted))


def build_totals(where: Where, cell: tuple[int, Storage, Recipe]) -> tuple[int, Totals]:
    """A task for a worker."""
    number, storage, recipe = cell
    data = open_cell(storage, recipe)
    pool = development_pool(open_for_statistics(data.where(where, refit_scaler=False)))
    seeds = np.sort(pool.episodes["seed"])
    return number, {key: Terms(seeds, each.terms(pool).per_episode(seeds)) for key, each in BUILD_FIGURES.items()}


@dataclass(frozen=True)
class Scoring:
    """The rules to score and the policies to play in each cell."""

    evaluate: bool
    play: int
    where: list[str]
    train_where: list[str]
    rules: Sequence[str]
    load: File | Sequence[File]
    models: Mapping[str, Any]
    policies: Mapping[str, Any]
    scaler: Scaler | Dataset | Location | None
    hand_over: int | None
    kernel: str | None
    workers: int

    @property
    def options(self) -> dict[str, Any]:
        """What the plan keeps. A user's code is not run unless it is named again."""
        kept = ("where", "train_where", "evaluate", "play", "rules", "hand_over")
        own = [*self.models, *self.policies, *map(str, rule_files(self.load))]
        return {name: getattr(self, name) for name in kept} | {"own": own}

    def after(self, earlier: Mapping[str, Any]) -> "Scoring":
        """With an earlier run's `options` where none are given, so that its results are not replaced by others."""
        kept = {
            name: earlier[name] for name in ("where", "train_where") if earlier.get(name) and not getattr(self, name)
        }
        if not earlier or self.evaluate or self.play or self.rules or self.hand_over is not None or self.options["own"]:
            return replace(self, **kept)
        if earlier["own"]:
            raise InputError(
                f"This sweep scores {', '.join(earlier['own'])}, which its new results would lack. Give the same "
                "--model, --policy or --load options again; or give --vary again, to go on without any scores."
            )
        return replace(self, **kept, **{name: earlier[name] for name in ("evaluate", "play", "rules", "hand_over")})

    def checked(self) -> "Scoring":
        """Before anything is simulated. A model or a saved rule that is not to play is to be scored."""
        if not (isinstance(self.play, int) and self.play >= 0):
            raise InputError(f"--play takes a number of episodes, not {self.play!r}.")
        if not self.play and (self.rules or self.policies or self.hand_over is not None):
            raise InputError("--rule, --policy and --hand-over are for whole episodes. Add --play EPISODES.")
        if self.scaler is not None and not self.models:
            raise InputError("--scaler sets what a --model reads, and none is given. A saved rule has its own scaler.")
        if self.rules and not rule_files(self.load):
            from tegva.environment.players import fixed_players
            from tegva.environment.scoring import FITTED

            known = [*fixed_players(None), *FITTED]
            for rule in (each for each in self.rules if names.find(each, known) is None):
                raise InputError(f"Cannot play the {names.unknown('rule', rule, known)}.")
        implied = not self.play and (self.models or rule_files(self.load) or self.train_where)
        return replace(self, evaluate=self.evaluate or bool(implied))

    def totals(self, data: Dataset, kept_in: Storage, notify: Callable[[str], None]) -> tuple[Totals, list[str]]:
        """With notices. Those of the built-in rules are kept for the next run; a user's code may have changed."""
        if self.models or self.policies or self.load:
            return self._measured(data, notify)
        selections = [data.where(each, refit_scaler=False).provenance for each in (self.where, self.train_where)]
        identity = [__version__, selections, self.evaluate, self.play, list(self.rules), self.hand_over]
        file = f"scores/{checksum(json.dumps(identity, sort_keys=True).encode())[:16]}.json"
        try:
            figures, notices = json.loads(kept_in.read(file))
            return {key: Terms(*map(np.array, terms)) for key, terms in figures.items()}, notices
        except (FileNotFoundError, ValueError):
            totals, notices = self._measured(data, notify)
        kept_in.write(file, json.dumps([totals, notices], default=np.ndarray.tolist).encode())
        return totals, notices

    def _measured(self, data: Dataset, notify: Callable[[str], None]) -> tuple[Totals, list[str]]:
        totals: Totals = {}
        notices = []
        common: dict[str, Any] = {"models": self.models, "load": self.load, "scaler": self.scaler, "notify": notify}
        if self.evaluate:
            from tegva.benchmark.evaluation import evaluate

            scores = evaluate(data, where=self.where, train_where=self.train_where, **common)
            totals |= {f"val.{rule}.{labels}_regret": terms for (rule, labels), terms in scores.regrets.items()}
            notices += [notice for notice in scores["notices"] if "direct model" not in notice]
        if self.play:
            from tegva.environment.scoring import play

            played = play(
                data.where(self.train_where),
                rules=None if self.load and not self.rules else self.rules,
                policies=self.policies,
                episodes=self.play,
                hand_over=self.hand_over,
                kernel=self.kernel,
                workers=self.workers,
                **common,
            )
            seeds = played["first_seed"] + np.arange(self.play)
            for name in played["scores"]:
                for quantity, key in (("cost", "episode_costs"), ("trip_rate", "episode_trips")):
                    totals[f"play.{name}.{quantity}"] = mean_terms(seeds, np.array(played[key][name], float))
            notices += played["notices"]
            notices += ["--where does not select among the played episodes, which are new."] * bool(self.where)
        return totals, notices


def estimates(cells: Sequence[Totals]) -> tuple[list[dict[str, Estimate]], list[dict[str, Estimate]]]:
    """Each cell's figures, and their differences from the first cell's. A seed is drawn for all cells at once."""
    drawn: dict[tuple[int, str], Resampled] = {}
    for scope in dict.fromkeys(figure.partition(".")[0] for figure in cells[0]):
        own = {(n, key): terms for n, cell in enumerate(cells) for key, terms in cell.items() if key.startswith(scope)}
        drawn |= resample(own, np.unique(np.concatenate([terms.seeds for terms in own.values()])))
    return (
        [{key: summarise(*drawn[number, key]) for key in cells[0]} for number in range(len(cells))],
        [{key: drawn[number, key].minus(drawn[0, key]) for key in cells[0]} for number in range(len(cells))],
    )
