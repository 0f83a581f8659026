"""Report progress on stderr: as a bar on a terminal, and as a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeAlias

Advance: TypeAlias = Callable[[int], None]

LOG_EVERY_SECONDS = 15


@dataclass(frozen=True)
class Progress:
    """Reports messages and the progress of stages, or nothing if `shown` is false."""

    shown: bool = True

    def say(self, text: str) -> None:
        if self.shown:
            print(text, file=sys.stderr, flush=True)

    @contextmanager
    def stage(self, title: str, total: int, unit: str) -> Iterator[Advance]:
        """Show a stage of `total` units during a `with` block. The block gets a function that counts units as done."""
        if not (self.shown and total):
            yield lambda _: None
        elif sys.stderr.isatty():
            with _bar(title, total, unit) as advance:
                yield advance
        else:
            self.say(f"{title} {counted(total, unit)}")
            yield lines_of_progress(self.say, title, total, unit)


def lines_of_progress(say: Callable[[str], None], title: str, total: int, unit: str) -> Advance:
    """Return a function that counts units as done, and now and then says how many are and how much time is left."""
    started = said = time.monotonic()
    done = 0

    def advance(count: int) -> None:
        nonlocal done, said
        done += count
        if (now := time.monotonic()) - said >= LOG_EVERY_SECONDS and 0 < done < total:
            said = now
            left = duration_text((now - started) * (total - done) / done)
            say(f"{title} {done:,} of {counted(total, unit)}, {left} left")

    return advance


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
