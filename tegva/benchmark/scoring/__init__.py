"""Scoring the choices of rules and of users' models, and showing the scores."""
