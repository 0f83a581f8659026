"""What every runner does with a user's code. tests/pipeline has the cases of killed workers and drivers."""

import os
import threading

import pytest

from tegva.errors import InputError
from tegva.work.runners import open_runner


@pytest.fixture(scope="module")
def pool():
    with open_runner(2, None) as runner:
        yield runner


def test_a_closure_runs_and_each_result_comes_with_its_item(pool):
    factor = 3
    for runner in (pool, open_runner(1, None).__enter__()):
        assert dict(runner.completed(lambda number: factor * number, range(9))) == {n: 3 * n for n in range(9)}


def test_an_exception_comes_back_with_its_type_notes_and_traceback(pool):
    def slow_policy(_):
        error = TimeoutError("no answer")
        error.add_note("In episode 7.")
        raise error

    with pytest.raises(TimeoutError, match="no answer") as caught:
        list(pool.map(slow_policy, [0]))
    assert caught.value.__notes__ == ["In episode 7."]
    assert "in slow_policy" in str(caught.value.__cause__)


def test_an_exception_that_cannot_be_pickled_is_named(pool):
    def fail(_):
        error = ValueError("holds a lock")
        error.lock = threading.Lock()
        error.add_note("In episode 7.")
        raise error

    with pytest.raises(RuntimeError, match="ValueError: holds a lock\nIn episode 7"):
        list(pool.map(fail, [0]))


def test_a_task_whose_worker_dies_counts_as_a_retry(pool, tmp_path):
    def dies_once(marker):
        if not marker.exists():
            marker.touch()
            os._exit(1)

    list(pool.map(dies_once, [tmp_path / "died"]))
    assert pool.retries == 1


def test_work_that_cannot_be_sent_is_refused(pool):
    lock = threading.Lock()
    with pytest.raises(InputError, match="--workers 1"):
        list(pool.map(lambda _: lock.locked(), [0]))


def test_a_task_cannot_read_the_drivers_requests(pool):
    with pytest.raises(EOFError):
        list(pool.map(lambda _: input(), [0]))
