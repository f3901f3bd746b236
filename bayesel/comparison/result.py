"""The result of comparing models."""

import math
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from arviz_stats.utils import ELPDData

from bayesel.arguments import check_choice
from bayesel.comparison.average import Average
from bayesel.comparison.bayes_factor import BayesFactor
from bayesel.comparison.bic_gap import split_gaps
from bayesel.comparison.display import as_html, as_text
from bayesel.comparison.posteriors import Posteriors
from bayesel.comparison.scoring import Scores
from bayesel.comparison.sensitivity import SCALES, prior_sensitivity
from bayesel.comparison.sensitivity_result import PriorSensitivity
from bayesel.comparison.storage.layout import Saved, write_saved
from bayesel.comparison.storage.netcdf import FilePath, checked_path
from bayesel.comparison.verdict import verdict
from bayesel.comparison.weighting import CRITERIA, log_weights, stacking_weights
from bayesel.criteria.options import working
from bayesel.criteria.scorer import Evidence
from bayesel.errors import BayeselError, BayeselWarning, UndefinedScoreError, quoted
from bayesel.model.prediction import ModelPredictive
from bayesel.numerics.weights import normalise


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Scores of several models on the same data.

    Attributes
    ----------
    table
        One row a model, the best first, unrounded.
    criteria
        The criteria that were computed.
    model_priors
        The models' prior probabilities.
    idata
        Each model's posterior draws, by name.
    """

    table: pd.DataFrame
    criteria: tuple[str, ...]
    model_priors: pd.Series
    idata: Posteriors
    _scores: Mapping[str, Scores]
    _seed: int

    @property
    def notes(self) -> dict[str, list[str]]:
        """For each model: why a score is missing, and any reason to doubt one."""
        return {name: list(self._scores[name].notes) for name in self.table.index}

    @property
    def evidence(self) -> dict[str, Evidence]:
        """Each evidence in full, with its diagnostics."""
        return {name: scores.evidence for name, scores in self._scores.items() if scores.evidence is not None}

    @property
    def loo(self) -> dict[str, ELPDData]:
        """Pointwise LOO with Pareto k, paired across models, as `az.compare` takes it."""
        return self._elpd("loo")

    @property
    def waic(self) -> dict[str, ELPDData]:
        """Pointwise WAIC, paired across models, as `az.compare` takes it."""
        return self._elpd("waic")

    def unreliable(self, by: str = "evidence") -> list[str]:
        """The models whose score by this criterion is given, but failed a check."""
        check_choice("by", by, CRITERIA)
        return [name for name in self.table.index if by in self._scores[name].doubted]

    def weights(self, by: str = "evidence") -> pd.Series:
        """Weights that sum to one. By evidence, Laplace or BIC they are probabilities, and use `model_priors`."""
        logs = self._log_weights(by)
        self._warn_if_doubted(by, list(logs.index))
        if by != "stacking":
            return pd.Series(normalise(logs.to_numpy()), logs.index, name=by)
        pointwise = [self._scores[name].elpd["loo"].elpd_i.to_numpy() for name in logs.index]
        if len(set(map(len, pointwise))) > 1:
            raise UndefinedScoreError(
                "Stacking pairs the models' observations, but their numbers differ. Give the data behind each "
                "likelihood Potential as Candidate(observed=...)."
            )
        return pd.Series(stacking_weights(np.column_stack(pointwise)), logs.index, name=by)

    def bayes_factor(self, a: str, b: str) -> BayesFactor:
        """The evidence of model `a` against that of `b`. Model priors play no part."""
        if unknown := [name for name in (a, b) if name not in self._scores]:
            raise BayeselError(f"There is no model {quoted(unknown)}; the models are {quoted(self.table.index)}.")
        self._require("evidence", [name for name in (a, b) if name in self._lacking("evidence")])
        self._warn_if_doubted("evidence", [a, b])
        return self._bayes_factor(a, b)

    def average(self, by: str = "evidence", *, var_name: str | None = None, sample_new_groups: bool = False) -> Average:
        """Predictions averaged with ``weights(by)``.

        `var_name` picks one of several observed variables. With `sample_new_groups`, a group that
        a Bambi model has not seen is predicted as a new member of the groups' population.
        """
        weights = self.weights(by)
        used = weights.index[weights > 0]
        parts = {name: ModelPredictive(self.idata.draws(name), var_name, sample_new_groups) for name in used}
        return Average(weights, parts, self._seed, not self.unreliable(by))

    def save(self, path: FilePath) -> None:
        """Write everything but the models to one netCDF file, which `load` reads. An existing file is replaced."""
        saved = Saved(
            self.table, self.criteria, self.model_priors, self._seed, lambda x: self.idata.record(x, self._scores[x])
        )
        with working(False):
            write_saved(checked_path("path", path), saved)

    def bic_gap(self) -> pd.DataFrame:
        """Each model's exact log evidence less BIC's (`gap`), as `prior` + `curvature` + `remainder`.

        The first two are the terms that BIC drops, and do not shrink as n grows.
        """
        self._lacking("bic")
        lacking = self._lacking("evidence")
        self._warn_if_doubted("evidence", [name for name in self.table.index if name not in lacking])
        with working(False):
            return split_gaps(self.table, self.idata.scorer)

    def prior_sensitivity(
        self,
        scales: Iterable[float] = SCALES,
        *,
        var_names: str | Iterable[str] | None = None,
        progressbar: bool | None = None,
    ) -> PriorSensitivity:
        """Evidence and probabilities as the widths of the priors, all or `var_names`, are multiplied by each scale.

        `progressbar` is by default as it was for the comparison.
        """
        progressbar = self.idata.progressbar if progressbar is None else progressbar
        self._require("evidence", self._lacking("evidence"))
        scorers = {name: self.idata.scorer(name) for name in self.table.index}
        return prior_sensitivity(scorers, self.model_priors, scales, var_names, progressbar)

    def __repr__(self) -> str:
        return as_text(self.table, self._verdict(), self.notes)

    def _repr_html_(self) -> str:
        return as_html(self.table, self._verdict(), self.notes)

    def _verdict(self) -> list[str]:
        return verdict(self.table, self.criteria, self.model_priors, self._scores, self._bayes_factor)

    def _bayes_factor(self, a: str, b: str) -> BayesFactor:
        first, second = self.evidence[a], self.evidence[b]
        se = 0.0 if a == b else math.hypot(first.se, second.se)
        return BayesFactor(a, b, first.log_evidence - second.log_evidence, se, first.reliable and second.reliable)

    def _elpd(self, kind: str) -> dict[str, ELPDData]:
        return {name: scores.elpd[kind] for name, scores in self._scores.items() if kind in scores.elpd}

    def _lacking(self, by: str) -> list[str]:
        check_choice("by", by, CRITERIA)
        if CRITERIA[by].score not in self.table:
            raise BayeselError(f"{by!r} was not computed. Add it to `criteria`, or use one of {quoted(self.criteria)}.")
        return list(self.table.index[self.table[CRITERIA[by].score].isna()])

    def _log_weights(self, by: str) -> pd.Series:
        self._lacking(by)
        logs = log_weights(self.table, CRITERIA[by], self.model_priors)
        self._require(by, list(logs.index[logs.isna()]))
        return logs

    def _require(self, by: str, lacking: list[str]) -> None:
        if lacking:
            scores = self._scores[lacking[0]]
            raise UndefinedScoreError(
                f"This needs the {CRITERIA[by].label} of every model, and {quoted(lacking)} has none. Use another "
                f"criterion, or compare without that model. ({scores.failures.get(by) or ' '.join(scores.notes)})"
            )

    def _warn_if_doubted(self, by: str, names: list[str]) -> None:
        if doubted := [name for name in self.unreliable(by) if name in names]:
            message = f"This rests on the {CRITERIA[by].label} of {quoted(doubted)}, which is unreliable. See `notes`."
            warnings.warn(message, BayeselWarning, stacklevel=3)
