"""What the pipeline calls: it gives seeds, and gets the raw tables of those episodes."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from tegva.errors import InputError
from tegva.labelling.branching import Brancher
from tegva.simulation.driver import MOST_AT_ONCE, Driver
from tegva.simulation.recording.episode import POOL_SECONDS_AFTER, Recording, record_together
from tegva.simulation.recording.tables import concatenate, tables_of
from tegva.simulation.settings import EpisodeError, Settings
from tegva.simulation.view import View
from tegva.simulation.warming import start_engine
from tegva.store.parts import Tables
from tegva.vocabulary.candidates import FOLLOW_UP
from tegva.vocabulary.clock import steps_covering
from tegva.world.desk.records import Phase
from tegva.world.engine import Engine
from tegva.world.episode import Proposal

RECORDED_AT_ONCE = 8  # Recorded episodes keep their whole logs, so few are in memory at a time.


def raw_tables(settings: Settings, seeds: Iterable[int], share_lanes: bool = True) -> Tables:
    """Simulate these episodes and return their raw tables. `share_lanes` affects only the speed."""
    engine = start_engine(settings)
    brancher = Brancher(engine, share_lanes)
    seeds, episodes = list(map(int, seeds)), []
    size = 1 if settings.recipe.own_behaviour else RECORDED_AT_ONCE  # A user's function may keep a memory.
    for first in range(0, len(seeds), size):
        episodes += _tables_of_each(settings, brancher, seeds[first : first + size])
    return {name: concatenate([tables[name] for tables in episodes], dtype) for name, dtype in engine.tables.items()}


def _tables_of_each(settings: Settings, brancher: Brancher, seeds: list[int]) -> list[Tables]:
    try:
        if settings.recipe.own_behaviour:
            recordings = [_played_by_user(settings, brancher.engine, seed) for seed in seeds]
        else:
            recordings = record_together(brancher.engine, seeds, settings)
        return tables_of(recordings, brancher)
    except Exception as error:
        if len(seeds) == 1:
            raise EpisodeError(seeds[0], f"{type(error).__name__}: {error}") from error
    # Something failed. Simulate the episodes one at a time, so that the error names its episode.
    return [tables for seed in seeds for tables in _tables_of_each(settings, brancher, [seed])]


def _played_by_user(settings: Settings, engine: Engine, seed: int) -> Recording:
    """Record an episode under a user's behaviour.

    The user's function plays twice and must repeat itself. If it drew at random, or remembered an earlier episode,
    the stored propensities would be wrong.
    """
    first = Recording.start(engine, seed, settings).play()
    if settings.behaviour is not None:
        again = Recording.start(engine, seed, settings).play()
        for one, other, step in zip(first.choices, again.choices, first.episode.wakeups["step"], strict=False):
            if one.chances != other.chances:
                raise InputError(
                    f"The behaviour does not repeat itself: played twice, it gave two answers at step {step}. "
                    "Return probabilities in place of drawing, and keep its memory in view.notes."
                )
    return first


def playbook_picks(
    settings: Settings, seeds: Sequence[int], playbooks: Sequence[str]
) -> dict[tuple[int, int], list[int]]:
    """Play a build's episodes again, and return the place of each playbook's candidate, by seed and step."""
    engine, picks = start_engine(settings), {}
    for first in range(0, len(seeds), MOST_AT_ONCE):
        # Without a log there are no twins, and no playbook reads the summaries.
        driver = Driver.start(engine, seeds[first : first + MOST_AT_ONCE], keeps_log=False, summarised=False)
        rows = driver.rows.tolist()
        recordings = [Recording.of(settings, driver, row) for row in rows]
        while rows := driver.advance(rows).tolist():
            for recording in (recordings[row] for row in rows):
                if point := recording.take_decision_point():
                    picks[point.seed, point.step] = recording.picks(playbooks)
                recording.make_move(point)
            rows = [row for row in rows if not recordings[row].has_all_decisions]
    return picks


def planner_picks(settings: Settings, seeds: Sequence[int]) -> dict[tuple[int, int], int]:
    """Play a build's episodes again, and return the place of the planner's candidate, by seed and step."""
    from tegva.simulation.planner import cheapest  # Its filter is slow to load.

    picks = {}
    for seed in seeds:
        recording = Recording.start(start_engine(settings), seed, settings)
        for point in recording.pauses():
            offered = point.candidates.tolist()
            favourite = offered.index(FOLLOW_UP) if FOLLOW_UP in offered else None
            picks[seed, point.step] = cheapest(View(recording.position).belief(), offered, favourite).place
    return picks


def replays_with_other_futures(settings: Settings, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each decision's step, and the evidence log as it would be if all that follows the decision were different.

    The noise, the telemetry, the durations of new and of running tools, and the defender's move all change. The leak
    check requires that the decision's evidence does not.
    """
    recording = Recording.start(start_engine(settings), seed, settings)
    for point in recording.pauses():
        episode = recording.episode.copy()
        episode.reseed(point.wakeup, settings.recipe.replicates)
        agenda = episode.state.agenda[: episode.desk["agenda_size"]]
        running = agenda["phase"] == Phase.COMPLETE
        agenda["step"][running] += 5
        agenda["due"][running] += 9.0
        for action in np.random.default_rng([seed, point.step]).choice(recording.position.candidates(), 2).tolist():
            episode.submit(Proposal(action, point.snapshots[0].citation))
        episode.run_to(point.step + steps_covering(POOL_SECONDS_AFTER))
        yield point.step, episode.items
