"""Users' own code: follow-ups, behaviours, policies and models. It is loaded in one way, and identified in one way."""
