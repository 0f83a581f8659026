"""Users' own code: follow-ups, behaviours, policies and models.

`loading.py` runs a user's file. `identity.py` hashes a function, to decide whether its stored results can be reused.
"""
