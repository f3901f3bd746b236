"""The search for a global maximum, from starts that suit the function."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.optimisation import SAME_PEAK, SAME_VALUE, Objective, Optimum, Shape, maximise
from bayesel.numerics.proposals.warp import spread, trimmed
from bayesel.numerics.rounding import MARGIN, with_noise
from bayesel.numerics.target import Target

VALUES_SUFFICE_UP_TO = 12  # dimensions, within which a Hessian from values beats compiling a gradient
MANY_DIMENSIONS = 60
SCREENED_DRAWS = 200
SURVEYED_WIDTHS, SURVEYED_POINTS = 500, 60  # how far a ray goes, in prior widths, and its points
MOST_SURVEYS, MOST_HILLS = 4, 3
EXTREME_LOG = 100
WIDEST_EXPONENT = 20


def objective_of(target: Target, with_prior: bool) -> Objective:
    """The joint density, or the likelihood over the prior's support."""

    def combined(log_prior: Array, log_likelihood: Array) -> Array:
        return log_prior + log_likelihood if with_prior else np.where(log_prior > -np.inf, log_likelihood, -np.inf)

    def gradients(points: Array) -> Array:
        result = target.gradients(points)
        slopes = result.prior + result.likelihood if with_prior else result.likelihood
        return np.where(np.isfinite(combined(result.log_prior, result.log_likelihood))[:, None], slopes, np.nan)

    transformed = target.coordinates.transformed
    with_gradients = len(transformed) > VALUES_SUFFICE_UP_TO and target.differentiable
    return Objective(
        lambda points: combined(*target.log_densities(points)), gradients if with_gradients else None, transformed
    )


def find_optima(
    objective: Objective,
    target: Target,
    posterior_draws: Callable[[], Array],
    draws_at_hand: bool,
    rng: np.random.Generator,
) -> list[Optimum]:
    """Local maxima, highest first.

    Climbs from the prior settle the matter if they all reach one peak. Otherwise, or if they cost
    nothing, posterior draws give starts near every mode that matters. Neither reaches a peak far out
    in the prior's tail, so the ground around the best is surveyed too.
    """
    dim = len(objective.transformed)
    if not dim:
        return [maximise(objective, np.empty(0), np.empty(0), rng)]
    count = 2 if dim > MANY_DIMENSIONS else 4 if draws_at_hand else 6
    optima = climb_from(objective, prior := target.draw_prior(SCREENED_DRAWS, rng), count, rng, scattered=False)
    if draws_at_hand or len(optima) < count or not agree(optima):
        count = 3 if dim > MANY_DIMENSIONS else 10
        optima += climb_from(_knowing(objective, optima), posterior_draws(), count, rng, scattered=True)
    surveyed, scale = -np.inf, spread(trimmed(prior, 0.1))
    for _ in range(MOST_SURVEYS if optima and dim <= MANY_DIMENSIONS else 0):
        best = max(optima, key=lambda optimum: optimum.value)
        if best.shape is not Shape.REGULAR or best.value < surveyed + SAME_VALUE:
            break
        surveyed = best.value
        for start in _other_hills(objective, best, scale):
            optima.append(maximise(_knowing(objective, optima), start, axis_widths(objective, start), rng))
    return sorted(optima, key=lambda optimum: -optimum.value)


def _other_hills(objective: Objective, peak: Optimum, scale: Array) -> Array:
    """The highest points at which the function has risen again, going out from `peak` along unbounded columns."""
    if objective.transformed.all():
        return np.empty((0, len(scale)))
    nearest = np.minimum(np.linalg.norm(peak.basis, axis=1), scale)
    distances = np.geomspace(nearest, SURVEYED_WIDTHS * scale, SURVEYED_POINTS)
    steps = (np.eye(len(scale))[:, None] * distances)[~objective.transformed]
    rays = peak.point + np.concatenate([steps, -steps])
    values = objective.values(rays.reshape(-1, len(scale))).reshape(rays.shape[:2])
    lowest = np.minimum.accumulate(np.where(np.isfinite(values), values, np.inf), axis=1)
    risen = values > lowest + 0.1 + 1e-6 * np.abs(lowest)
    risen[:, :-1] &= values[:, :-1] >= values[:, 1:]
    return rays[risen][np.argsort(-values[risen])[:MOST_HILLS]]


def axis_widths(objective: Objective, point: Array) -> Array:
    """For each column, roughly the longest step from a point near a peak that loses less than one unit."""
    lengths = 10.0 ** np.arange(-WIDEST_EXPONENT, WIDEST_EXPONENT + 1)
    floor, widths = objective.values(point[None])[0] - 1, []
    for axis in np.eye(len(point)):
        gentle = np.logical_and.accumulate(objective.values(point + lengths[:, None] * axis) > floor)
        widths.append(lengths[gentle].max(initial=lengths[0]))
    return np.where(objective.transformed, np.minimum(widths, 1), widths)


def distinct_peaks(optima: list[Optimum]) -> list[Optimum]:
    peaks: list[Optimum] = []
    for optimum in optima:
        if optimum.shape is Shape.REGULAR and all(peak.distance(optimum.point) > SAME_PEAK for peak in peaks):
            peaks.append(optimum)
    return peaks


def agree(optima: list[Optimum]) -> bool:
    return all(optimum.shape is Shape.REGULAR for optimum in optima) and len(distinct_peaks(optima)) == 1


def climb_from(
    objective: Objective, points: Array, count: int, rng: np.random.Generator, scattered: bool
) -> list[Optimum]:
    points = points[np.isfinite(points).all(axis=1)]
    points = points[rng.permutation(len(points))[: 5 * SCREENED_DRAWS]]
    values = objective.values(points)
    usable = np.isfinite(values) & (np.abs(points[:, objective.transformed]) < EXTREME_LOG).all(axis=1)
    if usable.sum() < 2:
        return []
    points = points[usable][np.argsort(-values[usable])]
    scale = spread(trimmed(points, 0.1))
    scale = np.where(objective.transformed, np.minimum(scale, 1), scale)
    if scattered:
        starts = far_apart(points[: max(9 * len(points) // 10, 1)] / scale, count)
    else:
        starts = np.unique(np.geomspace(1, len(points) / 2, count).astype(int) - 1 + np.arange(count)) % len(points)
    optima: list[Optimum] = []
    for start in starts:
        optima.append(maximise(_knowing(objective, optima), points[start], scale, rng))
    return optima


def _knowing(objective: Objective, optima: list[Optimum]) -> Objective:
    """The smooth peaks, and the highest maximum of any other shape once two climbs have agreed on it."""
    found = sorted(dict.fromkeys([*objective.known, *optima]), key=lambda optimum: -optimum.value)
    agreed = len(found) > 1 and found[0].value - found[1].value < SAME_VALUE
    confirmed = [x for x in found[:2] if agreed and x.shape not in (Shape.REGULAR, Shape.UNBOUNDED)]
    return replace(objective, known=(*distinct_peaks(found), *confirmed))


def far_apart(points: Array, count: int) -> np.ndarray:
    """The first point, then each time the one furthest from all chosen so far."""
    chosen, distances = [0], np.full(len(points), np.inf)
    while len(chosen) < count:
        distances = np.minimum(distances, ((points - points[chosen[-1]]) ** 2).sum(axis=1))
        chosen.append(int(np.argmax(distances)))
    return np.unique(chosen)


def escape_direction(objective: Objective, optimum: Optimum, origin: Array) -> Array | None:
    """At a flat optimum: a direction in which the function never falls, though it does the other way."""
    point, flat = optimum.point, np.linalg.qr(optimum.basis).Q
    reach = max(np.abs(point).max(), 1)
    rays = np.vstack([point, point - origin])
    rays = np.vstack([rays @ flat @ flat.T, rays, reach * flat.T, -reach * flat.T])
    # Escapes within the transformed columns come first: they end on the edge of the prior's support.
    edges = rays * objective.transformed
    short = np.where(np.abs(edges) > 0.01 * reach, edges / 4, 0)  # which stop before floating point gives out
    for ray in np.vstack([edges, rays, short]):
        values, noise = with_noise(objective.values, point + np.outer([0, 0.3, 1, -1, -2], ray))
        _, ahead, further, *behind = values - optimum.value + MARGIN * (noise + noise[0])
        if min(ahead, further) > -1e-5 and min(behind) < -1e-4:
            return ray
    return None
