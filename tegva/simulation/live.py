"""`tegva.Simulation`: one live episode."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from numbers import Real
from typing import Any, Self

from tegva.dataset.reading.reader import Dataset, Location, open_dataset
from tegva.errors import InputError, TegvaError
from tegva.inference.history import Submission
from tegva.kernel import Kernel
from tegva.recipe import Recipe, load_recipe
from tegva.recipe.loading import RecipeSource
from tegva.simulation.chosen_incidents import ChosenIncident
from tegva.simulation.driver import Driver
from tegva.simulation.fault_names import Names
from tegva.simulation.hidden import Hidden
from tegva.simulation.moves import LARGEST_SEED, Actions, Move, read_move, whole_number
from tegva.simulation.news import NewsWatch
from tegva.simulation.position import Position
from tegva.simulation.recording.episode import Recording
from tegva.simulation.settings import File, Settings, reused
from tegva.simulation.view import View
from tegva.simulation.warming import start_engine, warm_up
from tegva.vocabulary import TRIP_REASONS
from tegva.vocabulary.clock import NEVER, first_step_from, seconds, steps_covering
from tegva.world.episode import Episode, warmed_up
from tegva.world.incidents.scenario import Scenario


class Simulation:
    """One episode that you step from Python. A new one stands at the end of its warm-up.

    What a fair policy may read hangs from `view()`. Everything else hangs from `hidden`.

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
            loaded = load_recipe(recipe, overrides, incident_is_chosen=incident is not None)
            settings = reused(Settings.of(loaded, kernel))
        seed = settings.recipe.first_seed if seed is None else whole_number("seed", seed, 0, LARGEST_SEED)
        settings.warn_if_unsuited(seed)
        scenario = ChosenIncident(incident, background).scenario(settings.recipe, seed)
        if attack_lasts is not None:
            scenario = _with_attack_ending(scenario, attack_lasts)
        episode = Episode(start_engine(settings), scenario, keep_trajectory=keep_trajectory, viewed=True)
        self._position = Position(*warmed_up([episode]))
        self._driver = Driver([self._position], monitor_silences=monitor_silences)
        self._view: View | None = None
        self._watch = NewsWatch(self._position)

    @classmethod
    def from_build(
        cls,
        build: Dataset | Location,
        seed: int,
        step: int | None = None,
        *,
        kernel: File | None = None,
        follow_up: File | None = None,
        keep_trajectory: bool = False,
    ) -> "Simulation":
        """Return a build's episode as it stood at a stored decision, before anything was submitted there.

        build: a build's path, or the result of `tegva.open`.
        seed, step: the decision. Without a step, the episode is played to its end.
        kernel: the kernel's file, for a build that used it and no longer finds it.
        follow_up: the build's follow-up file, if it has one. It never runs unless it is named.
        """
        data = build if isinstance(build, Dataset) else open_dataset(build)
        source = data._source.build("a simulation")
        seeds = source.recipe.seeds
        seed = whole_number("seed", seed, seeds[0], seeds[-1])
        settings = Settings.of_build(source, kernel, follow_up, rollouts=True)
        run = replay_episode(settings, seed, step, keep_trajectory=keep_trajectory)
        stored = source.episode_records("submissions")(seed)
        if [each[:2] for each in run.submissions] != stored[stored["step"] < run.step][["step", "action"]].tolist():
            raise TegvaError(f"The episode with seed {seed} does not play as it was stored. Run `tegva check`.")
        return run

    def __repr__(self) -> str:
        return f"<Simulation at {self.time:g} s{', over' if self.over else ''}>"

    @property
    def recipe(self) -> Recipe:
        """The recipe, with its overrides applied."""
        return self._driver.engine.recipe

    @property
    def action_names(self) -> tuple[str, ...]:
        """The name of every action, in the order of the indices."""
        return self._driver.engine.vocabulary.actions

    @property
    def candidate_names(self) -> dict[int, str]:
        """The name of each code that the `cand_action` of labels can hold."""
        return dict(self._driver.engine.vocabulary.candidate_names)

    @property
    def step(self) -> int:
        """The episode clock, in steps of 1.8 s since the warm-up began."""
        return self._position.episode.step

    @property
    def time(self) -> float:
        """The episode clock, in seconds."""
        return seconds(self.step)

    @property
    def over(self) -> bool:
        """Whether the plant has tripped or the episode has reached its end."""
        return self._position.episode.over

    @property
    def trip(self) -> str | None:
        """The reason why the plant shut down, or None if it has not."""
        return TRIP_REASONS[code] if (code := self._position.episode.trip_code) else None

    @property
    def submissions(self) -> tuple[Submission, ...]:
        """Everything that was submitted, each with its `step`, its `action` and whether it was `accepted`."""
        return tuple(self._position.submissions)

    @property
    def hidden(self) -> Hidden["Simulation"]:
        """What the defender cannot know: the incident, the look-alike worlds, the labels and the cost."""
        return Hidden(self._position, self._at)

    def advance(self, until: float | None = None) -> bool:
        """Run to the next wake-up, or past any wake-ups to the time `until`. Return False once the episode is over.

        After `view().wake_at_news()`, the wake-ups without news are passed over. `until` ends that sleep.
        """
        if until is not None and not self.over and not (isinstance(until, Real) and until > self.time):
            raise InputError(f"`until` is a time in seconds after the present {self.time:g}, not {until!r}.")
        self._view = None
        if until is not None:
            self._watch.end()
        while len(self._driver.advance(until=None if until is None else first_step_from(min(until, NEVER)))):
            if not self._watch.sleeps_on(self._position):
                return True
        return False

    def view(self) -> View:
        """Return all that the defender knows now."""
        if self._view is None:
            self._view = View(self._position, self._watch, self._driver.monitor_silences)
        return self._view

    def submit(self, move: Move) -> int:
        """Submit an action's index or name, or a sequence of them in order, and return the number accepted.

        A masked action is not accepted, and changes nothing. If the recipe offers the candidates `nothing` and
        `follow_up`, they can be submitted by their names or codes.
        """
        actions = self._read(move)
        if actions:
            self._view = None
        return self._driver.submit(0, actions)

    def copy(self) -> Self:
        """Return an independent copy."""
        return self._at(self._position.copy())

    __copy__ = copy

    def __deepcopy__(self, _: object) -> Self:
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return _empty, (type(self),), vars(self) | {"_view": None}

    def _read(self, move: Move) -> Actions:
        return read_move(move, self.action_names, self._position.offered_follow_up)

    def _at(self, position: Position) -> Self:
        """Return a simulation like this one at another position."""
        return self._of_position(position, self._driver.monitor_silences, deepcopy(self._watch))

    @classmethod
    def _of_position(cls, position: Position, monitor_silences: bool, watch: NewsWatch | None = None) -> Self:
        run = object.__new__(cls)
        run._driver, run._view = Driver([position], monitor_silences=monitor_silences), None
        run._position, run._watch = position, watch or NewsWatch(position)
        return run


def replay_episode(
    settings: Settings, seed: int, step: int | None = None, *, keep_trajectory: bool = False
) -> Simulation:
    """Play an episode as a build plays it, to the decision at `step` or to its end."""
    run = Simulation(settings, seed=seed, monitor_silences=False, keep_trajectory=keep_trajectory)
    recording = Recording.of(settings, run._driver)
    recording.cuts_summaries = False  # The run's views have the whole history.
    recording.play(step)
    return run


def _with_attack_ending(scenario: Scenario, duration: float) -> Scenario:
    if not scenario.attack:
        raise InputError("Only an attack can be given an end. Name one as the fault, or leave out the end.")
    if not (isinstance(duration, Real) and duration > 0):
        raise InputError(f"An attack lasts for a number of seconds above 0, not {duration!r}.")
    return replace(scenario, attack_end_step=scenario.onset_step + max(steps_covering(min(duration, NEVER)), 1) - 1)


def _empty(kind: type[Simulation]) -> Simulation:
    """Begin to unpickle a simulation. Its state cannot be restored before the simulator is compiled."""
    warm_up()
    return object.__new__(kind)
