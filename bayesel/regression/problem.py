"""Arranges a design for the search, and explains the columns that cannot take part."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from bayesel.errors import BayeselError, quoted
from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.regression.columns import (
    DEPENDENT,
    Standardised,
    dependences,
    independent,
    standardise,
    triangle,
)
from bayesel.regression.design import Design, Term
from bayesel.regression.model_priors import ModelPrior, log_prior_by_size
from bayesel.regression.space import Space

type TermNames = str | Iterable[str]

MAX_DEPENDENCES_NAMED = 5


@dataclass(frozen=True, eq=False)
class Problem:
    design: Design
    space: Space
    positions: Indices
    """Where the space's columns lie among the design's."""
    x: Standardised

    def regressors(self, matrix: Array) -> Array:
        """A column of ones, then the space's standardised columns."""
        return np.column_stack([np.ones(len(matrix)), (matrix[:, self.positions] - self.x.centre) / self.x.scale])

    def term_names(self, subsets: Mask) -> list[tuple[str, ...]]:
        """The terms of each subset, in the formula's order."""
        order = np.argsort(self.positions[self.space.starts[:-1]])
        names = np.array(self.space.names, dtype=object)[order]
        return [tuple(names[subset]) for subset in subsets[:, order]]

    def subset(self, terms: TermNames) -> Mask:
        """The subset with these terms and the kept ones."""
        space, names = self.space, {term.name for term in find_terms(self.design.terms, terms)}
        if idle := names - set(space.names):
            raise BayeselError(f"{quoted(sorted(idle))} cannot enter any subset; the result's notes say why.")
        subset = space.smallest | np.array([name in names for name in space.names], dtype=bool)
        for term in np.flatnonzero(subset):
            if lacking := [space.names[parent] for parent in space.parents[term] if not subset[parent]]:
                raise BayeselError(f"The interaction {space.names[term]!r} needs {quoted(lacking)} too.")
        if not independent(self.x.values[:, space.columns(subset)]).all():
            raise BayeselError(f"The terms {quoted(sorted(names))} are collinear. Leave one out.")
        return subset


def find_terms(terms: Sequence[Term], names: TermNames) -> list[Term]:
    """Terms by name; backticks, spacing and the order within an interaction may differ."""
    if not isinstance(names, Iterable):
        raise BayeselError(f"Terms are given as a list of names, not as {names!r}.")
    exact, loose = {term.name: term for term in terms}, {_spelling(term.name): term for term in terms}
    if isinstance(names, str) and _spelling(names) not in loose:
        # A label such as "a + I(b + c)", or "1" for no terms.
        names = [name for name in re.split(r"\+(?![^()]*\))", names) if name.strip() != "1"]
    wanted = [names] if isinstance(names, str) else list(map(str, names))
    if unknown := [name for name in wanted if _spelling(name) not in loose]:
        raise BayeselError(f"The formula has no term {quoted(unknown)}. Its terms are {quoted(exact)}.")
    return [exact.get(name) or loose[_spelling(name)] for name in wanted]


def _spelling(name: str) -> frozenset[str]:
    return frozenset(name.replace("`", "").replace(" ", "").replace('"', "'").split(":"))


def arrange(
    design: Design, keep: TermNames, model_prior: ModelPrior, max_terms: int | None
) -> tuple[Problem, list[str]]:
    """The problem, and notes on its constant and collinear columns."""
    x, max_columns = standardise(design.fitted.matrix), len(design.response) - 2
    parents = _parents(design.terms)
    kept = {needed for term in find_terms(design.terms, keep) for needed in (term, *parents[term])}
    # Wide terms come early, where enumeration handles them least often.
    ordered = sorted(design.terms, key=lambda term: (term not in kept, len(term.factors), -len(term.columns)))
    reduced = triangle(x.values)
    columns, notes = _usable_columns(design, reduced, ordered, parents, kept)
    number = {term: position for position, term in enumerate(columns)}
    kept_count = len(kept & set(columns))
    log_prior = log_prior_by_size(model_prior, len(columns) - kept_count)
    space = Space(
        names=tuple(term.name for term in columns),
        widths=np.array([len(found) for found in columns.values()], dtype=np.intp),
        parents=tuple(np.array([number[p] for p in parents[t] if p in number], dtype=np.intp) for t in columns),
        kept=kept_count,
        log_prior=log_prior if max_terms is None else log_prior[: max_terms + 1],
        max_columns=max_columns,
    )
    if space.starts[space.kept] > max_columns:
        raise BayeselError(
            f"The kept terms have {space.starts[space.kept]} columns, but {len(design.response)} rows "
            f"allow at most {max_columns}. Keep fewer."
        )
    positions = np.array([column for found in columns.values() for column in found], dtype=np.intp)
    problem = Problem(design, space, positions, Standardised(*(part[..., positions] for part in x)))
    return problem, notes + _collinearity_notes(space, reduced[:, positions])


def _parents(terms: Sequence[Term]) -> dict[Term, list[Term]]:
    """For each term, the formula's lower-order terms that it contains."""
    by_factors = {term.factors: term for term in terms}

    def parts(term: Term) -> Iterable[frozenset[str]]:
        if 2 ** len(term.factors) > len(terms):
            return (factors for factors in by_factors if factors < term.factors)
        sizes = range(1, len(term.factors))
        return (frozenset(part) for size in sizes for part in combinations(sorted(term.factors), size))

    return {term: [by_factors[part] for part in parts(term) if part in by_factors] for term in terms}


def _usable_columns(
    design: Design, x: Array, ordered: list[Term], parents: dict[Term, list[Term]], kept: set[Term]
) -> tuple[dict[Term, list[int]], list[str]]:
    """Each term's columns, less those that add nothing to the terms that always accompany it."""
    starts = dict(zip(design.terms, np.cumsum([0, *(len(t.columns) for t in design.terms)]), strict=False))
    usable: dict[Term, list[int]] = {}
    always: list[Term] = []
    notes = []
    for term in ordered:
        company = [other for other in dict.fromkeys(always + parents[term]) if other in usable]
        before = [column for other in company for column in usable[other]]
        own = starts[term] + np.arange(len(term.columns))
        adds = independent(x[:, [*before, *own]])[len(before) :]
        varies = x[:, own].any(axis=0)
        cause = "constant"
        if varies[~adds].any():
            cause = f"determined by {quoted(other.name for other in company) or 'its other columns'}"
        if not adds.any():
            notes.append(f"The term {term.name!r} is {cause}, so it is left out, with inclusion probability 0.")
            continue
        if not adds.all():
            idle = quoted(np.array(term.columns)[~adds])
            notes.append(f"The term {term.name!r} enters without its columns {idle}, which are {cause}.")
        usable[term] = own[adds].tolist()
        always += [term] if term in kept else []
    return usable, notes


def _collinearity_notes(space: Space, x: Array) -> list[str]:
    owner = np.repeat(np.arange(len(space.names)), space.widths)
    groups = dependences(x) if x.size else []
    # With more columns than rows, every column depends on enough others; only small groups are news.
    if x.shape[1] > space.max_columns + 1:
        copies = np.argwhere(np.triu(np.abs(x.T @ x) > 1 - DEPENDENT / 2, 1))
        groups = [*copies, *(group for group in groups if len(group) <= space.max_columns)]
    sets = list(dict.fromkeys(tuple(np.unique(owner[group])) for group in groups))
    notes = [
        f"The terms {quoted(space.names[term] for term in terms)} are collinear. Subsets with all of them "
        "get probability 0, and they share the inclusion probability that one alone would have."
        for terms in sets[:MAX_DEPENDENCES_NAMED]
    ]
    if len(sets) > MAX_DEPENDENCES_NAMED:
        notes.append(f"{len(sets) - MAX_DEPENDENCES_NAMED} more groups of terms are collinear.")
    return notes
