"""What bayesel knows about particular PyMC distributions."""

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV, SymbolicRandomVariable
from pymc.distributions.multivariate import CARRV
from pymc.distributions.timeseries import AutoRegressiveRV, RandomWalkRV
from pymc.distributions.transforms import Interval
from pytensor.compile.ops import ViewOp
from pytensor.graph import Op, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import SpecifyShape

# Unwrapped, a circular density repeats for ever; one turn holds all of its mass.
ONE_TURN = Interval(-np.pi, np.pi)


def is_random(variable: Variable) -> bool:
    drawn = variable.owner is not None and isinstance(variable.owner.op, RandomVariable | SymbolicRandomVariable)
    return drawn and not isinstance(variable.type, RandomType)


def innermost(distribution: Variable) -> Variable:
    """A distribution without the wrappers that lowering `pymc.dims` leaves around it."""
    op = distribution.owner.op
    unchanged = isinstance(op, DimShuffle) and list(op.new_order) == list(range(op.input_ndim))
    return (
        innermost(distribution.owner.inputs[0]) if unchanged or isinstance(op, SpecifyShape | ViewOp) else distribution
    )


def nested_ops(distribution: Variable) -> list[Op]:
    """The distribution's own operation, and those of the distributions that it is built from."""
    ops = [variable.owner.op for variable in ancestors([distribution]) if is_random(variable)]
    wrappers = [op for op in ops if getattr(op, "inline_logprob", False)]
    return ops + [inner for op in wrappers for inner in nested_ops(op.fgraph.outputs[op.default_output or 0])]


def family(distribution: Variable) -> str | None:
    return getattr(distribution.owner.op, "name", None)


def arguments(distribution: Variable) -> list[Variable]:
    return list(distribution.owner.op.dist_params(distribution.owner))


def whole_of_partly_observed(distribution: Variable) -> tuple[Variable, Variable] | None:
    """The distribution and the mask of missing cells, where PyMC could not split it in two."""
    if isinstance(distribution.owner.op, PartialObservedRV):
        whole, missing = distribution.owner.inputs
        return whole, missing
    return None


def dropped_constant(rv: Variable) -> Variable | None:
    """What PyMC's log density lacks of being normalised, where that is known."""
    if not isinstance(rv.owner.op, CARRV):
        return None
    neighbours = arguments(rv)[1].sum(axis=-1)
    return pt.log(neighbours.astype("float64") / (2 * np.pi)).sum(axis=-1) / 2


def integer_bounds(distribution: Variable) -> tuple[Variable | float, Variable | float]:
    """Limits outside which a discrete parameter, perhaps used as an index, must never be tried."""
    match family(distribution):
        case "bernoulli":
            return 0.0, 1.0
        case "categorical":
            return 0.0, arguments(distribution)[0].shape[-1] - 1
        case "discrete_uniform":
            lower, upper = arguments(distribution)
            return lower, upper
        case "binomial" | "beta_binomial":
            return 0.0, arguments(distribution)[0]
    return -np.inf, np.inf


def location_and_scale(
    distribution: Variable, transform: str | None, value: Variable
) -> tuple[Variable, Variable] | None:
    """Roughly where a prior lies in unconstrained space, given its parents.

    Only the efficiency of sampling depends on how close this is.
    """
    if isinstance(distribution.owner.op, RandomWalkRV | AutoRegressiveRV) and transform is None:
        return _time_series_frame(distribution, value)
    match family(distribution), transform:
        case ("normal" | "t" | "laplace" | "cauchy" | "logistic" | "gumbel", None) | ("lognormal", "log"):
            location, scale = arguments(distribution)[-2:]
            return location, scale
        case "multivariate_normal", None:
            location, covariance = arguments(distribution)
            return location, pt.sqrt(pt.diagonal(covariance, axis1=-2, axis2=-1))
        case "ZeroSumNormal", "zerosum":
            return pt.constant(0.0), arguments(distribution)[0]
        case "gamma", "log":
            shape, scale = arguments(distribution)
            return pt.log(shape * scale), pt.sqrt(1 / shape + 1 / shape**2)
        case "beta", "logodds":
            a, b = arguments(distribution)
            return pt.log(a / b), pt.sqrt(1 / a + 1 / b + 1 / a**2 + 1 / b**2)
    return None


def _time_series_frame(distribution: Variable, value: Variable) -> tuple[Variable, Variable] | None:
    """Later values spread about the first in proportion to the innovations' scale."""
    second = distribution.owner.inputs[1]
    if isinstance(distribution.owner.op, AutoRegressiveRV):
        start, scale, given = 0.0, second[..., None], distribution.owner.op.ar_order
    elif family(second) in ("normal", "t"):
        start, scale, given = value[..., :1], pt.atleast_1d(arguments(second)[-1])[..., :1], 1
    else:
        return None
    later = np.arange(value.type.shape[-1]) >= given
    return later * pt.as_tensor(start), pt.switch(later, scale, 1.0)
