"""What is published with a dataset: its exports, with their metadata, and its datasheet."""
