"""The colour of each label set, in every plot."""

LABEL_COLOURS = {"belief": "#0072B2", "hindsight": "#D55E00"}
