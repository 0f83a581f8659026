"""The Tennessee Eastman process with its instruments and controller, on eight lanes at once."""
