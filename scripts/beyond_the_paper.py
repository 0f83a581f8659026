"""Do belief labels make a better rule than hindsight labels? The paper's E1, with 10,000 episodes for its 200.

    python scripts/beyond_the_paper.py FOLDER

It builds, or reuses, both published sets and 10,000 fresh episodes of each, as FOLDER/stress, FOLDER/stress-10k and
so on. It prints its tables and draws FOLDER/beyond_the_paper.png. Each finished experiment is kept in
FOLDER/SET-e1.json, so a stopped run goes on where it was: delete that file to compute them again.
"""

import argparse
import json
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import tegva
from tegva.benchmark.boosted import Boosting, paper_settings
from tegva.benchmark.forest import Forest, fit_forest
from tegva.benchmark.plot import draw_intervals
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring import LABEL_SETS, Choices, Scorer
from tegva.report.numbers import aligned

FRESH_SEED = {"stress": 2_000_000, "natural": 1_000_000}
SUBSETS = ("all", "ambiguous", "backup", "no_backup", "ambiguous_no_backup")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=FRESH_SEED, help="run only this one")
    parser.add_argument("--episodes", type=int, default=10_000, help="of a fresh set that has to be built")
    parser.add_argument("--fresh", type=Path, help="with --set: a finished fresh build, in place of FOLDER/SET-10k")
    options = parser.parse_args()
    if options.fresh and not options.set:
        parser.error("--fresh needs --set")
    folder = options.folder
    kept = {name: folder / f"{name}-e1.json" for name in FRESH_SEED}
    for name in [options.set] if options.set else FRESH_SEED:
        fresh = options.fresh or built(
            folder / f"{name}-10k", name, episodes=options.episodes, first_seed=FRESH_SEED[name]
        )
        earlier, found = read(kept[name]), {}
        for experiment, run in experiments(built(folder / name, name), fresh).items():
            found[experiment] = earlier.get(experiment) or run()
            kept[name].write_text(json.dumps(earlier | found), encoding="utf-8")
            report(f"{name}: {experiment}", found[experiment])
        kept[name].write_text(json.dumps(found), encoding="utf-8")  # without those of a fresh set of another size
    draw({name: read(path) for name, path in kept.items() if path.exists()}, folder / "beyond_the_paper.png")


def read(path: Path) -> dict[str, dict]:
    return json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}


def built(path: Path, recipe: str, **options: int) -> Path:
    if not (path / "manifest.json").exists():
        tegva.build(path, recipe, **options)
    return path


def experiments(published_path: Path, fresh_path: Path) -> dict[str, Callable[[], dict]]:
    """Named by the episodes trained on and those scored on, quickest first."""
    published = tegva.open(published_path)
    train, test, whole = (Sample(published, split) for split in ("train", "test", "all"))
    fresh = Sample(tegva.open(fresh_path, scaler=published), "all")  # one scaler, so the features serve every rule
    if np.isin(fresh.episodes, whole.episodes).any():
        raise SystemExit(f"{fresh_path} shares seeds with the published set. Move it away and run again.")

    # Table 7 gives the two rules different settings. The other experiments share them, so that only the labels differ.
    table_7 = {labels: paper_settings(train, labels) for labels in LABEL_SETS}
    alike = dict.fromkeys(LABEL_SETS, table_7["belief"])
    fit_once = cache(fit)

    def run(trained_on: Sample, settings: dict[str, Boosting], scored_on: Sample) -> dict:
        forests = {labels: fit_once(trained_on, labels, boosting) for labels, boosting in settings.items()}
        return e1(scored_on, {labels: forest.predict(scored_on.features) for labels, forest in forests.items()})

    few, many = len(train.episodes), fresh.data.recipe.episodes
    return {
        f"{few}, Table 7 -> {len(test.episodes)} test": lambda: run(train, table_7, test),
        f"{few}, Table 7 -> {many:,} fresh": lambda: run(train, table_7, fresh),
        f"{few} -> {many:,} fresh": lambda: run(train, alike, fresh),
        f"{many:,} fresh -> {published.recipe.episodes:,} published": lambda: run(fresh, alike, whole),
        f"{many // 2:,} fresh -> the other half": lambda: e1(fresh, cross_fitted(fresh, table_7["belief"])),
    }


def fit(sample: Sample, labels: str, boosting: Boosting, rows: np.ndarray | slice = slice(None)) -> Forest:
    started = time.process_time()
    targets = sample.menus.centred(sample.cost[labels])[rows]
    forest = fit_forest(sample.features[rows], targets, boosting.learning_rate, boosting.leaves)
    print(f"Fitted {len(targets):,} {labels} labels in {time.process_time() - started:.0f} CPU-seconds", flush=True)
    return forest


def cross_fitted(sample: Sample, boosting: Boosting) -> dict[str, np.ndarray]:
    """Each candidate's cost, predicted by a rule fitted on the other half of the episodes."""
    even = (sample.seed % 2 == 0)[sample.menus.decision]
    costs = {labels: np.empty(len(even)) for labels in LABEL_SETS}
    for labels in LABEL_SETS:
        for half in (even, ~even):
            costs[labels][half] = fit(sample, labels, boosting, ~half).predict(sample.features[half])
    return costs


def e1(sample: Sample, costs: dict[str, np.ndarray]) -> dict[str, dict]:
    """By scoring labels and subset: belief-trained minus hindsight-trained, with the regret of each."""
    choices = {trained: Choices.by_costs(sample.menus, each) for trained, each in costs.items()}
    found = {}
    for labels in LABEL_SETS:
        scorer = Scorer(sample, labels)
        found[labels] = scorer.differences(choices["belief"], {"other": choices["hindsight"]})["other"]
        for subset, rows in scorer.subsets.items():
            found[labels][subset] |= {key: scorer.regrets(each.share)[rows].mean() for key, each in choices.items()}
    return found


def report(title: str, found: dict[str, dict]) -> None:
    rows = [["subset", "labels", "belief-trained", "hindsight-trained", "E1", "p", "change"]]
    for subset in (subset for subset in SUBSETS if subset in found["belief"]):
        for labels in LABEL_SETS:
            cell = found[labels][subset]
            figures = "{belief:.3f}|{hindsight:.3f}|{mean:+.3f} [{low:+.3f}, {high:+.3f}]|{p:.3f}".format(**cell)
            rows.append([subset, labels, *figures.split("|"), f"{cell['mean'] / cell['hindsight']:+.1%}"])
    print(title, aligned(rows), sep="\n", end="\n\n", flush=True)


def draw(results: dict[str, dict], path: Path) -> None:
    figure = Figure(figsize=(7.5, 0.5 + 2.6 * len(results)), layout="constrained")
    panels = figure.subplots(len(results), squeeze=False)[:, 0]
    for axes, (name, found) in zip(panels, results.items(), strict=True):
        draw_intervals(axes, list(found.values()), "Regret: belief-trained minus hindsight-trained")
        axes.set_title(f"{name} set: episodes trained on → scored on", fontsize=10)
        axes.set_yticks(range(len(found)), [experiment.replace("->", "→") for experiment in found])
        axes.invert_yaxis()
    figure.legend(*panels[0].get_legend_handles_labels(), title="scored with", loc="outside lower right", ncols=2)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    main()
