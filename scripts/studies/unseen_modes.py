"""Measure how often gathering is best in each operating mode, and what a rule loses in a mode that it has not seen.

    tegva build OUT --recipe modes --episodes 1200
    python scripts/studies/unseen_modes.py OUT

Rules that are fitted on the even seeds are scored on the odd ones, and the other way round. So every episode is scored,
where the stored splits would score only a few of so small a set.
"""

import sys

import numpy as np

import tegva
from tegva.benchmark.rules.boosted import paper_settings
from tegva.benchmark.rules.tree_fitting import fit_forest
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.metrics import Scorer
from tegva.statistics.bootstrap import episode_mean
from tegva.statistics.pool import open_for_statistics, read_pool

FOLDS = 2


def cell(values: np.ndarray, seeds: np.ndarray, form: str) -> str:
    """Return a mean and its 95 % interval over episodes, in a format."""
    mean, low, high, _ = episode_mean(values, seeds)
    return f"{mean:{form}} [{low:{form}}, {high:{form}}]"


def print_gathering(data: tegva.Dataset) -> None:
    print("| Mode | Episodes | Trip | Gathering is best | Of ambiguous decisions | Its value there |")
    for mode, subset in (data.by("operating_mode") | {"all": data}).items():
        opened = open_for_statistics(subset, test_labels=True)
        pool = read_pool(opened, *opened)
        episodes, ambiguous = pool.episodes, pool.ambiguous
        cells = (
            cell(episodes["trip_code"] > 0, episodes["seed"], ".0%"),
            cell(pool.belief.gather, pool.decisions["seed"], ".0%"),
            cell(ambiguous.belief.gather, ambiguous.decisions["seed"], ".0%"),
            cell(ambiguous.belief.value_of_gathering, ambiguous.decisions["seed"], ".2f"),
        )
        print(f"| `{mode}` | {len(episodes['seed'])} | {' | '.join(cells)} |")


def print_unseen(data: tegva.Dataset) -> None:
    sample = Sample(data, "all")
    menus, scorer, boosting = sample.menus, Scorer(sample, "belief"), paper_settings(sample, "belief")
    targets, fold = menus.centred(sample.cost["belief"]), sample.seed % FOLDS

    def regrets(trained_on: np.ndarray) -> np.ndarray:
        """Return each decision's regret under the boosted rule that is fitted on these decisions of the other fold."""
        costs = np.empty(len(targets))
        for number in range(FOLDS):
            train, test = (trained_on & (fold != number))[menus.decision], (fold == number)[menus.decision]
            forest = fit_forest(sample.features.take(train), targets[train], boosting.learning_rate, boosting.leaves)
            costs[test] = forest.predict(sample.features.take(test))
        return scorer.regrets(menus.cheapest(costs))

    groups, every = sample.groups("operating_mode"), np.ones(len(sample), bool)
    seen, unseen = regrets(every), np.empty(len(sample))
    for rows in groups.values():
        unseen[rows] = regrets(~rows)[rows]
    print("\n| Mode | Regret, trained on all six | On the other five | Loss |")
    for mode, rows in (groups | {"all": every}).items():
        columns = ((seen, ".2f"), (unseen, ".2f"), (unseen - seen, "+.2f"))
        print(f"| `{mode}` | {' | '.join(cell(values[rows], sample.seed[rows], form) for values, form in columns)} |")


if __name__ == "__main__":
    print_gathering(built := tegva.open(sys.argv[1]))
    print_unseen(built)
