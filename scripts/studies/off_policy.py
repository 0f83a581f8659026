"""Off-policy estimates of whole episodes' costs, beside the true ones.

    python scripts/studies/off_policy.py FOLDER [--recipe R] [--episodes N]

It logs episodes under `mixture`, which takes the plan of one of three playbooks at each wake-up. A playbook's estimate
weighs each logged episode that it would have played too by the inverse of that episode's propensity.
"""

import argparse
from pathlib import Path

import numpy as np

import tegva
from tegva.benchmark import play
from tegva.statistics.bootstrap import Estimate, resampled_totals, summarise
from tegva.statistics.formatting import with_interval

PLAYBOOKS = ("act_first", "investigate_first", "frugal")
STRAY = 0.2  # at the playbooks' first dispute


def mixture(view):
    """It leans to the playbooks that agree with all that it has done, so that many episodes are wholly one's."""
    plans = {name: tuple(view.playbook(name)) for name in PLAYBOOKS}
    step, earlier, followed, disputes = view.notes.get("last", (0, {}, PLAYBOOKS, 0))
    made = tuple(each.action for each in view.submissions if each.step == step)
    followed = [name for name in followed if earlier.get(name, made) == made] or PLAYBOOKS
    chances = dict.fromkeys(plans.values(), 0.0)
    view.notes["last"] = (view.step, plans, followed, disputes + (len(chances) > 1))
    stray = STRAY / (1 + disputes) ** 2  # at a steady chance, weights would grow exponentially with the disputes
    for name, plan in plans.items():
        chances[plan] += (1 - stray) * (name in followed) / len(followed) + stray / len(PLAYBOOKS)
    return chances


def weight_and_cost(data: tegva.Dataset, moves: np.ndarray, wakeups: np.ndarray, playbook: str) -> tuple[float, float]:
    run, weight = tegva.Simulation(data.recipe, seed=int(wakeups["seed"][0])), 1.0
    for wakeup in wakeups:
        run.advance()
        plan, made = run.view().playbook(playbook), moves[moves["wakeup"] == wakeup["wakeup"]]
        if list(plan) != made["action"].tolist():
            return 0.0, 0.0
        weight /= made["propensity"][0] if plan else wakeup["idle_propensity"]
        run.submit(plan)
    run.advance()
    return weight, run.hidden.cost


def estimate(data: tegva.Dataset, playbook: str) -> tuple[Estimate, float]:
    """Self-normalised, with the effective number of episodes."""
    rows = []
    for split in data.values():
        moves, wakeups = split.records("submissions"), split.records("wakeups")
        for seed in np.unique(wakeups["seed"]):
            rows.append(weight_and_cost(data, moves[moves["seed"] == seed], wakeups[wakeups["seed"] == seed], playbook))
    weights, costs = np.transpose(rows)
    resampled = np.divide(*resampled_totals(np.column_stack([weights * costs, weights])).T)
    value = summarise(weights @ costs / weights.sum(), resampled, np.count_nonzero(weights))
    return value, weights.sum() ** 2 / (weights**2).sum()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--recipe", default="stress")
    parser.add_argument("--episodes", type=int, default=600)
    options = parser.parse_args()
    unlabelled = {"replicates": 1, "horizon": 1800, "decisions.per_episode": 1, "decisions.exploration": 0}
    overrides = unlabelled | {"behaviour": f"{Path(__file__).as_posix()}:mixture"}
    tegva.build(options.folder, options.recipe, episodes=options.episodes, overrides=overrides)
    data = tegva.open(options.folder, hidden=True)
    true = play(options.recipe, rules=[], episodes=options.episodes, first_seed=data.recipe.first_seed)["scores"]
    print("| Policy | Estimate from the log | Effective episodes | Played |\n|---|---|---|---|")
    for playbook in PLAYBOOKS:
        value, effective = estimate(data, playbook)
        played = with_interval(Estimate(**true[playbook]["cost"]), is_share=False)
        print(f"| `{playbook}` | {with_interval(value, is_share=False)} | {effective:.0f} | {played} |")


if __name__ == "__main__":
    main()
