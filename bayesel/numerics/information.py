"""AIC, AICc and BIC from a maximised log likelihood, for one model or an array of them. Lower is better."""

from typing import Any

import numpy as np

from bayesel.numerics.arrays import Array, Indices


def information_criteria(max_loglik: Array | float, n_params: Indices | int, n_obs: float) -> dict[str, Any]:
    """As columns of a table. AICc is NaN unless n > d + 1; with `n_obs` NaN, so are AICc and BIC."""
    aic, spare = 2 * n_params - 2 * max_loglik, n_obs - n_params - 1
    return {
        "bic": n_params * np.log(n_obs) - 2 * max_loglik,
        "aic": aic,
        "aicc": aic + 2 * n_params * (n_params + 1) / np.where(spare > 0, spare, np.nan),
        "max_loglik": max_loglik,
        "n_params": n_params,
    }
