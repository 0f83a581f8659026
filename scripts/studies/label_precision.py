"""Measure the labels' error against a long independent reference, and what they cost. See docs/results/labels.md.

    python scripts/studies/label_precision.py FOLDER [RECIPE ...] [--baseline TREE]

Each reference is built as FOLDER/RECIPE, and the builds that are timed go under FOLDER/timed/RECIPE. What is there
already is used again. TREE is a copy of commit d226fb8, as `git archive` gives it. Without it, the baseline is today's
code with independent sampling.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from scipy.stats import norm

import tegva
from tegva.dataset.labels import LABEL_TABLES, candidate_leads, posterior_means, rollout_cost
from tegva.dataset.lookups import ACTION_TOOL
from tegva.dataset.menus import Menus
from tegva.dataset.replicates import over_equal_replicates
from tegva.statistics.choices import Choices
from tegva.statistics.formatting import aligned
from tegva.statistics.label_noise import noisy_labels
from tegva.vocabulary import TOOLS

# Each recipe's first seed and number of episodes. The pilot was fitted on other seeds.
SAMPLES = {"stress": (9_100_000, 150), "natural": (9_200_000, 120), "attack": (9_300_000, 30)}
REFERENCE_REPLICATES, BASELINE_REPLICATES, PRECISION, FEWEST, MOST = 128, 16, 1.5, 4, 64
SORTING_REPLICATES = 32  # the reference's last, which tell the test of bias which candidates are risky


class Reference(NamedTuple):
    """The belief costs and trips of independent replicates, by candidate and replicate."""

    menus: Menus
    actions: np.ndarray
    costs: np.ndarray
    trips: np.ndarray

    def replicates(self, which: slice) -> "Reference":
        return self._replace(costs=self.costs[:, which], trips=self.trips[:, which])

    @property
    def differences(self) -> np.ndarray:
        """Each replicate's costs minus their decision's mean."""
        return np.column_stack([self.menus.centred(column) for column in self.costs.T])

    def per_decision(self, values: np.ndarray) -> np.ndarray:
        return self.menus.total(values) / self.menus.sizes


class Labels(NamedTuple):
    costs: np.ndarray
    trips: np.ndarray
    replicates: np.ndarray  # of each decision
    first_free: np.ndarray  # for each decision, the first replicate of the reference that these labels do not use


def blocks(build: Path) -> Iterator[dict[str, np.ndarray]]:
    for split in tegva.open(build, hidden=True, test_labels=True).values():
        yield from split.record_blocks(*LABEL_TABLES)


def array(build: Path, name: str) -> np.ndarray:
    return np.concatenate([split.array(name) for split in tegva.open(build, test_labels=True).values()])


def read_reference(build: Path) -> Reference:
    recipe, pieces = tegva.open(build).recipe, []
    for tables in blocks(build):
        grid = tables["rollouts"].reshape(-1, recipe.replicates)
        means = posterior_means(tables, grid[:, 0], rollout_cost(grid, recipe.costs), grid["trip_code"] > 0)
        pieces.append((candidate_leads(tables), *means))
    sizes = array(build, "dec_n_candidates")
    return Reference(Menus(np.repeat(np.arange(len(sizes)), sizes)), *map(np.concatenate, zip(*pieces, strict=True)))


def read_labels(build: Path) -> Labels:
    costs, trips, replicates = (array(build, name) for name in ("y_J_belief", "y_p_trip_belief", "dec_replicates"))
    return Labels(costs, trips, replicates, np.zeros_like(replicates))


def naive_labels(sample: Reference) -> Labels:
    """Return labels from a sample's first replicates, which stop doubling once they look precise. They are biased."""
    counts, differences = np.full(len(sample.menus), MOST), sample.differences
    for count in (32, 16, 8, FEWEST):
        counts[sample.per_decision(differences[:, :count].var(axis=1, ddof=1)) / count <= PRECISION**2] = count
    used = np.arange(sample.costs.shape[1]) < counts[sample.menus.decision, None]
    return Labels(sample.costs.mean(axis=1, where=used), sample.trips.mean(axis=1, where=used), counts, counts)


def squared_errors(labels: Labels, reference: Reference) -> np.ndarray:
    """Return each decision's mean squared error of the differences, less the part that is the reference's own."""
    differences = reference.differences
    errors = reference.menus.centred(labels.costs) - differences.mean(axis=1)
    return reference.per_decision(errors**2 - differences.var(axis=1, ddof=1) / differences.shape[1])


def biases(labels: Labels, reference: Reference) -> dict[str, tuple[float, float]]:
    """Return the mean error of costs and of trip probabilities in several groups, with its simultaneous 99 % margin.

    Missed trips and missed escapes can cancel in a mean. So one group has the errors of the differences, signed by
    whether the candidate trips more or less often than its decision's others. Decisions have independent draws, so a
    margin comes from their totals.
    """
    menus, tools, compared = reference.menus, ACTION_TOOL[reference.actions], slice(-SORTING_REPLICATES)
    riskier = np.sign(menus.centred(reference.trips[:, -SORTING_REPLICATES:].mean(axis=1)).round(9))
    free = np.arange(reference.costs.shape[1])[compared] >= labels.first_free[menus.decision, None]
    fewest, groups = (labels.replicates == FEWEST)[menus.decision], {}
    for kind, ours, theirs in (("cost", labels.costs, reference.costs), ("trip", labels.trips, reference.trips)):
        error = ours - theirs[:, compared].mean(axis=1, where=free)
        groups |= {f"{kind}, all": (error, np.ones(len(error), bool)), f"{kind}, fewest replicates": (error, fewest)}
        groups[f"{kind}, the same, towards risk"] = (menus.centred(error) * riskier, fewest)
        groups |= {f"{kind}, {TOOLS[tool]}": (error, tools == tool) for tool in np.unique(tools)}
    critical, found = norm.isf(0.005 / len(groups)), {}
    for name, (error, chosen) in groups.items():
        if chosen.any():
            mean = error[chosen].mean()
            found[name] = mean, critical * np.linalg.norm(menus.total((error - mean) * chosen)) / chosen.sum()
    return found


def beyond_zero(found: dict[str, tuple[float, float]]) -> list[str]:
    return [name for name, (mean, margin) in found.items() if abs(mean) > margin]


def timed_build(path: Path, recipe: str, options: list[str], tree: Path | None = None) -> float:
    """Build the recipe's sample in one process, and return the CPU seconds that the whole command took."""
    first_seed, episodes = SAMPLES[recipe]
    command = [sys.executable, "-m", "tegva", "build", "--recipe", recipe, "--workers=1", f"--first-seed={first_seed}"]
    environment = os.environ | ({"PYTHONPATH": str(tree)} if tree else {})

    def seconds(out: Path, count: int) -> float:
        before = psutil.Process().cpu_times()
        arguments = [*command, str(out), f"--episodes={count}", *options]
        subprocess.run(arguments, cwd=tree, env=environment, check=True, capture_output=True)
        after = psutil.Process().cpu_times()
        return after.children_user + after.children_system - before.children_user - before.children_system

    seconds(path.with_name(f"{path.name}-compiling"), 1)
    return seconds(path, episodes)


def estimated_noise(build: Path) -> dict[str, np.ndarray]:
    """Return what `stats` and `evaluate` estimate of each decision's noise, from the build's own replicates."""
    recipe = tegva.open(build).recipe

    def columns(tables: dict[str, np.ndarray], replicates: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        labels = noisy_labels(tables, replicates, recipe)["belief"]
        estimates = {"optimism": labels.optimism(), "flip": labels.instability()[1]}
        return estimates | {"settled": labels.gathering_is_settled()}, {}

    pieces = [over_equal_replicates(tables, FEWEST, columns)[0] for tables in blocks(build) if len(tables["decisions"])]
    return {name: np.concatenate([piece[name] for piece in pieces]) for name in pieces[0]}


def with_error(values: np.ndarray) -> str:
    return f"{values.mean():.3f} ± {values.std() / np.sqrt(len(values)):.3f}"


def figures(build: Path, seconds: float, reference: Reference) -> dict[str, str]:
    labels, menus = read_labels(build), reference.menus
    squared, stated = squared_errors(labels, reference), reference.per_decision(array(build, "y_J_belief_error") ** 2)
    choices, truth = (Choices(menus, reference.actions, each) for each in (labels.costs, reference.costs.mean(axis=1)))
    # The reference's best is chosen on one half and priced on the other, so that its own noise does not flatter it.
    halves = [reference.costs[:, start::2].mean(axis=1) for start in (0, 1)]
    best = np.mean([menus.total(menus.cheapest(one) * other) for one, other in (halves, halves[::-1])])
    chosen = menus.total(menus.cheapest(labels.costs) * truth.costs).mean()
    label_of_best = menus.total(menus.cheapest(truth.costs) * labels.costs)
    noise, changed = estimated_noise(build), np.abs(choices.gather - truth.gather)
    between = (labels.replicates > FEWEST) & (labels.replicates < MOST)
    return {
        "CPU seconds": f"{seconds:.1f}",
        "mean replicates": f"{labels.replicates.mean():.1f}",
        "mean squared error": with_error(squared),
        "the same, times CPU seconds": f"{squared.mean() * seconds:.1f}",
        "root mean square below the cap": f"{np.sqrt(squared[labels.replicates < MOST].mean()):.2f}",
        "the same above the fewest": f"{np.sqrt(squared[between].mean()):.2f}" if between.any() else "-",
        "decisions at the cap": f"{np.mean(labels.replicates == MOST):.1%}",
        "stored squared error / real": f"{stated.mean() / squared.mean():.2f}",
        "best action minus the reference's lowest": f"{chosen - menus.lowest(truth.costs).mean():.3f}",
        "the same, with that priced on other replicates": f"{chosen - best:.3f}",
        "noise in a regret: estimated": f"{noise['optimism'].mean():.3f}",
        "noise in a regret: measured": with_error(label_of_best - menus.lowest(labels.costs)),
        "gather or act flips: bootstrap": f"{np.nanmean(noise['flip']):.1%}",
        "gather or act differs from the reference": f"{np.nanmean(changed):.1%}",
        "gather or act is settled": f"{np.nanmean(noise['settled']):.1%}",
        "differs, among the settled": f"{np.nanmean(changed[noise['settled'] == 1]):.1%}",
        "biases beyond their margins": ", ".join(beyond_zero(biases(labels, reference))) or "none",
    }


def study(folder: Path, recipe: str, tree: Path | None) -> tuple[Reference, Labels]:
    """Print one recipe's table, and return its reference and its precise labels."""
    first_seed, episodes = SAMPLES[recipe]
    sample = {"first_seed": first_seed, "episodes": episodes, "replicates": REFERENCE_REPLICATES}
    tegva.build(folder / recipe, recipe, overrides=sample | {"labels.sampling": "independent"})
    reference, timed = read_reference(folder / recipe), (folder / "timed" / recipe).absolute()
    if not (timed / "seconds.json").exists():
        shutil.rmtree(timed, ignore_errors=True)
        options = [f"--replicates={BASELINE_REPLICATES}", *([] if tree else ["--set=labels.sampling=independent"])]
        seconds = {
            "baseline": timed_build(timed / "baseline", recipe, options, tree),
            "default": timed_build(timed / "default", recipe, []),
            "precise": timed_build(timed / "precise", recipe, [f"--precision={PRECISION}"]),
        }
        (timed / "seconds.json").write_text(json.dumps(seconds))
    columns = {}
    for name, cpu_seconds in json.loads((timed / "seconds.json").read_text()).items():
        first = BASELINE_REPLICATES if name == "baseline" else 0  # the baseline's replicates are the reference's first
        columns[name] = figures(timed / name, cpu_seconds, reference.replicates(slice(first, None)))
    rows = ([name, *(column[name] for column in columns.values())] for name in columns["default"])
    print(aligned([[f"{recipe}: {len(reference.menus):,} decisions", *columns], *rows]))
    variance = reference.per_decision(reference.differences.var(axis=1, ddof=1)).mean()
    print(f"Expected mean squared error of 4 and of 16 independent: {variance / 4:.3f} and {variance / 16:.3f}\n")
    return reference, read_labels(timed / "precise")


def joined(references: list[Reference]) -> Reference:
    sizes = np.concatenate([each.menus.sizes for each in references])
    columns = zip(*(each[1:] for each in references), strict=True)
    return Reference(Menus(np.repeat(np.arange(len(sizes)), sizes)), *map(np.concatenate, columns))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("recipes", nargs="*", default=list(SAMPLES), help=f"some of {', '.join(SAMPLES)}")
    parser.add_argument("--baseline", type=Path)
    options = parser.parse_args()
    references, labels = zip(*(study(options.folder, each, options.baseline) for each in options.recipes), strict=True)
    reference = joined(list(references))
    found = biases(Labels(*map(np.concatenate, zip(*labels, strict=True))), reference)
    naive = biases(naive_labels(reference.replicates(slice(MOST))), reference)
    rows = ([name, *(f"{mean:+.4f} ± {margin:.4f}" for mean, margin in (found[name], naive[name]))] for name in found)
    print(aligned([["mean error, all recipes", "precise", "naive stopping"], *rows]))
    for name, each in (("precise labels", found), ("naive stopping", naive)):
        print(f"Beyond their margins, with {name}: {'; '.join(beyond_zero(each)) or 'none'}")


if __name__ == "__main__":
    main()
