"""What `Average` needs from each thing that it mixes."""

from collections.abc import Mapping
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
import xarray as xr

from bayesel.model.observed import Observed
from bayesel.numerics.arrays import Array

type NewData = Mapping[str, Any] | pd.DataFrame


class Law(Protocol):
    """The predictive distribution of the response at given covariates.

    Points have shape ``(..., *rows, *event)`` and results ``(..., *rows)``.
    """

    @property
    def discrete(self) -> bool: ...

    @property
    def rows(self) -> tuple[int, ...]:
        """Empty when every new observation has the same distribution."""

    @property
    def event(self) -> tuple[int, ...]:
        """The shape of one observation: empty unless the response is multivariate."""

    def logpdf(self, y: Array) -> Array: ...

    def cdf(self, y: Array) -> Array: ...

    def sf(self, y: Array) -> Array: ...

    def mean(self) -> Array:
        """Of shape ``(*rows, *event)``."""

    def sample(self, draws: int, rows: tuple[int, ...], rng: np.random.Generator) -> Array:
        """Of shape ``(draws, *rows, *event)``; `rows` is the law's own unless that is empty."""


class Predictive(Protocol):
    """A fitted model."""

    @property
    def response_name(self) -> str: ...

    @property
    def data_names(self) -> frozenset[str]:
        """The keys of new data that this model understands."""

    @property
    def observed(self) -> Observed:
        """The fitted data, for plots."""

    def law(self, data: NewData | None) -> Law:
        """The distribution at new covariates, or at the fitted ones if `data` is None."""

    def posterior(self, var_name: str, draws: int, rng: np.random.Generator) -> xr.DataArray:
        """Posterior draws of a quantity, along a leading dimension ``draw``."""


@runtime_checkable
class Forecasting(Protocol):
    """A fitted model that may be able to continue a time series."""

    def forecast(self, steps: int, draws: int, rng: np.random.Generator) -> Array:
        """Future paths, of shape ``(draws, steps)``."""
