"""Generate and read the TE-GvA dataset of gather-or-act decisions."""

__version__ = "0.1.0"
