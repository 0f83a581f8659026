"""What the commands print or write: comparisons of models, predictions, summaries and plots."""
