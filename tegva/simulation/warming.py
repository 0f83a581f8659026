"""Compiling the simulator, once on each machine, and making the engine for some settings."""

import sys
import weakref
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from tegva.jit.compiler import compiled_folder
from tegva.labelling.branching import Brancher, compile_rollouts
from tegva.recipe import load_recipe
from tegva.simulation.recording.episode import Recording
from tegva.simulation.recording.tables import tables_of
from tegva.simulation.settings import Settings
from tegva.simulation.view_policies import require_policy
from tegva.support.cache import is_read_only, machine_lock
from tegva.vocabulary import MODES
from tegva.world.engine import Engine, model_address, policy_address
from tegva.world.episode import Episode
from tegva.world.incidents.scenario import sample_scenario
from tegva.world.physical.lanes import ADVANCE_LANES, advance_lanes
from tegva.world.rules import RULES
from tegva.world.running import run_stretches, stretches_of, submit_orders
from tegva.world.stepping import AtWakeup
from tegva.world.submitting import ORDER

NOTICE = "Compiling the simulator for this CPU. That takes up to a minute, once on each machine."
# This episode of the natural recipe has a twin, so it calls all the code that a build of that recipe calls.
AMBIGUOUS_SEED = 1000
SHORT_EPISODE = {"replicates": 1, "horizon": 1800, "decisions.per_episode": 2, "incidents.duration": 3600}
# Making an engine takes as long as playing an episode, so each is kept for as long as its settings live.
_engines: dict[int, Engine] = {}


def _to_stderr(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warm_up(notify: Callable[[str], object] = _to_stderr) -> None:
    """Compile what a build needs, unless this machine has done so. Processes that call it together share the work."""
    folder = compiled_folder(__name__)
    if (marker := folder / "simulator.complete").exists():
        return
    if is_read_only(folder):  # Each function is compiled when it is first called.
        notify(NOTICE)
        return
    engine = Engine(load_recipe("natural", SHORT_EPISODE))
    with ExitStack() as held:  # A share stays taken to the end, so that no process goes through it again.
        for share in (_desks, _plant, _playbooks, _episode):
            if held.enter_context(machine_lock(folder / share.__name__, waits=False)):
                if share is _desks and not marker.exists():
                    notify(NOTICE)
                share(engine)
        # This compiles all that is left, and waits for what other processes are compiling.
        tables_of([Recording.start(engine, AMBIGUOUS_SEED).play()], Brancher(engine))
        marker.touch()


def _desks(_: Engine) -> None:
    """Compile the largest share. Its functions have many helpers in common, which one process types only once."""
    rules = np.zeros(1, RULES)
    run_stretches(rules, [], stretches_of([], 0), AtWakeup.PASS)
    submit_orders(rules, [], np.zeros(0, ORDER))
    compile_rollouts()


def _plant(_: Engine) -> None:
    ADVANCE_LANES.address(advance_lanes)
    model_address(None)


def _playbooks(_: Engine) -> None:
    for name in MODES:
        policy_address(name)


def _episode(engine: Engine) -> None:
    Episode(engine, sample_scenario(engine.recipe, AMBIGUOUS_SEED)).survey()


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
