"""The right blend of centred and non-centred form for each member of a hierarchy.

An effect has prior N(location, scale²) given its parents, and its likelihood is summarised as one
observation N(site, noise²/precision). The warp standardises the effect by the resulting conditional
posterior. That is non-centring where the prior dominates and centring where the data do, at each
value of the scale, so it removes both ends of the funnel.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bayesel.numerics.arrays import Array, Indices
from bayesel.numerics.proposals.decoupling import Decoupling, fit_decoupling
from bayesel.numerics.proposals.warp import PullBack, spread, trimmed
from bayesel.numerics.target import Frames, Hierarchy, Target

PROBED_POINTS, MOST_OTHERS = 200, 40
RESOLUTION = 1e-12  # of a scale, relative to its location


class _Setting(NamedTuple):
    location: Array
    scale: Array
    noise: Array
    unit: Array  # effect = location + column × unit − origin
    origin: Array


def _setting(hierarchy: Hierarchy, points: Array) -> _Setting:
    location, *log_scales = hierarchy.frame(points)
    scale, noise = (np.exp(np.clip(logs, -150, 150)) for logs in log_scales)
    unit = np.where(hierarchy.non_centred, scale, 1) if hierarchy.non_centred.any() else np.ones_like(noise)
    return _Setting(location, scale, noise, unit, location * ~hierarchy.non_centred)


@dataclass(frozen=True, eq=False)
class Recentring:
    hierarchy: Hierarchy
    basis: Decoupling
    precision: Array  # both in that basis
    site: Array
    others: Indices  # columns, such as an intercept, that move the sites
    drift: Array  # by how much

    def inward(self, x: Array) -> tuple[Array, Array]:
        children, z = self.hierarchy.children, x.copy()
        setting, _, shift, sd = self._conditional(x)
        z[:, children] = (self.basis.decoupled(x[:, children] * setting.unit - setting.origin) - shift) / sd
        return z, self._log_det(setting, sd)

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        children, x = self.hierarchy.children, z.copy()
        standard = z[:, children]
        for _ in range(self.hierarchy.depth):  # each pass settles one more level
            setting, data_share, shift, sd = self._conditional(x)
            deviation = sd * standard
            x[:, children] = value = (setting.origin + self.basis.coupled(shift + deviation)) / setting.unit

        def pull_back(gradient: Array) -> Array:
            lever, total = 2 * (1 - data_share) * shift - data_share * deviation, gradient
            for _ in range(self.hierarchy.depth):
                by_column = total[:, children]
                by_effect = by_column / setting.unit
                own = self.basis.decoupled_slope(by_effect)
                by_ratio = own * lever - data_share  # of scale to noise, which sets the data's share
                by_log_scale = by_ratio + own * deviation + 1 - (by_column * value + 1) * self.hierarchy.non_centred
                by_location = by_effect * ~self.hierarchy.non_centred - self.basis.coupled_slope(own * data_share)
                slopes = Frames(by_location, by_log_scale, -by_ratio.sum(axis=1, keepdims=True))
                total = gradient + self.hierarchy.pull_back(x, slopes)
                total[:, self.others] += (own * data_share) @ self.drift.T
            total[:, children] = self.basis.decoupled_slope(total[:, children] / setting.unit) * sd
            return total

        # In a neck narrower than floating point can resolve, the target would see the wrong point.
        resolved = np.all(sd > RESOLUTION * np.abs(value * setting.unit), axis=1)
        return x, np.where(resolved, self._log_det(setting, sd), -np.inf), pull_back

    def _conditional(self, x: Array) -> tuple[_Setting, Array, Array, Array]:
        """Also the data's share of the precision, the posterior's shift from the prior, and its deviation."""
        setting = _setting(self.hierarchy, x)
        odds = self.precision * (setting.scale / setting.noise) ** 2
        data_share = odds / (1 + odds)
        shift = data_share * (self.site + x[:, self.others] @ self.drift - self.basis.decoupled(setting.location))
        return setting, data_share, shift, setting.scale / np.sqrt(1 + odds)

    def _log_det(self, setting: _Setting, sd: Array) -> Array:
        return np.log(sd / setting.unit).sum(axis=1) + self.basis.log_det


def fit_recentring(target: Target, points: Array, temperature: float, rng: np.random.Generator) -> Recentring:
    hierarchy = target.hierarchy
    children = hierarchy.children
    if not target.differentiable:
        blank = np.zeros(len(children))
        return Recentring(hierarchy, Decoupling(()), blank, blank, children[:0], np.empty((0, len(children))))
    points = points[rng.permutation(len(points))[:PROBED_POINTS]]
    location, scale, noise, unit, origin = _setting(hierarchy, points)
    basis = fit_decoupling(target, points, scale, unit)
    effects = basis.decoupled(location + points[:, children] * unit - origin)
    width = spread(trimmed(effects, 0.1))
    # Random signs make the other children's share of each difference average out.
    nudge = 0.1 * np.fmin(width, scale) * rng.choice([-1, 1], effects.shape)
    nudged = points.copy()
    nudged[:, children] += basis.coupled(nudge) / unit
    slope, moved = (
        temperature * basis.decoupled_slope(target.gradients(x).likelihood[:, children] / unit) * noise**2
        for x in (points, nudged)
    )
    precision = np.maximum(trimmed((slope - moved) / nudge, 0.1).mean(axis=0), 0)
    centre = np.median(effects, axis=0)
    # Where each point's likelihood alone would put the effects, relative to their centre.
    sites = np.clip(np.nan_to_num(slope / precision + effects - centre), -100 * width, 100 * width)
    others = np.setdiff1d(np.flatnonzero(~target.coordinates.discrete), children)
    others = others if len(others) <= min(MOST_OTHERS, len(points) / 4) else others[:0]
    drift = _notable_slopes(points[:, others], sites)
    site = centre + trimmed(sites - points[:, others] @ drift, 0.1).mean(axis=0)
    return Recentring(hierarchy, basis, precision, site, others, drift)


def _notable_slopes(x: Array, y: Array) -> Array:
    """Regression slopes for each column of `y` that `x` mostly explains, and zero for the rest."""
    scale = spread(trimmed(x))
    x, y = (np.clip((x - np.median(x, axis=0)) / scale, -1e3, 1e3), y - y.mean(axis=0))
    x = x - x.mean(axis=0)
    slopes = np.linalg.solve(x.T @ x + 1e-8 * np.eye(len(scale)), x.T @ y)
    return slopes / scale[:, None] * (np.var(y - x @ slopes, axis=0) < 0.5 * np.var(y, axis=0))
