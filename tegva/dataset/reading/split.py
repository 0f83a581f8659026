"""One split of an open dataset. This is where hidden fields, test labels and look-ahead slots are withheld."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np
from numpy.lib.recfunctions import repack_fields

from tegva.briefing import briefing_of
from tegva.briefing.plant import normal_readings
from tegva.dataset.columns import COLUMNS, STORED_NAMES, TABLE_ROLES, columns_of
from tegva.dataset.evidence import EMPTY_SLOT, VALIDITY_ARRAYS
from tegva.dataset.fields import ARRAYS, EVIDENCE_ARRAYS, SLOTS, Role
from tegva.dataset.files.spans import offsets
from tegva.dataset.files.zarr_chunks import EVIDENCE_CHUNK_ROWS
from tegva.dataset.labels import Arrays, total_weights
from tegva.dataset.reading.batches import Batches
from tegva.dataset.reading.decision import Decision, describe
from tegva.dataset.reading.evidence_text import Situation, free_crews, submittable
from tegva.dataset.reading.notebook_tables import sizes_table
from tegva.dataset.reading.row_indices import RowIndex, members, row_numbers, runs_of
from tegva.dataset.reading.sources import BuildSource, Source
from tegva.dataset.reading.stored_view import StoredView
from tegva.dataset.scaler import Scaler
from tegva.dataset.schema import SAMPLED_WORLD, covers_of, is_valid
from tegva.dataset.split_rule import take_rows
from tegva.dataset.whole_moves import NO_MORE
from tegva.errors import InputError
from tegva.store.parts import Tables
from tegva.store.storage import Storage
from tegva.vocabulary import Cause
from tegva.vocabulary.candidates import WHOLE_MOVES

if TYPE_CHECKING:
    import pyarrow as pa

ALL = slice(None)


@dataclass(frozen=True)
class Access:
    """The options of `tegva.open`."""

    hidden: bool
    look_ahead: bool
    test_labels: bool
    scaled: bool
    scaler: Scaler


class Split:
    """The train, val or test split of a dataset. Its rows are decisions, ordered by seed and then by time.

    `len(split)` counts them and `split[row]` gives one as a `Decision`. `array`, `batches` and `table` read many at
    once.
    """

    def __init__(self, source: Source, name: str, access: Access, seeds: np.ndarray | None = None) -> None:
        """With `seeds`, hold only those episodes, and number the rows as if there were no others."""
        self._source, self.name, self._access, self._seeds = source, name, access, seeds
        self.vocabulary = source.vocabulary

    def __len__(self) -> int:
        return self._counts["decisions"]

    def __getitem__(self, row: int) -> Decision:
        row = range(len(self))[operator.index(row)]
        names = [name for name in self.names if name not in EVIDENCE_ARRAYS]
        items = self.evidence(slice(row, row + 1))
        arrays = self.arrays(names, slice(row, row + 1))
        decision = describe(self.vocabulary, self.name, row, arrays, items, self.identifiers(items))
        return replace(decision, _view=partial(self.view, row))

    def view(self, row: int) -> StoredView:
        """Return what `evaluate` shows a policy at a decision, as `split[row].view()` does."""
        if self._source.scaled:
            raise InputError(
                f"{self._source.storage} holds scaled payloads, and a text needs the plant's units. "
                "Open the build, or an export made with --unscaled."
            )
        decision, recipe = self._plain[row], self._source.recorded_recipe
        mode = decision.operating_mode
        candidates = [each.action for each in decision.candidates]
        actions = [name for name in candidates if name not in WHOLE_MOVES.values()]
        lead = 0.0 if recipe is None else recipe.executor.latency + recipe.executor.citation_margin
        actions = submittable(actions, decision.evidence, decision.time + lead)
        crews = free_crews(self.vocabulary.crews, decision.evidence)
        moment = Situation(
            decision.time, decision.backup_available, decision.evidence, actions, normal_readings(mode), crews, mode
        )
        briefing = None if recipe is None else briefing_of(recipe, mode)
        return StoredView(moment, briefing, candidates, self._follow_up_move(decision.row))

    @cached_property
    def _plain(self) -> Split:
        """This split in the plant's units, and without look-ahead."""
        return Split(self._source, self.name, replace(self._access, scaled=False, look_ahead=False), self._seeds)

    def _unscaled(self) -> Split:
        """Return this split with its payloads as they are stored."""
        return Split(self._source, self.name, replace(self._access, scaled=False), self._seeds)

    def _excerpt(self, rows: slice, names: Iterable[str], storage: Storage) -> Split:
        """Return a few rows as a split that is cheap to send to a worker, who reads the files through `storage`.

        It can give only `names`, which must be evidence arrays or stored arrays with a row for each decision.
        """
        source, kept = self._source, self._kept[rows]
        if isinstance(source, BuildSource):
            stored = range(kept[0], kept[-1] + 1) if len(kept) else range(0)
            read = {*names, "decision_time", "present", "source", *VALIDITY_ARRAYS}
            source = source.excerpt(storage, source.chunk_files(self.name, {"decision": stored}, read))
        excerpt = Split(source, self.name, self._access)
        excerpt._kept, excerpt._counts = kept, {"decisions": len(kept)}
        return excerpt

    def _follow_up_move(self, row: int) -> list[str] | None:
        """Return the actions of the follow-up's move at a decision, or None if they are not stored."""
        if not (self._source.recipe and self.vocabulary.has_follow_up_columns):
            return None
        return [self.vocabulary.actions[action] for action in self._follow_up_moves[row] if action != NO_MORE]

    @cached_property
    def _follow_up_moves(self) -> np.ndarray:
        return self.records("decisions")["follow_up_move"]

    def __iter__(self) -> Iterator[Decision]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        return f"<{self.name} split: {len(self):,} decisions, {self.counts['candidates']:,} candidates>"

    def _repr_html_(self) -> str:
        return sizes_table(str(self._source.storage), {self.name: self._counts})._repr_html_()

    @cached_property
    def _counts(self) -> dict[str, int]:
        if self._seeds is None:
            return {key: n for key, n in self._source.attributes["splits"][self.name].items() if isinstance(n, int)}
        rows = np.arange(len(self._kept))
        return {
            "episodes": int(self._segments.max(initial=-1)) + 1,
            "decisions": len(rows),
            "candidates": int(self._stored("dec_n_candidates", rows).sum()),
        }

    @property
    def counts(self) -> dict[str, int]:
        """The numbers of `episodes` that have decisions, of `decisions` and of `candidates`.

        A split that is not a subset also has the other counts of meta.json.
        """
        return dict(self._counts)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of the arrays that may be read under the options of `tegva.open`."""
        return tuple(name for name, field in ARRAYS.items() if self._source.has(name) and self._allows(field.role))

    def array(self, name: str, rows: RowIndex = ALL) -> np.ndarray:
        """Return the array `name` for the decisions that `rows` picks: a slice, an index array or a mask.

        An array that has a row per candidate gives the candidates of those decisions.
        """
        return self.arrays([name], rows)[name]

    def arrays(self, names: Iterable[str] | None = None, rows: RowIndex = ALL) -> Arrays:
        """Return several arrays by name, as `array` gives each. By default, return all that may be read.

        One decision's payload takes 97 kB, so read that of a large split with `blocks`.
        """
        names, chosen = self._requested(names), row_numbers(rows, len(self))
        evidence = self._slots([name for name in names if name in EVIDENCE_ARRAYS], chosen)
        return {name: evidence[name] if name in evidence else self._stored(name, chosen).copy() for name in names}

    def blocks(self, names: Iterable[str] | None = None, size: int = 256) -> Iterator[Arrays]:
        """Yield `arrays` for `size` decisions at a time. `cand_decision` still counts rows of the whole split."""
        names = self._requested(names)
        if size < 1:
            raise InputError(f"A block needs at least one decision, not {size}.")
        return (self.arrays(names, slice(start, start + size)) for start in range(0, len(self), size))

    def evidence(self, rows: RowIndex = ALL, names: Iterable[str] | None = None) -> Arrays:
        """Return the evidence arrays of `rows` without empty slots, so with one entry per item of each row.

        The added array `row` gives each entry's row. `names` chooses among the evidence arrays.
        """
        names = [name for name in self._requested(names) if name in EVIDENCE_ARRAYS]
        chosen = row_numbers(rows, len(self))
        places, pieces = zip(*self._pieces(names, chosen), strict=True)
        items = pieces[0] if len(pieces) == 1 else {key: np.concatenate([p[key] for p in pieces]) for key in pieces[0]}
        if (np.diff(chosen) < 0).any():
            order = np.argsort(np.concatenate(places), kind="stable")
            return {key: values[order] for key, values in items.items()}
        return items

    def identifiers(self, items: Arrays) -> list[str]:
        """Return the name of each item that `evidence` gave, such as `win:reactor:204`. It is unique in its episode."""
        return self._source.identifiers(self.name, items)

    def batches(
        self,
        size: int = 64,
        *,
        shuffle: bool = False,
        seed: int = 0,
        names: Iterable[str] | None = None,
        rows: RowIndex = ALL,
    ) -> Batches:
        """Return one epoch of padded batches, as a sequence of dicts of NumPy arrays.

        Iterate over it, or give it to PyTorch as `DataLoader(batches, batch_size=None, num_workers=2)`.

        size: the number of decisions in a batch.
        shuffle, seed: whether to shuffle, and in which order. Give each epoch its own seed.
        names: the arrays to include. By default, all that may be read.
        rows: the decisions to include, as for `array`.
        """
        features = None if self.vocabulary.has_follow_up_columns else self._source.features(self.name)
        return Batches(self, row_numbers(rows, len(self)), self._requested(names), features, size, shuffle, seed)

    def table(self, name: str) -> pa.Table:
        """Return a table, such as `episodes` or `rollouts`, as Arrow. Its `.to_pandas()` gives a data frame."""
        import pyarrow as pa

        return pa.concat_tables(self.table_blocks(name))

    def table_blocks(self, name: str) -> Iterator[pa.Table]:
        """Yield the rows of `table` in blocks of whole episodes."""
        blocks = self._source.tables().table_blocks(self.name, name, self._columns(name))
        if (seeds := self._seeds) is None:
            return blocks
        from tegva.dataset.files.arrow import from_numpy, to_numpy

        return (block.filter(from_numpy(np.isin(to_numpy(block["seed"].combine_chunks()), seeds))) for block in blocks)

    def records(self, name: str) -> np.ndarray:
        """Return a table as the simulator made it: a NumPy structured array whose codes index `tegva.vocabulary`."""
        return np.concatenate([block[name] for block in self.record_blocks(name)])

    def record_blocks(self, *names: str) -> Iterator[Tables]:
        """Yield the `records` of several tables by name, in blocks of whole episodes. A block can be empty."""
        allowed = {name: self._columns(name) for name in names}
        blocks = self._source.tables().record_blocks(self.name, names)
        return ({name: _with_columns(self._selected(block[name]), allowed[name]) for name in names} for block in blocks)

    def _link_beliefs(self) -> Arrays:
        """Return each decision's `cover`, and `p_link`: the posterior of a link fault, real or imitated."""
        if self._source.recipe:
            worlds = self.records("worlds")
            covers = covers_of(worlds)
            return {
                "p_link": total_weights(worlds, covers == Cause.LINK_FAULT),
                "cover": covers[worlds["world"] == SAMPLED_WORLD],
            }
        if listed := self._source.attributes["splits"][self.name].get("link_beliefs"):
            return {name: np.array(values)[self._kept] for name, values in listed.items()}
        causes, posterior = self._causes(), self.array("dec_posterior")
        return {"p_link": np.where(causes == Cause.LINK_FAULT, posterior, 1 - posterior), "cover": causes}

    def _causes(self) -> np.ndarray:
        """Return each decision's cause, from its episode's last decision: `dec_kind` is blank before the onset."""
        seeds = self.array("dec_episode_seed")
        return self.array("dec_kind")[np.searchsorted(seeds, seeds, side="right") - 1]

    def _selected(self, records: np.ndarray) -> np.ndarray:
        return records if self._seeds is None else take_rows(records, np.isin(records["seed"], self._seeds))

    def _allows(self, role: Role) -> bool:
        if role == "label":
            return self.name != "test" or (self._access.test_labels and not self._source.withholds_test_labels)
        return role != "hidden" or self._access.hidden

    def _require(self, name: str, role: Role) -> None:
        if self._allows(role):
            return
        if role == "label" and self._source.withholds_test_labels:
            raise InputError(
                f"{self._source.storage} was exported without the labels of the test split, so it lacks {name}. "
                "Use the val split, or ask its makers to score you."
            )
        if role == "label":
            raise InputError(
                f"{name} holds labels of the test split. To read them, use tegva.open(..., test_labels=True)."
            )
        raise InputError(f"{name} is hidden from the defender. To score with it, use tegva.open(..., hidden=True).")

    def _requested(self, names: Iterable[str] | None) -> tuple[str, ...]:
        if names is None:
            return self.names
        names = (names,) if isinstance(names, str) else tuple(names)
        for name in names:
            if not self._source.has(name):
                nearest = get_close_matches(name, self.names, n=1)
                hint = f"Did you mean {nearest[0]!r}?" if nearest else "A split's `names` lists its arrays."
                raise InputError(f"There is no array {name!r}. {hint}")
            self._require(name, ARRAYS[name].role)
        return names

    def _columns(self, table: str) -> list[str]:
        if table not in COLUMNS:
            raise InputError(f"There is no table {table!r}. The tables are: {', '.join(COLUMNS)}.")
        self._require(f"The table {table}", TABLE_ROLES.get(table, "record"))
        return [name for name, column in columns_of(self.vocabulary)[table].items() if self._allows(column.role)]

    def _whole(self, name: str) -> np.ndarray:
        """Return a per-decision array for every stored decision, including those that a subset leaves out."""
        return self._source.read(self.name, name, range(self._source.attributes["splits"][self.name]["decisions"]))

    @cached_property
    def _kept(self) -> np.ndarray:
        """The stored row number of each of this split's rows."""
        if self._seeds is None:
            return np.arange(len(self))
        return np.flatnonzero(np.isin(self._whole("dec_episode_seed"), self._seeds))

    @cached_property
    def _segments(self) -> np.ndarray:
        return np.unique(self._whole("dec_episode_seed")[self._kept], return_inverse=True)[1]

    @cached_property
    def _first_candidate(self) -> np.ndarray:
        return offsets(self._whole("dec_n_candidates"))

    def _stored(self, name: str, rows: np.ndarray) -> np.ndarray:
        """Return an array's values for these rows as they are stored, without masking or scaling."""
        stored = self._kept[rows]
        if name == "payload_dim":
            return self._source.read(self.name, name, range(len(self.vocabulary.sources)))
        if self._seeds is not None and name in ("segment", "dec_segment"):  # gaps would reveal the selection
            return self._segments[rows]
        if ARRAYS[name].dims[0] == "candidate":
            starts, stops = self._first_candidate[stored], self._first_candidate[stored + 1]
            if self._seeds is not None and name == "cand_decision":
                return np.repeat(rows, stops - starts)
            stored = members(starts, stops)
        if (np.diff(stored) > 0).all():
            return self._read(name, stored)
        ordered, places = np.unique(stored, return_inverse=True)  # so that no chunk is decoded twice
        return self._read(name, ordered)[places]

    def _read(self, name: str, stored: np.ndarray) -> np.ndarray:
        pieces = [self._source.read(self.name, name, run) for run in runs_of(stored)]
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def _pieces(self, names: list[str], rows: np.ndarray) -> Iterator[tuple[np.ndarray, Arrays]]:
        """Yield the items of one stored chunk after another, with each item's position among `rows`.

        There is always at least one piece, which may be empty.
        """
        order = np.argsort(rows, kind="stable")
        for places in np.split(order, np.flatnonzero(np.diff(self._kept[rows[order]] // EVIDENCE_CHUNK_ROWS)) + 1):
            items = self._items(names, rows[places])
            places = places[items["row"]]
            yield places, items | {"row": rows[places]}

    def _items(self, names: list[str], rows: np.ndarray) -> Arrays:
        """Return the items of these rows that the user may see, flat and scaled. Here `row` indexes `rows`."""
        times = self._stored("decision_time", rows)
        shown = self._stored("present", rows)
        if not self._access.look_ahead:
            shown = shown & is_valid({name: self._stored(name, rows) for name in VALIDITY_ARRAYS}, times[:, None])
        items = {"row": np.nonzero(shown)[0]} | {name: self._stored(name, rows)[shown] for name in names}
        if "retracted_at" in items and not self._access.look_ahead:
            items["retracted_at"][:] = np.inf  # the published files tell when a running tool will finish
        if "payload" in items and self._access.scaled and not self._source.scaled:
            items["payload"] = self._access.scaler.apply(self._stored("source", rows)[shown], items["payload"])
        return items

    def _slots(self, names: list[str], rows: np.ndarray) -> Arrays:
        """Return evidence arrays in which the visible items fill each row from its first slot.

        Leaving them in their stored slots would reveal where the withheld items lie.
        """
        arrays = {}
        for name in names:
            shape = (len(rows), SLOTS, *self._stored(name, rows[:0]).shape[2:])
            arrays[name] = np.full(shape, EMPTY_SLOT[name], ARRAYS[name].dtype)
        for places, items in self._pieces(names, rows) if names else ():
            starts = np.flatnonzero(np.diff(places, prepend=-1))
            slot = np.arange(len(places)) - np.repeat(starts, np.diff(starts, append=len(places)))
            for name in names:
                arrays[name][places, slot] = items[name]
        return arrays


def _with_columns(records: np.ndarray, columns: list[str]) -> np.ndarray:
    fields = [field for field in records.dtype.names or () if STORED_NAMES.get(field, field) in columns]
    return repack_fields(records[fields])
