"""Players of whole episodes. Each of the three forms of policy becomes one: compiled, of a view, or of candidates."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from tegva.benchmark.rules.base import AlwaysWait
from tegva.errors import InputError
from tegva.playing import candidate_rules
from tegva.playing.outcomes import IDLE, SEER, Outcome, outcome_of
from tegva.playing.seer import play_as_seer
from tegva.simulation.driver import Driver
from tegva.simulation.settings import Settings
from tegva.simulation.view_policies import Policy, PolicyFailure, Questioner, UnusableAnswer
from tegva.simulation.warming import start_engine
from tegva.vocabulary import PLAYBOOKS

ORACLES = {"belief_oracle": "y_J_belief", "hindsight_oracle": "y_J"}  # Each chooses by this label.
Played: TypeAlias = Iterator[tuple[int, Outcome]]  # It yields each episode's seed and outcome as the episode ends.


class Player(NamedTuple):
    """What plays under one name in `play`."""

    play: Callable[[Settings, list[int]], Played]
    depends_on: tuple[Any, ...] = ()  # Its moves depend on these objects, besides tegva's own code.
    reads_hidden: bool = False


def compiled_player(playbook: str, departures: bytes | None = None) -> Player:
    """Return the player of a playbook, or with `departures` that of a learned policy."""
    return Player(partial(_all_at_once, lambda driver: driver.play_out(playbook, departures)), (playbook, departures))


def choosing_player(
    choose: candidate_rules.Chooser,
    hand_over: int | None,
    *depends_on: Any,
    keeps_log: bool = False,
    summarised: bool = True,
) -> Player:
    """Return the player of a rule or a model. The keywords say what it needs of an `Episode`."""
    play = partial(candidate_rules.play_by_choices, choose, hand_over)
    return Player(partial(_side_by_side, play, keeps_log=keeps_log, summarised=summarised), depends_on)


def view_player(name: str, policy: Policy, strict: bool) -> Player:
    """Return the player of a user's function of a view."""
    return Player(partial(_one_by_one, name, policy, strict), (policy,))


def built_in_players(hand_over: int | None) -> dict[str, Player]:
    """Return the players that need no fitting, by name."""
    players = {name: compiled_player(name) for name in PLAYBOOKS}
    players[IDLE] = Player(partial(_all_at_once, Driver.sleep))
    players[SEER] = Player(partial(_all_at_once, play_as_seer), reads_hidden=True)
    players[AlwaysWait.name] = choosing_player(candidate_rules.always_wait, hand_over, summarised=False)
    players["random"] = choosing_player(candidate_rules.at_random, hand_over, summarised=False)
    for name, label in ORACLES.items():
        oracle = choosing_player(partial(candidate_rules.by_labels, label), hand_over, keeps_log=True)
        players[name] = oracle._replace(reads_hidden=True)
    return players


def refuse_unusable(name: str, seed: int, step: int, problem: str) -> InputError:
    """Return the error with which `--strict` stops."""
    return InputError(
        f"The answer of {name} at step {step} of seed {seed} is unusable. {problem} "
        "Without --strict, what is unusable would be left out."
    )


def _side_by_side(
    play: Callable[[Driver], Iterable[int]], settings: Settings, seeds: list[int], **episode_options: bool
) -> Played:
    """Play the episodes in one driver. `play` yields each row as its episode ends."""
    driver = Driver.start(start_engine(settings), seeds, **episode_options)
    return ((seeds[row], outcome_of(driver.positions[row])) for row in play(driver))


def _all_at_once(play: Callable[[Driver], None], settings: Settings, seeds: list[int]) -> Played:
    """Play the episodes in one call. Such a player reads no window summaries, and leaving them out is quicker."""

    def ended_rows(driver: Driver) -> Iterable[int]:
        play(driver)
        return driver.rows

    return _side_by_side(ended_rows, settings, seeds, keeps_log=False, summarised=False)


def _one_by_one(name: str, policy: Policy, strict: bool, settings: Settings, seeds: list[int]) -> Played:
    """Play each episode to its end before the next begins, since a user's policy may keep a memory."""
    for seed in seeds:
        driver, questioner = Driver.start(start_engine(settings), [seed], keeps_log=False), Questioner(policy, seed)
        (position,), unusable = driver.positions, []
        while len(driver.advance()):
            if problem := _make_move(name, questioner, driver):
                if strict:
                    raise refuse_unusable(name, seed, position.episode.step, problem)
                unusable.append((position.episode.step, problem))
        yield seed, outcome_of(position, unusable)


def _make_move(name: str, questioner: Questioner, driver: Driver) -> str | None:
    """Ask the policy and submit what is usable of its answer. Return what was wrong with it, if anything."""
    (position,) = driver.positions
    try:
        answer = questioner.ask(position)
    except PolicyFailure as failure:
        episode = position.episode
        failure.error.add_note(f"It was raised by {name} at step {episode.step} of seed {episode.scenario.seed}.")
        raise failure.error from failure.error.__cause__
    except UnusableAnswer as error:
        return str(error)
    driver.submit(0, answer.move)
    masked = [driver.engine.vocabulary.actions[action] for action in answer.masked]
    return f"{' and '.join(masked)} cannot be submitted now." if masked else None
