"""Local maximisation by Newton's method, with every stencil and line search as one batch.

Derivatives are taken in a basis that is rescaled at each step to make the curvature one, so
their accuracy does not depend on the parameters' units.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto

import numpy as np

from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.rounding import Ascent

MAX_ITERATIONS, MAX_STALLS = 200, 6
MAX_GROWTH = 30  # of a basis vector in one iteration
LONGEST_LOG_STEP, LONGEST_LOG_BASIS = 3.0, 20.0  # in transformed columns, whose far ends are plateaus
LONGEST_LOG_STENCIL = 0.1
STEP_LENGTHS = 2.0 ** np.array([3, 2, 1, 0, -1, -2, -3, -5, -7, -10, -14, -20])
RESOLUTION = 1e-12  # relative to a coordinate's value
FLAT_CURVATURE = 0.1
SAME_PEAK, SAME_VALUE = 0.5, 1e-3  # in standard deviations, and in log density
EVOLUTION_STEPS = 1500


class Shape(Enum):
    """What a function looks like where the search ended."""

    REGULAR = auto()  # a smooth peak
    FLAT = auto()  # no curvature in some direction
    KINK = auto()
    WALL = auto()  # next to points where it is −inf
    UNBOUNDED = auto()


CORNERS = Shape.KINK, Shape.WALL


@dataclass(frozen=True, eq=False)
class Objective:
    values: Callable[[Array], Array]
    gradients: Callable[[Array], Array] | None
    transformed: Mask
    ascent: Ascent | None = None  # makes a search allow for rounding noise, at several times the cost
    known: tuple["Optimum", ...] = ()  # maxima already found, at which a search may stop

    def assured(self, points: Array) -> Array:
        return self.values(points) if self.ascent is None else self.ascent.assured(points)

    def noise(self, point: Array) -> float:
        return 0.0 if self.ascent is None else self.ascent.noise(point)


@dataclass(frozen=True, eq=False)
class Optimum:
    point: Array
    value: float
    shape: Shape
    basis: Array  # if regular, basis @ basis.T is the inverse of minus the Hessian; if flat, the flat directions

    @property
    def log_volume(self) -> float:
        """The log integral of the Gaussian that matches a regular peak."""
        return self.value + len(self.point) / 2 * np.log(2 * np.pi) + float(np.linalg.slogdet(self.basis)[1])

    def distance(self, point: Array) -> float:
        """From a regular peak, in standard deviations."""
        return float(np.linalg.norm(np.linalg.solve(self.basis, point - self.point)))


def maximise(objective: Objective, start: Array, scale: Array, rng: np.random.Generator) -> Optimum:
    """Climb from `start`; `scale` is a rough size of step for each column."""
    ascent = Ascent(objective.values)
    with np.errstate(all="ignore"):
        hasty = _climb_past_corners(objective, start, scale, rng, lambda x: ascent.is_noisy(x.point))
        if hasty.shape is Shape.REGULAR or hasty in objective.known or not ascent.is_noisy(hasty.point):
            return hasty
        start = ascent.quiet_start(start, objective.transformed)
        careful = replace(objective, ascent=ascent, known=())
        best = _climb_past_corners(careful, start, scale, rng, lambda _: ascent.was_cut_short())
        if best.shape is not Shape.REGULAR and ascent.was_cut_short():
            return replace(best, shape=Shape.UNBOUNDED)
        if hasty.shape is Shape.UNBOUNDED and not ascent.explains(hasty.point, best.point):
            return hasty
        return replace(best, value=float(objective.values(best.point[None])[0]))


def _climb_past_corners(
    objective: Objective, start: Array, scale: Array, rng: np.random.Generator, hopeless: Callable[[Optimum], bool]
) -> Optimum:
    """Newton's method stalls at any corner, whether or not it is the top."""
    optimum = climb(objective, start, np.diag(scale))
    if optimum.shape not in CORNERS or optimum in objective.known or hopeless(optimum):
        return optimum
    evolved = _evolve(objective, optimum, scale, rng)
    return evolved if evolved.shape is Shape.UNBOUNDED else climb(objective, evolved.point, np.diag(scale))


def climb(objective: Objective, start: Array, basis: Array) -> Optimum:
    """Newton's method alone; the columns of `basis` are rough sizes of step."""
    point, value, stalls = start, float(objective.assured(start[None])[0]), 0.0
    if not len(start):
        return Optimum(point, value, Shape.REGULAR, basis)
    for _ in range(MAX_ITERATIONS):
        noise = objective.noise(point)
        width = _stencil_width(value, noise)
        if (found := _derivatives(objective, point, basis, width)) is None:
            basis, stalls = basis / 10, stalls + 0.5
            if stalls >= MAX_STALLS:
                return Optimum(point, value, Shape.WALL, basis)
            continue
        slope, curvature = found
        curvatures, rotation = np.linalg.eigh(curvature)
        basis = basis @ rotation
        longest = np.abs(basis[objective.transformed]).max(axis=0, initial=1e-300)
        room = min(LONGEST_LOG_BASIS, LONGEST_LOG_STENCIL / width if noise else np.inf) / longest
        growth = np.minimum(np.maximum(np.abs(curvatures), MAX_GROWTH**-2) ** -0.5, room)
        basis = basis * growth
        step = growth * (slope @ rotation)
        if curvatures[0] < -0.5 and abs(step[0]) < 0.1:  # leave a saddle
            step[0] = np.copysign(0.1, step[0])
        point, reached = _line_search(objective, point, value, basis @ step)
        value, gain = reached, reached - value
        for known in objective.known:
            if _leads_to(objective, point, value, known):
                return known
        if gain > 0.1 and _exhausts_floating_point(objective, start, point, basis):
            return Optimum(point, value, Shape.UNBOUNDED, basis)
        stalls = stalls + 1 if gain < 1e-10 + 1e-14 * abs(value) + noise else 0
        if stalls >= MAX_STALLS or (stalls and np.abs(curvatures - 1).max() < 0.05):
            return _classified(objective, point, value, basis)
    if gain > 1e-3:
        return Optimum(point, value, Shape.UNBOUNDED, basis)
    return _classified(objective, point, value, basis)


def _leads_to(objective: Objective, point: Array, value: float, known: Optimum) -> bool:
    """Whether a climb that has come so far would only find a known maximum again."""
    if not known.value - SAME_PEAK < value <= known.value:
        return False
    if known.shape is Shape.REGULAR:
        return known.distance(point) < SAME_PEAK
    path = objective.values(np.linspace(point, known.point, 12))
    return bool(np.all(np.diff(path) > -SAME_VALUE / 10))


def _exhausts_floating_point(objective: Objective, start: Array, point: Array, basis: Array) -> bool:
    collapsed = np.abs(np.linalg.solve(basis, np.diag(point))).max() > 1 / RESOLUTION
    return bool(collapsed or np.any(objective.transformed & (np.abs(point) > np.abs(start) + 100)))


def _line_search(objective: Objective, point: Array, value: float, step: Array) -> tuple[Array, float]:
    reach = LONGEST_LOG_STEP / np.abs(step[objective.transformed]).max(initial=1e-300)
    trials = point + np.unique(np.minimum(STEP_LENGTHS * min(reach, 1), reach))[:, None] * step
    values = objective.assured(trials)
    best = int(np.argmax(values))
    return (trials[best], float(values[best])) if values[best] > value else (point, value)


def derivatives(objective: Objective, point: Array, basis: Array) -> tuple[Array, Array] | None:
    """The gradient and minus the Hessian along a basis of about one standard error, or None at a wall."""
    with np.errstate(all="ignore"):
        return _derivatives(objective, point, basis, _stencil_width(float(objective.values(point[None])[0])))


def _stencil_width(value: float, noise: float = 0.0) -> float:
    """Balances rounding, which grows with the function's size, against truncation."""
    return max(min((1e-14 * abs(value)) ** 0.25, 0.1), 2e-3, 2 * noise**0.25, 10 * noise**0.5)


def _derivatives(objective: Objective, point: Array, basis: Array, width: float) -> tuple[Array, Array] | None:
    """The gradient and minus the Hessian along the basis, or None if the stencil meets a wall."""
    steps, dim = width * basis.T, len(point)
    if objective.gradients is not None:
        slopes = objective.gradients(point + np.vstack([steps, -steps, np.zeros(dim)])) @ basis
        slope, curvature = slopes[-1], (slopes[dim:-1] - slopes[:dim]) / (2 * width)
        curvature = (curvature + curvature.T) / 2
    else:
        first, second = np.triu_indices(dim, 1)
        steps = np.vstack([steps, steps[first] + steps[second]])
        values = objective.values(point + np.vstack([steps, -steps, np.zeros(dim)]))
        ahead, behind = (values[:-1] - values[-1]).reshape(2, -1)
        slope, bend = (ahead - behind)[:dim] / (2 * width), -(ahead + behind) / width**2
        curvature = np.diag(bend[:dim])
        curvature[first, second] = curvature[second, first] = (bend[dim:] - bend[first] - bend[second]) / 2
    return (slope, curvature) if np.isfinite(slope).all() and np.isfinite(curvature).all() else None


def _classified(objective: Objective, point: Array, value: float, basis: Array) -> Optimum:
    """A smooth peak has the same curvature, and no slope, at any small width."""
    nudges = np.outer([1, -1], point * ~objective.transformed) * RESOLUTION / 10
    if np.all(np.isfinite(drops := value - objective.values(point + nudges)) & (drops > 1)):
        return Optimum(point, value, Shape.UNBOUNDED, basis)  # a spike too thin for floating point
    noise = objective.noise(point)
    near, far = (_derivatives(objective, point, basis, times * _stencil_width(value, noise)) for times in (1, 4))
    if near is None:
        return Optimum(point, value, Shape.WALL, basis)
    curvatures, rotation = np.linalg.eigh(near[1])
    whitening = rotation / np.sqrt(np.maximum(curvatures, FLAT_CURVATURE))
    flat = curvatures < FLAT_CURVATURE
    if np.linalg.norm(near[0] @ whitening) > 0.05 + 10 * noise**0.5:
        return Optimum(point, value, Shape.KINK, basis)
    if flat.any():
        return Optimum(point, value, Shape.FLAT, basis @ rotation[:, flat])
    if far is None:
        return Optimum(point, value, Shape.WALL, basis)
    ratios, directions = np.linalg.eigh(whitening.T @ far[1] @ whitening)
    if ratios[0] < 0.8:
        return Optimum(point, value, Shape.KINK, basis)
    if ratios[-1] > 1.25:
        return Optimum(point, value, Shape.FLAT, basis @ whitening @ directions[:, ratios > 1.25])
    return Optimum(point, value, Shape.REGULAR, basis @ whitening)


def _evolve(objective: Objective, start: Optimum, scale: Array, rng: np.random.Generator) -> Optimum:
    """A search without derivatives: a Gaussian cloud that keeps its best quarter and learns their spread."""
    best, best_value, dim = start.point, start.value, len(start.point)
    centre, factor, count = best, np.diag(scale), 40 + 10 * dim
    for _ in range(EVOLUTION_STEPS):
        noise = rng.standard_normal((count, dim))
        cloud = centre + noise @ factor.T
        values = objective.assured(cloud)
        elite = np.argsort(-values)[: min(count // 4, np.isfinite(values).sum())]
        if len(elite) < 3:
            centre, factor = best, factor / 3
            continue
        if values[elite[0]] > best_value:
            best, best_value = cloud[elite[0]], float(values[elite[0]])
        if np.ptp(values[elite]) < 1e-8 + 1e-14 * abs(best_value) + 3 * objective.noise(best):
            break
        if np.ptp(values[elite]) > 0.01 and _exhausts_floating_point(objective, start.point, best, factor * 100):
            return Optimum(best, best_value, Shape.UNBOUNDED, factor)
        # Spread is measured about the old centre, so that the cloud stretches along a slope.
        learnt = 0.5 * np.eye(dim) + 0.5 * noise[elite].T @ noise[elite] / len(elite)
        centre, factor = cloud[elite].mean(axis=0), factor @ np.linalg.cholesky(learnt)
    return Optimum(best, best_value, start.shape, factor)
