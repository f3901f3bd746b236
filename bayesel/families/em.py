"""Starting points for a Gaussian mixture's maximum likelihood, and the test for a collapsed fit."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from bayesel.numerics.arrays import Array

INITIALISATIONS = ("kmeans", "k-means++", "random_from_data", "k-means++") * 5
EM_ROWS = 5000  # EM only has to find the peak; it is then climbed on all the rows
EM_TOLERANCE, EM_ITERATIONS = 1e-5, 300
# Variances in units of the data's local scale.
RIDGE, SINGULAR, THIN = 1e-12, 1e-9, 0.01
FEW_ROWS = 10  # for each column


@dataclass(frozen=True, eq=False)
class EMSearch:
    """The `Search` of one mixture. `local_scale` is the unit in which a component counts as thin."""

    rows: Array
    components: int
    covariance: str
    local_scale: Array

    def starts(self, rng: np.random.Generator) -> list[dict[str, Array]]:
        """The fits of EM that have not collapsed, best first."""
        standard = (self._sorted - self._centre) / self._unit
        sample = standard if len(standard) <= EM_ROWS else rng.choice(standard, EM_ROWS, replace=False)
        methods = INITIALISATIONS if self.components > 1 else INITIALISATIONS[:1]
        fits = filter(None, (self._fit(sample if self.components > 1 else standard, how, rng) for how in methods))
        ranked = sorted(fits, key=lambda fit: -fit.score(standard))
        return [values for values in map(self._values, ranked) if not self.collapsed(values)]

    def collapsed(self, values: Mapping[str, Array]) -> bool:
        """Singular, or thin and resting on few distinct rows: a spurious maximum."""
        if self.components == 1:
            return False
        precisions = self._precisions(values) * np.outer(self.local_scale, self.local_scale)
        if not np.isfinite(precisions).all():
            return True
        sizes, axes = np.linalg.eigh(precisions)
        if sizes.min() <= 0 or sizes.max() > 1 / SINGULAR:
            return True
        if self.covariance == "tied":
            return False
        rows, counts = self._distinct
        deviations = (rows - values["mu"].reshape(self.components, 1, -1)) / self.local_scale
        distances = ((deviations @ axes) ** 2 * sizes[:, None]).sum(axis=-1)
        log_heights = np.log(values["weights"]) + np.log(sizes).sum(axis=1) / 2
        shares = counts * special.softmax(log_heights[:, None] - distances / 2, axis=0)
        few = shares.sum(axis=1) ** 2 <= FEW_ROWS * rows.shape[1] * (shares**2).sum(axis=1)
        return bool(np.any(few & (sizes[:, -1] > 1 / THIN)))

    @cached_property
    def _distinct(self) -> tuple[Array, Any]:
        return np.unique(self.rows, axis=0, return_counts=True)

    @cached_property
    def _sorted(self) -> Array:
        """So that the order of the rows changes nothing."""
        return np.repeat(*self._distinct, axis=0)

    @cached_property
    def _centre(self) -> Array:
        return np.median(self.rows, axis=0)

    @cached_property
    def _unit(self) -> Array:
        sd = self._sorted.std(axis=0)
        return np.full_like(sd, sd.max()) if self.covariance == "spherical" else sd

    def _fit(self, standard: Array, initialisation: str, rng: np.random.Generator) -> Any:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.mixture import GaussianMixture

        fit = GaussianMixture(
            self.components,
            covariance_type="diag" if self._form == "diagonal" else self._form,
            tol=EM_TOLERANCE,
            reg_covar=RIDGE * np.min(self.local_scale / self._unit) ** 2,
            max_iter=EM_ITERATIONS,
            init_params=initialisation,
            random_state=int(rng.integers(2**32)),
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # Newton's method finishes the climb
            try:
                return fit.fit(standard)
            except ValueError:  # a singular covariance
                return None

    @property
    def _form(self) -> str:
        return "diagonal" if self.rows.shape[1] == 1 and self.covariance == "full" else self.covariance

    def _values(self, fit: Any) -> dict[str, Array]:
        """A fit as the parameters of the PyMC model."""
        order, unit = np.argsort(fit.means_[:, 0]), self._unit
        shape = (self.components, *self.rows.shape[1:]) if len(unit) > 1 else (self.components,)
        values = {"weights": fit.weights_[order], "mu": (self._centre + unit * fit.means_[order]).reshape(shape)}
        if self._form == "full":
            return values | {"precision": fit.precisions_[order] / np.outer(unit, unit)}
        if self._form == "tied" and len(unit) > 1:
            return values | {"precision": fit.precisions_ / np.outer(unit, unit)}
        if self._form == "tied":
            return values | {"variance": fit.covariances_[0, 0] * unit[0] ** 2}
        if self._form == "spherical":
            return values | {"variance": fit.covariances_[order] * unit[0] ** 2}
        return values | {"variance": (fit.covariances_[order] * unit**2).reshape(shape)}

    def _precisions(self, values: Mapping[str, Array]) -> Array:
        """A matrix for each component, or one for all."""
        columns = self.rows.shape[1]
        if "precision" in values:
            return values["precision"].reshape(-1, columns, columns)
        variances = np.atleast_1d(values["variance"])
        return np.eye(columns) / variances.reshape(len(variances), 1, -1)
