"""Compare this tegva with the last release in alternating rounds, for benchmark.py."""

import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from commands import Version
from tep_studio import RickerMultiLoopController, TennesseeEastmanProcess

HERE = Path(__file__).resolve().parent
Side = TypeVar("Side")


@dataclass
class Bench:
    release: Version
    today: Version
    rounds: int
    rows: list[list[str]] = field(default_factory=list)  # These sum up the comparisons so far.

    def in_turns(self, sides: Sequence[Side], cost: Callable[[Side], float]) -> list[list[float]]:
        """Return each side's cost in each round. Who goes first changes from round to round."""
        costs: dict[Side, list[float]] = {side: [] for side in sides}
        for number in range(self.rounds):
            for side in sides[:: -1 if number % 2 else 1]:
                costs[side].append(cost(side))
        return list(costs.values())

    def compare(self, what: str, unit: str, cost: Callable[[Version], float]) -> tuple[float, float]:
        """Print and return the median costs of the release and of today."""
        costs = self.in_turns((self.release, self.today), cost)
        before, now = map(statistics.median, costs)
        print(f"{what}: {before:.4g} {unit} in the release, {now:.4g} now. {ratios(*costs)}")
        by_round = [one / other for one, other in zip(*costs, strict=True)]
        spread = f"{min(by_round):.2f} to {max(by_round):.2f}"
        self.rows.append([what, unit, f"{before:.4g}", f"{now:.4g}", f"{before / now:.2f}", spread])
        return before, now

    def after_one_run(self, what: str, unit: str, cost: Callable[[Version], float]) -> tuple[float, float]:
        """Compare as `compare` does, after a run of each version in which it compiles what it needs."""
        for version in (self.release, self.today):
            cost(version)
        return self.compare(what, unit, cost)

    def stress_set(self, version: Version, episodes: int = 1000) -> Path:
        """Return the first episodes of the stress set, as this version builds them."""
        folder = version.folder / f"stress-{episodes}"
        if not (folder / "manifest.json").exists():
            version.build("--episodes", episodes, "--workers", 2, name=folder.name)
        return folder


def ratios(first: list[float], second: list[float]) -> str:
    by_round = " ".join(f"{one / other:.2f}" for one, other in zip(first, second, strict=True))
    return f"Ratio {statistics.median(first) / statistics.median(second):.2f}; by round {by_round}"


def peer_seconds() -> float:
    """Return the CPU time of three closed-loop hours of tep-studio with its defaults."""
    plant, controller = TennesseeEastmanProcess(), RickerMultiLoopController()
    readings, _ = plant.reset()
    controller.reset(readings)
    started = time.process_time()
    for _ in range(6000):
        commands, _ = controller.compute_action(readings, time=plant.time)
        readings = plant.advance(commands, control_interval=0.0005).measurements
    return time.process_time() - started


def per_rollout(bench: Bench, what: str, episodes: int, *options: object) -> None:
    """Compare two builds by their time for each rollout, and set that against tep-studio's."""
    peers = []

    def cost(version: Version) -> float:
        peers.append(peer_seconds())
        run = version.build("--episodes", episodes, *options)
        return 1e3 * run.cpu / run.count("rollouts")

    bench.release.build("--episodes", 1, *options)  # Each compiles what it needs.
    bench.today.build("--episodes", 1, *options)
    costs, peer = bench.compare(f"{what}, {episodes} episodes", "ms a rollout", cost), statistics.median(peers)
    before, now = (1e3 * peer / each for each in costs)
    print(f"  tep-studio takes {peer:.3f} s: as long as {before:,.0f} rollouts in the release, and {now:,.0f} now")
