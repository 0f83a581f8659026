"""A stored decision as a policy is shown it: in the words of a live view, and without its labels."""

from collections.abc import Sequence
from typing import Any, NoReturn

from tegva.briefing import Briefing
from tegva.briefing.calls import NOTHING
from tegva.dataset.reading.evidence_text import Situation
from tegva.dataset.reading.text_view import TextView
from tegva.errors import InputError
from tegva.vocabulary.candidates import FOLLOW_UP, WHOLE_MOVES


class StoredView(TextView):
    """What `evaluate` shows a policy at one stored decision.

    It has a live view's `briefing()`, `text()`, `tools()`, `read_calls()`, `time`, `backup_available`, `free_crews`,
    `operating_mode` and `evidence`. Its `candidates` are the answers that can be scored. Its `notes` start empty, and
    `wake_at_news` and `attach_note` do nothing, so that an agent for whole episodes runs unchanged.
    """

    _can_wait = False

    def __init__(
        self,
        situation: Situation,
        briefing: Briefing | None,
        candidates: Sequence[str],
        follow_up_move: Sequence[str] | None,
    ) -> None:
        """`briefing` is None for a set that does not record its recipe, and `follow_up_move` if that is not stored."""
        self.time, self.backup_available = situation.time, situation.backup_available
        self.free_crews = situation.free_crews
        self.evidence, self.candidates, self.follow_up_move = situation.evidence, tuple(candidates), follow_up_move
        self.operating_mode = situation.operating_mode
        self.notes: dict[Any, Any] = {}
        self._moment, self._briefing = situation, briefing

    def __repr__(self) -> str:
        return f"<StoredView at {self.time:g} s: {len(self.candidates)} candidates>"

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(
            f"The view of a stored decision has no {name}. It has briefing(), text(), tools(), read_calls(), evidence, "
            "candidates, time, backup_available, free_crews and operating_mode. "
            "Score a policy that needs more with `tegva play`."
        )

    def wake_at_news(self, or_in: float | None = None) -> None:
        """Do nothing, since there is no later wake-up."""

    def attach_note(self, text: object) -> None:
        """Do nothing, since `evaluate` keeps no moves."""

    def _require_briefing(self) -> Briefing:
        if self._briefing is None:
            raise InputError("This set does not record its recipe, which a briefing needs. Open one that tegva built.")
        return self._briefing

    def _tool_descriptions(self) -> dict[str, str]:
        move = "" if self.follow_up_move is None else f", which is: {', '.join(self.follow_up_move) or NOTHING}"
        return super()._tool_descriptions() | {WHOLE_MOVES[FOLLOW_UP]: f"Submit the playbook's own move{move}."}

    @property
    def _situation(self) -> Situation:
        return self._moment

    def _offered(self) -> Sequence[str]:
        return tuple(dict.fromkeys((*self.candidates, NOTHING)))

    def _acceptable(self) -> Sequence[str]:
        return self._offered()
