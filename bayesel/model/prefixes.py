"""A model given only its first n observations."""

from functools import cached_property

import numpy as np

from bayesel.errors import UndefinedScoreError, quoted
from bayesel.model.density import Density
from bayesel.model.subject import Subject
from bayesel.model.variation import VariedLikelihood, masked_likelihood
from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.target import Delegate, Gradients, Target

MOST_VISITED = 300  # observations; beyond that it pays to look for their sufficient statistics
MOST_MASKED = 5000  # likewise for a gradient, which visits the masked observations too


class Prefixes:
    """Several observed variables grow together, each in proportion to its size."""

    def __init__(self, subject: Subject, rng: np.random.Generator | None = None) -> None:
        """With `rng`, the observations come in a random order."""
        _require_separable(subject)
        self.subject = subject
        # One order serves all variables of one size, which keeps the cells of a row together.
        ranks = {t.size: np.arange(t.size) if rng is None else rng.permutation(t.size) for t in subject.terms}
        shares = np.concatenate([ranks[term.size] / term.size for term in subject.terms])
        self._order = np.argsort(shares, kind="stable")

    def left_out(self, count: int) -> Mask:
        mask = np.ones(self.subject.n_units, bool)
        mask[self._order[:count]] = False
        return mask

    def target(self, count: int) -> Target:
        return self.subject.density if count == self.subject.n_units else _Prefix(self, self.left_out(count))

    @cached_property
    def masked(self) -> VariedLikelihood:
        return masked_likelihood(self.subject)

    @cached_property
    def prior(self) -> Density:
        return self.subject.density_without(self.left_out(0))


class _Prefix(Delegate):
    def __init__(self, prefixes: Prefixes, left_out: Mask) -> None:
        super().__init__(prefixes.subject.density)
        self._prefixes, self._subject, self._left_out = prefixes, prefixes.subject, left_out
        self._kept: Indices = np.flatnonzero(~left_out)

    @property
    def differentiable(self) -> bool:
        return self._prefixes.prior.differentiable and self._prefixes.masked.differentiable

    def log_densities(self, points: Array) -> tuple[Array, Array]:
        log_prior, log_likelihood = self._subject.density.log_prior(points), np.full(len(points), -np.inf)
        if (possible := log_prior > -np.inf).any():
            if len(self._kept) > MOST_VISITED:
                log_likelihood[possible] = self._own.log_likelihood(points[possible])
            else:
                log_likelihood[possible] = self._subject.summed(points[possible], self._kept)
        return log_prior, log_likelihood

    def gradients(self, points: Array) -> Gradients:
        if len(self._left_out) > MOST_MASKED:
            return self._own.gradients(points)
        masks = np.broadcast_to(self._left_out, (len(points), len(self._left_out)))
        value, slopes = self._prefixes.masked.value_and_gradient(points, masks)
        value = np.where(np.isfinite(value), value, -np.inf)
        return self._prefixes.prior.gradients(points)._replace(log_likelihood=value, likelihood=slopes)

    def pointwise(self, points: Array) -> Array:
        return self._subject.pointwise(points, self._kept)

    @cached_property
    def _own(self) -> Density:
        return self._subject.density_without(self._left_out)


def _require_separable(subject: Subject) -> None:
    if joint := [term.name for term in subject.terms if term.joint]:
        raise UndefinedScoreError(
            f"the likelihood of {quoted(joint)} is one joint term, which cannot be cut short. Write it as one term "
            "for each observation given the earlier ones, or build the model at each size and call `evidence`."
        )
    if latent := [gaps.parameter.name for gaps in subject.gaps.values() if gaps.joint and gaps.latent]:
        raise UndefinedScoreError(
            f"each row's likelihood includes its imputed cells, {quoted(latent)}, so no row can be left out. "
            "Drop the incomplete rows."
        )
    if subject.n_units < 2:
        raise UndefinedScoreError(
            "the likelihood has under two separate observations, so n cannot grow. Observe each trial separately."
        )
