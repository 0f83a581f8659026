"""The simulator's profile by stage, for benchmark.py.

Compiled code reaches the plant and the noise by address, so timing them takes only a timed function in between.
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from tegva.jit.blocks import allocate
from tegva.jit.lanes import WIDTH
from tegva.labelling import branching
from tegva.pipeline.planning import PART_SIZE
from tegva.plant.dynamics import PLANT, evaluate_model, start_plant
from tegva.plant.operating_points import BASE_CASE
from tegva.plant.tape import WRITE_AHEAD
from tegva.recipe import load_recipe
from tegva.simulation.recording.episode import record_together
from tegva.simulation.recording.tables import tables_of
from tegva.simulation.settings import Settings
from tegva.simulation.warming import start_engine
from tegva.world.engine import model_address
from tegva.world.physical.lanes import ADVANCE_LANES


@intrinsic
def add_ticks(typing: Any, address: Any, sign: Any) -> Any:
    """Adds the CPU's clock to the counter at an address, or takes it away."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        word = ir.IntType(64)
        clock = cgutils.get_or_insert_function(builder.module, ir.FunctionType(word, []), "llvm.readcyclecounter")
        counter = builder.inttoptr(arguments[0], word.as_pointer())
        ticks = builder.mul(builder.call(clock, []), arguments[1])
        builder.store(builder.add(builder.load(counter), ticks), counter)
        return context.get_dummy_value()

    return numba.none(numba.int64, numba.int64), emit


def model_step_seconds(address: int) -> float:
    plants = allocate(PLANT)
    start_plant(plants, address, BASE_CASE)
    started = time.perf_counter()
    evaluate_model(plants["process"], address, 500_000)
    return (time.perf_counter() - started) / 500_000


def print_profile(episodes: int) -> None:
    engine = start_engine(Settings(load_recipe("stress")))
    ticks = np.zeros(3, np.int64)
    plant_ticks, noise_ticks, all_ticks = (ticks.ctypes.data + 8 * index for index in range(3))
    advance, write = int(engine.rules["advance_lanes"][0]), int(engine.rules["write_ahead"][0])
    call_advance, call_write = ADVANCE_LANES.call, WRITE_AHEAD.call

    @numba.njit
    def timed_advance(block, tapes, traffic, rules, first, last):
        add_ticks(plant_ticks, -1)
        call_advance(advance, block, tapes, traffic, rules, first, last)
        add_ticks(plant_ticks, 1)

    @numba.njit
    def timed_write(tapes, first, last):
        add_ticks(noise_ticks, -1)
        call_write(write, tapes, first, last)
        add_ticks(noise_ticks, 1)

    @numba.njit("void(int64)")
    def mark(sign):
        add_ticks(all_ticks, sign)

    rules = engine.rules.copy()
    rules["advance_lanes"], rules["write_ahead"] = (
        ADVANCE_LANES.address(timed_advance),
        WRITE_AHEAD.address(timed_write),
    )
    tables_of(record_together(engine, engine.recipe.seeds[1:2]), branching.Brancher(engine))  # loads the cached code
    timed_engine = replace(engine)
    timed_engine.rules[:] = rules
    brancher = branching.Brancher(timed_engine)
    spent: Counter[str] = Counter()

    def timed(stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def run(*arguments: Any) -> Any:
            started = time.perf_counter()
            result = function(*arguments)
            spent[stage] += time.perf_counter() - started
            return result

        return run

    def label_part(seeds: range) -> list[np.ndarray]:
        recordings = timed("episodes", record_together)(engine, seeds)
        return [tables["rollouts"]["steps"] for tables in tables_of(recordings, brancher)]

    def label_all() -> list[np.ndarray]:
        parts = (engine.recipe.seeds[first : first + PART_SIZE] for first in range(0, episodes, PART_SIZE))
        return [steps for seeds in parts for steps in label_part(seeds)]

    untimed = branching.fill_tape, branching.run_batch
    branching.fill_tape, branching.run_batch = map(timed, ("desk tapes", "batches"), untimed)
    mark(-1)
    steps = np.concatenate(timed("all", label_all)())
    mark(1)
    branching.fill_tape, branching.run_batch = untimed

    plant, noise = ticks[:2] / ticks[2] * spent["all"]
    stages = {
        "episodes and twins": spent["episodes"],
        "tapes: process noise": noise,
        "tapes: tools and telemetry": spent["desk tapes"],
        "plant": plant,
        "executor and forks": spent["batches"] - plant - noise,
        "packing and tables": spent["all"] - spent["episodes"] - spent["desk tapes"] - spent["batches"],
    }
    print(f"Of the simulator, over {episodes} stress episodes:")
    for stage, seconds in stages.items():
        print(f"    {stage:26} {seconds / episodes * 1e3:6.1f} ms an episode {seconds / spent['all']:5.0%}")
    usage = brancher.usage[0]
    print(
        f"  a step of {WIDTH} lanes takes {plant / usage['vector_steps'] * 1e6:.2f} us, and the model alone "
        f"{model_step_seconds(model_address(None)) * 1e6:.2f} us\n"
        f"  lane occupancy {usage['lane_steps'] / (WIDTH * usage['vector_steps']):.0%}; "
        f"steps saved by sharing {1 - usage['lane_steps'] / steps.sum():.0%} (no-action runs count against both)"
    )
