"""What a user's policy is given in `play`, and what becomes of its answers."""

import copy
import hashlib
import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np

from tegva.environment.incident_response import IncidentResponseEnv
from tegva.errors import InputError
from tegva.simulation import Simulation
from tegva.simulation.answers import Actions, answer_draws, chances_of, drawn

Policy = Callable[..., Any]
FAIR = {
    *("action_masks", "candidates", "playbook", "action_names", "NOTHING", "recipe"),
    *("action_space", "observation_space", "metadata", "spec", "render_mode"),
}
# Each environment's present episode, since a policy may hold on to the seat of an earlier one.
_PLAYING: "WeakKeyDictionary[IncidentResponseEnv, tuple[Remarks, np.random.Generator]]" = WeakKeyDictionary()


class Seat:
    """Stands in for the environment. All but the fair members work too, and mark the policy."""

    def __init__(self, env: IncidentResponseEnv) -> None:
        def reach(name: str) -> Any:
            remarks, own_draws = _PLAYING[env]
            if name == "np_random":
                return own_draws
            member = getattr(env, name)
            remarks.asked_for_hidden |= name not in FAIR
            if name in FAIR and inspect.ismethod(member):  # which would lead back to the environment
                return lambda *arguments, **options: member(*arguments, **options)
            return member

        self.__reach = reach

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is one of the environment, with all that is hidden in it."""
        return copy.copy, (self.__reach("unwrapped"),)

    @property
    def unwrapped(self) -> Self:
        return self

    def __getattr__(self, name: str) -> Any:
        return self.__reach(name)


@dataclass
class Remarks:
    """On one policy in one episode."""

    policy: str
    strict: bool
    unusable: list[tuple[int, str]] = field(default_factory=list)  # each one's step, and what was wrong
    asked_for_hidden: bool = False

    def note(self, run: Simulation, problem: str) -> None:
        if self.strict:
            raise InputError(
                f"The answer of {self.policy} at step {run.step} of seed {run.hidden.seed} is unusable. {problem} "
                "Without --strict, what is unusable would be left out."
            )
        self.unusable.append((run.step, problem))


def play_episode(policy: Policy, env: IncidentResponseEnv, seed: int, remarks: Remarks) -> Simulation:
    """A policy of a view plays as it would in a build. Any other gets the observation of `v0` and the environment."""
    # A generator tells what seeded it, and the incident follows from the episode's seed.
    _PLAYING[env] = remarks, np.random.default_rng(list(hashlib.sha256(str(seed).encode()).digest()))
    if hasattr(policy, "reset"):
        policy.reset()
    draws = answer_draws(seed)
    if _takes_view(policy):
        run = Simulation(env._settings, seed=seed, monitor_silences=False)
        while run.advance():
            run._submit_as_behaviour(_ask(partial(policy, run.view()), run, draws, remarks))
        return run
    observation, _ = env.reset(seed=seed)
    seat = Seat(env)
    while not (run := env._started()).over:
        observation, *_ = env.step(_ask(partial(policy, observation, seat), run, draws, remarks))
    return run


def _ask(policy: Callable[[], Any], run: Simulation, draws: np.random.Generator, remarks: Remarks) -> Actions:
    """What is usable of its answer."""
    mask = run.view().mask.copy()  # the policy may write in it
    try:
        answer = policy()
    except Exception as error:
        error.add_note(f"It was raised by {remarks.policy} at step {run.step} of seed {run.hidden.seed}.")
        raise
    run._view = None  # so that what the policy wrote in it is gone
    try:
        move = drawn(chances_of(answer, run.action_names), draws)
    except InputError as error:
        remarks.note(run, str(error))
        return ()
    if masked := [run.action_names[action] for action in move if not mask[action]]:
        remarks.note(run, f"{' and '.join(masked)} cannot be submitted now.")
        return tuple(action for action in move if mask[action])
    return move


def _takes_view(policy: Policy) -> bool:
    """If it could take two arguments, the name of the first says so, as in `lambda view, limit=3: ...`."""
    signature = inspect.signature(policy)
    try:
        signature.bind(None, None)
    except TypeError:
        return True
    return next(iter(signature.parameters)) == "view"
