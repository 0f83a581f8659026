"""What one episode came to."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, TypeAlias

from tegva.simulation.costs import episode_cost, episode_cost_terms, leaves_fault_open
from tegva.simulation.incidents import incident_of
from tegva.simulation.played_moves import moves_of
from tegva.simulation.position import Position
from tegva.vocabulary import ACTIONS, MODES, TOOL_ROWS
from tegva.vocabulary.clock import seconds

# An outcome holds the `measures`, the cost's `terms` and the uses of the `tools`. It also lists the step and problem
# of each `unusable` answer, and the `moves` with the policy's notes.
Outcome: TypeAlias = dict[str, Any]

BEST_PLAYBOOK, SEER, IDLE = "frugal", "seer", "do_nothing"
BASELINES = (*MODES, BEST_PLAYBOOK)
SHARES = ("trip_rate", "repaired_share", "open_fault_share", "needless_share")  # These measures are 0 or 1.
FIELD_WORK = [tool for tool, row in enumerate(TOOL_ROWS) if row.field_work]


def outcome_of(
    position: Position, unusable: Sequence[tuple[int, str]] = (), notes: Sequence[tuple[int, str]] = ()
) -> Outcome:
    """Return what an episode that has ended came to. A measure that does not apply to it is NaN.

    An attack counts as repaired when the attacker is thrown out. A disturbance has nothing to repair. Field work
    counts when it starts, and is needless in an episode that has no incident.
    """
    episode, recipe = position.episode, position.episode.engine.recipe
    incident, submissions, tools = incident_of(episode), position.submissions, episode.engine.vocabulary.tools
    attacked, is_healthy = incident.attack != "none", incident.cause == "none"
    has_fault = attacked or incident.target is not None
    end = incident.secured_step if attacked else incident.repaired_step
    delay = recipe.incidents.duration if end is None else seconds(end) - incident.onset
    accepted = Counter(tools[ACTIONS[each.action].tool] for each in submissions if each.accepted)
    field_work = int(episode.desk["starts"][FIELD_WORK].sum())
    measures = {
        "cost": episode_cost(episode, position.survey["wakeup"]),
        "trip_rate": episode.trip_code > 0,
        "repaired_share": end is not None if has_fault else math.nan,
        "time_to_repair": delay if has_fault else math.nan,
        "actions": len(submissions),
        "open_fault_share": leaves_fault_open(episode),
        "field_work": field_work,
        "needless_share": field_work > 0 if is_healthy else math.nan,
        "needless_field_work": field_work if is_healthy else math.nan,
    }
    return {
        "measures": measures,
        "terms": episode_cost_terms(episode, position.survey["wakeup"]),
        "tools": {tool: accepted[tool] for tool in tools},
        "unusable": list(unusable),
        "moves": moves_of(episode, notes),
    }
