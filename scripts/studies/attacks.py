"""Print the tables of docs/results/attacks.md.

    python scripts/studies/attacks.py FOLDER [SECTION ...]

It builds what a section needs under FOLDER, or reuses it, and prints Markdown. All sections take about 45 CPU-minutes.
"""

import argparse
import sys
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

import tegva
from tegva.benchmark.rules.boosted import BoostedRule, fit_boosted
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.metrics import Scorer
from tegva.dataset.lookups import ACTION_TOOL
from tegva.dataset.split_rule import SPLITS
from tegva.errors import TegvaError
from tegva.recipe import load_recipe
from tegva.simulation.settings import Settings
from tegva.simulation.trials import episode_costs
from tegva.statistics.bootstrap import SHARE, Estimate, episode_mean, resampled_totals
from tegva.statistics.figures.ambiguity import forecast_figures
from tegva.statistics.formatting import with_interval
from tegva.vocabulary import CAUSE_ROWS, PLAYBOOKS, TOOLS, Kind
from tegva.world.incidents.scenario import sample_scenario

COVERS = ("link_fault", "io_module_fault", "sensor_fault", "disturbance")
DECISION = ["seed", "step"]
SHORT = {"replicates": 1, "horizon": 1800, "labels.sampling": "independent"}  # one replicate has nothing to spread
MANY = SHORT | {"episodes": 5000}  # the posterior needs episodes, not long rollouts
REPAIRS = sorted({tool for row in CAUSE_ROWS for tool in row.cured_by})
ATTACKERS = {
    f"{stealth}, back after {seconds:,} s": {
        "attacks": {"share": 1, "returns_after": seconds, "forgery": forgery, "report_when_present": reports}
    }
    for (stealth, forgery, reports), seconds in product(
        [("loud", 0.5, 0.03), ("usual", 0.9, 0.01), ("silent", 1.0, 0.0003)], (300, 1200, 4800)
    )
}
USUAL = "usual, back after 1,200 s"
NO_ATTACKER = {"attacks.share": 0, "belief.attacks.share": 0.3}  # the belief keeps the new tools

Rows = Iterable[Iterable[str]]


def built(folder: Path, name: str, recipe: str = "attack", overrides: dict | None = None) -> tegva.Dataset:
    tegva.build(folder / name, recipe, overrides=overrides)
    return tegva.open(folder / name, hidden=True, test_labels=True)


def frame(data: tegva.Dataset, table: str, splits: Iterable[str] = SPLITS) -> pd.DataFrame:
    return pd.concat([data[split].table(table).to_pandas() for split in splits], ignore_index=True)


def by_cover(data: tegva.Dataset, seeds: np.ndarray) -> dict[str, np.ndarray]:
    cover = frame(data, "episodes").set_index("seed")["cover"].loc[seeds].to_numpy()
    return {"all": np.ones(len(seeds), bool)} | {name: cover == name for name in COVERS}


def cells(values: np.ndarray, seeds: np.ndarray, subsets: dict[str, np.ndarray], **style: bool) -> Iterator[str]:
    for rows in subsets.values():
        estimate = episode_mean(np.where(rows, values, np.nan), seeds, SHARE if style.get("is_share") else None)
        yield with_interval(estimate, **{"is_share": False} | style)


def follows_repair(data: tegva.Dataset) -> pd.Series:
    """Return whether each decision follows a repair, judged by the receipts that the defender has seen.

    Selecting decisions by a hidden fact would bias a calibration.
    """
    sample, columns, seen = Sample(data, "all"), data.vocabulary.columns_of("receipt"), []
    repairs, succeeded = [columns.index(f"tool={tool}") for tool in REPAIRS], columns.index("status=succeeded")
    for block in sample.blocks():
        receipts = block.items.of_kind(Kind.RECEIPT)
        done = receipts.payload[:, repairs].sum(axis=1) * receipts.payload[:, succeeded]
        seen.append(np.bincount(receipts.decision, done, len(block)) > 0)
    return pd.Series(np.concatenate(seen), [sample.seed, sample.step]).groupby(level=0).cummax()


def calibration_errors(data: tegva.Dataset) -> dict[str, dict[str, float]]:
    """Return the calibration error of each cause's posterior, over the decisions that have a twin."""
    worlds = frame(data, "worlds")
    worlds = worlds[worlds.groupby(DECISION)["world"].transform("size") > 1]
    posterior = worlds.pivot_table("weight", DECISION, "cause", "sum", observed=True)
    truth = worlds[worlds["world"] == "sampled"].set_index(DECISION)["cause"].loc[posterior.index].to_numpy()
    subsets = {"all": np.ones(len(truth), bool), "after a repair": follows_repair(data).loc[posterior.index].to_numpy()}
    return {
        f"{name} ({rows.sum():,})": {
            cause: forecast_figures(chances.fillna(0).to_numpy()[rows], truth[rows] == cause)["ece"]
            for cause, chances in posterior.items()
        }
        for name, rows in subsets.items()
    }


def label_biases(data: tegva.Dataset) -> dict[str, Estimate]:
    """Return belief minus hindsight labels, overall and by tool, with simultaneous 99 % intervals over episodes."""
    sample = Sample(data, "all")
    difference, tool = sample.cost["belief"] - sample.cost["hindsight"], ACTION_TOOL[sample.action]
    episode = np.unique(sample.seed, return_inverse=True)[1][sample.menus.decision]
    groups = {"all": np.ones(len(tool), bool)} | {TOOLS[each]: tool == each for each in np.unique(tool)}
    sums, counts = (
        np.column_stack([np.bincount(episode, values * rows) for rows in groups.values()]) for values in (difference, 1)
    )
    means, resampled = sums.sum(axis=0) / counts.sum(axis=0), resampled_totals(sums) / resampled_totals(counts)
    errors = resampled.std(axis=0)
    widths = errors * np.quantile(np.nanmax(np.abs(resampled - means) / errors, axis=1), 0.99)
    return {
        name: Estimate(mean, mean - width, mean + width, np.nan)
        for name, mean, width in zip(groups, means, widths, strict=True)
    }


def calibration(folder: Path) -> Rows:
    errors = calibration_errors(built(folder, "attack-many", overrides=MANY))
    yield ["Decisions", *next(iter(errors.values()))]
    for name, by_cause in errors.items():
        yield [name, *(f"{error:.4f}" for error in by_cause.values())]


def bias(folder: Path) -> Rows:
    many, full = label_biases(built(folder, "attack-many", overrides=MANY)), label_biases(built(folder, "attack"))
    yield ["Belief minus hindsight", "5,000 episodes, half an hour", "The full set, three hours"]
    for name in many:
        yield [name, *(with_interval(each[name], is_share=False, signed=True) for each in (many, full))]


def inspections(folder: Path) -> Rows:
    data = built(folder, "attack")
    sample = Sample(data, "all")
    subsets = by_cover(data, sample.seed)
    yield ["Strictly best", *subsets]
    for tool, (labels, cost) in product(("inspect_traffic", "secure_link"), sample.cost.items()):
        members = ACTION_TOOL[sample.action] == TOOLS.index(tool)
        own, others = sample.menus.lowest(cost, members), sample.menus.lowest(cost, ~members)
        best = np.where(np.isfinite(own), own < others - 1e-9, np.nan)
        yield [f"{tool}, {labels}", *cells(best, sample.seed, subsets, is_share=True)]


def believed_costs(train: Sample, believer: tegva.Dataset) -> np.ndarray:
    """Return the training labels under the belief of another build of the same episodes, whose rollouts are unused."""
    world, candidate = [*DECISION, "world"], [*DECISION, "action"]
    costs = frame(train.data, "rollouts", ["train"]).groupby([*world, "action"], observed=True)["cost"].mean()
    rows = costs.reset_index().merge(frame(believer, "worlds", ["train"])[[*world, "weight"]], on=world)
    weighted = (rows["cost"] * rows["weight"]).groupby([rows[key] for key in candidate], observed=True).sum()
    return weighted.loc[pd.MultiIndex.from_frame(frame(train.data, "candidates", ["train"])[candidate])].to_numpy()


def trained_rules(folder: Path) -> Iterator[tuple[str, BoostedRule]]:
    data = built(folder, "attack")
    train = Sample(data, "train")
    yield "the true belief", fit_boosted(train, "belief")
    yield "hindsight labels", fit_boosted(train, "hindsight")
    yield "the stress set", fit_boosted(Sample(built(folder, "stress", "stress"), "train"), "belief")
    unattacked = data.relabel(attack_share=0).where(cause=COVERS)
    yield "faults alone, share 0", fit_boosted(Sample(unattacked, "train"), "belief")
    for share in (0.03, 0.9):
        yield f"share {share}", fit_boosted(Sample(data.relabel(attack_share=share), "train"), "belief")
    costs = believed_costs(train, built(folder, "attack-no-forgery", overrides=SHORT | {"belief.attacks.forgery": 0}))
    yield "forgery 0", fit_boosted(train, "belief", costs=costs)


def wrong_beliefs(folder: Path) -> Rows:
    data = built(folder, "attack")
    scored = [Sample(data, split) for split in ("val", "test")]
    blocks, seeds = [list(each.blocks()) for each in scored], np.concatenate([each.seed for each in scored])
    subsets, reference = by_cover(data, seeds), None
    yield ["Trained on", *subsets]
    for name, rule in trained_rules(folder):
        regrets = np.concatenate(
            [
                Scorer(sample, "belief").regrets(sample.menus.cheapest(np.concatenate(list(map(rule.costs, own)))))
                for sample, own in zip(scored, blocks, strict=True)
            ]
        )
        if reference is None:
            reference = regrets
            yield [f"{name}: regret", *cells(regrets, seeds, subsets)]
        else:
            yield [name, *cells(regrets - reference, seeds, subsets, signed=True)]


def costs_by_playbook(overrides: dict, seeds: range) -> dict[str, np.ndarray]:
    recipes = {book: load_recipe("attack", overrides | {"follow_up": book}) for book in PLAYBOOKS}
    return {book: episode_costs(Settings(recipe), seeds) for book, recipe in recipes.items()}


def worst_attackers(_: Path) -> Rows:
    """Tabulate each playbook's cost against its worst attacker.

    That attacker is chosen on other episodes than it is measured on, since the highest of noisy means is too high.
    """
    recipe = load_recipe("attack")
    choosing, measuring = range(6_000_000, 6_000_100), range(6_001_000, 6_001_400)
    trials = {name: costs_by_playbook(attacker, choosing) for name, attacker in ATTACKERS.items()}
    worst = {book: max(ATTACKERS, key=lambda name: np.mean(trials[name][book])) for book in PLAYBOOKS}
    worlds = {"nobody": NO_ATTACKER} | {name: ATTACKERS[name] for name in (USUAL, *worst.values())}
    measured = {name: costs_by_playbook(overrides, measuring) for name, overrides in worlds.items()}
    covers = np.array([CAUSE_ROWS[sample_scenario(recipe, seed).cover].name for seed in measuring])
    subsets = {"all": np.ones(len(covers), bool)} | {name: covers == name for name in COVERS}
    yield ["Playbook", "Against", *subsets]
    for book in PLAYBOOKS:
        against = {
            "nobody": "nobody",
            "the recipe's": USUAL,
            f"worst: {worst[book]}": worst[book],
        }
        for words, name in against.items():
            yield [book, words, *cells(measured[name][book], np.array(measuring), subsets)]


SECTIONS = {each.__name__: each for each in (calibration, bias, inspections, wrong_beliefs, worst_attackers)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("sections", nargs="*", help=f"of {', '.join(SECTIONS)}; all by default")
    options = parser.parse_args()
    if unknown := set(options.sections) - set(SECTIONS):
        parser.error(f"no section is called {unknown.pop()}; choose from {', '.join(SECTIONS)}")
    for name in options.sections or SECTIONS:
        header, *rows = (list(row) for row in SECTIONS[name](options.folder))
        for row in (header, ["---"] * len(header), *rows):
            print("|", " | ".join(row), "|")
        print(flush=True)


if __name__ == "__main__":
    try:
        main()
    except TegvaError as error:
        sys.exit(str(error))
