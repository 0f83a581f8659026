"""Compiling the simulator, once on each machine."""

import sys
import weakref
from collections.abc import Callable

from tegva.jit.compiler import compiled_folder, compiling_once
from tegva.labelling.branching import Brancher
from tegva.recipe import load_recipe
from tegva.simulation.behaviour import load_behaviour
from tegva.simulation.position import Position
from tegva.simulation.recording import Recording
from tegva.simulation.settings import Settings
from tegva.simulation.tables import tables_of
from tegva.world.engine import Engine

AMBIGUOUS_SEED = 1000  # of the natural recipe: playing it with attacks calls all that a build does
_engines: dict[int, Engine] = {}  # of the settings that are in use. Making one takes as long as playing an episode


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warm_up(notify: Callable[[str], object] = _to_stderr) -> None:
    """Compiles what a build needs, unless this machine has done so."""
    marker = compiled_folder(__name__) / "simulator.complete"
    if marker.exists():
        return
    notify("Compiling the simulator for this CPU. That takes up to a minute, once on each machine.")
    with compiling_once(__name__, "simulator"):
        if not marker.exists():
            engine = Engine(load_recipe("natural", {"attacks.share": 0.5}))
            tables_of(Recording(Position.sampled(engine, AMBIGUOUS_SEED)).play(), Brancher(engine))


def start_engine(settings: Settings) -> Engine:
    if id(settings) in _engines:
        return _engines[id(settings)]
    warm_up()
    engine = Engine(settings.recipe, settings.kernel, settings.follow_up_source, settings.departures)
    _ = engine.rules  # so that a faulty follow-up file is refused before any episode
    if (own := settings.recipe.own_behaviour) and settings.behaviour_source is not None:
        load_behaviour(*own, settings.behaviour_source)
    _engines[id(settings)] = engine
    weakref.finalize(settings, _engines.pop, id(settings))
    return engine
