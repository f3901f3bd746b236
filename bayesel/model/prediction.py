"""The posterior predictive distribution of a PyMC model."""

import math
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
import xarray as xr
from pymc import logccdf, logcdf, logp
from pymc.distributions.moments.means import mean as mean_of
from pymc.exceptions import UndefinedMomentException
from pymc.logprob.transforms import Transform

from bayesel.errors import BayeselError, quoted
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import simplify
from bayesel.model.bambi.template import FormulaTemplate
from bayesel.model.covariates import ResponseTemplate
from bayesel.model.distributions import family
from bayesel.model.layout import with_gaps
from bayesel.model.likelihood import Measure
from bayesel.model.observed import Observed
from bayesel.model.posterior import Posterior
from bayesel.model.simulation import simulator
from bayesel.numerics.arrays import Array
from bayesel.numerics.quadrature import Panels, summed_cdf
from bayesel.numerics.weights import log_sum_exp

GUIDING_DRAWS = 2000
POINTS_AT_ONCE = 4096

type Template = ResponseTemplate | FormulaTemplate


class ModelPredictive:
    """One model's part in an `Average`."""

    def __init__(self, posterior: Posterior, var_name: str | None, new_groups: bool = False) -> None:
        self._posterior, self._var_name, self._new_groups = posterior, var_name, new_groups
        self._translation = translation = posterior.subject.candidate.translation
        self.data_names = frozenset(translation.covariates if translation else posterior.subject.graph.containers)

    @property
    def response_name(self) -> str:
        if self._translation and self._translation.logarithm:
            return self._translation.logarithm.column
        name = self._template.name
        return name.removesuffix("_observed") if name in self._posterior.subject.gaps else name

    @property
    def observed(self) -> Observed:
        subject = self._posterior.subject
        (term,) = (term for term in subject.terms if term.name == self._template.name)
        assert term.cells is not None
        response, measures = with_gaps(subject, term), term.cells.measures
        censoring = np.zeros(response.shape, int)
        censoring[~np.isnan(response)] = 1 * (measures == Measure.RIGHT_CENSORED) - (measures == Measure.LEFT_CENSORED)
        formula = self._translation
        misnamed = bool(subject.candidate.response_transform) and not (formula and formula.logarithm)
        return Observed(response, censoring, self._template.covariates, misnamed, formula.success if formula else None)

    def law(self, data: Mapping[str, Any] | pd.DataFrame | None) -> "ModelLaw":
        return self._fitted_law if data is None else ModelLaw(self._posterior, self._template, data)

    def posterior(self, var_name: str, draws: int, rng: np.random.Generator) -> xr.DataArray:
        quantity = self._posterior.quantity(var_name)
        return quantity.isel(draw=_choose(quantity.sizes["draw"], draws, rng))

    def forecast(self, steps: int, draws: int, rng: np.random.Generator) -> Array:
        if (forecaster := self._posterior.subject.candidate.forecaster) is None:
            raise BayeselError(
                "it does not say how to continue a series. Use families.autoregressions, or Candidate(forecaster=...)."
            )
        chosen = _choose(len(self._posterior.points), draws, rng)
        return forecaster({name: x[chosen] for name, x in self._posterior.values.items()}, steps, rng)

    @cached_property
    def _fitted_law(self) -> "ModelLaw":
        return ModelLaw(self._posterior, self._template, None)

    @cached_property
    def _template(self) -> Template:
        terms = [term for term in self._posterior.subject.terms if term.distribution is not None]
        if not terms:
            raise BayeselError(
                "it has no observed variable to predict; a Potential gives no density for new values. "
                "State the likelihood as a distribution, for instance a pm.CustomDist."
            )
        chosen = [term for term in terms if self._var_name in (None, term.name, term.name.removesuffix("_observed"))]
        if len(chosen) != 1:
            raise BayeselError(
                f"it observes {quoted(term.name for term in terms)}. Choose one with average(var_name=...)."
            )
        (term,) = chosen
        if term.joint and family(term.distribution) not in ("multinomial", "dirichlet_multinomial"):
            raise BayeselError(
                f"{term.name!r} is one joint observation, such as a time series or a Gaussian process, so new "
                "values depend on the old ones. Predict with the model's own conditional, from Comparison.idata."
            )
        if self._translation:
            return FormulaTemplate(self._posterior, term.name, self._new_groups)
        return ResponseTemplate(self._posterior, term.name)


class ModelLaw:
    """The likelihood of a new observation, averaged over posterior draws, on the common scale."""

    def __init__(self, posterior: Posterior, template: Template, data: Mapping[str, Any] | pd.DataFrame | None) -> None:
        self._response = response = template.at(data)
        self._space, self._points, self._name = response.space, response.points, template.name
        self._distribution, self.rows, self.event = response.distribution, response.rows, response.event
        self.discrete = not response.distribution.dtype.startswith("float")
        transform = posterior.subject.candidate.response_transform
        self._scale = _Scale(transform, posterior.subject.graph.responses[template.name]) if transform else None
        self._programs: dict[Callable, Program] = {}

    def logpdf(self, y: Array) -> Array:
        own, log_slope = self._scale.inward(y) if self._scale else (y, np.zeros(y.shape))
        possible = np.isfinite(own) & (own == np.floor(own) if self.discrete else True)
        event_axes = tuple(range(-len(self.event), 0))
        log_density = self._averaged(logp, np.where(possible, own, 0))
        log_density += 0 if self.discrete else np.where(possible, log_slope, 0).sum(axis=event_axes)
        return np.where(possible.all(axis=event_axes), log_density, -np.inf)

    def cdf(self, y: Array) -> Array:
        return self._tail(y, upper=False)

    def sf(self, y: Array) -> Array:
        return self._tail(y, upper=True)

    def mean(self) -> Array:
        try:
            graph = mean_of(self._distribution) if self._scale is None else None
        except NotImplementedError:
            graph = None
        except UndefinedMomentException as error:
            raise BayeselError(f"the distribution of {self._name!r} has no mean. Use quantile(0.5).") from error
        if graph is not None:
            chunks = self._space.program([graph]).chunks(*self._space.split(self._points))
            total = sum(chunk.sum(axis=0) for (chunk,) in chunks)
            return np.reshape(total / len(self._points), self.rows + self.event)
        if self.discrete or self.event:
            return self.sample(25 * len(self._points), self.rows, np.random.default_rng(0)).mean(axis=0)
        return self._panels.mean

    def sample(self, draws: int, rows: tuple[int, ...], rng: np.random.Generator) -> Array:
        # Without covariates, the rows of one draw still share its parameters.
        chosen = np.repeat(_choose(len(self._points), draws, rng), 1 if self.rows else math.prod(rows))
        (values,) = self._simulator(self._space.constrain(self._points[chosen]), len(chosen), rng)
        values = values.reshape(draws, *rows, *self.event).astype(float)
        return self._scale.outward(values) if self._scale else values

    def _tail(self, y: Array, upper: bool) -> Array:
        if self.event:
            raise BayeselError(f"{self._name!r} is multivariate, so it has no CDF or quantiles. Use sample().")
        own, own_upper = (self._scale.inward(y)[0], upper == self._scale.rising) if self._scale else (y, upper)
        points = np.where(np.isfinite(own), np.floor(own) if self.discrete else own, 0)
        try:
            share = np.exp(self._averaged(logccdf if own_upper else logcdf, points))
        except (NotImplementedError, TypeError):  # PyMC has no CDF for this distribution, or one for scalars only
            flat = y.reshape(-1, *self.rows)
            below = summed_cdf(self._density, self._guide, flat) if self.discrete else self._panels.cdf(flat)
            share = (1 - below if upper else below).reshape(y.shape)
        return np.where(np.isfinite(own), np.minimum(share, 1), (own > 0) != own_upper)

    def _averaged(self, function: Callable, y: Array) -> Array:
        """The log of the posterior mean of a log density or log probability."""
        if function not in self._programs:
            shape = (*self.rows, *self.event) if self.rows else (None, *self.event)
            value = pt.tensor(dtype=self._distribution.dtype, shape=shape)
            graph = self._response.apply(function, value)
            self._programs[function] = self._space.program([graph], [value])
        flat = y.reshape(-1, *self.rows, *self.event).astype(self._distribution.dtype)
        groups = flat if self.rows else np.array_split(flat, len(flat) // POINTS_AT_ONCE + 1)
        arguments, totals = self._space.split(self._points), []
        for group in groups:
            chunks = self._programs[function].chunks(*arguments, group)
            totals.append(np.logaddexp.reduce([log_sum_exp(np.fmax(chunk, -np.inf)) for (chunk,) in chunks]).ravel())
        return np.concatenate(totals or [[]]).reshape(y.shape[: y.ndim - len(self.event)]) - np.log(len(arguments[0]))

    def _density(self, y: Array) -> Array:
        return np.exp(self.logpdf(y))

    @cached_property
    def _simulator(self) -> Callable:
        draw = simulator([self._distribution], self._space.parameters)

        def checked(*arguments: Any) -> list[np.ndarray]:
            try:
                return draw(*arguments)
            except BayeselError as error:
                raise BayeselError(f"{self._name!r} cannot be drawn from; does it lack `random`? ({error})") from error

        return checked

    @cached_property
    def _guide(self) -> Array:
        return self.sample(GUIDING_DRAWS, self.rows, np.random.default_rng(0))

    @cached_property
    def _panels(self) -> Panels:
        return Panels(self._density, self._guide)


class _Scale:
    """Between the common response and the transformed one that a model observes."""

    def __init__(self, transform: Transform, observed: np.ndarray) -> None:
        value = pt.scalar()
        own = transform.forward(value)
        self._inward = Program([value], simplify([own, -transform.log_jac_det(own)]))
        self._outward = Program([value], simplify([transform.backward(value)]))
        self._inside, above = self.outward(observed.mean() + np.array([0, 1e-3]))
        self.rising = bool(above > self._inside)

    def inward(self, y: Array) -> tuple[Array, Array]:
        """The transformed values, infinite beyond the transform's domain, and the log slope."""
        own, log_slope = (x.reshape(y.shape) for x in self._inward(y.ravel()))
        return np.where(np.isnan(own), np.where((y > self._inside) == self.rising, np.inf, -np.inf), own), log_slope

    def outward(self, own: Array) -> Array:
        return self._outward(own.ravel())[0].reshape(own.shape)


def _choose(available: int, wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Each posterior draw is used once before any is used twice."""
    return rng.permutation(np.resize(rng.permutation(available), wanted))
