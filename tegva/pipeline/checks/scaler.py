"""Fit the scaler again on the training episodes alone, and compare it with the stored one."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.scaler import FARTHEST_AT_REST, FEWEST_ITEMS, columns_at_rest
from tegva.pipeline.checks.findings import Failure, Findings


class TrainingPools:
    """Collects the payloads of the first training episodes, by source, to fit the scaler again."""

    def __init__(self, vocabulary: v.Vocabulary, modes: Iterable[str]) -> None:
        self._vocabulary = vocabulary
        self._at_rest = columns_at_rest(vocabulary, modes)
        self._payloads = [[np.empty((0, width), np.float32)] for width in self._vocabulary.payload_dim]

    def add(self, items: np.ndarray, last_seed: int) -> None:
        """Add the items of some training episodes, as far as the episode with `last_seed`."""
        if len(items) and items["seed"][0] <= last_seed:
            sources = np.where(items["seed"] <= last_seed, items["source"], -1)
            for source, blocks in enumerate(self._payloads):
                blocks.append(items["payload"][sources == source, : self._vocabulary.payload_dim[source]])

    def extend(self, later: "TrainingPools") -> None:
        """Add what another collection holds."""
        for blocks, more in zip(self._payloads, later._payloads, strict=True):
            blocks += [block for block in more if len(block)]

    def check(self, findings: Findings, scaler: dict[str, Any]) -> None:
        """Compare the stored scaler, given as JSON, with one fitted on the collected payloads."""
        fitted: dict[str, tuple[float, float]] = {}  # by the name of a summary's column
        for source, name in enumerate(self._vocabulary.sources):
            payloads, stored = np.concatenate(self._payloads[source]), scaler["sources"][name]
            findings.count("scaler", len(payloads))
            if stored["count"] != len(payloads):
                problem = f"it saw {stored['count']} items of {name}, but the training episodes hold {len(payloads)}"
                findings.fail("scaler", Failure(problem))
            for index, column in enumerate(self._vocabulary.payload_columns[source]):
                if not self._vocabulary.payload_scaled[source][index]:
                    expected = (0.0, 1.0)
                elif len(payloads) >= FEWEST_ITEMS:
                    expected = fitted[column] = _fit(payloads[:, index].copy(), self._at_rest.get(column, []))
                else:
                    expected = _borrow(column, fitted)
                found = (stored["center"][index], stored["scale"][index])
                if not np.allclose(found, expected, rtol=1e-9, atol=1e-12):
                    problem = f"{column} of {name} has centre and scale {found}; the training episodes give {expected}"
                    findings.fail("scaler", Failure(problem))


def _fit(values: np.ndarray, at_rest: list[float]) -> tuple[float, float]:
    """Return the centre and scale of a column: its median, and a robust deviation with room for every mode."""
    ordered = np.sort(values).astype(np.float64)  # NumPy sorts faster than it selects
    low, median, high = np.percentile(ordered, (25, 50, 75), overwrite_input=True)
    farthest = np.abs(np.array(at_rest) - median).max(initial=0.0)
    scale = float(max((high - low) / 1.349, 0.1 * values.astype(np.float64).std(), farthest / FARTHEST_AT_REST))
    return float(median), scale if scale > 1e-12 else 1.0


def _borrow(column: str, fitted: dict[str, tuple[float, float]]) -> tuple[float, float]:
    """Return the centre and scale for a rare tool's reading: those of the same measurement in the summaries."""
    measurement, _, reading = column.partition(":")
    center, scale = fitted.get(f"{measurement}:last", (0.0, 1.0))
    return (0.0 if reading == "published_minus_field" else center), scale
