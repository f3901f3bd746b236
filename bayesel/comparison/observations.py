"""The observations that cross-validation deals into folds, common to all models."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayesel.comparison.alignment import SINGLE_PRECISION, align
from bayesel.criteria.elpd import require_separate_observations
from bayesel.errors import BayeselError, DataMismatchError, UndefinedScoreError, quoted
from bayesel.model.dependence import find_links
from bayesel.model.layout import Places, entry_places, row_places, with_gaps
from bayesel.model.likelihood import Measure
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array, Indices


class Observations:
    """Numbered in the order of the first model that can be cross-validated, or else of `data`.

    `refusals` says why each of the other models cannot be.
    """

    def __init__(self, subjects: Mapping[str, Subject], data: Any, estimators: bool, forward: bool) -> None:
        alignment = align(subjects)
        self.notes, self.refusals = alignment.notes, dict[str, str]()
        self.units: dict[str, Indices] = {}
        by_row = []
        for name, subject in subjects.items():
            try:
                tied = _needs_whole_rows(subject, forward)
            except UndefinedScoreError as error:
                self.refusals[name] = str(error)
                continue
            self.units[name] = alignment.units.get(name, np.arange(subject.n_units))
            by_row += [name] if tied or (estimators and len(subject.terms) == 1) else []
        if len(counts := {int(units.max()) + 1 for units in self.units.values()}) > 1:
            raise DataMismatchError(
                f"Models {quoted(self.units)} have different numbers of observations, {sorted(counts)}, so cannot "
                "share folds. Give the data behind each Potential as Candidate(observed=...)."
            )
        for name in by_row:
            rows = row_places(subjects[name])
            assert rows is not None
            self._relabel(name, rows.of_entries)
        self._first = next((subjects[name] for name in self.units), None)
        if self.units:
            first = next(iter(self.units))
            self._relabel(first, pd.factorize(self.units[first])[0])
        self.rows = self._rows(subjects, data) if estimators else np.empty((0, 0))
        self.count = int(next(iter(self.units.values())).max()) + 1 if self.units else len(self.rows)

    def times(self) -> Indices:
        """The row of each observation; several variables of one length run side by side."""
        if self._first is None:
            return np.arange(self.count)
        return self._of_observations((row_places(self._first) or entry_places(self._first)).of_entries)

    def fold_labels(self, labels: Any) -> Indices:
        """From labels of the observations or of the rows, with or without those that are missing."""
        if np.ndim(labels) == 0 or pd.isna(labels := np.asarray(labels).ravel()).any():
            raise BayeselError(
                "folds must be a count, a hold-out share between 0 and 1, 'loo', 'forward', or a label for each "
                "observation with none missing."
            )
        codes = pd.factorize(labels)[0]
        if len(codes) == self.count:
            return codes
        places: list[Places | None] = [entry_places(self._first), row_places(self._first)] if self._first else []
        if (match := next((x for x in places if x and x.count == len(codes)), None)) is None:
            raise BayeselError(
                f"folds has {len(codes)} labels, but there are {self.count} observations. Give one each."
            )
        result = self._of_observations(codes[match.of_entries])
        if np.any(result[next(iter(self.units.values()))] != codes[match.of_entries]):
            raise BayeselError("folds separates values that some model observes together. Give one label for each row.")
        return result

    def _of_observations(self, of_entries: Indices) -> Indices:
        result = np.empty(self.count, np.intp)
        result[next(iter(self.units.values()))] = of_entries
        return result

    def _relabel(self, name: str, of_entries: Indices) -> None:
        """Number every model's observations as one model's entries are."""
        labels = np.empty(self.units[name].max() + 1, np.intp)
        labels[self.units[name]] = of_entries
        labels = np.unique(labels, return_inverse=True)[1]
        self.units = {other: labels[units] for other, units in self.units.items()}

    def _rows(self, subjects: Mapping[str, Subject], data: Any) -> Array:
        """The table that density estimators are given."""
        given = None if data is None else _checked_table(data)
        name = next((x for x in self.units if all(term.cells for term in subjects[x].terms)), None)
        if name is None:
            if given is None or any(units.max() + 1 != len(given) for units in self.units.values()):
                raise BayeselError("Density estimators need the observations, one a row. Give them as data=.")
            return given
        rows = _response_table(name, subjects[name], self.units[name])
        if given is not None and not (given.shape == rows.shape and np.allclose(given, rows, SINGLE_PRECISION, 0)):
            raise DataMismatchError(f"`data` is not the response of model {name!r}, row for row. Leave `data` out.")
        return rows


def _needs_whole_rows(subject: Subject, forward: bool) -> bool:
    """Whether one variable is a covariate of another. Raises where held-out values would reach the fit."""
    if joint := [term.name for term in subject.terms if term.joint]:
        raise UndefinedScoreError(
            f"the likelihood of {quoted(joint)} is one joint term, from which no observation can be held out. "
            "Compare by evidence; or write it one observation at a time, given earlier values or a latent process."
        )
    try:
        require_separate_observations(subject)
    except UndefinedScoreError as error:
        raise UndefinedScoreError(str(error).partition("because ")[2]) from error
    links = find_links(subject)
    for link in links:
        if link.lag < 0 or (link.lag and not forward):
            raise UndefinedScoreError(
                f"{link.reader!r} has other rows of {link.source!r} among its covariates, so held-out values would "
                "reach the fit. Use folds='forward', with the rows in time order and only earlier ones as covariates."
            )
    if links and row_places(subject) is None:
        raise UndefinedScoreError(
            f"{links[0].reader!r} depends on the values of {links[0].source!r}, and the variables' rows cannot be "
            "paired to hold them out together. Compare by evidence."
        )
    return bool(links)


def _response_table(name: str, subject: Subject, units: Indices) -> Array:
    cells = [term.cells for term in subject.terms if term.cells is not None]
    if not all(np.isin(part.measures, (Measure.DENSITY, Measure.UNKNOWN)).all() for part in cells):
        raise DataMismatchError(
            f"Model {name!r} gives probabilities, of discrete or censored values, which cannot be compared with "
            "a density estimator's densities. Leave the estimators out."
        )
    offsets = np.cumsum([0, *(term.size for term in subject.terms)])
    owners = units[np.concatenate([part.units + offset for part, offset in zip(cells, offsets, strict=False)])]
    sizes, gaps = np.bincount(owners), [np.isnan(with_gaps(subject, term)) for term in subject.terms]
    if np.ptp(sizes) or any(x.ndim > 1 and np.any(x.any(axis=-1) != x.all(axis=-1)) for x in gaps):
        raise BayeselError(f"Model {name!r} has incomplete rows, which a density estimator cannot take. Drop them.")
    values = np.concatenate([part.values.ravel() for part in cells])
    return values[np.argsort(owners, kind="stable")].reshape(len(sizes), -1)


def _checked_table(data: Any) -> Array:
    try:
        table = np.array(data, dtype=float, ndmin=1)
    except (TypeError, ValueError) as error:
        raise BayeselError(f"`data` must be a numeric array with one observation a row: {error}") from error
    if not table.size or not np.isfinite(table).all():
        raise BayeselError("`data` is empty, or has missing or infinite values. Drop those rows.")
    return table.reshape(len(table), -1)
