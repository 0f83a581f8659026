"""When an unfinished build's follow-up or behaviour file is corrected, move aside what the old file made."""

import dataclasses

from tegva.store.manifest import FOLDERS, MANIFEST, PLAN, Plan, read_manifest
from tegva.store.storage import Storage
from tegva.work.progress import Progress


def set_aside(storage: Storage, old: Plan, new: Plan) -> None:
    """Move the files of the `old` plan into superseded/, where they form a build of their own.

    That build is finished if this one was finished before it began to grow.
    """
    names = [name for folder in FOLDERS for name in storage.sizes(folder)]
    if not names:
        return
    folder = f"superseded/{old.settings_digest[:12]}"
    changed = "behaviour" if old.follow_up_sha256 == new.follow_up_sha256 else "follow-up"
    Progress().say(
        f"The {changed} file has changed, so every episode is simulated again. "
        f"What the earlier file made is kept in {storage}/{folder}."
    )
    if manifest := read_manifest(storage):
        old = dataclasses.replace(old, recipe=manifest.plan.recipe)
    storage.write(f"{folder}/{PLAN}", old.to_bytes())
    for name in [*names, MANIFEST]:  # the manifest goes last, so that an interrupted move can be repeated
        if (data := storage.read_if_present(name)) is not None:
            storage.write(f"{folder}/{name}", data)
            storage.delete(name)
