"""The role, unit and meaning of every column of the Parquet tables, in stored order. `fields` has the arrays'."""

from typing import NamedTuple

from tegva.dataset.fields import ARRAYS, Role
from tegva.dataset.schema import OBSERVED
from tegva.vocabulary import Vocabulary


class Column(NamedTuple):
    role: Role
    unit: str
    meaning: str


_EPISODE = {
    "split": Column("record", "", "train, val or test"),
    "seed": Column("record", "", "Seed of the episode"),
}
_DECISION = {**_EPISODE, "step": Column("record", "steps", "Step of the decision; a step is 1.8 s")}
_WAKEUP = {"wakeup": Column("record", "", "Number of the wake-up within its episode, from 0")}
_TIME = {"time": Column("input", "s", "The step's time on the episode clock")}
_STEP = {"step": Column("record", "steps", "Step of the wake-up"), **_TIME}
_ACTION = {"action": Column("input", "", "Name of the action, such as trace_link(sensor:reactor)")}
_ACTION_PARTS = {
    "tool": Column("input", "", "The action's tool"),
    "family": Column("input", "", "observe, respond, monitor or escalate"),
    "target": Column("input", "", "The action's target"),
}
_WORLD = {"world": Column("record", "", "sampled or twin; a further twin is twin_2, and so on")}
_EXPLORED = {"explored": Column("record", "", "The behaviour policy submitted a random candidate")}


def _cost_quantities(role: Role, when: str) -> dict[str, Column]:
    return {
        "near_limit_steps": Column(role, "steps", f"Time near a limit {when}"),
        "lost_production_hours": Column(role, "h", f"Nominal production lost {when}"),
        "backup_steps": Column(role, "steps", f"Time with a link on backup {when}"),
        "resource_units": Column(role, "units", f"Effort spent {when}"),
    }


COLUMNS: dict[str, dict[str, Column]] = {
    "episodes": {
        **_EPISODE,
        "background": Column("hidden", "", "The disturbance that is on from the start, or none"),
        "cause": Column("hidden", "", "Kind of the incident"),
        "target": Column("hidden", "", "The faulty link, module or measurement; null for a disturbance"),
        "sensor_fault": Column("hidden", "", "frozen, drift, bias or none"),
        "magnitude": Column("hidden", "", "Signed bias, or drift per hour, as a share of the base reading"),
        "disturbance": Column("hidden", "", "The incident's disturbance, or none"),
        "onset": Column("hidden", "s", "When the incident begins"),
        "backup_available": Column("input", "", "The episode has a backup channel"),
        "ambiguous": Column("hidden", "", "Another cause looks alike, so the episode has a twin"),
        "mode": Column("hidden", "", "The playbook that played the episode"),
        "last_step": Column("hidden", "steps", "When the episode ended"),
        "trip_reason": Column("hidden", "", "The interlock that ended the episode, or none"),
        "repaired_step": Column("hidden", "steps", "When the fault was removed, or an attacker last let go; else -1"),
        **_cost_quantities("hidden", "in the whole episode"),
    },
    "wakeups": {
        **_EPISODE,
        **_WAKEUP,
        **_STEP,
        "reasons": Column("input", "", "Which of alert, action_ended, reminder and tick woke the defender"),
        "labelled": Column("record", "", "The wake-up is a decision"),
        **_EXPLORED,
        "inadmissible": Column("input", "", "The actions that were not admissible"),
        "plan_size": Column("record", "", "Actions in the playbook's plan, whether or not it was submitted"),
        "idle_propensity": Column("record", "", "The behaviour policy's chance of submitting nothing"),
        **_cost_quantities("hidden", "since the warm-up"),
    },
    "arrivals": {
        **_EPISODE,
        **_WAKEUP,
        "item": Column("record", "", "Position in the episode's log of a relevant item that is new at the wake-up"),
        "source": Column("input", "", "The item's source"),
        "subject": Column("input", "", "The link, module or ticket that it is about"),
        "measurement": Column("input", "", "An alert's measurement; otherwise null"),
        "finding": Column("input", "", "What it says, such as stale, loss, healthy or a cause"),
    },
    "submissions": {
        **_EPISODE,
        "submission": Column("record", "", "Number of the submission within its episode, from 0"),
        **_WAKEUP,
        **_STEP,
        **_ACTION,
        **_ACTION_PARTS,
        "accepted": Column("record", "", "The executor accepted the action"),
        "propensity": Column(
            "record",
            "",
            "The behaviour policy's chance of submitting this action or, for a user's policy, the whole move",
        ),
    },
    "decisions": {
        **_DECISION,
        **_TIME,
        **_WAKEUP,
        "n_candidates": Column("input", "", "Number of candidates"),
        **_EXPLORED,
        "baseline_act_first": Column("record", "", ARRAYS["dec_baseline_act_first"].meaning),
        "baseline_investigate_first": Column("record", "", ARRAYS["dec_baseline_investigate_first"].meaning),
        "onset_applied": Column("hidden", "", "The drawn onset has passed, even if the cause is none"),
        "deadline_steps": Column(
            "hidden", "steps", "Time to a trip if nobody acts; -1 if none in 3 h (12 h with modes)"
        ),
        "trace_separates_worlds": Column("hidden", "", "A remembered trace was taken while the worlds' links differed"),
        "posterior": Column("hidden", "", ARRAYS["dec_posterior"].meaning),
    },
    "candidates": {
        **_DECISION,
        **_ACTION,
        **_ACTION_PARTS,
        "plan_position": Column("record", "", "Its place in the behaviour playbook's plan; -1 if it is not in it"),
        "propensity": Column("record", "", "The behaviour policy's chance of submitting it"),
        **{
            name: Column("label", field.unit, field.meaning)
            for name, field in ARRAYS.items()
            if field.role == "label" and field.dims == ("candidate",) and name != "y_J_observer"
        },
    },
    "worlds": {
        **_DECISION,
        **_WORLD,
        "cause": Column("hidden", "", "Kind of the incident in this world"),
        "log_prior": Column("hidden", "", "Natural logarithm of the cause's prior"),
        "log_likelihood": Column("hidden", "", "Sum of the log-likelihood's terms, even if the world is excluded"),
        "log_likelihood_reports": Column("hidden", "", "Log-likelihood of the link reports"),
        "log_likelihood_traces": Column("hidden", "", "Log-likelihood of the traces"),
        "log_likelihood_operator": Column("hidden", "", "Log-likelihood of the operator reports"),
        "report_windows": Column("hidden", "", "Number of windows that the link reports' log-likelihood covers"),
        "excluded": Column("hidden", "", "Deterministic evidence rules the world out"),
        "reached": Column("hidden", "", "The world had not tripped by the decision, so it has rollouts"),
        "weight": Column("hidden", "", "The world's posterior probability"),
    },
    "rollouts": {
        **_DECISION,
        **_WORLD,
        **_ACTION,
        "replicate": Column("record", "", "Rollouts of a decision with the same number share their random draws"),
        "cost": Column("label", "points", "J: the weighted cost at the stop"),
        "horizon_steps": Column("label", "steps", "From the decision to the horizon or the episode's end"),
        "steps": Column("label", "steps", "From the decision to the stop: a trip or the horizon"),
        "trip_reason": Column("label", "", "The interlock that stopped it, or none"),
        "first_rejected": Column("label", "steps", "From the decision to the action's refusal, or -1"),
        "first_started": Column("label", "steps", "From the decision to the action's start, or -1"),
        "first_completed": Column("label", "steps", "From the decision to the action's completion, or -1"),
        **_cost_quantities("label", "by the end of each half hour"),
        "resolved": Column("label", "", "No fault is left, at the end of each half hour"),
        "mitigated": Column("label", "", "Like resolved, but a broken link that is on backup counts as no fault"),
    },
}

_COVER = {"cover": Column("hidden", "", "The cause that the incident is or imitates; none for an attack with no cover")}
_ATTACK_COLUMNS = {
    "episodes": {
        **_COVER,
        "attack": Column("hidden", "", "imitation, replay, forced_reading, forced_valve or none"),
        "attacked_link": Column("hidden", "", "The link that the attacker sits on; otherwise null"),
        "forced_valve": Column("hidden", "", "The valve whose command is replaced; otherwise null"),
        "forced_value": Column("hidden", "", "The value of a forced reading or valve, in its own unit; otherwise 0"),
        "returns": Column("hidden", "", "How often the attacker came back"),
        "secured_step": Column("hidden", "steps", "When the attacker was thrown out; -1 if none was"),
    },
    "worlds": {
        **_COVER,
        "log_likelihood_intrusions": Column(
            "hidden", "", "Log-likelihood of the intrusion reports, and of their absence"
        ),
        "log_likelihood_inspections": Column("hidden", "", "Log-likelihood of the inspections"),
        "log_likelihood_returns": Column(
            "hidden", "", "Log-likelihood of the attacker's returns, and of their absence"
        ),
    },
}
_MODE_COLUMNS = {"operating_mode": Column("input", "", "The plant's operating point: base, or mode1 to mode6")}
_FOLLOW_UP_COLUMNS = {
    "decisions": {
        "chance": Column("record", "", ARRAYS["dec_chance"].meaning),
        "follow_up_move": Column("input", "", "The actions that the follow-up would submit here, in order"),
    }
}

_OBSERVER_COLUMNS = {
    **{
        column: Column("label", "", f"Mean of {name} over the observer's rollouts, at the end of each half hour")
        for name, column in OBSERVED.items()
    },
    "y_J_observer": Column("label", "points", ARRAYS["y_J_observer"].meaning),
}


def columns_of(vocabulary: Vocabulary) -> dict[str, dict[str, Column]]:
    """Return the columns of every table for a build with this vocabulary: `COLUMNS`, and any that it adds."""
    added = _ATTACK_COLUMNS if vocabulary.has_attack_rows else {}
    added = added | (_FOLLOW_UP_COLUMNS if vocabulary.has_follow_up_columns else {})
    if vocabulary.has_modes:
        added = added | {"episodes": added.get("episodes", {}) | _MODE_COLUMNS}
    added = added | ({"candidates": _OBSERVER_COLUMNS} if vocabulary.has_observer else {})
    return {table: columns | added.get(table, {}) for table, columns in COLUMNS.items()}


# Tables that are withheld whole, since even their rows tell which episodes have a twin.
TABLE_ROLES: dict[str, Role] = {"worlds": "hidden", "rollouts": "label"}

# The fields of `schema` that a table stores under another name.
STORED_NAMES = {"trip_code": "trip_reason", "admissible": "inadmissible", "detail": "measurement"}
