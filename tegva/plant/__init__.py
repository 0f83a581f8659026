"""The Tennessee Eastman process with its instruments and controller, on several lanes at once."""
