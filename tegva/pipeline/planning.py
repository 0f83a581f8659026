"""The first phase of a build: make the plan from what the user asked for and what the folder already holds.

`resolve` refuses settings that differ from the stored plan's, and writes nothing. `commit` then stores the plan.
Whether today's simulator may add to a build of an earlier release is decided in `store/versions.py`.
"""

import dataclasses
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from itertools import product, starmap
from pathlib import Path
from typing import Any

from tegva.errors import InputError, TegvaError
from tegva.pipeline.superseding import set_aside
from tegva.recipe import Recipe, changed_settings, differences, identifying_settings, load_recipe
from tegva.recipe.loading import (
    BEFORE_THEIR_KEYS,
    RecipeSource,
    continuing,
    dropped_values,
    load_variant,
    require_effect,
)
from tegva.simulation.settings import Settings, behaviour_code, follow_up_code
from tegva.store import parts, versions
from tegva.store.manifest import PLAN, Plan, read_manifest, read_plan
from tegva.store.storage import Storage, checksum
from tegva.user_code.loading import UserCode
from tegva.work.folder import WorkFolder, changed_values

PART_SIZE = 8  # episodes: a second or two of work, so that little is lost to a kill and no worker idles at the end
PART_CHECKPOINTS = 40_000  # the most (decision, replicate, checkpoint) triples in a part, to bound time and memory


@dataclass(frozen=True)
class Request:
    """What to build."""

    location: str  # of the build, as the user gave it
    plan: Plan  # for a new build, its canary is empty until a worker has computed it
    recipe: Recipe
    stored: Plan | None  # the plan that the folder held when the request was made
    follow_up: UserCode | None  # the user's follow-up, if the recipe names a file
    behaviour: UserCode | None  # the user's behaviour, if the recipe names a file

    @property
    def runs_users_code(self) -> bool:
        return any(self.plan.code_hashes.values())

    def settings(self) -> Settings:
        """Return what the simulator needs for this build. Refuse if the build is outdated or its kernel has moved."""
        versions.require_current_rules(self.plan, self.location)
        kernel = None
        if self.plan.kernel_sha256:
            from tegva.kernel import load_kernel

            if self.plan.kernel_path is None or not Path(self.plan.kernel_path).exists():
                raise InputError("This build uses the kernel, which is no longer where it was. Add --kernel PATH.")
            kernel = load_kernel(self.plan.kernel_path)
        return Settings(self.recipe, kernel, self.follow_up, self.behaviour)


def resolve(
    storage: Storage, source: RecipeSource | None, overrides: Mapping[str, Any], kernel: str | os.PathLike[str] | None
) -> Request:
    """Work out what to build in `storage`. Whatever the user omitted comes from the stored plan, if there is one."""
    folder = _folder(storage)
    some_file = folder.first_file()  # before the plan is read, since another build may be creating it
    stored = stored_plan(storage)
    if stored is None:
        recipe, source_digest = resolve_recipe(source, overrides)
        versions.require_runnable(recipe)
    else:
        versions.require_known_version(stored, storage)
        # A stored recipe may hold a setting without effect. Any change to that recipe is refused below.
        recipe, source_digest = resolve_recipe(
            source, overrides, stored.recipe, stored.source_digest, load=load_variant
        )
        require_effect(recipe, dropped_values(recipe, overrides), [recipe])  # these would not show as a change
    kernel_sha256, kernel_path = _resolve_kernel(stored, kernel)
    codes = follow_up_code(recipe), behaviour_code(recipe)
    follow_up_sha256, behaviour_sha256 = (None if code is None else code.sha256 for code in codes)

    def plan_with(recipe: Recipe, results_version: int) -> Plan:
        digested = [results_version, kernel_sha256, follow_up_sha256, _digested_settings(recipe)]
        if behaviour_sha256:
            digested.append(behaviour_sha256)
        return Plan(
            recipe=recipe.model_dump(mode="json"),
            results_version=results_version,
            kernel_sha256=kernel_sha256,
            follow_up_sha256=follow_up_sha256,
            settings_digest=_digest(digested),
            canary="",
            part_size=_part_size(recipe),
            kernel_path=kernel_path,
            source_digest=source_digest,
            behaviour_sha256=behaviour_sha256,
        )

    if stored is not None:
        plan = _continued_plan(storage, stored, plan_with(recipe, stored.results_version))
    elif some_file is not None:
        recipes = recipe, continuing(recipe, {}, overrides)  # the parts may be from before the [labels] table
        plans = starmap(plan_with, product(recipes, range(1, versions.RESULTS_VERSION + 1)))
        plan = _plan_of_stored_parts(folder, plans, some_file)
    else:
        plan = plan_with(recipe, versions.RESULTS_VERSION)
    return Request(storage.location, plan, load_recipe(plan.recipe), stored, *codes)


def resolve_recipe(
    source: RecipeSource | None,
    overrides: Mapping[str, Any],
    stored_recipe: Mapping[str, Any] | None = None,
    stored_digest: str | None = None,
    *,
    load: Callable[[RecipeSource, Mapping[str, Any]], Recipe] = load_recipe,
) -> tuple[Recipe, str | None]:
    """Return the recipe to use, and a digest of `source` without its overrides, to store with it.

    If `source` is omitted, or is the one that the stored recipe came from, the earlier overrides still apply. So
    after `--recipe stress --episodes 40`, a plain `--recipe stress` means those 40 episodes.
    `load` reads a source with its overrides.
    """
    if source is None and stored_recipe is not None:
        return load(stored_recipe, overrides), stored_digest
    source = "natural" if source is None else source
    recipe = continuing(load(source, overrides), stored_recipe, overrides)
    try:
        bare = load_variant(source, None)
    except InputError:  # it is valid only with its overrides
        return recipe, None
    if recipe.has_attacks and dropped_values(source, {}):  # the digest would miss an edit to an attack tool
        return recipe, None
    digest = _digest([bare.episodes, bare.first_seed, changed_settings(bare)])
    # Some stored digests also cover the default numerics, if their source named it.
    with_numerics = _digest([bare.episodes, bare.first_seed, changed_settings(bare) | {"numerics": bare.numerics}])
    if stored_recipe is None or stored_digest not in (digest, with_numerics):
        return recipe, digest
    with_earlier_overrides = load(stored_recipe, overrides)
    # Where the two agree, the new one is better: it knows where a follow-up's file is now.
    return (with_earlier_overrides if differences(with_earlier_overrides, recipe) else recipe), stored_digest


def stored_plan(storage: Storage) -> Plan | None:
    """Return the folder's plan. If that is lost or damaged, return the manifest's copy of it."""
    if plan := read_plan(storage):
        return plan
    manifest = read_manifest(storage)
    return manifest.plan if manifest else None


def commit(storage: Storage, plan: Plan, seen: Plan | None) -> Plan:
    """Store the plan, and return it as stored. Another build may have stored its own since `resolve` found `seen`."""
    if _folder(storage).create_plan(plan.to_bytes()):
        return plan
    stored = read_plan(storage)
    if stored is not None:
        plan = _continued_plan(storage, stored, plan, may_revise=stored == seen)
        if plan.settings_digest != stored.settings_digest:
            set_aside(storage, stored, plan)
    if stored is None or stored.to_bytes() != plan.to_bytes():
        storage.write(PLAN, plan.to_bytes())
    return plan


def require_unchanged(storage: Storage, plan: Plan) -> None:
    """Stop this build if another has changed the stored plan."""
    if read_plan(storage) != plan:
        raise TegvaError(f"The plan in {storage} changed while this build ran; another build may have grown it.")


def _folder(storage: Storage) -> WorkFolder:
    return WorkFolder(storage, PLAN, "a build")


def _resolve_kernel(stored: Plan | None, path: str | os.PathLike[str] | None) -> tuple[str | None, str | None]:
    """Return the kernel's SHA-256 and its absolute path. Both are None for the built-in process model."""
    if path is None:
        return (stored.kernel_sha256, stored.kernel_path) if stored else (None, None)
    from tegva.kernel import load_kernel

    return load_kernel(path).sha256, str(Path(path).expanduser().absolute())


def _digested_settings(recipe: Recipe) -> dict[str, Any]:
    """Return the recipe values that the settings digest covers.

    These are the `identifying_settings`. `numerics` is left out when it is `euler`, not when it is the default,
    so that parts made before that key existed keep their digest.
    """
    settings = identifying_settings(recipe) | {"numerics": recipe.numerics}
    return {key: value for key, value in settings.items() if (key, value) not in BEFORE_THEIR_KEYS.items()}


def _digest(values: object) -> str:
    return checksum(json.dumps(values, sort_keys=True).encode())


def _part_size(recipe: Recipe) -> int:
    per_episode = recipe.episode_decisions * recipe.most_replicates * recipe.checkpoints
    return max(1, min(PART_SIZE, PART_CHECKPOINTS // per_episode))


def _continued_plan(storage: Storage, stored: Plan, wanted: Plan, may_revise: bool = True) -> Plan:
    """Return the stored plan with the wanted number of episodes. Refuse any other change.

    An unfinished build may also be revised: it may shrink, or start again with a corrected follow-up or behaviour file.
    """
    manifest = read_manifest(storage) if may_revise else None
    finished = manifest is not None and manifest.plan == stored
    if finished or not may_revise:
        fewest_episodes, restarts = len(stored.seeds), False
    else:
        fewest_episodes = len(manifest.plan.seeds) if manifest else 1
        restarts = stored.code_hashes != wanted.code_hashes
    if restarts:
        new_hashes: dict[str, Any] = wanted.code_hashes
        stored = dataclasses.replace(stored, **new_hashes, canary=wanted.canary)
    if changes := _plan_changes(stored, wanted, fewest_episodes):
        _folder(storage).refuse(changes, _advice_to_go_on(storage, stored, wanted))
    if restarts:
        return wanted
    return dataclasses.replace(
        stored,
        recipe={**stored.recipe, "episodes": len(wanted.seeds)},
        kernel_path=wanted.kernel_path,
        source_digest=wanted.source_digest,
        code_identity=wanted.code_identity,
    )


def _plan_changes(stored: Plan, wanted: Plan, fewest_episodes: int) -> list[str]:
    changes = differences(load_recipe(stored.recipe), load_recipe(wanted.recipe), seed_range=False)
    changes += changed_values(
        {
            "first_seed": (stored.seeds.start, wanted.seeds.start),
            "process model": (stored.process_model, wanted.process_model),
            "kernel's SHA-256": (stored.kernel_sha256 or wanted.kernel_sha256, wanted.kernel_sha256),
            "follow-up file's SHA-256": (stored.follow_up_sha256, wanted.follow_up_sha256),
            "behaviour file's SHA-256": (stored.behaviour_sha256, wanted.behaviour_sha256),
            "results version (it comes with the release of tegva)": (stored.results_version, wanted.results_version),
            "canary hash": (stored.canary, wanted.canary or stored.canary),
        }
    )
    if len(wanted.seeds) < fewest_episodes:
        why = f"a build cannot shrink below what it has finished, so give --episodes {fewest_episodes} or more"
        changes.append(f"episodes: {fewest_episodes} -> {len(wanted.seeds)} ({why})")
    return changes


def _advice_to_go_on(storage: Storage, stored: Plan, wanted: Plan) -> str:
    if rules := versions.outdated_rules(stored):
        return (
            f"It was made with {rules}, so nothing can be simulated for it. To make it anew from the same recipe, "
            f"run:\n  {versions.rebuild_command(stored, storage)}"
        )
    steps = ["leave those options out"]
    if stored.follow_up_sha256 != wanted.follow_up_sha256:
        steps.append("restore the follow-up file")
    if stored.behaviour_sha256 != wanted.behaviour_sha256:
        steps.append("restore the behaviour file")
    return f"To go on with the stored build, {' and '.join(steps)}."


def _plan_of_stored_parts(folder: WorkFolder, plans: Iterable[Plan], some_file: str) -> Plan:
    """Return the plan for a folder that has files but no plan, if its parts were made with the wanted settings.

    `plans` holds the wanted plan as each release would have made it. The parts' settings digest tells which is theirs.
    """
    storage = folder.storage
    found = parts.stored_parts(storage)
    headers = (parts.part_header(storage.read(parts.part_name(seeds))) for seeds in found)
    if (header := next(filter(None, headers), None)) is None:
        folder.refuse_other_files(some_file)
    first, last = min(seeds[0] for seeds in found), max(seeds[-1] for seeds in found)
    for plan in plans:
        aligned = all(seeds.start in plan.seeds[:: plan.part_size] for seeds in found)
        if header.settings_digest == plan.settings_digest and aligned and last in plan.seeds:
            return plan
    raise InputError(
        f"{storage} has lost its {PLAN}, and its episodes (seeds {first} to {last}) were made with other settings "
        "or seeds. Give all the options of the first command again, or name another folder."
    )
