"""Guesses at how the labels of mixture components could be exchanged. Numerics tests each guess."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, product

import numpy as np

from bayesel.model.graph import Parameter
from bayesel.model.space import Space
from bayesel.numerics.arrays import Indices
from bayesel.numerics.target import Relabelling

MAX_COMPONENTS = 30
MAX_GUESSES = 200

type Move = tuple[str, Indices]
"""The field of `Relabelling` that some columns would go in, and those columns."""


def relabellings(space: Space) -> Iterator[Relabelling]:
    alike = defaultdict(list)
    for parameter in space.parameters:
        alike[type(parameter.distribution.owner.op), parameter.value.type.shape].append(parameter)
    lengths = {length for parameter in space.parameters for length in parameter.value.type.shape}
    for count in sorted(lengths | {len(group) for group in alike.values()}, reverse=True):
        if not 2 <= count <= MAX_COMPONENTS:
            continue
        choices = [_moves(space, parameter, count) for parameter in space.parameters]
        # Components may also be separate variables: mu_1, mu_2.
        choices += [
            [("blocks", np.stack([_columns(space, member).ravel() for member in group]))]
            for group in alike.values()
            if len(group) == count
        ]
        for guess in islice(product(*([*moves, None] for moves in choices if moves)), MAX_GUESSES):
            moves = [move for move in guess if move is not None]
            used = [column for _, columns in moves for column in columns.flat]
            if any(kind == "blocks" for kind, _ in moves) and len(set(used)) == len(used):
                yield Relabelling(
                    blocks=_gather(moves, "blocks", count),
                    simplices=_gather(moves, "simplices", count - 1),
                    labels=_gather(moves, "labels", 1)[0],
                )


def _columns(space: Space, parameter: Parameter) -> Indices:
    return np.arange(space.dim)[space.slices[parameter.name]].reshape(parameter.free.type.shape)


def _moves(space: Space, parameter: Parameter, count: int) -> list[Move]:
    columns, moves = _columns(space, parameter), []
    if parameter.discrete and np.all(space.coordinates.upper[columns] == count - 1):
        moves.append(("labels", columns.reshape(1, -1)))
    for axis, length in enumerate(parameter.value.type.shape):
        if length != count or axis >= columns.ndim:
            continue
        along = np.moveaxis(columns, axis, 0).reshape(columns.shape[axis], -1)
        if len(along) == count:
            moves.append(("blocks", along))
        elif parameter.transform is not None and parameter.transform.name == "simplex":
            moves.append(("simplices", along))
    return moves


def _gather(moves: list[Move], kind: str, rows: int) -> Indices:
    return np.hstack([np.empty((rows, 0), np.intp), *(columns for name, columns in moves if name == kind)])
