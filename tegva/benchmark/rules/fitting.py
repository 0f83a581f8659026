"""Fits the learned baselines on a training split."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from itertools import product

import numpy as np

from tegva.benchmark.rules.base import FittedRule
from tegva.benchmark.rules.boosted import (
    GRID,
    PRIOR,
    Boosting,
    TreeRule,
    fit_action_prior,
    fit_boosted,
    tune_boosted,
)
from tegva.benchmark.rules.departing import DEPARTING, DEPARTING_GRID, fit_departing
from tegva.benchmark.rules.parallel_fits import fit_side_by_side
from tegva.benchmark.rules.threshold import fit_threshold_rule
from tegva.benchmark.sample import Sample

Notify = Callable[[str], None]
FITTED_BASELINES = ("action_prior", "threshold_estimated", "gbm_hindsight_trained", "gbm_belief_trained", "gbm_margin")
GATHERING_MARGIN = 1.0  # of `gbm_margin`, unless the user gives another
FIRST_NETWORK_SEED = 3  # the paper's five are 3 to 7
TEMPERATURES = (0.0, 0.5, 1.0, 2.0, float("inf"))
SHIFTS = (-1.0, 0.0, 1.0)


def fit_baselines(
    train: Sample,
    val: Sample | None,
    margin: float,
    notify: Notify,
    wanted: Collection[str] = FITTED_BASELINES,
    grid: bool = False,
) -> Iterator[FittedRule]:
    """Yield the `wanted` ones of the `FITTED_BASELINES`, in that order.

    With `grid`, the boosted rules take the settings that do best on `val`. If the build offers `follow_up`, they
    depart from that, by a margin that is chosen on `val`. Otherwise `val` may be None.
    """
    notify(f"Fitting {', '.join(name for name in FITTED_BASELINES if name in wanted)} on {len(train):,} decisions")
    # Compute the features before the threads start, so that the fits share them.
    _ = train.features, val and val.features

    def boosted(labels: str) -> TreeRule:
        fit = partial(_fit_to_costs, train, val, labels, train.cost[labels])
        settings = DEPARTING_GRID if train.offers_follow_up else GRID
        return tune_boosted(fit, settings, val, labels, notify) if grid and val else fit(None)

    def action_prior() -> TreeRule:
        if val and train.offers_follow_up:
            return fit_departing(train, val, "action_prior", train.cost["belief"], PRIOR, reads_evidence=False)
        return fit_action_prior(train)

    slowest_first: dict[str, Callable[[], FittedRule]] = {
        "gbm_belief_trained": partial(boosted, "belief"),
        "gbm_hindsight_trained": partial(boosted, "hindsight"),
        "action_prior": action_prior,
        "threshold_estimated": partial(fit_threshold_rule, train),
    }
    needed = {"gbm_belief_trained" if name == "gbm_margin" else name for name in wanted}
    fits = {name: fit for name, fit in slowest_first.items() if name in needed}
    rules = dict(zip(fits, fit_side_by_side(list(fits.values())), strict=True))
    if isinstance(belief_trained := rules.get("gbm_belief_trained"), TreeRule):
        rules["gbm_margin"] = belief_trained.with_margin(margin)
    yield from (rules[name] for name in FITTED_BASELINES if name in wanted)


def _fit_to_costs(
    train: Sample, val: Sample | None, labels: str, costs: np.ndarray, boosting: Boosting | None
) -> TreeRule:
    if val and train.offers_follow_up:
        return fit_departing(train, val, f"gbm_{labels}_trained", costs, boosting or DEPARTING)
    return fit_boosted(train, labels, boosting, costs)


def fit_networks(
    variants: Sequence[str], train: Sample, val: Sample, seeds: int, epochs: int, notify: Notify
) -> Iterator[FittedRule]:
    """Yield each variant of the direct model as soon as its `seeds` networks are trained."""
    from tegva.benchmark.rules.network.rule import fit_network

    for variant in variants:
        yield fit_network(variant, train, val, range(FIRST_NETWORK_SEED, FIRST_NETWORK_SEED + seeds), epochs, notify)


def fit_misspecified(
    train: Sample, val: Sample, nominal: TreeRule, notify: Notify
) -> dict[tuple[float, float], TreeRule]:
    """Refit the belief-trained rule `nominal`, at its own settings, for each temperature and shift of the posterior."""
    boosting = Boosting(*(nominal.settings[name] for name in Boosting._fields))

    def refit(temperature: float, shift: float, costs: np.ndarray) -> TreeRule:
        notify(f"Fitting the boosted rule on a posterior with T = {temperature:g} and δ = {shift:+g}")
        return _fit_to_costs(train, val, "belief", costs, boosting)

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
