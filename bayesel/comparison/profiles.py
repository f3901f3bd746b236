"""An average's distribution of the response, split by model, beside that of the data."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import stats

from bayesel.comparison.average import Average
from bayesel.comparison.predictive import Law, NewData
from bayesel.errors import BayeselError, naming
from bayesel.model.observed import Observed
from bayesel.numerics.arrays import Array

POINTS = 240
SIMULATED_POINTS = 80
SIMULATED_VALUES = 1_000_000
GUIDING_VALUES = 2000
FEWEST_DRAWS = 20
MOST_BINS = 50
FENCE = 8  # interquartile ranges beyond the quartiles, where outliers would squeeze the rest from view
MARGIN = 0.25
ATOM_VALUES = 100_000
SMALLEST_ATOM, MOST_ATOMS = 0.002, 10

type Groups = Mapping[str, Sequence[str]]
"""Sets of an average's models, each under a label."""


@dataclass(frozen=True, eq=False)
class Profile:
    curves: pd.DataFrame  # each group's own, at the points of the index
    weights: pd.Series
    counts: bool  # whether the points are all the whole numbers in their range
    multivariate: bool
    empirical: pd.Series | None  # the data's heights, each from its label up to the next
    beyond: int  # observations out of view
    atoms: pd.DataFrame  # of a density: each group's own probability of the values in the index
    seen_atoms: pd.Series | None  # the data's shares of those values

    @property
    def shares(self) -> pd.DataFrame:
        return self.curves * self.weights

    @property
    def total(self) -> pd.Series:
        return self.shares.sum(axis=1)


def restricted(average: Average, names: Sequence[str]) -> Average:
    weights = average.weights[list(names)]
    return replace(average, weights=weights / weights.sum())


def fitted_data(average: Average) -> list[Observed]:
    """Each model's, the heaviest first."""
    found = []
    for name in sorted(average.parts, key=lambda name: -average.weights.get(name, 0)):
        with naming(name):
            found.append(average.parts[name].observed)
    return found


def leading_law(average: Average, data: NewData | None) -> Law:
    """The law with the most rows, which the others are spread over."""
    laws = []
    for name in average.weights.index[average.weights > 0]:
        with naming(name):
            laws.append(average.parts[name].law(data))
    return max(laws, key=lambda law: len(law.rows))


def simulate(average: Average, data: NewData | None, values: float, fewest_draws: int = FEWEST_DRAWS) -> Array:
    """About so many predicted values in all, with draws along the first axis."""
    law = leading_law(average, data)
    draws = max(int(values / math.prod(law.rows + law.event)), fewest_draws)
    (drawn,) = average.sample(draws, data)["posterior_predictive"].data_vars.values()
    return drawn.to_numpy()[0]


def profile(
    average: Average, groups: Groups, kind: str, data: NewData | None, component: int, span: Sequence[float] | None
) -> Profile:
    """Exact for one distribution. Pooled over rows, or for one component of several, it is simulated."""
    law = leading_law(average, data)
    if component >= (width := math.prod(law.event)):
        raise BayeselError(f"component must be below {width}, the number of values in one observation.")

    def drawn(own: Average, values: float) -> Array:
        return simulate(own, data, values).reshape(-1, width)[:, component]

    def curve(own: Average, weight: float) -> Array:
        own_law = leading_law(own, data)
        if math.prod(shape := own_law.rows + own_law.event) == 1:
            return getattr(own, kind)(points.reshape(-1, *shape), data).to_numpy().ravel()
        draws = drawn(own, SIMULATED_VALUES * max(weight, 0.05))
        spread = ~np.isin(draws, atoms)
        return spread.mean() * _tallied(draws[spread], points, kind, law.discrete)

    def masses(own: Average) -> Array:
        return _shares(drawn(own, ATOM_VALUES), atoms) if len(atoms) else atoms

    values, censoring = _recorded(fitted_data(average)[0], component, width)
    guide = values if data is None else drawn(average, GUIDING_VALUES)
    guide = guide if np.ptp(guide) else np.append(guide, drawn(average, GUIDING_VALUES))
    low, high = _span(guide) if span is None else span
    points = np.linspace(low, high, POINTS if math.prod(law.rows + law.event) == 1 else SIMULATED_POINTS)
    if law.discrete:
        points = np.unique(np.linspace(np.ceil(low), np.floor(high), POINTS).round())
    atoms = _atoms(drawn(average, GUIDING_VALUES), low, high) if kind == "pdf" and not law.discrete else np.empty(0)
    weights = pd.Series({label: average.weights[list(names)].sum() for label, names in groups.items()})
    curves = {label: curve(restricted(average, names), weights[label]) for label, names in groups.items()}
    table = pd.DataFrame(curves, index=points).drop(atoms, errors="ignore")
    own_masses = pd.DataFrame({label: masses(restricted(average, names)) for label, names in groups.items()}, atoms)
    if span is None:
        table = _within_support(table, kind, guide)
    counts = law.discrete and high - low < POINTS
    if data is not None:
        return Profile(table, weights, counts, width > 1, None, 0, own_masses, None)
    spread = ~np.isin(values, atoms) | (censoring != 0)
    empirical = _empirical(values[spread], censoring[spread], kind, low, high, counts, law.discrete)
    empirical = None if empirical is None else spread.mean() * empirical
    beyond, seen = int(np.sum((values < low) | (values > high))), pd.Series(_shares(values, atoms), atoms)
    return Profile(table, weights, counts, width > 1, empirical, beyond, own_masses, seen)


def _atoms(draws: Array, low: float, high: float) -> Array:
    """The values in view that have a probability of their own, as zero has under a hurdle model."""
    values, counts = np.unique(draws, return_counts=True)
    return values[(counts > max(SMALLEST_ATOM * len(draws), 2)) & (low <= values) & (values <= high)][:MOST_ATOMS]


def _shares(values: Array, atoms: Array) -> Array:
    return (values[:, None] == atoms).mean(axis=0)


def _recorded(observed: Observed, component: int, width: int) -> tuple[Array, np.ndarray]:
    values, censoring = (x.reshape(-1, width)[:, component] for x in (observed.response, observed.censoring))
    return values[~np.isnan(values)], censoring[~np.isnan(values)]


def _span(values: Array) -> tuple[float, float]:
    least, lower, upper, most = np.quantile(values, [0, 0.25, 0.75, 1])
    if upper > lower:
        least, most = max(least, lower - FENCE * (upper - lower)), min(most, upper + FENCE * (upper - lower))
    margin = MARGIN * (most - least) or 1
    return least - margin, most + margin


def _within_support(curves: pd.DataFrame, kind: str, values: Array) -> pd.DataFrame:
    """Without the margins where no model has any mass."""
    idle = (curves == 0) if kind == "pdf" else (curves == 0) | (curves == 1)
    needed = curves.index[~idle.all(axis=1) | ((values.min() <= curves.index) & (curves.index <= values.max()))]
    return curves.loc[needed.min() : needed.max()] if len(needed) > 1 else curves


def _tallied(draws: Array, points: Array, kind: str, discrete: bool) -> Array:
    ordered = np.sort(draws)

    def below(y: Array) -> Array:
        return np.searchsorted(ordered, y, side="right") / len(ordered)

    if kind != "pdf":
        return below(points) if kind == "cdf" else 1 - below(points)
    half = (points[-1] - points[0]) / max(len(points) - 1, 1) / 2
    half = np.floor(half) + 0.5 if discrete else half
    return (below(points + half) - below(points - half)) / (2 * half)


def _empirical(
    values: Array, censoring: np.ndarray, kind: str, low: float, high: float, counts: bool, discrete: bool
) -> pd.Series | None:
    """A histogram or Kaplan and Meier's curve; None where censoring would bias it."""
    if np.any(censoring < 0) or (kind == "pdf" and censoring.any()):
        return None
    if kind != "pdf":
        # A censored count of y means y or more, that is, more than y − 1.
        sample = stats.CensoredData(values[censoring == 0], right=values[censoring > 0] - discrete)
        curve = getattr(stats.ecdf(sample), kind)
        return pd.Series([float(kind == "sf"), *curve.probabilities], [min(low, values.min()), *curve.quantiles])
    if not len(shown := values[(low <= values) & (values <= high)]):
        return None
    bins = int(np.clip(2 * len(shown) ** 0.4, 5, MOST_BINS))
    edges = np.histogram_bin_edges(shown, bins, None if np.ptp(shown) else (low, high))
    if discrete:
        step = 1 if counts else np.ceil((np.ptp(shown) + 1) / bins)
        edges = np.arange(shown.min() - 0.5, shown.max() + step, step)
    heights = np.histogram(shown, edges)[0] / np.diff(edges) / len(values)
    return pd.Series([*heights, 0.0], edges)
