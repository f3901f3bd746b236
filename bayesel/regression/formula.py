"""From a formula and a table to arrays. The only module that uses formulaic."""

import ast
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from formulaic import Formula, SimpleFormula, model_matrix
from formulaic.errors import DataMismatchWarning, FormulaicError
from formulaic.parser.types import Factor
from formulaic.utils.code import sanitize_variable_names

from bayesel.comparison.predictive import NewData
from bayesel.errors import BayeselError, quoted
from bayesel.numerics.arrays import Array
from bayesel.regression.cells import as_frame, complete_rows, select, with_plain_types
from bayesel.regression.design import Covariates, Design, Term

# Formulas see the data, NumPy as `np` and formulaic's transforms, but never the caller's variables.
CONTEXT = {"offset": np.asarray}
MIN_ROWS = 4  # with fewer, a Gaussian model's coefficients have no posterior variance
MAX_COLUMNS = 5000


def read_design(text: str, data: NewData, trials: str | None) -> tuple[Design, list[str]]:
    """The design, and notes on what was left out of it."""
    frame = as_frame(data)
    responses = _variables(_parse(text, []).lhs, frame)
    formula = _parse(text, [name for name in frame.columns if name != trials and name not in responses])
    extra = [] if trials is None else [trials]
    predictors = list(dict.fromkeys(_variables(formula.rhs, frame) + extra))
    frame, notes = complete_rows(select(frame, list(dict.fromkeys(responses + predictors))))
    if len(frame) < MIN_ROWS:
        raise BayeselError(" ".join([*notes, f"At least {MIN_ROWS} complete rows are needed, not {len(frame)}."]))
    labels = _variables((term for term in formula.rhs if "C(" in str(term)), frame)
    frame = with_plain_types(frame, labels)
    _check_levels(frame[predictors])
    with _evaluating():
        matrices = model_matrix(formula, frame, context=CONTEXT, na_action="raise")
    encoder = FormulaEncoder(matrices.rhs, frame[predictors], labels, trials)
    name, response, levels = _response(matrices.lhs)
    return Design(name, response, levels, encoder.terms, encoder.fitted, encoder), notes


class FormulaEncoder:
    """Builds the columns of new rows as those of the fitted rows were built."""

    def __init__(self, matrix: Any, frame: pd.DataFrame, labels: list[str], trials: str | None) -> None:
        self.spec, self.frame, self.labels, self.trials = matrix.model_spec, frame, labels, trials
        self.variables = frozenset(frame.columns)
        indices = {term: found for term, found in self.spec.term_indices.items() if term.degree}
        self.offsets = [index for term in indices if _is_offset(term) for index in indices[term]]
        regressors = {term: found for term, found in indices.items() if not _is_offset(term)}
        self.columns = [index for found in regressors.values() for index in found]
        _check_width(len(self.columns))
        _check_coding(list(regressors), set(self.spec.factor_contrasts))
        names = pd.Index(self.spec.column_names)
        if names.has_duplicates:
            raise BayeselError(f"Two columns would be named {quoted(names[names.duplicated()])}. Rename one.")
        self.terms = tuple(
            Term(str(term), frozenset(f.expr for f in term.factors), tuple(names[found]))
            for term, found in regressors.items()
        )
        self.values = _finite(matrix)
        self.fitted = self._covariates(self.values, frame)
        self._latest = frame, self.fitted

    def __call__(self, data: NewData) -> Covariates:
        rows = select(as_frame(data), list(self.frame.columns))
        # Every part of an average asks for the same rows.
        latest = self._latest
        if not rows.equals(latest[0]):
            self._latest = latest = rows.copy(), self._encode(rows)
        return latest[1]

    def _encode(self, rows: pd.DataFrame) -> Covariates:
        if rows.isna().any(axis=None):
            holed = rows.columns[rows.isna().any()]
            raise BayeselError(f"The new rows have missing cells in {quoted(holed)}. Fill or drop them.")
        if not len(rows):
            raise BayeselError("data has no rows to predict at.")
        rows = self._like_fitted(with_plain_types(rows, self.labels))
        # Beside the fitted rows, an expression that looks across rows gives itself away.
        both = pd.concat([self.frame, rows], ignore_index=True)
        with _evaluating():
            values = _finite(self.spec.get_model_matrix(both, context=CONTEXT))
        old, new = np.split(values, [len(self.frame)])
        moved = (np.abs(old - self.values) > 1e-9 * np.abs(self.values).max(axis=0)).any(axis=0)
        if moved.any():
            raise BayeselError(
                f"{quoted(np.array(self.spec.column_names)[moved])} would change its meaning at new rows. "
                "Use center(), scale() or poly(), which remember the fitted rows, or compute it beforehand."
            )
        return self._covariates(new, rows)

    def _like_fitted(self, rows: pd.DataFrame) -> pd.DataFrame:
        for name, fitted in self.frame.items():
            if isinstance(fitted.dtype, pd.CategoricalDtype):
                if unseen := set(rows[name]) - set(fitted.cat.categories):
                    raise BayeselError(
                        f"Column {name!r} has the new levels {quoted(sorted(map(str, unseen)))}. "
                        f"The fitted levels are {quoted(fitted.cat.categories)}."
                    )
                rows[name] = rows[name].astype(object).astype(fitted.dtype)
            elif not pd.api.types.is_numeric_dtype(np.asarray(rows[name])):
                raise BayeselError(f"Column {name!r} was fitted as numbers, but the new rows hold labels.")
            elif fitted.dtype == bool and not rows[name].isin([0, 1]).all():
                raise BayeselError(f"Column {name!r} was fitted as True or False, but has other values.")
            else:
                rows[name] = np.asarray(rows[name], dtype=bool if fitted.dtype == bool else None)
        return rows

    def _covariates(self, values: Array, frame: pd.DataFrame) -> Covariates:
        offset = values[:, self.offsets].sum(axis=1) if self.offsets else None
        trials = None if self.trials is None else _trials(frame[self.trials])
        return Covariates(values[:, self.columns], offset, trials)


@contextmanager
def _evaluating() -> Iterator[None]:
    # Values such as log(0) are reported afterwards, by name.
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("error", DataMismatchWarning)
        try:
            yield
        except (FormulaicError, DataMismatchWarning, SyntaxError, TypeError, ValueError) as error:
            raise BayeselError(
                f"The formula cannot be used: {str(error).splitlines()[0]} Check its syntax, and that each "
                "expression is defined on every row, as a log of a negative number is not."
            ) from error


def _parse(text: str, columns: list[str]) -> Any:
    """`columns` are those that a dot stands for."""
    if not isinstance(text, str):
        raise BayeselError(f"formula must be text such as 'y ~ a + b', not {type(text)}.")
    with _evaluating():
        formula: Any = Formula(text, _context={"__formulaic_variables_available__": columns})
    if not all(isinstance(getattr(formula, side, None), SimpleFormula) for side in ("lhs", "rhs")):
        raise BayeselError(f"The formula {text!r} must have the form 'response ~ terms', without '|'.")
    if len(formula.lhs) != 1:
        raise BayeselError(f"The formula {text!r} must have one response. For a sum, write I(a + b).")
    if all(term.degree for term in formula.rhs):
        raise BayeselError(f"Every subset has an intercept, but {text!r} removes it. Drop the '0' or '- 1'.")
    if formula.lhs[0] in list(formula.rhs):
        raise BayeselError(f"The response {str(formula.lhs[0])!r} is also a term. Remove it from the right.")
    _check_width(len(formula.rhs) - 1)
    return formula


def _variables(terms: Iterable[Any], frame: pd.DataFrame) -> list[str]:
    """The columns that the terms read. Formulaic's own list misses those in `scale(x)` and dotted names."""
    names: list[str] = []
    for factor in (factor for term in terms for factor in term.factors):
        if factor.eval_method is Factor.EvalMethod.LOOKUP:
            names.append(factor.expr)
        elif factor.eval_method is Factor.EvalMethod.PYTHON:
            names += [name for name in _names_in(factor.expr) if name in frame.columns]
    return list(dict.fromkeys(names))


def _names_in(expression: str) -> Iterator[str]:
    aliases: dict[str, str] = {}
    with _evaluating():
        nodes = list(ast.walk(ast.parse(sanitize_variable_names(expression, {}, aliases))))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    for node in nodes:
        match node:
            case ast.Name(id=name) if node not in functions:
                yield aliases.get(name, name)
            case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
                yield name


def _is_offset(term: Any) -> bool:
    return term.degree == 1 and str(term).startswith("offset(")


def _check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise BayeselError(f"The formula makes {columns} columns; the limit is {MAX_COLUMNS}. Use fewer terms.")


def _check_coding(terms: list[Any], categorical: set[Any]) -> None:
    """A factor loses a level where another term spans the rest, so that other term must be its parent."""
    factors = {term: frozenset(term.factors) for term in terms}
    present = set(factors.values())
    for term, own in factors.items():
        for rest in (own - {factor} for factor in own & categorical):
            if rest and rest not in present and sum(rest < other for other in present) > 1:
                shared = ":".join(sorted(map(str, rest)))
                raise BayeselError(
                    f"The interaction {str(term)!r} shares {shared!r} with another, "
                    "so its columns would depend on that one. Add the shared part to the formula as a term."
                )


def _check_levels(frame: pd.DataFrame) -> None:
    for name, column in frame.select_dtypes("category").items():
        if len(column.cat.categories) > min(len(frame) - 1, MAX_COLUMNS):
            raise BayeselError(
                f"Column {name!r} is a factor with {len(column.cat.categories)} levels in {len(frame)} rows, "
                "too many to fit. Leave it out if it names the rows; convert it if it holds numbers as text."
            )


def _finite(matrix: pd.DataFrame) -> Array:
    values = np.array(matrix, dtype=float)
    if bad := list(matrix.columns[~np.isfinite(values).all(axis=0)]):
        raise BayeselError(f"{quoted(bad)} has infinite values, as from log(0). Mend or drop those rows.")
    return values


def _response(matrix: Any) -> tuple[str, Array, tuple[str, ...]]:
    """Its name, its values, and its labels if it has them; the second label is coded 1."""
    name, values = str(matrix.model_spec.terms[0]), _finite(matrix)
    levels = [level for state in matrix.model_spec.factor_contrasts.values() for level in state.levels]
    if values.shape[1] != (2 if levels else 1):
        raise BayeselError(
            f"The response {name!r} makes {values.shape[1]} columns. It must be numbers, or have two labels."
        )
    return name, values[:, -1], tuple(map(str, levels))


def _trials(column: pd.Series) -> Array:
    values = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float)
    if not np.all(np.isfinite(values) & (values >= 1) & (values == np.round(values))):
        raise BayeselError(f"The trials in {column.name!r} must be whole numbers of at least 1.")
    return values
