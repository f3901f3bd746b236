"""A model with some of its priors made wider or narrower."""

from collections.abc import Callable, Collection
from copy import copy
from dataclasses import replace
from functools import cached_property, partial

from pymc import logp
from pymc.distributions.transforms import ChainedTransform, _default_transform
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayesel.errors import quoted
from bayesel.model.density import Density
from bayesel.model.distributions import dropped_constant, family, with_capped_degrees
from bayesel.model.graph import Parameter, transform_graphs
from bayesel.model.offsets import find_offsets
from bayesel.model.ranges import Range
from bayesel.model.space import Space
from bayesel.model.subject import Subject
from bayesel.model.widths import is_flat, widened, width_arguments
from bayesel.numerics.arrays import Array

PROBED_DRAWS, PROBED_SCALE = 6, 2.0


class Widening:
    """Which of a model's priors are scaled: those named, or else each whose width no hyperparameter sets.

    `skipped` gives the reason for every other prior that was in question.
    """

    def __init__(self, subject: Subject, var_names: Collection[str] | None, draws: Array) -> None:
        self.subject, self._values = subject, subject.space.constrain(draws[:PROBED_DRAWS])
        self._rules: dict[str, Callable[[float], Variable | None]] = {}
        self.skipped: dict[str, str] = {}
        self.flat: list[str] = []  # can be narrowed, but not widened
        self.moves_bounds = False
        self._named = var_names is not None
        imputed = {gaps.parameter.name for gaps in subject.gaps.values()}
        for parameter in subject.space.parameters:
            if parameter.name not in imputed and (var_names is None or subject.label(parameter.name) in var_names):
                self._consider(parameter)

    @property
    def scaled(self) -> list[str]:
        return list(map(self.subject.label, self._rules))

    def at(self, scale: float) -> Subject:
        distributions = {name: rule(scale) for name, rule in self._rules.items()}
        return _Widened(self.subject, distributions, self.moves_bounds)

    def _consider(self, parameter: Parameter) -> None:
        name, label, distribution = parameter.name, self.subject.label(parameter.name), parameter.distribution
        rule: Callable[[float], Variable | None] = partial(widened, distribution, fixed=self._set_by_hyperparameter)
        # A transform of the user's own may have bounds of its own.
        bounded = family(distribution) == "uniform" and not parameter.parents and name in self.subject.prior.log_masses
        span = Range(self.subject, parameter, self._values) if bounded else None
        rule = span.widened if span else rule
        if name in self._offsets:
            self.skipped[label] = f"takes its width from {quoted(self._offsets[name])}"
        elif (wide := rule(PROBED_SCALE)) is not None:
            self._rules[name] = rule
            self.moves_bounds |= bool(span and span.moves)
            self.flat += [label] if is_flat(wide) else []
        elif widths := width_arguments(distribution):
            scales = [x for argument in widths for x in self._hyperparameters_in(argument)]
            self.skipped[label] = f"takes its width from {quoted(dict.fromkeys(scales))}"
        else:
            kind = "fills all the range that the model allows" if span else "is of a kind that has no defined width"
            self.skipped[label] = f"cannot be scaled, because its prior {kind}"

    @cached_property
    def _offsets(self) -> dict[str, list[str]]:
        return {} if self._named else find_offsets(self.subject, self._values)

    def _set_by_hyperparameter(self, argument: Variable) -> bool:
        return not self._named and bool(self._hyperparameters_in(argument))

    def _hyperparameters_in(self, graph: Variable) -> list[str]:
        """A parameter of the likelihood is none: the data fix the noise, however wide its prior."""
        used, direct = set(ancestors([graph])), self.subject.likelihood_parents
        return [
            p.name for p in self.subject.space.parameters if p.value in used and not (p.discrete or p.name in direct)
        ]


class _Widened(Subject):
    """The data and the audit are the original's: every widened prior is of the same normalised family."""

    def __init__(self, original: Subject, distributions: dict[str, Variable], moves_bounds: bool) -> None:
        cached = {name for name, member in vars(Subject).items() if isinstance(member, cached_property)}
        vars(self).update({name: value for name, value in vars(original).items() if name not in cached})
        self._original, self._moves_bounds = original, moves_bounds
        self.graph = graph = copy(original.graph)
        graph.parameters, graph.log_densities = dict(graph.parameters), dict(graph.log_densities)
        for name, distribution in distributions.items():
            graph.parameters[name] = parameter = _with_distribution(graph.parameters[name], distribution)
            density = with_capped_degrees(distribution, logp(distribution, parameter.value))
            constant = dropped_constant(distribution)
            graph.log_densities[name] = density if constant is None else density + constant
        self.space = Space([graph.parameters[name] for name in original.space.slices])

    @cached_property
    def density(self) -> Density:
        density = self.density_without(None)
        if not self._moves_bounds:
            density.share_likelihood(self._original.density)
        return density

    @property
    def _undrawable(self) -> set[str]:
        # A very wide prior's draws may overflow, which says nothing against its density.
        return self._original._undrawable


def _with_distribution(parameter: Parameter, distribution: Variable) -> Parameter:
    if family(distribution) != "uniform":
        return replace(parameter, distribution=distribution)
    transform, value, free = parameter.transform, parameter.value, parameter.free
    if not isinstance(transform, ChainedTransform):  # the bounds that it maps to have to be the new ones
        transform = _default_transform(distribution.owner.op, distribution)
    graphs = transform_graphs(transform, value, free, distribution.owner.inputs)
    return Parameter(parameter.name, value, free, distribution, transform, *graphs, parameter.parents)
