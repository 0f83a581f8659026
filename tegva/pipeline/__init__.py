"""Make a build in three phases, each of which can resume. `build.py` runs them.

1. `planning.py` makes the plan.
2. `episodes.py` simulates the episodes, and stores them in parts.
3. `assembly.py` derives the arrays and tables from the parts, and writes the manifest.

`tasks.py` is what the workers do. `status.py`, `estimate.py` and `checks/` describe a build without changing it.
"""
