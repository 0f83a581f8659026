"""The record types of the raw tables, which the simulator makes and a build stores in its parts.

Everything else in a build is derived from these tables. Each is a NumPy structured array, sorted by its leading key
columns. A code is an index into one of the lists of `tegva.vocabulary`. A `step` is a time on the episode clock, which
`tegva.vocabulary.clock.seconds` turns into seconds. A decision's id is (seed, step).

`tegva.dataset.columns` gives the meaning and unit of each column as users see it.
"""

from functools import cache
from typing import Any

import numpy as np

from tegva.vocabulary import PAYLOAD_WIDTH, PUBLISHED, Vocabulary

SAMPLED_WORLD = 0  # the world that really happened; its twins follow, ordered by cause and then by cover

# The cost is a weighted sum of these quantities and of whether the plant tripped.
COST_QUANTITIES = [
    ("near_limit_steps", "<i4"),
    ("lost_production_hours", "<f8"),  # hours of nominal production
    ("backup_steps", "<i4"),
    ("resource_units", "<f8"),
]

# The observer's label is a weighted sum of the means of these over its rollouts. Each has a column of the candidates.
OBSERVED = {name: f"observer_{name}" for name in ("tripped", *dict(COST_QUANTITIES), "fault_left_open")}

# One row per seed: the incident that was drawn, and how the episode ended.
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
        ("mode", "i1"),  # the behaviour policy that played the episode
        ("last_step", "<i4"),
        ("trip_code", "i1"),  # the interlock that ended the episode; 0 for none
        ("repaired_step", "<i4"),  # when the fault was removed; -1 if it never was
        *COST_QUANTITIES,
    ]
)

# One row per item of evidence in the episode's pool, in the order of its log. An item is in the pool if it arrives no
# later than 300 s after the last decision, and either is valid at some decision or has an event time no earlier than
# 1800 s before the first. If the decisions come from the whole episode, the pool holds that span round each of them.
ITEMS = np.dtype(
    [
        ("seed", "<i8"),
        ("item", "<i4"),  # position in the episode's whole log
        ("source", "i1"),
        ("subject", "i1"),  # the target that the item is about
        ("detail", "i1"),  # an alert's channel or a receipt's tool; else -1
        # What the item says. By its kind, that is an `Alert`, a `Report`, a `Cause`, a `Status`, a tool's verdict (1
        # for healthy or clean), or the number of wrong channels that a field check found; else -1.
        ("finding", "i1"),
        ("serial", "<i4"),  # the last part of the identifier: the window, or the count of results or receipts
        ("issued_step", "<i4"),
        ("submission", "<i4"),  # the submission that a receipt or result belongs to; else -1
        ("submitted_step", "<i4"),  # when that was submitted; else -1
        ("event_start", "<f8"),
        ("event_time", "<f8"),
        ("arrival_time", "<f8"),
        ("valid_until", "<f8"),
        ("retracted_at", "<f8"),  # may lie after a decision, whose row must then hide it
        ("payload", "<f4", (PAYLOAD_WIDTH,)),  # unscaled, in the published layout
    ]
)


def is_valid(items: Any, time: Any) -> Any:
    """Return whether each item has arrived by `time`, and has neither expired nor been retracted.

    `items` may be ITEMS rows, evidence arrays or, in compiled code, a single item. An empty slot is never valid.
    """
    return (items["arrival_time"] <= time) & (time < items["valid_until"]) & (time < items["retracted_at"])


# One row for each time that the defender was woken, whether or not that became a decision.
WAKEUPS = np.dtype(
    [
        ("seed", "<i8"),
        ("wakeup", "<i4"),
        ("step", "<i4"),
        ("reasons", "u1"),  # Wake flags
        ("labelled", "?"),  # the wake-up is a decision
        ("explored", "?"),
        ("admissible", "?", (len(PUBLISHED.actions),)),
        ("plan_size", "<i2"),  # actions in the playbook's plan, whether or not that was submitted
        ("idle_propensity", "<f8"),  # the behaviour policy's chance of submitting nothing
        *COST_QUANTITIES,  # since the warm-up
    ]
)

# One row per relevant item that arrived since the previous wake-up. The columns mean the same as in ITEMS.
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

# One row per action that the behaviour policy submitted.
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

# One row per labelled wake-up.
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
        ("deadline_steps", "<i4"),  # to the trip if nobody acts; -1 if none comes in 3 h, or 12 h with modes
        ("trace_separates_worlds", "?"),  # a remembered trace was taken while the worlds' links differed
    ]
)

# One row per action that is offered at a decision.
CANDIDATES = np.dtype(
    [
        ("seed", "<i8"),
        ("step", "<i4"),
        ("action", "i1"),
        ("plan_position", "i1"),  # in the behaviour playbook's plan at this decision; -1 if not in it
        ("propensity", "<f8"),  # the behaviour policy's chance of submitting it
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
        ("log_likelihood_traces", "<f8"),  # also holds the verdicts of any tool without a term of its own
        ("log_likelihood_operator", "<f8"),
        ("report_windows", "<i4"),  # the number of link-report terms
        ("excluded", "?"),  # deterministic evidence rules the world out
        ("reached", "?"),  # it had not tripped by the decision, so it has rollouts
        ("weight", "<f8"),  # the posterior
    ]
)


# The columns that a build with attacks appends to these tables.
ATTACK_FIELDS: dict[str, list[tuple[Any, ...]]] = {
    "episodes": [
        ("cover", "i1"),  # the cause that the incident is, or imitates; none for an attack with no look-alike
        ("attack", "i1"),
        ("attacked_link", "i1"),  # a target; -1 without an attack
        ("forced_valve", "i1"),  # -1 if no valve is forced
        ("forced_value", "<f8"),  # of a forced reading or valve, in its own unit; else 0
        ("returns", "<i4"),  # how often the attacker came back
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
    """Return the names of the log-likelihood's terms in a worlds table, such as `reports` and `traces`."""
    prefix = "log_likelihood_"
    return [name.removeprefix(prefix) for name in worlds.dtype.names or () if name.startswith(prefix)]


def covers_of(rows: np.ndarray) -> np.ndarray:
    """Return the cause that each episode or world is or imitates. In a build without attacks, that is its cause."""
    return rows["cover" if "cover" in (rows.dtype.names or ()) else "cause"]


def operating_modes_of(episodes: np.ndarray) -> np.ndarray:
    """Return each episode's operating mode. In a build without modes, that is the base case."""
    has_modes = "operating_mode" in (episodes.dtype.names or ())
    return episodes["operating_mode"] if has_modes else np.zeros(len(episodes), np.int8)


def rollout_dtype(checkpoints: int) -> np.dtype:
    """Return the record type of the rollouts table, for a horizon of `checkpoints` half hours.

    Each world that reached the decision has one row for every candidate and replicate. Apart from `step`, steps count
    from the decision. Entry c of a checkpoint column is the value after c + 1 half hours, or at the stop if that came
    first.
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
            ("resolved", "?", (checkpoints,)),  # true unless a fault or an attacker is left. A disturbance is neither
            ("mitigated", "?", (checkpoints,)),
        ]
    )


def tables_for(checkpoints: int, vocabulary: Vocabulary) -> dict[str, np.dtype]:
    """Return the `table_dtypes` of a build with this vocabulary."""
    return table_dtypes(
        checkpoints,
        len(vocabulary.actions),
        vocabulary.has_follow_up_columns,
        vocabulary.has_modes,
        vocabulary.has_observer,
    )


@cache
def table_dtypes(
    checkpoints: int,
    actions: int = len(PUBLISHED.actions),
    follow_up_columns: bool = False,
    has_modes: bool = False,
    has_observer: bool = False,
) -> dict[str, np.dtype]:
    """Return the record type of every raw table, by its name.

    A build with more `actions` than the published sets gets wider action columns, and the `ATTACK_FIELDS`.
    With `follow_up_columns`, each decision also has the chance that its wake-up was labelled, and the actions of the
    follow-up's move there, padded with -1. With `has_modes`, each episode has its operating mode.
    With `has_observer`, each candidate has the `OBSERVED` means, with an entry for each checkpoint.
    """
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
    if follow_up_columns:
        wider["action"] = ("<i2",)  # It also holds the codes of `nothing` and `follow_up`.
        added = added | {"decisions": [("chance", "<f8"), ("follow_up_move", "<i2", (actions,))]}
    if has_modes:
        added = added | {"episodes": [*added.get("episodes", ()), ("operating_mode", "i1")]}
    if has_observer:
        added = added | {"candidates": [(column, "<f8", (checkpoints,)) for column in OBSERVED.values()]}
    return {
        name: np.dtype([(field, *wider.get(field, kind)) for field, *kind in dtype.descr] + added.get(name, []))
        for name, dtype in published.items()
    }
