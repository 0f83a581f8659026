"""The resumable work folder of `build`, `sweep`, `learn` and `play --keep`, on disk or on S3.

A folder holds a plan, which records the settings of the work, and results, which carry checksums. A command goes on
in a folder only if it asks for the settings of the plan. Every refusal comes before any write.
"""

import json
import os
from collections.abc import Container, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NoReturn, Self

from tegva.errors import InputError
from tegva.recipe import Recipe, differences, identifying_settings, load_recipe
from tegva.recipe.loading import continuing
from tegva.store.sealed import seal, unseal
from tegva.store.storage import Storage, StorageError, checksum, open_storage
from tegva.work.runners import Runner

RESULTS_FOLDER = "results"
PLAN_FILES = ("plan.json", "sweep.json", "learning.json", "play.json")  # one for each command
# File managers and version control drop these into any folder, so a folder that holds only these counts as empty.
IGNORED_FILES = {".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".keep"}


@dataclass(frozen=True)
class StoredResults:
    """The results that one piece of code gave under one set of settings, each a file with its own checksum.

    The checksum covers the file's path too, so a result that was moved or renamed counts as damaged.
    """

    storage: Storage
    folder: str

    def store(self, name: str | int, data: bytes) -> None:
        """Store a result whole, in place of any earlier one of that name."""
        self.storage.write(f"{self.folder}/{name}", self._checksum_line(name, data) + data)

    def load(self, name: str | int) -> bytes | None:
        """Return a result, or None if it is missing or damaged and must be made again."""
        line, end_of_line, data = (self.storage.read_if_present(f"{self.folder}/{name}") or b"").partition(b"\n")
        return data if line + end_of_line == self._checksum_line(name, data) else None

    def load_all(self, names: Iterable[Any]) -> dict[Any, bytes]:
        """Return those of the named results that are stored and intact, by name."""
        files = self.storage.sizes(self.folder)
        present = [name for name in names if f"{self.folder}/{name}" in files]
        with ThreadPoolExecutor() as threads:
            loaded = zip(present, threads.map(self.load, present), strict=True)
            return {name: data for name, data in loaded if data is not None}

    def for_workers(self, runner: Runner) -> Self:
        """Return the same results in a form that the runner's workers can store to."""
        return replace(self, storage=runner.share(self.storage))

    def _checksum_line(self, name: str | int, data: bytes) -> bytes:
        return checksum(f"{self.folder}/{name}\n".encode() + data).encode() + b"\n"


class WorkFolder:
    """A folder or s3:// prefix in which a command keeps its work, so that it can go on after an interruption.

    location: where the folder is. Nothing is created until the plan is stored.
    plan_file: the name of the plan, such as "learning.json".
    work: what the folder holds, for messages, such as "a build".
    own_names: files and subfolders that count as this command's even when the plan is lost.
    """

    def __init__(
        self, location: str | os.PathLike[str] | Storage, plan_file: str, work: str, own_names: Iterable[str] = ()
    ) -> None:
        self.storage = open_storage(location)
        self.plan_file = plan_file
        self.work = work
        self._own_names = tuple(own_names)
        self._settings: object = None  # what `begin` was given

    def recipe_to_go_on(self, recipe: Recipe, overrides: Mapping[str, Any] | None) -> Recipe:
        """Return the recipe to give to `begin`. It has the defaults from when the folder's work was begun."""
        return continuing(recipe, (self.read_plan(required=["recipe"]) or {}).get("recipe"), overrides)

    def begin(self, settings: Mapping[str, Any], recipe: Recipe) -> None:
        """Store the plan in a new folder, or check that the stored plan has these settings and this recipe.

        `settings` maps names to JSON values. The recipe's range of seeds is not compared.
        """
        settings = json.loads(json.dumps(dict(settings)))
        stored = self.read_plan(required=["recipe"])
        if stored is None and not self.create_plan(seal(settings | {"recipe": recipe.model_dump(mode="json")})):
            stored = self.read_plan(required=["recipe"])  # another command has just stored its own
        if stored is not None:
            changes = changed_values({name: (stored.get(name), value) for name, value in settings.items()})
            changes += differences(load_recipe(stored["recipe"]), recipe, seed_range=False)
            if changes:
                self.refuse(changes, "To go on with it, give the options of the first command again.")
        self._settings = [settings, recipe.numerics, identifying_settings(recipe)]
        self.tidy()

    def tidy(self) -> None:
        """Remove the temporary files that interrupted writes have left."""
        self.storage.tidy(RESULTS_FOLDER)

    def results(self, label: str, identity: object) -> StoredResults:
        """Return the stored results of one policy or other piece of code, under the settings given to `begin`.

        label: a name by which people can find the results' folder.
        identity: a JSON value that changes whenever the results would. Each identity has its own folder, so the
            results of another identity are neither used nor overwritten.
        """
        digest = checksum(json.dumps([self._settings, label, identity], sort_keys=True).encode())
        readable = "".join(letter if letter.isascii() and letter.isalnum() else "_" for letter in label[-40:])
        return StoredResults(self.storage, f"{RESULTS_FOLDER}/{readable}-{digest[:24]}")

    def read_plan(self, required: Iterable[str] = ()) -> dict[str, Any] | None:
        """Return the stored plan, or None for a new folder. Refuse a folder of other files, and a damaged plan."""
        data = self.storage.read_if_present(self.plan_file)
        if data is None:
            other_file = self.first_file(outside=self._own_names)
            data = self.storage.read_if_present(self.plan_file)  # another command may just have begun here
        if data is None:
            if other_file is not None and not self._has_lost_its_plan():
                self.refuse_other_files(other_file)
            return None
        plan = unseal(data, checksum_required=False)
        if plan is None or not plan.keys() >= set(required):
            raise InputError(
                f"{self.plan_file} in {self.storage} is damaged. Delete it and give all the options of the first "
                "command again; the finished work is kept."
            )
        return plan

    def _has_lost_its_plan(self) -> bool:
        """Return whether the folder holds a result with a right checksum, but the plan of no command."""
        if any(map(self.storage.holds, PLAN_FILES)):
            return False
        paths = (name.rpartition("/") for name, _ in self.storage.walk(RESULTS_FOLDER))
        return any(StoredResults(self.storage, folder).load(name) is not None for folder, _, name in paths)

    def create_plan(self, data: bytes) -> bool:
        """Store the plan unless the folder has one. Return whether it was stored."""
        try:
            return self.storage.read_if_present(self.plan_file) is None and self.storage.create(self.plan_file, data)
        except StorageError as error:
            raise InputError(f"{error} Name a place that you can write to.") from None

    def first_file(self, outside: Container[str] = ()) -> str | None:
        """Return the name of some file outside the files and subfolders named in `outside`, or None."""
        try:
            for name, _ in self.storage.walk():
                if name.partition("/")[0] not in outside and name.rpartition("/")[2] not in IGNORED_FILES:
                    return name
        except StorageError as error:
            raise InputError(str(error)) from None
        return None

    def refuse_other_files(self, example: str) -> NoReturn:
        """Refuse a folder that holds files but no plan."""
        raise InputError(
            f"{self.storage} holds other files, such as {example}, and no readable {self.plan_file} of {self.work}. "
            "Nothing was touched. Name a new or empty folder."
        )

    def refuse(self, changes: Iterable[str], advice: str) -> NoReturn:
        """Refuse settings that differ from the plan's. `advice` is a sentence on how to go on with the stored work."""
        listed = "".join(f"  {change}\n" for change in changes)
        raise InputError(
            f"{self.storage} holds {self.work} with other settings (stored -> asked for):\n{listed}"
            f"{advice}\nFor the new settings, name another folder."
        )


def changed_values(pairs: Mapping[str, tuple[object, object]]) -> list[str]:
    """Return a line such as `episodes: 100 -> 200` for each name whose stored and wanted values differ."""
    return [f"{name}: {stored} -> {wanted}" for name, (stored, wanted) in pairs.items() if stored != wanted]
