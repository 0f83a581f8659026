"""The paper's pre-specified comparisons, with Holm's correction.

E1 compares the two label sets for boosted trees, E2 the ways to read the evidence, and E3 the label sets for a network.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from tegva.benchmark.scoring.metrics import LABEL_SETS, Choices, Scorer, holm

BELIEF_TRAINED, HINDSIGHT_TRAINED = "gbm_belief_trained", "gbm_hindsight_trained"


class Comparison(NamedTuple):
    """One experiment's contrast: `rule` minus the rule `minus`, tested under these labels and on these subsets."""

    experiment: str
    rule: str
    minus: str
    labels: tuple[str, ...] = ("belief",)
    subsets: tuple[str, ...] = ("all",)


# Over both sets these make the paper's 20 tests, as the natural set has no episode without a backup channel.
PRESPECIFIED = (
    Comparison("E1", BELIEF_TRAINED, HINDSIGHT_TRAINED, LABEL_SETS, ("all", "ambiguous", "ambiguous_no_backup")),
    Comparison("E2", "direct_summary_only", "direct_item_path"),
    Comparison("E2", "direct_summary_items", "direct_summary_only"),
    Comparison("E2", "direct_summary_auxiliary", "direct_item_path"),
    Comparison("E2", "direct_summary_only_ensemble", BELIEF_TRAINED),
    Comparison("E3", "direct_item_path", "direct_item_path_hindsight"),
)


def prespecified_tests(choices: Mapping[str, Choices], scorers: Mapping[str, Scorer]) -> list[dict[str, Any]]:
    """Return a row for each label set and subset of each comparison whose two rules were scored.

    Only the pre-specified rows get a `holm_p`.
    """
    rows: list[dict[str, Any]] = []
    family = []
    for experiment, rule, minus, tested_labels, tested_subsets in PRESPECIFIED:
        if rule not in choices:
            rule = rule.removesuffix("_ensemble")  # one seed is its own ensemble
        if rule not in choices or minus not in choices:
            continue
        for labels, scorer in scorers.items():
            for subset, estimate in scorer.differences(choices[rule], {minus: choices[minus]})[minus].items():
                view = {"experiment": experiment, "rule": rule, "minus": minus, "labels": labels, "subset": subset}
                rows.append(view | estimate | {"holm_p": math.nan})
                if labels in tested_labels and subset in tested_subsets and estimate["decisions"]:
                    family.append(rows[-1])
    # A row with too few episodes for a test still counts in the correction, since the tests were fixed beforehand.
    for row, adjusted in zip(family, holm([1.0 if math.isnan(row["p"]) else row["p"] for row in family]), strict=True):
        row["holm_p"] = math.nan if math.isnan(row["p"]) else adjusted
    return rows
