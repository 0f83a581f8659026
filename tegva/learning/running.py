"""`tegva.learn`: label episodes under the present policy, fit rules, try them on other episodes, and repeat."""

import io
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tegva.kernel import Kernel
from tegva.learning.fitting import clear_departures
from tegva.learning.policy import MOST_ROUNDS, MOST_RULES, POLICY_FILE, LearnedPolicy
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.effects import LABELLING_KEYS
from tegva.recipe.loading import RecipeSource, refuse_unused
from tegva.simulation.moves import whole_number
from tegva.simulation.settings import File, Settings
from tegva.simulation.trials import FACT_NAMES, episode_costs, trials
from tegva.statistics.bootstrap import episode_mean
from tegva.statistics.formatting import fixed, with_interval
from tegva.store.storage import Storage, checksum
from tegva.store.versions import RESULTS_VERSION
from tegva.vocabulary.clock import CHECKPOINT_SECONDS
from tegva.work.folder import WorkFolder
from tegva.work.progress import Progress, counted
from tegva.work.runners import Runner, check_workers, open_runner

SETTINGS_FILE = "learning.json"
FIRST_SEED = 2**40 + 2**39  # beyond the seeds of any build, and beyond those that `play` uses by default
PIECE_EPISODES = 50  # in one task, and in one stored result
REPLICATES = 2  # more episodes teach a rule more than more replicates do
LONGEST_HORIZON = 172_800  # seconds: the most that a recipe allows
ROUNDS = 2
EPISODES = 4000
EPISODES_WITH_ATTACKS = 2000


class SeedBlocks(NamedTuple):
    """Consecutive blocks of seeds. Block 0 is for trying policies, and round n labels block n."""

    episodes: int  # in each block
    first_seed: int

    def block(self, number: int) -> range:
        start = self.first_seed + number * self.episodes
        return range(start, start + self.episodes)


@dataclass(frozen=True)
class _Simulator:
    """Simulates episodes under a policy, in pieces that are stored in the work folder and not simulated twice."""

    settings: Settings
    folder: WorkFolder
    runner: Runner
    progress: Progress

    def costs(self, title: str, policy: LearnedPolicy, seeds: range) -> np.ndarray:
        return self._rows(title, "costs", episode_costs, policy, seeds)

    def trials(self, title: str, policy: LearnedPolicy, seeds: range) -> np.ndarray:
        return self._rows(title, "trials", trials, policy, seeds)

    def _rows(
        self, title: str, kind: str, simulate: Callable[..., np.ndarray], policy: LearnedPolicy, seeds: range
    ) -> np.ndarray:
        identity = [RESULTS_VERSION, FACT_NAMES, policy.playbook, checksum(policy.departures)]
        results = self.folder.results(kind, identity)
        pieces = [seeds[start : start + PIECE_EPISODES] for start in range(0, len(seeds), PIECE_EPISODES)]
        names = {piece: f"{piece[0]}-{piece[-1]}" for piece in pieces}
        stored = results.load_all(names.values())
        missing = [piece for piece in pieces if names[piece] not in stored]
        task = partial(simulate, replace(self.settings, departures=policy.departures))
        with self.progress.stage(title, sum(map(len, missing)), "episode") as advance:
            for piece, rows in self.runner.completed(task, missing):
                buffer = io.BytesIO()
                np.save(buffer, rows)
                stored[names[piece]] = buffer.getvalue()
                results.store(names[piece], stored[names[piece]])
                advance(len(piece))
        return np.concatenate([np.load(io.BytesIO(stored.pop(names[piece]))) for piece in pieces])


def learn(
    dest: str | os.PathLike[str],
    recipe: RecipeSource = "stress",
    *,
    overrides: Mapping[str, Any] | None = None,
    rounds: int = ROUNDS,
    episodes: int | None = None,
    first_seed: int = FIRST_SEED,
    kernel: Kernel | File | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> LearnedPolicy:
    """Learn where to depart from the `frugal` playbook. Return the policy, which is also stored as dest/policy.json.

    Called again with the same settings, it resumes, or adds rounds.

    dest: a new or empty folder, an s3:// address, or the folder of an earlier call.
    recipe, overrides: the world to learn in. `overrides` maps dotted recipe keys to values.
    rounds: how often to label, fit and try.
    episodes: how many are labelled in each round. By default 4,000, or 2,000 if the recipe has attacks.
    first_seed: the first of the seeds that are used.
    kernel: the path of the authors' temexd_mod.c, to use in place of the built-in process model.
    workers: how many processes simulate. By default, one for each core. The policy does not depend on it.
    ray: "local", "auto" or HOST:PORT, to simulate on Ray.
    progress: report progress on stderr.
    """
    world = load_recipe(recipe, overrides)
    if episodes is None:
        episodes = EPISODES_WITH_ATTACKS if world.has_attacks else EPISODES
    seeds = SeedBlocks(
        whole_number("number of episodes", episodes, 1, 10**6), whole_number("first seed", first_seed, 0, 2**41)
    )
    rounds = whole_number("number of rounds", rounds, 1, MOST_ROUNDS)
    check_workers(workers, ray)
    labelling = _labelling_overrides(world)
    refuse_unused(overrides, "learn", (*labelling, *LABELLING_KEYS))
    folder = WorkFolder(dest, SETTINGS_FILE, "the work of `tegva learn`")
    settings = Settings.of(folder.recipe_to_go_on(load_recipe(world, labelling), overrides), kernel)
    report = Progress(progress)
    with open_runner(workers, ray) as runner:
        folder.begin(seeds._asdict() | {"kernel": settings.kernel and settings.kernel.sha256}, settings.recipe)
        return _improve(_Simulator(settings, folder, runner, report.on(runner)), seeds, rounds)


def _labelling_overrides(world: Recipe) -> dict[str, Any]:
    """Return the recipe values that `learn` sets itself. Its rollouts run to the end of the episode."""
    playbook = LearnedPolicy().playbook
    longest_episode = world.incidents.duration + world.incidents.onset[1]
    return {
        "follow_up": playbook,
        "behaviour": playbook,
        "replicates": REPLICATES,
        "labels.precision": "none",
        "horizon": min(math.ceil(longest_episode / CHECKPOINT_SECONDS) * CHECKPOINT_SECONDS, LONGEST_HORIZON),
        "decisions.whole_episode": False,
        "decisions.follow_up_candidates": False,
        "decisions.per_episode": 1,
        "decisions.before_onset": 0,
    }


def _improve(simulator: _Simulator, seeds: SeedBlocks, rounds: int) -> LearnedPolicy:
    """Run the rounds. A round's rules are kept only if they lower the mean cost on the episodes of block 0."""
    storage, say = simulator.folder.storage, simulator.progress.say
    policy, trial_seeds = LearnedPolicy(), seeds.block(0)
    stored_round = _round_of_stored_policy(storage, seeds)
    costs = first_costs = simulator.costs(f"Playing {policy.playbook}", policy, trial_seeds)
    labels = []  # from every round since the policy last changed
    for number in range(1, rounds + 1):
        labels.append(simulator.trials(f"Round {number}: labelling", policy, seeds.block(number)))
        found = clear_departures(np.concatenate(labels), simulator.settings.recipe.costs.trip)
        room = MOST_RULES - sum(map(len, policy.rounds))
        rules = tuple(sorted(found, key=lambda rule: -rule.gain)[:room])
        seen = (trial_seeds.start, seeds.block(number).stop)
        tried = LearnedPolicy(rounds=(*policy.rounds, rules), seeds=seen)
        new_costs = simulator.costs(f"Round {number}: playing", tried, trial_seeds) if rules else costs
        change = with_interval(episode_mean(new_costs - costs, trial_seeds), is_share=False, signed=True)
        improves = new_costs.mean() < costs.mean()
        say(f"Round {number}: {counted(len(rules), 'rule')}, cost {change}; {'kept' if improves else 'not kept'}.")
        if improves:
            policy, costs, labels = tried, new_costs, []
        else:
            policy = LearnedPolicy(rounds=policy.rounds, seeds=seen)
        if number >= stored_round:
            storage.write(POLICY_FILE, policy.model_dump_json(indent=1).encode() + b"\n")
    if rounds < stored_round:
        say(f"{POLICY_FILE} stays that of round {stored_round}. Delete it and run this again for round {rounds}'s.")
    before, after = fixed(first_costs.mean()), fixed(costs.mean())
    say(f"On the episodes that chose the rounds, the cost went from {before} to {after}.")
    return policy


def _round_of_stored_policy(storage: Storage, seeds: SeedBlocks) -> int:
    """Return the round after which the stored policy was written, or 0 if there is no readable policy of this work."""
    try:
        seen = LearnedPolicy.model_validate_json(storage.read_if_present(POLICY_FILE) or b"").seeds
    except ValueError:
        return 0
    rounds = {(seeds.first_seed, seeds.block(number).stop): number for number in range(1, MOST_ROUNDS + 1)}
    return rounds.get(seen, 0)
