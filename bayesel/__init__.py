"""Bayesian model comparison and averaging for PyMC."""

from bayesel.comparison.average import Average
from bayesel.errors import BayeselError, BayeselWarning, DataMismatchError, UndefinedScoreError

__all__ = ["Average", "BayeselError", "BayeselWarning", "DataMismatchError", "UndefinedScoreError"]
