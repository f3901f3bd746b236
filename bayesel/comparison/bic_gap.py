"""How far BIC is from the exact evidence, and why."""

import math
from collections.abc import Callable

import pandas as pd

from bayesel.criteria.bic_terms import dropped_terms
from bayesel.criteria.scorer import Scorer


def split_gaps(table: pd.DataFrame, scorer: Callable[[str], Scorer]) -> pd.DataFrame:
    """A comparison's gaps. The terms are NaN wherever the gap is."""
    gap = table["log_evidence"] - table["log_evidence_bic"]
    terms = [(math.nan, math.nan) if math.isnan(gap[name]) else dropped_terms(scorer(name)) for name in table.index]
    gaps = pd.DataFrame(terms, table.index, ["prior", "curvature"])
    gaps.insert(0, "gap", gap)
    return gaps.assign(
        remainder=gap - gaps["prior"] - gaps["curvature"],
        gap_se=table["log_evidence_se"].where(gap.notna()),
        reliable=table["reliable"] & gap.notna(),
    )
