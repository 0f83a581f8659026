"""Compiling the simulator, once on each machine, and making the engine for some settings."""

import sys
import weakref
from collections.abc import Callable

from tegva.jit.compiler import compiled_folder, compiling_once
from tegva.labelling.branching import Brancher
from tegva.recipe import load_recipe
from tegva.simulation.recording.episode import Recording
from tegva.simulation.recording.tables import tables_of
from tegva.simulation.settings import Settings
from tegva.simulation.view_policies import require_policy
from tegva.world.engine import Engine

# This episode of the natural recipe has a twin. With attacks turned on, it calls all the code that a build calls.
AMBIGUOUS_SEED = 1000
# Making an engine takes as long as playing an episode, so each is kept for as long as its settings live.
_engines: dict[int, Engine] = {}


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warm_up(notify: Callable[[str], object] = _to_stderr) -> None:
    """Compile what a build needs, unless this machine has done so."""
    marker = compiled_folder(__name__) / "simulator.complete"
    if marker.exists():
        return
    notify("Compiling the simulator for this CPU. That takes up to a minute, once on each machine.")
    with compiling_once(__name__, "simulator"):
        if not marker.exists():
            engine = Engine(load_recipe("natural", {"attacks.share": 0.5}))
            tables_of(Recording.start(engine, AMBIGUOUS_SEED).play(), Brancher(engine))


def start_engine(settings: Settings) -> Engine:
    """Return the engine of these settings. A user's faulty file is refused here, before any episode."""
    if id(settings) in _engines:
        return _engines[id(settings)]
    warm_up()
    engine = Engine(settings.recipe, settings.kernel, settings.follow_up, settings.departures)
    _ = engine.rules
    if settings.behaviour is not None:
        require_policy(settings.behaviour.name, settings.behaviour.load())
    _engines[id(settings)] = engine
    weakref.finalize(settings, _engines.pop, id(settings))
    return engine
