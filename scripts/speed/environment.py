"""Episodes per second through the environment, against tep-studio's closed loop over the same simulated time.

The playbook plays through `gymnasium.make` with its default wrappers, and every step builds its observation.
tep-studio runs only the plant and its controller, with Euler steps and no recording: its quickest setting.
The two take turns, so that a change in the machine's load falls on both.
"""

import argparse
import statistics
import time

import gymnasium
from tep_studio import ClosedLoopSimulation, TennesseeEastmanProcess

import tegva  # noqa: F401 (registers the environment)


def play(env: gymnasium.Env, seeds: range) -> tuple[float, int]:
    """The simulated hours, warm-ups included, and the wake-ups."""
    hours, wakeups, playbook = 0.0, 0, env.unwrapped.playbook
    for seed in seeds:
        env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            observation, _, terminated, truncated, _ = env.step(playbook("act_first"))
            wakeups += 1
        hours += observation["decision_time"][0] / 3600
    return hours, wakeups


def run_peer(hours: float) -> None:
    loop = ClosedLoopSimulation(simulator=TennesseeEastmanProcess(solver_method="Euler"), horizon=hours)
    if loop.run(seed=1, record_every=10**9).terminated:
        raise RuntimeError("tep-studio tripped, so it did not cover the same time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--recipe", default="natural")
    parser.add_argument("--episodes", type=int, default=40, help="in each round")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    env = gymnasium.make("tegva/IncidentResponse-v0", recipe=options.recipe)
    play(env, range(2))
    run_peer(0.05)
    ratios = []
    for number in range(options.rounds):
        first = env.unwrapped.recipe.first_seed + number * options.episodes
        start = time.process_time()
        hours, wakeups = play(env, range(first, first + options.episodes))
        between = time.process_time()
        run_peer(hours / options.episodes)
        ours, theirs = (between - start) / options.episodes, time.process_time() - between
        ratios.append(theirs / ours)
        print(
            f"{hours / options.episodes:.2f} h and {wakeups / options.episodes:.0f} wake-ups an episode: "
            f"tegva {1 / ours:.1f} episodes a CPU-second, tep-studio {1 / theirs:.2f}, ratio {ratios[-1]:.1f}"
        )
    print(f"Median ratio {statistics.median(ratios):.1f}, from {min(ratios):.1f} to {max(ratios):.1f}")


if __name__ == "__main__":
    main()
