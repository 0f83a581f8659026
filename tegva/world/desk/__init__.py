"""The half of the world that moves by events: actions, their effects, and the evidence that results."""
