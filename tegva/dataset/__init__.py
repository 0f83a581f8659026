"""The stored dataset: its schema and label arithmetic, and how it is written and read. None of it needs numba."""
