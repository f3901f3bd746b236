"""Posterior draws, to and from the DataTree that ArviZ reads."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayesel.errors import BayeselError, DataMismatchError, quoted
from bayesel.model.audit import is_improper
from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import static_shape
from bayesel.model.distributions import is_random
from bayesel.model.labels import labelled
from bayesel.model.prior import sorted_draw
from bayesel.model.simulation import simulator
from bayesel.model.space import Values
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array
from bayesel.turns import in_turn

MAX_STORED_VALUES = 25_000_000  # for any one Deterministic, and for the pointwise log likelihood
FEWEST_DRAWS_PER_CHAIN, FEWEST_DRAWS = 8, 100


class Posterior:
    """Equally weighted draws of a subject's parameters, one chain after another."""

    def __init__(self, subject: Subject, points: Array, seed: int, source: xr.DataTree | None = None) -> None:
        self.subject, self.points, self.seed, self.source = subject, points, seed, source
        self.chains = 1 if source is None else source["posterior"].sizes["chain"]

    @cached_property
    def values(self) -> Values:
        """Every parameter, including those that the data say nothing about and imputed responses."""
        graph, rng = self.subject.graph, np.random.default_rng(self.seed)
        values = self.subject.space.constrain(self.points)
        marginalised = {gaps.parameter.name: gaps for gaps in self.subject.gaps.values() if gaps.marginalised}
        for name, parameter in graph.parameters.items():
            improper = is_improper(parameter.distribution)
            if name not in values and not improper and parameter.parents <= values.keys():
                draw = marginalised[name].conditional_draw() if name in marginalised else sorted_draw(parameter)
                (values[name],) = simulator([draw], list(graph.parameters.values()))(values, len(self.points), rng)
        return {name: values[name] for name in graph.parameters if name in values}

    def quantity(self, name: str) -> xr.DataArray:
        """A parameter or Deterministic, along a leading dimension ``draw``."""
        graph = self.subject.graph
        if name not in self.values and name not in graph.deterministics:
            raise BayeselError(
                f"there is no variable {name!r}; it has {quoted([*self.values, *graph.deterministics]) or 'none'}. "
                "To average a quantity, give every model a pm.Deterministic of that name, if only a constant."
            )
        values = self.values.get(name)
        if values is None:
            (values,) = self._computed(graph.bind([graph.deterministics[name]]))
        return labelled(graph, {name: values}, ("draw",))[name].drop_vars("draw")

    @cached_property
    def idata(self) -> xr.DataTree:
        return self.tree(whole=True)

    @in_turn()
    def tree(self, whole: bool) -> xr.DataTree:
        """Unless `whole`, without Deterministics and the pointwise likelihood. A new tree is not kept."""
        if whole and "idata" in vars(self):
            return self.idata
        subject, graph, count = self.subject, self.subject.graph, len(self.points)
        derived = dict(zip(graph.deterministics, graph.bind(list(graph.deterministics.values())), strict=True))
        derived = {name: quantity for name, quantity in derived.items() if whole and self._storable(quantity)}
        groups = {"posterior": self.values | dict(zip(derived, self._computed(list(derived.values())), strict=True))}
        if whole and subject.terms and count * subject.n_units <= MAX_STORED_VALUES:
            parts = np.split(subject.pointwise(self.points), np.cumsum([t.size for t in subject.terms])[:-1], axis=1)
            pairs = zip(subject.terms, parts, strict=True)
            groups["log_likelihood"] = {term.name: part.reshape(count, *term.shape) for term, part in pairs}
        datasets = {group: self._by_chain(variables) for group, variables in groups.items()}
        if (translation := subject.candidate.translation) is not None:
            datasets["posterior"] = translation.as_reported(datasets["posterior"])
        tree = xr.DataTree.from_dict(datasets)
        responses = set(ancestors(graph.response_graphs.values()))
        covariates = {name: graph.container_value(name) for name, x in graph.containers.items() if x not in responses}
        for group, variables in (("observed_data", graph.responses), ("constant_data", covariates)):
            if variables:
                tree[group] = _without_slashes(labelled(graph, variables))
        if self.source is not None and "sample_stats" in self.source:
            tree["sample_stats"] = self.source["sample_stats"].to_dataset().copy(deep=True)
        return tree

    def _by_chain(self, variables: Values) -> xr.Dataset:
        length = len(self.points) // self.chains
        arrays = {name: x.reshape(self.chains, length, *x.shape[1:]) for name, x in variables.items()}
        dataset = _without_slashes(labelled(self.subject.graph, arrays, ("chain", "draw")))
        return dataset.assign_coords(chain=np.arange(self.chains), draw=np.arange(length))

    def _storable(self, quantity: Variable) -> bool:
        used = list(ancestors([quantity]))
        undrawn = {p.value for name, p in self.subject.graph.parameters.items() if name not in self.values}
        if any(map(is_random, used)) or not undrawn.isdisjoint(used):
            return False
        return math.prod(static_shape(quantity)) * len(self.points) <= MAX_STORED_VALUES

    def _computed(self, graphs: Sequence[Variable]) -> list[np.ndarray]:
        if not graphs:
            return []
        inputs = [self.subject.graph.parameters[name].value for name in self.values]
        return Program([pt.scalar(), *inputs], graphs)(np.zeros(len(self.points)), *self.values.values())


def _without_slashes(dataset: xr.Dataset) -> xr.Dataset:
    """A DataTree reads "/" as a path, so a dim's name gets the division slash, which looks the same."""
    return dataset.rename({dim: str(dim).replace("/", "\u2215") for dim in dataset.sizes if "/" in str(dim)})


def read_draws(subject: Subject, idata: xr.DataTree) -> Array:
    """The draws in `idata` in unconstrained space, of shape (chains, draws, columns)."""
    remedy = "Pass the draws of this very model, or leave `idata` out."
    posterior = idata["posterior"].to_dataset()
    if (translation := subject.candidate.translation) is not None:
        posterior = translation.as_sampled(posterior)
    _check_recorded_data(subject, idata, remedy)
    values = {}
    for parameter in subject.space.parameters:
        if parameter.name not in posterior:
            raise DataMismatchError(f"`idata` has no draws of {parameter.name!r}. {remedy}")
        draws = posterior[parameter.name].transpose("chain", "draw", ...).to_numpy()
        if draws.shape[2:] != parameter.value.type.shape:
            raise DataMismatchError(
                f"{parameter.name!r} has shape {draws.shape[2:]} in `idata`, but {parameter.value.type.shape} "
                f"in the model. {remedy}"
            )
        values[parameter.name] = draws.reshape(-1, *draws.shape[2:])
    points = subject.space.unconstrain(values)
    if not (finite := np.isfinite(points)).all():
        names = subject.space.coordinates.owners(~finite.all(axis=0))
        raise DataMismatchError(f"`idata` has draws of {quoted(names)} that the prior rules out. {remedy}")
    if np.isinf(sum(subject.density.log_densities(points))).any():
        raise DataMismatchError(f"`idata` has draws at which the model's density is zero. {remedy}")
    return points.reshape(posterior.sizes["chain"], posterior.sizes["draw"], -1)


def unusable_because(idata: xr.DataTree | None) -> str | None:
    """Why there is nothing to bridge from, if so."""
    if idata is None:
        return "no draws were given with Candidate(idata=...)"
    if "posterior" not in idata or not {"chain", "draw"} <= set(idata["posterior"].sizes):
        return "`idata` has no posterior group with chain and draw dimensions"
    sizes = idata["posterior"].sizes
    if sizes["draw"] < FEWEST_DRAWS_PER_CHAIN or sizes["chain"] * sizes["draw"] < FEWEST_DRAWS:
        return f"`idata` has fewer than {FEWEST_DRAWS} draws"
    return None


def _check_recorded_data(subject: Subject, idata: xr.DataTree, remedy: str) -> None:
    graph = subject.graph
    for group in {"observed_data", "constant_data"} & set(idata.children):
        for name in map(str, idata[group].data_vars):
            recorded = idata[group][name]
            if name in graph.responses:
                own = graph.responses[name]
            elif name in graph.containers:
                own = graph.container_value(name)
            else:
                continue
            # Row order leaves the posterior as it is.
            same = own.size == recorded.size and np.allclose(
                np.sort(own, None), np.sort(recorded.to_numpy(), None), 1e-6, 0
            )
            if not same:
                raise DataMismatchError(f"`idata` was sampled with other values of {name!r}. {remedy}")
