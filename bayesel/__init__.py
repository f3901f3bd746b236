"""Bayesian model comparison and averaging for PyMC."""

from importlib.metadata import version

from bayesel import families
from bayesel.comparison.average import Average
from bayesel.comparison.bayes_factor import BayesFactor
from bayesel.comparison.compare import compare
from bayesel.comparison.result import Comparison
from bayesel.criteria.calls import evidence, loo, mle, waic
from bayesel.criteria.optima import MaximumLikelihood
from bayesel.criteria.scorer import Evidence
from bayesel.errors import BayeselError, BayeselWarning, DataMismatchError, UndefinedScoreError
from bayesel.model.candidate import Candidate
from bayesel.regression.api import subsets
from bayesel.regression.result import Subsets

__version__ = version("bayesel")

__all__ = [
    "Average",
    "BayesFactor",
    "BayeselError",
    "BayeselWarning",
    "Candidate",
    "Comparison",
    "DataMismatchError",
    "Evidence",
    "MaximumLikelihood",
    "Subsets",
    "UndefinedScoreError",
    "compare",
    "evidence",
    "families",
    "loo",
    "mle",
    "subsets",
    "waic",
]
