"""Print as JSON the CPU time of one policy's episodes in `play`. benchmark.py runs this in either version.

Usage: played_policy.py RULE EPISODES
"""

import json
import sys
import time

from tegva.benchmark import play
from tegva.simulation.view import View


def hesitant(view: View) -> object:
    """This is the function of a view that benchmark.py times."""
    plan = view.playbook("frugal")
    return {plan: 0.8, "nothing": 0.2} if plan else "nothing"


def main() -> None:
    rule, episodes = sys.argv[1:]
    play("stress", rules=[rule], episodes=1)  # This loads the compiled code.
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
