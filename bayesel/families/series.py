"""Autoregressions of orders 0 to p, on the same observations.

A process is stationary exactly when its partial autocorrelations lie in (−1, 1), so the parameters
are their inverse tanh (Fisher's z), and the Durbin-Levinson recursion gives the coefficients.
"""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from bayesel.arguments import check_count
from bayesel.errors import BayeselError, BayeselWarning
from bayesel.families.inputs import as_column, complete_rows
from bayesel.families.priors import LOCATION_WIDTH, Priors, settle
from bayesel.model.candidate import Candidate
from bayesel.numerics.arrays import Array
from bayesel.turns import in_turn

MAX_ORDER = 50
SPARE_ROWS = 3  # beyond the coefficients: the level, the noise, and one to leave a residual
NARROWEST_WIDTH = 0.35  # of the priors on Fisher's z, which narrow with the lag but must leave room for seasons
EXACT_FIT = 1e-10
TIME_NOTE = "LOO and WAIC keep each left-out value as a lag of later ones, so they only approximate forecasting skill."


def autoregressions(
    y: ArrayLike,
    max_order: int,
    *,
    location: float | None = None,
    scale: float | None = None,
    priors: Mapping[str, Any] | None = None,
) -> dict[str, Candidate]:
    """Stationary Gaussian autoregressions, named ``"AR(0)"`` to ``"AR(max_order)"``.

    Parameters
    ----------
    y
        Equally spaced values, oldest first. Every order is conditioned on the first `max_order`.
    location, scale
        The centre and spread of the series, which place the priors. From the data by default.
    priors
        Replacements by name, as in ``{"sigma": pm.HalfNormal.dist(2)}``.
    """
    if (max_order := check_count("max_order", max_order, 0)) > MAX_ORDER:
        raise BayeselError(f"max_order can be at most {MAX_ORDER}, not {max_order}.")
    _check_time_order(y)
    series = as_column("y", y)
    response, lags, notes = _lagged(series, max_order)
    estimates = {"location": np.nanmean(series), "scale": np.nanstd(series)}
    settings, origin = settle({"location": location, "scale": scale}, lambda: estimates)
    centre, spread = settings["location"].item(), settings["scale"].item()
    doubts = _stationarity_doubts(response, lags)
    declared = Priors(priors)
    candidates = {
        f"AR({order})": Candidate(
            _model(response, lags[:, :order], centre, spread, declared),
            notes=(*notes, *origin, *doubts, *[TIME_NOTE] * (order > 0)),
            forecaster=_Continuation(series[::-1][:order], centre),
        )
        for order in range(max_order + 1)
    }
    declared.check_all_used()
    for message in doubts:
        warnings.warn(message, BayeselWarning, stacklevel=2)
    return candidates


@in_turn()
def _model(response: Array, lags: Array, centre: float, spread: float, priors: Priors) -> pm.Model:
    order = lags.shape[1]
    with pm.Model(coords={"lag": range(1, order + 1)} if order else None) as model:
        sigma = priors.declare("sigma", pm.HalfNormal.dist(spread))
        carried, persistence = 0.0, 0.0
        if order:
            widths = np.maximum(np.arange(1, order + 1) ** -0.5, NARROWEST_WIDTH)
            fisher_z = priors.declare("fisher_z", pm.Normal.dist(0.0, widths), ("lag",))
            pacf = pm.Deterministic("pacf", pt.tanh(fisher_z), dims="lag")
            phi = pm.Deterministic("phi", _coefficients(pacf, order), dims="lag")
            carried, persistence = (lags - centre) @ phi, phi.sum()
        # Unlike the mean, the prediction after a run of values at `centre` stays well determined near a unit root.
        level = priors.declare("level", pm.Normal.dist(centre, LOCATION_WIDTH * spread))
        pm.Deterministic("intercept", level - centre * persistence)
        pm.Deterministic("mean", centre + (level - centre) / (1 - persistence))
        pm.Normal("y", level + carried, sigma, observed=response)
    return model


def _coefficients(pacf: Any, order: int) -> Any:
    """Durbin-Levinson on the lag polynomial. The same steps serve graphs and arrays with a last axis of draws."""
    powers = np.arange(order + 1)
    polynomial = (powers == 0).astype(float).reshape(-1, *[1] * (pacf.ndim - 1))
    for k in range(1, order + 1):
        reversal = np.equal.outer(powers, k - powers).astype(float)
        polynomial = polynomial - pacf[k - 1] * (reversal @ polynomial)
    return -polynomial[1:]


@dataclass(frozen=True, eq=False)
class _Continuation:
    """The `Forecaster` of one order."""

    latest: Array  # newest first
    centre: float

    def __call__(self, values: Mapping[str, np.ndarray], steps: int, rng: np.random.Generator) -> Array:
        if np.isnan(self.latest).any():
            raise BayeselError(
                f"a forecast starts from the last {len(self.latest)} values of y, and some are missing. "
                "End the series before the gap, or fill it."
            )
        order, level = len(self.latest), values["level"] - self.centre
        phi = _coefficients(np.tanh(values["fisher_z"].T), order)[::-1] if order else np.empty((0, 1))
        paths = np.empty((order + steps, len(level)))
        paths[:order] = self.latest[::-1, None] - self.centre
        for step in range(steps):
            paths[order + step] = rng.normal(level + (phi * paths[step : order + step]).sum(axis=0), values["sigma"])
        return self.centre + paths[order:].T


def _check_time_order(y: ArrayLike) -> None:
    times = getattr(y, "index", None)
    if isinstance(times, pd.DatetimeIndex | pd.PeriodIndex) and not (times.is_monotonic_increasing and times.is_unique):
        raise BayeselError("The dates of y do not rise from row to row. Use y.sort_index(), with one value a date.")


def _lagged(series: Array, max_order: int) -> tuple[Array, Array, list[str]]:
    """The values that every order can predict, those before each (newest first), and a note of any gaps."""
    too_short = BayeselError(
        f"Orders up to {max_order} need at least {max_order + SPARE_ROWS} values of y that each follow {max_order} "
        f"others without a gap, and y has {np.sum(~np.isnan(series))} values in all. Lower max_order."
    )
    if len(series) <= max_order:
        raise too_short
    windows = sliding_window_view(series, max_order + 1)[:, ::-1]
    kept, notes = complete_rows("y and its lags", windows)
    if kept.sum() < max_order + SPARE_ROWS:
        raise too_short
    return windows[kept, 0], windows[kept, 1:], notes


def _stationarity_doubts(response: Array, lags: Array) -> list[str]:
    """From least squares at the highest order."""
    response, lags = response - response.mean(), lags - lags.mean(axis=0)
    phi = np.linalg.lstsq(lags, response)[0]
    if np.linalg.norm(response - lags @ phi) <= EXACT_FIT * np.linalg.norm(response):
        raise BayeselError("y is constant or follows exactly from its past, so there is no noise to model.")
    # Within about 3/n of the unit circle a root cannot be told from a trend's or a random walk's.
    largest = np.abs(np.roots([1, *-phi])).max(initial=0)
    if largest < 1 - min(3 / len(response), 0.01):
        return []
    return [
        f"y does not look stationary: its least-squares autoregression has a root of size {largest:.3f}. "
        "These models all return to a fixed mean; remove any trend or season, or take differences."
    ]
