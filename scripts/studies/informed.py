"""How often do escalation and field checks become optimal when `informed` follows the first action?"""

import numpy as np
from relabelled_episodes import development_tables, figure, of_seeds, parse_options, simulated

import tegva
from tegva.dataset.labels import decision_arrays, decision_rows, label_arrays
from tegva.dataset.menus import Menus
from tegva.recipe import load_recipe
from tegva.statistics.choices import TOLERANCE
from tegva.statistics.formatting import aligned
from tegva.vocabulary import ACTIONS, Tool

TOOL_OF_ACTION = np.array([action.tool for action in ACTIONS])
TOOLS = {"escalation": Tool.ESCALATE, "field check": Tool.VERIFY_SENSOR, "trace": Tool.TRACE_LINK}


def is_optimal(menus: Menus, costs: np.ndarray, uses_tool: np.ndarray) -> np.ndarray:
    """1 at each decision where the tool is strictly cheaper than everything else."""
    return 1.0 * (menus.lowest(costs, uses_tool) < menus.lowest(costs, ~uses_tool) - TOLERANCE)


def main() -> None:
    options = parse_options(__doc__, episodes=400)
    data = tegva.open(options.build, hidden=True)
    stored = development_tables(data)
    chosen = stored["episodes"]["seed"][: options.episodes]
    before, after = (
        of_seeds(stored, chosen),
        simulated(load_recipe(data.recipe, {"follow_up": "informed"}), chosen, options),
    )
    if not np.array_equal(before["candidates"], after["candidates"]):
        raise SystemExit("The decisions differ from the build's. Build it again with this release.")

    seeds, ambiguous = before["decisions"]["seed"], decision_arrays(before)["dec_family"]
    menus, tools = (
        Menus(decision_rows(before["decisions"], before["candidates"])),
        TOOL_OF_ACTION[before["candidates"]["action"]],
    )
    labels = [label_arrays(tables, data.recipe) for tables in (before, after)]
    print(f"{len(seeds):,} decisions of {len(chosen):,} episodes, {ambiguous.sum():,} of them ambiguous")
    for title, name, kept in (
        ("belief labels, all decisions", "y_J_belief", 1.0),
        ("belief labels, ambiguous decisions", "y_J_belief", np.where(ambiguous, 1.0, np.nan)),
        ("hindsight labels, all decisions", "y_J", 1.0),
    ):
        rows = [(title, data.recipe.follow_up, "informed", "difference", "decisions")]
        for words, tool in TOOLS.items():
            old, new = (kept * is_optimal(menus, each[name], tools == tool) for each in labels)
            counts = f"{np.nansum(old):.0f} -> {np.nansum(new):.0f}"
            rows.append((f"{words} is optimal", *_compared(old, new, seeds, True), counts))
        old, new = (kept * menus.lowest(each[name]) for each in labels)
        print(f"\n{aligned([*rows, ('cost of the best candidate', *_compared(old, new, seeds, False), '')])}")


def _compared(old: np.ndarray, new: np.ndarray, seeds: np.ndarray, is_share: bool) -> list[str]:
    difference = figure(new - old, seeds, is_share=is_share, signed=True)
    return [figure(old, seeds, is_share=is_share), figure(new, seeds, is_share=is_share), difference]


if __name__ == "__main__":
    main()
