"""Figures of a build that has attacks."""

import numpy as np

from tegva.dataset.lookups import ACTION_TOOL
from tegva.statistics.choices import Choices
from tegva.statistics.figures.ambiguity import forecast_figures
from tegva.statistics.pool import Pool
from tegva.statistics.reductions import Figures, count, mean, prefixed
from tegva.vocabulary import ATTACK_TOOLS, TOOLS, Cause


def alone_best(pool: Pool, labels: Choices, tool: str) -> np.ndarray:
    """Return whether the tool is cheaper than every other at each decision, or NaN where it is not offered."""
    members = ACTION_TOOL[pool.candidates["action"]] == TOOLS.index(tool)
    return np.where(pool.menus.any(members), ~labels.co_optimal(~members), np.nan)


def attack_figures(pool: Pool) -> Figures:
    """Return the counts of attacked decisions, the posterior's calibration, and how often each attack tool is best."""
    attacked, ambiguous = pool.decisions["cause"] == Cause.LINK_ATTACK, pool.decisions["ambiguous"]
    figures: Figures = {
        "decisions": count(attacked),
        "decisions_without_cover": count(attacked & ~ambiguous),
        "decisions_beyond_belief": count(pool.decisions["beyond_belief"]),
        **forecast_figures(pool.decisions["p_attack"][ambiguous], attacked[ambiguous]),
    }
    for tool in ATTACK_TOOLS:
        figures[f"{tool}_optimal_share"] = mean(alone_best(pool, pool.hindsight, tool))
        figures[f"belief.{tool}_optimal_share"] = mean(alone_best(pool, pool.belief, tool))
    return prefixed("attack", figures)
