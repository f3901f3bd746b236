"""The result of `subsets`."""

import warnings
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import pandas as pd

from bayesel.arguments import check_count
from bayesel.comparison.average import Average
from bayesel.comparison.display import html_block, html_lines, html_table
from bayesel.comparison.predictive import NewData
from bayesel.errors import BayeselWarning
from bayesel.numerics.arrays import Array
from bayesel.regression import prediction
from bayesel.regression.problem import TermNames
from bayesel.regression.ranking import CRITERIA, UNDEFINED, Ranking

if TYPE_CHECKING:
    import pymc as pm

SHOWN_TERMS = 50
SHOWN_SUBSETS = 5
FORMATS = {"inclusion": "{:.4f}", "se": "{:.4f}", "probability": "{:#.4g}", "mean": "{:#.4g}", "sd": "{:#.4g}"}


@dataclass(frozen=True, eq=False, repr=False)
class Subsets:
    """The posterior over the subsets of a regression's terms.

    Attributes
    ----------
    inclusion, inclusion_se
        By term, the probability of being in the model, and its Monte Carlo error (0 if enumerated).
    coefficients
        The `mean` and `sd` of the intercept and each column's coefficient, which is 0 where it is absent.
    method
        ``"enumerate"`` or ``"sample"``.
    converged
        Whether every Monte Carlo error met the tolerance.
    n_obs
        The rows used.
    notes
        Dropped rows, constant and collinear columns, and any doubts.
    """

    inclusion: pd.Series
    inclusion_se: pd.Series
    coefficients: pd.DataFrame
    method: str
    converged: bool
    n_obs: int
    notes: tuple[str, ...]
    _heading: str
    _ranking: Ranking
    _seed: int = field(default=0)

    @property
    def n_models(self) -> int | None:
        """The number of subsets enumerated; None if they were sampled."""
        return self._ranking.search.count if self.method == "enumerate" else None

    @property
    def median_model(self) -> tuple[str, ...]:
        """The terms with an inclusion probability above one half."""
        return tuple(self.inclusion.index[self.inclusion > 0.5])

    def top(self, n: int = 10, by: str = "probability") -> pd.DataFrame:
        """The best `n` subsets by ``"probability"``, ``"bic"``, ``"aic"``, ``"aicc"`` or ``"cp"``."""
        table = self._ranking.top(check_count("n", n), by)
        if by != "probability":
            for doubt in self._ranking_doubts(by):
                warnings.warn(doubt, BayeselWarning, stacklevel=2)
        return table

    def average(self) -> Average:
        """Predictions averaged over the subsets. New rows are a DataFrame of the formula's variables."""
        return prediction.average(self._ranking.family, self._ranking.search, self._seed)

    def model(self, terms: TermNames) -> "pm.Model":
        """The PyMC model of these terms and the kept ones, with a `pm.Data` for each column."""
        from bayesel.regression.pymc_model import build_model

        family = self._ranking.family
        return build_model(family, family.problem.subset(terms))

    def model_data(self, data: NewData, terms: TermNames | None = None) -> dict[str, Array]:
        """New rows as values for the `pm.Data` of ``model(terms)``; by default, of the full formula."""
        from bayesel.regression.pymc_model import containers

        design = self._ranking.family.problem.design
        values = {name: column.copy() for name, column in containers(design, design.covariates(data)).items()}
        return values if terms is None else {data.name: values[data.name] for data in self.model(terms).data_vars}

    def _ranking_doubts(self, by: str) -> list[str]:
        doubts, scores = [], self._ranking.scores()
        if self.method == "sample":
            doubts.append(
                f"These are the best by {by!r} among the subsets that the sampler met. It follows the "
                "posterior, so better ones may exist; enumerating fewer terms settles it."
            )
        if scores["max_loglik"].isna().any():
            doubts.append(
                f"Subsets that fit exactly or separate the outcomes rank last by {by!r}, with NaN, because "
                f"{UNDEFINED['bic']}. They still have evidence."
            )
        return doubts

    def _sections(self) -> list[str | pd.DataFrame]:
        """Lines of text and tables, in reading order."""
        terms = self.inclusion.to_frame()
        if self.method == "sample":
            terms["se"] = self.inclusion_se
        terms = terms.round(4).sort_values("inclusion", ascending=False, kind="stable")
        terms = terms.join(self.coefficients).rename_axis(None)
        hidden = [f"... and {len(terms) - SHOWN_TERMS} more terms."] if len(terms) > SHOWN_TERMS else []
        scores = self._ranking.scores()
        criteria = [by for by in CRITERIA if by in scores and scores[by].notna().any()]
        top = self.top(SHOWN_SUBSETS)[["probability", "log_bf", *criteria]].rename_axis(None)
        best = "Best" if self.method == "enumerate" else "Best met"
        best += " (of those with a finite maximum)" if scores["max_loglik"].isna().any() else ""
        backers: dict[str, list[str]] = {}
        for by in criteria:
            backers.setdefault(self._ranking.top(1, by).index[0], []).append(by)
        lines = [f"Median-probability model: {prediction.label(self.median_model)}"]
        lines += [f"{best} by {', '.join(names)}: {subset}" for subset, names in backers.items()]
        lines += [f"Note: {note}" for note in self.notes]
        return [self._heading, _rounded(terms.head(SHOWN_TERMS)), *hidden, _rounded(top), "\n".join(lines)]

    def __repr__(self) -> str:
        return "\n".join(part if isinstance(part, str) else f"\n{part.to_string()}\n" for part in self._sections())

    def _repr_html_(self) -> str:
        parts = self._sections()
        return html_block([html_lines(x.splitlines()) if isinstance(x, str) else html_table(x) for x in parts])


def _rounded(table: pd.DataFrame) -> pd.DataFrame:
    text = {name: column.map(FORMATS.get(name, "{:.2f}").format) for name, column in table.items()}
    return pd.DataFrame(text).where(table.notna(), "")
