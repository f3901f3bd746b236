"""A snapshot of a PyMC model as graphs over placeholders, one for each variable."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from numpy.random import Generator
from pymc.data import MinibatchOp
from pymc.distributions.simulator import SimulatorRV
from pymc.distributions.transforms import _default_transform
from pymc.logprob.basic import transformed_conditional_logp
from pymc.logprob.transforms import Transform
from pymc.variational.minibatch_rv import MinibatchRandomVariable
from pytensor.compile import SharedVariable
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors, explicit_graph_inputs
from pytensor.xtensor import as_xtensor
from pytensor.xtensor.type import XTensorType

from bayesel.errors import BayeselError, quoted
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import lower_dims, simplify, static_shape, substitute
from bayesel.model.distributions import ONE_TURN, dropped_constant, innermost, is_random, with_capped_degrees


@dataclass(frozen=True, eq=False)
class Parameter:
    """A free variable. Its graphs refer to its own placeholders and to its parents' `value`."""

    name: str
    value: Variable  # placeholder on the user's scale
    free: Variable  # placeholder in unconstrained space
    distribution: Variable
    transform: Transform | None
    constrained: Variable  # `value` from `free`
    unconstrained: Variable  # `free` from `value`
    log_jacobian: Variable
    parents: frozenset[str]

    @property
    def discrete(self) -> bool:
        return not self.value.dtype.startswith("float")


class ModelGraph:
    """The model as it stands now: a later `pm.set_data` changes nothing here."""

    def __init__(self, model: Any) -> None:
        self.free_rvs, self.observed_rvs = list(model.free_RVs), list(model.observed_RVs)
        self.potentials = {potential.name: potential for potential in model.potentials}
        self.deterministics = {quantity.name: quantity for quantity in model.deterministics}
        self.containers = {container.name: container for container in model.data_vars}
        self.coords = {dim: labels for dim, labels in model.coords.items() if labels is not None}
        self.dims = {name: tuple(dims) for name, dims in model.named_vars_to_dims.items()}
        self.response_graphs = {rv.name: model.rvs_to_values[rv] for rv in self.observed_rvs}
        self._rvs = {*self.free_rvs, *self.observed_rvs}
        self._refuse_random_densities()
        roots = [*self._rvs, *model.potentials, *model.deterministics, *model.data_vars]
        self.data = {
            shared: constant_like(shared, shared.get_value())
            for shared in ancestors([*roots, *self.response_graphs.values()])
            if isinstance(shared, SharedVariable) and not isinstance(shared.get_value(borrow=True), Generator)
        }
        self._bindings = dict(self.data)
        self.response_constants: dict[str, Variable] = {}
        self.responses = {rv.name: self._bind_response(rv) for rv in self.observed_rvs}
        self.parameters = {rv.name: self._bind_parameter(rv, model.rvs_to_transforms[rv]) for rv in self.free_rvs}
        self.log_densities = self._log_densities()

    def bind(self, graphs: Sequence[Variable], data: Mapping[Variable, Variable] | None = None) -> list[Variable]:
        """Graphs of the model, with placeholders for its parameters and constants for its data."""
        return [lower_dims(graph) for graph in substitute(graphs, {**self._bindings, **(data or {})})]

    def container_value(self, name: str) -> np.ndarray:
        return evaluate(self.bind([self.containers[name]])[0])

    def distribution(self, rv: Variable, data: Mapping[Variable, Variable] | None = None) -> Variable:
        """The distribution of a variable given its parents."""
        inputs = substitute(rv.owner.inputs, {**self._bindings, **(data or {})})
        node = rv.owner.clone_with_new_inputs(inputs, strict=False)
        return innermost(lower_dims(node.outputs[rv.index]))

    def parents_of(self, graphs: Iterable[Variable]) -> frozenset[str]:
        """The free variables that graphs of the model use directly."""
        used = set(ancestors(graphs, blockers=self._rvs))
        return frozenset(rv.name for rv in self.free_rvs if rv in used)

    def with_ancestors(self, names: Iterable[str]) -> list[Parameter]:
        """The named parameters and all they depend on, parents first."""
        needed = set(names)
        for parameter in reversed(self.parameters.values()):
            if parameter.name in needed:
                needed |= parameter.parents
        return [parameter for parameter in self.parameters.values() if parameter.name in needed]

    def _refuse_random_densities(self) -> None:
        for variable in [*self.free_rvs, *self.observed_rvs, *self.potentials.values()]:
            graphs = [variable, self.response_graphs.get(variable.name, variable)]
            ops = [used.owner.op for used in ancestors(graphs, self._rvs - {variable}) if used.owner]
            if any(isinstance(op, MinibatchOp | MinibatchRandomVariable) for op in ops):
                raise BayeselError(
                    f"{variable.name!r} uses Minibatch or total_size, so its density is not that of the data. "
                    "Build the model on all the rows, without either."
                )
            if any(isinstance(op, SimulatorRV) for op in ops):
                raise BayeselError(
                    f"{variable.name!r} is a Simulator, which has no likelihood to score. Give it a density."
                )

    def _bind_response(self, rv: Variable) -> np.ndarray:
        (observed,) = self.bind([self.response_graphs[rv.name]])
        if any(is_random(used) for used in ancestors([observed])):
            raise BayeselError(f"The data observed by {rv.name!r} are random. Observe fixed values.")
        values = evaluate(observed)
        self.response_constants[rv.name] = constant = pt.constant(values)
        self._bindings[rv] = named_like(rv, constant)
        return values

    def _bind_parameter(self, rv: Variable, transform: Transform | None) -> Parameter:
        inputs = substitute(rv.owner.inputs, self._bindings)
        distribution = self.distribution(rv)
        (resized,) = substitute([rv], self._bindings)
        value = pt.TensorType(rv.dtype, static_shape(resized))(rv.name)  # `pt.tensor` reads names as dtypes
        self._bindings[rv] = argument = named_like(rv, value)
        if transform is None and is_random(distribution):
            transform, argument = _default_transform(distribution.owner.op, distribution), value
            inputs = distribution.owner.inputs
        if transform is not None and transform.name == "circular":
            transform, argument = ONE_TURN, value
        parents = self.parents_of(rv.owner.inputs)
        if transform is None:
            free = pt.tensor(dtype="float64", shape=value.type.shape)
            graphs = free.astype(value.dtype), value.astype("float64"), pt.constant(np.float64(0))
            return Parameter(rv.name, value, free, distribution, None, *graphs, parents)
        free = pt.tensor(dtype="float64", shape=static_shape(transform.forward(argument, *inputs)))
        graphs = transform_graphs(transform, argument, free, inputs)
        return Parameter(rv.name, value, free, distribution, transform, *graphs, parents)

    def _log_densities(self) -> dict[str, Variable]:
        """The pointwise log density of each variable and Potential, on the user's scale."""
        rvs = [*self.free_rvs, *self.observed_rvs]
        values = {rv: rv.type() for rv in rvs}
        try:
            terms = transformed_conditional_logp(rvs, rvs_to_values=values, rvs_to_transforms={}) if rvs else []
        except (NotImplementedError, RuntimeError, ValueError) as error:
            raise BayeselError(
                f"PyMC cannot give the density of every one of {quoted(rv.name for rv in rvs)}: {error}"
            ) from error
        terms = [with_capped_degrees(rv, term) for rv, term in zip(rvs, terms, strict=True)]
        terms = self.bind(terms, {values[rv]: self._bindings[rv] for rv in rvs})
        densities = {
            rv.name: term if (constant := dropped_constant(rv)) is None else term + self.bind([constant])[0]
            for rv, term in zip(rvs, terms, strict=True)
        }
        for name, term in zip(self.potentials, self.bind(list(self.potentials.values())), strict=True):
            if any(is_random(used) for used in ancestors([term])):
                raise BayeselError(
                    f"The Potential {name!r} uses a random variable that is not part of this model. "
                    "Register that variable in the model, or remove it."
                )
            densities[name] = term
        return densities


def transform_graphs(
    transform: Transform, value: Variable, free: Variable, inputs: Sequence[Variable]
) -> tuple[Variable, Variable, Variable]:
    """`value` from `free`, `free` from `value`, and the log Jacobian, given the `inputs` of a distribution."""
    unconstrained = transform.forward(value, *inputs)
    labelled = named_like(unconstrained, free)
    constrained = pt.specify_shape(lower_dims(transform.backward(labelled, *inputs)), value.type.shape)
    log_jacobian = lower_dims(transform.log_jac_det(labelled, *inputs)).sum()
    return constrained.astype(value.dtype), lower_dims(unconstrained), log_jacobian


def evaluate(graph: Variable) -> np.ndarray:
    """The value of a graph that depends on no parameter."""
    if graph.owner is None:
        return np.array(graph.data)
    return np.array(Program([pt.scalar()], simplify([graph]))(np.zeros(1))[0][0])


def constant_value(graph: Variable) -> np.ndarray | None:
    """None if the graph depends on a parameter."""
    return None if any(True for _ in explicit_graph_inputs([graph])) else evaluate(graph)


def constant_like(container: Variable, values: Any) -> Variable:
    if isinstance(container.type, pt.TensorType | XTensorType):
        return named_like(container, pt.constant(np.array(values)))
    return container.type.make_constant(values)


def named_like(template: Variable, tensor: Variable) -> Variable:
    """`tensor` with the dimension names of `template`, if that has any."""
    return as_xtensor(tensor, dims=template.type.dims) if isinstance(template.type, XTensorType) else tensor
