"""The robust scaler of payloads. It is fitted for each source and column on the evidence of training episodes."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, Self

import numpy as np

from tegva.briefing.plant import normal_readings
from tegva.dataset.replicates import ordered_sum
from tegva.dataset.stored_vocabulary import TENSOR_FORMAT
from tegva.vocabulary import GROUPS, PAYLOAD_WIDTH, PUBLISHED, SOURCE_KIND, SOURCES, Kind, Vocabulary

CLIP = 10
FITTED_EPISODES = 2000  # only this many of the first training episodes are used
FEWEST_ITEMS = 20  # a source with fewer items is not fitted
NORMAL_INTERQUARTILE_RANGE = 1.349
FARTHEST_AT_REST = CLIP / 2  # the most scales between a column's centre and a reading at rest in any operating mode
LEVEL_COLUMNS = ("last", "mean", "delivered", "field", "published")  # these hold a reading, and not a spread or change


@dataclass(frozen=True)
class Scaler:
    """Scales each payload column by subtracting its centre and dividing by its scale, and clips it to ±`clip`.

    `sources[name]` has the `count` of items that were seen, and lists with each column's `center`, `scale` and
    `origin`. The origin says whether those were fitted, are fixed, or were taken from another source.
    """

    sources: dict[str, dict[str, Any]]
    clip: float = CLIP

    def apply(self, source: np.ndarray, payload: np.ndarray) -> np.ndarray:
        """Return `payload` [..., 95] scaled and clipped. `source` [...] gives each item's source.

        An empty slot is scaled as if it held an item of source 0, so mask empty slots afterwards.
        """
        scaled = np.array(payload, np.float32, order="C")
        rows, source = scaled.reshape(-1, scaled.shape[-1]), np.ravel(source)
        for code, (center, scale) in self._parameters.items():
            chosen = np.flatnonzero(source == code)
            values = (rows[chosen, : len(center)] - center) / scale
            rows[chosen, : len(center)] = np.clip(values, -self.clip, self.clip, out=values)
        return scaled

    @cached_property
    def _parameters(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        return {
            code: (np.array(self.sources[name]["center"], float), np.array(self.sources[name]["scale"], float))
            for code, name in enumerate(PUBLISHED.sources)  # later sources hold verdicts, which are not scaled
            if any(PUBLISHED.payload_scaled[code])
        }

    @cached_property
    def by_source(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres and the scales, each [sources, 95]."""
        centers, scales = np.zeros((len(SOURCES), PAYLOAD_WIDTH)), np.ones((len(SOURCES), PAYLOAD_WIDTH))
        for code, (center, scale) in self._parameters.items():
            centers[code, : len(center)], scales[code, : len(scale)] = center, scale
        return centers, scales

    def to_json(self) -> dict[str, Any]:
        """Return the scaler in the form that meta.json stores."""
        return {"format": TENSOR_FORMAT, "clip": self.clip, "sources": self.sources}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        """Return the scaler that `to_json` wrote."""
        return cls(fields["sources"], fields["clip"])

    def __repr__(self) -> str:
        return f"<Scaler fitted on {sum(source['count'] for source in self.sources.values()):,} items>"


def fit_scaler(pools: Iterable[np.ndarray], vocabulary: Vocabulary = PUBLISHED, modes: Iterable[str] = ()) -> Scaler:
    """Fit a scaler on blocks of ITEMS rows. Only the columns that are scaled stay in memory.

    `modes` are the recipe's operating modes. The scales leave room for each, even if the items show it seldom or never.
    """
    at_rest = columns_at_rest(vocabulary, modes)
    scaled_columns = [np.flatnonzero(flags) for flags in vocabulary.payload_scaled]
    seen = [[np.empty((len(columns), 0), np.float32)] for columns in scaled_columns]
    for items in pools:
        for code, blocks in enumerate(seen):
            payloads = items["payload"][items["source"] == code, : vocabulary.payload_dim[code]]
            blocks.append(np.ascontiguousarray(payloads[:, scaled_columns[code]].T))
    sources: dict[str, dict[str, Any]] = {}
    for code, name in enumerate(vocabulary.sources):
        sources[name] = _fit_source(vocabulary, code, seen[code], sources, at_rest)
    return Scaler(sources)


def columns_at_rest(vocabulary: Vocabulary, modes: Iterable[str]) -> dict[str, list[float]]:
    """Return the value at rest in each mode of every column that holds a reading. A build without modes has none."""
    at_rest: dict[str, list[float]] = {}
    for mode in modes if vocabulary.has_modes else ():
        for (measurement, reading), column in product(normal_readings(mode).items(), LEVEL_COLUMNS):
            at_rest.setdefault(f"{measurement}:{column}", []).append(reading)
    return at_rest


def _fit_source(
    vocabulary: Vocabulary,
    code: int,
    blocks: list[np.ndarray],
    earlier: dict[str, dict[str, Any]],
    at_rest: dict[str, list[float]],
) -> dict[str, Any]:
    count = sum(block.shape[1] for block in blocks)
    values = (np.concatenate(column) for column in zip(*blocks, strict=True))
    columns = []
    for column, scaled in zip(vocabulary.payload_columns[code], vocabulary.payload_scaled[code], strict=True):
        if not scaled:
            columns.append((0.0, 1.0, "fixed"))
        elif count >= FEWEST_ITEMS:
            columns.append((*_center_and_scale(next(values), at_rest.get(column, ())), "fitted"))
        else:
            columns.append(_borrowed(code, column, earlier))
    center, scale, origin = (list(entries) for entries in zip(*columns, strict=True))
    return {"count": count, "center": center, "scale": scale, "origin": origin}


def _center_and_scale(values: np.ndarray, at_rest: Sequence[float]) -> tuple[float, float]:
    ordered = np.sort(values).astype(np.float64) + 0.0  # the order of 0.0 and -0.0 depends on the CPU
    deviations = ordered - ordered_sum(ordered) / len(ordered)
    deviation = math.sqrt(ordered_sum(deviations * deviations) / len(ordered))
    spread = (_quantile(ordered, 0.75) - _quantile(ordered, 0.25)) / NORMAL_INTERQUARTILE_RANGE
    center = _quantile(ordered, 0.5)
    scale = max(spread, 0.1 * deviation, *(abs(reading - center) / FARTHEST_AT_REST for reading in at_rest))
    return center, scale if scale > 1e-12 else 1.0


def _quantile(ordered: np.ndarray, share: float) -> float:
    below, fraction = divmod(share * (len(ordered) - 1), 1)
    low, high = ordered[int(below) : int(below) + 2]
    return float(low + fraction * (high - low))


def _borrowed(code: int, column: str, earlier: dict[str, dict[str, Any]]) -> tuple[float, float, str]:
    """Return the centre, scale and origin of a column whose source has too few items to be fitted.

    A tool's reading borrows them from the same channel in its group's summaries. Any other column stays unscaled.
    """
    group = code % len(GROUPS)
    if SOURCE_KIND[code] not in (Kind.HISTORIAN, Kind.FIELD_CHECK) or earlier[SOURCES[group]]["count"] < FEWEST_ITEMS:
        return 0.0, 1.0, "unfitted"
    measurement, _, reading = column.partition(":")
    window, index = earlier[SOURCES[group]], PUBLISHED.payload_columns[group].index(f"{measurement}:last")
    center = 0.0 if reading == "published_minus_field" else window["center"][index]
    return center, window["scale"][index], f"{SOURCES[group]}/{measurement}:last"
