"""Plays a build's episodes and rollouts again, one at a time and with their trajectories."""

import os
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from tegva.clock import seconds, steps_covering
from tegva.dataset.labels import rollout_cost
from tegva.dataset.reader import Dataset
from tegva.dataset.schema import COST_QUANTITIES, SAMPLED_WORLD, rollout_dtype
from tegva.errors import InputError
from tegva.kernel import Kernel, load_kernel
from tegva.labelling import RESULTS_VERSION, follow_up_source, warm_up
from tegva.labelling.simulation import prepare
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.twin import TwinnedEpisode, inherit_memory
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.fields import split_follow_up
from tegva.recipe.model import Costs
from tegva.statistics.pool import build_of
from tegva.store.manifest import Plan, read_plan
from tegva.store.storage import checksum
from tegva.vocabulary import ACTIONS, Tool, Wake
from tegva.world.desk import Phase
from tegva.world.engine import Engine
from tegva.world.episode import Episode

File = str | os.PathLike[str]


def start_engine(recipe: Recipe, kernel: Kernel | File | None = None, source: str | None = None) -> Engine:
    warm_up(lambda text: print(text, file=sys.stderr, flush=True))
    return prepare(recipe, kernel if kernel is None or isinstance(kernel, Kernel) else load_kernel(kernel), source)


def without_own_follow_up(recipe: Recipe) -> Recipe:
    """A follow-up file is code, and a build may come from anyone. It acts in rollouts only."""
    return load_recipe(recipe, {"follow_up": "act_first"}) if split_follow_up(recipe.follow_up) else recipe


def engine_of(data: Dataset, kernel: File | None, follow_up: File | None = None, *, rollouts: bool = False) -> Engine:
    """The world that made a build. Its follow-up file runs only if `rollouts` need it and the user names it."""
    build = build_of(data, "a replay")
    plan, recipe = read_plan(build.storage) or build.manifest.plan, build.built_recipe
    if plan.results_version != RESULTS_VERSION:
        raise InputError(
            f"{data.path} has results version {plan.results_version} and this tegva has {RESULTS_VERSION}, so a replay "
            "would differ. Use the release that built it, or build it again."
        )
    if follow_up is not None and not plan.follow_up_sha256:
        raise InputError(f"This build's follow-up is {recipe.follow_up}, not a file. Leave out --follow-up.")
    if rollouts and plan.follow_up_sha256:
        return start_engine(recipe, _kernel_of(plan, kernel), _own_source(plan, recipe, follow_up))
    return start_engine(without_own_follow_up(recipe), _kernel_of(plan, kernel))


def _kernel_of(plan: Plan, path: File | None) -> File | None:
    if path is None and plan.kernel_sha256 and not (plan.kernel_path and Path(plan.kernel_path).exists()):
        raise InputError("This build uses the kernel. Add --kernel PATH; `tegva kernel fetch` prints one.")
    return path or plan.kernel_path


def _own_source(plan: Plan, recipe: Recipe, path: File | None) -> str:
    built_with, _, function = recipe.follow_up.rpartition(":")
    if path is None:
        raise InputError(
            f"This build's rollouts ran the follow-up policy in {Path(built_with).name}. To run that code again, "
            "name the file with --follow-up FILE.py."
        )
    file = (split_follow_up(os.fspath(path)) or (os.fspath(path),))[0]
    source = follow_up_source(load_recipe(recipe, {"follow_up": f"{file}:{function}"})) or ""
    if checksum(source.encode()) != plan.follow_up_sha256:
        raise InputError(f"{file} differs from the {Path(built_with).name} that made this build. Name that version.")
    return source


def silence_after(episode: Episode, action: int) -> int:
    """The first step at which a defender who has just submitted this action listens again, and is woken."""
    tool, _, wait = ACTIONS[action]
    if tool != Tool.MONITOR:
        return episode.step
    desk, step = episode.desk, episode.step + steps_covering(wait)
    entry = episode.state.agenda[desk["agenda_size"]]  # submitting left room for several
    entry["phase"], entry["wake_reason"], entry["submission"] = Phase.WAKE, Wake.REMINDER, 0
    entry["step"], entry["due"] = step, seconds(episode.step, wait)
    desk["agenda_size"] += 1
    desk["next_event"] = min(desk["next_event"], step)
    return step


def cost_function(costs: Costs) -> Callable[[np.void, int], float]:
    """From a row of the wake-ups table and a trip code to the cost so far. It is quick, being a weighted sum."""
    names = [name for name, _ in COST_QUANTITIES]
    units = np.zeros(len(names), rollout_dtype(1))
    for row, name in enumerate(names):
        units[name][row] = 1
    weights = list(zip(names, rollout_cost(units, costs).tolist(), strict=True))

    def cost(row: np.void, trip_code: int) -> float:
        return sum((weight * float(row[name]) for name, weight in weights), costs.trip * (trip_code > 0))

    return cost


def replay_rollout(pair: TwinnedEpisode, point: DecisionPoint, world: int, action: int, replicate: int) -> Episode:
    """One rollout from a pair that stands at its decision point, run to its end. The pair does not move."""
    twin = pair.caught_up_twin()
    episode = (pair.episode if world == SAMPLED_WORLD or twin is None else twin).copy()
    if world != SAMPLED_WORLD:
        inherit_memory(episode.defender, pair.episode, episode)
    episode.reseed(point.wakeup, replicate)
    episode.try_action(action, point.snapshots[world].citation)
    silent_until, follow_up = silence_after(episode, action), int(episode.engine.rules["follow_up"][0])
    while episode.next_wakeup(point.end_step):
        if episode.step >= silent_until:
            for proposal in episode.plan(follow_up):
                episode.submit(*proposal)
    return episode
