"""One model's programs, reused for others that differ from it only in the values of constants."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from pytensor.graph import Constant, Variable
from pytensor.graph.traversal import ancestors, toposort

from bayesel.model.backend.program import Program
from bayesel.model.backend.rewriting import simplify, substitute
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array
from bayesel.numerics.target import Delegate, Target


class Outline(NamedTuple):
    """A model's log prior and log likelihood. Two with equal `steps` and `constants` are the same function."""

    totals: list[Variable]
    steps: list[object]
    constants: list[Constant]


class Template:
    """The constants in which two examples differ become inputs; any other difference is another model."""

    def __init__(self, example: Subject, other: Subject) -> None:
        self._example, self._outline, second = example, _outline(example), _outline(other)
        pairs = (
            zip(self._outline.constants, second.constants, strict=True) if second.steps == self._outline.steps else ()
        )
        self._varying = [place for place, (a, b) in enumerate(pairs) if not _equal(a, b)]

    @property
    def prior_varies(self) -> bool:
        used = set(ancestors(self._outline.totals[:1]))
        return any(self._outline.constants[place] in used for place in self._varying)

    def target(self, subject: Subject) -> Target | None:
        """`subject`'s density, but with the example's prior draws; None if it is another model."""
        outline, varying = _outline(subject), set(self._varying)
        if outline.steps != self._outline.steps:
            return None
        pairs = enumerate(zip(self._outline.constants, outline.constants, strict=True))
        if not all(place in varying or _equal(a, b) for place, (a, b) in pairs):
            return None
        return _Filled(self._example, self._program, [outline.constants[place].data for place in self._varying])

    @cached_property
    def _program(self) -> Program:
        inputs = {(constant := self._outline.constants[place]): constant.type() for place in self._varying}
        totals = simplify(substitute(self._outline.totals, inputs))
        return Program(self._example.space.inputs, totals, list(inputs.values()))


class _Filled(Delegate):
    def __init__(self, example: Subject, program: Program, constants: Sequence[np.ndarray]) -> None:
        super().__init__(example.density)
        self._space, self._program, self._constants = example.space, program, constants

    @property
    def differentiable(self) -> bool:
        return False

    def log_densities(self, points: Array) -> tuple[Array, Array]:
        log_prior, log_likelihood = self._program(*self._space.split(np.nan_to_num(points)), *self._constants)
        possible = np.isfinite(log_prior) & np.isfinite(points).all(axis=1)
        return np.where(possible, log_prior, -np.inf), np.where(
            possible & np.isfinite(log_likelihood), log_likelihood, -np.inf
        )


def _outline(subject: Subject) -> Outline:
    totals = subject.space.bind(subject.log_totals())
    numbers = {variable: number for number, variable in enumerate(subject.space.inputs)}
    steps: list[object] = [variable.type for variable in subject.space.inputs]
    constants = []
    for node in toposort(totals):
        for variable in node.inputs:
            if variable not in numbers:
                numbers[variable] = len(numbers)
                constants.append(variable)
                steps.append(variable.type)
        steps.append((node.op, *(numbers[variable] for variable in node.inputs)))
        numbers |= {variable: len(numbers) + place for place, variable in enumerate(node.outputs)}
    return Outline(totals, [*steps, *map(numbers.get, totals)], constants)


def _equal(a: Variable, b: Variable) -> bool:
    return isinstance(a, Constant) and isinstance(b, Constant) and (a is b or a.signature() == b.signature())
