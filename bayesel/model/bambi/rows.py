"""A formula's terms, evaluated at new rows."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from formulae.categorical import CategoricalBox
from formulae.terms.call_utils import CallVarsExtractor
from formulae.utils import flatten_list

from bayesel.errors import BayeselError, quoted
from bayesel.model.bambi.specification import is_bounded, is_wrapped
from bayesel.numerics.arrays import Array, Indices

LISTED_LEVELS = 8


def fitted_covariates(spec: Any) -> pd.DataFrame:
    """The columns that a prediction reads, including those of trials or bounds."""
    names = set(flatten_list([x.accept(CallVarsExtractor(None)) for x in _settings(spec.response_term).values()]))
    for component in spec.conditional_parameters.values():
        names = names.union(*(term.term.var_names for term in component.terms.values()))
    frames = [component.design.data.reset_index(drop=True) for component in spec.conditional_parameters.values()]
    return pd.DataFrame({name: frame[name] for frame in frames for name in sorted(names & set(frame))}, frames[0].index)


class Rows:
    """New covariates, or the fitted ones if `data` is None."""

    def __init__(self, spec: Any, data: Mapping[str, Any] | pd.DataFrame | None) -> None:
        self._response = spec.response_term
        old = fitted_covariates(spec)
        self.vary = not old.columns.empty
        new = old.iloc[:1] if not self.vary else old if data is None else _checked(data, old)
        self.count, self._fitted_count = len(new), len(old)
        self._frame = pd.concat([old, new], ignore_index=True)

    def columns(self, term: Any) -> Array:
        """The design matrix of one of formulae's terms."""
        for component in getattr(term, "components", ()):
            if component.kind == "categoric":
                _refuse_unseen(component.name, self._labels(component), component.levels)
        return self._evaluated(term.name, term.eval_new_data, term.data)

    def groups(self, term: Any) -> tuple[Indices, list[str]]:
        """Each row's group, and the groups that were not fitted, which are numbered after the others."""
        parts = term.term.factor.components
        codes, labels = np.zeros(self.count, np.intp), [self._labels(part) for part in parts]
        unseen = np.zeros(self.count, bool)
        for part, own in zip(parts, labels, strict=True):
            positions = pd.Index(part.levels).get_indexer(own)
            codes, unseen = codes * len(part.levels) + positions, unseen | (positions < 0)
        names = np.array([":".join(map(str, row)) for row in zip(*(own[unseen] for own in labels), strict=True)])
        new, positions = np.unique(names, return_inverse=True)
        codes[unseen] = len(term.groups) + positions
        return codes, new.tolist()

    def response(self) -> np.ndarray:
        """Laid out as Bambi's response, with these rows' trials or bounds, and values that mean nothing."""
        fitted, component = self._response.data, self._response.term.components[0]
        result = np.repeat(fitted[:1], self.count, axis=0)
        for place, setting in _settings(self._response).items():
            where = (slice(None), slice(None) if place is None else slice(place, place + 1))

            def evaluate(frame: pd.DataFrame, setting: Any = setting) -> Any:
                values = np.asarray(setting.eval(frame, component.env))
                return values if values.ndim else np.full(len(frame), values)

            values = self._evaluated(str(setting), evaluate, fitted[where], finite=not is_bounded(self._response))
            if (
                not is_bounded(self._response)
                and result.dtype.kind in "iu"
                and np.any((values % 1 != 0) | (values < 0))
            ):
                raise BayeselError(f"{str(setting)!r} counts trials, so must hold whole numbers, none negative.")
            result[where] = values
        return result

    def _evaluated(
        self, name: str, evaluate: Callable[[pd.DataFrame], Any], fitted: np.ndarray, finite: bool = True
    ) -> Array:
        """The new rows are evaluated below the old, which shows a term that does not act row by row."""
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(evaluate(self._frame), dtype=float).reshape(len(self._frame), -1)
        except (ValueError, TypeError, KeyError, AssertionError) as error:
            raise BayeselError(
                f"the term {name!r} cannot be evaluated at the new rows ({error}). "
                "It must use only columns of the DataFrame, coded as they were in the fit."
            ) from error
        old, new = values[: self._fitted_count], values[self._fitted_count :]
        fitted = np.asarray(fitted, dtype=float).reshape(len(old), -1)
        rounding = 1e-6 * np.abs(fitted[np.isfinite(fitted)]).max(initial=0)
        if old.shape != fitted.shape or not np.allclose(old, fitted, rtol=0, atol=rounding):
            raise BayeselError(
                f"the term {name!r} depends on other rows than its own, so new rows would change it. Use center(), "
                "scale(), bs() or poly(), which remember the fitted data, or compute it as a column."
            )
        if np.isnan(new).any() or (finite and np.isinf(new).any()):
            raise BayeselError(f"the term {name!r} is not finite at some new rows. Drop those rows.")
        return new

    def _labels(self, component: Any) -> np.ndarray:
        call = getattr(component, "call", None)
        values = self._frame[component.name] if call is None else call.eval(self._frame, component.env)
        values = values.data if isinstance(values, CategoricalBox) else values
        return np.asarray(values, dtype=object)[self._fitted_count :]


def _refuse_unseen(name: str, labels: np.ndarray, levels: list[Any]) -> None:
    if len(unseen := labels[pd.Index(levels).get_indexer(labels) < 0]):
        more = " and so on" if len(levels) > LISTED_LEVELS else ""
        raise BayeselError(
            f"{name!r} has the level {unseen[0]!r}, which the model has not seen; it was fitted to "
            f"{', '.join(map(repr, levels[:LISTED_LEVELS]))}{more}. Correct or drop those rows."
        )


def _settings(response: Any) -> dict[int | None, Any]:
    """The expression behind each column of the response that a prediction needs; None stands for them all."""
    component = response.term.components[0]
    if is_bounded(response) or component.kind == "proportion":
        call, keywords = component.call, ("lb", "ub") if is_bounded(response) else ("trials",)
        given = dict(zip(keywords, call.args[1:], strict=False)) | call.kwargs
        return {place: given[key] for place, key in enumerate(keywords, 1) if str(given.get(key)) != "None"}
    return {None: component.call} if response.data.ndim > 1 and not is_wrapped(response) else {}


def _checked(data: Mapping[str, Any] | pd.DataFrame, old: pd.DataFrame) -> pd.DataFrame:
    if lacking := [name for name in old if name not in data]:
        raise BayeselError(f"its formula needs new values of {quoted(lacking)}. Add them to `data`.")
    columns = {name: np.atleast_1d(np.asarray(data[name], dtype=object)) for name in old}
    shapes = {name: values.shape for name, values in columns.items()}
    if len(set(shapes.values())) > 1 or any(len(shape) > 1 or not shape[0] for shape in shapes.values()):
        raise BayeselError(f"the entries of `data` have shapes {shapes}. Give one value a row in each.")
    for name, values in columns.items():
        if pd.isna(values).any():
            raise BayeselError(f"data[{name!r}] has missing values. Drop or fill those rows.")
        if pd.api.types.is_numeric_dtype(old[name]) and not pd.api.types.is_bool_dtype(old[name]):
            try:
                columns[name] = pd.to_numeric(values * 1)
            except (TypeError, ValueError) as error:
                raise BayeselError(f"data[{name!r}] must be numeric, as it was in the fit: {error}") from error
    return pd.DataFrame(columns).infer_objects()
