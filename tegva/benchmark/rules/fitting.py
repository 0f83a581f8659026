"""Fitting the learned baselines on a training split."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product

from tegva.benchmark.rules.base import FittedRule
from tegva.benchmark.rules.boosted import BoostedRule, Boosting, fit_action_prior, fit_boosted, tune_boosted
from tegva.benchmark.rules.threshold import fit_threshold_rule
from tegva.benchmark.sample import Sample

Notify = Callable[[str], None]
FIRST_NETWORK_SEED = 3  # the paper's five are 3 to 7
TEMPERATURES = (0.0, 0.5, 1.0, 2.0, float("inf"))
SHIFTS = (-1.0, 0.0, 1.0)


def fit_baselines(train: Sample, tune_on: Sample | None, margin: float, notify: Notify) -> Iterator[FittedRule]:
    """With `tune_on`, the boosted rules run their grid; without, they take the paper's choices."""
    notify(f"Fitting the action prior and the threshold rule on {len(train):,} decisions")
    yield fit_action_prior(train)
    yield fit_threshold_rule(train)
    for labels in ("hindsight", "belief"):
        if tune_on is None:
            notify(f"Fitting the boosted rule on {labels} labels")
            rule = fit_boosted(train, labels)
        else:
            rule = tune_boosted(train, tune_on, labels, notify)
        yield rule
    yield rule.with_margin(margin)


def fit_networks(
    variants: Sequence[str], train: Sample, val: Sample, seeds: int, epochs: int, notify: Notify
) -> Iterator[FittedRule]:
    from tegva.benchmark.rules.network.rule import fit_network

    for variant in variants:
        yield fit_network(variant, train, val, range(FIRST_NETWORK_SEED, FIRST_NETWORK_SEED + seeds), epochs, notify)


def fit_misspecified(train: Sample, nominal: BoostedRule, notify: Notify) -> dict[tuple[float, float], BoostedRule]:
    """The boosted rule at its nominal settings, refitted for each temperature and shift of the posterior."""
    boosting = Boosting(*(nominal.settings[name] for name in Boosting._fields))
    by_labels = {train.cost["belief"].tobytes(): nominal}  # several cells of the grid have the very same labels
    rules = {}
    for temperature, shift in product(TEMPERATURES, SHIFTS):
        costs = train.data.relabel(temperature=temperature, shift=shift).train.array("y_J_belief")
        if costs.tobytes() not in by_labels:
            notify(f"Fitting the boosted rule on a posterior with T = {temperature:g} and δ = {shift:+g}")
            by_labels[costs.tobytes()] = fit_boosted(train, "belief", boosting, costs)
        rules[temperature, shift] = by_labels[costs.tobytes()]
    return rules
