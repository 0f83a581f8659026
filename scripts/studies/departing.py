"""What the labels of the operations recipe are good for: the tables of docs/results/departing.md.

    python scripts/studies/departing.py play BUILD --rules FOLDER [--episodes N] [--first-seed SEED] [--only RULE]...
    python scripts/studies/departing.py bias BUILD
    python scripts/studies/departing.py histories [--episodes N]

`play` sets each rule's regret on the build's validation split beside its cost on fresh episodes. `bias` compares a
build's belief labels with its hindsight labels. `histories` plays each ambiguous incident and its twin, and compares
their decisions.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import spearmanr

from tegva.benchmark import evaluate, play
from tegva.benchmark.sample import Sample
from tegva.recipe import load_recipe
from tegva.simulation.driver import Driver
from tegva.simulation.position import Position
from tegva.simulation.recording.episode import Recording
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.statistics.bootstrap import Estimate, episode_mean
from tegva.statistics.formatting import with_interval
from tegva.vocabulary import Cause, Kind
from tegva.vocabulary.clock import seconds
from tegva.world.defender.items import kinds_of
from tegva.world.engine import Engine
from tegva.world.episode import Episode, warmed_up
from tegva.world.incidents.scenario import Scenario, look_alikes, sample_scenario

FRESH_SEEDS = 8_000_000
RULES = (
    "gbm_belief_trained",
    "gbm_hindsight_trained",
    "action_prior",
    "threshold_estimated",
    "vigilant",
    "always_wait",
)
LONG_AFTER = 7200  # seconds since the onset


def shown(estimate: dict, signed: bool = False) -> str:
    return with_interval(
        Estimate(*(estimate.get(key, np.nan) for key in Estimate._fields)), is_share=False, signed=signed
    )


def regret_beside_cost(build: Path, folder: Path, rules: list[str], episodes: int, first_seed: int) -> None:
    offline = evaluate(build, load=folder)
    played = play("operations", load=folder, rules=rules, episodes=episodes, first_seed=first_seed)
    regrets = {name: offline["regret"][name]["belief"]["all"] for name in played["scores"] if name in offline["regret"]}
    print("| Rule | Margin | Validation regret | Played cost | Minus `frugal` |\n|---|---|---|---|---|")
    for name, score in sorted(played["scores"].items(), key=lambda each: each[1]["cost"]["mean"]):
        margin = offline["rules"].get(name, {}).get("settings", {}).get("departure_margin", "")
        regret = shown(regrets[name]) if name in regrets else ""
        difference = "" if name == "frugal" else shown(played["difference"][name]["frugal"]["cost"], signed=True)
        print(f"| `{name}` | {margin} | {regret} | {shown(score['cost'])} | {difference} |")
    pairs = np.array([(regret["mean"], played["scores"][name]["cost"]["mean"]) for name, regret in regrets.items()])
    print(f"\nRank correlation of regret and cost over {len(pairs)} rules: {spearmanr(*pairs.T).statistic:.2f}")
    print("Share of the gap to seer that is closed:", played["gap_closed"]["gbm_belief_trained"])
    print("Uses of each tool in an episode:", {name: played["tool_use"][name] for name in ("frugal", rules[0])})


def bias(build: Path) -> None:
    """Print the mean of belief minus hindsight, which is zero if the posterior is right wherever a decision lies."""
    sample = Sample(build, "all")
    episodes = np.concatenate([split.records("episodes") for split in sample.data.values()])
    episodes = np.sort(episodes, order="seed")[np.searchsorted(np.sort(episodes["seed"]), sample.seed)]
    since_onset, begun = seconds(sample.step) - episodes["onset"], sample.array("dec_onset")
    subsets = {
        "All": np.ones(len(sample), bool),
        "With a twin, before the onset": sample.ambiguous & ~begun,
        "With a twin, in the first two hours": sample.ambiguous & begun & (since_onset < LONG_AFTER),
        "With a twin, later": sample.ambiguous & (since_onset >= LONG_AFTER),
        "Healthy": episodes["cause"] == Cause.NONE,
    }
    menus, error = sample.menus, sample.cost["belief"] - sample.cost["hindsight"]
    columns = [
        menus.total(error) / menus.sizes,
        menus.total(sample.beside_follow_up(error)) / menus.sizes,
        100 * menus.total(sample.p_trip["belief"] - sample.p_trip["hindsight"]) / menus.sizes,
    ]
    print("| Decisions | Number | Cost | Cost beside `follow_up` | Trip chance, in % |\n|---|---|---|---|---|")
    for name, rows in subsets.items():
        cells = (with_interval(episode_mean(each[rows], sample.seed[rows]), False, signed=True) for each in columns)
        print(f"| {name} | {rows.sum():,} | {' | '.join(cells)} |")


def recorded(engine: Engine, scenario: Scenario) -> Recording:
    return Recording(Driver([Position(*warmed_up([Episode(engine, scenario)]))])).play()


def first_difference(one: Episode, other: Episode) -> float:
    """Return the time at which two episodes' evidence first differs, or at which the earlier ends."""
    fields = ["arrival_time", "source", "subject", "detail", "finding"]
    logs = [each.items[kinds_of(each.items) != Kind.WINDOW_SUMMARY][fields].tolist() for each in (one, other)]
    return min(one.now, other.now, *(item[0] for item in set(logs[0]) ^ set(logs[1])))


def equal_histories(episodes: int) -> None:
    engine = start_engine(Settings.of(load_recipe("operations")))
    pairs = decisions = after_onset = unequal = 0
    for seed in range(FRESH_SEEDS, FRESH_SEEDS + episodes):
        true = sample_scenario(engine.recipe, seed)
        for twin in look_alikes(engine.recipe, true):
            both = [recorded(engine, each) for each in (true, twin)]
            until = first_difference(*(each.episode for each in both))
            ours, theirs = ([each.step for each in own.points if seconds(each.step) < until] for own in both)
            pairs, decisions, unequal = pairs + 1, decisions + len(ours), unequal + (ours != theirs)
            after_onset += sum(step >= true.onset_step for step in ours)
    print(f"{pairs} pairs label {decisions} wake-ups while their histories are equal, {after_onset} after the onset.")
    print(f"{unequal} pairs differ in the wake-ups that they label.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("study", choices=["play", "bias", "histories"])
    parser.add_argument("build", type=Path, nargs="?")
    parser.add_argument("--rules", type=Path, help="the folder of tegva evaluate --save")
    parser.add_argument("--only", action="append", help="play this rule beside the baselines, in place of all")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=FRESH_SEEDS)
    options = parser.parse_args()
    if options.study == "histories":
        equal_histories(options.episodes)
    elif options.build is None:
        parser.error("name the build")
    elif options.study == "bias":
        bias(options.build)
    elif options.rules is None:
        parser.error("name the saved rules with --rules")
    else:
        rules = options.only or list(RULES)
        regret_beside_cost(options.build, options.rules, rules, options.episodes, options.first_seed)


if __name__ == "__main__":
    main()
