"""How right the defender's belief is, and what it costs: tables of docs/results/belief.md.

    python scripts/studies/belief.py calibration [--attacks SHARE] [--episodes N]
    python scripts/studies/belief.py labels BUILD
    python scripts/studies/belief.py gains PLAYED.json [--beside OTHER.json]
    python scripts/studies/belief.py cost [--baseline FOLDER] [--episodes N]

`calibration` scores the belief at wake-ups of fresh `operations` episodes, beside a boosted classifier and the exact
posterior. `labels` compares a build's `y_J_observer` with its `y_J`. `gains` splits the planner's gain in the output
of `tegva play operations --json` by incident. `cost` times the belief and the planner, beside a stress build by the
tegva in another folder.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier

import tegva
from tegva.recipe import load_recipe
from tegva.simulation.planner import planner
from tegva.simulation.settings import Settings
from tegva.simulation.view import View
from tegva.statistics.bootstrap import episode_mean
from tegva.statistics.formatting import with_interval
from tegva.vocabulary import CAUSES
from tegva.world.incidents.scenario import sample_scenario

FRESH_SEEDS, TRAINING_SEEDS = 8_200_000, 8_300_000
IDLE_CHANCE = 0.06  # A wake-up is scored if `frugal` acts at it, and otherwise with this chance.
LEAST_CHANCE = 1e-6  # Both log losses count a lower chance as this.
BINS = 10
BASELINE_BUILD = """
import time
from tegva.pipeline.build import build
from tempfile import TemporaryDirectory
for episodes in (8, 100):
    with TemporaryDirectory() as folder:
        started = time.process_time()
        build(folder, "stress", episodes=episodes, workers=1, progress=False)
print((time.process_time() - started) / episodes)
"""


def scored_wakeups(settings: Settings, seeds: range) -> Iterator[tuple[int, tegva.Simulation, View, tuple]]:
    """Play `frugal`, and yield the seed, the run, the view and the truth at wake-ups that the view alone chooses."""
    for seed in seeds:
        run, draws = tegva.Simulation(settings, seed=seed), np.random.default_rng([seed, 1])
        incident = run.hidden.incident
        while run.advance():
            view = run.view()
            plan = view.playbook("frugal")
            if draws.random() < IDLE_CHANCE or plan:
                yield seed, run, view, incident[:2] if run.step >= incident.onset_step else ("none", None)
            run.submit(plan)


def shown(values: np.ndarray, seeds: np.ndarray, signed: bool = False) -> str:
    return with_interval(episode_mean(values, seeds), is_share=False, signed=signed)


def calibration_error(chances: np.ndarray, truths: np.ndarray) -> float:
    """Return the mean distance between the chance and the frequency, over bins of equal width."""
    bins = np.minimum(chances * BINS, BINS - 1).astype(int)
    return np.abs(np.bincount(bins, chances - truths)).sum() / max(len(chances), 1)


def classifier_chances(settings: Settings, episodes: int, observations: list, truths: list) -> np.ndarray:
    """Return the chance that a classifier, which is trained on other episodes, gives each truth."""
    wakeups = scored_wakeups(settings, range(TRAINING_SEEDS, TRAINING_SEEDS + episodes))
    seeds, inputs, labels = map(
        np.array, zip(*((seed, view.observation, str(truth)) for seed, _, view, truth in wakeups), strict=True)
    )
    fitted = seeds % 5 > 0  # The other episodes decide when to stop.
    known = np.isin(labels, labels[fitted])
    model = HistGradientBoostingClassifier(
        l2_regularization=1,
        max_leaf_nodes=8,
        max_features=0.3,
        max_bins=63,
        early_stopping=True,
        n_iter_no_change=5,
        random_state=0,
    )
    model.fit(inputs[fitted], labels[fitted], X_val=inputs[~fitted & known], y_val=labels[~fitted & known])
    is_truth = model.classes_ == np.array(list(map(str, truths)))[:, None]
    return (model.predict_proba(np.array(observations)) * is_truth).sum(axis=1)


def calibration(attacks: float, episodes: int) -> None:
    settings = Settings.of(load_recipe("operations", {"attacks.share": attacks} if attacks else {}))
    rows, gaps = [], []
    for seed, run, view, truth in scored_wakeups(settings, range(FRESH_SEEDS, FRESH_SEEDS + episodes)):
        chances = view.belief().probabilities
        rows.append((seed, truth, chances, view.observation, view.belief().fits))
        incident = run.hidden.incident
        if truth[0] != "none" and (incident.target or "").startswith(("sensor:", "source:")):
            exact = {world.incident[:2]: world.weight for world in run.hidden.worlds}
            gaps.append((seed, sum(abs(chance - exact.get(key, 0.0)) for key, chance in chances.items()) / 2))
    seeds, truths, beliefs, observations, fits = zip(*rows, strict=True)
    seeds, of_truth = np.array(seeds), np.array([belief[truth] for belief, truth in zip(beliefs, truths, strict=True)])
    print(f"{len(rows):,} wake-ups of {episodes:,} episodes. The belief says that it fits at {np.mean(fits):.1%}.")
    for cause in settings.recipe.causes:
        chances = np.array([sum(chance for key, chance in belief.items() if key[0] == cause) for belief in beliefs])
        is_true, in_doubt = np.array([truth[0] == cause for truth in truths]), (chances > 0.05) & (chances < 0.95)
        errors = [calibration_error(chances[rows], is_true[rows]) for rows in (slice(None), in_doubt)]
        print(f"Calibration error, {cause}: {errors[0]:.4f}; {errors[1]:.3f} at the {in_doubt.sum()} in doubt")
    is_lost = of_truth < 0.001
    print(f"The truth gets less than 0.001 at {is_lost.mean():.2%}, in {len(set(seeds[is_lost]))} episodes")
    gap_seeds, distances = np.array(gaps).T
    print(
        f"Total variation from the exact posterior, at {len(gaps):,} wake-ups: {shown(distances, gap_seeds)}",
        flush=True,
    )
    rival = classifier_chances(settings, episodes, observations, truths)
    own_loss, rival_loss = (-np.log(np.maximum(each, LEAST_CHANCE)) for each in (of_truth, rival))
    print(f"Log loss: belief {shown(own_loss, seeds)}, classifier {shown(rival_loss, seeds)}")


def labels(build: Path) -> None:
    data, rows = tegva.open(build, test_labels=True), []
    for split in data.values():
        seeds, steps, sizes = (split.array(f"dec_{name}") for name in ("episode_seed", "step", "n_candidates"))
        differences = (
            np.bincount(split.array("cand_decision"), split.array("y_J_observer") - split.array("y_J")) / sizes
        )
        for seed in np.unique(seeds).tolist():
            causes = likeliest_causes(data, seed, steps[seeds == seed].tolist())
            rows += zip([seed] * len(causes), causes, differences[seeds == seed], strict=True)
    seeds, causes, differences = map(np.array, zip(*rows, strict=True))
    print("| Likeliest cause | Decisions | Episodes | `y_J_observer` minus `y_J` |\n|---|---:|---:|---|")
    for name, chosen in {"all": causes == causes, **{cause: causes == cause for cause in sorted(set(causes))}}.items():
        mean = shown(differences[chosen], seeds[chosen], signed=True)
        print(f"| {name} | {chosen.sum():,} | {len(set(seeds[chosen]))} | {mean} |")


def likeliest_causes(data: tegva.Dataset, seed: int, steps: list[int]) -> list[str]:
    """Return the cause that the belief finds likeliest at each of an episode's decisions."""
    causes, progress = [], None
    for step in steps:
        view = tegva.Simulation.from_build(data, seed, step).view()
        view._progress = progress = progress or view._progress  # Each belief then goes on from the one before.
        totals: dict[str, float] = {}
        for (cause, _), chance in view.belief().probabilities.items():
            totals[cause] = totals.get(cause, 0.0) + chance
        causes.append(max(totals, key=totals.__getitem__))
    return causes


def gains(played: Path, beside: Path | None) -> None:
    results, recipe = json.loads(played.read_bytes()), load_recipe("operations")
    seeds = np.array(results["seeds"])
    extra, trips = (
        np.array(results[key]["planner"], float) - results[key]["frugal"] for key in ("episode_costs", "episode_trips")
    )
    scenarios = (sample_scenario(recipe, seed) for seed in results["seeds"])
    kinds = np.array(["IDV6" if each.disturbances == (6,) else CAUSES[each.cause] for each in scenarios])
    groups = {kind: kinds == kind for kind in sorted(set(kinds))} | {"all but IDV6": kinds != "IDV6"}
    print("| Incident | Episodes | Trips averted | Trips caused | Cost minus `frugal` |\n|---|---:|---:|---:|---|")
    for name, own in groups.items():
        counts = f"{own.sum()} | {np.sum(trips[own] < 0)} | {np.sum(trips[own] > 0)}"
        print(f"| {name} | {counts} | {shown(extra[own], seeds[own], signed=True)} |")
    if beside is not None:
        other = json.loads(beside.read_bytes())
        shared, ours, theirs = np.intersect1d(seeds, other["seeds"], return_indices=True)
        loss = np.take(other["episode_costs"]["planner"], theirs) - np.take(results["episode_costs"]["planner"], ours)
        print(f"On the shared seeds, the other planner minus this one: {shown(loss, shared, signed=True)}")


def cost(baseline: Path | None, episodes: int) -> None:
    settings = Settings.of(load_recipe("operations"))
    started, in_belief = time.process_time(), 0.0
    for seed in range(FRESH_SEEDS, FRESH_SEEDS + episodes):
        run = tegva.Simulation(settings, seed=seed, monitor_silences=False)
        while run.advance():
            view, before = run.view(), time.process_time()
            view.belief()
            in_belief += time.process_time() - before
            run.submit(planner(view))
    each = (time.process_time() - started) / episodes
    print(
        f"An episode of the planner takes {each:.2f} CPU-seconds, of which the belief takes {in_belief / episodes:.2f}."
    )
    if baseline is not None:
        variables = os.environ | {"PYTHONPATH": str(baseline)}
        built = float(subprocess.check_output([sys.executable, "-c", BASELINE_BUILD], cwd=baseline, env=variables))
        print(f"The baseline builds a stress episode in {built:.3f}, so that is {each / built:.1f} times as much.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["calibration", "labels", "gains", "cost"])
    parser.add_argument("path", nargs="?", type=Path)
    parser.add_argument("--attacks", type=float, default=0.0)
    parser.add_argument("--beside", type=Path)
    parser.add_argument("--baseline", type=Path)
    parser.add_argument("--episodes", type=int)
    given = parser.parse_args()
    if given.study == "calibration":
        calibration(given.attacks, given.episodes or 1000)
    elif given.study == "labels":
        labels(given.path)
    elif given.study == "gains":
        gains(given.path, given.beside)
    else:
        cost(given.baseline, given.episodes or 60)


if __name__ == "__main__":
    main()
