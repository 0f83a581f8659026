"""Score rules and play policies in a sweep's cells, for `--evaluate` and `--play`."""

import json
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from tegva import __version__
from tegva.benchmark.rules.margins import require_margin
from tegva.benchmark.rules.playbook_picks import REPLAYED_PLAYBOOKS
from tegva.benchmark.rules.saving import File, rule_files
from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.dataset.scaler import Scaler
from tegva.errors import InputError
from tegva.learning.policy import load_policy, policy_file
from tegva.playing import LATEST_HAND_OVER, MOST_EPISODES
from tegva.recipe import names
from tegva.simulation.moves import whole_number
from tegva.statistics.headlines import Terms, mean_terms
from tegva.store.storage import open_file
from tegva.store.versions import RESULTS_VERSION
from tegva.sweeps.figures import Totals
from tegva.work.folder import WorkFolder


@dataclass
class CellScores:
    """What `evaluate` and `play` gave in one cell."""

    totals: Totals = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)
    unusable: dict[str, int] = field(default_factory=dict)  # for each policy that played, its unusable answers
    reads_hidden: list[str] = field(default_factory=list)  # the policies that read hidden state

    def to_bytes(self) -> bytes:
        return json.dumps(vars(self), default=np.ndarray.tolist).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        fields = json.loads(data)
        totals = {figure: Terms(*map(np.array, terms)) for figure, terms in fields["totals"].items()}
        return cls(**fields | {"totals": totals})


@dataclass(frozen=True, kw_only=True)
class Scoring:
    """The rules to score and the policies to play in each cell. The fields are arguments of `tegva.sweep`."""

    evaluate: bool
    play: int
    where: list[str]
    train_where: list[str]
    rules: Sequence[str]
    load: Sequence[File]
    models: Mapping[str, Any]
    policies: Mapping[str, Any]
    scaler: Scaler | Dataset | Location | None
    hand_over: int | None
    margin: float | None
    kernel: str | None
    workers: int
    follow_up: str = "act_first"  # that of the cell which is being scored, with the folder of a user's file

    @property
    def learned_policies(self) -> list[File]:
        return [path for path in self.load if policy_file(path)]

    @property
    def saved_rules(self) -> list[File]:
        return rule_files([path for path in self.load if not policy_file(path)])

    @property
    def options(self) -> dict[str, Any]:
        """Return what the sweep remembers. Of a user's code and files it keeps only the names, and never runs them."""
        remembered = ("where", "train_where", "evaluate", "play", "rules", "hand_over")
        own = [*self.models, *self.policies, *map(str, self.saved_rules), *map(str, self.learned_policies)]
        return {name: getattr(self, name) for name in remembered} | {"own": own}

    def completed_from(self, earlier: Mapping[str, Any]) -> Self:
        """Return a copy in which an earlier run's `options` fill in for those that the user has not given."""
        subsets = {
            name: earlier[name] for name in ("where", "train_where") if earlier.get(name) and not getattr(self, name)
        }
        names_scores = self.evaluate or self.play or self.rules or self.hand_over is not None or self.options["own"]
        if names_scores or not earlier:
            return replace(self, **subsets)
        if earlier["own"]:
            raise InputError(
                f"This sweep scores {', '.join(earlier['own'])}, which its new results would lack. Give the same "
                "--model, --policy or --load options again; or give --vary again, to go on without any scores."
            )
        return replace(self, **subsets, **{name: earlier[name] for name in ("evaluate", "play", "rules", "hand_over")})

    def checked(self) -> Self:
        """Refuse bad options now, before anything is built. Return a copy with `evaluate` set if it is implied."""
        play = whole_number("number of episodes for --play", self.play, 0, MOST_EPISODES)
        hand_over = None if self.hand_over is None else whole_number("hand-over", self.hand_over, 0, LATEST_HAND_OVER)
        if not play and (self.rules or self.policies or hand_over is not None):
            raise InputError("--rule, --policy and --hand-over are for whole episodes. Add --play EPISODES.")
        for path in self.learned_policies:
            load_policy(path)
            if not play:
                raise InputError(f"{path} is a learned policy, which plays whole episodes. Add --play EPISODES.")
        if self.scaler is not None and not self.models:
            raise InputError("--scaler sets what a --model reads, and none is given. A saved rule has its own scaler.")
        if self.margin is not None:
            require_margin(self.margin)
            if not self.models:
                raise InputError("--margin is for a --model, and none is given. A fitted rule has its own margin.")
        if isinstance(self.scaler, str | os.PathLike):
            open_dataset(self.scaler)
        self._check_rules()
        implies_evaluate = not play and bool(self.models or self.saved_rules or self.train_where)
        return replace(self, play=play, hand_over=hand_over, evaluate=self.evaluate or implies_evaluate)

    def _check_rules(self) -> None:
        """Refuse a saved rule that is not there, and a name in `rules` that `play` would not know."""
        for file in self.saved_rules:
            storage, name = open_file(file)
            if not storage.holds(name):
                raise InputError(f"Cannot load {file}: there is no such file or folder.")
        if self.rules and not self.load:
            from tegva.benchmark.rules.fitting import FITTED_BASELINES
            from tegva.playing.players import built_in_players

            known = [*built_in_players(None), *FITTED_BASELINES]
            for rule in self.rules:
                if names.find(rule, known) is None:
                    raise InputError(f"Cannot play the {names.unknown('rule', rule, known)}.")

    def scores(self, data: Dataset, folder: WorkFolder, notify: Callable[[str], None]) -> CellScores:
        """Return a cell's scores. They are kept for the next run, unless they involve a user's code or files."""
        if self.models or self.policies or self.load:
            return self._measured(data, notify)
        selections = [data.where(each, refit_scaler=False).provenance for each in (self.where, self.train_where)]
        # A folder may also hold scores that lack these playbooks, or that handed over to another follow-up.
        rivals = [REPLAYED_PLAYBOOKS] if self.evaluate or self.hand_over is not None else []
        kept = folder.results("scores", [__version__, RESULTS_VERSION, selections, self.options, *rivals])
        if (stored := kept.load("cell")) is not None:
            return CellScores.from_bytes(stored)
        scores = self._measured(data, notify)
        kept.store("cell", scores.to_bytes())
        return scores

    def _measured(self, data: Dataset, notify: Callable[[str], None]) -> CellScores:
        scores = CellScores()
        if self.evaluate:
            self._add_regrets(scores, data, notify)
        if self.play:
            self._add_episode_costs(scores, data, notify)
        return scores

    def _margin_for(self, data: Dataset) -> float | None:
        return self.margin if data.recipe and data.recipe.decisions.follow_up_candidates else None

    def _add_regrets(self, scores: CellScores, data: Dataset, notify: Callable[[str], None]) -> None:
        from tegva.benchmark import evaluate

        evaluated = evaluate(
            data,
            where=self.where,
            train_where=self.train_where,
            models=self.models,
            load=self.saved_rules,
            scaler=self.scaler,
            margin=self._margin_for(data),
            notify=notify,
        )
        for (rule, labels), terms in evaluated.regrets.items():
            scores.totals[f"val.{rule}.{labels}_regret"] = terms
        scores.notices += [notice for notice in evaluated["notices"] if "direct model" not in notice]

    def _add_episode_costs(self, scores: CellScores, data: Dataset, notify: Callable[[str], None]) -> None:
        from tegva.playing.play import play

        follow_up_plays = self.hand_over is not None or data.vocabulary.has_follow_up_columns
        played = play(
            data.where(self.train_where),
            rules=None if self.load and not self.rules else self.rules,
            load=self.load,
            models=self.models,
            scaler=self.scaler,
            policies=self.policies,
            episodes=self.play,
            overrides={"follow_up": self.follow_up} if follow_up_plays else None,
            hand_over=self.hand_over,
            margin=self._margin_for(data),
            kernel=self.kernel,
            workers=self.workers,
            notify=notify,
        )
        seeds = played["first_seed"] + np.arange(self.play)
        for name in played["scores"]:
            for quantity, key in (("cost", "episode_costs"), ("trip_rate", "episode_trips")):
                scores.totals[f"play.{name}.{quantity}"] = mean_terms(seeds, np.array(played[key][name], float))
            scores.unusable[name] = sum(answer["policy"] == name for answer in played["unusable"])
        scores.reads_hidden = list(played["reads_hidden"])
        scores.notices += played["notices"]
        if self.where:
            scores.notices.append("--where does not select among the played episodes, which are new.")
