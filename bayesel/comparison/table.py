"""The table of a comparison."""

from collections.abc import Mapping

import pandas as pd

from bayesel.comparison.scoring import Scores
from bayesel.comparison.weighting import CRITERIA, log_weights, with_probabilities

COLUMNS = (
    *("probability", "probability_se", "log_evidence", "log_evidence_se"),
    *("log_evidence_laplace", "log_evidence_bic", "aic", "aicc", "bic"),
    *("elpd_loo", "elpd_loo_se", "elpd_waic", "max_loglik", "n_params", "n_obs", "reliable"),
)


def table_of(scores: Mapping[str, Scores], criteria: tuple[str, ...], priors: pd.Series) -> pd.DataFrame:
    rows = pd.DataFrame.from_dict({name: own.columns for name, own in scores.items()}, orient="index")
    table = rows.reindex(index=list(scores), columns=list(COLUMNS)).rename_axis("model")
    table = table.astype(float).assign(reliable=table["reliable"].eq(True))
    for count in ("n_params", "n_obs"):
        if table[count].notna().all():
            table[count] = table[count].astype(int)
    table = with_probabilities(table, priors)
    order = log_weights(table, CRITERIA[criteria[0]], priors).sort_values(ascending=False, kind="stable").index
    wanted = {column for name in criteria for column in CRITERIA[name].columns}
    return table.loc[order, [column for column in COLUMNS if column in wanted]]
