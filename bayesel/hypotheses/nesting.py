"""Whether the null is an ordinary point of the full model, as the χ² approximation needs.

The full model's parameters are moved until it gives the same log densities as the fitted null.
If none do, the models are not nested. If some do, the densities must change linearly around
them in every direction: at a boundary they stop changing, and with an unidentified parameter
they never start.
"""

import math
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from scipy.optimize import least_squares

from bayesel.criteria.fit import Fit
from bayesel.errors import UndefinedScoreError, quoted
from bayesel.hypotheses.pair import Pair
from bayesel.model.identification import is_mixture
from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.differences import Batched, slopes
from bayesel.numerics.optimisation import Shape, maximise

SPARE_COMPARISONS = 20
MATCHED = 0.01  # the distance between two distributions, in standard errors
PROBE = 0.03  # likewise
MAX_STEPS = 100
FAR = 1e6


class Kind(Enum):
    REGULAR = auto()
    IRREGULAR = auto()
    NOT_NESTED = auto()
    UNCHECKED = auto()


@dataclass(frozen=True, eq=False)
class Nesting:
    kind: Kind
    point: Array | None = None  # at which the full model equals the null
    cause: str = ""


def find_nesting(pair: Pair, rng: np.random.Generator) -> Nesting:
    found = Nesting(Kind.UNCHECKED)
    if (mismatch := _on_recorded_data(pair)) is not None:
        found = _examined(pair, mismatch, [pair.full.interior])
    # The recorded data can mislead, as when a parameter fits one observation exactly.
    if found.kind is not Kind.REGULAR:
        with suppress(UndefinedScoreError):
            mismatch, start = _on_simulated_data(pair, rng)
            found = _examined(pair, mismatch, [x for x in (found.point, start, pair.full.interior) if x is not None])
    if found.kind in (Kind.IRREGULAR, Kind.NOT_NESTED):
        return found
    if pair.null.surface is not None and pair.null.surface.on_edge:
        return Nesting(Kind.IRREGULAR, found.point, "the null lies on the edge of the prior's support")
    for name, fit in {"null": pair.null, "full": pair.full}.items():
        if fit.optimum.shape not in (Shape.REGULAR, Shape.KINK):
            cause = f"the {name} model's maximum lies on the edge of its support, or is not unique"
            return Nesting(Kind.IRREGULAR, found.point, cause)
    return found


def _on_recorded_data(pair: Pair) -> Batched | None:
    """The full model's log density less the fitted null's, for each observation, if there are enough."""
    null, full = pair.null.subject, pair.full.subject
    units = pair.alignment.units
    if not units and null.n_units == full.n_units:  # Potentials, whose data are taken on trust
        units = dict.fromkeys(("null", "full"), np.arange(full.n_units))
    if len(units) < 2 or units["full"].max() < pair.full.dim + SPARE_COMPARISONS // 2:
        return None
    target = _summed(null.pointwise(pair.null.point[None]), units["null"])
    return lambda points: _summed(full.pointwise(points), units["full"]) - target


def _summed(values: Array, units: Indices) -> Array:
    return np.array([np.bincount(units, row) for row in values])


def _on_simulated_data(pair: Pair, rng: np.random.Generator) -> tuple[Batched, Array]:
    """The same for whole data sets drawn from the null, and the full model's fit to one of them."""
    (null, full), count = pair.responses, 2 * pair.full.dim + SPARE_COMPARISONS
    at_null = np.tile(pair.null.point, (count, 1))
    data = null.simulate(at_null, rng)
    target, objectives = null.likelihood.objectives().values(at_null, data), full.likelihood.objectives()
    data = data[:, pair.order]

    def mismatch(points: Array) -> Array:
        values = [objectives.values(np.tile(point, (count, 1)), data) for point in points]
        return (np.array(values) - target) / math.sqrt(count)

    return mismatch, maximise(objectives.on(data[0]), pair.full.interior, pair.full.scale, rng).point


def _examined(pair: Pair, mismatch: Batched, starts: list[Array]) -> Nesting:
    full = pair.full
    matches = [pair.null.point] if pair.equations else (_matched(mismatch, start, full.basis) for start in starts)
    point = next((x for x in matches if np.linalg.norm(mismatch(x[None])) < MATCHED), None)
    if point is None:
        # A mixture nears a smaller one too slowly, and by too many routes, for the search to be sure.
        mixture = is_mixture(full.subject)
        cause = "a mixture is singular wherever it has fewer components"
        return Nesting(Kind.IRREGULAR, None, cause) if mixture else Nesting(Kind.NOT_NESTED)
    if names := _irregular_parameters(full, mismatch, point):
        return Nesting(Kind.IRREGULAR, point, f"under the null {quoted(names)} is on a boundary or unidentified")
    return Nesting(Kind.REGULAR, point)


def _matched(mismatch: Batched, start: Array, basis: Array) -> Array:
    def residuals(steps: Array) -> Array:
        return np.clip(np.nan_to_num(mismatch((start + basis @ steps)[None])[0], nan=FAR), -FAR, FAR)

    def jacobian(steps: Array) -> Array:
        return np.nan_to_num(slopes(mismatch, start + basis @ steps, basis).T, posinf=0, neginf=0)

    with np.errstate(all="ignore"):
        result = least_squares(residuals, np.zeros(len(start)), jacobian, gtol=1e-12, max_nfev=MAX_STEPS)
    return start + basis @ result.x


def _irregular_parameters(full: Fit, mismatch: Batched, point: Array) -> list[str]:
    """Those along which a small step does not change the densities as their slope predicts."""
    changes = slopes(mismatch, point, full.basis)
    if not np.isfinite(changes).all():
        return list(full.subject.space.slices)
    directions, sizes, _ = np.linalg.svd(changes, full_matrices=False)
    steps = PROBE * directions.T / np.maximum(sizes, 1e-12)[:, None]
    steps = np.vstack([steps, -steps])
    probes = point + steps @ full.basis.T
    with np.errstate(all="ignore"):
        actual = mismatch(probes) - mismatch(point[None])
        errors, reach = (np.linalg.norm(x, axis=1) for x in (actual - steps @ changes, actual))
    linear = (errors < PROBE / 2) & (reach > PROBE / 2) & np.isfinite(full.subject.density.log_prior(probes))
    moves = np.abs(probes - point)[~linear] / full.scale
    return full.subject.space.coordinates.owners(np.any(moves > 0.5 * moves.max(axis=1, keepdims=True), axis=0))
