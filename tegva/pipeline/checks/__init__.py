"""Check a build for damage and leakage, and that it can be reproduced.

The checks state each rule again in their own code. They call nothing that selects evidence or computes labels for a
build, so that a mistake there is not repeated here.
"""
