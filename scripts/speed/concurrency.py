"""Print how long `play` takes for a stand-in agent that needs 0.2 s a call, with 32 episodes in flight and with one.

The stand-in follows `frugal` and sleeps until there is news. Usage: concurrency.py [EPISODES]
"""

import asyncio
import sys
import time

from tegva.benchmark import play
from tegva.simulation.view import View

SECONDS_A_CALL = 0.2


def timed(episodes: int, concurrency: int) -> tuple[float, list[float]]:
    """Return the seconds from the stand-in's first call to the end of `play`, and its cost in each episode."""
    calls = []

    async def stand_in(view: View) -> object:
        calls.append(time.perf_counter())
        view.text()
        await asyncio.sleep(SECONDS_A_CALL)
        view.wake_at_news()
        return view.playbook("frugal")

    results = play("stress", rules=[], policies={"stand_in": stand_in}, episodes=episodes, concurrency=concurrency)
    seconds = time.perf_counter() - calls[0]
    print(f"--concurrency {concurrency}: {len(calls):,} calls in {seconds:.1f} s", flush=True)
    return seconds, results["episode_costs"]["stand_in"]


def main() -> None:
    episodes = int(sys.argv[1]) if sys.argv[1:] else 200
    (fast, costs), (slow, serial_costs) = timed(episodes, 32), timed(episodes, 1)
    print(f"{slow / fast:.1f} times as fast, with {'the same' if costs == serial_costs else 'OTHER'} costs")


if __name__ == "__main__":
    main()
