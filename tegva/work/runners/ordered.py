"""Share out one pass over a dataset, whose results must be used in order and cannot all be held at once."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from itertools import islice

from tegva.work.runners import Item, Result, Runner, open_runner, usable_cores

DECISIONS_PER_WORKER = 4000  # a worker takes a second to start, which a pass over fewer decisions does not repay
TASKS_PER_WORKER = 8  # how far the workers may run ahead of a result that is late


def open_runner_for(decisions: int, workers: int | None, ray: str | None) -> AbstractContextManager[Runner]:
    """Return the runner for a pass over so many decisions. By default a small dataset is read in this process."""
    if workers is None and ray is None:
        useful = decisions // DECISIONS_PER_WORKER
        workers = min(usable_cores(), useful) if useful > 1 else 1
    return open_runner(workers, ray)


def in_order(runner: Runner, task: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Yield the task's result for each item, in the items' order.

    The items are handed out in rounds, so that only one round's results can wait for an earlier one.
    """

    def numbered_task(numbered: tuple[int, Item]) -> Result:
        return task(numbered[1])

    waiting, wanted = enumerate(items), 0
    while True:
        first, early = wanted, {}
        for (number, _), result in runner.completed(numbered_task, islice(waiting, TASKS_PER_WORKER * runner.workers)):
            early[number] = result
            while wanted in early:
                yield early.pop(wanted)
                wanted += 1
        if wanted == first:
            return
