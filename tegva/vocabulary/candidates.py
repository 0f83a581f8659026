"""The two candidates that are whole moves and not single actions, and the name of every candidate."""

from tegva.vocabulary.tools import ACTION_NAMES

# Their codes lie beyond any action's, so that they stay the same when a tool is added.
NOTHING = 998  # submits nothing, so the follow-up plans at the next wake-up
FOLLOW_UP = 999  # submits the follow-up's own move, which may be empty or hold several actions
CANDIDATE_CODES = 1000  # every candidate's code is below this
WHOLE_MOVES = {NOTHING: "nothing", FOLLOW_UP: "follow_up"}
CANDIDATE_NAMES = dict(enumerate(ACTION_NAMES)) | WHOLE_MOVES
