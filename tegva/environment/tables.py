"""The results of `play` as text."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tegva.environment.players import ORACLES
from tegva.pipeline.progress import counted
from tegva.statistics.bootstrap import Estimate
from tegva.statistics.formatting import MISSING, aligned, with_interval
from tegva.vocabulary import MODES

HEADER = ("policy", "cost", "trip rate", "repaired", "minutes to repair", "actions")


def results_text(results: Mapping[str, Any]) -> str:
    title = f"{counted(results['episodes'], 'episode')} from seed {results['first_seed']}, with 95 % intervals"
    tables = [_table(title, results["scores"], signed=False)]
    for mode in MODES:
        differences = {name: minus[mode] for name, minus in results["difference"].items() if mode in minus}
        tables.append(_table(f"Each minus {mode}, paired by seed", differences, signed=True))
    notes = ["Repairs are of faults, not disturbances. One that never comes counts with the whole duration."]
    if results["hand_over"] is not None:
        notes.append(
            f"After {counted(results['hand_over'], 'decision')}, act_first took over from each rule and model."
        )
    if ORACLES.keys() & results["scores"].keys():
        notes.append("* reads hidden state: a reference, not a policy")
    return "\n\n".join([*tables, "\n".join([*notes, *results["notices"]])])


def _table(title: str, scores: Mapping[str, Any], signed: bool) -> str:
    rows = [
        (
            name + " *" * (name in ORACLES),
            _cell(score["cost"], signed),
            _cell(score["trip_rate"], signed, is_share=True),
            _cell(score["repaired_share"], signed, is_share=True),
            _cell(score["time_to_repair"], signed, unit=60),
            f"{score['actions']['mean']:{'+' if signed else ''}.1f}",
        )
        for name, score in scores.items()
    ]
    return f"{title}\n{aligned([HEADER, *rows])}"


def _cell(estimate: Mapping[str, Any], signed: bool, is_share: bool = False, unit: float = 1) -> str:
    if estimate["mean"] is None:
        return MISSING
    return with_interval(
        Estimate(*(np.array([estimate[key] for key in Estimate._fields], float) / unit)), is_share, signed
    )
