"""Run the checks that read every row of a build. Each block of episodes is a task, and the driver adds them up."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice, pairwise, starmap
from typing import NamedTuple

import numpy as np

from tegva.dataset.fields import ERROR_BAR_ARRAYS, EVIDENCE_ARRAYS
from tegva.dataset.scaler import FITTED_EPISODES
from tegva.pipeline.checks.candidates import check_candidates
from tegva.pipeline.checks.evidence import Arrays, check_evidence
from tegva.pipeline.checks.findings import Failure, Findings, at_decision
from tegva.pipeline.checks.labels import Expected, check_labels, expected_arrays
from tegva.pipeline.checks.scaler import TrainingPools
from tegva.pipeline.checks.separation import check_splits
from tegva.pipeline.checks.stored import SPLITS, Stored, UnreadableError, of_seeds, of_split, split_by_hash
from tegva.pipeline.checks.tables import check_added_columns, table_differences
from tegva.store import parts
from tegva.store.manifest import content_hash
from tegva.store.parts import Tables
from tegva.work.progress import Advance
from tegva.work.runners import Runner
from tegva.work.runners.ordered import in_order

EPISODES_AT_ONCE = 32  # about how many episodes' evidence is in memory at once
CHECKS_THAT_NEED_PARTS = ("content_hash", "evidence", "own_actions", "valid_items", "candidates", "scaler")


class Block(NamedTuple):
    """The episodes of one block of Parquet files, and the rows that the arrays have for them."""

    stored: Stored  # it can read only this block's files
    seeds: range
    rows: dict[str, dict[str, range]]  # by split and axis
    last_fitted_seed: int  # of the training episodes that the scaler must have seen
    kept_seeds: list[int]  # of the episodes whose raw tables the driver wants


@dataclass
class Tally:
    """What the checks of some blocks found, and what they collected for the checks of the whole build."""

    findings: Findings
    pools: TrainingPools
    episodes: int = 0
    seeds: dict[str, set[int]] = field(default_factory=lambda: {split: set() for split in SPLITS})
    digests: list[bytes] = field(default_factory=list)
    raw_rows: Counter[str] = field(default_factory=Counter)
    kept: dict[int, Tables] = field(default_factory=dict)  # by seed
    unreadable: UnreadableError | None = None  # what stopped a block's checks

    def add(self, later: "Tally") -> None:
        self.findings.add(later.findings)
        self.pools.extend(later.pools)
        self.digests += later.digests
        self.raw_rows.update(later.raw_rows)
        self.kept |= later.kept
        for split, seeds in later.seeds.items():
            self.seeds[split] |= seeds


def check_every_row(
    findings: Findings, stored: Stored, runner: Runner, advance: Advance, kept_seeds: Sequence[int]
) -> dict[int, Tables]:
    """Check all the blocks. The findings do not depend on the runner, since they are added in seed order.

    Return the raw tables of the episodes with `kept_seeds`, by seed, so that they need not be read again.
    """
    whole = Tally(findings, TrainingPools(stored.vocabulary, stored.recipe.plant.modes))
    whole.seeds = {split: set(seeds.tolist()) for split, seeds in stored.row_seeds.items()}
    for tally in in_order(runner, _check_block, _blocks(stored, kept_seeds)):
        whole.add(tally)
        if tally.unreadable:
            raise tally.unreadable
        advance(tally.episodes)
    widths = stored.vocabulary.payload_dim
    for split in SPLITS:
        if tuple(stored.read(split, "payload_dim", range(len(widths)))) != widths:
            findings.fail("payloads", Failure(f"payload_dim of {split} is not the widths of the sources"))
    check_splits(findings, whole.seeds)
    if stored.has_parts:
        findings.count("content_hash", len(whole.digests))
        for failure in _manifest_faults(stored, whole):
            findings.fail("content_hash", failure)
        whole.pools.check(findings, stored.source.attributes["scaler"])
    else:
        findings.note(CHECKS_THAT_NEED_PARTS, "this copy has no episodes/")
        findings.note(["tables"], "this copy has no episodes/, so only the computed columns were checked")
    return whole.kept


def _blocks(stored: Stored, kept_seeds: Sequence[int]) -> Iterator[Block]:
    blocks = stored.table_blocks()
    rows = {split: stored.rows_of_blocks(split, blocks) for split in SPLITS}
    training = (seed for seed in stored.plan.seeds if split_by_hash(seed) == "train")
    last_fitted_seed = max(islice(training, FITTED_EPISODES), default=-1)
    for number, seeds in enumerate(blocks):
        own = {split: rows[split][number] for split in SPLITS}
        kept = [seed for seed in kept_seeds if seed in seeds]
        yield Block(stored.excerpt(seeds, own), seeds, own, last_fitted_seed, kept)


def _manifest_faults(stored: Stored, whole: Tally) -> Iterator[Failure]:
    manifest = stored.manifest
    if (found := content_hash(whole.digests, manifest.plan.recipe["costs"])) != manifest.content_hash:
        yield Failure(f"the parts give {found}, and the manifest has {manifest.content_hash}")
    for name, count in whole.raw_rows.items():
        if count != manifest.counts.get(name):
            yield Failure(f"the parts hold {count} {name}, and the manifest counts {manifest.counts.get(name)}")


def _check_block(block: Block) -> Tally:
    checks = _BlockChecks(block)
    try:
        checks.run()
    except UnreadableError as error:
        checks.tally.unreadable = error
    return checks.tally


class _BlockChecks:
    """Checks one block against the parts. In a copy without parts, the tables stand in for them."""

    def __init__(self, block: Block) -> None:
        self.block, self.stored, self.findings = block, block.stored, Findings()
        pools = TrainingPools(self.stored.vocabulary, self.stored.recipe.plant.modes)
        self.tally = Tally(self.findings, pools, len(block.seeds))
        self.next_decision = {split: rows["decision"].start for split, rows in block.rows.items()}

    def run(self) -> None:
        tables = {split: self.stored.tables(split, self.block.seeds) for split in SPLITS}
        pieces: dict[str, list[Tables]] = {split: [] for split in SPLITS}
        for seeds in self._batches():
            raw = self._read_parts(seeds) if self.stored.has_parts else None
            for split in SPLITS:
                own = of_split(raw, split) if raw else of_seeds(tables[split][0], seeds)
                self._check_inputs(split, own)
                kept = (seed for seed in self.block.kept_seeds if seed in seeds and split_by_hash(seed) == split)
                self.tally.kept |= {seed: of_seeds(own, [seed]) for seed in kept}
                pieces[split].append({name: rows for name, rows in own.items() if name != "items"})
        for split in SPLITS:
            self._check_outcomes(split, parts.join_tables(pieces[split]), *tables[split])

    def _batches(self) -> Iterator[range]:
        """Yield the block's seeds a few at a time. They are cut between parts, so that none of those is read twice."""
        seeds, plan = self.block.seeds, self.stored.plan
        cuts = plan.parts(seeds)[:: max(1, EPISODES_AT_ONCE // plan.part_size)]
        return starmap(range, pairwise([seeds.start, *(part.start for part in cuts[1:]), seeds.stop]))

    def _read_parts(self, seeds: range) -> Tables:
        raw = self.stored.raw(seeds)
        for seed in sorted(set(seeds) - set(raw["episodes"]["seed"].tolist())):
            self.findings.fail("content_hash", Failure("no part holds it", seed))
        self.tally.digests += parts.episode_digests(raw)
        self.tally.raw_rows.update({name: len(rows) for name, rows in raw.items()})
        return raw

    def _check_inputs(self, split: str, raw: Tables) -> None:
        """Check the evidence and the candidates of some episodes."""
        rows = range(self.next_decision[split], self.next_decision[split] + len(raw["decisions"]))
        self.next_decision[split] = rows.stop
        if rows.stop <= self.block.rows[split]["decision"].stop:  # else `_check_outcomes` says what is missing
            check_evidence(self.findings, raw, self.stored.arrays(split, EVIDENCE_ARRAYS, rows), self.stored.vocabulary)
        if "items" in raw:
            check_candidates(self.findings, raw, self.stored.recipe)
            if split == "train":
                self.tally.pools.add(raw["items"], self.block.last_fitted_seed)

    def _check_outcomes(self, split: str, raw: Tables, rows: Tables, added: dict[str, Arrays]) -> None:
        """Check the block's labels, and its Parquet tables (`rows` and `added`) against `raw`."""
        self.tally.seeds[split] |= {seed for table in rows.values() for seed in np.unique(table["seed"]).tolist()}
        expected = expected_arrays(self.findings, raw, self.stored.recipe) if len(raw["decisions"]) else None
        if expected:
            self._check_arrays(split, raw, expected)
        self._check_sizes(split, raw)
        self.findings.count("tables", sum(map(len, rows.values())))
        failures = list(table_differences(rows, raw))
        for failure in failures:
            self.findings.fail("tables", failure)
        check_added_columns(self.findings, split, rows, added, None if failures else expected)

    def _check_arrays(self, split: str, raw: Tables, expected: Expected) -> None:
        held = self.block.rows[split]
        decisions, candidates = held["decision"][: len(raw["decisions"])], held["candidate"][: len(raw["candidates"])]
        if len(decisions) < len(raw["decisions"]) or len(candidates) < len(raw["candidates"]):
            row = min(len(decisions), len(raw["decisions"]) - 1)
            self.findings.fail(
                "labels", at_decision(raw["decisions"], row, f"the arrays of {split} end before it does")
            )
            return
        if not self.stored.source.stores_error_bars:
            expected = expected.without(ERROR_BAR_ARRAYS)
        arrays = self.stored.arrays(split, expected.by_decision, decisions)
        arrays |= self.stored.arrays(split, expected.by_candidate, candidates)
        for name, axis in (("segment", "episode"), ("dec_segment", "episode"), ("cand_decision", "decision")):
            arrays[name] = arrays[name] - held[axis].start
        check_labels(self.findings, raw, expected, arrays)

    def _check_sizes(self, split: str, raw: Tables) -> None:
        """Check that the arrays hold as many rows as the block needs. If all blocks pass, none is misplaced."""
        sizes = len(np.unique(raw["decisions"]["seed"])), len(raw["decisions"]), len(raw["candidates"])
        seeds = f"for the seeds {self.block.seeds[0]} to {self.block.seeds[-1]}"
        for axis, wanted in zip(("episode", "decision", "candidate"), sizes, strict=True):
            if (held := len(self.block.rows[split][axis])) != wanted:
                self.findings.fail(
                    "labels", Failure(f"the arrays of {split} hold {held} {axis}s, not {wanted}, {seeds}")
                )
