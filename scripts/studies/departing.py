"""What the labels of the operations recipe are good for: the tables of docs/results/departing.md.

    python scripts/studies/departing.py gain --rules FOLDER [--episodes N] [--first-seed SEED]
    python scripts/studies/departing.py play BUILD --rules FOLDER [--episodes N] [--first-seed SEED]
    python scripts/studies/departing.py bias BUILD
    python scripts/studies/departing.py histories [--episodes N]

`gain` plays the belief-trained rule against frugal, and says where its gain comes from. `play` sets each rule's regret
on the build's validation split beside its cost on fresh episodes. `bias` compares a build's belief labels with its
hindsight labels. `histories` plays each ambiguous incident and its twin, and compares their decisions.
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
from tegva.vocabulary import TARGETS, Cause, Kind
from tegva.vocabulary.clock import seconds
from tegva.world.defender.items import kinds_of
from tegva.world.engine import Engine
from tegva.world.episode import Episode, warmed_up
from tegva.world.incidents.scenario import Scenario, look_alikes, sample_scenario

FRESH_SEEDS = 8_100_000
TWIN_SEEDS = 8_000_000
RULE = "gbm_belief_trained"
RULES = (
    RULE,
    "gbm_hindsight_trained",
    "action_prior",
    "threshold_estimated",
    "vigilant",
    "always_wait",
)
HELD_STRIPPER = ("sensor:stripper", "source:stripper")
LONG_AFTER = 7200  # seconds since the onset
LONGER_DURATION = 86_400  # A trip that comes by then was only put off.


def shown(estimate: dict, signed: bool = False) -> str:
    return with_interval(
        Estimate(*(estimate.get(key, np.nan) for key in Estimate._fields)), is_share=False, signed=signed
    )


def source_of(scenario: Scenario) -> str:
    if scenario.cause in (Cause.LINK_FAULT, Cause.IO_MODULE_FAULT) and TARGETS[scenario.target] in HELD_STRIPPER:
        return "The stripper's readings are held"
    return "The A feed is lost" if 6 in scenario.disturbances else "Any other episode"


def gain(folder: Path, episodes: int, first_seed: int) -> None:
    """Print the rule's cost minus frugal's, and its parts by incident and by whether a trip was only put off."""
    options = {"load": folder / f"{RULE}.rule.npz", "rules": RULE, "episodes": episodes, "first_seed": first_seed}
    played = play("operations", **options)
    for name in ("frugal", RULE, "seer"):
        difference = "" if name == "frugal" else shown(played["difference"][name]["frugal"]["cost"], signed=True)
        print(f"| `{name}` | {shown(played['scores'][name]['cost'])} | {difference} |")
    print("Share of the gap to seer that is closed:", played["gap_closed"][RULE])
    print("Uses of each tool in an episode:", {name: played["tool_use"][name] for name in ("frugal", RULE)})

    seeds, recipe = np.array(played["seeds"]), load_recipe("operations")
    extra = np.subtract(played["episode_costs"][RULE], played["episode_costs"]["frugal"])
    trips = np.array(played["episode_trips"][RULE], int) - played["episode_trips"]["frugal"]
    put_off = np.zeros(len(seeds), bool)
    if (averted := trips < 0).any():
        where = f"seed={','.join(map(str, seeds[averted]))}"
        longer = play("operations", where=where, overrides={"incidents.duration": LONGER_DURATION}, **options)
        put_off[averted] = longer["episode_trips"][RULE]
    sources = np.array([source_of(sample_scenario(recipe, seed)) for seed in played["seeds"]])
    parts = {name: sources == name for name in np.unique(sources)}
    parts |= {"A trip is only put off": put_off, "All but those": ~put_off}
    print("| Episodes | Number | Changed | Trips averted | Only put off | Trips caused | Part of the difference |")
    for name, rows in parts.items():
        counts = (rows, rows & (extra != 0), rows & averted, rows & put_off, rows & (trips > 0))
        part = with_interval(episode_mean(extra * rows, seeds), is_share=False, signed=True)
        print(f"| {name} | {' | '.join(f'{each.sum():,}' for each in counts)} | {part} |")


def regret_beside_cost(build: Path, folder: Path, episodes: int, first_seed: int) -> None:
    offline = evaluate(build, load=folder)
    played = play("operations", load=folder, rules=RULES, episodes=episodes, first_seed=first_seed)
    regrets = {name: offline["regret"][name]["belief"]["all"] for name in played["scores"] if name in offline["regret"]}
    print("| Rule | Margin | Validation regret | Played cost | Minus `frugal` |\n|---|---|---|---|---|")
    for name, score in sorted(played["scores"].items(), key=lambda each: each[1]["cost"]["mean"]):
        margin = offline["rules"].get(name, {}).get("settings", {}).get("departure_margin", "")
        regret = shown(regrets[name]) if name in regrets else ""
        difference = "" if name == "frugal" else shown(played["difference"][name]["frugal"]["cost"], signed=True)
        print(f"| `{name}` | {margin} | {regret} | {shown(score['cost'])} | {difference} |")
    pairs = np.array([(regret["mean"], played["scores"][name]["cost"]["mean"]) for name, regret in regrets.items()])
    print(f"\nRank correlation of regret and cost over {len(pairs)} rules: {spearmanr(*pairs.T).statistic:.2f}")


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
    for seed in range(TWIN_SEEDS, TWIN_SEEDS + episodes):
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
    parser.add_argument("study", choices=["gain", "play", "bias", "histories"])
    parser.add_argument("build", type=Path, nargs="?")
    parser.add_argument("--rules", type=Path, help="the folder of tegva evaluate --save")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=FRESH_SEEDS)
    options = parser.parse_args()
    if options.study == "histories":
        equal_histories(options.episodes)
    elif options.study != "bias" and options.rules is None:
        parser.error("name the saved rules with --rules")
    elif options.study == "gain":
        gain(options.rules, options.episodes, options.first_seed)
    elif options.build is None:
        parser.error("name the build")
    elif options.study == "bias":
        bias(options.build)
    else:
        regret_beside_cost(options.build, options.rules, options.episodes, options.first_seed)


if __name__ == "__main__":
    main()
