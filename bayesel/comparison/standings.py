"""How far each model lies behind the best, with every criterion on the scale of a log density."""

import numpy as np
import pandas as pd

from bayesel.comparison.result import Comparison
from bayesel.comparison.weighting import CRITERIA


def standing(comparison: Comparison, by: str) -> pd.DataFrame:
    """Each `difference` from the best model, and its `se`: Monte Carlo for evidence, paired for LOO and WAIC."""
    table, criterion = comparison.table, CRITERIA[by]
    scores = criterion.to_log_weight * table[criterion.score]
    result = pd.DataFrame({"difference": scores - scores.max(), "se": np.nan})
    if scores.isna().all():
        return result
    best = scores.idxmax()
    if by == "evidence":
        result["se"] = np.hypot(table["log_evidence_se"], table.loc[best, "log_evidence_se"])
    elif by in ("loo", "waic"):
        pointwise = {name: elpd.elpd_i.to_numpy() for name, elpd in getattr(comparison, by).items()}
        for name, own in pointwise.items():
            if own.shape == pointwise[best].shape and np.isfinite(own).all():
                result.loc[name, "se"] = np.sqrt(own.size * np.var(own - pointwise[best]))
    result.loc[best, "se"] = 0.0
    return result
