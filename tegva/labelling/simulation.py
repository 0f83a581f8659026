"""What the pipeline calls: seeds in, raw tables out."""

from collections.abc import Callable, Iterable

import numpy as np

from tegva.cache import machine_lock
from tegva.clock import steps_covering
from tegva.dataset.schema import table_dtypes
from tegva.errors import InputError
from tegva.jit.compiler import compiled_folder
from tegva.kernel import Kernel
from tegva.labelling import EpisodeError
from tegva.labelling.behaviour import POOL_SECONDS_AFTER, BehaviourRun
from tegva.labelling.branching import Brancher
from tegva.labelling.snapshot import DecisionPoint
from tegva.labelling.tables import concatenate, tables_of
from tegva.recipe import Recipe, load_recipe
from tegva.store.parts import Tables
from tegva.world.desk import Phase
from tegva.world.engine import Engine, make_engine, policy_address
from tegva.world.playbook import BUILT_IN_POLICIES

AMBIGUOUS_SEED = 1000  # of the natural recipe: playing it calls every compiled function


def warm_up(notify: Callable[[str], object] | None = None) -> None:
    """Compiles the simulator unless this machine has done so. Processes that fill the cache together can spoil it."""
    marker = compiled_folder(__name__) / "complete"
    if marker.exists():
        return
    if notify is not None:
        notify("Compiling the simulator for this CPU. That takes about a minute, once on each machine.")
    with machine_lock("compile"):
        if not marker.exists():
            engine = make_engine(load_recipe("natural"))
            _label(engine, AMBIGUOUS_SEED, Brancher(engine))
            for name in BUILT_IN_POLICIES:
                policy_address(name)
            marker.touch()


def prepare(recipe: Recipe, kernel: Kernel | None = None, follow_up_source: str | None = None) -> Engine:
    warm_up()
    return make_engine(recipe, kernel, follow_up_source)


def simulate(
    recipe: Recipe,
    seeds: Iterable[int],
    kernel: Kernel | None = None,
    share_lanes: bool = True,
    follow_up_source: str | None = None,
) -> Tables:
    """The raw tables of these episodes. `share_lanes` changes only the time that it takes."""
    engine = prepare(recipe, kernel, follow_up_source)
    brancher = Brancher(engine, share_lanes)
    episodes = []
    for seed in map(int, seeds):
        try:
            episodes.append(_label(engine, seed, brancher))
        except Exception as error:
            raise EpisodeError(seed, f"{type(error).__name__}: {error}") from error
    dtypes = table_dtypes(recipe.checkpoints)
    return {name: concatenate([tables[name] for tables in episodes], dtype) for name, dtype in dtypes.items()}


def _label(engine: Engine, seed: int, brancher: Brancher) -> Tables:
    run = BehaviourRun(engine, seed)
    run.play()
    return tables_of(run, brancher)


def play_to_decision(
    engine: Engine, seed: int, step: int, *, keep_trajectory: bool = False
) -> tuple[BehaviourRun, DecisionPoint]:
    """The behaviour episode, stopped at one of its decisions before anything is submitted there."""
    run = BehaviourRun(engine, seed, keep_trajectory=keep_trajectory)
    for point in run.pauses():
        if point.step == step:
            return run, point
    steps = [point.step for point in run.points]
    raise InputError(
        f"The episode with seed {seed} has no decision at step {step}. Its decisions are at steps {steps}."
    )


def replay_with_other_future(
    recipe: Recipe, seed: int, step: int, kernel: Kernel | None = None, follow_up_source: str | None = None
) -> np.ndarray:
    """An episode's log, as ITEMS rows, with everything after one decision changed.

    That is: noise, telemetry, the durations of new and of running tools, and what the defender submits.
    """
    run, point = play_to_decision(prepare(recipe, kernel, follow_up_source), seed, step)
    episode = run.episode
    episode.reseed(point.wakeup, recipe.replicates)
    agenda = episode.state.agenda[: episode.desk["agenda_size"]]
    running = agenda["phase"] == Phase.COMPLETE
    agenda["step"][running] += 5
    agenda["due"][running] += 9.0
    for action in np.random.default_rng([seed, step]).choice(point.candidates, 2).tolist():
        episode.try_action(action, point.snapshots[0].citation)
    episode.run_to(step + steps_covering(POOL_SECONDS_AFTER))
    return concatenate([episode.items], episode.items.dtype)
