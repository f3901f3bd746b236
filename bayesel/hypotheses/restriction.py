"""A null hypothesis about a model's parameters, and the maximum of the likelihood under it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bayesel.criteria.fit import Fit
from bayesel.criteria.search import Starts, best_of
from bayesel.errors import BayeselError
from bayesel.model.quantities import Quantities, variable_of
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array
from bayesel.numerics.modes import distinct_peaks, find_optima, objective_of
from bayesel.numerics.optimisation import Objective, Shape, maximise
from bayesel.numerics.surface import Surface, UnreachableError
from bayesel.numerics.target import Delegate, Target


@dataclass(frozen=True, eq=False)
class LinearRestriction:
    """The hypothesis ``R @ x = q``, with x the variable `var_name`, or several in turn, ravelled."""

    var_name: str | Sequence[str]
    R: ArrayLike
    q: ArrayLike = 0.0


class Equations:
    """A hypothesis as ``matrix @ quantities = targets``; calling it gives the difference at each point."""

    def __init__(self, subject: Subject, null: Any) -> None:
        if isinstance(null, LinearRestriction):
            self._read_matrix(subject, null)
        elif isinstance(null, Mapping) and null and all(isinstance(label, str) for label in null):
            self._read_labels(subject, null)
        else:
            raise BayeselError(
                "null must map labels to values, as in {'beta[2]': 0}, or be a LinearRestriction. "
                "To test one model against another, use likelihood_ratio_test."
            )

    def __call__(self, points: Array) -> Array:
        return self._quantities(points) @ self._matrix.T - self.targets

    def _read_matrix(self, subject: Subject, null: LinearRestriction) -> None:
        names = [null.var_name] if isinstance(null.var_name, str) else list(null.var_name)
        self._quantities = Quantities(subject, names)
        self._matrix = np.atleast_2d(_numbers("R", null.R))
        if self._matrix.shape[1:] != (self._quantities.size,) or not len(self._matrix):
            raise BayeselError(
                f"R has shape {self._matrix.shape}, but needs a row for each restriction and "
                f"{self._quantities.size} columns, one for each entry of {null.var_name!r}."
            )
        self.targets = _numbers("q", null.q, (len(self._matrix),))
        self.labels = [f"R[{row}]" for row in range(len(self._matrix))]

    def _read_labels(self, subject: Subject, null: Mapping[str, Any]) -> None:
        self._quantities = Quantities(subject, [variable_of(subject, label) for label in null])
        found = {label: self._quantities.positions(label) for label in null}
        positions = np.concatenate([x.ravel() for x in found.values()])
        self._matrix = (positions[:, None] == np.arange(self._quantities.size)).astype(float)
        values = [_numbers(f"the value of {label!r}", null[label], x.shape) for label, x in found.items()]
        self.targets = np.concatenate([x.ravel() for x in values])
        self.labels = [
            f"{label}{list(index) if index else ''}" for label, x in found.items() for index in np.ndindex(x.shape)
        ]


def restricted_fit(full: Fit, equations: Equations, rng: np.random.Generator) -> Fit:
    """The maximum of the likelihood among the points that meet the equations."""
    subject, surface = full.subject, _surface(full, equations)
    whole, tangent = objective_of(subject.density, with_prior=False), surface.tangent
    gradients = whole.gradients
    objective = Objective(
        lambda points: whole.values(surface.embed(points)),
        None if gradients is None or tangent is None else lambda points: gradients(surface.embed(points)) @ tangent.T,
        whole.transformed[surface.free],
    )
    optima = [maximise(objective, full.interior[surface.free], full.scale[surface.free], rng)]
    target = _FreeColumns(subject.density, surface)
    optima += find_optima(objective, target, lambda: full.posterior_draws()[:, surface.free], not full.one_peak, rng)
    optima.sort(key=lambda optimum: -optimum.value)
    embedded = [replace(optimum, point=surface.embed(optimum.point[None])[0]) for optimum in optima]
    best = optima[embedded.index(best_of(subject, embedded, Starts(full.posterior_draws, True)))]
    if best.shape is Shape.UNBOUNDED or not np.isfinite(best.value):
        raise BayeselError("under the null the data are impossible, or have no maximum likelihood. Check its values.")
    return Fit(subject, best, full.one_peak and len(distinct_peaks(optima)) <= 1, full.posterior_draws, surface)


class _FreeColumns(Delegate):
    """Prior draws as starting points on a surface."""

    def __init__(self, inner: Target, surface: Surface) -> None:
        super().__init__(inner)
        self._free = surface.free

    def draw_prior(self, count: int, rng: np.random.Generator) -> Array:
        return super().draw_prior(count, rng)[:, self._free]


def _surface(full: Fit, equations: Equations) -> Surface:
    try:
        surface = Surface(equations, full.interior, full.scale, full.transformed)
    except UnreachableError:
        raise BayeselError(
            "no parameter values meet the null: its equations contradict each other, or ask for values outside "
            "the prior's support. Check them, or widen the prior."
        ) from None
    if not surface.rank:
        raise BayeselError("the null holds for all parameter values, so there is nothing to test. Restrict another.")
    return surface


def _numbers(name: str, values: Any, shape: tuple[int, ...] | None = None) -> Array:
    try:
        array = np.asarray(values, dtype=float)
        if shape is not None:
            array = array.reshape(shape) if array.squeeze().shape == shape else np.broadcast_to(array, shape)
    except (TypeError, ValueError) as error:
        wanted = "numeric" if shape is None else f"a number or an array of shape {shape}" if shape else "one number"
        raise BayeselError(f"{name} must be {wanted}, not {values!r}.") from error
    if not np.isfinite(array).all():
        raise BayeselError(f"{name} must be finite. To test a limit, give the limiting model as the null.")
    return array
