"""A build's figures beside the published ones."""

from typing import NamedTuple

from tegva.dataset.reader import Dataset
from tegva.statistics.agreement import REQUIRED_SHARES, Agreement, Tally, agreement, nearest_set, tallies
from tegva.statistics.formatting import aligned, number
from tegva.statistics.pool import build_of
from tegva.statistics.summaries import Figures

KIND_LABELS = {
    "sampler": "Figures of the sampler alone (exact)",
    "size": "Decisions, candidates and rollouts (within 2 %)",
    "headline": "Headline figures",
    "other": "Other published statistics",
    "further": "Further figures from the paper's text and tables",
}
_RULE = """\
Our mean is over several values of noise_seed. A figure matches if that mean is within the tolerance of the published
value, and this build is within the tolerance of the published value or, failing that, of the mean.
"""


class Verdicts(NamedTuple):
    set: str
    differences: list[str]  # from that set's recipe; with any, nothing is comparable
    summary: dict[str, Tally]
    figures: dict[str, Agreement]


def verdicts(data: Dataset, figures: Figures) -> Verdicts:
    build = build_of(data, "--published")
    name, differences = nearest_set(build.recipe)
    if (build.temperature, build.shift) != (1, 0):
        differences.append("posterior: exact -> perturbed")
    rows = agreement(figures, name, comparable=not differences)
    return Verdicts(name, differences, tallies(rows.values()), rows)


def verdicts_text(result: Verdicts) -> str:
    rows: list[tuple[str, ...]] = [(result.set, "ours", "our mean", "published", "tolerance", "verdict")]
    for key, row in result.figures.items():
        verdict = row.verdict.upper() if row.verdict == "miss" else row.verdict
        numbers = number(row.ours, 5), number(row.mean, 5), number(row.published, 7), number(row.tolerance, 3)
        rows.append((key, *numbers, verdict))
    paragraphs = [aligned(rows), _unlike_text(result) if result.differences else _summary_text(result)]
    if unread := sum(row.verdict == "not read" for row in result.figures.values()):
        paragraphs.append(f"{unread} figures need the test split's labels, which were not read. Add --test-labels.")
    return "\n\n".join(paragraphs)


def _unlike_text(result: Verdicts) -> str:
    changes = "".join(f"\n  {line}" for line in result.differences)
    return (
        f"No verdicts: this build is not the published {result.set} set (published -> ours).{changes}\n"
        f"To build that set: tegva build OUT --recipe {result.set}"
    )


def _summary_text(result: Verdicts) -> str:
    lines = [_RULE]
    for kind, (compared, matched, only_in_the_mean, passed) in result.summary.items():
        caveat = f" ({only_in_the_mean} only in the mean)" if only_in_the_mean else ""
        shortfall = "" if passed else f"; {100 * REQUIRED_SHARES[kind]:.0f} % should"
        lines.append(f"{KIND_LABELS[kind]}: {matched} of {compared} match{caveat}{shortfall}.")
    verb = "agrees" if all(tally.passed for tally in result.summary.values()) else "does not agree"
    return "\n".join([*lines, f"This build {verb} with the published {result.set} set."])
