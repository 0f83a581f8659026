"""Figures that describe a built dataset, their intervals, and their agreement with the published ones.

`pool.py` reads a dataset into columns, `figures/` computes figures from them, and `all_figures.py` gathers those for
`tegva.stats`. `headlines.py` has the few that get intervals, and `bootstrap.py` makes the intervals of every command.
"""
