"""`play --keep`: each finished episode's outcome, stored so that it is never played twice."""

import inspect
import json
import linecache
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

from tegva.errors import InputError
from tegva.recipe import Recipe, differences, load_recipe
from tegva.store.storage import Storage, checksum, open_storage
from tegva.work.folder import WorkFolder

SETTINGS_FILE, VERSION_FILE = "play.json", "version.txt"


@dataclass(frozen=True)
class Kept:
    """One policy's episodes. Workers write here too."""

    location: str
    folder: str

    def outcomes(self, seeds: list[int]) -> dict[int, Any]:
        storage, found = open_storage(self.location), {}
        for seed in seeds:
            if (data := storage.read_if_present(name := f"{self.folder}/{seed}.json")) is not None:
                found[seed] = _parsed(storage, name, data)
        return found

    def store(self, seed: int, outcome: Any) -> None:
        open_storage(self.location).write(f"{self.folder}/{seed}.json", json.dumps(outcome).encode())


def open_kept(location: str, recipe: Recipe, settings: dict[str, Any], versions: dict[str, str]) -> dict[str, Kept]:
    """By policy. Episodes of another world, or of another version of a policy, are refused and left as they are."""
    storage = open_storage(location)
    if (data := storage.read_if_present(SETTINGS_FILE)) is None:
        if found := WorkFolder(storage, SETTINGS_FILE, "played episodes").first_file():
            raise InputError(f"{storage} holds other files, such as {found}. Give --keep a new or empty folder.")
        storage.write(SETTINGS_FILE, json.dumps(settings | {"recipe": recipe.model_dump(mode="json")}).encode())
    else:
        stored = _parsed(storage, SETTINGS_FILE, data)
        changes = [
            f"{key}: {stored.get(key)} -> {value}" for key, value in settings.items() if stored.get(key) != value
        ]
        if changes := changes + differences(load_recipe(stored["recipe"]), recipe, seed_range=False):
            raise InputError(
                f"{storage} holds episodes with other settings (stored -> asked for):\n  " + "\n  ".join(changes) + "\n"
                "Give the options of the first command again, or another folder to --keep."
            )
    kept = {name: Kept(location, _folder_of(name)) for name in versions}
    for name, version in versions.items():
        file = f"{kept[name].folder}/{VERSION_FILE}"
        if storage.read_if_present(file) not in (None, version.encode()) and len(storage.sizes(kept[name].folder)) > 1:
            raise InputError(
                f"{name} has changed since it played the episodes in {storage}. To play them all again, give another "
                f"folder to --keep. If the change would not alter its answers, delete {storage}/{file} and go on."
            )
        storage.write(file, version.encode())
    return kept


def version_of(function: Callable[..., Any]) -> str:
    """Changes with the files that define it and what it wraps. What those read or import is beyond telling."""
    return checksum("".join(_sources(function, set())).encode())


def _sources(function: Any, seen: set[int]) -> Iterator[str]:
    if id(function) in seen or not callable(function):
        return
    seen.add(id(function))
    parts = [getattr(function, name, None) for name in ("__wrapped__", "__func__", "func")]
    if inspect.isfunction(function):
        yield from linecache.updatecache(function.__code__.co_filename)
        parts += inspect.getclosurevars(function).nonlocals.values()
    else:
        parts += filter(inspect.isfunction, vars(type(function)).values())
    if isinstance(function, partial):
        yield repr([each for each in (*function.args, *function.keywords.values()) if isinstance(each, str | Real)])
    for part in parts:
        yield from _sources(part, seen)


def _folder_of(name: str) -> str:
    """Safe on any file system, and different for names that differ only in case or punctuation."""
    letters = "".join(each if each.isascii() and each.isalnum() else "_" for each in name[-40:])
    return f"{letters}-{checksum(name.encode())[:8]}"


def _parsed(storage: Storage, name: str, data: bytes) -> Any:
    try:
        return json.loads(data)
    except ValueError:
        raise InputError(f"{name} in {storage} is damaged. Delete it and run the command again.") from None
