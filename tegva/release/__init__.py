"""What leaves with a dataset: its exports, dataset card and datasheet."""
