"""The result of cross-validation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesel.comparison.display import as_html, as_text


@dataclass(frozen=True)
class Guarantee:
    """Hoeffding's bound for one split of independent observations whose scores lie within ±`bound`.

    With probability 1 − `alpha`, every model's mean score is within `margin` of its expectation,
    so the chosen model's expectation is within `regret` of the best.
    """

    bound: float
    alpha: float
    n_models: int
    n_held_out: int

    @property
    def margin(self) -> float:
        return self.bound * math.sqrt(2 * math.log(2 * self.n_models / self.alpha) / self.n_held_out)

    @property
    def regret(self) -> float:
        return 2 * self.margin

    def __str__(self) -> str:
        return (
            f"With probability {1 - self.alpha:g}, every mean score is within {self.margin:.3g} of its expectation, "
            f"and the first model is within {self.regret:.3g} of the best."
        )


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation:
    """Held-out scores of several models on the same folds.

    Attributes
    ----------
    table
        Best first: `elpd` or `mse`, its `se`, the difference from the best with its paired standard
        error `dse`, and `reliable`.
    pointwise
        Each held-out observation's score (rows) under each model, averaged over repeats.
    folds
        The observations tested in each fold.
    """

    table: pd.DataFrame
    pointwise: pd.DataFrame
    folds: tuple[np.ndarray, ...]
    score: str
    notes: Mapping[str, tuple[str, ...]]
    guarantee: Guarantee | None = None

    def __repr__(self) -> str:
        return as_text(self._shown(), self._verdict(), self.notes)

    def _repr_html_(self) -> str:
        return as_html(self._shown(), self._verdict(), self.notes)

    def _shown(self) -> pd.DataFrame:
        """Each standard error beside its estimate, and squared errors in units that show their digits."""
        total, _, difference, _, _ = self.table.columns
        table = self.table.rename(columns={"se": f"{total}_se", "dse": f"{difference}_se"})
        least = table[total].min()
        if total == "mse" and 0 < least < 1:
            power = math.floor(math.log10(least))
            table.iloc[:, :4] /= 10.0**power
            table.columns = [name.replace("mse", f"mse/1e{power}") for name in table.columns]
        return table

    def _verdict(self) -> list[str]:
        sentences = [f"Scored by {self.score!r} on {len(self.pointwise)} observations in {len(self.folds)} fold(s)."]
        scored = self.table[self.table.iloc[:, 0].notna()]
        if len(scored) > 1 and np.isfinite(scored.iloc[0, 0]):
            rivals = scored.iloc[1:]
            close = rivals.index[rivals.iloc[:, 2].abs() <= 2 * rivals["dse"]]
            lead = f", but within two standard errors of {', '.join(map(repr, close))}" if len(close) else ""
            sentences.append(f"{scored.index[0]!r} predicts best{lead}.")
        return sentences + ([str(self.guarantee)] if self.guarantee else [])


def summarise(pointwise: pd.DataFrame, shares: np.ndarray, squared: bool, reliable: pd.Series) -> pd.DataFrame:
    """The table, from scores and the share of repeats in which each observation was held out."""
    name, weights = ("mse", shares / shares.sum()) if squared else ("elpd", shares)

    def estimates(values: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
        totals = values.mul(weights, axis=0).sum(skipna=False)
        deviations = (values - totals / weights.sum()).mul(weights, axis=0)
        return totals, (deviations**2).sum(skipna=False) ** 0.5 if len(values) > 1 else totals * np.nan

    with np.errstate(invalid="ignore"):
        totals, errors = estimates(pointwise)
        order = totals.sort_values(ascending=squared, kind="stable").index
        differences, paired = estimates(pointwise.sub(pointwise[order[0]], axis=0))
    columns = {name: totals, "se": errors, f"{name}_diff": differences, "dse": paired, "reliable": reliable}
    return pd.DataFrame(columns).loc[order].rename_axis("model")
