"""What it means to make each kind of prior wider. Every rule keeps the family, and so a normalised density."""

from collections.abc import Callable

import pytensor.tensor as pt
from pymc import LogitNormal
from pymc.distributions.mixture import MixtureRV
from pymc.distributions.multivariate import _LKJCholeskyCovRV
from pymc.distributions.timeseries import AutoRegressiveRV, RandomWalkRV
from pymc.distributions.truncated import TruncatedRV
from pytensor.graph import Op, Variable

from bayesel.model.distributions import arguments, family, is_random
from bayesel.model.graph import constant_value

type Changes = dict[int, Variable]
"""New arguments of a distribution, by position."""

type Rule = Callable[[list[Variable], float], Changes]
type Fixed = Callable[[Variable], bool]
"""Whether an argument that sets a width has to be left as it is."""


def _power(position: int, exponent: float = 1) -> Rule:
    return lambda given, scale: {position: given[position] * scale**exponent}


def _flattened(concentration: Variable, scale: float) -> Variable:
    """On a bounded range nothing is wider than flat, which a concentration of one is."""
    if scale <= 1:
        return concentration / scale**2
    return pt.minimum(concentration, 1 + (concentration - 1) / scale**2)


def _concentrations(*positions: int) -> Rule:
    return lambda given, scale: {position: _flattened(given[position], scale) for position in positions}


def _about_mode(shape: Variable, scale: float) -> tuple[Variable, Variable]:
    """A gamma's new shape, and the factor on its scale, that keep its mode and multiply its sd."""
    mode = pt.maximum(shape - 1, 0)
    factor = 2 * scale**2 * shape / (mode + pt.sqrt(mode**2 + 4 * scale**2 * shape))
    factor = pt.switch(shape > 1, factor, scale)
    return pt.minimum(shape, 1) + mode / factor, factor


def _gamma(given: list[Variable], scale: float) -> Changes:
    shape, factor = _about_mode(given[0], scale)
    return {0: shape, 1: given[1] * factor}


def _wishart(given: list[Variable], scale: float) -> Changes:
    spent = given[1].shape[-1] - 1
    shape, factor = _about_mode((given[0] - spent) / 2, scale)
    return {0: 2 * shape + spent, 1: given[1] * pt.sqrt(factor)[..., None, None]}


def _inverse_gamma(given: list[Variable], scale: float) -> Changes:
    """About the mode of the logarithm, whose variance is close to 1/α + 1/α²."""
    variance = scale**2 * (1 / given[0] + 1 / given[0] ** 2)
    shape = (1 + pt.sqrt(1 + 4 * variance)) / (2 * variance)
    return {0: shape, 1: given[1] * shape / given[0]}


_LAST = ("normal", "t", "laplace", "cauchy", "logistic", "gumbel", "moyal", "skewstudentt", "lognormal")
_HALVES = ("halfnormal", "halfcauchy", "halfstudentt", "exponential")
_RULES: dict[str, Rule] = {
    **dict.fromkeys((*_LAST, *_HALVES), _power(-1)),
    **dict.fromkeys(("skewnormal", "truncated_normal", "LogitNormal", AutoRegressiveRV.__name__), _power(1)),
    **dict.fromkeys(("multivariate_normal", "multivariate_studentt"), _power(-1, 2)),
    **dict.fromkeys(("asymmetriclaplace", "pareto"), _power(0, -1)),
    **dict.fromkeys(("lkjcorr", _LKJCholeskyCovRV.__name__), _concentrations(1)),
    "ZeroSumNormal": _power(0),
    "matrixnormal": _power(1),
    "car": _power(3, -2),
    "vonmises": _power(1, -2),
    "gamma": _gamma,
    "wishart": _wishart,
    "invgamma": _inverse_gamma,
    "beta": _concentrations(0, 1),
    "dirichlet": _concentrations(0),
}
_COMPOSITES = MixtureRV, RandomWalkRV, AutoRegressiveRV, _LKJCholeskyCovRV


def widened(distribution: Variable, scale: float, fixed: Fixed) -> Variable | None:
    """`distribution` with its width multiplied by `scale`; None if no part of it has a width to change."""
    if not is_random(distribution):
        return None
    op, inputs = distribution.owner.op, list(distribution.owner.inputs)
    if isinstance(op, TruncatedRV):  # the bounds stay
        *inner, lower, upper = inputs
        base = widened(op.base_rv_op.make_node(*inner).default_output(), scale, fixed)
        return (
            None
            if base is None
            else op.rv_op(base, lower, upper, op.max_n_steps, size=pt.as_tensor(distribution.shape))
        )
    changes: Changes = {}
    if rule := _RULES.get(family(distribution) or "") or _RULES.get(type(op).__name__):
        given = arguments(distribution)
        own = rule([x.astype("float64") for x in given], scale)
        if not any(fixed(given[position]) for position in own):
            places = _argument_places(op, len(inputs))
            changes = {places[position]: new for position, new in own.items()}
    if isinstance(op, _COMPOSITES):
        parts = {place: widened(x, scale, fixed) for place, x in enumerate(inputs)}
        changes |= {place: part for place, part in parts.items() if part is not None}
    return with_inputs(distribution, changes) if changes else None


def width_arguments(distribution: Variable) -> list[Variable]:
    """The arguments that `widened` would change."""
    found: list[Variable] = []

    def record(argument: Variable) -> bool:
        found.append(argument)
        return False

    widened(distribution, 1.0, record)
    return found


def is_flat(distribution: Variable) -> bool:
    """Whether a prior on a bounded range is as wide as it can be made."""
    positions = {"beta": (0, 1), "dirichlet": (0,), "lkjcorr": (1,)}.get(family(distribution) or "", ())
    values = [constant_value(arguments(distribution)[position]) for position in positions]
    return bool(values) and all(value is not None and (value <= 1).all() for value in values)


def with_inputs(distribution: Variable, changes: Changes) -> Variable:
    node = distribution.owner
    inputs = [changes.get(place, x) for place, x in enumerate(node.inputs)]
    if all(old.dtype == new.dtype for old, new in ((node.inputs[i], x) for i, x in changes.items())):
        return node.op.make_node(*inputs).outputs[distribution.index]
    return _retyped(node.op, inputs, distribution)


def _argument_places(op: Op, count: int) -> list[int]:
    if signature := getattr(op, "extended_signature", None):
        return list(op.get_input_output_type_idxs(signature)[0][2])
    return list(range(2, count))  # after the generator and the size


def _retyped(op: Op, inputs: list[Variable], distribution: Variable) -> Variable:
    """An operation with an inner graph is built for its arguments' types, and a whole number has become a float."""
    if isinstance(op, AutoRegressiveRV):
        return op.rv_op(*inputs[:4], op.ar_order, op.constant_term)
    if isinstance(op, _LKJCholeskyCovRV):
        return op.rv_op(*inputs[1:])
    if type(op).__name__ == "LogitNormal":
        return LogitNormal.dist(*inputs[1:3], size=distribution.shape)
    return op.make_node(*inputs).outputs[distribution.index]
