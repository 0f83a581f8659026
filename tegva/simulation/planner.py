"""`planner`: a fair policy that rolls options out under its belief, and leaves the follow-up for a clear gain."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tegva import vocabulary as v
from tegva.simulation.belief import Belief, Possibility
from tegva.simulation.belief_rollouts import MoveCosts
from tegva.simulation.moves import Move
from tegva.simulation.view import View

# These are the numbers of replicates so far at the end of each round of comparing, with a trip in sight and without.
ROUNDS, CALM_ROUNDS = (16, 32, 64, 128), (16, 32)
MOST_RIVALS = 3  # So many moves go on to the next round, besides the one that they are compared with.
LEAST_GAIN = 0.05  # in points
# In standard errors: a move stays in the running while it may gain, wins at once if it surely does, and otherwise wins
# at the end if it probably does.
MAY, SURELY, PROBABLY = 1.0, 3.0, 1.0
LEAST_CHANCE = 0.05  # An incident that is less likely to be open is not worth any rollouts.
# While nothing changes, the planner thinks again after these seconds: soon if a rollout tripped, and otherwise later.
SOON, LATER = 900.0, 3600.0
NOTE = "tegva.planner"


class Choice(NamedTuple):
    """The outcome of comparing some moves."""

    place: int  # of the move that was chosen
    risks_trip: bool  # whether the plant tripped in some rollout of the first round


def planner(view: View) -> Move:
    """Return the follow-up's move, unless rollouts under the view's belief show that another is clearly cheaper.

    It rolls out only while an incident may be open or production is cut, and then only when something has changed or
    some time has passed.
    """
    belief = view.belief()
    own = belief.follow_up_move
    suspects = [each for each in belief.incidents if each.chance * each.still_open >= LEAST_CHANCE]
    if not (suspects or view.mask[view.action_names.index("set_production(1)")]):
        return own
    wanted = [name for each in suspects for name in _actions_against(each)]
    wanted += ["set_production(0.9)", "set_production(1)"]
    usable = {name for name, allowed in zip(view.action_names, view.mask, strict=True) if allowed} - set(view.at_work)
    options = [name for name in dict.fromkeys(wanted) if name in usable] + ["nothing"] * bool(own)
    suspicions = [
        (each.cause, each.target, each.cover, each.how, each.chance > 0.5) for each in suspects if each.target
    ]
    situation = (tuple(own), sorted(options), sorted(suspicions))
    # It waits only after the moment at which it compared, so that a view gets the same answer if it is asked again.
    earlier, compared_at, due = view.notes.get(NOTE, (None, 0.0, 0.0))
    if not options or (situation == earlier and compared_at < view.time < due):
        return own
    choice = cheapest(belief, [own, *options], favourite=0)
    view.notes[NOTE] = (situation, view.time, view.time + (SOON if choice.risks_trip else LATER))
    return options[choice.place - 1] if choice.place else own


def cheapest(belief: Belief, moves: Sequence[Move], favourite: int | None = None) -> Choice:
    """Compare moves in rounds of more and more replicates, and drop those that have no hope.

    favourite: the place of a move that is chosen unless another is clearly cheaper.
    """
    costs = belief.costs(moves, ROUNDS[0])
    places, risks_trip = np.arange(len(moves)), bool(costs.tripped.any())
    rounds = ROUNDS if risks_trip else CALM_ROUNDS
    for done, wanted in zip(rounds, (*rounds[1:], None), strict=True):
        leader = int(costs.mean.argmin()) if favourite is None else places.tolist().index(favourite)
        beside = costs.beside(leader)
        gain, error = -beside.mean - LEAST_GAIN, beside.error
        best = int(gain.argmax())
        # A few replicates that agree can still have missed a trip which only one of two moves would have had.
        one_trip = risks_trip * costs.by_replicate.max() / done
        if gain[best] > (max(SURELY * error[best], one_trip) if wanted else PROBABLY * error[best]):
            return Choice(int(places[best]), risks_trip)
        hopes = gain + MAY * error
        rivals = [row for row in np.argsort(-hopes, kind="stable")[:MOST_RIVALS].tolist() if hopes[row] > 0]
        if not (rivals and wanted):
            break
        kept = [leader, *rivals]
        places = places[kept]
        more = belief.costs([moves[place] for place in places.tolist()], range(done, wanted))
        by_replicate = np.hstack([costs.by_replicate[kept], more.by_replicate])
        tripped = np.hstack([costs.tripped[kept], more.tripped])
        costs = MoveCosts(more.moves, by_replicate, tripped, more.names)
    return Choice(int(places[leader]), risks_trip)


def _actions_against(incident: Possibility) -> list[str]:
    """Return the actions that could find, bypass or end an incident. Some may not exist."""
    target = -1 if incident.target is None else v.TARGETS.index(incident.target)
    group = v.GROUPS[v.TARGET_GROUP[target]]
    link = (
        v.LINKS[v.SABOTAGED_LINK]
        if target < 0
        else v.LINKS[target if target < len(v.LINKS) else v.TARGET_GROUP[target]]
    )
    row = v.CAUSE_ROWS[v.CAUSES.index(incident.cover)]
    actions = [f"{tool}({incident.target})" for tool in (*row.cured_by, *row.found_by)]
    if row.fault == v.Fault.CORRUPTS_SENSOR:
        actions.append(f"verify_sensor(source:{group})")
    if row.fault == v.Fault.HOLDS_LINK or incident.cover == "none":
        actions.append(f"switch_to_backup({link})")
    if incident.cause == "link_attack":
        actions += [f"{tool}({link})" for tool in v.ATTACK_TOOLS]
    return actions
