"""What a Bambi model says, read without changing it."""

import copy
import math
import operator
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pytensor.tensor as pt
from formulae.terms.call_resolver import LazyCall, LazyOperator, LazyValue, LazyVariable, get_function_from_module
from pymc.logprob.transforms import Transform
from pytensor.graph import Variable

LOGARITHMS = ((np.log, math.e, 0), (np.log2, 2, 0), (np.log10, 10, 0), (np.log1p, math.e, 1))


class Logarithm(Transform):
    """The logarithm of a column plus `shift`."""

    name = "log"

    def __init__(self, column: str, base: float, shift: float) -> None:
        self.column, self.log_base, self.shift = column, np.float64(math.log(base)), np.float64(shift)

    def forward(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.log(value + self.shift) / self.log_base

    def backward(self, value: Variable, *inputs: Variable) -> Variable:
        return pt.exp(value * self.log_base) - self.shift

    def log_jac_det(self, value: Variable, *inputs: Variable) -> Variable:
        return value * self.log_base + np.log(self.log_base)


def private_copy(model: Any) -> Any:
    """An unbuilt copy. Of the user's namespaces, which a formula holds whole, it keeps the names that it uses."""
    words = set(re.findall(r"\w+", " ".join(model.formula.get_all_formulas()))) - set(model.data.columns)
    stand_ins: dict[int, Any] = {id(model.backend): None, id(model.data): None}
    for component in model.conditional_parameters.values():
        for names in component.design.env._namespaces:
            stand_ins[id(names)] = {word: names[word] for word in words if word in names}
        stand_ins |= {id(term.hsgp): None for term in component.hsgp_terms.values()}
        for term in component.group_specific_terms.values():  # a column for each group: large, and only read
            stand_ins |= {id(x): x for x in (term.grouper, *(part.value for part in term.term.factor.components))}
    return copy.deepcopy(model, stand_ins)


def has_default_priors(spec: Any) -> bool:
    if not spec.auto_scale:
        return False
    # `set_priors` marks every prior as the user's, so after it only those that it was given are known to be.
    later = spec._added_priors
    named = set(_keys(later.get("priors") or {})) | {kind for kind, prior in later.items() if prior is not None}

    def is_default(prior: Any, *names: str) -> bool:
        return hasattr(prior, "auto_scale") and (prior.auto_scale or (bool(later) and named.isdisjoint(names)))

    found = [is_default(component.prior, name) for name, component in spec.marginal_parameters.items()]
    for component in spec.conditional_parameters.values():
        found += [is_default(term.prior, name, "common") for name, term in component.common_terms.items()]
        found += [is_default(x.prior, name, "group_specific") for name, x in component.group_specific_terms.items()]
        found += [term.automatic_priors for term in component.hsgp_terms.values()]
        found += [is_default(component.intercept_term.prior, "Intercept")] if component.intercept_term else []
    return any(found)


def undefined_priors(spec: Any) -> list[str]:
    terms = [term for component in spec.conditional_parameters.values() for term in component.terms.values()]
    return [
        holder.name
        for holder in (*terms, *spec.marginal_parameters.values())
        if any(isinstance(x, np.ndarray) and np.any(x != x) for x in getattr(holder.prior, "args", {}).values())
    ]


def response_logarithm(response: Any) -> Logarithm | None:
    """The transform in a response such as ``np.log(y)``, ``log10(y + 1)`` or ``censored(np.log(t), status)``."""
    component = response.term.components[0]
    call = getattr(component, "call", None)
    if call is not None and is_wrapped(response):
        call = call.args[0] if call.args else None
    if not isinstance(call, LazyCall) or len(call.args) != 1 or call.kwargs:
        return None
    function, (inner,) = get_function_from_module(call.callee, component.env), call.args
    added = 0
    if isinstance(inner, LazyOperator) and inner.op is operator.add:
        inner, number = sorted(inner.args, key=lambda x: isinstance(x, LazyValue))
        if not isinstance(number, LazyValue):
            return None
        added = number.value
    if not isinstance(inner, LazyVariable):
        return None
    return next((Logarithm(inner.name, base, shift + added) for f, base, shift in LOGARITHMS if f is function), None)


def is_wrapped(response: Any) -> bool:
    """Whether the response's first column holds its values, and the others how they were recorded."""
    return bool(response.is_censored or response.is_weighted or is_bounded(response))


def is_bounded(response: Any) -> bool:
    return bool(response.is_truncated or response.is_constrained)


def _keys(priors: dict[str, Any]) -> Iterator[str]:
    for name, value in priors.items():
        yield from _keys(value) if isinstance(value, dict) else [name]
