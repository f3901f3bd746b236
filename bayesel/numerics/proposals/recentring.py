"""The right blend of centred and non-centred form for each member of a hierarchy.

A child x has prior N(location, scale²) given its parents, and its likelihood is summarised as one
observation N(site, 1/precision). The warp standardises x by the resulting conditional posterior.
That is non-centring where the prior dominates and centring where the data do, at each value of
the scale, so it removes both ends of the funnel.
"""

from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.proposals.warp import PullBack, spread, trimmed
from bayesel.numerics.target import Hierarchy, Target

PROBED_POINTS = 100
RESOLUTION = 1e-12  # of a scale, relative to its location


@dataclass(frozen=True, eq=False)
class Recentring:
    hierarchy: Hierarchy
    precision: Array
    site: Array

    def inward(self, x: Array) -> tuple[Array, Array]:
        children, z = self.hierarchy.children, x.copy()
        _, _, mean, log_sd = self._conditional(x)
        z[:, children] = (x[:, children] - mean) * np.exp(-log_sd)
        return z, log_sd.sum(axis=1)

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        children, x = self.hierarchy.children, z.copy()
        standard = z[:, children]
        for _ in range(self.hierarchy.depth):  # each pass settles one more level
            location, prior_share, mean, log_sd = self._conditional(x)
            sd = np.exp(log_sd)
            x[:, children] = mean + sd * standard

        def pull_back(gradient: Array) -> Array:
            lever, total = 2 * (mean - location) + sd * standard, gradient
            for _ in range(self.hierarchy.depth):
                own = total[:, children]
                total = gradient + self.hierarchy.pull_back(x, own * prior_share, (own * lever + 1) * prior_share)
            total[:, children] *= sd
            return total

        # In a neck narrower than floating point can resolve, the target would see the wrong point.
        resolved = np.all(sd > RESOLUTION * np.abs(mean), axis=1)
        return x, np.where(resolved, log_sd.sum(axis=1), -np.inf), pull_back

    def _conditional(self, x: Array) -> tuple[Array, Array, Array, Array]:
        location, log_scale = self.hierarchy.frame(x)
        variance = np.exp(np.minimum(2 * log_scale, 600))
        prior_share = 1 / (1 + self.precision * variance)
        mean = prior_share * location + (1 - prior_share) * self.site
        return location, prior_share, mean, np.minimum(log_scale, 300) + np.log(prior_share) / 2


def fit_recentring(target: Target, points: Array, temperature: float, rng: np.random.Generator) -> Recentring:
    hierarchy = target.hierarchy
    children = hierarchy.children
    if not target.differentiable:
        return Recentring(hierarchy, np.zeros(len(children)), np.zeros(len(children)))
    points = points[rng.permutation(len(points))[:PROBED_POINTS]]
    values, width = points[:, children], spread(trimmed(points[:, children], 0.1))
    # Random signs make the other children's share of each difference average out.
    nudge = 0.1 * np.fmin(width, np.exp(hierarchy.frame(points)[1])) * rng.choice([-1, 1], values.shape)
    nudged = points.copy()
    nudged[:, children] += nudge
    slope, moved = (temperature * target.gradients(x).likelihood[:, children] for x in (points, nudged))
    precision = np.maximum(trimmed((slope - moved) / nudge, 0.1).mean(axis=0), 0)
    centre = np.median(values, axis=0)
    pull = trimmed(slope + precision * (values - centre), 0.1).mean(axis=0)
    site = centre + np.clip(np.nan_to_num(pull / precision), -10 * width, 10 * width)
    return Recentring(hierarchy, precision, site)
