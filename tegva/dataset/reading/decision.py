"""One decision as Python objects with readable names, which is what `split[row]` gives."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from tegva import vocabulary as v
from tegva.dataset.action_features import actions_of
from tegva.dataset.fields import ARRAYS
from tegva.dataset.labels import Arrays
from tegva.dataset.reading.item import Item, describe_items
from tegva.dataset.reading.notebook_tables import decision_tables
from tegva.dataset.reading.stored_view import StoredView
from tegva.dataset.schema import is_valid


@dataclass(frozen=True)
class Candidate:
    """An action that is offered at a decision, with its labels."""

    action: str  # such as "trace_link(sensor:reactor)", "nothing" or "follow_up"
    tool: str  # for those two, this and the next fields are those of the move's first action, or of monitor(300)
    family: str
    target: str
    labels: dict[str, Any] = field(repr=False)  # the `y_` arrays without their prefix; empty if they are withheld


@dataclass(frozen=True)
class Decision:
    """One row of a split: the evidence that the defender holds, and the candidates that it can choose from."""

    split: str
    row: int
    seed: int
    step: int  # with the seed, the decision's id
    time: float
    backup_available: bool
    explored: bool
    baselines: dict[str, str | None] = field(repr=False)  # the action that each playbook picks, if a candidate
    evidence: tuple[Item, ...] = field(repr=False)  # in order of arrival
    candidates: tuple[Candidate, ...] = field(repr=False)
    hidden: dict[str, Any] = field(repr=False)  # the hidden `dec_` arrays without their prefix; empty if withheld
    chance: float | None = field(default=None, repr=False)  # that its wake-up was labelled, if the build stores that
    operating_mode: str = field(default="base", repr=False)
    _view: Callable[[], StoredView] | None = field(default=None, repr=False, compare=False)

    def view(self) -> StoredView:
        """Return what `evaluate` shows a policy here. It has `briefing()`, `text()` and `tools()`, and no labels."""
        assert self._view is not None
        return self._view()

    def briefing(self) -> str:
        """Return the briefing that a live view of this episode gives."""
        return self.view().briefing()

    def text(self) -> str:
        """Return the valid evidence and the candidates in plain words, as the environment renders them."""
        return self.view().text()

    def _repr_html_(self) -> str:
        return "".join(table._repr_html_() for table in decision_tables(self))


def describe(
    vocabulary: v.Vocabulary, split: str, row: int, arrays: Arrays, items: Arrays, identifiers: list[str]
) -> Decision:
    """Return the `Decision` of one row, given that row's arrays and its flat evidence."""
    own = {name: values[0].item() for name, values in arrays.items() if ARRAYS[name].dims == ("decision",)}
    leads = actions_of(arrays["cand_features"], vocabulary)
    candidates = tuple(_candidate(vocabulary, arrays, index, v.ACTIONS[lead]) for index, lead in enumerate(leads))
    picks = {mode: own[f"dec_baseline_{mode}"] for mode in v.MODES}
    hidden = {name.removeprefix("dec_"): value for name, value in own.items() if ARRAYS[name].role == "hidden"}
    valid = is_valid(items, own["decision_time"]).tolist()
    return Decision(
        split=split,
        row=row,
        seed=own["dec_episode_seed"],
        step=own["dec_step"],
        time=own["decision_time"],
        backup_available=own["dec_backup_available"],
        explored=own["dec_explored"],
        baselines={mode: candidates[index].action if index >= 0 else None for mode, index in picks.items()},
        evidence=describe_items(vocabulary, items, identifiers, valid),
        candidates=candidates,
        hidden=hidden | {"kind": vocabulary.causes[hidden["kind"]]} if hidden else {},
        chance=own.get("dec_chance"),
        operating_mode=v.OPERATING_MODES[own.get("dec_operating_mode", 0)],
    )


def _candidate(vocabulary: v.Vocabulary, arrays: Arrays, index: int, lead: v.Action) -> Candidate:
    labels = {name.removeprefix("y_"): values[index].tolist() for name, values in arrays.items() if name[:2] == "y_"}
    family = v.FAMILIES[v.TOOL_FAMILY[lead.tool]]
    name = vocabulary.candidate_names[arrays["cand_action"][index]]
    return Candidate(name, v.TOOLS[lead.tool], family, v.TARGETS[lead.target], labels)
