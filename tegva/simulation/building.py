"""What the pipeline calls: seeds in, raw tables out."""

from collections.abc import Iterable, Iterator

import numpy as np

from tegva.errors import InputError
from tegva.labelling.branching import Brancher
from tegva.simulation.behaviour import own_behaviour
from tegva.simulation.position import Position, sampled_together
from tegva.simulation.recording import POOL_SECONDS_AFTER, Recording, play_together
from tegva.simulation.settings import EpisodeError, Settings
from tegva.simulation.tables import concatenate, tables_of
from tegva.simulation.warming import start_engine
from tegva.store.parts import Tables
from tegva.vocabulary.clock import steps_covering
from tegva.world.desk.records import Phase
from tegva.world.engine import Engine
from tegva.world.episode import Proposal

RECORDED_AT_ONCE = 8  # episodes, which keep their whole logs


def raw_tables(settings: Settings, seeds: Iterable[int], share_lanes: bool = True) -> Tables:
    """Of these episodes. `share_lanes` changes only the time that it takes."""
    engine = start_engine(settings)
    brancher = Brancher(engine, share_lanes)
    seeds, episodes = list(map(int, seeds)), []
    size = 1 if settings.recipe.own_behaviour else RECORDED_AT_ONCE  # a user's function may keep a memory
    for first in range(0, len(seeds), size):
        episodes += _tables_of_each(settings, brancher, seeds[first : first + size])
    return {name: concatenate([tables[name] for tables in episodes], dtype) for name, dtype in engine.tables.items()}


def _tables_of_each(settings: Settings, brancher: Brancher, seeds: list[int]) -> list[Tables]:
    try:
        if settings.recipe.own_behaviour:
            recordings = [_played(settings, brancher.engine, seed) for seed in seeds]
        else:
            play_together(recordings := list(map(Recording, sampled_together(brancher.engine, seeds))))
        return [tables_of(recording, brancher) for recording in recordings]
    except Exception as error:
        if len(seeds) == 1:
            raise EpisodeError(seeds[0], f"{type(error).__name__}: {error}") from error
    # One at a time, so that the error names its episode.
    return [tables for seed in seeds for tables in _tables_of_each(settings, brancher, [seed])]


def _played(settings: Settings, engine: Engine, seed: int) -> Recording:
    """A user's behaviour plays twice. If chance or memory of its own had a part, its propensities would be wrong."""
    first, *others = (
        Recording(Position.sampled(engine, seed), own_behaviour(settings, seed)).play()
        for _ in range(1 if settings.behaviour_source is None else 2)
    )
    for again in others:
        for one, other, step in zip(first.answers, again.answers, first.episode.wakeups["step"], strict=False):
            if one.chances != other.chances:
                raise InputError(
                    f"The behaviour does not repeat itself: played twice, it gave two answers at step {step}. "
                    "Return probabilities in place of drawing, and keep its memory in view.notes."
                )
    return first


def replays_with_other_futures(settings: Settings, seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """For each decision of an episode: its step, and the log, as ITEMS rows, with everything after it changed.

    That is: noise, telemetry, the durations of new and of running tools, and what the defender submits.
    """
    recording = Recording(Position.sampled(start_engine(settings), seed), own_behaviour(settings, seed))
    for point in recording.pauses():
        episode = recording.episode.copy()
        episode.reseed(point.wakeup, settings.recipe.replicates)
        agenda = episode.state.agenda[: episode.desk["agenda_size"]]
        running = agenda["phase"] == Phase.COMPLETE
        agenda["step"][running] += 5
        agenda["due"][running] += 9.0
        for action in np.random.default_rng([seed, point.step]).choice(point.candidates, 2).tolist():
            episode.submit(Proposal(action, point.snapshots[0].citation))
        episode.run_to(point.step + steps_covering(POOL_SECONDS_AFTER))
        yield point.step, episode.items
