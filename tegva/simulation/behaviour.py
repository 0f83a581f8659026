"""Who plays a build's episode: a playbook, a user's function, or the moves that a build has logged."""

import sys
import traceback
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tegva.errors import InputError
from tegva.simulation.answers import Actions, answer_draws, chances_of, drawn, summed
from tegva.simulation.position import Position
from tegva.simulation.settings import Settings
from tegva.simulation.view import View
from tegva.store.storage import checksum
from tegva.vocabulary import PLAYBOOKS
from tegva.world.engine import policy_address
from tegva.world.episode import Proposal


class Answer(NamedTuple):
    proposals: list[Proposal]
    chances: Mapping[Actions, float]

    @property
    def move(self) -> Actions:
        return tuple(each.action for each in self.proposals)


Behaviour: TypeAlias = Callable[[Position], Answer]


def by_playbook(name: str) -> Behaviour:
    address = policy_address(name)

    def answer(position: Position) -> Answer:
        proposals = position.episode.plan(address)
        return Answer(proposals, {tuple(each.action for each in proposals): 1.0})

    return answer


def own_behaviour(settings: Settings, seed: int) -> Behaviour | None:
    """For a recipe that names a file: its function if the settings have its text, and else the logged moves."""
    if not (own := settings.recipe.own_behaviour):
        return None
    if settings.behaviour_source is not None:
        function = load_behaviour(*own, settings.behaviour_source)
        if hasattr(function, "reset"):
            function.reset()
        return _by_function(function, answer_draws(seed))
    assert settings.logged is not None
    return _by_log(settings.logged(seed))


def _by_function(function: Callable[[View], Any], draws: np.random.Generator) -> Behaviour:
    def answer(position: Position) -> Answer:
        view = View(position)
        mask = view.mask.copy()  # the function may write in it
        try:
            given = function(view)
        except Exception as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            raise InputError(
                f"The behaviour raised {error!r} at step {position.episode.step}, in line {place.lineno} of "
                f"{place.filename}."
            ) from error
        try:
            chances = chances_of(given, view.action_names)
        except InputError as error:
            raise InputError(f"The behaviour's answer at step {position.episode.step} is unusable. {error}") from None
        chances = summed([(tuple(each for each in move if mask[each]), chance) for move, chance in chances.items()])
        return Answer(proposals_for(position, drawn(chances, draws)), chances)

    return answer


def _by_log(submissions: np.ndarray) -> Behaviour:
    def answer(position: Position) -> Answer:
        move = tuple(submissions["action"][submissions["wakeup"] == position.wakeup].tolist())
        return Answer(proposals_for(position, move), {move: 1.0})

    return answer


def proposals_for(position: Position, move: Actions) -> list[Proposal]:
    """A playbook's plan keeps its citations. That depends on the actions alone, so the log suffices for a replay."""
    if not move:
        return []
    for name in PLAYBOOKS:
        if (planned := by_playbook(name)(position)).move == move:
            return planned.proposals
    citation = position.standard_citation()
    return [Proposal(action, citation) for action in move]


@cache
def load_behaviour(file: str, name: str, source: str) -> Callable[[View], Any]:
    module_name = f"behaviour_{checksum(source.encode())[:20]}"
    module = sys.modules[module_name] = type(sys)(module_name)
    module.__file__ = file
    try:
        exec(compile(source, file, "exec"), vars(module))
        return getattr(module, name)
    except Exception as error:
        raise InputError(f"Cannot load the behaviour {file}:{name}: {error!r}. Correct the file.") from error
