"""The vocabulary of one build: its causes, tools and sources, and the meaning of each payload and action column."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Self

from tegva.vocabulary import codes, process
from tegva.vocabulary.candidates import WHOLE_MOVES
from tegva.vocabulary.causes import CAUSES, PUBLISHED_CAUSES
from tegva.vocabulary.codes import Kind
from tegva.vocabulary.tools import (
    ACTIONS,
    KINDS,
    PUBLISHED_TOOLS,
    SOURCE_KIND,
    SOURCES,
    TOOL_ROWS,
    TOOLS,
    VERDICT_KINDS,
    ToolRow,
)

PAYLOAD_WIDTH = 95
GROUP_MEASUREMENTS = tuple(tuple(process.MEASUREMENTS[each] for each in group) for group in process.GROUP_CHANNELS)
Columns = tuple[str, ...]


@dataclass(frozen=True)
class Vocabulary:
    """The causes, tools and sources of evidence that one build has, and the names of its columns.

    A code means the same in every build, since causes and tools are only ever added at the end. Array widths and column
    offsets do differ between builds, so take them from here.
    """

    causes: tuple[str, ...]
    tools: tuple[str, ...]
    sources: tuple[str, ...]
    payload_columns: tuple[Columns, ...]  # for each source, the names of its payload's columns
    action_columns: Columns  # the names of an action's features
    crews: int = 0  # the number of crews for field work, or 0 if there is no limit
    has_modes: bool = False  # whether episodes say in which of OPERATING_MODES they run. If not, it is the base case
    has_observer: bool = False  # whether candidates have labels under the defender's own belief

    @classmethod
    def stored(cls, vocab: Mapping[str, Any]) -> Self:
        """Return the vocabulary that a build stores under `vocab`.

        Raises a ValueError that names any cause, tool or source that this tegva lacks, or numbers differently.
        """
        for key, known in (("causes", CAUSES), ("tools", TOOLS), ("sources", SOURCES)):
            if strange := [name for code, name in enumerate(vocab[key]) if known[code : code + 1] != (name,)]:
                raise ValueError(f"its {key} include {strange[0]}")
        layouts = tuple(tuple(vocab["payload_layout"][source]) for source in vocab["sources"])
        causes, tools, sources, columns = (
            tuple(vocab[key]) for key in ("causes", "tools", "sources", "action_columns")
        )
        extras = (vocab.get("crews", 0), "operating_modes" in vocab, "observer" in vocab)
        return cls(causes, tools, sources, layouts, columns, *extras)

    @cached_property
    def actions(self) -> tuple[str, ...]:
        """Return the names of the actions, in the order of their indices."""
        return tuple(action.name for action in ACTIONS if action.tool < len(self.tools))

    @property
    def source_kind(self) -> tuple[int, ...]:
        """Return for each source the index of its kind of evidence."""
        return SOURCE_KIND[: len(self.sources)]

    @property
    def kinds(self) -> tuple[str, ...]:
        """Return the names of the kinds of evidence."""
        return KINDS[: self.source_kind[-1] + 1]

    @property
    def has_attack_rows(self) -> bool:
        """Return whether the build has the tools against attacks. Its tables then have the attack columns too."""
        return len(self.tools) > PUBLISHED_TOOLS

    @property
    def has_follow_up_columns(self) -> bool:
        """Return whether the build's decisions store the follow-up's move, and the chance of being labelled."""
        return "follow_up_size" in self.action_columns

    @cached_property
    def candidate_names(self) -> dict[int, str]:
        """Return the name of each code that `cand_action` can hold."""
        return dict(enumerate(self.actions)) | (WHOLE_MOVES if self.has_follow_up_columns else {})

    @property
    def worlds(self) -> tuple[str, ...]:
        """Return a name for each world that a decision can have.

        A broken link and a frozen module look alike, which makes two. A later fault can add one, and an attack can
        imitate each of them.
        """
        later = self.causes[PUBLISHED_CAUSES:]
        count = 2 * (1 + len(later)) if later else 2
        return ("sampled", "twin", *(f"twin_{number}" for number in range(2, count)))

    @cached_property
    def payload_dim(self) -> tuple[int, ...]:
        """Return for each source the number of payload columns that it uses."""
        return tuple(map(len, self.payload_columns))

    @cached_property
    def payload_scaled(self) -> tuple[tuple[bool, ...], ...]:
        """Return for each source and payload column whether the scaler standardises it."""
        return tuple(
            tuple(name == "score" or (kind < Kind.ALERT and not name.endswith(":frac_unchanged")) for name in columns)
            for kind, columns in zip(self.source_kind, self.payload_columns, strict=True)
        )

    def columns_of(self, source: str) -> Columns:
        """Return the names of a source's payload columns."""
        return self.payload_columns[self.sources.index(source)]

    def one_hot(self, source: str, key: str) -> slice:
        """Return the slice of a source's payload whose columns are named `key=NAME`."""
        return block(self.columns_of(source), f"{key}=")


def block(columns: Columns, prefix: str) -> slice:
    """Return the slice of the columns whose names have a prefix. It is empty if there are none."""
    found = [index for index, column in enumerate(columns) if column.startswith(prefix)]
    return slice(found[0], found[-1] + 1) if found else slice(0, 0)


def argument_column(row: ToolRow) -> str:
    return f"arg:{row.name}.{row.argument}"


@cache
def first_rows(
    cause_count: int,
    tool_count: int,
    follow_up_columns: bool = False,
    crews: int = 0,
    has_modes: bool = False,
    has_observer: bool = False,
) -> Vocabulary:
    """Return the vocabulary of a world that has the first `cause_count` causes and the first `tool_count` tools."""
    causes, tools = CAUSES[:cause_count], TOOLS[:tool_count]
    later = [kind for kind, tool in VERDICT_KINDS.items() if PUBLISHED_TOOLS <= tool < tool_count]
    intrusions = [_one_hot("subject", process.LINKS)] if tool_count > PUBLISHED_TOOLS else []
    payloads = (*_published_payloads(causes, tools), *intrusions, *map(_verdict_columns, later))
    if max(map(len, payloads)) > PAYLOAD_WIDTH:
        raise ValueError(f"{len(tools)} tools and {len(causes)} causes do not fit in payloads of {PAYLOAD_WIDTH}")
    action_columns = (
        *(f"tool:{name}" for name in tools),
        *(f"family:{name}" for name in codes.FAMILIES),
        *(f"target_kind:{name}" for name in process.TARGET_KINDS),
        *(f"target:{name}" for name in process.TARGETS),
        *(argument_column(row) for row in TOOL_ROWS[:tool_count] if row.argument),
        "log1p_duration_median_s",
        "log1p_duration_q90_s",
        "resource_cost_rel",
        *(f"side_effect:{name}" for name in codes.SIDE_EFFECT_CLASSES),
        *(_follow_up_columns(tools) if follow_up_columns else ()),
    )
    return Vocabulary(causes, tools, SOURCES[: len(payloads)], payloads, action_columns, crews, has_modes, has_observer)


def _follow_up_columns(tools: Columns) -> Columns:
    """Return the action columns that set a candidate beside the follow-up's move, and that count what it holds."""
    return (
        *(f"candidate:{name}" for name in WHOLE_MOVES.values()),
        "copies_in_follow_up",
        "follow_up_size",
        *(f"follow_up_tool:{name}" for name in tools),
        *(f"follow_up_target:{name}" for name in process.TARGETS),
    )


def _published_payloads(causes: Columns, tools: Columns) -> tuple[Columns, ...]:
    """Return the payload columns of each published source, in the order of SOURCES."""
    checked = ("field", "published", "published_minus_field")
    alerted = (*_one_hot("subject", process.MODULES), *_one_hot("measurement", process.MEASUREMENTS))
    return (
        *(tuple(f"{name}:{stat}" for name in names for stat in codes.STATS) for names in GROUP_MEASUREMENTS),
        *(tuple(f"{name}:delivered" for name in names) for names in GROUP_MEASUREMENTS),
        *(tuple(f"{name}:{part}" for part in checked for name in names) for names in GROUP_MEASUREMENTS),
        (*codes.names(codes.Alert), "score", *alerted),
        (*codes.names(codes.Report), *_one_hot("subject", process.LINKS)),
        _verdict_columns(Kind.TRACE_LINK),
        _one_hot("cause", causes),
        (*_one_hot("tool", tools), *_one_hot("status", codes.RECEIPT_STATUSES), *_one_hot("subject", process.TARGETS)),
    )


def _verdict_columns(kind: int) -> Columns:
    row = TOOL_ROWS[VERDICT_KINDS[kind]]
    return (row.verdicts[1], "backup", *_one_hot("subject", row.targets))


def _one_hot(key: str, names: Iterable[str]) -> Columns:
    return tuple(f"{key}={name}" for name in names)


PUBLISHED = first_rows(PUBLISHED_CAUSES, PUBLISHED_TOOLS)
