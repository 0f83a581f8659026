"""Does the boosted rule still beat the playbooks when it plays whole episodes?

It plays its first decision only, then its first six, with `act_first` taking over; and then all of them.
"""

import argparse

from tegva import benchmark
from tegva.environment.tables import results_text

BOOSTED = "gbm_belief_trained"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipe", help="natural, stress or a file")
    parser.add_argument("rules", help="the folder of `tegva evaluate OUT --save FOLDER`, for a build of that recipe")
    parser.add_argument("--episodes", type=int, default=300)
    parser.add_argument(
        "--whole-episodes", type=int, default=64, help="alone, the rule takes hundreds of actions in each"
    )
    parser.add_argument("--workers", type=int, default=1)
    options = parser.parse_args()
    for hand_over, episodes in ((1, options.episodes), (6, options.episodes), (None, options.whole_episodes)):
        settings = {"episodes": episodes, "hand_over": hand_over, "workers": options.workers}
        results = benchmark.play(options.recipe, rules=[BOOSTED], load=[options.rules], **settings)
        uses = ", ".join(f"{tool} {count:.1f}" for tool, count in results["tool_use"][BOOSTED].items() if count)
        print(f"{results_text(results)}\nTools that {BOOSTED} used in an episode: {uses}\n", flush=True)


if __name__ == "__main__":
    main()
