"""The right blend of centred and non-centred form for each member of a hierarchy.

An effect has prior N(location, scale²) given its parents, and its likelihood is summarised as one
observation N(site, noise²/precision). The warp standardises the effect by the resulting conditional
posterior. That is non-centring where the prior dominates and centring where the data do, at each
value of the scale, so it removes both ends of the funnel.
"""

from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.proposals.warp import PullBack, spread, trimmed
from bayesel.numerics.target import Frames, Hierarchy, Target

PROBED_POINTS = 100
RESOLUTION = 1e-12  # of a scale, relative to its location


@dataclass(frozen=True, eq=False)
class Recentring:
    hierarchy: Hierarchy
    precision: Array
    site: Array

    def inward(self, x: Array) -> tuple[Array, Array]:
        children, z = self.hierarchy.children, x.copy()
        _, _, mean, sd = self._conditional(x)
        z[:, children] = (x[:, children] - mean) / sd
        return z, np.log(sd).sum(axis=1)

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        children, x = self.hierarchy.children, z.copy()
        standard = z[:, children]
        for _ in range(self.hierarchy.depth):  # each pass settles one more level
            location, prior_share, mean, sd = self._conditional(x)
            x[:, children] = value = mean + sd * standard

        def pull_back(gradient: Array) -> Array:
            deviation, total = value - mean, gradient
            lever = 2 * prior_share * (mean - location) - (1 - prior_share) * deviation
            for _ in range(self.hierarchy.depth):
                own = total[:, children]
                by_ratio = own * lever + prior_share - 1  # of scale to noise, which sets the prior's share
                by_log_scale = by_ratio + np.where(self.hierarchy.non_centred, -own * mean, own * deviation + 1)
                slopes = Frames(own * prior_share, by_log_scale, -by_ratio.sum(axis=1, keepdims=True))
                total = gradient + self.hierarchy.pull_back(x, slopes)
            total[:, children] *= sd
            return total

        # In a neck narrower than floating point can resolve, the target would see the wrong point.
        resolved = np.all(sd > RESOLUTION * np.abs(mean), axis=1)
        return x, np.where(resolved, np.log(sd).sum(axis=1), -np.inf), pull_back

    def _conditional(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """The prior's location and share of the precision; the mean and deviation of the columns."""
        location, scale, noise, unit = _frame(self.hierarchy, x)
        prior_share = 1 / (1 + self.precision * (scale / noise) ** 2)
        mean = prior_share * location + (1 - prior_share) * self.site
        return location, prior_share, mean / unit, scale / unit * np.sqrt(prior_share)


def _frame(hierarchy: Hierarchy, points: Array) -> tuple[Array, Array, Array, Array | float]:
    """The effects' location and scale, the noise, and the factor that takes a column to its effect."""
    location, *log_scales = hierarchy.frame(points)
    scale, noise = (np.exp(np.clip(logs, -150, 150)) for logs in log_scales)
    return location, scale, noise, np.where(hierarchy.non_centred, scale, 1) if hierarchy.non_centred.any() else 1.0


def fit_recentring(target: Target, points: Array, temperature: float, rng: np.random.Generator) -> Recentring:
    hierarchy = target.hierarchy
    children = hierarchy.children
    if not target.differentiable:
        return Recentring(hierarchy, np.zeros(len(children)), np.zeros(len(children)))
    points = points[rng.permutation(len(points))[:PROBED_POINTS]]
    _, scale, noise, unit = _frame(hierarchy, points)
    effects = points[:, children] * unit
    width = spread(trimmed(effects, 0.1))
    # Random signs make the other children's share of each difference average out.
    nudge = 0.1 * np.fmin(width, scale) * rng.choice([-1, 1], effects.shape)
    nudged = points.copy()
    nudged[:, children] += nudge / unit
    slope, moved = (
        temperature * target.gradients(x).likelihood[:, children] / unit * noise**2 for x in (points, nudged)
    )
    precision = np.maximum(trimmed((slope - moved) / nudge, 0.1).mean(axis=0), 0)
    centre = np.median(effects, axis=0)
    pull = trimmed(slope + precision * (effects - centre), 0.1).mean(axis=0)
    site = centre + np.clip(np.nan_to_num(pull / precision), -10 * width, 10 * width)
    return Recentring(hierarchy, precision, site)
