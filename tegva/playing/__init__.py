"""`tegva play`: scores of policies over whole episodes, all on the same seeds."""

MOST_EPISODES = 10**7
LATEST_HAND_OVER = 10**6
