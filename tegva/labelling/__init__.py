"""Turns a decision into its labels: the look-alike worlds, their posterior, and the rollouts of each candidate.

`worlds.py` keeps an episode's twins, and `posterior.py` weighs them. `snapshot.py` freezes them at a decision.
`branching.py` packs the rollouts into batches (`batch.py`), which `rollouts.py` runs in shared lanes (`sharing.py`).
"""
