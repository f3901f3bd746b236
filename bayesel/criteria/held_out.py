"""One model's score for each held-out observation of a fold."""

import copy
from typing import Any, Protocol

import numpy as np

from bayesel.criteria.folds import Fold, Members
from bayesel.criteria.scorer import Scorer
from bayesel.criteria.training import Estimates, Posteriors, Trained
from bayesel.errors import BayeselError, UndefinedScoreError
from bayesel.model.means import Means
from bayesel.model.subject import BLOCK_VALUES
from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.weights import log_sum_exp

TRANSFORMED = (
    "It is a pipeline, whose density is that of the transformed data, without the Jacobian. Its score cannot be "
    "compared with the others' unless the earlier steps preserve volume."
)


class Contestant(Protocol):
    doubts: list[str]

    def score(self, fold: Fold) -> Array:
        """A value for each of the fold's test observations, from a fit to its training data."""


class ModelContestant:
    """`units` gives the observation that each entry of the pointwise likelihood belongs to."""

    def __init__(self, scorer: Scorer, units: Indices, score: str) -> None:
        self.doubts: list[str] = []
        self._subject, self._entries = scorer.subject, Members(units)
        rng = scorer.options.generator("means")
        self._means = [Means(self._subject, term, rng) for term in self._subject.terms if score == "squared_error"]
        offsets = np.cumsum([0, *(term.size for term in self._subject.terms)])
        self._cells = [
            (term.cells.values.ravel(), Members(units[term.cells.units + offset], len(self._entries.sizes)))
            for term, offset in zip(self._subject.terms, offsets, strict=False)
            if term.cells is not None
        ]
        self._training = Estimates(scorer) if score == "plugin" else Posteriors(scorer)

    def score(self, fold: Fold) -> Array:
        trained = self._training.without(self._entries.of(fold.left_out))
        self.doubts += [f"A fit to the training data is unreliable. {doubt}" for doubt in trained.doubts[:1]]
        if self._means:
            return self._squared_errors(trained, fold.test)
        blocks = len(trained.points) * int(self._entries.sizes[fold.test].sum()) // BLOCK_VALUES + 1
        parts = np.array_split(fold.test, min(blocks, len(fold.test)))
        return np.concatenate([self._log_densities(trained, part) for part in parts])

    def _log_densities(self, trained: Trained, units: Indices) -> Array:
        values = np.fmax(self._subject.pointwise(trained.points, self._entries.of(units)), -np.inf)
        if values.shape[1] > len(units):
            sizes = self._entries.sizes[units]
            values = np.add.reduceat(values, np.cumsum(sizes) - sizes, axis=1)
        return log_sum_exp(values + trained.log_weights[:, None])

    def _squared_errors(self, trained: Trained, units: Indices) -> Array:
        """Of the posterior predictive mean, averaged over an observation's cells."""
        totals, counts = np.zeros(len(units)), np.zeros(len(units))
        for means, (values, members) in zip(self._means, self._cells, strict=True):
            if len(cells := members.of(units)):
                errors = values[cells] - means.averaged(trained.points, np.exp(trained.log_weights), cells)
                totals += np.bincount(np.repeat(np.arange(len(units)), members.sizes[units]), errors**2, len(units))
                counts += members.sizes[units]
        return totals / counts


class EstimatorContestant:
    """A density estimator in the style of scikit-learn. Only copies of it are fitted."""

    def __init__(self, estimator: Any, rows: Array, score: str, rng: np.random.Generator) -> None:
        if score == "squared_error":
            raise UndefinedScoreError("a density estimator predicts no value. Use score='predictive'.")
        self._estimator, self._rows, self._rng = estimator, rows, rng
        self.doubts = [TRANSFORMED] if len(getattr(estimator, "steps", ())) > 1 else []

    def score(self, fold: Fold) -> Array:
        estimator = self._unfitted()
        estimator.fit(np.delete(self._rows, fold.left_out, axis=0))
        scores = np.asarray(estimator.score_samples(self._rows[fold.test]), dtype=float).ravel()
        if len(scores) != len(fold.test) or not np.all(scores < np.inf):
            raise BayeselError("score_samples must give one log density for each row, never NaN or +inf.")
        return scores

    def _unfitted(self) -> Any:
        if not hasattr(self._estimator, "__sklearn_clone__"):
            return copy.deepcopy(self._estimator)
        clone = self._estimator.__sklearn_clone__()
        unseeded = [key for key, x in clone.get_params().items() if key.endswith("random_state") and x is None]
        return clone.set_params(**{key: int(self._rng.integers(2**31)) for key in unseeded})


def is_density_estimator(model: Any) -> bool:
    return all(callable(getattr(model, method, None)) for method in ("fit", "score_samples"))
