"""Ask the paper's questions again on precise labels: how often is gathering best, and what do belief labels gain?

    python scripts/studies/beyond_the_paper.py FOLDER

It builds, or reuses, the published rows (FOLDER/stress-published), the same seeds with the default labels
(FOLDER/stress), and those seeds and further ones with precise labels (FOLDER/stress-precise). It fits rules on the
published training seeds of each, and scores them on the precise labels of all other episodes.
"""

import argparse
import sys
from itertools import product
from pathlib import Path

import numpy as np

import tegva
from tegva.benchmark.rules.boosted import fit_boosted, paper_settings
from tegva.benchmark.sample import Sample
from tegva.benchmark.scoring.metrics import LABEL_SETS, MATERIAL_GAP, Choices, Scorer
from tegva.errors import TegvaError
from tegva.statistics.bootstrap import SHARE, episode_mean
from tegva.statistics.formatting import aligned, with_interval
from tegva.statistics.pool import Pool, development_pool, open_for_statistics

PRECISION, PUBLISHED_SEEDS = 1.5, "seed<501000"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=1_600, help="how many get precise labels; at least 1,000")
    options = parser.parse_args()
    published, default, precise = (options.folder / f"stress{ending}" for ending in ("-published", "", "-precise"))
    tegva.build(published, "stress", overrides={"numerics": "published"})
    tegva.build(default, "stress")
    tegva.build(precise, "stress", episodes=options.episodes, precision=PRECISION)
    sets = {
        "the published rows": tegva.open(published),
        "the default labels": tegva.open(default),
        "precise labels": tegva.open(precise, where=PUBLISHED_SEEDS),
    }
    print(gathering(*(development_pool(open_for_statistics(data)) for data in list(sets.values())[1:])), end="\n\n")
    print(training_and_scoring(sets, precise))


def gathering(default: Pool, precise: Pool) -> str:
    """Return a table of how often gathering is best at the same ambiguous decisions, under two precisions."""
    default, precise = default.ambiguous, precise.ambiguous
    seeds = default.decisions["seed"]

    def share(values: np.ndarray) -> str:
        return with_interval(episode_mean(values, seeds, SHARE), is_share=True)

    def cells(pool: Pool) -> dict[str, str]:
        belief, settled = pool.belief, pool.decisions["gather_settled"]
        return {
            "gathering is best, hindsight": share(pool.hindsight.gather),
            "gathering is best, belief": share(belief.gather),
            "and that is settled": share(belief.gather * settled),
            f"and it gains {MATERIAL_GAP} points or more": share(
                belief.gather * settled * (belief.gap <= -MATERIAL_GAP)
            ),
            "value of gathering, belief": with_interval(episode_mean(belief.value_of_gathering, seeds), is_share=False),
            "still best on precise labels": share(np.where(belief.gather == 1, precise.belief.gather, np.nan)),
        }

    columns = cells(default), cells(precise)
    rows = ([name, *(column[name] for column in columns)] for name in columns[0])
    return aligned([[f"{len(seeds):,} ambiguous decisions", "default", "precise"], *rows])


def training_and_scoring(sets: dict[str, tegva.Dataset], precise: Path) -> str:
    """Return a table of the paper's experiment E1, for each training set and each choice of the rules' settings."""
    rows = [["trained on", "settings", "scored on", "belief-trained", "hindsight-trained", "E1", "change"]]
    scored = Sample(precise, "all")
    scorers, blocks = {labels: Scorer(scored, labels) for labels in LABEL_SETS}, list(scored.blocks())
    for trained_on, data in sets.items():
        train = Sample(data, "train")
        unseen = ~np.isin(scored.seed, train.episodes)[scored.menus.decision]
        # The paper's Table 7 gives the two rules different settings. If both get the same, only their labels differ.
        table_7 = {labels: paper_settings(train, labels) for labels in LABEL_SETS}
        settings = {"Table 7": table_7}
        settings |= {f"both with {each.leaves} leaves": dict.fromkeys(LABEL_SETS, each) for each in table_7.values()}
        choices = {}
        for labels, boosting in product(LABEL_SETS, table_7.values()):
            print(f"Fitting on {trained_on}, {labels}, with {boosting}", file=sys.stderr)
            costs = np.concatenate(list(map(fit_boosted(train, labels, boosting).costs, blocks)))
            choices[labels, boosting] = Choices.by_costs(scored.menus, np.where(unseen, costs, np.nan))
        for (name, boosting), labels in product(settings.items(), LABEL_SETS):
            rules = (choices[each, boosting[each]] for each in ("belief", "hindsight"))
            rows.append([trained_on, name, labels, *e1(scorers[labels], *rules)])
    noise = ", ".join(f"{np.mean(each):.3f} of a {labels} regret" for labels, each in scored.label_noise.items())
    return f"{aligned(rows)}\n{len(np.setdiff1d(scored.episodes, train.episodes)):,} episodes. Noise is about {noise}."


def e1(scorer: Scorer, belief_trained: Choices, hindsight_trained: Choices) -> list[str]:
    """Return both rules' regrets, their difference with its interval, and that as a share."""
    belief, hindsight = (scorer.regret(each)["all"]["mean"] for each in (belief_trained, hindsight_trained))
    difference = scorer.differences(belief_trained, {"other": hindsight_trained})["other"]["all"]
    interval = "{mean:+.3f} [{low:+.3f}, {high:+.3f}]".format(**difference)
    return [f"{belief:.3f}", f"{hindsight:.3f}", interval, f"{difference['mean'] / hindsight:+.1%}"]


if __name__ == "__main__":
    try:
        main()
    except TegvaError as error:
        sys.exit(str(error))
