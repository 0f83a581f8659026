"""Step 64 environments, and print their pace as JSON. benchmark.py runs this in either version.

At one wake-up in ten the agent takes an allowed action at random. Usage: vector_steps.py STEPS
"""

import json
import sys
import time

import gymnasium
import numpy as np

import tegva  # noqa: F401 (registers the environment)

COPIES, SETTLING_STEPS = 64, 200  # After these steps, the episodes no longer end together.


def main() -> None:
    envs = gymnasium.make_vec("tegva/IncidentResponse-v1", COPIES)
    draws, nothing = np.random.default_rng(0), envs.single_action_space.n - 1
    _, infos = envs.reset(seed=1000)
    for steps in (SETTLING_STEPS, int(sys.argv[1])):
        started, episodes = time.process_time(), 0
        for _ in range(steps):
            masks = infos["action_mask"]
            at_random = (draws.random(masks.shape) * masks).argmax(axis=1)
            actions = np.where(draws.random(COPIES) < 0.1, at_random, nothing)
            _, _, tripped, ended, infos = envs.step(actions)
            episodes += int(np.sum(tripped | ended))
    print(json.dumps({"episodes": episodes, "steps": steps * COPIES, "seconds": time.process_time() - started}))


if __name__ == "__main__":
    main()
