"""Close the gaps in columns whose values fall in narrow clusters far apart.

A network cannot see detail that is small beside a column's whole range. Distance from each cluster
is therefore put on a logarithmic scale, by a rising function made of short straight pieces.
"""

from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array, Mask
from bayesel.numerics.proposals.warp import PullBack, spread

BANDS = 20  # of equal mass
NARROW = 0.15  # the typical band's width over a normal's, below which a column has gaps
BAND_REACH = 4.0  # in widths
OFFSETS = np.sinh(np.linspace(-12, 12, 97))


@dataclass(frozen=True, eq=False)
class Gaps:
    """Beyond the last knots, each map goes on straight."""

    knots: dict[int, tuple[Array, Array]]  # by column: with the gaps, and without

    def inward(self, x: Array) -> tuple[Array, Array]:
        """Open the gaps again."""
        z, slopes = self._mapped(x, -1)
        return z, -np.log(slopes).sum(axis=1)

    def outward(self, z: Array) -> tuple[Array, Array, PullBack]:
        x, slopes = self._mapped(z, 1)
        return x, np.log(slopes).sum(axis=1), lambda gradient: gradient * slopes

    def _mapped(self, points: Array, direction: int) -> tuple[Array, Array]:
        result, slopes = points.copy(), np.ones_like(points)
        for column, pair in self.knots.items():
            source, image = pair[::direction]
            piece = np.clip(np.searchsorted(source, points[:, column]) - 1, 0, len(source) - 2)
            slopes[:, column] = slope = (np.diff(image) / np.diff(source))[piece]
            result[:, column] = image[piece] + slope * (points[:, column] - source[piece])
        return result, slopes


def fit_gaps(points: Array, discrete: Mask) -> Gaps:
    knots = {}
    for column, (values, scale) in enumerate(zip(points.T, spread(points), strict=True)):
        edges = np.quantile(values, np.linspace(0.002, 0.998, BANDS + 1))
        centres, widths = (edges[1:] + edges[:-1]) / 2, np.maximum(np.diff(edges), 1e-9 * scale)
        if not discrete[column] and np.median(widths) < NARROW * 3 * scale / BANDS:
            reach = BAND_REACH * widths
            source = np.unique(np.round((centres + OFFSETS[:, None] * reach) / reach.min() * 64) * reach.min() / 64)
            image, seen = (np.arcsinh((x[:, None] - centres) / reach).sum(axis=1) for x in (source, edges))
            knots[column] = source, (image - seen.mean()) / seen.std()
    return Gaps(knots)
