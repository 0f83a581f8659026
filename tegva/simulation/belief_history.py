"""How the posterior got to its value. The likelihood behind the labels is computed again at each earlier moment."""

from bisect import bisect_left
from typing import Literal, NamedTuple

import numpy as np

from tegva.labelling.posterior import clues, deterministic_evidence
from tegva.labelling.worlds import Worlds
from tegva.vocabulary import CAUSES
from tegva.vocabulary.clock import WARM_UP_STEPS, first_step_from, seconds
from tegva.world.episode import Episode

LEAST_MOVE = 1e-12  # A smaller change of the weights is rounding.
Reason = Literal["prior", "silence", "evidence"]


class Exclusion(NamedTuple):
    """Why a look-alike world was ruled out."""

    cause: str
    cover: str
    missed_return: bool  # The attacker came back, which it could not have done in this world.
    tripped: bool  # This world's plant would have shut down.
    items: np.ndarray  # This world would not have brought these. If there are none, it would have brought another.


class BeliefMove(NamedTuple):
    """One change of the worlds' weights, and its reason."""

    step: int
    weights: list[float]  # There is one for each world, after the change.
    reason: Reason
    since: int  # This is the step of the last evidence before the change.
    items: np.ndarray  # These ITEMS rows arrived, and are more likely in some worlds than in others.
    exclusions: list[Exclusion]
    returned: bool  # The attacker came back at this step.


def belief_moves(worlds: Worlds) -> list[BeliefMove]:
    """Return the priors, and then every change of the weights up to the present step."""
    sampled, *twins = episodes = worlds.caught_up()
    first = min(sampled.step, *(world.scenario.onset_step for world in episodes)) - 1
    steps = range(first, sampled.step + 1)
    ends = [first + _first_ruled_out(worlds, twin, steps) for twin in twins]
    last = min(max(ends, default=first), sampled.step)  # Nothing moves once every twin is ruled out.
    items = sampled.items[clues(episodes)]
    arrivals = np.array([first_step_from(time) for time in items["arrival_time"].tolist()], np.int64)
    returns = sampled.return_steps().tolist()

    def move(step: int, reason: Reason, since: int) -> BeliefMove:
        excluded = [twin.scenario.identity for twin, end in zip(twins, ends, strict=True) if end <= step]
        now = step if reason == "evidence" else -1
        exclusions = [_exclusion(worlds, twin, step) for twin, end in zip(twins, ends, strict=True) if end == now]
        weights = worlds.posterior(step, excluded)[1]
        return BeliefMove(step, weights, reason, since, items[arrivals == now], exclusions, now in returns)

    moves, before = [move(first, "prior", first)], first
    for step in sorted(step for step in {*arrivals.tolist(), *ends, *returns} if first < step <= last):
        moves += [move(step - 1, "silence", before), move(step, "evidence", before)]
        before = step
    moves.append(move(last, "silence", before))
    changes = np.abs(np.diff([each.weights for each in moves], axis=0)).max(axis=1)
    return [moves[0], *(each for each, change in zip(moves[1:], changes, strict=True) if change > LEAST_MOVE)]


def _first_ruled_out(worlds: Worlds, twin: Episode, steps: range) -> int:
    """Return the index of the first of `steps` that rules a twin out, or their number if none does."""
    if twin.scenario.identity not in worlds.excluded:
        return len(steps)
    return bisect_left(steps, True, key=lambda step: worlds.rules_out(twin, seconds(WARM_UP_STEPS), step))


def _exclusion(worlds: Worlds, twin: Episode, step: int) -> Exclusion:
    sampled = worlds.sampled
    ours, theirs = (deterministic_evidence(each.items, seconds(step - 1), seconds(step)) for each in (sampled, twin))
    shared = set(zip(theirs["key"].tolist(), map(bytes, theirs["payload"]), strict=True))
    differing = [
        content not in shared for content in zip(ours["key"].tolist(), map(bytes, ours["payload"]), strict=True)
    ]
    rows = np.sort(ours["row"][np.array(differing, bool)])
    cause, cover = (CAUSES[code] for code in twin.scenario.identity)
    tripped = bool(twin.trip_code) and twin.step <= step
    return Exclusion(cause, cover, worlds.misses_return(twin, step), tripped, sampled.items[rows])
