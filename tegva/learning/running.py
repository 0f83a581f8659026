"""`tegva.learn`: label under the present policy, fit, try the result on other episodes, and repeat."""

import io
import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed

from tegva.errors import InputError
from tegva.kernel import Kernel
from tegva.learning.fitting import clear_departures
from tegva.learning.policy import MOST_ROUNDS, MOST_RULES, POLICY_FILE, LearnedPolicy
from tegva.pipeline.planning import first_file
from tegva.recipe import differences, load_recipe
from tegva.recipe.loading import RecipeSource, refuse_unused
from tegva.simulation import warm_up
from tegva.simulation.moves import whole_number
from tegva.simulation.settings import File, Settings
from tegva.simulation.trials import episode_costs, trials
from tegva.statistics.bootstrap import episode_mean
from tegva.statistics.formatting import with_interval
from tegva.store.storage import Storage, open_storage
from tegva.store.versions import RESULTS_VERSION
from tegva.vocabulary.clock import CHECKPOINT_SECONDS
from tegva.work.progress import Progress, counted

PLAN_FILE = "learning.json"
FIRST_SEED = 2**40 + 2**39  # beyond the seeds of any build, and of `play` by default
PIECE = 50  # episodes in a stored piece of work
REPLICATES = 2  # more episodes teach a rule more than more replicates do
ROUNDS, EPISODES, EPISODES_WITH_ATTACKS = 2, 4000, 2000


class Sizes(NamedTuple):
    episodes: int
    first_seed: int

    def seeds(self, lot: int) -> range:
        """Lot 0 tries each round's result, and round n labels lot n."""
        return range(self.first_seed + lot * self.episodes, self.first_seed + (lot + 1) * self.episodes)


def learn(
    dest: str | os.PathLike[str],
    recipe: RecipeSource = "stress",
    *,
    overrides: Mapping[str, Any] | None = None,
    rounds: int = ROUNDS,
    episodes: int | None = None,
    first_seed: int = FIRST_SEED,
    kernel: Kernel | File | None = None,
    workers: int = 1,
    progress: bool = False,
) -> LearnedPolicy:
    """Improves on the `frugal` playbook, and writes the result to `dest`. Running it again resumes, or adds rounds."""
    world = load_recipe(recipe, overrides)
    episodes = (EPISODES_WITH_ATTACKS if world.has_attacks else EPISODES) if episodes is None else episodes
    sizes = Sizes(
        whole_number("number of episodes", episodes, 1, 10**6), whole_number("first seed", first_seed, 0, 2**41)
    )
    rounds, workers = (
        whole_number("number of rounds", rounds, 1, MOST_ROUNDS),
        whole_number("number of workers", workers, 1, 10**4),
    )
    policy, shown, storage = LearnedPolicy(), Progress(progress), open_storage(dest)
    to_the_end = (
        math.ceil((world.incidents.duration + world.incidents.onset[1]) / CHECKPOINT_SECONDS) * CHECKPOINT_SECONDS
    )
    labelling = {"follow_up": policy.playbook, "behaviour": policy.playbook, "replicates": REPLICATES}
    labelling |= {"horizon": min(to_the_end, 172_800), "decisions.per_episode": 1, "decisions.before_onset": 0}
    refuse_unused(overrides, "learn", labelling)
    settings = Settings.of(load_recipe(world, labelling), kernel)
    _begin(storage, settings, sizes)
    warm_up(shown.say)

    def kept(title: str, name: str, work: Callable[..., np.ndarray], under: LearnedPolicy, seeds: range) -> np.ndarray:
        own = replace(settings, departures=under.departures)
        pieces = {f"work/{name}-{start}.npy": seeds[start : start + PIECE] for start in range(0, len(seeds), PIECE)}
        missing = {file: piece for file, piece in pieces.items() if storage.read_if_present(file) is None}
        with shown.stage(title, sum(map(len, missing.values())), "episode") as advance:
            done = Parallel(workers, return_as="generator")(delayed(work)(own, piece) for piece in missing.values())
            for (file, piece), rows in zip(missing.items(), done, strict=True):
                np.save(buffer := io.BytesIO(), rows)
                storage.write(file, buffer.getvalue())
                advance(len(piece))
        return np.concatenate([np.load(io.BytesIO(storage.read(file))) for file in pieces])

    trying, last_stored = sizes.seeds(0), _stored_round(storage, sizes)
    costs = first_costs = kept(f"Playing {policy.playbook}", "costs-0", episode_costs, policy, trying)
    unused = []  # labels stay good for as long as the policy stays
    for number in range(1, rounds + 1):
        unused.append(kept(f"Round {number}: labelling", f"trials-{number}", trials, policy, sizes.seeds(number)))
        room = MOST_RULES - sum(map(len, policy.rounds))
        clear = clear_departures(np.concatenate(unused), world.costs.trip)
        rules = tuple(sorted(clear, key=lambda rule: -rule.gain)[:room])
        seen = (trying.start, sizes.seeds(number).stop)
        tried = LearnedPolicy(rounds=(*policy.rounds, rules), seeds=seen)
        new = kept(f"Round {number}: playing", f"costs-{number}", episode_costs, tried, trying) if rules else costs
        verdict = with_interval(episode_mean(new - costs, trying), is_share=False, signed=True)
        if improves := new.mean() < costs.mean():
            policy, costs, unused = tried, new, []
        else:
            policy = LearnedPolicy(rounds=policy.rounds, seeds=seen)
        shown.say(
            f"Round {number}: {counted(len(rules), 'rule')}, cost {verdict}; {'kept' if improves else 'not kept'}."
        )
        if number >= last_stored:
            storage.write(POLICY_FILE, policy.model_dump_json(indent=1).encode() + b"\n")
    if rounds < last_stored:
        shown.say(
            f"{POLICY_FILE} stays that of round {last_stored}. Delete it and run this again for round {rounds}'s."
        )
    shown.say(
        f"On the episodes that chose the rounds, the cost went from {first_costs.mean():.2f} to {costs.mean():.2f}."
    )
    return policy


def _stored_round(storage: Storage, sizes: Sizes) -> int:
    """That of the stored policy, or 0 if there is none that can be read."""
    try:
        first, end = LearnedPolicy.model_validate_json(storage.read_if_present(POLICY_FILE) or b"").seeds
    except ValueError:
        return 0
    return (end - first) // sizes.episodes - 1


def _begin(storage: Storage, settings: Settings, sizes: Sizes) -> None:
    """Stored work is used only under the settings that made it."""
    wanted = sizes._asdict() | {
        "kernel": settings.kernel and settings.kernel.sha256,
        "results_version": RESULTS_VERSION,
    }
    if (stored := storage.read_if_present(PLAN_FILE)) is None:
        if found := first_file(storage):
            raise InputError(f"{storage} holds other files, such as {found}. Name a new or empty folder.")
        plan = wanted | {"recipe": settings.recipe.model_dump(mode="json")}
        storage.write(PLAN_FILE, json.dumps(plan, indent=1).encode())
        return
    try:
        plan = json.loads(stored)
        changes = [f"{key}: {plan[key]} -> {value}" for key, value in wanted.items() if plan[key] != value]
        changes += differences(load_recipe(plan["recipe"]), settings.recipe, seed_range=False)
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{PLAN_FILE} in {storage} is damaged ({error!r}). Name another folder.") from None
    if changes:
        raise InputError(
            f"{storage} was learned with other settings (stored -> asked for):\n  " + "\n  ".join(changes) + "\n"
            "To go on, give the options of the first command again. For the new settings, name another folder."
        )
