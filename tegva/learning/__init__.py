"""Policy improvement from tegva's own labels."""
