"""Do belief labels make a better rule than hindsight labels? The paper's E1, with 10,000 episodes for its 200.

    python scripts/studies/beyond_the_paper.py FOLDER

For each set it builds, or reuses, the published rows (FOLDER/SET-published), the same seeds under --numerics
(FOLDER/SET) and two lots of fresh episodes (FOLDER/SET-fresh and FOLDER/SET-further). It prints its tables, writes them
to FOLDER/SET-e1.json and draws FOLDER/beyond_the_paper.png.
Each fitted rule's choices are kept in FOLDER/choices, so a stopped run goes on where it was.
"""

import argparse
import hashlib
import json
import sys
from itertools import combinations
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

import tegva
from tegva.benchmark.rules.boosted import Boosting, paper_settings
from tegva.benchmark.rules.tree_fitting import fit_forest
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.metrics import LABEL_SETS, Scorer
from tegva.benchmark.scoring.plot import draw_intervals
from tegva.errors import InputError, TegvaError
from tegva.statistics.bootstrap import Estimate, resampled_totals, summarise
from tegva.statistics.formatting import aligned
from tegva.store.storage import open_storage

FIRST_SEEDS = {
    "stress": {"fresh": 2_000_000, "further": 4_000_000},
    "natural": {"fresh": 1_000_000, "further": 3_000_000},
}
SUBSETS = ("all", "ambiguous", "backup", "no_backup", "ambiguous_no_backup")
# The paper's Table 6, all test decisions: the mean and its interval.
PAPER = {
    "stress": {"belief": (-0.25, -0.51, -0.04), "hindsight": (-0.24, -0.58, 0.01)},
    "natural": {"belief": (-0.02, -0.10, 0.05), "hindsight": (-0.06, -0.16, 0.01)},
}

Taken = list[np.ndarray]  # for each scored sample, whether a rule takes each candidate


class TrainingSet(NamedTuple):
    sample: Sample
    episodes: np.ndarray


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=FIRST_SEEDS, help="run only this one")
    parser.add_argument("--fresh", type=int, default=10_000, help="episodes that score the rules, then train new ones")
    parser.add_argument(
        "--further", type=int, default=3_000, help="episodes that score those and vary the training, or 0"
    )
    parser.add_argument("--numerics", choices=("stable", "euler"), default="stable")
    options = parser.parse_args()
    if options.fresh < 1:
        parser.error("--fresh needs at least one episode")
    folder, kept = options.folder, options.folder / "choices"
    for name in [options.set] if options.set else FIRST_SEEDS:
        rows, numerics = folder / f"{name}-published", {"numerics": options.numerics}
        tegva.build(rows, name, overrides={"numerics": "published"})
        tegva.build(folder / name, name, overrides=numerics)
        lots = {}
        for lot, first_seed in FIRST_SEEDS[name].items():
            if episodes := getattr(options, lot):
                lots[lot] = folder / f"{name}-{lot}"
                tegva.build(lots[lot], name, episodes=episodes, first_seed=first_seed, overrides=numerics)
        found = experiments(rows, lots["fresh"], None, kept, "the published rows")
        found |= experiments(folder / name, lots["fresh"], lots.get("further"), kept)
        open_storage(folder).write(f"{name}-e1.json", json.dumps(found, indent=1).encode())
        report(name, found)
    finished = {name: path for name in FIRST_SEEDS if (path := folder / f"{name}-e1.json").exists()}
    draw({name: json.loads(path.read_bytes()) for name, path in finished.items()}, folder / "beyond_the_paper.png")


def experiments(
    published_at: Path, fresh_at: Path, further_at: Path | None, kept: Path, called: str = "the published seeds"
) -> dict[str, dict]:
    """Belief-trained minus hindsight-trained regret (E1), named by the rules' training set and settings."""
    train = Sample(published_at, "train")
    # With one scaler, a sample's features serve every rule.
    paths = [path for path in (published_at, fresh_at, further_at) if path]
    samples = [Sample(tegva.open(path, scaler=train.data), "all") for path in paths]
    for one, other in combinations(samples, 2):
        if np.isin(one.episodes, other.episodes).any():
            raise InputError(f"{one.data.path} shares seeds with {other.data.path}. Move one away and run again.")

    published, fresh = samples[:2]
    designs = {called: ([TrainingSet(train, train.episodes)], [fresh])}
    if further_at:
        further, size = samples[2], len(train.episodes)
        lots = further.episodes[: len(further.episodes) // size * size].reshape(-1, size)
        designs |= {
            f"{len(lots)} other sets of that size": ([TrainingSet(further, episodes) for episodes in lots], [fresh]),
            f"{fresh.data.recipe.episodes:,} episodes": ([TrainingSet(fresh, fresh.episodes)], [published, further]),
        }
    # The paper (its Table 7) gives the two rules different settings. With either for both, only the labels differ.
    table_7 = {labels: paper_settings(train, labels) for labels in LABEL_SETS}
    settings = {"Table 7": table_7} | {
        f"both at rate {each.learning_rate:g}, {each.leaves} leaves": dict.fromkeys(LABEL_SETS, each)
        for each in table_7.values()
    }
    return {
        f"{source}: {setting}": e1(
            scored,
            {labels: [choices(each, labels, boosting[labels], scored, kept) for each in sets] for labels in boosting},
        )
        for source, (sets, scored) in designs.items()
        if sets
        for setting, boosting in settings.items()
    }


def choices(trained_on: TrainingSet, labels: str, boosting: Boosting, scored: list[Sample], kept: Path) -> Taken:
    sample, episodes = trained_on
    builds = [each.data.manifest.content_hash for each in (sample, *scored)]
    inputs = json.dumps([builds, sample.scaler.to_json(), episodes.tolist(), labels, boosting])
    file = kept / f"{hashlib.sha256(inputs.encode()).hexdigest()[:20]}.bits"
    if not file.exists():
        print(f"Fitting {len(episodes):,} episodes from seed {episodes[0]}: {labels}, {boosting}", file=sys.stderr)
        rows = np.isin(sample.seed, episodes)[sample.menus.decision]
        targets = sample.menus.centred(sample.cost[labels]) if boosting.centred else sample.cost[labels]
        forest = fit_forest(sample.features.take(rows), targets[rows], boosting.learning_rate, boosting.leaves)
        taken = np.concatenate([each.menus.cheapest(forest.predict(each.features)) for each in scored])
        open_storage(kept).write(file.name, np.packbits(taken == 1).tobytes())
    ends = np.cumsum([len(each.action) for each in scored])
    return np.split(np.unpackbits(np.fromfile(file, np.uint8)), ends)[:-1]


def e1(scored: list[Sample], taken: dict[str, list[Taken]]) -> dict[str, dict]:
    """By scoring labels and subset: belief-trained minus hindsight-trained, with the regret of each."""
    episode = np.unique(np.concatenate([each.seed for each in scored]), return_inverse=True)[1]
    found: dict[str, dict] = {labels: {} for labels in LABEL_SETS}
    for labels in LABEL_SETS:
        scorers = [Scorer(each, labels) for each in scored]
        regrets = {
            trained: np.array([np.concatenate(list(map(Scorer.regrets, scorers, each))) for each in by_training_set])
            for trained, by_training_set in taken.items()
        }
        differences = regrets["belief"] - regrets["hindsight"]
        for subset in SUBSETS:
            rows = np.concatenate([each.subsets.get(subset, np.zeros(len(each.menus), bool)) for each in scorers])
            if rows.any():
                found[labels][subset] = (
                    crossed_mean(differences, episode, rows)._asdict()
                    | {f"{trained}_trained": each[:, rows].mean() for trained, each in regrets.items()}
                    | {"by_training_set": differences[:, rows].mean(axis=1).tolist()}
                )
    return found


def crossed_mean(values: np.ndarray, episode: np.ndarray, rows: np.ndarray) -> Estimate:
    """The mean of [training sets, decisions] over some rows. A resample draws both episodes and training sets."""
    totals = resampled_totals(np.column_stack([np.bincount(episode, each * rows) for each in (*values, 1)]))
    means = totals[:, :-1] / totals[:, -1:]
    drawn = np.random.default_rng(1).integers(len(values), size=means.shape)
    resampled = np.take_along_axis(means, drawn, axis=1).mean(axis=1)
    return summarise(values[:, rows].mean(), resampled, len(np.unique(episode[rows])))


def report(name: str, found: dict[str, dict]) -> None:
    for experiment, by_labels in found.items():
        rows = [["subset", "labels", "belief-trained", "hindsight-trained", "E1", "p", "change"]]
        for subset in by_labels["belief"]:
            for labels in LABEL_SETS:
                cell = by_labels[labels][subset]
                regrets = [f"{cell[f'{trained}_trained']:.3f}" for trained in LABEL_SETS]
                interval = "{mean:+.3f} [{low:+.3f}, {high:+.3f}]".format(**cell)
                change = cell["mean"] / cell["hindsight_trained"]
                rows.append([subset, labels, *regrets, interval, f"{cell['p']:.3f}", f"{change:+.1%}"])
        print(f"The {name} set, trained on {experiment}", aligned(rows), sep="\n")
        if len(each := by_labels["belief"]["all"]["by_training_set"]) > 1:
            print("By training set:", *(f"{mean:+.3f}" for mean in sorted(each)))
        print(flush=True)


def draw(results: dict[str, dict], path: Path) -> None:
    figure = Figure(figsize=(9, 0.6 + 3.4 * len(results)), layout="constrained")
    panels = figure.subplots(len(results), squeeze=False, sharex=True)[:, 0]
    for axes, (name, found) in zip(panels, results.items(), strict=True):
        paper = {
            labels: {"all": dict(zip(("mean", "low", "high"), figures, strict=True))}
            for labels, figures in PAPER[name].items()
        }
        rows = {"the paper, scored on 200 episodes": paper} | found
        draw_intervals(axes, list(rows.values()), "Regret: belief-trained minus hindsight-trained, with 95 % intervals")
        axes.set_title(f"The {name} set", fontsize=11)
        axes.set_yticks(range(len(rows)), list(rows), fontsize=9)
        axes.invert_yaxis()
        axes.label_outer()
    figure.legend(*panels[0].get_legend_handles_labels(), title="scored with", loc="outside lower right", ncols=2)
    figure.savefig(path, dpi=110)


if __name__ == "__main__":
    try:
        main()
    except TegvaError as error:
        sys.exit(str(error))
