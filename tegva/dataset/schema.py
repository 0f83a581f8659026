"""The raw tables that the simulator makes and a part stores. Everything else in a build is derived from them.

Each is a NumPy structured array, sorted by its leading key columns. Codes index the lists of `tegva.vocabulary`.
A `step` is a time on the episode clock (`tegva.vocabulary.clock.seconds`); a decision's id is (seed, step).
"""

from functools import cache
from typing import Any

import numpy as np

from tegva.vocabulary import PAYLOAD_WIDTH, PUBLISHED

SAMPLED_WORLD = 0  # its twins follow, in the order of their causes and then of their covers

# With the trip, these are the terms of the cost before their weights.
COST_QUANTITIES = [
    ("near_limit_steps", "<i4"),
    ("lost_production_hours", "<f8"),  # hours of nominal production
    ("backup_steps", "<i4"),
    ("resource_units", "<f8"),
]

EPISODES = np.dtype(
    [
        ("seed", "<i8"),
        ("background", "i1"),  # IDV number, 0 for none
        ("cause", "i1"),
        ("target", "i1"),  # the faulty link, module or measurement; -1 for a disturbance
        ("sensor_fault", "i1"),
        ("magnitude", "<f8"),  # signed bias, or drift per hour, as a share of the base reading
        ("disturbance", "i1"),  # IDV number, 0 for none
        ("onset", "<f8"),  # seconds
        ("backup_available", "?"),
        ("ambiguous", "?"),  # another cause looks alike: the episode has a twin
        ("mode", "i1"),
        ("last_step", "<i4"),
        ("trip_code", "i1"),
        ("repaired_step", "<i4"),  # when the fault was removed; -1 if it never was
        *COST_QUANTITIES,
    ]
)

# The evidence pool: items that arrive by the last decision + 300 s, and are valid at a decision or have an event
# time no earlier than the first decision - 1800 s. In log order.
ITEMS = np.dtype(
    [
        ("seed", "<i8"),
        ("item", "<i4"),  # position in the episode's whole log
        ("source", "i1"),
        ("subject", "i1"),  # a target
        ("detail", "i1"),  # an alert's channel, a receipt's tool; else -1
        ("finding", "i1"),  # Alert, Report, healthy or clean (1) or not (0), Cause, Status, wrong channels; else -1
        ("serial", "<i4"),  # the last part of the identifier: the window, or the count of results or receipts
        ("issued_step", "<i4"),
        ("submission", "<i4"),  # the submission that a receipt or result belongs to; else -1
        ("submitted_step", "<i4"),  # when that was submitted; else -1
        ("event_start", "<f8"),
        ("event_time", "<f8"),
        ("arrival_time", "<f8"),
        ("valid_until", "<f8"),
        ("retracted_at", "<f8"),  # as it turned out: a row must hide one that follows its decision
        ("payload", "<f4", (PAYLOAD_WIDTH,)),  # unscaled, in the published layout with its one-hots
    ]
)


def is_valid(items: Any, time: Any) -> Any:
    """Whether each item has arrived by `time`, and has neither expired nor been retracted. Empty slots are not.

    It takes ITEMS rows or evidence arrays, and the compiled world applies it to single items.
    """
    return (items["arrival_time"] <= time) & (time < items["valid_until"]) & (time < items["retracted_at"])


WAKEUPS = np.dtype(
    [
        ("seed", "<i8"),
        ("wakeup", "<i4"),
        ("step", "<i4"),
        ("reasons", "u1"),  # Wake flags
        ("labelled", "?"),
        ("explored", "?"),
        ("admissible", "?", (len(PUBLISHED.actions),)),
        ("plan_size", "<i2"),  # actions in the playbook's plan, whether or not that was submitted
        ("idle_propensity", "<f8"),  # of submitting nothing
        *COST_QUANTITIES,  # since the warm-up
    ]
)

# The relevant items that arrived since the wake-up before. Columns as in ITEMS.
ARRIVALS = np.dtype(
    [
        ("seed", "<i8"),
        ("wakeup", "<i4"),
        ("item", "<i4"),
        ("source", "i1"),
        ("subject", "i1"),
        ("detail", "i1"),
        ("finding", "i1"),
    ]
)

SUBMISSIONS = np.dtype(
    [
        ("seed", "<i8"),
        ("submission", "<i4"),  # from 0 within the episode
        ("wakeup", "<i4"),
        ("step", "<i4"),
        ("action", "i1"),
        ("accepted", "?"),
        ("propensity", "<f8"),
    ]
)

DECISIONS = np.dtype(
    [
        ("seed", "<i8"),
        ("step", "<i4"),
        ("wakeup", "<i4"),
        ("n_candidates", "<i2"),
        ("explored", "?"),
        ("baseline_act_first", "<i2"),  # index among the decision's candidates, or -1
        ("baseline_investigate_first", "<i2"),
        ("onset_applied", "?"),
        ("deadline_steps", "<i4"),  # from the decision to the no-action run's trip; -1 for none in 3 h
        ("trace_separates_worlds", "?"),  # a remembered trace was taken while the pair's primary paths differed
    ]
)

CANDIDATES = np.dtype(
    [
        ("seed", "<i8"),
        ("step", "<i4"),
        ("action", "i1"),
        ("plan_position", "i1"),  # in the behaviour playbook's plan at this decision; -1 if not in it
        ("propensity", "<f8"),  # of being among the submitted actions
    ]
)

# One row for the sampled world of every decision, and one for each of its twins.
WORLDS = np.dtype(
    [
        ("seed", "<i8"),
        ("step", "<i4"),
        ("world", "i1"),
        ("cause", "i1"),
        ("log_prior", "<f8"),
        ("log_likelihood", "<f8"),  # the sum of its terms, whether or not the world is excluded
        ("log_likelihood_reports", "<f8"),
        ("log_likelihood_traces", "<f8"),  # and the verdicts of any other tool
        ("log_likelihood_operator", "<f8"),
        ("report_windows", "<i4"),  # the number of link-report terms
        ("excluded", "?"),  # by deterministic evidence
        ("reached", "?"),  # it had not tripped by the decision, so it has rollouts
        ("weight", "<f8"),  # the posterior
    ]
)


# What a build with the rows of attacks adds at the end of these tables.
ATTACK_FIELDS = {
    "episodes": [
        ("cover", "i1"),  # the cause that the incident is, or imitates; none for an attack with no look-alike
        ("attack", "i1"),
        ("attacked_link", "i1"),  # a target; -1 without an attack
        ("forced_valve", "i1"),  # -1 if none is
        ("forced_value", "<f8"),  # of a forced reading or valve, in its own unit; else 0
        ("returns", "<i4"),
        ("secured_step", "<i4"),  # when the attacker was thrown out; else -1
    ],
    "worlds": [
        ("cover", "i1"),
        ("log_likelihood_intrusions", "<f8"),
        ("log_likelihood_inspections", "<f8"),
        ("log_likelihood_returns", "<f8"),
    ],
}


def likelihood_terms(worlds: np.ndarray) -> list[str]:
    """The names of the terms that a worlds table has."""
    prefix = "log_likelihood_"
    return [name.removeprefix(prefix) for name in worlds.dtype.names or () if name.startswith(prefix)]


def covers_of(rows: np.ndarray) -> np.ndarray:
    """Of episodes or worlds. Without attacks, each cause is its own."""
    return rows["cover" if "cover" in (rows.dtype.names or ()) else "cause"]


def rollout_dtype(checkpoints: int) -> np.dtype:
    """A full (candidate, replicate) grid for each world that was reached. Steps count from the decision.

    Entry c of a checkpoint column is the value after c + 1 half hours, or at the stop if that came first.
    """
    return np.dtype(
        [
            ("seed", "<i8"),
            ("step", "<i4"),
            ("world", "i1"),
            ("action", "i1"),
            ("replicate", "<i2"),
            ("horizon_steps", "<i4"),  # not shortened by a trip
            ("steps", "<i4"),  # to the trip or the horizon
            ("trip_code", "i1"),
            ("first_rejected", "<i4"),  # when the first action was refused, started and completed;
            ("first_started", "<i4"),  # -1 if that had not happened by the stop
            ("first_completed", "<i4"),
            *((name, kind, (checkpoints,)) for name, kind in COST_QUANTITIES),
            ("resolved", "?", (checkpoints,)),  # meaningless in disturbance episodes
            ("mitigated", "?", (checkpoints,)),
        ]
    )


@cache
def table_dtypes(checkpoints: int, actions: int = len(PUBLISHED.actions)) -> dict[str, np.dtype]:
    """The tables above have the published actions. A build with more has wider columns, and `ATTACK_FIELDS`."""
    published = {
        "episodes": EPISODES,
        "items": ITEMS,
        "wakeups": WAKEUPS,
        "arrivals": ARRIVALS,
        "submissions": SUBMISSIONS,
        "decisions": DECISIONS,
        "candidates": CANDIDATES,
        "worlds": WORLDS,
        "rollouts": rollout_dtype(checkpoints),
    }
    wider = {"admissible": ("?", (actions,)), "action": (np.min_scalar_type(-actions),)}
    added = ATTACK_FIELDS if actions > len(PUBLISHED.actions) else {}
    return {
        name: np.dtype([(field, *wider.get(field, kind)) for field, *kind in dtype.descr] + added.get(name, []))
        for name, dtype in published.items()
    }
