"""One episode under two policies: each one's timeline, and the labels of their moves where they part."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from tegva.errors import TegvaError
from tegva.playing.outcomes import Outcome
from tegva.simulation.costs import episode_cost
from tegva.simulation.incidents import incident_of
from tegva.simulation.played_moves import PlayedMove, Replay
from tegva.simulation.position import Position
from tegva.simulation.settings import Settings
from tegva.simulation.single_rollouts import move_labels
from tegva.simulation.timeline import signals, tool_runs
from tegva.statistics.formatting import plain_json
from tegva.statistics.label_noise import mean_with_interval
from tegva.support.text import printable
from tegva.vocabulary import TRIP_REASONS
from tegva.vocabulary.clock import WARM_UP_STEPS, seconds

NO_MOVE: PlayedMove = {"actions": [], "cites": [], "note": None}


class Side(NamedTuple):
    """One policy's episode, played again to its end."""

    name: str
    outcome: Outcome
    position: Position


def replayed(name: str, outcome: Outcome, settings: Settings, seed: int, keep_trajectory: bool) -> Side:
    """Play a kept episode again from its moves. Refuse it unless it comes to the kept cost."""
    replay = Replay(settings, seed, outcome["moves"], keep_trajectory)
    replay.run_to()
    cost, kept = episode_cost(replay.position.episode, replay.position.survey["wakeup"]), outcome["measures"]["cost"]
    if not math.isclose(cost, kept, rel_tol=1e-12):
        raise TegvaError(
            f"The moves of {printable(name)} in seed {seed} now cost {cost}, and {kept} was kept. Another release of "
            "tegva has played them, under other rules. Run the `tegva play` command again."
        )
    return Side(name, outcome, replay.position)


def parting_step(outcomes: Sequence[Outcome]) -> int | None:
    """Return the step of the first wake-up at which two policies submit different moves, or None if there is none."""
    first, second = ({move["step"]: move["actions"] for move in each["moves"]} for each in outcomes)
    return min((step for step in first | second if first.get(step, []) != second.get(step, [])), default=None)


def parting(sides: Sequence[Side], settings: Settings, seed: int, replicates: int) -> dict[str, Any] | None:
    """Return the two moves at the first wake-up at which they differ, with their labels."""
    if (step := parting_step([side.outcome for side in sides])) is None:
        return None
    moves = [next((move for move in side.outcome["moves"] if move["step"] == step), NO_MOVE) for side in sides]
    replay = Replay(settings, seed, sides[0].outcome["moves"])
    replay.run_to(step)
    labels = [move_labels(replay.position, replay.proposals(move), replicates) for move in moves]
    return {
        "step": step,
        "time": seconds(step),
        "moves": [
            {"policy": side.name, "actions": move["actions"], "note": move["note"]}
            | {key: float(values.mean()) for key, values in own.items()}
            for side, move, own in zip(sides, moves, labels, strict=True)
        ],
        "difference": {
            key: plain_json(mean_with_interval(labels[0][key] - labels[1][key], settings.recipe))
            for key in ("belief", "hindsight")
        },
        "replicates": replicates,
        "horizon": settings.recipe.horizon,
        "follow_up": settings.recipe.follow_up,
    }


def timeline(side: Side, parts_at: int | None) -> dict[str, Any]:
    """Return what a policy's episode came to, its tools' runs, and its events in order."""
    episode = side.position.episode
    return {
        "name": side.name,
        "cost": episode_cost(episode, side.position.survey["wakeup"]),
        "terms": side.outcome["terms"],
        "trip": TRIP_REASONS[episode.trip_code] if episode.trip_code else None,
        "end": episode.now,
        "tools": plain_json(tool_runs(episode)),
        "events": sorted([*_hidden(side), *_seen(side), *_moves(side, parts_at), _end(side)], key=lambda e: e["time"]),
    }


def _event(time: float, kind: str, what: str, **more: Any) -> dict[str, Any]:
    return {"time": time, "kind": kind, "what": what, "note": None, "parts": False} | more


def _hidden(side: Side) -> Iterator[dict[str, Any]]:
    episode = side.position.episode
    incident = incident_of(episode)
    if incident.cause != "none" and incident.onset_step <= episode.step:
        yield _event(seconds(incident.onset_step), "hidden", incident.what)
    yield from (_event(seconds(step), "hidden", "the attacker comes back") for step in incident.return_steps)
    if incident.secured_step is not None:
        yield _event(seconds(incident.secured_step), "hidden", "the attacker is thrown out")
    elif incident.repaired is not None:
        repair = "the fault is repaired" if incident.attack == "none" else "the attacker plays along with the repair"
        yield _event(incident.repaired, "hidden", repair)


def _seen(side: Side) -> Iterator[dict[str, Any]]:
    """Yield the new alerts and reports of each moment, and the end of each action."""
    episode = side.position.episode
    news = (each for each in signals(episode) if each.is_new and each.time > seconds(WARM_UP_STEPS))
    for time, together in groupby(news, lambda each: each.time):
        yield _event(time, "alert", "; ".join(each.what for each in together))
    for run in tool_runs(episode):
        if run.ended is not None and run.ended > run.submitted:
            yield _event(run.ended, "result", run.result or f"{run.action} {'is rejected' if run.rejected else 'ends'}")


def _moves(side: Side, parts_at: int | None) -> Iterator[dict[str, Any]]:
    moves = {move["step"]: move for move in side.outcome["moves"]}
    problems = {step: f"unusable: {problem}" for step, problem in side.outcome["unusable"]}
    for step, action, accepted in side.position.submissions:
        if not accepted:
            problems.setdefault(step, f"{side.position.episode.engine.vocabulary.actions[action]} is rejected")
    for step in sorted({*moves, *problems, *([] if parts_at is None else [parts_at])}):
        move = moves.get(step, NO_MOVE)
        what = move_words(move["actions"]) + (f" ({problems[step]})" if step in problems else "")
        yield _event(seconds(step), "move", what, note=move["note"], parts=step == parts_at)


def _end(side: Side) -> dict[str, Any]:
    episode = side.position.episode
    if episode.trip_code:
        return _event(episode.now, "trip", TRIP_REASONS[episode.trip_code])
    return _event(episode.now, "end", "a fault is left open" if side.outcome["measures"]["open_fault_share"] else "")


def move_words(actions: Sequence[str]) -> str:
    """Return a move as one phrase, such as `2 x repair_link(sensor:feeds), monitor(300)`."""
    counts = ((action, len(list(copies))) for action, copies in groupby(actions))
    return ", ".join(action if count == 1 else f"{count} x {action}" for action, count in counts) or "nothing"
