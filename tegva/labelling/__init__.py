"""Makes the worlds' weights and the candidates' rollouts, from which `dataset/labels.py` computes the labels.

`worlds.py` keeps an episode's twins, and `posterior.py` weighs them. `snapshot.py` freezes them at a decision.
`branching.py` packs the rollouts into batches (`batch.py`), which `rollouts.py` runs in shared lanes (`sharing.py`).
"""
