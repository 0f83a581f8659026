"""Play one `Simulation` at a time, and print the pace as JSON. benchmark.py runs this in either version.

The policy scores the actions from the flat observation. At one wake-up in ten it takes the best that is allowed.
Usage: one_simulation.py EPISODES
"""

import json
import sys
import time

import numpy as np

import tegva

FIRST_SEED = 1000


def main() -> None:
    draws, run = np.random.default_rng(0), tegva.Simulation("natural")
    run.submit(0)  # This and the first observation load the compiled code.
    view = run.view()
    weights = draws.normal(size=(len(view.mask), len(view.observation)))
    episodes, steps, cost, started = int(sys.argv[1]), 0, 0.0, time.process_time()
    for seed in range(FIRST_SEED, FIRST_SEED + episodes):
        run = tegva.Simulation("natural", seed=seed)
        while run.advance():
            view, steps = run.view(), steps + 1
            scores = weights @ view.observation
            if draws.random() < 0.1:
                run.submit(np.where(view.mask, scores, -np.inf).argmax())
        cost += run.hidden.cost
    print(json.dumps({"episodes": episodes, "steps": steps, "cost": cost, "seconds": time.process_time() - started}))


if __name__ == "__main__":
    main()
