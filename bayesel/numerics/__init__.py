"""Algorithms on plain arrays. Nothing here imports PyMC."""
