"""How much of `seer`'s lead over `frugal` rests on what no defender can know.

    python scripts/studies/seer_lead.py [--recipe R] [--episodes N]

It takes two advantages from the seer, which still knows the cause without any test: acting before the incident shows,
and foreseeing a trip.
"""

import argparse
from typing import Any

import numpy as np

from tegva import Simulation
from tegva.dataset.lookups import KIND_OF_SOURCE
from tegva.environment.seer import begin_cure, hurry
from tegva.recipe import load_recipe
from tegva.simulation.settings import Settings
from tegva.simulation.together import would_trip
from tegva.statistics.bootstrap import episode_mean, resampled_totals, summarise
from tegva.statistics.formatting import with_interval
from tegva.vocabulary import TARGET_GROUP, TARGETS, Kind

FIRST_SEED = 8_000_000
SEERS = {
    "seer": "`seer`",
    "any_sign": "It waits for any alert or report after the onset",
    "own_sign": "It waits for one in the incident's group",
    "blind": "It waits so, and foresees no trip",
}


def signs(run: Simulation, target: str) -> dict[str, bool]:
    items = run.view().valid_items
    is_sign = KIND_OF_SOURCE[items["source"]] != Kind.WINDOW_SUMMARY
    subjects = items["subject"][is_sign & (items["issued_step"] > run.hidden.incident.onset_step)]
    groups = {TARGET_GROUP[subject] for subject in subjects}
    return {"any_sign": bool(groups), "own_sign": TARGET_GROUP[TARGETS.index(target)] in groups}


def cured_from(run: Simulation, hurries: bool | None = None) -> float:
    run = run.copy()
    while not run.over:
        if (remedy := begin_cure(run)) and (would_trip([run])[0] if hurries is None else hurries):
            hurry(run, remedy)
        run.advance()
    return run.hidden.cost


def costs_of(settings: Settings, seed: int) -> dict[str, Any]:
    idle, frugal = Simulation(settings, seed=seed), Simulation(settings, seed=seed)
    while frugal.advance():
        frugal.submit(frugal.view().playbook("frugal"))
    incident = idle.hidden.incident
    target, costs = incident.attacked_link or incident.target, {}
    while idle.advance() and "own_sign" not in costs:
        if target is None or idle.step < incident.onset_step:
            continue
        if starting := [
            name for name, starts in ({"seer": True} | signs(idle, target)).items() if starts and name not in costs
        ]:
            costs |= dict.fromkeys(starting, cured_from(idle))
        if "own_sign" in costs:
            costs |= {"once": cured_from(idle, hurries=False), "hurried": cured_from(idle, hurries=True)}
    never_began = dict.fromkeys(("seer", "any_sign", "own_sign", "once", "hurried"), idle.hidden.cost)
    return never_began | costs | {"frugal": frugal.hidden.cost, "cause": incident.cause, "target": str(target)}


def report(rows: list[dict[str, Any]]) -> None:
    column, seeds = {name: np.array([row[name] for row in rows]) for name in rows[0]}, range(len(rows))
    # Whether to hurry is chosen for each cause and target on these very episodes, which flatters the blind seer.
    cases = np.unique(np.char.add(column["cause"], column["target"]), return_inverse=True)[1]
    hurries = np.bincount(cases, column["hurried"] - column["once"]) < 0
    column["blind"] = np.where(hurries[cases], column["hurried"], column["once"])
    gaps = column["frugal"] - column["seer"]

    def line(name: str, gains: np.ndarray) -> str:
        totals = resampled_totals(np.column_stack([gains, gaps]))
        share = summarise(gains.sum() / gaps.sum(), np.divide(*totals.T), len(gaps))
        lead = with_interval(episode_mean(gains, seeds), is_share=False)
        return f"| {name} | {lead} | {with_interval(share, is_share=True)} |"

    print("| | Lead over `frugal` | Of the gap |\n|---|---|---|")
    for name, words in SEERS.items():
        print(line(words, column["frugal"] - column[name]))
    for cause in np.unique(column["cause"]):
        own = column["cause"] == cause
        print(line(f"`seer`, the part from `{cause}`", gaps * own))
        print(line("Of which waiting for the group loses", (column["own_sign"] - column["seer"]) * own))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recipe", default="stress")
    parser.add_argument("--episodes", type=int, default=2000)
    options = parser.parse_args()
    settings = Settings(load_recipe(options.recipe))
    report([costs_of(settings, seed) for seed in range(FIRST_SEED, FIRST_SEED + options.episodes)])


if __name__ == "__main__":
    main()
