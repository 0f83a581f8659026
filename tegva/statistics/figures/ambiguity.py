"""Figures of the ambiguous decisions: what belief labels change, the posterior, and which actions are best."""

import numpy as np

from tegva.dataset.labels import Arrays
from tegva.dataset.lookups import ACTION_FAMILY, ACTION_TARGET, ACTION_TOOL
from tegva.statistics.choices import TOLERANCE
from tegva.statistics.figures.outcomes import gathering_figures
from tegva.statistics.pool import Pool
from tegva.statistics.reductions import Figures, count, mean, median, prefixed, quantile, ratio
from tegva.vocabulary import FIRST_MODULE, Cause, Family, Tool

BINS = 10
TRIP_COSTS = (25, 50, 200, 400)


def belief_figures(pool: Pool) -> Figures:
    """Return the figures that show how belief labels differ from hindsight labels."""
    hindsight, belief = pool.hindsight, pool.belief
    regret = belief.regret_of(hindsight)
    observation = belief.cheapest(belief.observe)[belief.gather == 1]
    # An export does not say which link the incident is about.
    suspect_traces = action_classes(pool)["trace_pair"][observation] if "pair_link" in pool.decisions else np.empty(0)
    return {
        **gathering_figures(pool),
        "gather_only_under_belief_share": mean(belief.gather * (1 - hindsight.gather)),
        "gather_only_under_hindsight_share": mean(hindsight.gather * (1 - belief.gather)),
        "belief.trace_share_of_optimal_observations": mean(suspect_traces),
        "belief_regret_of_hindsight_best.mean": mean(regret),
        "belief_regret_of_hindsight_best.q95": quantile(regret, 0.95),
        "belief_regret_of_hindsight_best.positive_share": mean(regret > TOLERANCE),
    }


def link_forecasts(pool: Pool) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each decision's posterior of a real or imitated link fault, whether it has one, and the bin."""
    is_link, p_link = pool.decisions["cover"] == Cause.LINK_FAULT, pool.decisions["p_link"]
    return p_link, is_link, bins_of(p_link)


def bins_of(chances: np.ndarray) -> np.ndarray:
    """Return the calibration bin of each probability."""
    return np.minimum(chances * BINS, BINS - 1).astype(np.int64)


def forecast_figures(chances: np.ndarray, outcomes: np.ndarray) -> Figures:
    """Return the expected calibration error and the Brier score of probabilities for outcomes of 0 or 1."""
    return {
        "ece": ratio(np.abs(np.bincount(bins_of(chances), chances - outcomes)).sum(), len(chances)),
        "brier": mean((chances - outcomes) ** 2),
    }


def calibration_figures(pool: Pool) -> Figures:
    """Return the calibration error and the Brier score of the posterior of a link fault."""
    return forecast_figures(*link_forecasts(pool)[:2])


def bin_figures(pool: Pool) -> Figures:
    """Return how many decisions fall into each calibration bin."""
    sizes = np.bincount(link_forecasts(pool)[2], minlength=BINS)
    return {f"p_link_bin_{number}.decisions": int(size) for number, size in enumerate(sizes)}


def twin_figures(pool: Pool) -> Figures:
    """Return the figures of the prior, of excluded twins, and of the evidence that tells the worlds apart."""
    decisions = pool.decisions
    open_pool = pool.where(~decisions["twin_excluded"])
    separated = decisions["trace_separates_worlds"]
    minutes_since_onset = decisions["since_onset"][decisions["since_onset"] >= 0] / 60
    return {
        "prior_link": mean(decisions["prior_link"]),
        "brier_of_prior": mean((decisions["prior_link"] - link_forecasts(pool)[1]) ** 2),
        "twin_excluded": count(decisions["twin_excluded"]),
        "twin_excluded_share": mean(decisions["twin_excluded"]),
        **prefixed("not_excluded", calibration_figures(open_pool)),
        "not_excluded.windows_in_likelihood.mean": mean(open_pool.decisions["report_windows"]),
        "not_excluded.windows_in_likelihood.median": median(open_pool.decisions["report_windows"]),
        "remembered_trace_separates_worlds_share": mean(separated),
        "remembered_trace_separates_worlds.twin_posterior.median": median(decisions["twin_posterior"][separated]),
        "since_onset_min.lower_tercile_edge": quantile(minutes_since_onset, 1 / 3),
        "since_onset_min.upper_tercile_edge": quantile(minutes_since_onset, 2 / 3),
        "belief.bootstrap.best_set_disjoint": mean(decisions["belief_best_set_disjoint"]),
        "belief.bootstrap.gather_flip": mean(decisions["belief_gather_flip"]),
    }


def likeliest_not_most_probable(pool: Pool) -> int:
    """Count the decisions at which the likelihood and the posterior disagree on whether the link is at fault."""
    pool = pool.where(~pool.decisions["twin_excluded"])
    ratio = pool.decisions["log_likelihood_ratio"]
    favoured = np.sign(ratio) * (np.abs(ratio) > TOLERANCE)  # evidence that cancels can leave a rounding error
    return count(favoured * (link_forecasts(pool)[0] - 0.5) < 0)


def action_classes(pool: Pool) -> Arrays:
    """Return a mask of the candidates for each class. A `pair` class acts on the incident's own link or module."""
    actions, group = pool.candidates["action"], pool.decisions["pair_group"][pool.menus.decision]
    tool, target = ACTION_TOOL[actions], ACTION_TARGET[actions]
    pair = (target == pool.decisions["pair_link"][pool.menus.decision]) | (
        (target == FIRST_MODULE + group) & (group >= 0)
    )
    trace, verify, switch = (tool == each for each in (Tool.TRACE_LINK, Tool.VERIFY_SENSOR, Tool.SWITCH_TO_BACKUP))
    repair = (tool == Tool.REPAIR_LINK) | (tool == Tool.REPLACE_IO_MODULE)
    whole_tools = [Tool.MONITOR, Tool.RESTORE_PRIMARY, Tool.RECALIBRATE_SENSOR, Tool.SET_PRODUCTION, Tool.ESCALATE]
    whole_tools += [each for each in (Tool.INSPECT_TRAFFIC, Tool.SECURE_LINK) if (tool == each).any()]
    return {
        "trace_pair": trace & pair,
        "verify_pair": verify & pair,
        "other_observe": (ACTION_FAMILY[actions] == Family.OBSERVE)
        & ~((trace | verify) & pair)
        & ~np.isin(tool, whole_tools),
        "switch_pair": switch & pair,
        "repair_or_replace_pair": repair & pair,
        "other_switch_repair_replace": (switch | repair) & ~pair,
        **{each.name.lower(): tool == each for each in whole_tools},
    }


def class_figures(pool: Pool) -> Figures:
    """Return how often each class of actions is offered, and how often it is among the best."""
    figures = {}
    for name, members in action_classes(pool).items():
        figures[f"class.{name}.offered_share"] = mean(pool.menus.any(members))
        figures[f"class.{name}.co_optimal_share"] = mean(pool.hindsight.co_optimal(members))
        figures[f"class.{name}.belief.co_optimal_share"] = mean(pool.belief.co_optimal(members))
    return figures


def excess_over_historian(pool: Pool) -> Figures:
    """Return what other inquiries cost beyond a historian query on the incident's group, as medians."""
    actions, classes = pool.candidates["action"], action_classes(pool)
    module = FIRST_MODULE + pool.decisions["pair_group"][pool.menus.decision]

    def cost_of(members: np.ndarray) -> np.ndarray:
        rows = pool.menus.first(members)
        return np.where(rows < 0, np.nan, pool.candidates["cost"][rows])

    historian = cost_of((ACTION_TOOL[actions] == Tool.QUERY_HISTORIAN) & (ACTION_TARGET[actions] == module))
    others = {"escalate": "escalate", "verify": "verify_pair", "trace": "trace_pair"}
    return {
        f"{name}_minus_historian_J.median": median(cost_of(classes[key]) - historian) for name, key in others.items()
    }


def trip_cost_figures(pool: Pool, built_trip_cost: float) -> Figures:
    """Return the main figures under other costs of a trip. They are exact, since no policy reads the costs."""
    candidates, ambiguous, backup = pool.candidates, pool.decisions["ambiguous"], pool.decisions["backup"]
    figures: Figures = {}
    for price in TRIP_COSTS:
        hindsight = pool.under(candidates["cost"] + (price - built_trip_cost) * candidates["p_trip"])
        belief = pool.under(candidates["belief_cost"] + (price - built_trip_cost) * candidates["belief_p_trip"])
        at_price = {
            "gather_optimal_share": mean(hindsight.gather),
            "amb.belief.gather_optimal_share": mean(belief.gather[ambiguous]),
            "amb.nobackup.belief.gather_optimal_share": mean(belief.gather[ambiguous & ~backup]),
            "amb.belief_regret_of_hindsight_best.mean": mean(belief.regret_of(hindsight)[ambiguous]),
        }
        figures |= prefixed(f"trip_cost_{price}", at_price)
    return figures
