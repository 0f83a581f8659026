"""Report progress on stderr: as a bar on a terminal, and as a line at a steady pace in a log."""

from __future__ import annotations

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self, TypeAlias

if TYPE_CHECKING:
    from tegva.work.runners import Runner

Advance: TypeAlias = Callable[[int], None]

LOG_EVERY_SECONDS = 15
RATE_OVER_LINES = 20  # the rate is that of the last five minutes, since a cluster grows and shrinks


@dataclass(frozen=True)
class Progress:
    """Reports messages and the progress of stages, or nothing if `shown` is false."""

    shown: bool = True
    runner: Runner | None = None

    def on(self, runner: Runner) -> Self:
        """Return a copy whose lines of progress also give this runner's live workers and retries."""
        return replace(self, runner=runner)

    def say(self, text: str) -> None:
        if self.shown:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def stage(self, title: str, total: int, unit: str, *, announce: bool = True) -> Iterator[Advance]:
        """Show a stage of `total` units during a `with` block. The block gets a function that counts units as done.

        Without `announce`, a log mentions the stage only if it lasts long enough for a line of progress.
        """
        if not (self.shown and total):
            yield lambda _: None
        elif sys.stderr.isatty():
            with _bar(title, total, unit) as advance:
                yield advance
        else:
            if announce:
                self.say(f"{title} {counted(total, unit)}")
            with lines_of_progress(self.say, title, total, unit, self.runner) as advance:
                yield advance


@contextmanager
def lines_of_progress(
    say: Callable[[str], None], title: str, total: int, unit: str, runner: Runner | None = None
) -> Iterator[Advance]:
    """Say at a steady pace how far a `with` block has come. The block gets a function that counts units as done.

    The lines come from a thread, so they go on while nothing finishes.
    """
    done = 0
    ended = threading.Event()
    samples = deque([(time.monotonic(), done)], RATE_OVER_LINES)

    def advance(count: int) -> None:
        nonlocal done
        done += count

    def report() -> None:
        while not ended.wait(LOG_EVERY_SECONDS):
            (earlier, done_earlier), now, done_now = samples[0], time.monotonic(), done
            samples.append((now, done_now))
            say(progress_line(title, done_now, total, unit, (done_now - done_earlier) / (now - earlier), runner))

    thread = threading.Thread(target=report, daemon=True)
    thread.start()
    try:
        yield advance
    finally:
        ended.set()
        thread.join()


def progress_line(title: str, done: int, total: int, unit: str, per_second: float, runner: Runner | None) -> str:
    """Return a line such as "Simulating 80 of 400 episodes, 5.3 a second, 60 s left; 4 workers, 1 retry"."""
    line = f"{title} {done:,} of {counted(total, unit)}"
    if per_second:
        line += f", {_rate_text(per_second)}, {duration_text((total - done) / per_second)} left"
    if runner is not None:
        retries = "1 retry" if runner.retries == 1 else f"{runner.retries:,} retries"
        line += f"; {counted(runner.live_workers, 'worker')}, {retries}"
    return line


def _rate_text(per_second: float) -> str:
    if per_second >= 1:
        return f"{per_second:,.1f} a second"
    return f"{per_second * 60:.1f} a minute"


@contextmanager
def _bar(title: str, total: int, unit: str) -> Iterator[Advance]:
    from rich import console, progress

    with progress.Progress(
        f"{title:<10}",
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        f"{unit}s",
        progress.TimeRemainingColumn(compact=True),
        "left",
        console=console.Console(stderr=True),
        refresh_per_second=2,
        speed_estimate_period=3600,  # a part of a heavy recipe can outlast the default half minute
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(title, total=total)
        yield lambda count: bar.advance(task, count)


def counted(count: int, noun: str) -> str:
    """Return a count with its noun, such as "1 part" or "2,000 parts"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration_text(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f} s" if seconds < 10 else f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def size_text(size: float) -> str:
    return f"{size / 1e6:.1f} MB" if size < 1e9 else f"{size / 1e9:,.1f} GB"
