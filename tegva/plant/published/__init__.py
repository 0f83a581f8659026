"""The numerics of the published dataset: its clock, its integrator, and the C model's random generator."""
