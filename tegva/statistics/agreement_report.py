"""The report of `tegva stats --published`: a build's figures beside the published ones."""

from typing import NamedTuple

from tegva.dataset.reading.reader import Dataset
from tegva.statistics.agreement import GROUPS, Agreement, Tally, agreement, nearest_set, tallies
from tegva.statistics.formatting import aligned, number
from tegva.statistics.pool import build_of
from tegva.statistics.reductions import Figures


class Verdicts(NamedTuple):
    """How one build compares with the nearest published set."""

    set: str
    differences: list[str]  # the settings that differ from that set's; if any do, no figure is comparable
    published_noise: bool  # False if the build has the published incidents but other process noise
    summary: dict[str, Tally]
    figures: dict[str, Agreement]


def verdicts(data: Dataset, figures: Figures) -> Verdicts:
    """Compare a build's `figures`, as `tegva.stats` gives them, with the nearest published set."""
    build = build_of(data, "--published")
    name, differences = nearest_set(build.recipe)
    if (build.temperature, build.shift) != (1, 0):
        differences.append("posterior: exact -> perturbed")
    if "where" in data.provenance:
        differences.append("episodes: all -> a subset")
    rows = agreement(figures, name, comparable=not differences)
    published_noise = (build.recipe.numerics, build.recipe.noise_seed) == ("published", 0)
    return Verdicts(name, differences, published_noise, tallies(rows), rows)


def verdicts_text(result: Verdicts) -> str:
    """Return the report as text for a terminal."""
    rows: list[tuple[str, ...]] = [(result.set, "ours", "published", "tolerance", "verdict")]
    for key, row in result.figures.items():
        verdict = row.verdict.upper() if row.verdict == "miss" else row.verdict
        rows.append((key, number(row.ours, 5), number(row.published, 7), number(row.tolerance, 3), verdict))
    paragraphs = [aligned(rows), _unlike_text(result) if result.differences else _summary_text(result)]
    if result.differences or not result.published_noise:
        paragraphs.append(f"For the published rows: tegva build OUT --recipe {result.set} --set numerics=published")
    if unread := sum(row.verdict == "not read" for row in result.figures.values()):
        paragraphs.append(f"{unread} figures need the test split's labels, which were not read. Add --test-labels.")
    return "\n\n".join(paragraphs)


def _unlike_text(result: Verdicts) -> str:
    changes = "".join(f"\n  {line}" for line in result.differences)
    return f"No verdicts: this build is not the published {result.set} set (published -> ours).{changes}"


def _summary_text(result: Verdicts) -> str:
    lines = []
    for name, (compared, matched, passed) in result.summary.items():
        shortfall = "" if passed else f"; {100 * GROUPS[name].required_share:.0f} % should"
        lines.append(f"{GROUPS[name].label}: {matched} of {compared} match{shortfall}.")
    verb = "agrees" if all(tally.passed for tally in result.summary.values()) else "does not agree"
    lines.append(f"This build {verb} with the published {result.set} set.")
    if not result.published_noise:
        lines.append("It has the published incidents under other process noise, and the tolerances allow for none.")
    return "\n".join(lines)
