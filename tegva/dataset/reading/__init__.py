"""Reading builds and exports: `tegva.open`, and the splits, decisions and batches that it gives."""
