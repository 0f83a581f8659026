"""Who plays a build's episode: a playbook, a user's function, or the moves that a build has logged."""

import traceback
from collections.abc import Callable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from tegva.errors import InputError
from tegva.simulation.driver import Driver
from tegva.simulation.moves import Actions
from tegva.simulation.settings import Settings
from tegva.simulation.view_policies import PolicyFailure, Questioner, UnusableAnswer
from tegva.world.engine import policy_address
from tegva.world.episode import Proposal


class Choice(NamedTuple):
    """What a behaviour wants to submit at a wake-up, and the chance of each move that it might have chosen."""

    proposals: list[Proposal]
    chances: Mapping[Actions, float]

    @property
    def move(self) -> Actions:
        return tuple(each.action for each in self.proposals)

    @classmethod
    def certain(cls, proposals: list[Proposal]) -> "Choice":
        return cls(proposals, {tuple(each.action for each in proposals): 1.0})


Behaviour: TypeAlias = Callable[[Driver, int], Choice]  # It is given a driver and the episode's row there.


def playbook_behaviour(name: str) -> Behaviour:
    address = policy_address(name)
    return lambda driver, row: Choice.certain(driver.positions[row].episode.plan(address))


def own_behaviour(settings: Settings, seed: int) -> Behaviour | None:
    """Return the behaviour of a recipe that names a user's file, or None for a recipe of playbooks.

    The user's function plays if the settings hold its code. Otherwise the moves that it made are replayed.
    """
    if not settings.recipe.own_behaviour:
        return None
    if settings.behaviour is not None:
        return _asking(Questioner(settings.behaviour.load(), seed))
    assert settings.logged is not None
    return _replaying(settings.logged(seed))


def _asking(questioner: Questioner) -> Behaviour:
    def choose(driver: Driver, row: int) -> Choice:
        position = driver.positions[row]
        try:
            answer = questioner.ask(position)
        except PolicyFailure as failure:
            place = traceback.extract_tb(failure.error.__traceback__)[-1]
            raise InputError(
                f"The behaviour raised {failure.error!r} at step {position.episode.step}, in line {place.lineno} of "
                f"{place.filename}."
            ) from failure.error
        except UnusableAnswer as error:
            raise InputError(f"The behaviour's answer at step {position.episode.step} is unusable. {error}") from None
        # A log holds the actions and not the playbook that advised them, so the citations must follow from those.
        return Choice(driver.proposals(row, tuple(answer.move)), answer.chances)

    return choose


def _replaying(submissions: np.ndarray) -> Behaviour:
    def choose(driver: Driver, row: int) -> Choice:
        move = submissions["action"][submissions["wakeup"] == driver.positions[row].wakeup]
        return Choice.certain(driver.proposals(row, tuple(move.tolist())))

    return choose
