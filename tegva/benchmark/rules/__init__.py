"""The decision rules: the fixed ones, the learned baselines, and how they are fitted and saved."""
