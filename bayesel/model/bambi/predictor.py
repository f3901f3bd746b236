"""A Bambi model's response at any rows, as a graph of the fitted model's variables."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from bambi.backend.utils import get_distribution_from_likelihood, get_linkinv
from bambi.utils import get_aliased_name
from pytensor.graph import Variable

from bayesel.errors import BayeselError, quoted
from bayesel.model.bambi.rows import Rows
from bayesel.model.bambi.specification import is_bounded, is_wrapped
from bayesel.numerics.arrays import Array

type NewEffects = Callable[[str, str, list[str]], Variable]
"""From the names of a group-specific term, its factor and groups that were not fitted, to their effects."""


def response_at(spec: Any, rows: Rows, new_effects: NewEffects) -> Variable:
    """Censoring and weights are how the data were recorded, not part of what is predicted."""
    family, backend, recorded = spec.family, spec.backend, rows.response()
    arguments = {"observed": recorded[:, 0] if is_wrapped(spec.response_term) else recorded}
    arguments |= {name: component.output for name, component in backend.constant_components.items()}
    for name, component in spec.conditional_parameters.items():
        predictor = _linear_predictor(spec, component, rows, new_effects)
        if component.is_parent and hasattr(family, "transform_backend_eta"):
            predictor = family.transform_backend_eta(predictor, arguments)
        arguments[name] = get_linkinv(family.link[name], backend.INVLINKS)(predictor)
    observed = arguments["observed"]
    if hasattr(family, "transform_backend_kwargs"):
        arguments = family.transform_backend_kwargs(arguments)
    shape = (len(observed), *np.shape(arguments.pop("observed"))[1:])
    distribution = get_distribution_from_likelihood(family.likelihood)
    if is_bounded(spec.response_term):
        lower, upper = (None if np.isinf(bound).all() else bound for bound in recorded[:, 1:].T)
        return pm.Truncated.dist(distribution.dist(**arguments), lower, upper, shape=shape)
    with pm.Model(model=None):  # a family's own distribution need not have `dist`
        return distribution("response", **arguments, shape=shape)


def product(spec: Any, columns: Array, coefficients: Variable) -> Variable:
    """A design matrix times its coefficients, with a last axis for the categories of a response that has them."""
    return pt.dot(columns, coefficients.reshape((columns.shape[1], *_categories(spec))))


def _categories(spec: Any) -> tuple[int, ...]:
    return tuple(len(levels) for levels in spec.response_term.coords.values())


def _linear_predictor(spec: Any, component: Any, rows: Rows, new_effects: NewEffects) -> Variable:
    if component.hsgp_terms:
        raise BayeselError(f"{quoted(component.hsgp_terms)} cannot be predicted. Use bs(), or Bambi's own predict.")
    model, categories = spec.backend.model, _categories(spec)
    total = pt.zeros((rows.count, *categories))
    if component.intercept_term:
        total += model[get_aliased_name(component.intercept_term)]
    for term in component.offset_terms.values():
        total += rows.columns(term.term).reshape(rows.count, *[1] * len(categories))
    for term in component.common_terms.values():
        total += product(spec, rows.columns(term.term), model[get_aliased_name(term)])
    for term in component.group_specific_terms.values():
        (groups, new), effects = rows.groups(term), model[name := get_aliased_name(term)]
        effects = pt.concatenate([effects, new_effects(name, term.term.factor.name, new)]) if new else effects
        columns = rows.columns(term.term.expr)
        effects = effects.reshape((len(term.groups) + len(new), columns.shape[1], *categories))
        total += (effects[groups] * columns.reshape(*columns.shape, *[1] * len(categories))).sum(axis=1)
    return total
