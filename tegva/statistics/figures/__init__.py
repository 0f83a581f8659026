"""The figures of `tegva.stats`, in one module for each subject."""
