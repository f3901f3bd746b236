"""Derivatives of batched functions by central differences."""

from collections.abc import Callable

import numpy as np

from bayesel.numerics.arrays import Array

type Batched = Callable[[Array], Array]
"""Takes points as rows, and gives a value or a row of values for each."""

WIDTH = 1e-3  # in lengths of a basis vector, each about one standard error


def slopes(function: Batched, point: Array, basis: Array) -> Array:
    """The derivatives of `function`, a row for each column of `basis`."""
    steps = WIDTH * basis.T
    with np.errstate(all="ignore"):
        return (function(point + steps) - function(point - steps)) / (2 * WIDTH)
