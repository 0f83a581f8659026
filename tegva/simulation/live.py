"""`tegva.Simulation`: one live episode."""

import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

from tegva.errors import InputError
from tegva.kernel import Kernel
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.loading import RecipeSource
from tegva.simulation.behaviour import own_behaviour, proposals_for
from tegva.simulation.fault_names import Names, with_chosen
from tegva.simulation.hidden import Hidden
from tegva.simulation.moves import LARGEST_SEED, Move, Plan, action_indices, whole_number
from tegva.simulation.position import Position, Submission
from tegva.simulation.recording import Recording
from tegva.simulation.settings import File, Settings
from tegva.simulation.view import View, known_playbook
from tegva.simulation.warming import start_engine, warm_up
from tegva.store.versions import SHORT_PERIOD, strays_from_published
from tegva.vocabulary import ACTIONS, TRIP_REASONS, Tool
from tegva.vocabulary.clock import NEVER, first_step_from, seconds, steps_covering
from tegva.world.engine import policy_address
from tegva.world.episode import Episode, Proposal, warmed_up
from tegva.world.incidents.scenario import Scenario, sample_scenario

ESCALATIONS = frozenset(index for index, action in enumerate(ACTIONS) if action.tool == Tool.ESCALATE)


class Simulation:
    """An episode that stands at the end of its warm-up. A fair policy reads `view()`; the rest hangs from `hidden`.

    recipe, overrides: as for `tegva.build`.
    seed: the episode that a build of this recipe has under that seed; by default its first.
    incident, background: faults, attacks and disturbances as `tegva.simulate` names them, in place of the seed's own.
    attack_lasts: seconds after which the attacker leaves by itself, for runs that nobody labels.
    kernel: run the process on the authors' kernel, in this file.
    monitor_silences: after `monitor(T)` the defender is not woken for T seconds, as in a rollout.
    keep_trajectory: record every step's readings, for `hidden.trajectory()`.
    """

    def __init__(
        self,
        recipe: RecipeSource | Settings = "natural",
        overrides: Mapping[str, Any] | None = None,
        *,
        seed: int | None = None,
        incident: Names | None = None,
        background: Names | None = None,
        attack_lasts: float | None = None,
        kernel: Kernel | File | None = None,
        monitor_silences: bool = True,
        keep_trajectory: bool = False,
    ) -> None:
        if not isinstance(overrides, Mapping | None):
            raise InputError(f"The overrides are a dict of dotted keys, not {overrides!r}. A seed is given as seed=.")
        if isinstance(recipe, Settings):
            settings = recipe
        else:
            settings = Settings.of(load_recipe(recipe, overrides, incident_is_chosen=incident is not None), kernel)
        seed = settings.recipe.first_seed if seed is None else whole_number("seed", seed, 0, LARGEST_SEED)
        warn_of_short_period(settings, seed)
        scenario = with_chosen(sample_scenario(settings.recipe, seed), incident, background)
        if scenario.attack and not settings.recipe.has_attacks:
            raise InputError('This recipe has no attacks. Use the recipe "attack", or set attacks.share above 0.')
        scenario = scenario if attack_lasts is None else _ending(scenario, attack_lasts)
        self._position = Position(
            *warmed_up([Episode(start_engine(settings), scenario, keep_trajectory=keep_trajectory)])
        )
        self._silences = monitor_silences
        self._view: View | None = None

    @classmethod
    def as_built(cls, settings: Settings, seed: int, step: int | None = None, *, keep_trajectory: bool = False) -> Self:
        """A build's episode under its behaviour policy: at a decision, before anything is submitted, or at its end."""
        run = cls(settings, seed=seed, monitor_silences=False, keep_trajectory=keep_trajectory)
        Recording(run._position, own_behaviour(settings, seed)).play(step)
        return run

    def __repr__(self) -> str:
        return f"<Simulation at {self.time:g} s{', over' if self.over else ''}>"

    @property
    def recipe(self) -> Recipe:
        return self._position.episode.engine.recipe

    @property
    def action_names(self) -> tuple[str, ...]:
        return self._position.episode.engine.vocabulary.actions

    @property
    def step(self) -> int:
        return self._position.episode.step

    @property
    def time(self) -> float:
        return seconds(self.step)

    @property
    def over(self) -> bool:
        return self._position.episode.over

    @property
    def trip(self) -> str | None:
        """The reason, once the plant has shut down."""
        return TRIP_REASONS[code] if (code := self._position.episode.trip_code) else None

    @property
    def submissions(self) -> tuple[Submission, ...]:
        return tuple(self._position.submissions)

    @property
    def hidden(self) -> Hidden[Self]:
        return Hidden(self._position, self._at)

    def advance(self, until: float | None = None) -> bool:
        """Runs to the next wake-up, or past any to a time on the episode clock. False once the episode is over."""
        if until is not None and not self.over and not (isinstance(until, Real) and until > self.time):
            raise InputError(f"`until` is a time in seconds after the present {self.time:g}, not {until!r}.")
        self._view = None
        return self._position.advance(None if until is None else first_step_from(min(until, NEVER)))

    def view(self) -> View:
        if self._view is None:
            self._view = View(self._position)
        return self._view

    def submit(self, move: Move, *, advice: str | None = None) -> int:
        """Submits an index, a name or a sequence of them, and gives the number accepted. Masked ones change nothing.

        advice: a playbook that should count these actions as its own where it would have taken them too.
        """
        actions = action_indices(move, self.action_names)
        if not actions or self.over:
            return 0
        position, self._view = self._position, None
        plan = self._plan(move.playbook, move.departures) if isinstance(move, Plan) and move.step == self.step else []
        if [each.action for each in plan] == actions:
            return sum(map(position.submit, plan))
        citation, mask = position.standard_citation(), position.by_action("mask")
        advised = self._plan(advice) if advice and known_playbook(advice) and ESCALATIONS.intersection(actions) else []
        escalations = [each.action for each in advised if each.escalates]
        proposals = [Proposal(action, citation, action in escalations) for action in actions if mask[action]]
        return sum(position.submit(proposal, waits=self._silences) for proposal in proposals)

    def _submit_as_behaviour(self, move: tuple[int, ...]) -> None:
        """As a build submits the admissible move of a user's function."""
        if isinstance(move, Plan):
            self.submit(move)
        else:
            for proposal in proposals_for(self._position, move):
                self._position.submit(proposal)
        self._view = None

    def _plan(self, playbook: str, departures: bytes | None = None) -> list[Proposal]:
        return self._position.episode.plan(policy_address(known_playbook(playbook)), departures)

    def copy(self) -> Self:
        return self._at(self._position.copy())

    def _at(self, position: Position) -> Self:
        return self._standing_at(position, self._silences)

    @classmethod
    def _standing_at(cls, position: Position, silences: bool) -> Self:
        run = object.__new__(cls)
        run._position, run._silences, run._view = position, silences, None
        return run

    __copy__ = copy

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty, (type(self),), vars(self) | {"_view": None}


def warn_of_short_period(settings: Settings, seed: int) -> None:
    if strays_from_published(settings.recipe.numerics, range(seed, seed + 1)):
        warnings.warn(SHORT_PERIOD, stacklevel=3)


def _ending(scenario: Scenario, duration: float) -> Scenario:
    if not scenario.attack:
        raise InputError("Only an attack can be given an end. Name one as the fault, or leave out the end.")
    if not (isinstance(duration, Real) and duration > 0):
        raise InputError(f"An attack lasts for a number of seconds above 0, not {duration!r}.")
    return replace(scenario, attack_end_step=scenario.onset_step + max(steps_covering(min(duration, NEVER)), 1) - 1)


def _empty(kind: type[Simulation]) -> Simulation:
    """Unpickling the state needs the compiled code."""
    warm_up()
    return object.__new__(kind)
