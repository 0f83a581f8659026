"""The half of the world that moves at every step: the plant, its network and its detectors."""
