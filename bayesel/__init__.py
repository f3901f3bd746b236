"""Bayesian model comparison and averaging for PyMC."""

from importlib.metadata import version

from bayesel import families
from bayesel.comparison.average import Average
from bayesel.comparison.bayes_factor import BayesFactor
from bayesel.comparison.compare import compare
from bayesel.comparison.curve import EvidenceCurve, evidence_curve
from bayesel.comparison.loading import load
from bayesel.comparison.result import Comparison
from bayesel.comparison.selection import selection_study
from bayesel.comparison.selection_result import SelectionStudy
from bayesel.comparison.sensitivity_result import PriorSensitivity
from bayesel.comparison.validation import cross_validate
from bayesel.comparison.validation_result import CrossValidation
from bayesel.criteria.bootstrap import Bootstrap
from bayesel.criteria.calls import evidence, loo, mle, waic
from bayesel.criteria.optima import MaximumLikelihood
from bayesel.criteria.scorer import Evidence
from bayesel.errors import BayeselError, BayeselWarning, DataMismatchError, UndefinedScoreError
from bayesel.hypotheses.calls import f_test, likelihood_ratio_test, score_test, wald_test
from bayesel.hypotheses.restriction import LinearRestriction
from bayesel.hypotheses.result import HypothesisTest
from bayesel.model.candidate import Candidate
from bayesel.plots.average import plot_average
from bayesel.plots.bic import plot_bic_gap, plot_evidence_curve
from bayesel.plots.compare import plot_compare
from bayesel.plots.inclusion import plot_inclusion
from bayesel.plots.sensitivity import plot_sensitivity
from bayesel.plots.smc import plot_smc
from bayesel.regression.api import subsets
from bayesel.regression.result import Subsets

__version__ = version("bayesel")

__all__ = [
    "Average",
    "BayesFactor",
    "BayeselError",
    "BayeselWarning",
    "Bootstrap",
    "Candidate",
    "Comparison",
    "CrossValidation",
    "DataMismatchError",
    "Evidence",
    "EvidenceCurve",
    "HypothesisTest",
    "LinearRestriction",
    "MaximumLikelihood",
    "PriorSensitivity",
    "SelectionStudy",
    "Subsets",
    "UndefinedScoreError",
    "compare",
    "cross_validate",
    "evidence",
    "evidence_curve",
    "f_test",
    "families",
    "likelihood_ratio_test",
    "load",
    "loo",
    "mle",
    "plot_average",
    "plot_bic_gap",
    "plot_compare",
    "plot_evidence_curve",
    "plot_inclusion",
    "plot_sensitivity",
    "plot_smc",
    "score_test",
    "selection_study",
    "subsets",
    "waic",
    "wald_test",
]
