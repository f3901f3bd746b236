"""A Bambi model as a PyMC model, with the way between their two conventions.

Bambi samples an intercept for centred predictors, and group effects as offsets times a scale, but
reports the intercept at zero and the effects themselves. Here the sampled intercept has a name
of its own, so that ``Intercept`` always means what Bambi reports.
"""

from collections.abc import Mapping
from typing import Any

import bambi
import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from bambi.backend import PyMCModel
from bambi.utils import get_aliased_name
from pytensor.graph import Variable

from bayesel.errors import BayeselError, quoted
from bayesel.model.bambi.predictor import NewEffects, product, response_at
from bayesel.model.bambi.rows import Rows, fitted_covariates
from bayesel.model.bambi.specification import has_default_priors, private_copy, response_logarithm, undefined_priors

DEFAULT_PRIORS = (
    "Bambi's default priors depend on the data and differ between models, and the evidence depends on them. "
    "Set `priors=`, or see how much they matter with prior_sensitivity."
)


class Translation:
    """`reported_as` maps each parameter that Bambi does not show to the Deterministic that it shows instead."""

    def __init__(self, model: bambi.Model) -> None:
        self._spec = spec = private_copy(model)
        response = spec.response_term
        if response.is_censored and response.data.shape[1] > 2:
            raise BayeselError(
                f"Bambi builds no likelihood for the intervals in {response.name!r}. Write the model in PyMC."
            )
        if undefined := undefined_priors(spec):
            raise BayeselError(
                f"Bambi's default prior for {quoted(undefined)} is not a number, as happens with an infinite bound "
                "in the response. Set it with `priors=`."
            )
        self._centred = {
            get_aliased_name(component.intercept_term): component
            for component in spec.conditional_parameters.values()
            if spec.center_predictors and component.intercept_term and component.common_terms
        }
        self.model = self._built()
        self._scaled = {
            name: f"{name}_{term.hyperprior_alias.get('sigma', 'sigma')}"
            for component in spec.conditional_parameters.values()
            for term in component.group_specific_terms.values()
            if self.model[name := get_aliased_name(term)] in self.model.deterministics
            if f"{name}_offset" in self.model.named_vars
        }
        self.reported_as = {f"{name}_centered": name for name in self._centred}
        self.reported_as |= {f"{name}_offset": name for name in self._scaled}
        self.logarithm = response_logarithm(response)
        self.success = None if response.success in (None, 1) else str(response.success)
        self.covariates = fitted_covariates(spec)
        self.weights = response.data[:, 1] if response.is_weighted else None
        self.notes = (DEFAULT_PRIORS,) if has_default_priors(spec) else ()

    def as_reported(self, draws: xr.Dataset) -> xr.Dataset:
        """Draws as `fit` would return them."""
        draws = draws.drop_vars(self.reported_as, errors="ignore")
        factors = [dim for dim in draws.dims if str(dim).endswith("__factor_dim")]
        return draws.transpose(..., *factors).assign_attrs(modeling_interface="bambi")

    def as_sampled(self, draws: xr.Dataset) -> xr.Dataset:
        """Draws of the PyMC model's parameters, as far as `draws` has what they are made from."""
        # Draws of Bambi's `backend.model`, made without `fit`, have their intercept still centred.
        raw = "inference_library" in draws.attrs and "modeling_interface" not in draws.attrs
        found = {}
        for name, scale in self._scaled.items():
            if name in draws and scale in draws and f"{name}_offset" not in draws:
                found[f"{name}_offset"] = draws[name] / draws[scale]
        for name, component in self._centred.items():
            terms = {get_aliased_name(term): term for term in component.common_terms.values()}
            if all(x in draws and self._fits(draws[x]) for x in (name, *terms)):
                shifts = (
                    xr.DataArray(_means(term), dims=self._own_dim(x, term)) * draws[x] for x, term in terms.items()
                )
                shift = sum(x.sum(set(x.dims) - set(draws[name].dims)) for x in shifts)
                found[f"{name}_centered"] = draws[name] + (0 if raw else shift)
        draws = draws.assign(found)
        return draws.assign({name: self._in_order(draws[name]) for name in draws if name in self.model.named_vars})

    def response_at(
        self, data: Mapping[str, Any] | pd.DataFrame | None, new_effects: NewEffects
    ) -> tuple[Variable, tuple[int, ...]]:
        """The response's distribution, and its rows: none if every observation has the same."""
        rows = Rows(self._spec, data)
        return response_at(self._spec, rows, new_effects), (rows.count,) if rows.vary else ()

    def _built(self) -> pm.Model:
        spec, renamed = self._spec, {name: f"{name}_centered" for name in self._centred}
        for name, component in self._centred.items():
            component.intercept_term.alias = renamed[name]
        spec.potentials = [
            ([renamed.get(x, x) for x in ([names] if isinstance(names, str) else names)], function)
            for names, function in spec.potentials or ()
        ]
        spec.backend = backend = PyMCModel()
        # Bambi's own keeps probabilities off 0 and 1, which flattens the likelihood's tails and hides its stable form.
        backend.INVLINKS = backend.INVLINKS | {"logit": pt.sigmoid}
        sparse, bambi.config["SPARSE_DOT"] = bambi.config["SPARSE_DOT"], False  # the same model, but cannot be batched
        try:
            with pm.Model(model=None):  # keeps it out of any model that the caller is building
                backend.build(spec)
        except Exception as error:
            raise BayeselError(f"Bambi cannot build {spec.formula.main!r}: {type(error).__name__}: {error}") from error
        finally:
            bambi.config["SPARSE_DOT"] = sparse
        model = backend.model
        for component in spec.conditional_parameters.values():  # one value a row, which `fit` leaves out too
            model.deterministics.remove(model[component.alias or component.name])
        for name, component in self._centred.items():
            terms = component.common_terms.values()
            shift = sum(product(spec, _means(x).reshape(1, -1), model[get_aliased_name(x)])[0] for x in terms)
            pm.Deterministic(name, model[renamed[name]] - shift, model, model.named_vars_to_dims.get(renamed[name]))
            component.intercept_term.alias = name
        return model

    def _dims(self, name: object) -> tuple[str, ...]:
        return tuple(self.model.named_vars_to_dims.get(name, ()))

    def _own_dim(self, name: str, term: Any) -> tuple[str, ...]:
        return self._dims(name)[: len(term.coords)]

    def _fits(self, draws: xr.DataArray) -> bool:
        return all(draws.sizes.get(dim) == len(self.model.coords[dim]) for dim in self._dims(draws.name))

    def _in_order(self, draws: xr.DataArray) -> xr.DataArray:
        return draws.transpose(..., *self._dims(draws.name), missing_dims="ignore")


def _means(term: Any) -> np.ndarray:
    return np.asarray(term.data, dtype=float).mean(axis=0).reshape([-1] * len(term.coords))
