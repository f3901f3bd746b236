"""Results in files: the saved format, and checkpoints."""
