"""The vocabulary's tables as NumPy arrays, so that many codes can be looked up at once, also in compiled code."""

import numpy as np

from tegva import vocabulary as v

# The tool, target and family of each action, indexed by the action's code.
ACTION_TOOL = np.array([action.tool for action in v.ACTIONS])
ACTION_TARGET = np.array([action.target for action in v.ACTIONS])
ACTION_FAMILY = np.array(v.TOOL_FAMILY)[ACTION_TOOL]

# Whether each tool is field work.
TOOL_TAKES_CREW = np.array([row.field_work for row in v.TOOL_ROWS])

# Whether each cause is a disturbance of the process, which nothing can repair.
DISTURBS = np.array([row.fault == v.Fault.DISTURBS_PROCESS for row in v.CAUSE_ROWS])

# The kind of evidence that each source issues.
KIND_OF_SOURCE = np.array(v.SOURCE_KIND)
