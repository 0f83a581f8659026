"""Prints as JSON the CPU time of one policy's episodes in `play`. For benchmark.py, which runs it in either version.

Usage: played_policy.py RULE EPISODES
"""

import json
import sys
import time

from tegva.benchmark import play


def main() -> None:
    rule, episodes = sys.argv[1:]
    play("stress", rules=[rule], episodes=1)  # loads the compiled code
    notices: list[tuple[str, float]] = []
    play(
        "stress",
        rules=[rule],
        episodes=int(episodes),
        notify=lambda text: notices.append((text, time.process_time())),
    )
    texts, times = zip(*notices, ("", time.process_time()), strict=True)
    own = next(index for index, text in enumerate(texts) if text.startswith(f"Playing {rule} "))
    print(json.dumps({"seconds": times[own + 1] - times[own]}))


if __name__ == "__main__":
    main()
