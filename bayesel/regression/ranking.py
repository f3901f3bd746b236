"""Tables of the best subsets."""

import numpy as np
import pandas as pd

from bayesel.arguments import check_choice
from bayesel.errors import BayeselError, UndefinedScoreError
from bayesel.numerics.arrays import Mask
from bayesel.regression.enumeration import walk_tree
from bayesel.regression.family import Family
from bayesel.regression.gaussian import Gaussian
from bayesel.regression.prediction import label
from bayesel.regression.search import SHORTLIST_LENGTH, Search

CRITERIA = ("bic", "aic", "aicc", "cp")
MAX_ROWS = 2**17
UNDEFINED = {
    "bic": "the likelihood has no finite maximum",
    "aic": "the likelihood has no finite maximum",
    "aicc": "it needs a finite maximum, and two more rows than parameters",
    "cp": "it needs a Gaussian regression whose full model leaves some residual variance",
}


class Ranking:
    """Scores the search's best subsets when they are first asked for."""

    def __init__(self, family: Family, search: Search) -> None:
        self.family, self.search, self.subsets = family, search, search.best
        self.depth = SHORTLIST_LENGTH
        self._scores: pd.DataFrame | None = None

    def top(self, n: int, by: str) -> pd.DataFrame:
        check_choice("by", by, ("probability", *CRITERIA))
        self._deepen(n)
        scores = self.scores()
        if by == "probability":
            order = np.argsort(-(scores["log_bf"] + self.family.problem.space.log_priors(self.subsets)), kind="stable")
        elif by not in scores or scores[by].isna().all():
            raise UndefinedScoreError(f"No subset has a value of {by!r}: {UNDEFINED[by]}.")
        else:
            order = np.argsort(scores[by].to_numpy(), kind="stable")
        chosen = np.asarray(order)[: n if self.search.method == "enumerate" else min(n, self.depth)]
        terms = self.family.problem.term_names(self.subsets[chosen])
        table = scores.iloc[chosen].set_axis(pd.Index(map(label, terms), name="subset"))
        table.insert(0, "terms", terms)
        return table

    def scores(self) -> pd.DataFrame:
        if self._scores is None:
            self.subsets, self._scores = self._scored(self.subsets)
        return self._scores

    def _scored(self, subsets: Mask) -> tuple[Mask, pd.DataFrame]:
        log_bf = self.family.log_evidence(subsets)
        subsets, log_bf = subsets[np.isfinite(log_bf)], log_bf[np.isfinite(log_bf)]
        probability = np.exp(log_bf + self.family.problem.space.log_priors(subsets) - self.search.log_total)
        columns = {"probability": np.minimum(probability, 1.0), "log_bf": log_bf}
        return subsets, pd.DataFrame(columns | self.family.criteria(subsets))

    def _deepen(self, n: int) -> None:
        """Enumerate again if more subsets are wanted than were held."""
        family, count = self.family, self.search.count
        if self.search.method != "enumerate" or n <= self.depth or len(self.subsets) == count:
            return
        if min(n, count) > MAX_ROWS:
            raise BayeselError(f"top() lists at most {MAX_ROWS:,} subsets, not {n:,}.")
        assert isinstance(family, Gaussian)
        self.subsets, self.depth, self._scores = walk_tree(family, n).best, n, None
