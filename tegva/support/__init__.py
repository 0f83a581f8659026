"""Small helpers that know nothing of the dataset or the simulator."""
