"""What a user's policy is given in `play`, and what becomes of its answers."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Self

from tegva.environment.incident_response import IncidentResponseEnv
from tegva.errors import InputError
from tegva.simulation import Simulation
from tegva.simulation.answers import Actions, answer_draws, chances_of, drawn

Policy = Callable[..., Any]
FAIR = {
    *("action_masks", "candidates", "playbook", "action_names", "NOTHING", "recipe"),
    *("action_space", "observation_space", "np_random", "metadata", "spec", "render_mode"),
}


class Seat:
    """Stands in for the environment. All but the fair members work too, and mark the policy."""

    def __init__(self, env: IncidentResponseEnv, remarks: "Remarks") -> None:
        def reach(name: str) -> Any:
            member = getattr(env, name)
            remarks.asked_for_hidden |= name not in FAIR
            return member

        self.__reach = reach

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
                "Without --strict, it would count as doing nothing."
            )
        self.unusable.append((run.step, problem))


def play_episode(policy: Policy, env: IncidentResponseEnv, seed: int, remarks: Remarks) -> Simulation:
    """A policy takes a view, or the observation of `v0` and the environment."""
    observation, _ = env.reset(seed=seed)
    if hasattr(policy, "reset"):
        policy.reset()
    seat, draws, takes_view = Seat(env, remarks), answer_draws(seed), _takes_view(policy)
    while not (run := env._started()).over:
        mask = run.view().mask.copy()  # the policy may write in it
        try:
            answer = policy(run.view()) if takes_view else policy(observation, seat)
        except Exception as error:
            error.add_note(f"It was raised by {remarks.policy} at step {run.step} of seed {seed}.")
            raise
        move: Actions = ()
        try:
            move = drawn(chances_of(answer, run.action_names), draws)
        except InputError as error:
            remarks.note(run, str(error))
        if masked := [run.action_names[action] for action in move if not mask[action]]:
            remarks.note(run, f"{' and '.join(masked)} cannot be submitted now.")
        run._view = None  # so that what the policy wrote in it is gone
        observation, *_ = env.step(move)
    return run


def _takes_view(policy: Policy) -> bool:
    """If it could take two arguments, the name of the first says so, as in `lambda view, limit=3: ...`."""
    signature = inspect.signature(policy)
    try:
        signature.bind(None, None)
    except TypeError:
        return True
    return next(iter(signature.parameters)) == "view"
