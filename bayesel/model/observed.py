"""The data that a model was fitted to, in the form that its predictions take."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesel.numerics.arrays import Array


@dataclass(frozen=True, eq=False)
class Observed:
    response: Array  # on the common scale, NaN where missing
    censoring: np.ndarray  # 1 where the true value lies above the recorded one, −1 where below, else 0
    covariates: Mapping[str, np.ndarray]  # those with a value for each row, by their keys in new data
    misnamed: bool = False  # whether the model's name for the response is that of a transform of it
    success: str | None = None  # of a response with two labels, the one that is coded 1
