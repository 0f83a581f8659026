"""The simulated world. It has two halves, which meet only through settings one way and alerts the other.

A *lane* holds everything physical: plant, controller, network, detectors and running costs.
A *desk* holds everything that happens by event: faults, the executor, and what the defender knows.
"""
