"""Where a model's observations sit in the user's data, missing values included."""

from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt

from bayesel.model.backend.rewriting import substitute
from bayesel.model.graph import evaluate
from bayesel.model.likelihood import Term
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Indices


@dataclass(frozen=True, eq=False)
class Places:
    """One way to number the user's data: how many places there are, and that of each pointwise entry."""

    count: int
    of_entries: Indices


def with_gaps(subject: Subject, term: Term) -> Array:
    """A term's response as the user gave it, with NaN where it is missing."""
    assert term.cells is not None
    if (gaps := subject.gaps.get(term.name)) is None:
        return np.atleast_1d(term.cells.values)
    (whole,) = subject.graph.bind([subject.graph.deterministics[term.name.removesuffix("_observed")]])
    value = gaps.parameter.value
    fillers = (pt.constant(np.full(value.type.shape, fill, value.dtype)) for fill in (0, 1))
    low, high = (evaluate(substitute([whole], {value: filler})[0]) for filler in fillers)
    result = np.full(low.shape, np.nan)
    result[low == high] = term.cells.values.ravel()
    return result


def entry_places(subject: Subject) -> Places:
    """Each observation of each variable in turn."""
    parts = [_places(subject, term)[0] for term in subject.terms]
    offsets = np.cumsum([0, *(part.count for part in parts)])
    return Places(int(offsets[-1]), np.concatenate([x.of_entries + offsets[i] for i, x in enumerate(parts)]))


def row_places(subject: Subject) -> Places | None:
    """The first axis, if it has the same length in every variable."""
    parts = [_places(subject, term)[1] for term in subject.terms]
    if len({part.count for part in parts}) > 1:
        return None
    return Places(parts[0].count, np.concatenate([part.of_entries for part in parts]))


def _places(subject: Subject, term: Term) -> tuple[Places, Places]:
    shape, entries = term.shape or (1,), np.arange(term.size)
    if (gaps := subject.gaps.get(term.name)) is not None:
        seen = ~np.isnan(with_gaps(subject, term))
        seen = seen.any(axis=-1) if gaps.joint else seen
        shape, entries = seen.shape or (1,), np.flatnonzero(seen)
    count = int(np.prod(shape))
    return Places(count, entries), Places(shape[0], entries // (count // shape[0]))
