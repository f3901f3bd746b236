"""Where a family's priors sit, and how the user replaces them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pymc as pm
from pymc.distributions.shape_utils import change_dist_size
from pytensor.graph import Variable
from pytensor.graph.traversal import ancestors

from bayesel.errors import BayeselError, quoted
from bayesel.model.distributions import is_random
from bayesel.numerics.arrays import Array

LOCATION_WIDTH = 2.0  # in units of `scale`


def settle(
    given: Mapping[str, Any], from_data: Callable[[], Mapping[str, Any]], columns: int = 1
) -> tuple[dict[str, Array], list[str]]:
    """Each of the `given` settings for every column, from the data where it is None, and a note of those."""
    taken = [name for name, value in given.items() if value is None]
    estimates = from_data() if taken else {}
    settings = {name: np.broadcast_to(estimates[name], columns) for name in taken}
    if flat := [name for name in taken if name != "location" and not np.all(settings[name] > 0)]:
        raise BayeselError(f"The data do not vary, so the priors can take no scale from them. Give {flat[0]}=.")
    settings |= {name: _checked(name, value, columns) for name, value in given.items() if value is not None}
    listed = ", ".join(f"{name}={_shown(settings[name])}" for name in taken)
    note = f"The default priors take {listed} from the data. For priors that precede the data, give these yourself."
    return settings, [note] if taken else []


def _checked(name: str, value: Any, columns: int) -> Array:
    kind = "finite" if name == "location" else "positive"
    message = f"{name} must be a {kind} number{', or one for each column' * (columns > 1)}, not {value!r}."
    try:
        values = np.broadcast_to(np.array(value, dtype=float), columns)
    except (TypeError, ValueError) as error:
        raise BayeselError(message) from error
    if not np.isfinite(values).all() or (kind == "positive" and values.min() <= 0):
        raise BayeselError(message)
    return values


def _shown(values: Array) -> str:
    text = ", ".join(f"{value:.4g}" for value in values)
    return text if len(values) == 1 else f"[{text}]"


@dataclass(eq=False)
class Priors:
    """Declares each parameter in the current model, with the user's prior if there is one."""

    replacements: Mapping[str, Variable] | None

    def __post_init__(self) -> None:
        self._declared: dict[str, None] = {}
        remedy = "as in priors={'sigma': pm.HalfNormal.dist(2)}"
        if not isinstance(self.replacements, Mapping | None):
            raise BayeselError(f"priors must map parameters' names to distributions, {remedy}.")
        for name, prior in (self.replacements or {}).items():
            if not isinstance(prior, Variable) or not is_random(prior) or any(x.name for x in _drawn(prior)):
                raise BayeselError(f"priors[{name!r}] must be a distribution that belongs to no model, {remedy}.")

    def declare(self, name: str, default: Variable, dims: tuple[str, ...] = ()) -> Any:
        model, prior = pm.modelcontext(None), (self.replacements or {}).get(name, default)
        self._declared[name] = None
        shape = tuple(len(model.coords[dim]) for dim in dims)
        event_ndim = prior.owner.op.ndim_supp
        if not _fits(prior.type.shape, shape, event_ndim) or prior.dtype != default.dtype:
            raise BayeselError(
                f"priors[{name!r}] must be continuous and broadcast to the shape {shape}, but it is "
                f"{prior.dtype} of shape {prior.type.shape}. Call the family separately for models that differ so."
            )
        # Resizing also copies it, so that no two models share a variable.
        return model.register_rv(change_dist_size(prior, shape[: len(shape) - event_ndim]), name, dims=dims or None)

    def check_all_used(self) -> None:
        if unused := [name for name in self.replacements or {} if name not in self._declared]:
            raise BayeselError(
                f"priors names {quoted(unused)}, but these models' parameters are {quoted(self._declared)}."
            )


def _drawn(prior: Variable) -> list[Variable]:
    return [variable for variable in ancestors([prior]) if is_random(variable)]


def _fits(own: tuple[int | None, ...], wanted: tuple[int, ...], event_ndim: int) -> bool:
    pairs = enumerate(zip(own[::-1], wanted[::-1], strict=False))
    return len(own) <= len(wanted) and all(a in (None, b) or (a == 1 and axis >= event_ndim) for axis, (a, b) in pairs)
