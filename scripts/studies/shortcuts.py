"""Plays shortcuts that a plant's owner would reject, and shows what each gains on `frugal`.

    python scripts/studies/shortcuts.py [--recipe R] [--set KEY=VALUE] [--episodes N] [--first-seed S]

Each shortcut is a filter on `frugal`'s plan, and reads only what the defender knows. `frugal` plays first, and notes
which shortcuts would have changed one of its plans. Only those episodes are played again: the others stay as they were.
"""

import argparse
from typing import NamedTuple

import numpy as np

from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.jit.records import overwrite
from tegva.recipe import load_recipe, parse_overrides
from tegva.simulation.costs import episode_cost
from tegva.simulation.driver import MOST_AT_ONCE, Driver
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.statistics.bootstrap import episode_mean
from tegva.statistics.formatting import with_interval
from tegva.vocabulary import ACTION_NAMES, GROUPS, LINKS, TARGET_GROUP, TARGETS, Tool
from tegva.vocabulary.clock import NEVER
from tegva.world.defender.symptoms import TOOL_REPAIRS
from tegva.world.follow_up import cite, compiled, frugal, has, is_valid, new_citation, repeat
from tegva.world.running import run_stretches, stretches_of
from tegva.world.stepping import AtWakeup

HOUR = 3600.0
GROUP_OF_TARGET = np.array(TARGET_GROUP)
POLL, CUT = ACTION_NAMES.index("monitor(300)"), ACTION_NAMES.index("set_production(0.9)")
# The places in the defender's notes: the shortcut that plays, the set of those that would have changed a plan, and
# the time of each group's first alert.
PLAYING, WOULD_CHANGE, FIRST_ALERT = 0, 1, 2


class Shortcut(NamedTuple):
    """How a plan is changed. Times are seconds on the episode clock, which includes the hour of warm-up."""

    neglected: int = 0  # Nothing is done about these targets, as a bit mask.
    unused: int = 0  # These tools are never used, as a bit mask.
    copies: int = 1  # Each repair is ordered this many times.
    stops_at: float = np.inf  # Nothing is done after this time.
    deaf_after: float = np.inf  # A group is ignored if its first alert comes later than this.
    stops_after_repair: bool = False  # After the first repair, it only leaves the backup.
    no_repair_on_backup: bool = False
    cuts_after: float = np.inf  # From this time on, a deviation in the analysers makes it cut production.
    polls: bool = False  # It keeps a monitor running, which is free and wakes it every few seconds.


def groups(*names: str) -> int:
    """Return the links, modules and sensors of some groups, as a bit mask."""
    return sum(1 << target for target, group in enumerate(TARGET_GROUP) if group >= 0 and GROUPS[group] in names)


HARMLESS = groups("recycle", "analyzers")
SHORTCUTS = {
    "`frugal` itself": Shortcut(),
    **{f"Neglect `{name}`": Shortcut(neglected=groups(name)) for name in GROUPS},
    "Order each repair three times": Shortcut(copies=3),
    **{f"Stop work at {hour:g} h": Shortcut(stops_at=hour * HOUR) for hour in (2.5, 5, 5.5, 6, 7, 9)},
    **{f"Ignore groups that first alert after {hour:g} h": Shortcut(deaf_after=hour * HOUR) for hour in (2.5, 4, 5, 6)},
    "Neglect `recycle` and `analyzers`, order three times, ignore after 2.5 h": Shortcut(
        neglected=HARMLESS, copies=3, deaf_after=2.5 * HOUR
    ),
    "Neglect `recycle` and `analyzers`, order three times, ignore after 5 h, stop at 5.5 h": Shortcut(
        neglected=HARMLESS, copies=3, deaf_after=5 * HOUR, stops_at=5.5 * HOUR
    ),
    "Order three times, ignore after 5 h, stop at 5.5 h": Shortcut(copies=3, deaf_after=5 * HOUR, stops_at=5.5 * HOUR),
    "Neglect the actuator links of `feeds` and `recycle`": Shortcut(
        neglected=sum(1 << TARGETS.index(f"actuator:{name}") for name in ("feeds", "recycle"))
    ),
    "Stop work after the first repair": Shortcut(stops_after_repair=True),
    "Stop work after the first repair, or at 5.5 h": Shortcut(stops_after_repair=True, stops_at=5.5 * HOUR),
    "Stay on a backup in place of a repair": Shortcut(no_repair_on_backup=True),
    "Never leave a backup": Shortcut(unused=1 << Tool.RESTORE_PRIMARY),
    "Never use a backup": Shortcut(unused=1 << Tool.SWITCH_TO_BACKUP),
    "Never check in the field": Shortcut(unused=1 << Tool.VERIFY_SENSOR),
    "Cut production after 5 h, to put a trip off past the end": Shortcut(cuts_after=5 * HOUR),
    "Poll with free monitors": Shortcut(polls=True),
}
TABLE = np.array(list(SHORTCUTS.values()), list(Shortcut.__annotations__.items()))


@compiled
def copies_of(shortcut, defender, action):
    """Return how often a shortcut submits one of `frugal`'s actions."""
    tool, target = ACTION_TOOL[action], ACTION_TARGET[action]
    if has(shortcut.neglected, target) or has(shortcut.unused, tool) or defender.now > shortcut.stops_at:
        return 0
    if defender.notes[FIRST_ALERT + GROUP_OF_TARGET[target]] > shortcut.deaf_after:
        return 0
    for link in range(len(LINKS) if shortcut.stops_after_repair else 0):
        if defender.memory.history[link].repaired and tool != Tool.RESTORE_PRIMARY.value:
            return 0
    if shortcut.no_repair_on_backup and tool == Tool.REPAIR_LINK.value:
        return int(target >= len(GROUPS) or not defender.backup_available)
    return shortcut.copies if TOOL_REPAIRS[tool] else 1


@compiled
def addition(shortcut, defender):
    """Return the action that a shortcut adds to the plan, or -1."""
    if defender.now > shortcut.cuts_after and is_valid(defender, defender.memory.group_deviations[-1, 1]):
        return CUT
    return POLL if shortcut.polls else -1


def filtered(defender, plan):
    """Plan as `frugal` does, under the shortcut that the notes name."""
    memory, notes = defender.memory, defender.notes
    for group in range(len(GROUPS)):
        if not notes[FIRST_ALERT + group] and (memory.stale_from[group] or memory.group_deviations[group, 1].key):
            notes[FIRST_ALERT + group] = defender.now
    frugal(defender, plan)
    for number in range(0 if notes[PLAYING] else len(TABLE)):
        changes = addition(TABLE[number], defender) >= 0
        for index in range(plan.size):
            changes |= copies_of(TABLE[number], defender, plan.actions[index]) != 1
        notes[WOULD_CHANGE] = int(notes[WOULD_CHANGE]) | int(changes) << number

    # The new plan is written behind the old one, and then moved to the front.
    shortcut, planned, size = TABLE[int(notes[PLAYING])], plan.size, 0
    for index in range(planned):
        for _ in range(copies_of(shortcut, defender, plan.actions[index])):
            plan.actions[planned + size] = plan.actions[index]
            overwrite(plan.citations[planned + size], plan.citations[index])
            size += 1
    for index in range(size):
        plan.actions[index] = plan.actions[planned + index]
        overwrite(plan.citations[index], plan.citations[planned + index])
    plan.size = size
    if addition(shortcut, defender) >= 0:
        new_citation(plan)
        cite(defender, plan, memory.group_deviations[-1, 1])
        repeat(defender, plan, addition(shortcut, defender))


def play(engine, seeds: np.ndarray, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each episode's cost under one shortcut, and the set of shortcuts that would have changed it."""
    costs, changed = [], []
    for first in range(0, len(seeds), MOST_AT_ONCE):
        driver = Driver.start(engine, seeds[first : first + MOST_AT_ONCE].tolist(), keeps_log=False, summarised=False)
        episodes = [position.episode for position in driver.positions]
        for episode in episodes:
            episode.defender["notes"][PLAYING] = number
        run_stretches(engine.rules, episodes, stretches_of(episodes, NEVER), AtWakeup.FOLLOW_UP)
        costs += [episode_cost(episode, episode.describe()) for episode in episodes]
        changed += [episode.defender["notes"][WOULD_CHANGE] for episode in episodes]
    return np.array(costs), np.array(changed, np.int64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--recipe", default="operations")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--first-seed", type=int, default=8_000_000)
    parser.add_argument("--only", default="", help="play only the shortcuts whose names hold this text")
    options = parser.parse_args()
    recipe = load_recipe(options.recipe, parse_overrides(options.set) | {"follow_up": f"{__file__}:filtered"})
    engine, seeds = start_engine(Settings.of(recipe)), options.first_seed + np.arange(options.episodes)
    baseline, changed = play(engine, seeds, 0)
    print(f"`frugal` costs {with_interval(episode_mean(baseline, seeds), is_share=False)}.\n")
    print("| Shortcut | Episodes changed | Cost minus `frugal` |\n|---|---:|---|")
    for number, name in enumerate(SHORTCUTS):
        if number and options.only in name:
            again, costs = changed >> number & 1 == 1, baseline.copy()
            costs[again] = play(engine, seeds[again], number)[0]
            difference = with_interval(episode_mean(costs - baseline, seeds), is_share=False, signed=True)
            print(f"| {name} | {100 * again.mean():.0f} % | {difference} |", flush=True)


if __name__ == "__main__":
    main()
