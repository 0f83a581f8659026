"""Check that each decision's candidates, and any chance of being labelled, follow from what the defender sees.

A list that depended on the fault's true target would give that target away, and a chance could give the onset away.
"""

from functools import cache

import numpy as np
from numpy.lib.recfunctions import repack_fields

from tegva import vocabulary as v
from tegva.dataset.action_features import action_features
from tegva.dataset.lookups import ACTION_TARGET, KIND_OF_SOURCE
from tegva.pipeline.checks.evidence import KNOWN_BY, known_by_decision
from tegva.pipeline.checks.findings import Findings, at_decision
from tegva.recipe import Recipe
from tegva.recipe.sections import Decisions
from tegva.store.parts import Tables
from tegva.vocabulary.candidates import CANDIDATE_NAMES, FOLLOW_UP, NOTHING, WHOLE_MOVES

_IS_RELEVANT = np.isin(KIND_OF_SOURCE, v.RELEVANT_KINDS)  # by source
_READ_FIELDS = [*KNOWN_BY, "seed", "source", "subject", "detail", "finding"]
_LINKS_AND_MODULES = [
    [target for target in range(v.FIRST_MEASUREMENT) if v.TARGET_GROUP[target] == group] for group in v.TARGET_GROUP
]  # of each target's group


def check_candidates(findings: Findings, tables: Tables, recipe: Recipe) -> None:
    decisions, items = tables["decisions"], tables["items"]
    relevant = repack_fields(items[_READ_FIELDS]).compress(_IS_RELEVANT[items["source"]])
    offers, wakeups = (_rows_by_decision(tables[name], decisions) for name in ("candidates", "wakeups"))
    findings.count("candidates", len(decisions))
    for row, (own, is_known) in enumerate(known_by_decision(relevant, decisions)):
        known = relevant[own].compress(is_known)
        newest = known.take(np.argsort(-known["arrival_time"], kind="stable")[: recipe.decisions.candidate_items])
        admissible = tables["wakeups"]["admissible"][wakeups[row]].any(axis=0)
        suggested = np.zeros(len(v.TARGETS), bool)
        suggested[_suggested_targets(newest)] = True
        expected = set(np.flatnonzero(admissible & suggested[ACTION_TARGET[: admissible.size]]).tolist())
        expected |= set(WHOLE_MOVES) if recipe.decisions.follow_up_candidates else set()
        offered = set(tables["candidates"]["action"][offers[row]].tolist())
        for action in sorted(offered ^ expected):
            fault = "is offered, but no valid item admits it" if action in offered else "should be offered"
            findings.fail("candidates", at_decision(decisions, row, f"{CANDIDATE_NAMES[action]} {fault}"))
        if recipe.decisions.whole_episode:
            is_alerted = bool((tables["wakeups"]["reasons"][wakeups[row]] & v.Wake.ALERT).any())
            found, chance = decisions["chance"][row], _chance_by_alerts(known, is_alerted, recipe.decisions)
            # Whether the follow-up's move is new depends on the wake-up before, whose move is not stored.
            is_acting = decisions["follow_up_move"][row, 0] >= 0 and found == recipe.decisions.chance_if_acting
            if found != chance and not is_acting:
                findings.fail("candidates", at_decision(decisions, row, f"its chance is {found}, not {chance}"))


def _chance_by_alerts(known: np.ndarray, is_alerted: bool, settings: Decisions) -> float:
    """Return the chance of labelling a wake-up at which the follow-up has no new move."""
    if not is_alerted:
        return settings.chance_otherwise
    alerts = known[KIND_OF_SOURCE[known["source"]] == v.Kind.ALERT]
    said, is_earlier = alerts[["detail", "finding"]], alerts["arrival_time"] < alerts["arrival_time"].max(initial=0)
    is_new = set(said.tolist()) > set(said[is_earlier].tolist())
    return settings.chance_if_new_alert if is_new else settings.chance_if_repeated_alert


def leads_and_features(tables: Tables, of_decision: np.ndarray, recipe: Recipe) -> tuple[np.ndarray, np.ndarray]:
    """Return the action that each candidate begins with, and its features. `of_decision` has its decision's row."""
    codes, by_action = tables["candidates"]["action"], action_features(recipe)
    if not recipe.vocabulary.has_follow_up_columns:
        return codes, by_action[codes]
    column = {name: place for place, name in enumerate(recipe.vocabulary.action_columns)}
    leads, added = codes.copy(), np.zeros((len(codes), len(column)), np.float32)
    for decision, padded in enumerate(tables["decisions"]["follow_up_move"]):
        move, rows = padded[padded >= 0].tolist(), slice(*np.searchsorted(of_decision, (decision, decision + 1)))
        for code, lead in ((NOTHING, v.WAIT), (FOLLOW_UP, move[0] if move else v.WAIT)):
            leads[rows][codes[rows] == code] = lead
            added[rows, column[f"candidate:{WHOLE_MOVES[code]}"]] = codes[rows] == code
        for action in move:
            tool, target, _ = v.ACTIONS[action]
            added[rows, column["copies_in_follow_up"]] += codes[rows] == action
            for name in ("size", f"tool:{v.TOOLS[tool]}", f"target:{v.TARGETS[target]}"):
                added[rows, column[f"follow_up_{name}"]] += 1
    return leads, by_action[leads] + added


def step_key(table: np.ndarray) -> np.ndarray:
    """Return one sortable number for each row's seed and step."""
    return (table["seed"] << 22) + table["step"]  # seeds take 41 bits, and the longest episode's steps 18


def _rows_by_decision(table: np.ndarray, decisions: np.ndarray) -> list[np.ndarray]:
    """Return the table's rows that have the seed and step of each decision."""
    keys, wanted = step_key(table), step_key(decisions)
    order = np.argsort(keys, kind="stable")
    starts, stops = (np.searchsorted(keys, wanted, side, order).tolist() for side in ("left", "right"))
    return [order[start:stop] for start, stop in zip(starts, stops, strict=True)]


def _suggested_targets(items: np.ndarray) -> list[int]:
    """Return the targets that these items point at, and those that can always be acted on."""
    targets = [v.PLANT, v.TICKET]
    for said in zip(items["source"].tolist(), items["subject"].tolist(), items["detail"].tolist(), strict=True):
        targets += _pointed_at(*said)
    return targets


@cache
def _pointed_at(source: int, subject: int, channel: int) -> tuple[int, ...]:
    kind = v.SOURCE_KIND[source]
    if kind == v.Kind.ALERT:
        return *_LINKS_AND_MODULES[subject], v.FIRST_MEASUREMENT + channel
    if kind == v.Kind.FIELD_CHECK:
        return tuple(_LINKS_AND_MODULES[subject])
    return (subject,) if kind in (*v.LINK_REPORT_KINDS, *v.VERDICT_KINDS) else ()
