"""Plays the published episodes with the published noise, to tell chance from a difference in the rules.

Usage: python scripts/studies/replay_published_noise.py natural|stress

tegva's noise has the kernel's distribution but not its sequence. Here the kernel's own generator, called in the order
of the published run, fills the tape instead. The figures that need no rollouts should then be the published ones.
"""

import sys
from collections import Counter
from dataclasses import replace

import numba
import numpy as np
from tegva.labelling.behaviour import BehaviourRun
from tegva.labelling.simulation import prepare

from tegva.clock import STEP_HOURS, WINDOW_STEPS
from tegva.dataset.split_rule import split_of
from tegva.plant import disturbances
from tegva.plant.noise import NOISE_LEVELS
from tegva.plant.tape import WRITE_AHEAD
from tegva.recipe import load_recipe
from tegva.world.lanes import ADVANCE_LANES
from tegva.world.scenario import sample_scenario

BASE, REACH, DRIVER = disturbances.BASE_CONDITIONS, disturbances.WALK_REACH, disturbances.WALK_DISTURBANCE
HOURS, HALF_RANGE, CHANGES = disturbances.SEGMENT_HOURS, disturbances.SEGMENT_HALF_RANGE, disturbances.STEP_CHANGES
BURSTS = (9, 10, 11)  # never switched on in the published sets; the kernel draws for them last
WALK_ORDER = (*range(9), *range(12, 20), *BURSTS)
TAPE = np.zeros((16_001, 41 + 20))  # by step: the noise of each channel, then the conditions


@numba.njit
def uniform(generator):
    product = generator[0] * 9228907.0
    generator[0] = product - 2.0**32 * np.floor(product * 2.0**-32)
    return generator[0] * 2.0**-32


@numba.njit
def draw_noise(generator, row, first, end, unread):
    """`unread` counts the kernel's extra outputs, which take their draws too."""
    for channel in range(first, end + unread):
        total = 0.0
        for _ in range(12):
            total += uniform(generator)
        if channel < end:
            row[channel] = (total - 6.0) * NOISE_LEVELS[channel]


@numba.njit
def move_walks(generator, walks, time, active):
    for index in WALK_ORDER:
        _, end, _, goal = walks[index]
        if time >= end:
            hours, next_goal = HOURS[index] + HALF_RANGE[index] * (2 * uniform(generator) - 1), BASE[index]
            if index not in BURSTS:
                next_goal += REACH[index] * (2 * uniform(generator) - 1) * (active & DRIVER[index] != 0)
                uniform(generator)  # a slope, whose range is zero
            walks[index] = end, end + hours, goal, next_goal


@numba.njit
def write_kernel_tape(tape, seed, background, incident, onset_step):
    generator = np.array([float(seed)])
    walks = np.stack((np.zeros(20), np.full(20, 0.1), BASE, BASE), axis=1)  # start, end, and the values there
    gas_period = np.float64(np.float32(0.1))
    time, next_gas, next_product = 0.0, gas_period, 0.25
    for step in range(1, len(tape)):
        active = 1 << background | (1 << incident if step >= onset_step else 0)
        move_walks(generator, walks, time + STEP_HOURS / 2, active)  # RK4's middle stage
        time += STEP_HOURS
        move_walks(generator, walks, time, active)
        draw_noise(generator, tape[step], 0, 22, 8)
        if time >= next_gas:
            draw_noise(generator, tape[step], 22, 36, 24)
            next_gas += gas_period
        if time >= next_product:  # at step 500 k or the next, as rounding has it; tegva takes the next
            draw_noise(generator, tape[min(step // 500 * 500 + 1, len(tape) - 1)], 36, 41, 0)
            next_product += 0.25
        for index in range(20):
            start, end, value, goal = walks[index]
            share = (time - start) / (end - start)
            tape[step, 41 + index] = value + (goal - value) * share * share * (3 - 2 * share)
        for change in CHANGES:
            if active >> change.idv & 1:
                tape[step, 41 + change.condition] = tape[step, 41 + change.condition] * change.factor + change.shift


def engine_on_tape(name):
    """An engine without noise of its own, whose single lane reads TAPE."""
    engine = prepare(load_recipe(name, {"plant.noise_scale": 0}))
    advance, call_advance = int(engine.rules["advance_lanes"][0]), ADVANCE_LANES.call
    address, shape = TAPE.ctypes.data, TAPE.shape

    @numba.extending.intrinsic
    def pointer(typing, number):
        kind = numba.types.CPointer(numba.float64)
        return kind(number), lambda context, builder, _, given: builder.inttoptr(given[0], context.get_value_type(kind))

    @numba.njit
    def write_nothing(tapes, first, last):
        pass

    @numba.njit
    def advance_on_tape(block, tapes, rules, step, last):
        row, ahead = numba.carray(pointer(address), shape)[step], tapes.ahead[step % WINDOW_STEPS]
        for channel in range(22):
            ahead.noise[channel, 0] = row[channel]
        for channel in range(22, 41):
            block.plant.in_analysis[channel, 0] += row[channel]
        for slot in range(tapes.moved_count):
            ahead.moved[slot, 0] = row[41 + tapes.moved[slot]]
        call_advance(advance, block, tapes, rules, step, last)

    rules = engine.rules.copy()
    rules["write_ahead"] = WRITE_AHEAD.address(write_nothing)
    rules["advance_lanes"] = ADVANCE_LANES.address(advance_on_tape)
    return replace(engine, rules=rules), (write_nothing, advance_on_tape)


def main(name):
    engine, _kept_alive = engine_on_tape(name)
    figures, episodes = Counter(), 0
    for seed in engine.recipe.seeds:
        scenario, split = sample_scenario(engine.recipe, seed), split_of(seed)
        write_kernel_tape(TAPE, seed, scenario.background, scenario.disturbance, scenario.onset_step)
        run = BehaviourRun(engine, seed)
        run.play()
        figures[f"{split}.decisions"] += len(run.decisions)
        figures[f"{split}.candidates"] += len(run.candidates)
        if split == "test":
            continue
        episodes += 1
        figures["dev.episodes.trip_rate_under_behaviour"] += run.episode.trip_code > 0
        for worlds in (point.worlds for point in run.points if len(point.worlds) == 2):
            figures["dev.amb.decisions"] += 1
            figures["dev.amb.twin_excluded"] += int(worlds["excluded"][1])
            figures["dev.amb.brier"] += float(worlds["weight"][1] ** 2)
    figures["dev.episodes.trip_rate_under_behaviour"] /= episodes
    figures["dev.amb.brier"] /= figures["dev.amb.decisions"]
    for key, value in sorted(figures.items()):
        print(f"{key:40}{value:.6g}")


if __name__ == "__main__":
    if sys.argv[1:] not in (["natural"], ["stress"]):
        sys.exit(__doc__)
    main(sys.argv[1])
