"""Run all the checks on a finished build."""

import os

from tegva.errors import InputError
from tegva.kernel import load_kernel
from tegva.kernel.identity import SOURCE
from tegva.pipeline.checks.every_row import check_every_row
from tegva.pipeline.checks.findings import CHECKS, CheckReport, Failure, Findings
from tegva.pipeline.checks.resimulation import Resimulation
from tegva.pipeline.checks.separation import check_hidden_fields
from tegva.pipeline.checks.stored import Stored, UnreadableError
from tegva.pipeline.status import damaged_files
from tegva.simulation.settings import named_behaviour, named_follow_up
from tegva.store.manifest import Manifest, finished_manifest
from tegva.store.parts import FOLDER, part_seeds
from tegva.store.storage import Storage, open_storage
from tegva.store.versions import notices_for
from tegva.work.progress import Progress
from tegva.work.runners import Runner, check_workers
from tegva.work.runners.ordered import open_runner_for

SAMPLE = 16
KEPT_EPISODES = 64  # so many of the sample stay in memory once their rows are checked; the others are read again


def check(
    path: str | os.PathLike[str] | Storage,
    *,
    kernel: str | os.PathLike[str] | None = None,
    sample: int = SAMPLE,
    follow_up: str | os.PathLike[str] | None = None,
    behaviour: str | os.PathLike[str] | None = None,
    workers: int | None = None,
    ray: str | None = None,
    progress: bool = False,
) -> CheckReport:
    """Check a finished build for damage and leakage, and that it can be reproduced. Nothing is written to it.

    Return a report whose `ok` says whether no check failed, and whose `results` has each check's outcome.

    path: the build's folder or s3:// address.
    kernel: the path of temexd_mod.c, to audit the sample's labels on it. A build made on it needs it for replay.
    sample: how many episodes to simulate again. With 0, no simulator is loaded.
    follow_up, behaviour: the files with the build's own follow-up and behaviour, if it has any. Their code is run.
    workers: how many processes check the rows. By default one for each core, or fewer for a small build.
    ray: "local", "auto" or HOST:PORT, to check the rows on Ray. The sample is simulated in this process.
    progress: report progress on stderr.
    """
    check_workers(workers, ray)
    if sample < 0:
        raise InputError(f"The sample is a number of episodes, 0 or more, not {sample}.")
    storage, findings, shown = open_storage(path), Findings(), Progress(progress)
    manifest = finished_manifest(storage)
    notices = tuple(notices_for(manifest.plan))
    for notice in notices:
        shown.say(notice)
    loaded = None if kernel is None else load_kernel(kernel)
    if loaded and sample:
        loaded.address()  # a missing compiler is reported before the long work
    try:
        with open_runner_for(manifest.counts.get("decisions", 0), workers, ray) as runner:
            _check_checksums(findings, storage, manifest, shown, runner)
            if findings.failed:
                findings.note(CHECKS.keys() - {"checksums"}, "files are damaged; `tegva build` on it mends them")
                return CheckReport(manifest.content_hash, findings.results(), notices)
            stored = Stored(storage, manifest, runner.share(storage))
            sources = (
                named_follow_up(stored.plan, stored.recipe, follow_up),
                named_behaviour(stored.plan, stored.recipe, behaviour),
            )
            _check_kernel_hash(findings, manifest.plan.kernel_sha256)
            resimulation = Resimulation(findings, stored, sample, loaded, *sources)
            with shown.on(runner).stage("Checking", len(manifest.plan.seeds), "episode") as advance:
                kept = check_every_row(findings, stored, runner, advance, resimulation.seeds[:KEPT_EPISODES])
        check_hidden_fields(findings, stored)
        resimulation.run(kept, shown)
    except UnreadableError as error:
        findings.fail(error.args[0], Failure(error.args[1]))
        findings.note(CHECKS.keys() - {"checksums"}, "stopped at a file that could not be read")
    return CheckReport(manifest.content_hash, findings.results(), notices)


def _check_checksums(
    findings: Findings, storage: Storage, manifest: Manifest, progress: Progress, runner: Runner
) -> None:
    has_parts = any(map(part_seeds, storage.sizes(FOLDER)))
    findings.count("checksums", sum(has_parts or not part_seeds(name) for name in manifest.files))
    for name in damaged_files(storage, manifest, progress=progress, runner=runner):
        findings.fail("checksums", Failure(f"{name} is missing or damaged"))


def _check_kernel_hash(findings: Findings, built_with: str | None) -> None:
    if built_with is None:
        findings.note(["kernel_hash"], "the build was made on the built-in model")
        return
    findings.count("kernel_hash", 1)
    if built_with != SOURCE.sha256:
        findings.fail("kernel_hash", Failure(f"the plan names {built_with}, not {SOURCE.sha256}"))
