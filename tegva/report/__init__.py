"""Reports that run the simulator again: the plant's trajectories, and the story of one decision."""
