"""The last phase of a build: make the derived files that are missing or damaged, then write the manifest."""

import platform
import re
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import metadata
from itertools import islice

import numpy as np

from tegva import __version__
from tegva.dataset.writing.jobs import Job, plan_jobs
from tegva.errors import TegvaError
from tegva.pipeline import planning, receipts, tasks
from tegva.pipeline.build_run import BuildRun
from tegva.pipeline.receipts import Receipt, Records
from tegva.pipeline.status import damaged_files, in_batches, read_records
from tegva.pipeline.tasks import AssemblyOrder, PartSummary
from tegva.store import parts
from tegva.store.manifest import FOLDERS, MANIFEST, ChangedError, Manifest, Plan, content_hash, read_manifest
from tegva.store.sealed import FORMAT
from tegva.work.progress import counted

NUMBERED_FILE = re.compile(r"c(\.[0-9]+)+|(train|val|test)-[0-9]{13}\.parquet")  # a chunk, or a block of a table
RECEIPT_EVERY_SECONDS = 2.0
LIBRARIES = ("numpy", "numba", "llvmlite", "h5py", "numcodecs", "pyarrow")


def already_finished(run: BuildRun) -> Manifest | None:
    """Return the manifest if the build is finished and all its files are intact. Then no part needs decoding."""
    manifest = read_manifest(run.storage)
    if manifest is None or manifest.plan != run.context.plan or not parts.stored_parts(run.storage):
        return None
    with suppress(ChangedError), run.watch.stage("verifying"):
        if not damaged_files(run.storage, manifest, progress=run.progress, runner=run.runner):
            _close(run, manifest, rewrite=False)
            return manifest
    return None


def finish(run: BuildRun, summaries: Sequence[PartSummary]) -> tuple[Manifest, int]:
    """Make the derived files that are needed, and store the manifest. Return it and the number of files written."""
    storage, plan = run.storage, run.context.plan
    index = np.concatenate([summary.episode_index for summary in summaries])
    jobs = plan_jobs(index, run.context.recipe)
    manifest = _describe(plan, summaries)
    previous = read_manifest(storage)
    if previous and _is_whole_in_earlier_format(run, previous, manifest):
        _close(run, previous, rewrite=False)
        return previous, 0
    derived = _verify(run, _reusable_files(run, summaries, index, jobs, previous))
    unfinished = [job for job in jobs if not all(name in derived for name in job.files)]
    written = 0
    if unfinished:
        planning.require_unchanged(storage, plan)
        receipt = Receipt.of(manifest)
        if derived:
            receipts.write(storage, receipt._replace(files=derived))
        storage.delete(MANIFEST)
        made, written = _assemble(run, unfinished, derived, receipt)
        derived |= made
    manifest.files.update(derived)
    if previous and not unfinished and (previous.plan, previous.files) == (plan, manifest.files):
        manifest = previous
    _close(run, manifest, rewrite=manifest is not previous)
    return manifest, written


def _is_whole_in_earlier_format(run: BuildRun, previous: Manifest, wanted: Manifest) -> bool:
    """Return whether the stored build is finished and intact in an earlier format. It is then left as it is.

    Once such a build grows or needs mending, all its derived files are made again in today's format.
    """
    if previous.format == FORMAT or previous.plan != wanted.plan:
        return False
    derived = {name: record for name, record in previous.files.items() if name not in wanted.files}
    return previous.files == wanted.files | derived and _verify(run, derived) == derived


def _reusable_files(
    run: BuildRun, summaries: Sequence[PartSummary], index: np.ndarray, jobs: Sequence[Job], previous: Manifest | None
) -> Records:
    """Return the checksums of the derived files that may be reused.

    These are the files in the previous manifest or in a receipt that today's parts would give again, byte for byte.
    That includes those from before the build grew, if growth does not change them.
    """
    plan = run.context.plan
    found = [*([Receipt.of(previous)] if previous else []), *receipts.read_all(run.storage)]
    found = [receipt for receipt in found if receipt.format == FORMAT]
    reusable: Records = {}
    for episodes in sorted({receipt.episodes for receipt in found}):
        source = (plan.settings_digest, episodes, _content_hash(plan, summaries, episodes))
        earlier = {job.files[0]: job for job in plan_jobs(index[:episodes], run.context.recipe)}
        unchanged = {name for job in jobs if earlier.get(job.files[0]) == job for name in job.files}
        for receipt in found:
            if (receipt.settings_digest, receipt.episodes, receipt.content_hash) == source:
                reusable |= {name: record for name, record in receipt.files.items() if name in unchanged}
    return reusable


def _verify(run: BuildRun, recorded: Records) -> Records:
    """Return those of the recorded files that are stored with their recorded checksums."""
    intact: Records = {}
    with run.progress.stage("Verifying", len(recorded), "derived file") as advance, run.watch.stage("verifying"):
        for records in run.runner.map(partial(read_records, run.context.storage), in_batches(recorded)):
            intact |= {name: recorded[name] for name, record in records.items() if record == recorded[name]}
            advance(len(records))
    if damaged := recorded.keys() - intact.keys():
        run.progress.say(f"Found {counted(len(damaged), 'damaged or missing file')}, such as {min(damaged)}")
    return intact


def _assemble(run: BuildRun, jobs: Sequence[Job], intact: Records, receipt: Receipt) -> tuple[Records, int]:
    """Run the jobs, storing a receipt now and then. Return their files' records, and how many were written."""
    orders = (AssemblyOrder(job, {name: intact[name] for name in job.files if name in intact}) for job in jobs)
    made: Records = {}
    unrecorded: Records = {}
    written, recorded_at = 0, time.monotonic()
    with run.progress.stage("Assembling", len(jobs), "block") as advance:
        for assembled in run.runner.map(partial(tasks.assemble, run.context), orders):
            made |= assembled.files
            unrecorded |= assembled.files
            written += assembled.written
            run.watch.add(assembled.seconds)
            advance(1)
            if time.monotonic() - recorded_at >= RECEIPT_EVERY_SECONDS:
                # Another build may have grown the plan, and this one must not go on overwriting its files.
                planning.require_unchanged(run.storage, run.context.plan)
                receipts.write(run.storage, receipt._replace(files=unrecorded))
                unrecorded, recorded_at = {}, time.monotonic()
    return made, written


def _content_hash(plan: Plan, summaries: Sequence[PartSummary], episodes: int | None = None) -> str:
    """Return the content hash of the first `episodes` episodes, or of all."""
    digests = (digest for summary in summaries for digest in summary.episode_digests)
    return content_hash(islice(digests, episodes), plan.recipe["costs"])


def _describe(plan: Plan, summaries: Sequence[PartSummary]) -> Manifest:
    """Return a manifest that lists the parts, but not yet the derived files."""
    files = {parts.part_name(summary.seeds): summary.record for summary in summaries}
    counts: Counter[str] = Counter()
    for summary in summaries:
        counts.update(summary.counts)
    versions = {"tegva": __version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in LIBRARIES}
    return Manifest(plan, _content_hash(plan, summaries), dict(counts), versions, files)


def _close(run: BuildRun, manifest: Manifest, rewrite: bool) -> None:
    """Check that nothing changed during the run, store the manifest if `rewrite`, and clear the receipts."""
    storage = run.storage
    with ThreadPoolExecutor() as threads:
        sizes = {name: size for found in threads.map(storage.sizes, FOLDERS) for name, size in found.items()}
    planning.require_unchanged(storage, manifest.plan)
    if changed := [name for name, record in manifest.files.items() if sizes.get(name) != record.size]:
        raise TegvaError(f"{changed[0]} in {storage} was changed by something else while this build ran.")
    _handle_unlisted_files(run, manifest, sizes.keys() - manifest.files.keys())
    if rewrite:
        storage.write(MANIFEST, manifest.to_bytes())
    receipts.clear(storage)
    storage.tidy(*FOLDERS)


def _handle_unlisted_files(run: BuildRun, manifest: Manifest, names: set[str]) -> None:
    """Deal with the files that a larger plan left, which are not in the manifest.

    Its parts are kept for a later growth. Its derived files are deleted, since other readers would take them for data.
    """
    folders = {name.rpartition("/")[0] for name in manifest.files}
    for name in names:
        folder, _, file = name.rpartition("/")
        if folder in folders and NUMBERED_FILE.fullmatch(file):
            run.storage.delete(name)
    if spare := sorted(filter(parts.part_seeds, names)):
        run.progress.say(
            f"Kept {counted(len(spare), 'part')} of a larger plan, from {spare[0]} on. "
            "They are not in the dataset: growing it again uses them, or you may delete them."
        )
