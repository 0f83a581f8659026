"""Who plays in `play`: the baselines, the rules that were named, fitted or loaded, and the learned policies."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from shlex import quote

import numpy as np

from tegva.benchmark.rules.base import FittedRule, Rule
from tegva.benchmark.rules.fitting import FITTED_BASELINES, GATHERING_MARGIN, fit_baselines
from tegva.benchmark.rules.margins import HOW_TO_OFFER
from tegva.benchmark.rules.saving import load_rule, rule_files
from tegva.benchmark.sample import Sample
from tegva.dataset.reading.reader import Dataset
from tegva.errors import InputError
from tegva.learning.policy import LearnedPolicy, load_policy, policy_file
from tegva.playing.candidate_rules import by_rule
from tegva.playing.outcomes import BASELINES, SEER
from tegva.playing.players import ROLLING_OUT, Player, built_in_players, choosing_player, compiled_player
from tegva.recipe import Recipe, names
from tegva.simulation.settings import File


def line_up(
    wanted: Sequence[str | Rule] | None,
    load: Iterable[File],
    data: Dataset | None,
    recipe: Recipe,
    seeds: Sequence[int],
    hand_over: int | None,
    notify: Callable[[str], None],
) -> list[tuple[str, Player]]:
    """Return the players with their names. One that was fitted on any of these seeds is refused.

    wanted: names and `Rule` objects, beside the baselines. None means all that can play, but for those that roll out.
    load: files and folders of saved rules and of learned policies.
    """
    saved, learned = _loaded(list(load))
    built_in = built_in_players(hand_over)
    can_fit = data is not None and not saved and bool(wanted or not learned)
    known = [*built_in, *(FITTED_BASELINES if can_fit else ()), *(rule.name for rule in saved), *learned]
    if wanted is None:
        wanted = [name for name in known if name not in ROLLING_OUT]
    chosen = dict.fromkeys([*BASELINES, SEER, *(_known(each, known) for each in wanted if isinstance(each, str))])
    if data is not None and can_fit and chosen.keys() & FITTED_BASELINES:
        train = Sample(data, "train")
        val = Sample(data, "val") if train.offers_follow_up else None
        saved = list(fit_baselines(train, val, GATHERING_MARGIN, notify, chosen))
    rules = [*(rule for rule in saved if rule.name in chosen), *(each for each in wanted if not isinstance(each, str))]

    players = [(name, built_in[name]) for name in chosen if name in built_in]
    for rule in rules:
        if isinstance(rule, FittedRule):
            _require_unseen(rule.name, np.union1d(rule.trained_on, rule.tuned_on), seeds)
            _require_its_follow_up(rule, recipe)
        players.append((rule.name, choosing_player(partial(by_rule, rule), hand_over, rule)))
    for name, policy in learned.items():
        _require_unseen(name, np.arange(*policy.seeds), seeds)
        players.append((name, compiled_player(policy.playbook, policy.departures)))
    return players


def _loaded(paths: list[File]) -> tuple[list[FittedRule], dict[str, LearnedPolicy]]:
    """Return the saved rules, and the learned policies by name."""
    policies = [path for path in paths if policy_file(path)]
    saved = list(map(load_rule, rule_files([path for path in paths if path not in policies])))
    if len(policies) == 1:
        return saved, {"learned": load_policy(policies[0])}
    return saved, {f"learned:{os.fspath(path)}": load_policy(path) for path in policies}


def _known(name: str, known: list[str]) -> str:
    if match := names.find(name, known):
        return match
    advice = " A fitted rule needs a build to be fitted on, or --load." if names.find(name, FITTED_BASELINES) else ""
    raise InputError(f"Cannot play the {names.unknown('rule', name, known)}.{advice}")


def _require_its_follow_up(rule: FittedRule, recipe: Recipe) -> None:
    """Refuse a rule that departs from a follow-up whose move this world does not offer."""
    own = rule.settings.get("follow_up")
    if own and not (recipe.decisions.follow_up_candidates and recipe.without_folders().follow_up == own):
        raise InputError(
            f"{rule.name} plays by departing from {own}, whose move this world does not offer. Play the recipe that "
            f"it was trained on, or add: {HOW_TO_OFFER} --set decisions.whole_episode=true "
            f"--set {quote(f'follow_up={own}')}"
        )


def _require_unseen(name: str, seen: np.ndarray, seeds: Sequence[int]) -> None:
    if count := np.isin(seeds, seen).sum():
        raise InputError(
            f"{name} was fitted on {count:,} of these episodes. Play others, with --first-seed {seen.max() + 1}."
        )
