"""Test the paper's main claim, that belief labels make a better rule than hindsight labels, on fresh episodes.

    python scripts/studies/beyond_the_paper.py FOLDER

It builds, or reuses, the published rows (FOLDER/SET-published), the same seeds under the default numerics (FOLDER/SET)
and the fresh episodes (FOLDER/SET-fresh). It trains on each of the first two, and prints the scores on the third.
"""

import argparse
import sys
from functools import cache
from pathlib import Path

import numpy as np

import tegva
from tegva.benchmark.rules.boosted import Boosting, fit_boosted, paper_settings
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.metrics import LABEL_SETS, Choices, Scorer
from tegva.errors import InputError, TegvaError
from tegva.statistics.formatting import aligned

FIRST_FRESH_SEED = {"stress": 2_000_000, "natural": 1_000_000}
SUBSETS = ("all", "ambiguous", "backup", "no_backup", "ambiguous_no_backup")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--set", choices=FIRST_FRESH_SEED, default="stress")
    parser.add_argument("--fresh", type=int, default=3_000, help="how many fresh episodes to score the rules on")
    options = parser.parse_args()
    name = options.set
    published, stable, fresh = (options.folder / f"{name}{ending}" for ending in ("-published", "", "-fresh"))
    tegva.build(fresh, name, episodes=options.fresh, first_seed=FIRST_FRESH_SEED[name])
    tegva.build(published, name, overrides={"numerics": "published"})
    tegva.build(stable, name)
    for trained_on, build in (("the published rows", published), ("the published seeds", stable)):
        for settings, scores in experiments(build, fresh).items():
            print(f"The {name} set, trained on {trained_on}: {settings}\n{table(scores)}\n", flush=True)


def experiments(training_build: Path, fresh_build: Path) -> dict[str, dict]:
    """Return the paper's experiment E1 for each choice of the two rules' settings."""
    train = Sample(training_build, "train")
    # With the training set's scaler, one computation of the features serves every rule.
    fresh = Sample(tegva.open(fresh_build, scaler=train.data), "all")
    if np.isin(train.episodes, fresh.episodes).any():
        raise InputError(f"{training_build} shares seeds with {fresh_build}. Move one away and run again.")

    @cache
    def choices(labels: str, boosting: Boosting) -> Choices:
        print(f"Fitting on {labels} labels with {boosting}", file=sys.stderr)
        return Choices.by_costs(fresh.menus, fit_boosted(train, labels, boosting).forest.predict(fresh.features))

    # The paper's Table 7 gives the two rules different settings. If both get the same, only their labels differ.
    table_7 = {labels: paper_settings(train, labels) for labels in LABEL_SETS}
    settings = {"Table 7": table_7}
    for each in table_7.values():
        settings[f"both at rate {each.learning_rate:g}, {each.leaves} leaves"] = dict.fromkeys(LABEL_SETS, each)
    return {
        name: e1(fresh, choices("belief", boosting["belief"]), choices("hindsight", boosting["hindsight"]))
        for name, boosting in settings.items()
    }


def e1(scored: Sample, belief_trained: Choices, hindsight_trained: Choices) -> dict[tuple[str, str], dict]:
    """Return both rules' regrets and the estimate of their difference, by subset and by the labels that score them."""
    scores = {}
    for labels in LABEL_SETS:
        scorer = Scorer(scored, labels)
        belief, hindsight = scorer.regret(belief_trained), scorer.regret(hindsight_trained)
        for subset, difference in scorer.differences(belief_trained, {"other": hindsight_trained})["other"].items():
            if subset in SUBSETS:
                regrets = {"belief_trained": belief[subset]["mean"], "hindsight_trained": hindsight[subset]["mean"]}
                scores[subset, labels] = difference | regrets
    return scores


def table(scores: dict[tuple[str, str], dict]) -> str:
    rows = [["subset", "labels", "belief-trained", "hindsight-trained", "E1", "p", "change"]]
    for (subset, labels), cell in scores.items():
        regrets = [f"{cell['belief_trained']:.3f}", f"{cell['hindsight_trained']:.3f}"]
        interval = "{mean:+.3f} [{low:+.3f}, {high:+.3f}]".format(**cell)
        change = cell["mean"] / cell["hindsight_trained"]
        rows.append([subset, labels, *regrets, interval, f"{cell['p']:.3f}", f"{change:+.1%}"])
    return aligned(rows)


if __name__ == "__main__":
    try:
        main()
    except TegvaError as error:
        sys.exit(str(error))
