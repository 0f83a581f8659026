"""Fits the learned baselines on a training split."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from tegva.benchmark.rules.base import FittedRule
from tegva.benchmark.rules.boosted import BoostedRule, Boosting, fit_action_prior, fit_boosted, tune_boosted
from tegva.benchmark.rules.parallel_fits import fit_side_by_side
from tegva.benchmark.rules.threshold import fit_threshold_rule
from tegva.benchmark.sample import Sample

Notify = Callable[[str], None]
FITTED_BASELINES = ("action_prior", "threshold_estimated", "gbm_hindsight_trained", "gbm_belief_trained", "gbm_margin")
FIRST_NETWORK_SEED = 3  # the paper's five are 3 to 7
TEMPERATURES = (0.0, 0.5, 1.0, 2.0, float("inf"))
SHIFTS = (-1.0, 0.0, 1.0)


def fit_baselines(
    train: Sample, tune_on: Sample | None, margin: float, notify: Notify, wanted: Collection[str] = FITTED_BASELINES
) -> Iterator[FittedRule]:
    """Yield the `wanted` ones of the `FITTED_BASELINES`, in that order.

    The boosted rules take the settings that do best on `tune_on`, or the paper's if that is None.
    """
    notify(f"Fitting {', '.join(name for name in FITTED_BASELINES if name in wanted)} on {len(train):,} decisions")
    # Compute the features before the threads start, so that the fits share them.
    _ = train.features, tune_on and tune_on.features

    def boosted(labels: str) -> BoostedRule:
        return fit_boosted(train, labels) if tune_on is None else tune_boosted(train, tune_on, labels, notify)

    slowest_first: dict[str, Callable[[], FittedRule]] = {
        "gbm_belief_trained": partial(boosted, "belief"),
        "gbm_hindsight_trained": partial(boosted, "hindsight"),
        "action_prior": partial(fit_action_prior, train),
        "threshold_estimated": partial(fit_threshold_rule, train),
    }
    needed = {"gbm_belief_trained" if name == "gbm_margin" else name for name in wanted}
    fits = {name: fit for name, fit in slowest_first.items() if name in needed}
    rules = dict(zip(fits, fit_side_by_side(list(fits.values())), strict=True))
    if isinstance(belief_trained := rules.get("gbm_belief_trained"), BoostedRule):
        rules["gbm_margin"] = belief_trained.with_margin(margin)
    yield from (rules[name] for name in FITTED_BASELINES if name in wanted)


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
