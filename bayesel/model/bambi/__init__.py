"""Bambi models, as PyMC models. Only `translation` and what it uses import Bambi."""
