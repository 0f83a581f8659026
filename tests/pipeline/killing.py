"""A program that starts one build again and again, and kills it with SIGKILL at a chosen step.

It forks from a process that has the simulator loaded, so that an attempt costs little. Each line of input is
`[out, episodes, name, count]`: die just before the count-th change to a file whose path holds `name`.
"""

import json
import os
import signal
import sys

from tegva.pipeline.canary import identify
from tegva.recipe import load_recipe
from tegva.simulation.settings import Settings
from tests.pipeline.helpers import QUICK, build

CHANGES = {"os.rename": 1, "os.link": 1, "os.remove": 0}  # and which argument is the file


def die_before(name, count):
    def hook(event, arguments):
        nonlocal count
        if event in CHANGES and name in str(arguments[CHANGES[event]]) and (count := count - 1) == 0:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


if __name__ == "__main__":
    identify(Settings(load_recipe()))
    for line in sys.stdin:
        out, episodes, name, count = json.loads(line)
        if (child := os.fork()) == 0:
            die_before(name, count)
            build(out, "stress", overrides=QUICK | {"episodes": episodes})
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
