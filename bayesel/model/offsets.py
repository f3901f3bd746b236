"""Find the parameters whose width another one sets, as `sigma` sets that of `z` in ``sigma * z``.

However the product is written, stretching `z` then changes the model exactly as stretching `sigma` does.
"""

import math

import numpy as np
import pytensor.tensor as pt

from bayesel.model.backend.program import Program
from bayesel.model.graph import Parameter
from bayesel.model.identification import distribution_settings
from bayesel.model.space import Values
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array

STEP, MOST_ENTRIES = 1e-4, 2000
LARGEST_MISFIT = 0.02  # allows for the jitter in a Gaussian process's covariance
LEAST_PART = 0.05


def find_offsets(subject: Subject, values: Values) -> dict[str, list[str]]:
    """Each such parameter, with those that set its width. `values` are a few draws at which nothing overflows."""
    smooth = [parameter for parameter in subject.space.parameters if not parameter.discrete]
    if len(smooth) < 2:
        return {}
    # Shifting a real parameter stretches its exponential, which may be a scale.
    moves = [(parameter, False) for parameter in smooth] + [(p, True) for p in smooth if _on_real_line(p)]
    effects, offsets = _effects(subject, values, moves), {}
    for column, parameter in enumerate(smooth):
        others = [
            i for i, (p, shift) in enumerate(moves) if p is not parameter and (_on_real_line(parameter) or not shift)
        ]
        parts = np.linalg.lstsq(effects[:, others], effects[:, column], rcond=1e-4)[0]
        misfit = np.linalg.norm(effects[:, others] @ parts - effects[:, column])
        involved = [moves[i] for i, part in zip(others, parts, strict=True) if abs(part) > LEAST_PART]
        scales = [p.name for p, shift in involved if shift or _rank(p) < _rank(parameter)]
        if misfit < LARGEST_MISFIT and scales:
            offsets[parameter.name] = list(dict.fromkeys(scales))
    return offsets


def _on_real_line(parameter: Parameter) -> bool:
    return parameter.transform is None or parameter.transform.name == "zerosum"


def _rank(parameter: Parameter) -> tuple[bool, int]:
    """Of two factors, the scale is the positive one, or else the one with fewer entries."""
    return _on_real_line(parameter), math.prod(parameter.value.type.shape)


def _effects(subject: Subject, values: Values, moves: list[tuple[Parameter, bool]]) -> Array:
    """How each move (columns, of unit length) changes the arguments of the model's distributions."""
    parameters, count = subject.space.parameters, len(next(iter(values.values())))
    graphs = [x for parameter in parameters for x in distribution_settings(parameter.distribution)]
    for term in subject.terms:
        graphs += (term.distribution is not None and distribution_settings(term.distribution)) or [term.pointwise]
    program = Program([pt.scalar(), *(parameter.value for parameter in parameters)], graphs)

    def settings(parameter: Parameter, shift: bool, step: float) -> Array:
        own = values[parameter.name]
        changed = values | {parameter.name: own + step if shift else own * (1 + step)}
        outputs = [x.reshape(count, -1) for x in program(np.zeros(count), *(changed[p.name] for p in parameters))]
        return np.concatenate([x[:, :: math.ceil(x.shape[1] / MOST_ENTRIES) or 1].ravel() for x in outputs])

    with np.errstate(all="ignore"):
        ahead, behind = (np.column_stack([settings(*move, step) for move in moves]) for step in (STEP, -STEP))
        effects = np.where(np.abs(ahead - behind) > 1e-12 * np.abs(ahead), ahead - behind, 0)
    effects = effects[np.isfinite(effects).all(axis=1)]
    effects /= np.abs(effects).max(axis=1, keepdims=True, initial=1e-300)
    return effects / np.maximum(np.linalg.norm(effects, axis=0), 1e-300)
