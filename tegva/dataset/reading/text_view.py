"""What a language model reads and answers with. A live view and a stored decision share it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any

from tegva.briefing import Briefing
from tegva.briefing.calls import NOTHING, read_calls, tool_schemas
from tegva.dataset.reading.evidence_text import Situation, account, changes
from tegva.errors import InputError


class TextView(ABC):
    """The members of a view that speak in words and in tool calls."""

    time: float
    _can_wait = True

    def briefing(self) -> str:
        """Return the task, the plant, the costs, the incidents, the evidence, the tools and the form of an answer.

        It is written from what the defender believes of the recipe, and stays the same throughout an episode.
        """
        return self._require_briefing().text

    def text(self, since: "TextView | float | None" = None) -> str:
        """Return the valid evidence and the candidates in plain words.

        since: an earlier view of this episode, to get only what has changed. A time on the episode clock works too,
            but gives a longer text, which lacks what has expired meanwhile.
        """
        if since is None:
            return account(self._situation)
        time = since.time if isinstance(since, TextView) else since
        if isinstance(time, bool) or not isinstance(time, Real) or not 0 <= float(time) <= self.time:
            raise InputError(f"`since` is an earlier view, or a time from 0 to {self.time:g} s, not {since!r}.")
        earlier = since._situation if isinstance(since, TextView) else self._situation_as_of(float(time))
        return changes(self._situation, earlier)

    def tools(self) -> list[dict[str, Any]]:
        """Return the actions as function tools with JSON schemas, for the `tools` of a chat completion.

        In an episode they stay the same, so that a server can cache them, and include `nothing` and `wait`. For a
        stored decision they hold its candidates.
        """
        return tool_schemas(self._tool_descriptions(), self._offered(), self._can_wait)

    def read_calls(self, calls: Iterable[Any] | None) -> list[str]:
        """Return the move that a model's calls of `tools()` make. A call of `wait` is passed to `wake_at_news`.

        calls: a message's `tool_calls`, as dicts or as a client's objects. None or an empty list is doing nothing.

        Raises an `InputError` if a call is malformed or cannot be submitted now. Its message lists the choices, so
        that it can be sent back to the model.
        """
        actions, wait = read_calls(calls, self._tool_descriptions(), self._acceptable())
        if wait is not None:
            self.wake_at_news(wait)
        return actions or [NOTHING]

    @abstractmethod
    def wake_at_news(self, or_in: float | None = None) -> None: ...

    def _situation_as_of(self, time: float) -> Situation:
        return self._situation.as_of(time)

    def _tool_descriptions(self) -> dict[str, str]:
        return self._require_briefing().tools | {NOTHING: "Submit no action."}

    @property
    @abstractmethod
    def _situation(self) -> Situation: ...

    @abstractmethod
    def _require_briefing(self) -> Briefing: ...

    @abstractmethod
    def _offered(self) -> Sequence[str]:
        """Return the names of the actions that `tools` holds."""

    @abstractmethod
    def _acceptable(self) -> Sequence[str]:
        """Return the names of the actions that `read_calls` lets through."""
