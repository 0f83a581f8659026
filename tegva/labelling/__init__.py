"""From a decision to its labels: the look-alike worlds, their posterior, and the branched rollouts."""
