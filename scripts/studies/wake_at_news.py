"""Measure what "wake me at news" saves, and what it costs, when `frugal` is played as a function of a view.

python scripts/studies/wake_at_news.py stress operations --episodes 200
"""

import argparse

import numpy as np

import tegva


class Reader:
    """Follows `frugal`, and counts the calls and the characters that a language model would have been sent."""

    def __init__(self, sleeps: bool, or_in: float | None) -> None:
        self.sleeps, self.or_in = sleeps, or_in
        self.calls = self.characters = self.briefing = 0

    def __call__(self, view):
        self.calls += 1
        self.characters += len(view.text(since=view.notes.get("seen")))
        self.briefing = len(view.briefing())
        if self.sleeps:
            view.notes["seen"] = view
            view.wake_at_news(self.or_in)
        return view.playbook("frugal")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recipes", nargs="+")
    parser.add_argument("--episodes", type=int, default=200)
    parser.add_argument("--awake-episodes", type=int, help="count the awake policy's calls on only this many")
    parser.add_argument("--or-in", type=float, help="the longest sleep, in seconds")
    options = parser.parse_args()
    for recipe in options.recipes:
        for name, episodes in (("awake", options.awake_episodes or options.episodes), ("asleep", options.episodes)):
            reader = Reader(name == "asleep", options.or_in)
            results = tegva.benchmark.play(recipe, rules=[], policies={name: reader}, episodes=episodes, strict=True)
            costs = results["episode_costs"]
            differences = np.subtract(costs[name], costs["frugal"])
            print(
                f"{recipe}, {name}, {episodes} episodes: {reader.calls / episodes:.1f} calls and "
                f"{reader.characters / episodes:,.0f} characters an episode, and a briefing of {reader.briefing:,}. "
                f"Cost {np.mean(costs[name]):.3f}, or {differences.mean():+.3f} beside frugal; "
                f"{np.count_nonzero(np.abs(differences) > 1e-9)} episodes differ."
            )


if __name__ == "__main__":
    main()
