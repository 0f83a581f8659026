"""Run the checks that read every row of a build, in one pass, a block of episodes at a time."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from tegva.dataset.fields import EVIDENCE_ARRAYS
from tegva.pipeline.checks.candidates import check_candidates
from tegva.pipeline.checks.evidence import Arrays, check_evidence
from tegva.pipeline.checks.findings import Failure, Findings, at_decision
from tegva.pipeline.checks.labels import Expected, check_labels, expected_arrays
from tegva.pipeline.checks.scaler import TrainingPools
from tegva.pipeline.checks.separation import check_splits
from tegva.pipeline.checks.stored import SPLITS, Stored, of_seeds, of_split
from tegva.pipeline.checks.tables import check_added_columns, table_differences
from tegva.store import parts
from tegva.store.manifest import content_hash
from tegva.store.parts import Tables
from tegva.work.progress import Advance

EPISODES_AT_ONCE = 32  # how many episodes' evidence is in memory at once
CHECKS_THAT_NEED_PARTS = ("content_hash", "evidence", "own_actions", "valid_items", "candidates", "scaler")


class RowChecks:
    """One pass over a build. It keeps its place in each split's arrays as it goes through the episodes."""

    def __init__(self, findings: Findings, stored: Stored) -> None:
        self.findings, self.stored = findings, stored
        self.rows_seen = {split: Counter[str]() for split in SPLITS}  # by axis
        self.seeds = {split: set(seeds.tolist()) for split, seeds in stored.row_seeds.items()}
        self.pools = TrainingPools(stored.vocabulary, stored.recipe.plant.modes)
        self.digests: list[bytes] = []
        self.raw_rows: Counter[str] = Counter()

    def run(self, advance: Advance) -> None:
        for block in self.stored.table_blocks():
            self._block(block, advance)
        for split in SPLITS:
            self._check_sizes(split)
        check_splits(self.findings, self.seeds)
        if self.stored.has_parts:
            self._check_content_hash()
            self.pools.check(self.findings, self.stored.source.attributes["scaler"])
        else:
            self.findings.note(CHECKS_THAT_NEED_PARTS, "this copy has no episodes/")
            self.findings.note(["tables"], "this copy has no episodes/, so only the computed columns were checked")

    def _block(self, block: range, advance: Advance) -> None:
        """Check one block of episodes against the parts. In a copy without parts, the tables stand in for them."""
        tables = {split: self.stored.tables(split, block) for split in SPLITS}
        pieces: dict[str, list[Tables]] = {split: [] for split in SPLITS}
        for start in range(0, len(block), EPISODES_AT_ONCE):
            seeds = block[start : start + EPISODES_AT_ONCE]
            raw = self._read_parts(seeds) if self.stored.has_parts else None
            for split in SPLITS:
                own = of_split(raw, split) if raw else of_seeds(tables[split][0], seeds)
                self._check_inputs(split, own)
                pieces[split].append({name: rows for name, rows in own.items() if name != "items"})
            advance(len(seeds))
        for split in SPLITS:
            self._check_outcomes(split, parts.join_tables(pieces[split]), *tables[split])

    def _read_parts(self, seeds: range) -> Tables:
        raw = self.stored.raw(seeds)
        for seed in sorted(set(seeds) - set(raw["episodes"]["seed"].tolist())):
            self.findings.fail("content_hash", Failure("no part holds it", seed))
        self.digests += parts.episode_digests(raw)
        self.raw_rows.update({name: len(rows) for name, rows in raw.items()})
        return raw

    def _check_inputs(self, split: str, raw: Tables) -> None:
        """Check the evidence and the candidates of some episodes."""
        rows = self._next_rows(split, "evidence", len(raw["decisions"]))
        if rows.stop <= self.stored.length(split, "decision"):  # else `_check_outcomes` says what is missing
            check_evidence(self.findings, raw, self.stored.arrays(split, EVIDENCE_ARRAYS, rows), self.stored.vocabulary)
        if "items" in raw:
            check_candidates(self.findings, raw, self.stored.recipe)
            if split == "train":
                self.pools.add(raw)

    def _check_outcomes(self, split: str, raw: Tables, rows: Tables, added: dict[str, Arrays]) -> None:
        """Check a block's labels, and its Parquet tables (`rows` and `added`) against `raw`."""
        self.seeds[split] |= {seed for table in rows.values() for seed in np.unique(table["seed"]).tolist()}
        expected = expected_arrays(self.findings, raw, self.stored.recipe) if len(raw["decisions"]) else None
        self._check_arrays(split, raw, expected)
        self.findings.count("tables", sum(map(len, rows.values())))
        failures = list(table_differences(rows, raw))
        for failure in failures:
            self.findings.fail("tables", failure)
        check_added_columns(self.findings, split, rows, added, None if failures else expected)

    def _check_arrays(self, split: str, raw: Tables, expected: Expected | None) -> None:
        decisions = self._next_rows(split, "decision", len(raw["decisions"]))
        candidates = self._next_rows(split, "candidate", len(raw["candidates"]))
        segments = self._next_rows(split, "episode", len(np.unique(raw["decisions"]["seed"])))
        if expected is None:
            return
        held = self.stored.length(split, "decision")
        if decisions.stop > held or candidates.stop > self.stored.length(split, "candidate"):
            row = min(max(held - decisions.start, 0), len(decisions) - 1)
            self.findings.fail(
                "labels", at_decision(raw["decisions"], row, f"the arrays of {split} end before it does")
            )
            return
        arrays = self.stored.arrays(split, expected.by_decision, decisions)
        arrays |= self.stored.arrays(split, expected.by_candidate, candidates)
        for name, first in (("segment", segments), ("dec_segment", segments), ("cand_decision", decisions)):
            arrays[name] = arrays[name] - first.start
        check_labels(self.findings, raw, expected, arrays)

    def _next_rows(self, split: str, axis: str, count: int) -> range:
        """Return the next `count` rows of one of a split's axes, and move past them."""
        self.rows_seen[split][axis] += count
        return range(self.rows_seen[split][axis] - count, self.rows_seen[split][axis])

    def _check_sizes(self, split: str) -> None:
        for axis in ("episode", "decision", "candidate"):
            if (held := self.stored.length(split, axis)) != (wanted := self.rows_seen[split][axis]):
                self.findings.fail("labels", Failure(f"the arrays of {split} hold {held} {axis}s, not {wanted}"))
        widths = self.stored.vocabulary.payload_dim
        if tuple(self.stored.read(split, "payload_dim", range(len(widths)))) != widths:
            self.findings.fail("payloads", Failure(f"payload_dim of {split} is not the widths of the sources"))

    def _check_content_hash(self) -> None:
        self.findings.count("content_hash", len(self.digests))
        for failure in self._manifest_faults():
            self.findings.fail("content_hash", failure)

    def _manifest_faults(self) -> Iterator[Failure]:
        manifest = self.stored.manifest
        if (found := content_hash(self.digests, manifest.plan.recipe["costs"])) != manifest.content_hash:
            yield Failure(f"the parts give {found}, and the manifest has {manifest.content_hash}")
        for name, count in self.raw_rows.items():
            if count != manifest.counts.get(name):
                yield Failure(f"the parts hold {count} {name}, and the manifest counts {manifest.counts.get(name)}")
