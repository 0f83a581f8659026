"""Print how fast `play` gets through the calls of a stand-in agent that needs 0.2 s for each, at two concurrencies.

The stand-in reads the text and follows `frugal`. Serial play has a steady pace, so it plays only a few episodes.
Usage: concurrency.py [EPISODES]
"""

import asyncio
import sys
import time

from tegva.benchmark import play
from tegva.simulation.view import View

SECONDS_A_CALL, SERIAL_EPISODES = 0.2, 3


def pace(episodes: int, concurrency: int, sleeps: bool) -> float:
    """Return the calls a second, from the stand-in's first call to the end of `play`."""
    calls = []

    async def stand_in(view: View) -> object:
        calls.append((time.perf_counter(), time.process_time()))
        view.text()
        await asyncio.sleep(SECONDS_A_CALL)
        if sleeps:
            view.wake_at_news()
        return view.playbook("frugal")

    play("stress", rules=[], policies={"stand_in": stand_in}, episodes=episodes, concurrency=concurrency)
    seconds, cpu = time.perf_counter() - calls[0][0], time.process_time() - calls[0][1]
    print(
        f"  --concurrency {concurrency}: {len(calls):,} calls in {seconds:.1f} s, with {cpu:.1f} s of CPU", flush=True
    )
    return len(calls) / seconds


def main() -> None:
    episodes = int(sys.argv[1]) if sys.argv[1:] else 200
    for sleeps, words in ((False, "at every wake-up"), (True, "at news")):
        print(f"Called {words}:")
        print(f"  {pace(episodes, 32, sleeps) / pace(SERIAL_EPISODES, 1, sleeps):.1f} times as fast")


if __name__ == "__main__":
    main()
