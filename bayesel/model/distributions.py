"""What bayesel knows about particular PyMC distributions."""

import numpy as np
import pytensor.scalar as ps
import pytensor.tensor as pt
from pymc.distributions.distribution import PartialObservedRV, SymbolicRandomVariable
from pymc.distributions.multivariate import CARRV
from pymc.distributions.transforms import Interval
from pytensor.compile.ops import ViewOp
from pytensor.graph import Op, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.random.op import RandomVariable
from pytensor.tensor.random.type import RandomType
from pytensor.tensor.shape import SpecifyShape

from bayesel.model.backend.rewriting import scalar_op, substitute

LARGEST_DEGREES = 1e8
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


def with_capped_degrees(rv: Variable, log_density: Variable) -> Variable:
    """Cap a Student-t's degrees of freedom where it is all but normal; beyond that its constant is rounding noise."""
    if not any(getattr(op, "name", None) in ("t", "multivariate_studentt") for op in nested_ops(rv)):
        return log_density
    halves = [x.owner.inputs[0] for x in ancestors([log_density]) if isinstance(scalar_op(x), ps.GammaLn)]
    sums = [x.owner.inputs[0] for x in halves if isinstance(scalar_op(x), ps.TrueDiv)]
    degrees = [x.owner.inputs[0] for x in sums if isinstance(scalar_op(x), ps.Add)]  # the ν of gammaln((ν + k) / 2)
    return substitute([log_density], {nu: pt.minimum(nu, LARGEST_DEGREES) for nu in degrees})[0]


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
