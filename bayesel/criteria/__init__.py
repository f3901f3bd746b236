"""One score for one model."""
