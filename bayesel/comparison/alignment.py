"""Check that models describe the same data, and pair their observations."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import permutations

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from bayesel.errors import DataMismatchError, quoted
from bayesel.model.likelihood import Cells, Measure
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Indices

MAX_REORDERED_VARIABLES = 5
SINGLE_PRECISION = 2e-7
DESCRIPTIONS = {
    Measure.DENSITY: "a density",
    Measure.MASS: "a probability mass",
    Measure.RIGHT_CENSORED: "a right-censored probability",
    Measure.LEFT_CENSORED: "a left-censored probability",
}


@dataclass(frozen=True, eq=False)
class Alignment:
    units: dict[str, Indices]  # by model: the common observation that each pointwise entry belongs to
    notes: dict[str, str]


@dataclass(frozen=True, eq=False)
class Record:
    """All of one model's recorded values, ravelled."""

    name: str
    variables: list[str]
    parts: list[Cells]
    values: Array
    measures: np.ndarray
    units: Indices
    weights: Array  # the power to which each value's likelihood is raised

    def __str__(self) -> str:
        return f"{self.name!r} ({quoted(self.variables) or 'no data'})"


def align(subjects: Mapping[str, Subject]) -> Alignment:
    records = {name: record for name, subject in subjects.items() if (record := record_of(name, subject))}
    unchecked = (
        "Its data could not be checked against the other models', because a Potential hides them. "
        "Give them as Candidate(observed=...)."
    )
    notes = {name: unchecked for name in subjects if name not in records and len(subjects) > 1}
    if not records:
        return Alignment({}, notes)
    # The reference is the model that says most about how its values were measured.
    reference = min(records.values(), key=lambda record: int(np.sum(record.measures == Measure.UNKNOWN)))
    paired = {name: record.units[pairing(reference, record)] for name, record in records.items()}
    separable = {name: units for name, units in paired.items() if not any(t.joint for t in subjects[name].terms)}
    return Alignment(_common_units(separable, {name: subjects[name].n_units for name in separable}), notes)


def record_of(name: str, subject: Subject) -> Record | None:
    parts = [term.cells for term in subject.terms if term.cells is not None]
    if len(parts) < len(subject.terms):
        return None
    offsets = np.cumsum([0, *(term.size for term in subject.terms)])
    values = np.concatenate([[], *(part.values.ravel() for part in parts)])
    measures = np.concatenate([[], *(part.measures for part in parts)])
    units = np.concatenate([[], *(part.units + offset for part, offset in zip(parts, offsets, strict=False))])
    translation = subject.candidate.translation
    weights = np.ones(len(values)) if translation is None or translation.weights is None else translation.weights
    return Record(name, [term.name for term in subject.terms], parts, values, measures, units.astype(np.intp), weights)


def pairing(reference: Record, other: Record) -> Indices:
    """The position in `other` of each of the reference's values."""
    head = f"Models {reference} and {other} do not describe the same data"
    if len(reference.values) != len(other.values):
        raise DataMismatchError(
            f"{head}: one has {len(reference.values)} values and the other {len(other.values)}. Give every model "
            "the same rows, in the same form: counts and their separate trials are different data."
        )
    orders = (order for order in _arrangements(reference, other) if _equal(reference.values, other.values[order]))
    if (order := next(orders, None)) is None:
        if _equal(np.sort(reference.values), np.sort(other.values)):
            raise DataMismatchError(
                f"{head} beyond doubt: their values agree only in another order, and ties make the pairing "
                "ambiguous. Put the rows in the same order in every model."
            )
        raise DataMismatchError(
            f"{head}: their values differ. If one observes a function of the other's response, declare it, as in "
            "Candidate(model, response_transform=pm.distributions.transforms.log). Note that a discrete "
            "distribution cuts its data down to whole numbers."
        )
    if not _equal(reference.weights, other.weights[order]):
        raise DataMismatchError(f"{head}: they weight their rows differently. Give every model the same weights.")
    ours, theirs = reference.measures, other.measures[order]
    if (clash := (ours != theirs) & (ours != Measure.UNKNOWN) & (theirs != Measure.UNKNOWN)).any():
        first = int(np.argmax(clash))
        raise DataMismatchError(
            f"{head} under the same measure: for the value {reference.values[first]:g}, one gives "
            f"{DESCRIPTIONS[Measure(ours[first])]} and the other {DESCRIPTIONS[Measure(theirs[first])]}, which "
            "cannot be compared. Make every model discrete or every model continuous, with the same censoring."
        )
    return order


def _arrangements(reference: Record, other: Record) -> Iterator[Indices]:
    """Orders of `other`'s values that pair them with the reference's without doubt, if they match."""
    ours = list(_layouts(reference))
    for theirs in _layouts(other):
        for layout in ours[:1] if len(ours) > 2 and len(other.parts) > 2 else ours:
            yield theirs[np.argsort(layout)]
    rows = [record.parts[0].values for record in (reference, other) if len(record.parts) == 1]
    by_row = len(rows) == 2 and rows[0].ndim > 1 and rows[0].shape == rows[1].shape
    for width in {1, rows[0][0].size} if by_row else {1}:
        tables = [record.values.reshape(-1, width) for record in (reference, other)]
        if len(np.unique(tables[0], axis=0)) == len(tables[0]):
            ranks, order = np.argsort(np.lexsort(tables[0].T)), np.lexsort(tables[1].T)
            yield (order[ranks, None] * width + np.arange(width)).ravel()


def _layouts(record: Record) -> Iterator[Indices]:
    """The variables in any order, and the columns of a lone matrix as if they were variables."""
    blocks = np.split(np.arange(len(record.values)), np.cumsum([part.values.size for part in record.parts])[:-1])
    for order in permutations(blocks) if len(blocks) <= MAX_REORDERED_VARIABLES else [tuple(blocks)]:
        yield np.concatenate(order)
    if len(record.parts) == 1 and record.parts[0].values.ndim > 1:
        yield blocks[0].reshape(record.parts[0].values.shape).ravel("F")


def _equal(a: Array, b: Array) -> bool:
    """Equal but for rounding, such as single precision or a transform and its inverse leave."""
    slack = np.minimum(SINGLE_PRECISION * np.abs(a), 1e-3 * a.std() if len(a) > 1 else np.inf)
    return bool(np.all(np.abs(a - b) <= slack + 1e-12 * np.abs(a).max(initial=0)))


def _common_units(paired: Mapping[str, Indices], sizes: Mapping[str, int]) -> dict[str, Indices]:
    """The finest grouping of values that splits no model's observation: rows, if any model has rows."""
    if not paired or not (cells := len(next(iter(paired.values())))):
        return {}
    offsets = np.cumsum([cells, *sizes.values()])
    targets = np.concatenate([units + offset for units, offset in zip(paired.values(), offsets, strict=False)])
    links = coo_array((np.ones(len(targets)), (np.tile(np.arange(cells), len(paired)), targets)), (offsets[-1],) * 2)
    _, labels = connected_components(links, directed=False)
    return dict(zip(paired, np.split(labels.astype(np.intp), offsets[:-1])[1:], strict=True))
