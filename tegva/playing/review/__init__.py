"""`tegva review`: two policies' kept episodes side by side. It reads their moves, and runs none of their code."""
