"""The tables that guide a chain's moves, and the subsets that chains start from."""

from collections.abc import Sequence

import numpy as np

from bayesel.numerics.arrays import Indices, Mask
from bayesel.regression.chain import NONE, Rules
from bayesel.regression.columns import triangle
from bayesel.regression.family import Family
from bayesel.regression.problem import Problem

PARTNERS = 3
LARGEST_START = 50


def rules_for(problem: Problem, rng: np.random.Generator) -> Rules:
    space = problem.space
    children: list[list[int]] = [[] for _ in space.names]
    for term, parents in enumerate(space.parents):
        for parent in parents:
            children[parent].append(term)
    keys = rng.integers(1, 2**62, len(space.names), dtype=np.intp)
    relatives = _padded(space.parents), _padded(children)
    return Rules(space.kept, space.max_columns, space.widths, space.log_prior, *relatives, _partners(problem), keys)


def random_start(family: Family, rng: np.random.Generator) -> Mask:
    """An allowed subset of random size, so that chains which agree have come from far apart."""
    space = family.problem.space
    state, largest = space.smallest, min(space.free, space.max_columns // 2, LARGEST_START)
    terms = space.kept + rng.permutation(space.free)[: rng.integers(largest + 1)]
    for term in np.sort(terms):
        if space.has_room(term, space.count_columns(state), state.sum()) and state[space.parents[term]].all():
            state[term] = True
    # Later terms are never the parents of earlier ones.
    while not np.isfinite(family.log_evidence(state[None])[0]) and state.sum() > space.kept:
        state[np.flatnonzero(state)[-1]] = False
    return state


def _padded(lists: Sequence[Sequence[int] | Indices]) -> Indices:
    table = np.full((len(lists), max(map(len, lists))), NONE, dtype=np.intp)
    for row, values in zip(table, lists, strict=True):
        row[: len(values)] = values
    return table


def _partners(problem: Problem) -> Indices:
    """For each free term, the free terms most correlated with it, given the kept ones."""
    space, x = problem.space, triangle(problem.x.values)
    first = space.starts[space.kept]
    x = x[first:, first:] / np.linalg.norm(x[first:, first:], axis=0)
    table = np.full((len(space.names), max(1, min(PARTNERS, space.free - 1))), NONE, dtype=np.intp)
    starts = space.starts[space.kept :] - first
    for place in range(space.free if space.free > 1 else 0):
        correlations = np.abs(x[:, starts[place] : starts[place + 1]].T @ x).max(axis=0)
        closeness = np.maximum.reduceat(correlations, starts[:-1])
        closeness[place] = -1
        table[space.kept + place] = space.kept + np.argsort(-closeness, kind="stable")[: table.shape[1]]
    return table
