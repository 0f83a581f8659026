"""Turn what the user asked for, and what OUT already holds, into the plan. Every refusal comes before any write."""

import dataclasses
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tegva.errors import InputError, TegvaError
from tegva.pipeline.superseding import set_aside
from tegva.recipe import Recipe, changed_settings, differences, load_recipe
from tegva.recipe.loading import BEFORE_THEIR_KEYS, RecipeSource, load_as_before
from tegva.simulation.settings import Settings, behaviour_source, follow_up_source
from tegva.store import parts, versions
from tegva.store.manifest import PLAN, Plan, read_manifest, read_plan
from tegva.store.storage import Storage, StorageError, checksum

PART_SIZE = 8  # episodes: a second or two of work, so that little is lost to a kill and no worker idles at the end
PART_CHECKPOINTS = 40_000  # (decision, replicate, checkpoint) triples in a part, at most: bounds time and memory
# What a file manager drops into any folder that it shows.
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".keep"}


@dataclass(frozen=True)
class Request:
    """What to build. `plan.canary` is empty until a worker has computed it for a new build."""

    plan: Plan
    recipe: Recipe
    stored: Plan | None
    follow_up_source: str | None
    behaviour_source: str | None = None

    @property
    def runs_users_code(self) -> bool:
        return any(self.plan.code_hashes.values())

    def settings(self) -> Settings:
        versions.require_current_rules(self.plan, "This build")
        kernel = None
        if self.plan.kernel_sha256:
            from tegva.kernel import load_kernel

            if self.plan.kernel_path is None or not Path(self.plan.kernel_path).exists():
                raise InputError("This build uses the kernel, which is no longer where it was. Add --kernel PATH.")
            kernel = load_kernel(self.plan.kernel_path)
        return Settings(self.recipe, kernel, self.follow_up_source, self.behaviour_source)


def resolve(
    storage: Storage, source: RecipeSource | None, overrides: Mapping[str, Any], kernel: str | os.PathLike[str] | None
) -> Request:
    """Whatever is omitted comes from the stored plan, if there is one."""
    found = first_file(storage)  # before the plan is read, since another build may be creating it
    stored = stored_plan(storage)
    recipe, source_digest = _resolve_recipe(stored, source, overrides)
    kernel_sha256, kernel_path = _resolve_kernel(stored, kernel)
    sources = follow_up_source(recipe), behaviour_source(recipe)
    follow_up_sha256, behaviour_sha256 = (None if text is None else checksum(text.encode()) for text in sources)

    def digest(version: int, recipe: Recipe) -> str:
        added = [behaviour_sha256] if behaviour_sha256 else []
        return _digest([version, kernel_sha256, follow_up_sha256, _digested_settings(recipe), *added])

    # A stored build keeps its results version and its numerics. If its plan is lost, its parts' digest tells which.
    version = min(stored.results_version, versions.RESULTS_VERSION) if stored else versions.RESULTS_VERSION
    if header := _first_header(storage) if stored is None and found is not None else None:
        readings = (recipe, load_as_before("natural" if source is None else source, overrides))
        by_digest = {digest(*pair): pair for pair in product(range(1, version + 1), readings)}
        version, recipe = by_digest.get(header.settings_digest, (version, recipe))
    plan = Plan(
        recipe=recipe.model_dump(mode="json"),
        results_version=version,
        kernel_sha256=kernel_sha256,
        follow_up_sha256=follow_up_sha256,
        settings_digest=digest(version, recipe),
        canary="",
        part_size=_part_size(recipe),
        kernel_path=kernel_path,
        source_digest=source_digest,
        behaviour_sha256=behaviour_sha256,
    )
    if stored is not None:
        plan = _continuing(storage, stored, plan)
    elif found is not None:
        _adopt_parts(storage, plan, header, found)
    return Request(plan, load_recipe(plan.recipe), stored, *sources)


def stored_plan(storage: Storage) -> Plan | None:
    """The manifest's copy stands in for a lost or damaged plan."""
    if plan := read_plan(storage):
        return plan
    manifest = read_manifest(storage)
    return manifest.plan if manifest else None


def commit(storage: Storage, plan: Plan, seen: Plan | None) -> Plan:
    """Store the plan unless it is there. Another build may have stored its own since `resolve` found `seen`."""
    try:
        if storage.read_if_present(PLAN) is None and storage.create(PLAN, plan.to_bytes()):
            return plan
    except StorageError as error:
        raise InputError(f"{error} A build needs a place that you can write to.") from None
    stored = read_plan(storage)
    if stored is not None:
        plan = _continuing(storage, stored, plan, revisable=stored == seen)
        if plan.settings_digest != stored.settings_digest:
            set_aside(storage, stored, plan)
    if stored is None or stored.to_bytes() != plan.to_bytes():
        storage.write(PLAN, plan.to_bytes())
    return plan


def confirm(storage: Storage, plan: Plan) -> None:
    if read_plan(storage) != plan:
        raise TegvaError(f"The plan in {storage} changed while this build ran; another build may have grown it.")


def first_file(storage: Storage) -> str | None:
    try:
        return next((name for name, _ in storage.walk() if name.rpartition("/")[2] not in LITTER), None)
    except StorageError as error:
        raise InputError(str(error)) from None


def _resolve_recipe(
    stored: Plan | None, source: RecipeSource | None, overrides: Mapping[str, Any]
) -> tuple[Recipe, str | None]:
    if stored is not None and source is None:
        return load_recipe(stored.recipe, overrides), stored.source_digest
    source = "natural" if source is None else source
    load = load_as_before if stored is not None and stored.recipe["numerics"] == "euler" else load_recipe
    recipe = load(source, overrides)
    try:
        bare = load_recipe(source)
    except InputError:  # valid only with its overrides
        return recipe, None
    named = {"numerics": bare.numerics} if load_as_before(source).numerics == bare.numerics else {}
    digest = _digest([bare.episodes, bare.first_seed, changed_settings(bare) | named])
    if stored is not None and digest == stored.source_digest:  # the same recipe as before, so its overrides stand
        kept = load_recipe(stored.recipe, overrides)
        # With no difference, the new one is better: it knows where a follow-up's file is now.
        recipe = kept if differences(kept, recipe) else recipe
    return recipe, digest


def _resolve_kernel(stored: Plan | None, path: str | os.PathLike[str] | None) -> tuple[str | None, str | None]:
    if path is None:
        return (stored.kernel_sha256, stored.kernel_path) if stored else (None, None)
    from tegva.kernel import load_kernel

    return load_kernel(path).sha256, str(Path(path).expanduser().absolute())


def _digested_settings(recipe: Recipe) -> dict[str, Any]:
    """Parts made before `numerics` was a key keep their digest, so it is `euler` that goes unsaid."""
    settings = changed_settings(recipe) | {"numerics": recipe.numerics}
    return {key: value for key, value in settings.items() if (key, value) not in BEFORE_THEIR_KEYS.items()}


def _digest(values: object) -> str:
    return checksum(json.dumps(values, sort_keys=True).encode())


def _part_size(recipe: Recipe) -> int:
    per_episode = recipe.decisions.per_episode * recipe.replicates * recipe.checkpoints
    return max(1, min(PART_SIZE, PART_CHECKPOINTS // per_episode))


def _continuing(storage: Storage, stored: Plan, wanted: Plan, revisable: bool = True) -> Plan:
    """The stored plan, resized. An unfinished build may also shrink, or start again with a user's corrected file."""
    manifest = read_manifest(storage) if revisable else None
    settled = not revisable or (manifest is not None and manifest.plan == stored)
    fewest = len(stored.seeds) if settled else len(manifest.plan.seeds) if manifest else 1
    if corrected := not settled and stored.code_hashes != wanted.code_hashes:
        hashes: dict[str, Any] = wanted.code_hashes
        stored = dataclasses.replace(stored, **hashes, canary=wanted.canary)
    changes = differences(load_recipe(stored.recipe), load_recipe(wanted.recipe), seed_range=False)
    for name, old, new in [
        ("first_seed", stored.seeds.start, wanted.seeds.start),
        ("process model", stored.process_model, wanted.process_model),
        ("kernel's SHA-256", stored.kernel_sha256 or wanted.kernel_sha256, wanted.kernel_sha256),
        ("follow-up file's SHA-256", stored.follow_up_sha256, wanted.follow_up_sha256),
        ("behaviour file's SHA-256", stored.behaviour_sha256, wanted.behaviour_sha256),
        ("results version (it comes with the release of tegva)", stored.results_version, wanted.results_version),
        ("canary hash", stored.canary, wanted.canary or stored.canary),
    ]:
        if old != new:
            changes.append(f"{name}: {old} -> {new}")
    if len(wanted.seeds) < fewest:
        why = f"a build cannot shrink below what it has finished, so give --episodes {fewest} or more"
        changes.append(f"episodes: {fewest} -> {len(wanted.seeds)} ({why})")
    if changes:
        restore = " and restore the follow-up file" if stored.follow_up_sha256 != wanted.follow_up_sha256 else ""
        restore += " and restore the behaviour file" * (stored.behaviour_sha256 != wanted.behaviour_sha256)
        raise InputError(
            f"{storage} holds a build with other settings (stored -> asked for):\n  " + "\n  ".join(changes) + "\n"
            f"To go on with the stored build, leave those options out{restore}. "
            "For the new settings, name another folder."
        )
    if corrected:
        return wanted
    return dataclasses.replace(
        stored,
        recipe={**stored.recipe, "episodes": len(wanted.seeds)},
        kernel_path=wanted.kernel_path,
        source_digest=wanted.source_digest,
    )


def _stored_parts(storage: Storage) -> list[range]:
    return [seeds for name in storage.sizes(parts.FOLDER) if (seeds := parts.part_seeds(name))]


def _first_header(storage: Storage) -> parts.PartHeader | None:
    headers = (parts.part_header(storage.read(parts.part_name(seeds))) for seeds in _stored_parts(storage))
    return next(filter(None, headers), None)


def _adopt_parts(storage: Storage, plan: Plan, header: parts.PartHeader | None, some_file: str) -> None:
    """A folder with files but no plan is ours only if it holds parts that this very plan would make."""
    found = _stored_parts(storage)
    if header is None:
        raise InputError(
            f"{storage} holds other files, such as {some_file}, and no readable plan of a tegva build. "
            "Nothing was touched. Name a new or empty folder."
        )
    first, last = min(seeds[0] for seeds in found), max(seeds[-1] for seeds in found)
    aligned = all(seeds.start in plan.seeds[:: plan.part_size] for seeds in found)
    if header.settings_digest != plan.settings_digest or not aligned or last not in plan.seeds:
        raise InputError(
            f"{storage} has lost its {PLAN}, and its episodes (seeds {first} to {last}) were made with other settings "
            "or seeds. Give all the options of the first command again, or name another folder."
        )
