"""Many models: the table, weights and averaging."""
