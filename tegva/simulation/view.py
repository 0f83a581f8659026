"""All that the defender knows at one moment, and nothing else."""

import math
from collections.abc import Sequence
from functools import cache, cached_property, lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tegva.briefing import Briefing, briefing_of
from tegva.briefing.calls import NOTHING, can_be_accepted, seconds_to_wait
from tegva.dataset.evidence import evidence_row
from tegva.dataset.fields import SLOTS
from tegva.dataset.reading.evidence_text import Situation
from tegva.dataset.reading.item import Item, described_items
from tegva.dataset.reading.text_view import TextView
from tegva.errors import InputError
from tegva.inference.history import History
from tegva.recipe import names
from tegva.simulation.moves import Plan
from tegva.simulation.news import NewsWatch
from tegva.simulation.position import Position
from tegva.vocabulary import OPERATING_MODES, SOURCE_KIND, Kind, Vocabulary, Wake
from tegva.vocabulary.clock import seconds
from tegva.world.defender.memory import DEFENDER
from tegva.world.engine import Engine, policy_address
from tegva.world.episode import plan_of
from tegva.world.flat_observation import LARGEST as LARGEST
from tegva.world.flat_observation import flat_columns, observation_of
from tegva.world.policies.plans import PLAN
from tegva.world.policies.playbooks import BUILT_IN_POLICIES
from tegva.world.rules import ACTION_PAIR

if TYPE_CHECKING:
    from tegva.simulation.belief import Belief


_wake_of = cache(Wake)  # Calling an enum is slow.


class View(TextView):
    """What a policy is shown at a wake-up.

    A view holds copies, so it stays as it is when the simulation goes on, and nothing hidden can be reached from it.
    Besides the properties and methods below, it has:

    step, time: the episode clock, in steps and in seconds.
    reasons: why the defender was woken, as `vocabulary.Wake` flags.
    is_decision: whether an alert has arrived, or a relevant item can be cited.
    backup_available: whether this plant has backup links.
    operating_mode: "base", or one of "mode1" to "mode6".
    mask: for each action, whether it would be accepted.
    candidate_mask: the same with `nothing` last, narrowed to the candidates that are not at work already.
    submissions: what the defender has submitted so far.
    notes: a dict for the policy's own memory, which all views of an episode share.
    """

    def __init__(self, position: Position, watch: NewsWatch | None = None, monitor_silences: bool = False) -> None:
        """Without a `watch`, `wake_at_news` has no effect. `monitor_silences` is the driver's, for the briefing."""
        episode, (sight, self._arrived) = position.episode, position.look()
        self.step, self.is_decision, self.valid_items, self._flags, _, _ = sight
        self._defender = episode.defender.tobytes()
        self.time, self.reasons = seconds(self.step), _wake_of(position.reasons)
        self.mask, self.candidate_mask = self._flags[0, :-1], self._flags[1]
        self.backup_available = bool(episode.scenario.backup_available)
        self.operating_mode = OPERATING_MODES[episode.scenario.operating_mode]
        self.submissions, self.notes, self.attached_note = tuple(position.submissions), position.notes, ""
        self._common = _common_to_views(episode.engine, self.operating_mode, monitor_silences)
        self._vocabulary, self._watch, self._progress = self._common.vocabulary, watch, position.progress
        self._belief: Belief | None = None

    def __repr__(self) -> str:
        return f"<View at {self.time:g} s: {len(self.valid_items)} valid items>"

    @property
    def action_names(self) -> tuple[str, ...]:
        """The name of every action, in the order of the indices."""
        return self._vocabulary.actions

    @property
    def action_mask(self) -> np.ndarray:
        """The mask as the environment gives it, with `nothing` last."""
        return self._flags[0].copy()

    @property
    def at_work(self) -> tuple[str, ...]:
        """The actions whose tool is queued or running on their target."""
        pending = self._defenders()["pending"][0][ACTION_PAIR[: len(self.mask)]]
        return tuple(self._vocabulary.actions[action] for action in np.flatnonzero(pending))

    @property
    def free_crews(self) -> int | None:
        """How many crews could start field work now, or None if their number has no limit."""
        defender = self._defenders()[0]
        return int(defender["crews"] - defender["crews_at_work"]) if defender["crews"] else None

    @property
    def observation_names(self) -> tuple[str, ...]:
        """The name of each number in `observation`."""
        return observation_names(self._vocabulary)

    @cached_property
    def observation(self) -> np.ndarray:
        """The flat observation: a few hundred numbers for a network."""
        return observation_of(self._defenders(), self.valid_items, self._common.base_readings, self._common.columns)

    @cached_property
    def items(self) -> np.ndarray:
        """The ITEMS rows that the dataset's slots would hold. If all the valid items fit, it is those."""
        if len(self.valid_items) <= SLOTS:
            return self.valid_items
        return self.valid_items.take(evidence_row(self.valid_items, self.step)["item_id"])

    @cached_property
    def evidence(self) -> tuple[Item, ...]:
        """Every valid item, in order of arrival."""
        return self._described(self.valid_items)

    def _described(self, items: np.ndarray) -> tuple[Item, ...]:
        return described_items(self._vocabulary, items, self.time)

    @cached_property
    def history(self) -> History:
        """Every item that has reached the defender, expired ones included, and its own submissions."""
        return History(self._vocabulary, self.step, self._arrived, self.valid_items, self.submissions)

    def belief(self) -> "Belief":
        """Return what the defender should believe about the incident, from this view and the recipe alone."""
        if self._belief is None:
            from tegva.simulation.belief import Belief, Knowledge  # Few policies need it, and it is slow to load.

            present = (self.valid_items, self._defender, int(self.reasons), self._common.monitor_silences)
            self._belief = Belief(Knowledge(self._common.believed, self.history, *present, self.notes), self._progress)
        return self._belief

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_belief": None}

    @cached_property
    def candidate_indices(self) -> np.ndarray:
        """The indices of the `candidates`."""
        return self._flags[2].nonzero()[0]

    @property
    def candidates(self) -> tuple[str, ...]:
        """The actions that the dataset would offer here: the admissible ones that the newest evidence points at."""
        return tuple(self._vocabulary.actions[action] for action in self.candidate_indices)

    def playbook(self, name: str = "act_first", _departures: bytes | None = None) -> Plan:
        """Return what a built-in playbook would submit now. Asking changes nothing."""
        proposals = plan_of(policy_address(_known_playbook(name)), self._defenders(), np.empty(1, PLAN), _departures)
        return Plan.of((proposal.action for proposal in proposals), name, self.step, _departures)

    def attach_note(self, text: object) -> None:
        """Attach a text, such as the policy's reasoning, to this wake-up's move. A further call adds a line.

        `play --keep` stores it, and `tegva review` shows it. It has no effect on the episode.
        """
        self.attached_note += f"\n{text}" if self.attached_note else str(text)

    def wake_at_news(self, or_in: float | None = None) -> None:
        """Ask not to be called again until there is news, or `or_in` seconds have passed. The move is not affected.

        News is a new alert or report, the end of one of the policy's actions, or a reminder that one has set. An alert
        or a backup report that comes again is no news, unless a remedy has ended since. The policy is called at the
        first ordinary wake-up at which the news, or the time, has come.
        """
        duration = math.inf if or_in is None else seconds_to_wait(or_in)
        if self._watch is not None:
            self._watch.begin(self.valid_items, self.step, duration)

    @cached_property
    def _situation(self) -> Situation:
        """The present, without the summaries that a newer one has replaced. Its text needs none of those."""
        sources = self.items["source"].tolist()
        newest = {source: row for row, source in enumerate(sources)}
        rows = [
            row
            for row, source in enumerate(sources)
            if SOURCE_KIND[source] != Kind.WINDOW_SUMMARY or row == newest[source]
        ]
        evidence = self._described(self.items.take(rows))
        # A remedy is a candidate even while there is nothing to cite for it, but the text must not offer it then.
        offered = [self.action_names[action] for action in self.candidate_indices if self.mask[action]]
        normal, crews = self._common.briefing.normal, self.free_crews
        return Situation(self.time, self.backup_available, evidence, offered, normal, crews, self.operating_mode)

    def _situation_as_of(self, time: float) -> Situation:
        return self._situation._replace(evidence=self._described(self.items)).as_of(time)

    def _require_briefing(self) -> Briefing:
        return self._common.briefing

    def _offered(self) -> Sequence[str]:
        return [*filter(can_be_accepted, self.action_names), NOTHING]

    def _acceptable(self) -> Sequence[str]:
        return [*(self.action_names[action] for action in np.flatnonzero(self.mask)), NOTHING]

    def _defenders(self) -> np.ndarray:
        """Return a fresh copy of the defender's record, in an array of one."""
        return np.frombuffer(bytearray(self._defender), DEFENDER)


def observation_names(vocabulary: Vocabulary) -> tuple[str, ...]:
    """Return the name of each number in the flat observation of a world with this vocabulary."""
    return flat_columns(vocabulary)[0]


class _Common(NamedTuple):
    """What all the views of an episode share. A view cannot make it on demand, as the recipe holds true values."""

    vocabulary: Vocabulary
    briefing: Briefing
    believed: Engine
    monitor_silences: bool
    base_readings: np.ndarray
    columns: np.ndarray  # These are the numbers of the flat observation that this world has.


@lru_cache(maxsize=32)
def _common_to_views(engine: Engine, mode: str, monitor_silences: bool) -> _Common:
    vocabulary, briefing = engine.vocabulary, briefing_of(engine.recipe, mode, monitor_silences=monitor_silences)
    observed = engine.base_readings.copy(), flat_columns(vocabulary)[1].copy()
    return _Common(vocabulary, briefing, engine.as_believed, monitor_silences, *observed)


def _known_playbook(name: str) -> str:
    if not isinstance(name, str) or name not in BUILT_IN_POLICIES:
        raise InputError(f"Cannot follow the {names.unknown('playbook', name, BUILT_IN_POLICIES)}.")
    return name
