"""Find observations that alone rule out parameter values, as the largest does for a uniform's upper bound.

No reweighting of the posterior's draws can bring those values back once such observations are left out.
"""

import numpy as np

from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Indices

PROBES, FURTHEST, BISECTIONS = 200, 2.0, 30


class SupportLimits:
    """`sets` holds, for each edge of the posterior that the data draw, the pointwise entries that draw it."""

    def __init__(self, subject: Subject, points: Array) -> None:
        points = points[:: max(len(points) // PROBES, 1)]
        smooth = ~subject.space.coordinates.discrete
        outward = (points - points.mean(axis=0)) * smooth

        def ruled_out(reach: Array, rows: Indices) -> np.ndarray:
            log_prior, log_likelihood = subject.density.log_densities(points[rows] + reach[:, None] * outward[rows])
            return np.isfinite(log_prior) & np.isinf(log_likelihood)

        rows = np.flatnonzero(ruled_out(np.full(len(points), FURTHEST), np.arange(len(points))))
        # Bisection finds the very edge, beyond which only the observations that set it are impossible.
        inside, outside = np.zeros(len(rows)), np.full(len(rows), FURTHEST)
        for _ in range(BISECTIONS if len(rows) else 0):
            beyond = ruled_out(middle := (inside + outside) / 2, rows)
            inside, outside = np.where(beyond, inside, middle), np.where(beyond, middle, outside)
        edges = points[rows] + outside[:, None] * outward[rows]
        blocks = subject.pointwise_blocks(edges, np.arange(subject.n_units))
        impossible = np.hstack([np.isinf(block) for block in blocks]) if len(rows) else np.empty((0, 0), bool)
        self.sets = list({row.tobytes(): np.flatnonzero(row) for row in impossible if row.any()}.values())

    def lifted_by(self, left_out: Indices) -> bool:
        """Whether some edge rests on these entries of the pointwise likelihood alone."""
        return any(np.isin(entries, left_out).all() for entries in self.sets)
