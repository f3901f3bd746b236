"""Find responses that also serve as covariates, through which held-out values would reach a fit.

A lagged response is usually a plain array, so it is recognised by its values.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.censored import CensoredRV
from pytensor.graph.traversal import ancestors

from bayesel.model.backend.rewriting import fold_constants
from bayesel.model.layout import with_gaps
from bayesel.model.likelihood import Term
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array

LONGEST_LAG, COMPARED_ROWS = 60, 400
FEWEST_MATCHES = 8
BEYOND_CHANCE = 18.0  # the log of the number of orders that a matched series could have had


@dataclass(frozen=True)
class Link:
    """The distribution of `reader` uses the response of `source`, from `lag` rows earlier."""

    reader: str
    source: str
    lag: int


def find_links(subject: Subject) -> list[Link]:
    responses = {term.name: with_gaps(subject, term) for term in subject.terms if term.cells is not None}
    links = []
    for term in subject.terms:
        used, tables = set(ancestors([term.pointwise])), list(_covariates(term))
        if term.cells is None:  # any of a Potential's arrays may be its response
            lags = {abs(lag) for x in tables if x.shape == (term.size,) for table in tables for lag in _lags(x, table)}
            links += [Link(term.name, term.name, lag) for lag in sorted(lags - {0})]
        for name, response in responses.items():
            series = response.reshape(len(response), -1).T
            lags = {lag for table in tables for values in series[:LONGEST_LAG] for lag in _lags(values, table)}
            if name != term.name and subject.graph.response_constants.get(name) in used and not lags:
                lags = {0}
            if name == term.name and 0 in lags:
                # A Potential holds its own response. Elsewhere that is a recursion over the series.
                lags = lags - {0} if term.distribution is None else lags - {0} | {1}
            links += [Link(term.name, name, lag) for lag in sorted(lags)]
    return links


def _covariates(term: Term) -> Iterator[Array]:
    """The arrays of data that a term's distribution reads."""
    graph = term.pointwise if term.distribution is None else term.distribution
    if graph.owner is not None and isinstance(graph.owner.op, CensoredRV):  # its limits are often the response
        graph = graph.owner.inputs[0]
    for used in ancestors(fold_constants([graph])):
        if isinstance(used, pt.TensorConstant) and used.data.size >= FEWEST_MATCHES:
            yield np.atleast_1d(used.data.astype(float).squeeze())


def _lags(series: Array, table: Array) -> set[int]:
    if len(series) not in table.shape:
        return _traced(series, table.reshape(len(table), -1), aligned=False)
    columns = np.moveaxis(table, table.shape.index(len(series)), 0).reshape(len(series), -1)
    lags = _traced(series, columns, aligned=True)
    series, columns = series[:COMPARED_ROWS], columns[:COMPARED_ROWS]
    rises = np.diff(series[np.isfinite(series)])
    trend = bool(np.all(rises >= 0) or np.all(rises <= 0))  # then any other trend has the same order
    for lag in range(-(longest := min(LONGEST_LAG, len(series) // 2)), longest + 1):
        rows = np.arange(max(lag, 0), len(series) + min(lag, 0))
        if _same_series(series[rows - lag], columns[rows], exactly=trend or not lag):
            lags.add(lag)
    return lags


def _same_series(series: Array, columns: Array, exactly: bool) -> bool:
    """Whether a column is the series, or an increasing function of it such as its log, beyond chance."""
    if np.count_nonzero(np.diff(series)) < FEWEST_MATCHES:  # sorted rows match any dummy with as many steps
        return False
    order = np.argsort(series)[: np.isfinite(series).sum()]
    series, columns = series[order], columns[order]
    with np.errstate(invalid="ignore"):
        same = (
            columns == series[:, None]
            if exactly
            else np.sign(np.diff(series))[:, None] == np.sign(np.diff(columns.T)).T
        )
    if not same.all(axis=0).any():
        return False
    counts = np.unique(series, return_counts=True)[1]
    return bool(-counts @ np.log(counts / max(len(series), 1)) > BEYOND_CHANCE)


def _traced(series: Array, columns: Array, aligned: bool) -> set[int]:
    """Follow each value of a continuous response to other rows, as lags within the groups of a panel need."""
    values, sources = np.unique(series, return_index=True)
    if len(values) < 0.9 * np.isfinite(series).sum() or np.all(np.nan_to_num(values) % 1 == 0):
        return set()
    lags = set()
    for column in columns.T:
        places = np.minimum(np.searchsorted(values, column), len(values) - 1)
        rows = np.flatnonzero(values[places] == column)
        distances = rows - sources[places[rows]]
        distinct = len(np.unique(column[rows[distances != 0] if aligned else rows]))
        if distinct >= max(FEWEST_MATCHES, 0.4 * min(len(column), len(series))):
            lags |= {int(np.quantile(distances, 0.05, method="higher")) or 1} if aligned else {1}
    return lags
