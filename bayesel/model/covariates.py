"""The distribution of a response at new covariates, or the reason why there is none."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytensor.tensor as pt
from pymc import logp
from pymc.distributions.censored import CensoredRV
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Apply, Constant, Variable
from pytensor.graph.traversal import ancestors, toposort
from pytensor.tensor.basic import Alloc
from pytensor.tensor.shape import Shape, Shape_i
from pytensor.tensor.subtensor import AdvancedSubtensor, unflatten_index_variables

from bayesel.errors import BayeselError, quoted
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import fold_constants, rebuild, simplify, static_shape, substitute
from bayesel.model.distributions import is_random, whole_of_partly_observed
from bayesel.model.graph import constant_like, evaluate, named_like
from bayesel.model.posterior import Posterior
from bayesel.model.space import Space
from bayesel.numerics.arrays import Array

MERGED_FROM = 5  # rows; a shorter constant may as well be a list of weights or probabilities

type Containers = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Response:
    """An observed variable at given covariates."""

    distribution: Variable  # with one row if there are no covariates
    rows: tuple[int, ...]  # empty if there are no covariates
    event: tuple[int, ...]
    apply: Callable[[Callable, Variable], Variable]  # `pm.logp` or the like, at a value of any length
    space: Space  # of the parameters that the distribution reads
    points: Array  # their posterior draws


class ResponseTemplate:
    """An observed variable's distribution, with a placeholder for each `pm.Data` that it reads.

    Censoring is how the data were recorded, not part of what is predicted, so it is left out.
    """

    def __init__(self, posterior: Posterior, name: str) -> None:
        self._posterior, self.name, graph = posterior, name, posterior.subject.graph
        rv = next(rv for rv in graph.observed_rvs if rv.name == name)
        self._training = {key: graph.container_value(key) for key in graph.containers}
        self._slots = {key: pt.TensorType(x.dtype, [None] * x.ndim)(key) for key, x in self._training.items()}
        bound = {graph.containers[key]: named_like(graph.containers[key], slot) for key, slot in self._slots.items()}
        distribution = graph.distribution(rv, bound)
        if name in posterior.subject.gaps:
            distribution = _with_missing_rows(distribution)
        if isinstance(distribution.owner.op, CensoredRV):
            distribution = distribution.owner.inputs[0]
        if not is_random(distribution):
            raise BayeselError(
                f"{name!r} cannot be predicted with its dims transposed. Declare them in their own order."
            )
        self._row_ndim = distribution.ndim - distribution.owner.op.ndim_supp
        shape = static_shape(self._filled([distribution], {})[0])
        self.event = shape[self._row_ndim :]
        self._training_rows = shape[0] if self._row_ndim else 1
        self._size = [pt.scalar(dtype="int64") for _ in range(self._row_ndim)]
        self._distribution = change_dist_size(distribution, self._size)
        used = set(ancestors([self._log_density(self._distribution)]))
        self._used = [key for key, slot in self._slots.items() if slot in used]
        self._by_row = [key for key in self._used if self._training[key].shape[:1] == (self._training_rows,)]

    @property
    def covariates(self) -> Containers:
        return {key: self._training[key] for key in self._by_row}

    def at(self, data: Mapping[str, Any] | pd.DataFrame | None) -> Response:
        given = {} if data is None else {key: self._checked(key, data[key]) for key in self._used if key in data}
        length = max((len(given[key]) for key in self._by_row if key in given), default=1)
        for key in self._by_row:  # a lone value, unlike a list of one, holds for every row
            if data is not None and key in given and np.ndim(data[key]) < given[key].ndim:
                given[key] = np.repeat(given[key], length, axis=0)
        distribution = self._with_common_rows_merged(self._distribution)
        if data is not None:
            distribution = self._for_new_rows(distribution, given)
            self._check_indices(distribution, given)
        rows = self._log_densities(distribution, given).shape[1:]

        def apply(function: Callable, value: Variable) -> Variable:
            return self._filled([self._unsized(function(distribution, value, warn_rvs=False))], given)[0]

        sizes = {slot: pt.constant(np.int64(length)) for slot, length in zip(self._size, rows, strict=True)}
        (resized,) = self._filled(substitute([distribution], sizes), given)
        rows = () if math.prod(rows) == 1 and not (self._by_row and given) else rows
        return Response(resized, rows, self.event, apply, self._posterior.subject.space, self._posterior.points)

    def _for_new_rows(self, distribution: Variable, given: Containers) -> Variable:
        """The distribution with summaries of the covariates fixed, checked to act row by row."""
        if left_out := [key for key in self._by_row if key not in given]:
            raise BayeselError(f"predicting {self.name!r} needs new values of {quoted(left_out)}. Add them to `data`.")
        if len({len(given[key]) for key in self._by_row}) > 1:
            lengths = {key: len(given[key]) for key in self._by_row}
            raise BayeselError(
                f"the entries of `data` have different lengths, {lengths}. Give one value a row in each."
            )
        expected = self._log_densities(distribution, {})
        # Some old rows, in another order and number, must give the densities that they gave before.
        count = self._training_rows
        rows = np.array([count - 1, 0, count // 2, count // 3][: 4 if count == 3 else 3])
        probe = {key: self._training[key][rows] for key in self._by_row}
        try:
            distribution = self._with_summaries_fixed(distribution, probe)
            found = self._log_densities(distribution, probe)
            expected = expected[:, rows] if self._row_ndim and expected.shape[1] > 1 and probe else expected
            by_row = found.shape == expected.shape and (probe or not self._row_ndim or found.shape[1] == 1)
            if by_row and np.allclose(found, expected, rtol=1e-9, equal_nan=True):
                return distribution
        except (ValueError, AssertionError, IndexError):
            pass
        raise BayeselError(f"{self.name!r} cannot be predicted at new rows, because {self._obstacle(distribution)}")

    def _check_indices(self, distribution: Variable, given: Containers) -> None:
        """A new group has no parameter, and pandas codes it as −1, which NumPy would read as the last."""
        for node in toposort([distribution]):
            if not isinstance(node.op, AdvancedSubtensor):
                continue
            for axis, index in enumerate(unflatten_index_variables(node.inputs[1:], node.op.idx_list)):
                used = set() if isinstance(index, slice) else set(ancestors([index]))
                keys = [key for key in given if self._slots[key] in used]
                if not keys or index.dtype == "bool" or not used.isdisjoint(self._parameters):
                    continue
                new, old = (evaluate(self._filled([index], values)[0]) for values in (given, {}))
                length = static_shape(self._filled([node.inputs[0]], {})[0])[axis]
                if new.dtype.kind == "f" or new.max() >= length or new.min() < min(old.min(), 0):
                    raise BayeselError(
                        f"{quoted(keys)} picks one of {length} fitted levels, so must hold whole numbers from 0 to "
                        f"{length - 1}. A level that the model has not seen cannot be predicted."
                    )

    def _obstacle(self, distribution: Variable) -> str:
        inputs = [x for x in ancestors([self._log_density(distribution)]) if x.owner is None]
        fixed = [x for x in inputs if self._training_rows in getattr(x.type, "shape", ())]
        if latent := [x.name for x in fixed if not isinstance(x, Constant)]:
            return f"{quoted(latent)} has one value for each old row. Integrate it out, or index it by a pm.Data."
        if fixed:
            return (
                f"it uses a constant of shape {fixed[0].type.shape} with one value for each old row. "
                "Hold every covariate, and every other observed variable that it depends on, in pm.Data."
            )
        return f"each row depends on other rows of {quoted(self._used)}. Compute such features outside the model."

    def _with_summaries_fixed(self, distribution: Variable, probe: Containers) -> Variable:
        """Whatever is computed from all the rows, such as a mean to centre on, keeps its training value."""
        from_rows, from_parameters = {self._slots[key] for key in probe}, set(self._parameters)
        fixed: dict[Variable, Variable] = {}
        for node in toposort([distribution], blockers=from_rows):
            if not from_parameters.isdisjoint(node.inputs) or any(map(is_random, node.outputs)):
                from_parameters.update(node.outputs)
            elif any(x in from_rows or x in fixed for x in node.inputs) and not isinstance(node.op, Shape | Shape_i):
                for output in node.outputs:
                    (old,), (new,) = self._filled([output], {}), self._filled([output], probe)
                    if static_shape(old) == static_shape(new):
                        fixed[output] = old
                    else:
                        from_rows.add(output)
        return substitute([distribution], fixed)[0]

    def _with_common_rows_merged(self, distribution: Variable) -> Variable:
        """A constant whose rows are all alike, such as a column of ones, is no covariate."""
        merged = {
            x: pt.constant(x.data[:1])
            for x in ancestors([self._log_density(distribution)])
            if isinstance(x, pt.TensorConstant) and x.ndim >= max(self._row_ndim + len(self.event), 1)
            if len(x.data) == self._training_rows > MERGED_FROM and (x.data == x.data[:1]).all()
        }
        return substitute([distribution], merged)[0]

    @property
    def _parameters(self) -> list[Variable]:
        return [parameter.value for parameter in self._posterior.subject.space.parameters]

    def _log_density(self, distribution: Variable) -> Variable:
        """At one recorded value, for every row."""
        recorded = self._posterior.subject.graph.responses[self.name].ravel()
        value = np.resize(recorded, (1,) * self._row_ndim + self.event)
        return self._unsized(logp(distribution, pt.constant(value), warn_rvs=False))

    def _unsized(self, graph: Variable) -> Variable:
        """PyMC spreads a log density over the variable's size; here its shape follows from its arguments."""
        ones = {length: pt.constant(np.int64(1)) for length in self._size}

        def remake(node: Apply, inputs: list[Variable]) -> list[Variable] | None:
            if isinstance(node.op, Alloc) and not ones.keys().isdisjoint(ancestors(node.inputs[1:])):
                return [pt.second(pt.zeros(fold_constants(inputs[1:])), inputs[0])]
            return None

        return rebuild([graph], ones, remake)[0]

    def _log_densities(self, distribution: Variable, given: Containers) -> np.ndarray:
        """For two posterior draws."""
        space, graphs = self._posterior.subject.space, self._filled([self._log_density(distribution)], given)
        return Program(space.inputs, simplify(space.bind(graphs)))(*space.split(self._posterior.points[:2]))[0]

    def _filled(self, graphs: list[Variable], given: Containers) -> list[Variable]:
        values = self._training | given
        return fold_constants(substitute(graphs, {x: constant_like(x, values[key]) for key, x in self._slots.items()}))

    def _checked(self, key: str, values: Any) -> np.ndarray:
        old = self._training[key]
        try:
            new = np.asarray(values, dtype=float)
        except (TypeError, ValueError) as error:
            raise BayeselError(f"data[{key!r}] must be numeric, coded as in the model: {error}") from error
        if key in self._by_row and new.ndim == old.ndim - 1 and new.shape == old.shape[1:]:
            new = new[None]  # a single row
        first = int(key in self._by_row)
        if new.ndim != old.ndim or new.shape[first:] != old.shape[first:] or not new.size:
            wanted = ", ".join(["rows"] * first + [str(length) for length in old.shape[first:]])
            raise BayeselError(f"data[{key!r}] has shape {new.shape}, but the model needs ({wanted}).")
        if np.isnan(new).any():
            raise BayeselError(f"data[{key!r}] has missing values. Drop or fill those rows.")
        # Whole numbers may be indices; others are covariates that happened to be whole in training.
        return new.astype(old.dtype) if old.dtype.kind in "iub" and np.all(new == new.astype(old.dtype)) else new


def _with_missing_rows(distribution: Variable) -> Variable:
    """The distribution of all rows, where PyMC has kept only those with a response."""
    if (parts := whole_of_partly_observed(distribution)) is not None:
        return parts[0]
    rng, _, *arguments = distribution.owner.inputs
    selected = [x.owner is not None and isinstance(x.owner.op, AdvancedSubtensor) for x in arguments]
    arguments = [x.owner.inputs[0] if picked else x for x, picked in zip(arguments, selected, strict=True)]
    return distribution.owner.op.make_node(rng, None, *arguments).outputs[1]
