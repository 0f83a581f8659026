"""`tegva.compare`: how two builds differ in their settings and in their headline figures."""

from typing import NamedTuple

import numpy as np

from tegva.dataset.reading.reader import Dataset, Location
from tegva.dataset.reading.sources import BuildSource
from tegva.recipe import differences
from tegva.statistics.bootstrap import TOO_FEW, Estimate
from tegva.statistics.formatting import aligned, measure
from tegva.statistics.headlines import HEADLINES, headlines, resample_headlines
from tegva.statistics.pool import build_of, development_pool, open_for_statistics
from tegva.store.result_tables import Table, cell_text


class Change(NamedTuple):
    """One figure in both builds, and its difference."""

    a: Estimate
    b: Estimate
    difference: Estimate  # b minus a


class Comparison(NamedTuple):
    """The result of `tegva.compare`."""

    a: str
    b: str
    settings: list[str]  # such as "costs.trip: 100 -> 200"
    episodes: dict[str, int]  # train and val episodes of `a` and `b`, and those that are `shared`
    paired: bool  # whether the figures are those of the shared seeds alone
    figures: dict[str, Change]  # by their keys in `tegva.stats`
    notices: list[str]  # the known faults of either build

    def table(self) -> Table:
        """Return the figures as a table, which can be written as CSV, Markdown or LaTeX."""
        rows = []
        for key, (a, b, difference) in self.figures.items():
            label, is_share, _ = HEADLINES[key]
            rows.append((label, measure(a, is_share), measure(b, is_share), measure(difference, is_share, signed=True)))
        caption = f"A: {self.a}. B: {self.b}. {_basis(self)} 95 % intervals from resampling episodes."
        return Table(" ".join([caption, *self.notices]), ("figure", "A", "B", "B - A"), rows)

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()


def compare(a: Dataset | Location, b: Dataset | Location) -> Comparison:
    """Return the settings in which two builds differ, and the headline figures of both with 95 % intervals.

    `a` and `b` are open datasets, or paths or addresses of builds. `result.figures[key].difference` is b minus a. If
    the builds share at least half of the smaller one's seeds, only those seeds count and the differences are paired.
    The test splits are not read.
    """
    a, b = open_for_statistics(a), open_for_statistics(b)
    settings = _differences(build_of(a, "a comparison"), build_of(b, "a comparison"))
    pool_a, pool_b = development_pool(a), development_pool(b)
    seeds_a, seeds_b = np.sort(pool_a.episodes["seed"]), np.sort(pool_b.episodes["seed"])
    shared = np.intersect1d(seeds_a, seeds_b)
    episodes = {"a": len(seeds_a), "b": len(seeds_b), "shared": len(shared)}
    paired = 2 * len(shared) >= max(1, min(len(seeds_a), len(seeds_b)))
    if paired:
        seeds_a = seeds_b = shared
    # A seed is drawn for both builds at once, so whatever they share cancels in the difference.
    either = np.union1d(seeds_a, seeds_b)
    resampled_a, resampled_b = resample_headlines(pool_a, either), resample_headlines(pool_b, either)
    own_a, own_b = headlines(pool_a, seeds_a), headlines(pool_b, seeds_b)
    figures = {key: Change(own_a[key], own_b[key], resampled_b[key].minus(resampled_a[key])) for key in HEADLINES}
    notices = [f"{name}: {notice}" for name, data in (("A", a), ("B", b)) for notice in data.notices]
    return Comparison(a.title, b.title, settings, episodes, paired, figures, notices)


def _differences(a: BuildSource, b: BuildSource) -> list[str]:
    old, new = _beyond_recipe(a), _beyond_recipe(b)
    changed = [f"{name}: {old[name]} -> {new[name]}" for name in old if old[name] != new[name]]
    return differences(a.recipe, b.recipe) + changed


def _beyond_recipe(build: BuildSource) -> dict[str, object]:
    """Return what else, beside its recipe, decides a build's results."""
    plan = build.manifest.plan
    return {
        "process model": plan.process_model,
        "results version": plan.results_version,
        "follow-up file's SHA-256": plan.follow_up_sha256 or "none",
        "behaviour file's SHA-256": plan.behaviour_sha256 or "none",
        "posterior's temperature": build.temperature,
        "posterior's shift": build.shift,
    }


def comparison_text(comparison: Comparison) -> str:
    """Return a comparison as text for a terminal."""
    rows: list[tuple[str, ...]] = [("", "A", "B", "B - A", "")]
    for row, (_, _, difference) in zip(comparison.table().rows, comparison.figures.values(), strict=True):
        rows.append((*map(cell_text, row), "*" if difference.low > 0 or difference.high < 0 else ""))
    settings = "".join(f"\n  {line}" for line in comparison.settings)
    few = f"\n{TOO_FEW}" if any(np.isnan(change.difference.low) for change in comparison.figures.values()) else ""
    return "\n\n".join(
        [
            f"A: {comparison.a}\nB: {comparison.b}",
            f"Settings that differ (A -> B):{settings}" if settings else "No setting differs.",
            _basis(comparison),
            aligned(rows),
            f"95 % intervals from resampling episodes; pp: percentage points; *: the interval leaves out zero.{few}",
            *comparison.notices,
        ]
    )


def _basis(comparison: Comparison) -> str:
    """Return a sentence that says which episodes were compared."""
    a, b, shared = (comparison.episodes[name] for name in ("a", "b", "shared"))
    if not comparison.paired:
        return f"Not paired: A has {a:,} train and val episodes and B has {b:,}; they share {shared:,}."
    rest = "" if a == b == shared else f" The others are left out ({a - shared:,} of A, {b - shared:,} of B)."
    return f"Paired by seed, on the {shared:,} train and val episodes that both have.{rest}"
