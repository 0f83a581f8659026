"""The lines of progress in a log."""

import queue

from tegva.work import progress
from tegva.work.runners import Runner


def test_a_line_gives_the_rate_the_time_left_the_workers_and_the_retries():
    runner = Runner()
    runner.workers, runner.retries = 4, 1
    line = progress.progress_line("Simulating", 80, 4000, "episode", 8.0, runner)
    assert line == "Simulating 80 of 4,000 episodes, 8.0 a second, 8 min left; 4 workers, 1 retry"
    line = progress.progress_line("Played", 1, 3, "episode", 0.05, None)
    assert line == "Played 1 of 3 episodes, 3.0 a minute, 40 s left"


def test_lines_go_on_while_nothing_finishes_and_the_rate_is_the_recent_one(monkeypatch):
    monkeypatch.setattr(progress, "LOG_EVERY_SECONDS", 0.001)
    said = queue.Queue()
    lines = iter(lambda: said.get(timeout=60), None)
    with progress.lines_of_progress(said.put, "Simulating", 10, "episode", Runner()) as advance:
        assert next(lines) == "Simulating 0 of 10 episodes; 1 worker, 0 retries"
        advance(3)
        assert "left" in next(line for line in lines if "3 of 10" in line)
        later = [next(lines) for _ in range(progress.RATE_OVER_LINES)]
        assert later[-1] == "Simulating 3 of 10 episodes; 1 worker, 0 retries"
