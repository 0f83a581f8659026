"""Collects the choices of all rules on one sample, and scores them as plain JSON."""

from collections.abc import Mapping, Sequence
from itertools import count
from typing import Any

import numpy as np

from tegva.benchmark.rules.base import AlwaysWait, FittedRule, FollowUp, Playbook, Rule
from tegva.benchmark.rules.margins import best_margin, surely_saves, with_margin
from tegva.benchmark.rules.playbook_picks import REPLAYED_PLAYBOOKS, replayed_picks
from tegva.benchmark.rules.threshold import exact_references
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.comparisons import BELIEF_TRAINED, HINDSIGHT_TRAINED, prespecified_tests
from tegva.benchmark.scoring.metrics import LABEL_SETS, Choices, Scorer
from tegva.dataset.reading.subsets import field_named
from tegva.errors import InputError
from tegva.statistics.bootstrap import FEWEST_EPISODES, TOO_FEW
from tegva.statistics.formatting import plain_json
from tegva.statistics.headlines import Terms, mean_terms
from tegva.vocabulary import MODES

ORACLES = {"hindsight_oracle": "hindsight", "belief_oracle": "belief"}  # each takes the lowest of these labels


class Scoreboard:
    """The rules that are scored on one sample, with their choices. `by` names a field to break the regrets down by.

    A rule's role is `fixed`, `learned`, `own` (the user's) or `reference` (it reads hidden fields or labels).
    """

    def __init__(self, sample: Sample, by: str | None = None) -> None:
        self.sample, self.by = sample, by and field_named(by)
        self._groups = sample.groups(by) if by else {}
        self.choices: dict[str, Choices] = {}
        self.about: dict[str, dict[str, Any]] = {}
        self.notices: list[str] = []
        self._misspecified: dict[tuple[float, float], Choices] = {}
        self._left_out: dict[int, list[str]] = {}  # the rules' names, by how many episodes they are not scored on

    def add_rules(self, fitted: Sequence[FittedRule], loaded: Sequence[FittedRule]) -> None:
        """Add the rules that this run fitted or loaded, together with the fixed rules and the oracles."""
        menus = self.sample.menus
        self._add("random", "fixed", Choices(1 / menus.sizes[menus.decision]))
        # As in the paper, a rule that this run tuned on the validation split is scored there, with a warning.
        optimistic = [rule for rule in fitted if self.sample.split == "val" and len(rule.tuned_on)]
        following = [FollowUp()] if self.sample.offers_follow_up else []
        rules = [AlwaysWait(), *map(Playbook, MODES), *following, *fitted, *loaded]
        for rule, costs in zip(rules, self._predict(rules), strict=True):
            if isinstance(rule, FittedRule):
                seen = rule.trained_on if rule in optimistic else np.union1d(rule.trained_on, rule.tuned_on)
                self._add_fitted(rule, self._without(costs, seen), seen)
            else:
                self._add(rule.name, "fixed", self._picks(costs[0]))
        if optimistic:
            names = ", ".join(rule.name for rule in optimistic)
            self.notices.append(f"Tuned on this split, so their scores are optimistic: {names}.")
        for name, labels in ORACLES.items():
            self._add(name, "reference", self._picks(self.sample.cost[labels]))

    def add_replayed_playbooks(self) -> None:
        """Add the playbooks whose choices are not stored, or a notice if the episodes cannot be played again."""
        try:
            picks = replayed_picks(self.sample)
        except InputError as error:
            self.notices.append(f"Skipped {' and '.join(REPLAYED_PLAYBOOKS)}: {error}")
            return
        for name, places in picks.items():
            self._add(name, "fixed", self._picks(self.sample.menus.preferring(places)))

    def add_exact_references(self, threshold: float) -> None:
        """Add the rules that read the exact posterior, on the episodes that `gbm_belief_trained` is scored on."""
        (boosted,) = self.choices[BELIEF_TRAINED].costs
        seen = self.sample.seed[self.sample.menus.any(np.isnan(boosted))]
        for name, costs in exact_references(self.sample, threshold, boosted).items():
            self._add(name, "reference", self._picks(self._without(costs, seen)), {"threshold": threshold}, seen)

    def add_own(
        self, name: str, costs: np.ndarray, settings: Mapping[str, Any] | None = None, margin: float = 0
    ) -> None:
        """Add a user's model, by its cost for each candidate. It departs from any `follow_up` by the margin."""
        if self.sample.offers_follow_up:
            if self.sample.split == "val":
                notice = f"On this split {name} does best with --margin {best_margin(self.sample, costs):g}."
                if not surely_saves(self.sample, costs, self.sample.cost["belief"]):
                    notice += " These episodes do not show that it then gains on the follow-up."
                self.notices.append(notice)
            costs, settings = (
                with_margin(costs, self.sample.action, margin),
                {**(settings or {}), "departure_margin": margin},
            )
        self._add(name, "own", Choices.by_costs(self.sample.menus, costs), settings)

    def add_policy(self, name: str, share: np.ndarray, unusable: Sequence[Mapping[str, Any]]) -> None:
        """Add a user's policy, by its chance of taking each candidate, with the answers that could not be scored."""
        self._add(name, "own", Choices(share), {"unusable": list(unusable)})

    def add_misspecified(self, rules: Mapping[tuple[float, float], FittedRule]) -> None:
        """Add the rules of the sensitivity grid, by temperature and shift.

        They appear only in differences from the hindsight-trained rule, which leave out the episodes that it saw.
        """
        for cell, costs in zip(rules, self._predict(list(rules.values())), strict=True):
            self._misspecified[cell] = self._picks(costs[0])

    def _predict(self, rules: Sequence[Rule]) -> list[np.ndarray]:
        """Return each rule's costs as [seeds, candidates], from one pass over the evidence."""
        by_block = [[rule.costs_by_seed(block) for rule in rules] for block in self.sample.blocks()]
        return [np.hstack(pieces) for pieces in zip(*by_block, strict=True)]

    def _picks(self, costs: np.ndarray) -> Choices:
        return Choices(self.sample.menus.cheapest(costs))

    def _without(self, costs: np.ndarray, episodes: np.ndarray) -> np.ndarray:
        """Return the costs with NaN for these episodes, which leaves them out of the score."""
        return np.where(np.isin(self.sample.seed, episodes)[self.sample.menus.decision], np.nan, costs)

    def _add_fitted(self, rule: FittedRule, costs: np.ndarray, seen: np.ndarray) -> None:
        menus = self.sample.menus
        choices = Choices.by_costs(menus, *costs) if rule.predicts_costs else self._picks(costs[0])
        name = self._add(rule.name, "learned", choices, rule.settings, seen)
        if len(costs) > 1:
            self._add(f"{name}_ensemble", "learned", Choices.by_costs(menus, costs.mean(axis=0)), rule.settings, seen)
        if capped := [run["epochs"] for run in rule.settings.get("runs", ()) if not run["stopped_early"]]:
            self.notices.append(f"{name} was stopped by the limit of {capped[0]} epochs, not by early stopping.")

    def _add(
        self,
        name: str,
        role: str,
        choices: Choices,
        settings: Mapping[str, Any] | None = None,
        seen: np.ndarray | tuple[()] = (),
    ) -> str:
        """Add a rule that has `seen` some episodes. Return its name, which gets a number if it was taken."""
        if name in self.choices:
            taken, name = name, next(f"{name}_{n}" for n in count(2) if f"{name}_{n}" not in self.choices)
            self.notices.append(f"Another rule is already called {taken}, so the later one is {name}.")
        left_out = int(np.isin(self.sample.episodes, seen).sum())
        if left_out:
            self._left_out.setdefault(left_out, []).append(name)
        self.choices[name] = choices
        self.about[name] = {"role": role, "episodes_left_out": left_out, "settings": dict(settings or {})}
        return name

    def episode_regrets(self) -> dict[tuple[str, str], Terms]:
        """Return the sum and the number of each episode's regrets, by rule and label set."""
        seeds, episodes = self.sample.seed, self.sample.episodes
        scorers = {labels: Scorer(self.sample, labels) for labels in LABEL_SETS}
        return {
            (name, labels): Terms(episodes, mean_terms(seeds, scorer.regrets(each.share)).per_episode(episodes))
            for name, each in self.choices.items()
            for labels, scorer in scorers.items()
        }

    def results(self) -> dict[str, Any]:
        """Return all scores as plain JSON, with the keys that docs/guides/benchmark.md lists."""
        sample, choices = self.sample, self.choices
        scorers = {labels: Scorer(sample, labels) for labels in LABEL_SETS}
        compared = [name for name, about in self.about.items() if name == BELIEF_TRAINED or about["role"] == "own"]
        notices = [
            f"Left out {number:,} of {len(sample.episodes):,} episodes, on whose seeds they were trained or tuned: "
            f"{', '.join(names)}."
            for number, names in self._left_out.items()
        ]
        notices += self.notices + sample.data.notices
        if len(sample.episodes) - max(self._left_out, default=0) < FEWEST_EPISODES:
            notices.append(TOO_FEW)
        results = {
            "dataset": sample.data.title,
            "content_hash": sample.data.manifest.content_hash if sample.data.manifest else None,
            "split": sample.split,
            "episodes": len(sample.episodes),
            "decisions": len(sample),
            "notices": notices,
            "rules": self.about,
            "regret": _regrets(choices, scorers),
            "noise": self._noise(scorers),
            "gather": {
                name: {key: each.diagnostics(choices[name]) for key, each in scorers.items()} for name in choices
            },
            "difference": {name: _differences(choices[name], _others(choices, name), scorers) for name in compared},
            "comparisons": prespecified_tests(choices, scorers),
            "sensitivity": [
                {"temperature": f"{temperature:g}", "shift": shift}
                | _differences(cell, {HINDSIGHT_TRAINED: choices[HINDSIGHT_TRAINED]}, scorers)[HINDSIGHT_TRAINED]
                for (temperature, shift), cell in self._misspecified.items()
            ],
        }
        if self.by:
            results["by"] = self._breakdown(compared)
        return plain_json(results)

    def _noise(self, scorers: Mapping[str, Scorer]) -> dict[str, Any]:
        """Return how much of each rule's regret is the labels' noise. The oracles choose by it, and are left out."""
        noise = self.sample.label_noise
        return {
            name: {labels: scorer.noise(choices, noise[labels]) for labels, scorer in scorers.items()}
            for name, choices in self.choices.items()
            if name not in ORACLES
        }

    def _breakdown(self, compared: list[str]) -> dict[str, Any]:
        """Return `regret` and `difference` again, with the values of the field `by` as the subsets."""
        choices = self.choices
        scorers = {labels: Scorer(self.sample, labels, self._groups) for labels in LABEL_SETS}
        return {
            "field": self.by,
            "regret": _regrets(choices, scorers),
            "difference": {name: _differences(choices[name], _others(choices, name), scorers) for name in compared},
        }


def _regrets(choices: Mapping[str, Choices], scorers: Mapping[str, Scorer]) -> dict[str, Any]:
    """Return each rule's regret by label set."""
    return {name: {labels: scorer.regret(own) for labels, scorer in scorers.items()} for name, own in choices.items()}


def _others(choices: Mapping[str, Choices], name: str) -> dict[str, Choices]:
    return {other: each for other, each in choices.items() if other != name}


def _differences(choices: Choices, others: Mapping[str, Choices], scorers: Mapping[str, Scorer]) -> dict[str, Any]:
    by_labels = {labels: scorer.differences(choices, others) for labels, scorer in scorers.items()}
    return {other: {labels: found[other] for labels, found in by_labels.items()} for other in others}
