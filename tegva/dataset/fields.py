"""The shape, type, role, unit and meaning of every array of a split. `columns` has those of the tables' columns.

Builds store these texts in their Zarr metadata, so changing one changes the checksums of those files.
"""

from typing import Literal, NamedTuple

from tegva.vocabulary import PAYLOAD_WIDTH, Vocabulary

SLOTS = 256  # the most items of evidence that a decision's row holds

# input: known to the defender at the decision. record: bookkeeping, and what the behaviour policy did.
# label: an outcome. hidden: true of the simulated world but unknown to the defender, so for scoring only.
Role = Literal["input", "record", "label", "hidden"]


class Field(NamedTuple):
    dims: tuple[str, ...]
    dtype: str
    role: Role
    unit: str
    meaning: str
    published: bool = True  # whether the npz layout has it


# Short names for the dimensions and types in the table below.
_N = ("decision",)
_S = ("decision", "slot")
_K = ("candidate",)
_R = ("candidate", "replicate")
_F, _I, _B = "float64", "int64", "bool"

ARRAYS = {
    "decision_time": Field(_N, _F, "input", "s", "Time of the decision on the episode clock"),
    "segment": Field(_N, _I, "record", "", "Position of the episode among the split's episodes that have decisions"),
    "item_id": Field(_S, _I, "record", "", "Number of the item, the same in each row that holds it; -1 if empty"),
    "item_serial": Field(_S, _I, "record", "", "The number that ends the item's identifier; -1 if empty", False),
    "present": Field(_S, _B, "input", "", "The slot holds an item"),
    "source": Field(_S, _I, "input", "", "Index into the sources, which gives the payload's layout"),
    "kind": Field(_S, _I, "input", "", "Index into the kinds of evidence"),
    "event_start": Field(_S, _F, "input", "s", "Start of what the item describes; NaN if empty"),
    "event_time": Field(_S, _F, "input", "s", "End of what the item describes; NaN if empty"),
    "arrival_time": Field(_S, _F, "input", "s", "When the item reaches the defender; +inf if empty"),
    "valid_until": Field(_S, _F, "input", "s", "When the item expires, +inf for a running receipt; -inf if empty"),
    "retracted_at": Field(_S, _F, "input", "s", "When the item was retracted, +inf if not yet; -inf if empty"),
    "payload": Field((*_S, "payload_column"), "float32", "input", "", "The item's values in its source's layout"),
    "payload_dim": Field(("source_code",), _I, "input", "", "Width of each source's payload"),
    "cand_features": Field((*_K, "action_column"), "float32", "input", "", "The candidate's action columns"),
    "cand_action": Field(_K, _I, "input", "", "Index into the build's actions", False),
    "cand_decision": Field(_K, _I, "record", "", "Row of the candidate's decision"),
    "y_J": Field(_K, _F, "label", "points", "Hindsight cost: the mean over replicates in the sampled world"),
    "y_J_std": Field(_K, _F, "label", "points", "Standard deviation of that cost over replicates (divisor n)"),
    "y_regret": Field(_K, _F, "label", "points", "y_J minus the lowest of the decision"),
    "y_p_trip": Field(_K, _F, "label", "", "Share of replicates that trip"),
    "y_trip_event": Field(_R, _F, "label", "", "1 if the replicate trips"),
    "y_trip_time": Field(_R, _F, "label", "s", "From the decision to the trip, or to the horizon"),
    "y_horizon": Field(_R, _F, "label", "s", "The horizon, or the time to the episode's end if that is shorter"),
    "y_p_resolved": Field(_K, _F, "label", "", "Share of replicates that end with no fault; NaN for a disturbance"),
    "y_p_mitigated": Field(_K, _F, "label", "", "Like y_p_resolved, but a broken link on backup counts as no fault"),
    "y_p_success": Field(_K, _F, "label", "", "Share of uncensored replicates in which the action succeeded, or NaN"),
    "y_first_censored": Field(_R, _F, "label", "", "1 if the action was still queued or running at the stop"),
    "y_duration": Field(_K, _F, "label", "s", "Mean duration of the action where it completed, or NaN"),
    "y_duration_time": Field(_R, _F, "label", "s", "How long the action ran, to its end or the stop; NaN if refused"),
    "y_duration_censored": Field(_R, _F, "label", "", "The same as y_first_censored"),
    "y_voi": Field(_K, _F, "label", "points", "Lowest y_J outside the observe family minus this one's; else NaN"),
    "y_observe": Field(_K, _B, "label", "", "The candidate is in the observe family"),
    "y_J_belief": Field(_K, _F, "label", "points", "Belief cost: the worlds' mean costs, weighted by the posterior"),
    "y_J_belief_error": Field(
        _K, _F, "label", "points", "Standard error of y_J_belief minus its decision's mean; NaN for 1 replicate", False
    ),
    "y_p_trip_belief": Field(_K, _F, "label", "", "The worlds' trip shares, weighted by the posterior"),
    "y_voi_belief": Field(_K, _F, "label", "points", "y_voi with belief costs"),
    "y_J_observer": Field(_K, _F, "label", "points", "Expected cost under the defender's own belief", False),
    "dec_tau": Field(_N, _F, "input", "s", "The same as decision_time"),
    "dec_segment": Field(_N, _I, "record", "", "The same as segment"),
    "dec_episode_seed": Field(_N, _I, "record", "", "Seed of the episode"),
    "dec_step": Field(_N, _I, "record", "steps", "Step of the decision; with the seed, its id", False),
    "dec_n_candidates": Field(_N, _I, "input", "", "Number of candidates"),
    "dec_chance": Field(_N, _F, "record", "", "The chance that this wake-up was labelled", False),
    "dec_replicates": Field(_N, _I, "label", "", "Number of replicates behind the decision's labels", False),
    "dec_explored": Field(_N, _B, "record", "", "The behaviour policy then submitted a random candidate"),
    "dec_backup_available": Field(_N, _B, "input", "", "The episode has a backup channel"),
    "dec_operating_mode": Field(_N, _I, "input", "", "Index into the operating modes; 0 is the base case", False),
    "dec_baseline_act_first": Field(_N, _I, "record", "", "The candidate that the act_first playbook picks, or -1"),
    "dec_baseline_investigate_first": Field(_N, _I, "record", "", "The candidate that investigate_first picks, or -1"),
    "dec_onset": Field(_N, _B, "hidden", "", "The drawn onset has passed, even if the cause is none"),
    "dec_kind": Field(_N, _I, "hidden", "", "Index into the causes; 0 unless an incident has begun"),
    "dec_oracle_tts": Field(
        _N, _F, "hidden", "s", "Time to a trip if nobody acts; NaN if none in 3 h (12 h with modes)"
    ),
    "dec_family": Field(_N, _B, "hidden", "", "The incident is ambiguous: another cause looks alike"),
    "dec_posterior": Field(_N, _F, "hidden", "", "Posterior of the sampled world; 1 if it is not ambiguous"),
    "dec_twin_ok": Field(_N, _B, "hidden", "", "A twin had not tripped by the decision"),
    "dec_belief_fallback": Field(
        _N, _B, "hidden", "", "Belief labels copy the hindsight labels, since no twin can be weighed"
    ),
}

EVIDENCE_ARRAYS = tuple(name for name, field in ARRAYS.items() if "slot" in field.dims)
# Builds and exports of format 1 do not store these. They are worked out on reading, where there are rollouts.
ERROR_BAR_ARRAYS = ("dec_replicates", "y_J_belief_error")
PUBLISHED_ARRAYS = tuple(name for name, field in ARRAYS.items() if field.published)


def arrays_of(vocabulary: Vocabulary) -> dict[str, Field]:
    """Return those of the `ARRAYS` that a build with this vocabulary has."""
    optional = {"dec_chance": vocabulary.has_follow_up_columns, "dec_operating_mode": vocabulary.has_modes}
    optional["y_J_observer"] = vocabulary.has_observer
    return {name: field for name, field in ARRAYS.items() if optional.get(name, True)}


def array_shape(name: str, decisions: int, candidates: int, replicates: int, vocabulary: Vocabulary) -> tuple[int, ...]:
    """Return the shape of the array `name` in a split of this size."""
    sizes = {
        "decision": decisions,
        "candidate": candidates,
        "replicate": replicates,
        "slot": SLOTS,
        "payload_column": PAYLOAD_WIDTH,
        "action_column": len(vocabulary.action_columns),
        "source_code": len(vocabulary.sources),
    }
    return tuple(sizes[dim] for dim in ARRAYS[name].dims)
