"""Score the baselines on the published rows, beside the regrets that the paper reports.

    python scripts/studies/published_regrets.py FOLDER

It builds FOLDER/natural-published and FOLDER/stress-published with numerics = published, or reuses them, and saves the
fitted rules in FOLDER/rules. It opens the test split. It exits 1 if a playbook or an oracle is more than 2 % off.
"""

import argparse
import sys
from pathlib import Path

import tegva
from tegva.benchmark import evaluate
from tegva.statistics.formatting import aligned

TOLERANCE = 0.02
# Tables 8 and 5: under belief labels and hindsight labels on validation, then the same on test.
VIEWS = [(split, labels) for split in ("val", "test") for labels in ("belief", "hindsight")]
PUBLISHED = {
    "natural": {
        "random": (None, None, 2.36, 2.23),
        "always_wait": (None, None, 1.39, 1.14),
        "act_first": (1.63, 1.94, 1.53, 1.35),
        "investigate_first": (1.57, 1.85, 1.42, 1.31),
        "hindsight_oracle": (0.63, None, 0.83, None),
        "action_prior": (1.30, 1.49, 1.09, 1.06),
        "gbm_hindsight_trained": (1.22, 1.41, 1.08, 1.04),
        "gbm_belief_trained": (1.13, 1.38, 1.06, 0.97),
    },
    "stress": {
        "random": (None, None, 6.98, 7.62),
        "always_wait": (None, None, 6.50, 7.20),
        "act_first": (5.82, 6.29, 6.35, 7.05),
        "investigate_first": (3.13, 3.34, 3.40, 3.75),
        "hindsight_oracle": (1.53, None, 1.49, None),
        "action_prior": (2.91, 3.13, 2.90, 3.35),
        "gbm_hindsight_trained": (2.10, 2.40, 2.20, 2.57),
        "gbm_belief_trained": (1.75, 2.09, 1.95, 2.33),
    },
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    missed = []
    for name in PUBLISHED:
        build, rules = folder / f"{name}-published", folder / "rules" / name
        tegva.build(build, name, overrides={"numerics": "published"})
        results = {"val": evaluate(build, save=rules), "test": evaluate(build, split="test", load=rules)}
        report(name, results)
        missed += [f"{rule} on the {name} set" for rule in unlearned_misses(name, results)]
    if missed:
        sys.exit(f"More than {TOLERANCE:.0%} from the paper: {', '.join(missed)}.")


def regrets(results: dict, rule: str) -> list[float]:
    return [results[split]["regret"][rule][labels]["all"]["mean"] for split, labels in VIEWS]


def unlearned_misses(name: str, results: dict) -> list[str]:
    """Return the fixed rules and oracles that miss the paper's regrets. One changed label can move a learned rule."""
    return [
        rule
        for rule, figures in PUBLISHED[name].items()
        if results["val"]["rules"][rule]["role"] != "learned" and any(map(misses, regrets(results, rule), figures))
    ]


def misses(ours: float, published: float | None) -> bool:
    return published is not None and not abs(ours / published - 1) <= TOLERANCE


def report(name: str, results: dict) -> None:
    rows = [[name, *(f"{split}, {labels}" for split, labels in VIEWS)]]
    for rule, figures in PUBLISHED[name].items():
        rows.append([rule, *map(beside, regrets(results, rule), figures)])
    for other in ("action_prior", "gbm_hindsight_trained"):
        gains = [results[split]["difference"]["gbm_belief_trained"][other][labels]["all"] for split, labels in VIEWS]
        rows.append(
            [f"belief-trained - {other}", *("{mean:+.2f} [{low:+.2f}, {high:+.2f}]".format(**g) for g in gains)]
        )
    print(aligned(rows), end="\n\n", flush=True)


def beside(ours: float, published: float | None) -> str:
    if published is None:
        return f"{ours:.2f}"
    return f"{ours:.2f} ({published:.2f}, {ours / published - 1:+.1%}{' MISS' * misses(ours, published)})"


if __name__ == "__main__":
    main()
