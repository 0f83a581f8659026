"""The stored dataset: its schema, labels and reader. Nothing here needs a compiler."""
