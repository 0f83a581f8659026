"""Every combination of some recipe values, built on the same seeds and compared."""
