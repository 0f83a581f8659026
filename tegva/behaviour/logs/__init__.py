"""Logs of an agent's actions: the form that every model reads, and how a file or a build is turned into it."""
