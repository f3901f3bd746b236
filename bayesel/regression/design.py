"""A regression's data as arrays, with the names that belong to them."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pandas as pd

from bayesel.comparison.predictive import NewData
from bayesel.numerics.arrays import Array


class Term(NamedTuple):
    """What enters or leaves a subset as a whole."""

    name: str
    factors: frozenset[str]
    columns: tuple[str, ...]


class Covariates(NamedTuple):
    matrix: Array
    """The terms' columns side by side, without the intercept."""
    offset: Array | None
    trials: Array | None

    def add_offset(self, eta: Array) -> Array:
        return eta if self.offset is None else eta + self.offset


class Encoder(Protocol):
    frame: pd.DataFrame
    """The fitted rows of the variables."""

    @property
    def variables(self) -> frozenset[str]: ...

    def __call__(self, data: NewData) -> Covariates: ...


@dataclass(frozen=True, eq=False)
class Design:
    response_name: str
    response: Array
    response_levels: tuple[str, ...]
    terms: tuple[Term, ...]
    fitted: Covariates
    encoder: Encoder

    @property
    def column_names(self) -> list[str]:
        return [column for term in self.terms for column in term.columns]

    def covariates(self, data: NewData | None) -> Covariates:
        return self.fitted if data is None else self.encoder(data)
