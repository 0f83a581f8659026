"""`tegva sweep`: build every combination of some recipe values on the same seeds, and compare them."""
