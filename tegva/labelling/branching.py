"""Packs an episode's decision points into batches, and collects their rollouts as table rows."""

import math
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tegva.jit.blocks import allocate, duplicate
from tegva.jit.lanes import WIDTH
from tegva.labelling.batch import (
    CHECKPOINT,
    NO_ACTION,
    NO_LANE,
    NOTES,
    ORIGIN,
    OUTCOME,
    ROLLOUT,
    USAGE,
    Batch,
    Workspace,
)
from tegva.labelling.futures import Future
from tegva.labelling.pilot import replicates_needed
from tegva.labelling.rollouts import run_batch
from tegva.labelling.snapshot import DecisionPoint, Snapshot
from tegva.plant.numerics import tape_key
from tegva.plant.tape import PROCESS_TAPES, TAPE, process_tapes
from tegva.vocabulary.clock import CHECKPOINT_STEPS, NEVER, WINDOW_STEPS
from tegva.world.desk.records import DESK, ENTRY, EVENT, BufferFull
from tegva.world.desk.tape import ALL_TOOLS, TOOL_DRAWS, WINDOW_DRAWS, DeskTape, fill_tape
from tegva.world.engine import Engine
from tegva.world.physical.injection import INJECTION
from tegva.world.physical.lanes import LANES, TRAFFIC
from tegva.world.policies.plans import PLAN
from tegva.world.rules import RULES

# A deadline is looked for up to three hours ahead, or twelve if the recipe has modes, since four of them trip slowly.
DEADLINE_STEPS, DEADLINE_STEPS_WITH_MODES = 6000, 24_000
SPARE_ENTRIES, TOOL_STARTS = 32, 16  # enough for the published recipes; a batch that needs more runs again
MOST_GROWTH = 4096  # the largest factor by which those two are raised
# For each engine, the set of tools that a rollout has started more often than stratified sampling has draws for. Only
# those get streams of their own, which are slow to seed. A batch that finds one more runs again.
_repeated_tools: WeakKeyDictionary[Engine, int] = WeakKeyDictionary()


class Branch(NamedTuple):
    """One tape from one decision point, and all the rollouts on it."""

    point: DecisionPoint
    future: Future | None  # the tape's draws, or None for the episode's own noise
    snapshots: tuple[Snapshot, ...]  # the worlds to roll out in
    actions: np.ndarray  # the first actions to try in each
    ends: tuple[int, int]  # the last step, and the last if the defender is woken in it
    rows: np.ndarray  # the row of each outcome, by snapshot and action


@dataclass
class Brancher:
    """Runs the rollouts of decision points. `share_lanes` affects only the speed."""

    engine: Engine
    share_lanes: bool = True

    def __post_init__(self) -> None:
        self.usage = np.zeros(1, USAGE)

    def roll_out(self, points: list[DecisionPoint], dtype: np.dtype | None = None) -> np.ndarray:
        """Roll out every candidate, world and replicate of one episode's decision points. Return the rollouts table."""
        dtype = dtype or self.engine.tables["rollouts"]
        counts = replicates_needed(self.engine.recipe, points, lambda *given: self.on_futures(dtype, *given)[1])
        futures = [
            list(map(point.futures.replicate, range(count))) for point, count in zip(points, counts, strict=True)
        ]
        return self.on_futures(dtype, points, futures)[0]

    def on_futures(
        self, dtype: np.dtype, points: Sequence[DecisionPoint], futures: Sequence[Sequence[Future]]
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Roll out each point on the futures listed for it.

        Return the rollouts table, and each point's part of it by world, candidate and future.
        """
        recipe = self.engine.recipe
        shapes = [
            (len(point.snapshots), len(point.candidates), len(own)) for point, own in zip(points, futures, strict=True)
        ]
        table = np.zeros(sum(map(math.prod, shapes)), dtype)
        branches, grids, start = [], [], 0
        for point, shape, own_futures in zip(points, shapes, futures, strict=True):
            world, candidate, replicate = np.indices(shape).reshape(3, -1)
            rows = start + np.arange(len(world)).reshape(shape)
            own = table[start : start + rows.size]
            own["seed"], own["step"] = point.seed, point.step
            own["horizon_steps"] = min(point.end_step - point.step, recipe.checkpoints * CHECKPOINT_STEPS)
            own["world"] = point.worlds["world"][point.worlds["reached"]][world]
            own["action"], own["replicate"] = point.candidates[candidate], replicate
            ends = (point.end_step, point.end_if_woken)
            for number, future in enumerate(own_futures):
                snapshots = tuple(snapshot.in_future(point.futures, future) for snapshot in point.snapshots)
                branches.append(Branch(point, future, snapshots, point.candidates, ends, rows[:, :, number]))
            grids.append(own.reshape(shape))
            start += rows.size
        for results in self._run(branches, len(table), recipe.checkpoints):
            for name in results.dtype.names or ():
                table[name] = results[name]
        return table, grids

    def deadlines(self, points: list[DecisionPoint]) -> np.ndarray:
        """Return for each point the steps until the plant would trip if nobody did anything more.

        The result is -1 where it would not trip within DEADLINE_STEPS, or DEADLINE_STEPS_WITH_MODES. An episode needs
        few of these runs, so the points of several fill the vectors better.
        """
        reach = DEADLINE_STEPS_WITH_MODES if self.engine.vocabulary.has_modes else DEADLINE_STEPS
        # One run from a leader also serves the later points that the plant reached without any action.
        leaders: list[DecisionPoint] = []
        rows = np.zeros(len(points), np.int64)
        for index, point in enumerate(points):
            if not (leaders and leaders[-1].drifts_into(point)):
                leaders.append(point)
            rows[index] = len(leaders) - 1
        steps, nothing = np.array([point.step for point in points], np.int64), np.array([NO_ACTION])
        branches = [
            Branch(
                point,
                None,
                (point.snapshots[0].deserted(),),
                nothing,
                (steps[rows == row].max() + reach, NEVER),
                np.array([[row]]),
            )
            for row, point in enumerate(leaders)
        ]
        outcomes = self._run(branches, len(leaders), 1)[0][rows]
        left = outcomes["steps"] + np.array([point.step for point in leaders], np.int64)[rows] - steps
        return np.where((outcomes["trip_code"] > 0) & (left <= reach), left, -1)

    def _run(self, branches: list[Branch], rows: int, half_hours: int) -> tuple[np.ndarray, np.ndarray]:
        """Run the branches, and return the outcomes and checkpoints. A batch that lacks room or draws runs again."""
        outcomes, checkpoints = np.zeros(rows, OUTCOME), np.zeros((rows, half_hours), CHECKPOINT)
        for some in _batches_of(branches):
            growth = 1
            while True:
                batch = self._pack(some, outcomes, checkpoints, growth)
                try:
                    run_batch(batch)
                    break
                except Exception as error:
                    _workspace.cache_clear()  # the failed batch left lanes running in it
                    self.usage["lanes"] = 0
                    if missed := int(batch.tool_draws["missed"].max()):
                        _repeated_tools[self.engine] = _repeated_tools.get(self.engine, 0) | missed
                    else:
                        growth *= 4
                    if not isinstance(error, BufferFull) or growth > MOST_GROWTH:
                        raise
        return outcomes, checkpoints

    def _pack(self, branches: list[Branch], outcomes: np.ndarray, checkpoints: np.ndarray, growth: int) -> Batch:
        """Return the batch for these branches. `growth` multiplies the room in its agendas and tool draws."""
        snapshots = list({id(each): each for branch in branches for each in branch.snapshots}.values())
        origins, rollouts = _list_rollouts(branches, [id(each) for each in snapshots], self.share_lanes)
        entries = max(len(each.agenda) for each in snapshots)
        desks, agendas = np.empty(len(snapshots), DESK), np.empty((len(snapshots), entries + 1), ENTRY)
        for index, snapshot in enumerate(snapshots):
            _bytes(desks[index : index + 1])[:] = _bytes(snapshot.desk)
            _bytes(agendas[index, : len(snapshot.agenda)])[:] = _bytes(snapshot.agenda)
        return Batch(
            self.engine.rules,
            self._process_tapes(branches),
            duplicate(branches[0].point.injection),
            branches[0].point.loop,
            *self._desk_tapes(branches, TOOL_STARTS * growth),
            np.stack([each.lane for each in snapshots]),
            desks,
            agendas,
            origins,
            rollouts,
            outcomes,
            checkpoints,
            self.usage,
            _workspace(
                threading.get_ident(), _round_up(len(rollouts), 512), _round_up(entries + SPARE_ENTRIES * growth, 64)
            ),
        )

    def _process_tapes(self, branches: list[Branch]) -> np.ndarray:
        tapes = np.concatenate([_bytes(branch.point.process_tape) for branch in branches]).view(TAPE)
        keys, onsets = tapes["key"], tapes["onset_step"]
        for tape, (point, future, *_) in enumerate(branches):
            if future is not None:
                keys[tape] = tape_key(self.engine.recipe, *future.entropy)
            elif onsets[tape] > point.step:
                onsets[tape] = NEVER
        return process_tapes(tapes, np.array([branch.point.step for branch in branches]))

    def _desk_tapes(self, branches: list[Branch], starts: int) -> tuple[np.ndarray, np.ndarray]:
        windows = self.engine.recipe.checkpoints * CHECKPOINT_STEPS // WINDOW_STEPS
        window_draws = np.zeros((len(branches), windows), WINDOW_DRAWS)
        tool_draws = np.zeros((len(branches), starts), TOOL_DRAWS)
        # A user's follow-up may print, so it is spared the batches that run again for a tool's draws.
        repeated = _repeated_tools.get(self.engine, 0) if self.engine.follow_up is None else ALL_TOOLS
        for tape, (point, future, *_) in enumerate(branches):
            if future is not None:
                desk_tape = DeskTape(window_draws[tape], tool_draws[tape])
                tools = ALL_TOOLS if future.quantiles is None else repeated
                fill_tape(desk_tape, self.engine.rules, future.entropy, point.outages, tools)
                point.futures.write_tool_draws(future, desk_tape.tools)
        return window_draws, tool_draws


def _batches_of(branches: list[Branch]) -> Iterator[list[Branch]]:
    """Yield the branches, as many at a time as a batch has tapes. An attacker's forged readings serve one episode."""
    by_forgery: dict[int | None, list[Branch]] = defaultdict(list)
    for branch in branches:
        by_forgery[branch.point.seed if branch.point.injection["channels"][0] else None].append(branch)
    for alike in by_forgery.values():
        for first in range(0, len(alike), WIDTH):
            yield alike[first : first + WIDTH]


def compile_rollouts() -> None:
    """Run a batch without rollouts, so that the code can be compiled before any episode has been played."""
    single = {"rules": RULES, "tapes": PROCESS_TAPES, "injection": INJECTION, "usage": USAGE}
    lists = {"snapshot_desks": DESK, "origins": ORIGIN, "rollouts": ROLLOUT, "outcomes": OUTCOME}
    grids = {"loop": "f8", "window_draws": WINDOW_DRAWS, "tool_draws": TOOL_DRAWS, "checkpoints": CHECKPOINT}
    grids |= {"snapshot_lanes": "u8", "snapshot_agendas": ENTRY}
    shapes: Any = ((single, 1), (lists, 0), (grids, (0, 0)))
    arrays = {name: np.zeros(shape, dtype) for dtypes, shape in shapes for name, dtype in dtypes.items()}
    run_batch(Batch(**arrays, work=_workspace(threading.get_ident(), 0, 0)))


def _list_rollouts(branches: list[Branch], snapshot_ids: list[int], share_lanes: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return the ORIGIN and ROLLOUT rows of a batch."""
    origins: list[tuple[float, ...]] = []
    rollouts: list[tuple[int, ...]] = []
    for tape, branch in enumerate(branches):
        for snapshot, rows in zip(branch.snapshots, branch.rows.tolist(), strict=True):
            first_actions = list(zip(branch.actions.tolist(), rows, strict=True))
            start = (branch.point.step, *branch.ends, snapshot_ids.index(id(snapshot)), tape)
            for riders in [first_actions] if share_lanes else [[one] for one in first_actions]:
                span = (len(rollouts), len(rollouts) + len(riders))
                rollouts += [(len(origins), action, row, NO_LANE, NEVER) for action, row in riders]
                origins.append((*start, *span, snapshot.citation.subjects, snapshot.citation.valid_until))
    return np.array(origins, ORIGIN), np.array(rollouts, ROLLOUT)


@lru_cache(maxsize=2)
def _workspace(thread: int, rollouts: int, entries: int) -> Workspace:
    """Return a thread's workspace of this size. It is kept between batches, since fresh memory is slow to touch."""
    return Workspace(
        blocks=allocate(LANES, rollouts // WIDTH),
        riders=np.zeros(rollouts, np.int64),
        desks=np.zeros(rollouts, DESK),
        agendas=np.zeros((rollouts, entries), ENTRY),
        notes=np.zeros(rollouts, NOTES),
        changed=np.zeros(rollouts, np.int64),
        plans=np.zeros(1, PLAN),
        traffic=allocate(TRAFFIC),
        no_outbox=np.zeros(0, EVENT),
    )


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _bytes(records: np.ndarray) -> np.ndarray:
    return records.view(np.uint8)
