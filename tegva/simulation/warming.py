"""Compiling the simulator, once on each machine."""

import sys
from collections.abc import Callable

from tegva.cache import machine_lock
from tegva.jit.compiler import compiled_folder
from tegva.labelling.branching import Brancher
from tegva.recipe import load_recipe
from tegva.simulation.behaviour import load_behaviour
from tegva.simulation.position import Position
from tegva.simulation.recording import Recording
from tegva.simulation.settings import Settings
from tegva.simulation.tables import tables_of
from tegva.simulation.view import View
from tegva.world.engine import Engine, policy_address
from tegva.world.playbook import BUILT_IN_POLICIES

AMBIGUOUS_SEED = 1000  # of the natural recipe: playing it with attacks calls every compiled function


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warm_up(notify: Callable[[str], object] = _to_stderr) -> None:
    """Compiles the simulator unless this machine has done so. Processes that fill the cache together can spoil it."""
    marker = compiled_folder(__name__) / "complete"
    if marker.exists():
        return
    notify("Compiling the simulator for this CPU. That takes about a minute, once on each machine.")
    with machine_lock("compile"):
        if not marker.exists():
            engine = Engine(load_recipe("natural", {"attacks.share": 0.5}))
            tables_of(Recording(Position.sampled(engine, AMBIGUOUS_SEED)).play(), Brancher(engine))
            View(Position.sampled(engine, AMBIGUOUS_SEED)).observation  # noqa: B018
            for name in BUILT_IN_POLICIES:
                policy_address(name)
            marker.touch()


def start_engine(settings: Settings) -> Engine:
    warm_up()
    engine = Engine(
        settings.recipe, settings.kernel, settings.follow_up_source, settings.results_version, settings.departures
    )
    _ = engine.rules  # so that a faulty follow-up file is refused before any episode
    if (own := settings.recipe.own_behaviour) and settings.behaviour_source is not None:
        load_behaviour(*own, settings.behaviour_source)
    return engine
