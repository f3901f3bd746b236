"""Decide, before any number is computed, what a model's prior is and whether it integrates to one."""

import math
from dataclasses import dataclass

import numpy as np
from pymc.distributions.censored import CensoredRV
from pymc.distributions.continuous import FlatRV, HalfFlatRV
from pymc.distributions.custom import CustomSymbolicDistRV
from pymc.distributions.distribution import DiracDeltaRV
from pymc.distributions.multivariate import ICARRV, _LKJCholeskyCovRV
from pymc.distributions.transforms import Ordered, _default_transform
from pymc.logprob.transforms import ChainedTransform, LogTransform, Transform
from pytensor.graph import Constant, Op, Variable
from pytensor.graph.traversal import ancestors
from pytensor.tensor.random.op import RandomVariable

from bayesel.errors import BayeselError, quoted
from bayesel.model.backend.rewriting import tidy
from bayesel.model.candidate import Candidate
from bayesel.model.distributions import ONE_TURN, arguments, is_random, nested_ops
from bayesel.model.graph import ModelGraph, Parameter


def is_improper(distribution: Variable) -> bool:
    return any(isinstance(op, FlatRV | HalfFlatRV | ICARRV) for op in nested_ops(distribution))


@dataclass(frozen=True)
class PriorAudit:
    potentials: tuple[str, ...]  # those that belong to the prior
    improper: tuple[str, ...]  # parameters that rule out any evidence
    unverified: frozenset[str]  # parameters whose prior has to be integrated numerically
    log_masses: dict[str, float]  # of the other parameters' priors, in closed form


def potential_roles(candidate: Candidate, graph: ModelGraph) -> dict[str, str]:
    roles = dict(candidate.potentials or {})
    if unknown := [name for name in roles if name not in graph.potentials]:
        raise BayeselError(
            f"potentials names {quoted(unknown)}, but the model's Potentials are: "
            f"{quoted(graph.potentials) or 'none'}. Correct the name."
        )
    if not roles and len(graph.potentials) == 1 and not graph.observed_rvs:
        return dict.fromkeys(graph.potentials, "likelihood")
    if undeclared := [name for name in graph.potentials if name not in roles]:
        raise BayeselError(
            f"The Potential {quoted(undeclared)} could belong to the prior or to the likelihood, and the scores "
            f"depend on which. Declare it: bs.Candidate(model, potentials={dict.fromkeys(undeclared, 'prior')}), "
            "or 'likelihood' if it holds data."
        )
    return roles


def audit_prior(graph: ModelGraph, roles: dict[str, str]) -> PriorAudit:
    potentials = tuple(name for name, role in roles.items() if role == "prior")
    reshaped = graph.parents_of(graph.potentials[name] for name in potentials)
    improper, unverified, log_masses = [], set(reshaped), {}
    for name, parameter in graph.parameters.items():
        ops = nested_ops(parameter.distribution)
        if is_improper(parameter.distribution):
            # A Potential may yet make it proper; integrating the prior will tell.
            if name not in reshaped:
                improper.append(name)
        elif (log_mass := _known_log_mass(parameter)) is None or not all(map(_is_normalised, ops)):
            unverified.add(name)
        else:
            log_masses[name] = log_mass
    return PriorAudit(potentials, tuple(improper), frozenset(unverified), log_masses)


def refuse_point_masses(parameter: Parameter) -> None:
    if parameter.discrete:
        return
    if any(isinstance(op, CensoredRV | DiracDeltaRV) for op in nested_ops(parameter.distribution)):
        raise BayeselError(
            f"The prior of {parameter.name!r} puts mass on single points of a continuous scale, which no "
            "density can describe. Use a constant for a fixed value, or a Bernoulli indicator times a "
            "continuous variable for a spike and slab."
        )


def ordering(parameter: Parameter) -> tuple[Transform | None, Ordered] | None:
    """The parameter's transform as (the one applied first, `ordered`), if it has that form."""
    transform = parameter.transform
    if isinstance(transform, Ordered):
        return None, transform
    if isinstance(transform, ChainedTransform) and len(transform.transform_list) == 2:
        first, last = transform.transform_list
        return (first, last) if isinstance(last, Ordered) else None
    return None


def _is_normalised(op: Op) -> bool:
    if isinstance(op, CustomSymbolicDistRV):
        return bool(op.inline_logprob)
    return type(op).__module__.startswith(("pymc.", "pytensor."))


def _known_log_mass(parameter: Parameter) -> float | None:
    """The log of the prior mass that the parameter's transform leaves reachable."""
    distribution = parameter.distribution
    if not is_random(distribution):  # `pymc.dims` with its axes in another order
        distribution = next(variable for variable in ancestors([distribution]) if is_random(variable))
    if isinstance(distribution.owner.op, _LKJCholeskyCovRV):
        scales = distribution.owner.inputs[-1]
        if not isinstance(_default_transform(scales.owner.op, scales), LogTransform):
            return None
    if _covers_support(parameter.transform, distribution):
        return 0.0
    if (chain := ordering(parameter)) is None or not _is_exchangeable(distribution):
        return None
    first, ordered = chain
    if ordered.positive or not _covers_support(first, distribution):
        return None
    *rows, length = parameter.value.type.shape
    return -math.prod(rows) * math.lgamma(length + 1)


def _covers_support(transform: Transform | None, distribution: Variable) -> bool:
    default = _default_transform(distribution.owner.op, distribution)
    if transform is None or default is None:
        return transform is None
    if default.name == "circular":
        return transform is ONE_TURN
    if hasattr(transform, "args_fn") and hasattr(default, "args_fn"):
        return transform.args_fn.__code__ is default.args_fn.__code__
    return transform.name == default.name != "interval"


def _is_exchangeable(distribution: Variable) -> bool:
    """Whether the entries along the last axis are independent and alike, given the parents."""
    op = distribution.owner.op
    if not isinstance(op, RandomVariable) or op.ndim_supp or any(op.ndims_params):
        return False
    return all(
        argument.type.shape[-1] == 1
        or (isinstance(argument, Constant) and np.all(argument.data == argument.data[..., :1]))
        for argument in tidy(arguments(distribution))
    )
