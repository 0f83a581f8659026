"""Whole episodes: the Gymnasium environment, and the scores of policies that play them."""
