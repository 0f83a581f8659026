"""Players of whole episodes. Each of the three forms of policy becomes one: compiled, of a view, or of candidates."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from tegva.benchmark.rules.base import AlwaysWait
from tegva.playing import candidate_rules
from tegva.playing.outcomes import IDLE, SEER, Outcome, outcome_of
from tegva.playing.seer import play_as_seer
from tegva.playing.view_players import play_views
from tegva.simulation.chosen_incidents import AS_DRAWN
from tegva.simulation.driver import MOST_AT_ONCE, Driver
from tegva.simulation.settings import Settings
from tegva.simulation.view_policies import Policy
from tegva.simulation.warming import start_engine
from tegva.user_code.wrappers import is_async
from tegva.vocabulary import PLAYBOOKS

ORACLES = {"belief_oracle": "y_J_belief", "hindsight_oracle": "y_J"}  # Each chooses by this label.
PLANNER = "planner"
ROLLING_OUT = (*ORACLES, PLANNER)  # These run the follow-up in rollouts. They are slow, and play only if named.
Played: TypeAlias = Iterator[tuple[int, Outcome]]  # It yields each episode's seed and outcome as the episode ends.


class Player(NamedTuple):
    """What plays under one name in `play`."""

    play: Callable[[Settings, list[int]], Played]
    depends_on: tuple[Any, ...] = ()  # Its moves depend on these objects, besides tegva's own code.
    reads_hidden: bool = False
    in_flight: int = 1  # A policy of a view has this many episodes under way in one process.
    most_in_batch: int = MOST_AT_ONCE  # A worker gets this many episodes at a time, unless several are in flight.
    has_views: bool = False  # It is a user's policy, which can roll the follow-up out under its view's belief.
    is_async: bool = False  # It waits more than it computes, so it plays in the driver's process.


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


def view_player(name: str, policy: Policy, strict: bool, keeps: bool, in_flight: int) -> Player:
    """Return the player of a user's function of a view. `keeps` says whether its episodes are stored."""
    play = partial(play_views, name, policy, strict, keeps, in_flight)
    return Player(play, (policy,), in_flight=in_flight, has_views=True, is_async=is_async(policy))


def built_in_players(hand_over: int | None) -> dict[str, Player]:
    """Return the players that need no fitting, by name."""
    players = {name: compiled_player(name) for name in PLAYBOOKS}
    players[IDLE] = Player(partial(_all_at_once, Driver.sleep))
    players[SEER] = Player(partial(_all_at_once, play_as_seer), reads_hidden=True)
    players[AlwaysWait.name] = choosing_player(candidate_rules.always_wait, hand_over, summarised=False)
    players["random"] = choosing_player(candidate_rules.at_random, hand_over, summarised=False)
    players[PLANNER] = Player(_as_planner, most_in_batch=8)
    for name, label in ORACLES.items():
        oracle = choosing_player(partial(candidate_rules.by_labels, label), hand_over, keeps_log=True)
        players[name] = oracle._replace(reads_hidden=True)
    return players


def _as_planner(settings: Settings, seeds: list[int]) -> Played:
    from tegva.simulation.planner import planner  # Its filter is slow to load.

    return play_views(PLANNER, planner, False, False, 1, settings, seeds)


def _side_by_side(
    play: Callable[[Driver], Iterable[int]], settings: Settings, seeds: list[int], **episode_options: bool
) -> Played:
    """Play the episodes in one driver. `play` yields each row as its episode ends."""
    driver = Driver.start(start_engine(settings), seeds, AS_DRAWN, **episode_options)
    return ((seeds[row], outcome_of(driver.positions[row])) for row in play(driver))


def _all_at_once(play: Callable[[Driver], None], settings: Settings, seeds: list[int]) -> Played:
    """Play the episodes in one call. Such a player reads no window summaries, and leaving them out is quicker."""

    def ended_rows(driver: Driver) -> Iterable[int]:
        play(driver)
        return driver.rows

    return _side_by_side(ended_rows, settings, seeds, keeps_log=False, summarised=False)
