"""The stored dataset: its schema, labels, reader and exports. Nothing here needs a compiler."""
