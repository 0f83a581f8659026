"""How the candidates `nothing` and `follow_up` are described.

Each has a *lead action*, which gives it a tool, a family and a target. That of `follow_up` is the first action of the
follow-up's move. Submitting nothing counts as `monitor(300)`. Any other candidate is its own lead action.
"""

import numpy as np

from tegva import vocabulary as v
from tegva.dataset.lookups import ACTION_TARGET, ACTION_TOOL
from tegva.vocabulary import Vocabulary, block
from tegva.vocabulary.candidates import FOLLOW_UP, NOTHING

NO_MORE = -1  # pads a stored move


def padded_move(actions: tuple[int, ...], width: int) -> tuple[int, ...]:
    """Return a move as a row of `follow_up_move`."""
    return (*actions, *(NO_MORE,) * (width - len(actions)))


def lead_actions(codes: np.ndarray, decision: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Return each candidate's lead action. `decision` gives its row of `moves`, the padded moves of the follow-up."""
    first = np.where(moves[:, 0] == NO_MORE, v.WAIT, moves[:, 0])[decision]
    return np.select([codes == NOTHING, codes == FOLLOW_UP], [v.WAIT, first], codes).astype(np.int64)


def features_beside_follow_up(
    by_action: np.ndarray, vocabulary: Vocabulary, codes: np.ndarray, decision: np.ndarray, moves: np.ndarray
) -> np.ndarray:
    """Return `cand_features` for a build that stores the follow-up's moves.

    A candidate gets its lead action's row of `by_action`. The added columns say which kind of candidate it is, how
    often the follow-up's move holds it, and what that move holds.
    """
    columns = vocabulary.action_columns
    owner, place = np.nonzero(moves != NO_MORE)
    held = moves[owner, place]
    of_move = np.zeros((len(moves), len(columns)), np.float32)
    for column in (
        np.full(len(held), columns.index("follow_up_size")),
        block(columns, "follow_up_tool:").start + ACTION_TOOL[held],
        block(columns, "follow_up_target:").start + ACTION_TARGET[held],
    ):
        np.add.at(of_move, (owner, column), 1)
    features = by_action[lead_actions(codes, decision, moves)] + of_move[decision]
    features[:, columns.index("candidate:nothing")] = codes == NOTHING
    features[:, columns.index("candidate:follow_up")] = codes == FOLLOW_UP
    longest = moves[:, : place.max(initial=0) + 1]
    features[:, columns.index("copies_in_follow_up")] = (longest[decision] == codes[:, None]).sum(axis=1)
    return features


def pick_of(plan: tuple[int, ...], candidates: list[int], follow_up_move: tuple[int, ...] | None) -> int:
    """Return the place of the candidate that stands for a playbook's plan, or -1 if none does.

    That is `follow_up` or `nothing` if one is offered and equals the plan, and otherwise the plan's lead action.
    """
    wanted = [FOLLOW_UP] if plan == follow_up_move else []
    wanted += plan[:1] or [NOTHING, v.WAIT]
    return next((candidates.index(each) for each in wanted if each in candidates), -1)
