"""Fits the learned baselines on a training split."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from tegva.benchmark.rules.base import FittedRule
from tegva.benchmark.rules.boosted import BoostedRule, Boosting, fit_action_prior, fit_boosted, tune_boosted
from tegva.benchmark.rules.parallel_fits import fit_side_by_side
from tegva.benchmark.rules.threshold import fit_threshold_rule
from tegva.benchmark.sample import Sample

Notify = Callable[[str], None]
FIRST_NETWORK_SEED = 3  # the paper's five are 3 to 7
TEMPERATURES = (0.0, 0.5, 1.0, 2.0, float("inf"))
SHIFTS = (-1.0, 0.0, 1.0)


def fit_baselines(train: Sample, tune_on: Sample | None, margin: float, notify: Notify) -> Iterator[FittedRule]:
    """Yield the action prior, the threshold rule, both boosted rules and the margin rule.

    The boosted rules take the settings that do best on `tune_on`, or the paper's if that is None.
    """
    notify(f"Fitting the action prior, the threshold rule and the boosted rules on {len(train):,} decisions")
    # Compute the features before the threads start, so that the fits share them.
    _ = train.features, tune_on and tune_on.features

    def boosted(labels: str) -> BoostedRule:
        return fit_boosted(train, labels) if tune_on is None else tune_boosted(train, tune_on, labels, notify)

    slowest_first: list[Callable[[], FittedRule]] = [
        partial(boosted, "belief"),
        partial(boosted, "hindsight"),
        partial(fit_action_prior, train),
        partial(fit_threshold_rule, train),
    ]
    belief_trained, hindsight_trained, prior, threshold = fit_side_by_side(slowest_first)
    assert isinstance(belief_trained, BoostedRule)
    yield from (prior, threshold, hindsight_trained, belief_trained, belief_trained.with_margin(margin))


def fit_networks(
    variants: Sequence[str], train: Sample, val: Sample, seeds: int, epochs: int, notify: Notify
) -> Iterator[FittedRule]:
    """Yield each variant of the direct model as soon as its `seeds` networks are trained."""
    from tegva.benchmark.rules.network.rule import fit_network

    for variant in variants:
        yield fit_network(variant, train, val, range(FIRST_NETWORK_SEED, FIRST_NETWORK_SEED + seeds), epochs, notify)


def fit_misspecified(train: Sample, nominal: BoostedRule, notify: Notify) -> dict[tuple[float, float], BoostedRule]:
    """Refit the belief-trained rule `nominal`, at its own settings, for each temperature and shift of the posterior."""
    boosting = Boosting(*(nominal.settings[name] for name in Boosting._fields))

    def refit(temperature: float, shift: float, costs: np.ndarray) -> BoostedRule:
        notify(f"Fitting the boosted rule on a posterior with T = {temperature:g} and δ = {shift:+g}")
        return fit_boosted(train, "belief", boosting, costs)

    # Several cells of the grid have identical labels, so fits are keyed by the bytes of their labels.
    nominal_labels = train.cost["belief"].tobytes()
    labels_of, fits = {}, {}
    for temperature, shift in product(TEMPERATURES, SHIFTS):
        costs = train.data.relabel(temperature=temperature, shift=shift).train.array("y_J_belief")
        labels_of[temperature, shift] = labels = costs.tobytes()
        if labels != nominal_labels and labels not in fits:
            fits[labels] = partial(refit, temperature, shift, costs)
    rules = {nominal_labels: nominal} | dict(zip(fits, fit_side_by_side(list(fits.values())), strict=True))
    return {cell: rules[labels] for cell, labels in labels_of.items()}
