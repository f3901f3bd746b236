"""Where a prior lies, given its parents."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.timeseries import AutoRegressiveRV, RandomWalkRV
from pytensor.graph import Variable

from bayesel.model.distributions import arguments, family

MAX_CONDITIONED_ENTRIES = 6


class Frame(NamedTuple):
    location: Variable
    scale: Variable
    steps: int = 0  # the longest chain by which the location depends on the variable's own entries


def location_and_scale(distribution: Variable, transform: str | None, value: Variable) -> Frame | None:
    """Roughly where a prior lies in unconstrained space, given its parents.

    Only the efficiency of sampling depends on how close this is.
    """
    if isinstance(distribution.owner.op, RandomWalkRV | AutoRegressiveRV) and transform is None:
        return _time_series_frame(distribution, value)
    match family(distribution), transform:
        case ("normal" | "t" | "laplace" | "cauchy" | "logistic" | "gumbel", None) | ("lognormal", "log"):
            return Frame(*arguments(distribution)[-2:])
        case "multivariate_normal", None:
            location, covariance = arguments(distribution)
            return _multivariate_frame(location, covariance, value)
        case "car", None:
            mean, _, _, precision, *_ = arguments(distribution)
            return Frame(mean, 1 / pt.sqrt(precision[..., None]))
        case "ZeroSumNormal", "zerosum":
            return Frame(pt.constant(0.0), arguments(distribution)[0])
        case "gamma", "log":
            shape, scale = arguments(distribution)
            return Frame(pt.log(shape * scale), pt.sqrt(1 / shape + 1 / shape**2))
        case "beta", "logodds":
            a, b = arguments(distribution)
            return Frame(pt.log(a / b), pt.sqrt(1 / a + 1 / b + 1 / a**2 + 1 / b**2))
    return None


def _multivariate_frame(mean: Variable, covariance: Variable, value: Variable) -> Frame:
    """Each entry given the earlier ones, which also undoes the funnel as correlations approach one."""
    if (length := value.type.shape[-1]) > MAX_CONDITIONED_ENTRIES:
        return Frame(mean, pt.sqrt(pt.diagonal(covariance, axis1=-2, axis2=-1)))
    factor = pt.linalg.cholesky(covariance)
    standard = pt.linalg.solve_triangular(factor, value - mean, lower=True, b_ndim=1)
    explained = (factor * np.tri(length, k=-1) * standard[..., None, :]).sum(axis=-1)
    return Frame(mean + explained, pt.diagonal(factor, axis1=-2, axis2=-1), steps=length - 1)


def _time_series_frame(distribution: Variable, value: Variable) -> Frame | None:
    """Later values spread about the first in proportion to the innovations' scale."""
    second = distribution.owner.inputs[1]
    if isinstance(distribution.owner.op, AutoRegressiveRV):
        start, scale, given = 0.0, second[..., None], distribution.owner.op.ar_order
    elif family(second) in ("normal", "t"):
        start, scale, given = value[..., :1], pt.atleast_1d(arguments(second)[-1])[..., :1], 1
    else:
        return None
    later = np.arange(value.type.shape[-1]) >= given
    return Frame(later * pt.as_tensor(start), pt.switch(later, scale, 1.0), steps=1)


def noise_scale(responses: Iterable[Variable]) -> Variable | None:
    """The one scale that the responses' errors share, if there is one."""
    scales = {arguments(response)[-1] for response in responses if family(response) in ("normal", "t", "lognormal")}
    if len(scales) != 1 or not all((scale := scales.pop()).type.broadcastable):
        return None
    return scale.squeeze()
