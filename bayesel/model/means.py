"""The expected value of each recorded response, given the parameters, on the common scale."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.moments.means import mean as mean_of
from pymc.exceptions import UndefinedMomentException
from pytensor.graph import Variable

from bayesel.errors import UndefinedScoreError
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import inline, simplify
from bayesel.model.backend.rows import take_rows
from bayesel.model.likelihood import Term
from bayesel.model.simulation import simulator
from bayesel.model.subject import BLOCK_VALUES, Subject
from bayesel.numerics.arrays import Array, Indices

KEPT_VALUES = 20_000_000


class Means:
    """Where PyMC knows no formula for a term's mean, one draw at each point stands in for it."""

    def __init__(self, subject: Subject, term: Term, rng: np.random.Generator) -> None:
        if term.distribution is None or term.cells is None:
            raise UndefinedScoreError(f"the Potential {term.name!r} predicts no value. Score it by a density.")
        self._space, self._rng, self._size = subject.space, rng, term.cells.values.size
        self._kept: tuple[Array, Array] | None = None
        transform, shape = subject.candidate.response_transform, term.cells.values.shape
        mean = _formula(term) if transform is None else None
        self._program = None
        if mean is None:
            drawn = term.distribution if transform is None else transform.backward(term.distribution)
            self._simulator = simulator([drawn], subject.space.parameters)
        else:
            cells = pt.vector(dtype="int64")
            (flat,) = inline(simplify(self._space.bind([(mean + np.zeros(shape)).ravel()])))
            self._program = Program(self._space.inputs, [take_rows(flat, cells)], [cells])

    def averaged(self, points: Array, weights: Array, cells: Indices) -> Array:
        if self._program is None and len(points) * self._size <= KEPT_VALUES:
            if self._kept is None or self._kept[0] is not points:  # many folds reweight the same draws
                self._kept = points, self._at(points, np.arange(self._size))
            return weights @ self._kept[1][:, cells]
        step = max(BLOCK_VALUES // (len(cells) if self._program else self._size), 1)
        blocks = (slice(start, start + step) for start in range(0, len(points), step))
        return np.sum([weights[block] @ self._at(points[block], cells) for block in blocks], axis=0)

    def _at(self, points: Array, cells: Indices) -> Array:
        if self._program is not None:
            return self._program(*self._space.split(points), cells)[0]
        (drawn,) = self._simulator(self._space.constrain(points), len(points), self._rng)
        return drawn.reshape(len(points), -1)[:, cells]


def _formula(term: Term) -> Variable | None:
    assert term.distribution is not None
    try:
        return mean_of(term.distribution)
    except NotImplementedError:
        return None
    except UndefinedMomentException as error:
        if term.distribution.dtype.startswith("float"):
            raise UndefinedScoreError(f"{term.name!r} has no mean. Score it by a density.") from error
        return None  # PyMC gives categories no mean, but their codes have one
