"""The numerics of the published dataset: its clock, the kernel's generator on the tape, and its integrator."""
