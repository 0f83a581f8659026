"""`tegva play`: scores of policies over whole episodes, all on the same seeds."""
