"""Check that each decision's candidates, and any chance of being labelled, follow from what the defender sees.

A list that depended on the fault's true target would give that target away, and a chance could give the onset away.
"""

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.action_features import action_features
from tegva.dataset.lookups import ACTION_TARGET, KIND_OF_SOURCE
from tegva.pipeline.checks.evidence import known_at
from tegva.pipeline.checks.findings import Findings, at_decision
from tegva.recipe import Recipe
from tegva.recipe.sections import Decisions
from tegva.store.parts import Tables
from tegva.vocabulary.candidates import CANDIDATE_NAMES, FOLLOW_UP, NOTHING, WHOLE_MOVES

_IS_RELEVANT = np.isin(KIND_OF_SOURCE, v.RELEVANT_KINDS)  # by source
_LINKS_AND_MODULES = [
    [target for target in range(v.FIRST_MEASUREMENT) if v.TARGET_GROUP[target] == group] for group in v.TARGET_GROUP
]  # of each target's group


def check_candidates(findings: Findings, tables: Tables, recipe: Recipe) -> None:
    decisions, items = tables["decisions"], tables["items"]
    relevant = items.compress(_IS_RELEVANT[items["source"]])
    offers, wakeups = (_rows_by_decision(tables[name], decisions) for name in ("candidates", "wakeups"))
    findings.count("candidates", len(decisions))
    seeds = np.ascontiguousarray(relevant["seed"])
    for row, (seed, step) in enumerate(decisions[["seed", "step"]].tolist()):
        own = relevant[slice(*seeds.searchsorted((seed, seed + 1)))]
        known = own.compress(known_at(own, step))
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


def _rows_by_decision(table: np.ndarray, decisions: np.ndarray) -> list[list[int]]:
    """Return the table's rows that have the seed and step of each decision."""
    keys = decisions[["seed", "step"]].tolist()
    rows: dict[tuple[int, int], list[int]] = {key: [] for key in keys}
    for row, key in enumerate(table[["seed", "step"]].tolist()):
        if key in rows:
            rows[key].append(row)
    return [rows[key] for key in keys]


def _suggested_targets(items: np.ndarray) -> list[int]:
    """Return the targets that these items point at, and those that can always be acted on."""
    targets = [v.PLANT, v.TICKET]
    for source, subject, channel in zip(
        *(items[name].tolist() for name in ("source", "subject", "detail")), strict=True
    ):
        kind = v.SOURCE_KIND[source]
        if kind in (*v.LINK_REPORT_KINDS, *v.VERDICT_KINDS):
            targets.append(subject)
        elif kind in (v.Kind.ALERT, v.Kind.FIELD_CHECK):
            targets += _LINKS_AND_MODULES[subject]
        if kind == v.Kind.ALERT:
            targets.append(v.FIRST_MEASUREMENT + channel)
    return targets
