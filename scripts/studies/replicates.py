"""How much of "gathering is optimal" remains at 64 replicates? On ambiguous decisions, under belief labels."""

import numpy as np
from relabelled_episodes import development_tables, figure, of_seeds, parse_options, simulated
from scipy.special import stdtrit

import tegva
from tegva.dataset.labels import decision_rows, label_arrays
from tegva.dataset.menus import Menus
from tegva.recipe import load_recipe
from tegva.statistics.choices import Choices
from tegva.statistics.formatting import aligned
from tegva.statistics.replicates import runner_up_not_separated

MOST = 64


def costs_by_replicate(tables, recipe) -> dict[str, np.ndarray]:
    """[candidates, replicates], for hindsight and for belief."""
    single, grid = load_recipe(recipe, {"replicates": 1}), tables["rollouts"].reshape(-1, MOST)
    labels = [label_arrays(tables | {"rollouts": grid[:, k].copy()}, single) for k in range(MOST)]
    return {name: np.column_stack([each[name] for each in labels]) for name in ("y_J", "y_J_belief")}


def gains(choices: Choices, costs: np.ndarray) -> np.ndarray:
    """[decisions, replicates]: the cost of these labels' best direct action, less that of their best observation."""
    act, gather = choices.cheapest(~choices.observe), choices.cheapest(choices.observe)
    return np.where(np.isnan(choices.gap)[:, None], np.nan, costs[act] - costs[gather])


def main() -> None:
    options = parse_options(__doc__, episodes=120)
    data = tegva.open(options.build, hidden=True)
    stored, few = development_tables(data), data.recipe.replicates
    chosen = stored["episodes"]["seed"][stored["episodes"]["ambiguous"]][: options.episodes]
    tables = simulated(load_recipe(data.recipe, {"replicates": MOST}), chosen, options)
    if not np.array_equal(
        tables["rollouts"][tables["rollouts"]["replicate"] < few], of_seeds(stored, chosen)["rollouts"]
    ):
        raise SystemExit(f"The first {few} replicates differ from the build's. Build it again with this release.")

    seeds, costs = tables["decisions"]["seed"], costs_by_replicate(tables, data.recipe)
    menus, belief = Menus(decision_rows(tables["decisions"], tables["candidates"])), costs["y_J_belief"]

    def choices(grid: np.ndarray) -> Choices:
        return Choices(menus, tables["candidates"]["action"], grid.mean(axis=1))

    first, full = choices(belief[:, :few]), choices(belief)
    rows = [("replicates", "gathering is optimal", f"minus {few} replicates", "runner-up not separated")]
    for count in (4, 8, 16, 32, MOST):
        gather, hindsight = choices(belief[:, :count]).gather, costs["y_J"][:, :count]
        unresolved = runner_up_not_separated(choices(hindsight), hindsight)
        cells = figure(gather, seeds), figure(gather - first.gather, seeds, signed=True), figure(unresolved, seeds)
        rows.append((str(count), *cells))
    print(f"{len(seeds):,} decisions of {len(chosen):,} ambiguous episodes\n\n{aligned(rows)}\n")

    # Chosen on one half of the replicates and tested on the other, so that the choice does not flatter the test.
    half = choices(belief[:, : MOST // 2])
    held_out = gains(half, belief[:, MOST // 2 :])
    margin = stdtrit(MOST // 2 - 1, 0.975) * held_out.std(axis=1, ddof=1) / np.sqrt(MOST // 2)
    confirmed = np.where(np.isnan(half.gap), np.nan, (half.gather == 1) & (held_out.mean(axis=1) > margin))
    gathered, acted = (np.where(first.gather == answer, 1.0, np.nan) for answer in (1, 0))
    later_gain = gains(first, belief[:, few:]).mean(axis=1)
    rows = [
        (f"Of the answers 'gather' at {few}, still so at {MOST}", figure(gathered * full.gather, seeds)),
        (f"Of the other answers at {few}, 'gather' at {MOST}", figure(acted * full.gather, seeds)),
        (f"Gain of a 'gather' at {few}, as labelled", figure(-gathered * first.gap, seeds, is_share=False)),
        (f"The same choices on the other {MOST - few}", figure(gathered * later_gain, seeds, is_share=False)),
        ("'Gather' on 32 replicates and significant on the other 32", figure(confirmed, seeds)),
    ]
    print(aligned(rows))


if __name__ == "__main__":
    main()
