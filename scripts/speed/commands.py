"""Run and measure whole commands of this tegva and of the last release, for benchmark.py and large_set.py."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path

import psutil

REPOSITORY = Path(__file__).resolve().parents[2]
RELEASE = "d226fb8"
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
ALL_THREADS = dict.fromkeys(ONE_THREAD, str(psutil.cpu_count()))


@dataclass
class Run:
    wall: float
    cpu: float  # This counts the process and its workers.
    peak_bytes: int  # This is the memory of the largest of them.
    report: dict

    def count(self, what: str) -> int:
        return self.report["counts"][what]


@dataclass(frozen=True)
class Version:
    name: str
    source: Path
    folder: Path  # Its commands write here.

    def python(self, *arguments: object, **variables: str) -> Run:
        """Run Python and measure it, start-up included. The report is the JSON object that it prints, if any."""
        command = [sys.executable, *map(str, arguments)]
        # An installed package has its bytecode, so neither version may be kept from writing that.
        variables = (
            os.environ | ONE_THREAD | {"PYTHONPATH": str(self.source), "PYTHONDONTWRITEBYTECODE": ""} | variables
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        log, peak, cpu, started = self.folder / "log", 0, {}, time.perf_counter()
        family: list[psutil.Process] = []
        with (
            log.open("wb") as errors,
            psutil.Popen(command, stdout=subprocess.PIPE, stderr=errors, env=variables, cwd=self.source) as driver,
        ):
            for look in count():
                with suppress(psutil.Error):
                    if look % 10 == 0:  # Searching for children reads every process, and would take a worker's time.
                        family = [driver, *driver.children(recursive=True)]
                for process in family:
                    with suppress(psutil.Error):
                        peak = max(peak, process.memory_info().rss)
                        cpu[process.pid] = sum(process.cpu_times()[:2])
                with suppress(subprocess.TimeoutExpired):
                    output, _ = driver.communicate(timeout=0.05 if look < 1000 else 0.25)
                    break
        if driver.returncode:
            sys.exit(f"This failed in {self.name}: {' '.join(command)}\n{log.read_text()[-2000:]}")
        report = json.loads(output) if output.startswith(b"{") else {}
        return Run(time.perf_counter() - started, sum(cpu.values()), peak, report)

    def tegva(self, *arguments: object, **variables: str) -> Run:
        return self.python("-m", "tegva", *arguments, "--json", **variables)

    def build(self, *options: object, name: str = "timed", verb: str = "build", **variables: str) -> Run:
        """Build into an empty folder: the stress recipe on one worker, unless the options say otherwise."""
        shutil.rmtree(self.folder / name, ignore_errors=True)
        defaults = {"--recipe": "stress", "--workers": 1}
        added = [part for option, value in defaults.items() if option not in options for part in (option, value)]
        return self.tegva(verb, self.folder / name, *added, *options, **variables)


def versions(folder: Path) -> tuple[Version, Version]:
    """Return the release, unpacked from the repository's history, and the working tree. They share dependencies."""
    if not (source := folder / "release-source").exists():
        archive = folder / "release.zip"
        subprocess.run(["git", "-C", REPOSITORY, "archive", "--output", archive, RELEASE], check=True)
        shutil.unpack_archive(archive, source)
    return Version("the release", source, folder / "release"), Version("this tegva", REPOSITORY, folder / "today")
