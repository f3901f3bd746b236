"""Gaussian mixtures of several sizes and forms of covariance.

The priors treat all components alike, so the evidence counts every relabelling of a mode.
"""

import math
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike

from bayesel.arguments import check_count
from bayesel.errors import BayeselError, BayeselWarning, quoted
from bayesel.families.em import EMSearch
from bayesel.families.inputs import as_table, chosen_names, complete_rows
from bayesel.families.priors import Priors, settle
from bayesel.families.spacing import distinct_scale, heap_warnings, narrow_scale
from bayesel.model.candidate import Candidate
from bayesel.numerics.arrays import Array
from bayesel.turns import in_turn

COVARIANCES = ("full", "tied", "diagonal", "diag", "spherical")
MAX_COMPONENTS, MAX_PARAMETERS = 20, 300
CONCENTRATION = 4.0  # keeps spare components from emptying, where they would cost no evidence
MEAN_WIDTH = 5.0  # in units of `scale`; with less, splitting a cluster in two costs next to nothing
COMPONENT_SHARE = 1 / 3  # of a given `scale`


def gaussian_mixtures(
    x: ArrayLike,
    components: int | Iterable[int],
    covariance: str | Iterable[str] = "full",
    *,
    location: ArrayLike | None = None,
    scale: ArrayLike | None = None,
    component_scale: ArrayLike | None = None,
    priors: Mapping[str, Any] | None = None,
) -> dict[str, Candidate]:
    """Gaussian mixtures of the rows of `x`, named ``"full-3"`` and so on.

    Parameters
    ----------
    x
        One column of values, or a table with an observation in each row.
    components
        The numbers of components, such as ``range(1, 6)``, or a single number.
    covariance
        One or several of ``"full"``, ``"tied"``, ``"diagonal"`` and ``"spherical"``.
    location, scale
        The centre and spread of each column, which place the prior of the means. From the data by default.
    component_scale
        The typical standard deviation of a narrow component. A third of `scale` if that is given,
        and otherwise from the data.
    priors
        Replacements by name, as in ``{"mu": pm.Normal.dist(0, 5)}``.
    """
    table, labels = as_table("x", x)
    kept, notes = complete_rows("x", table)
    rows, counts = table[kept], _checked_counts(components)
    forms = chosen_names("covariance", covariance, COVARIANCES)
    forms = {name: "diagonal" if form == "diag" else form for name, form in forms.items()}
    _check_data(rows, labels, max(counts), set(forms.values()))
    local_scale, narrow = (np.array([rule(column) for column in rows.T]) for rule in (distinct_scale, narrow_scale))
    estimates = {"location": rows.mean(axis=0), "scale": rows.std(axis=0), "component_scale": narrow}
    given = {"location": location, "scale": scale}
    if scale is None or component_scale is not None:
        given["component_scale"] = component_scale
    settings, origin = settle(given, lambda: estimates, len(labels))
    settings.setdefault("component_scale", COMPONENT_SHARE * settings["scale"])
    heaps = heap_warnings(rows, labels, settings["component_scale"]) if max(counts) > 1 else []
    declared, candidates = Priors(priors), {}
    for name, form in forms.items():
        for count in counts:
            candidates[f"{name}-{count}"] = Candidate(
                _model(rows, labels, count, form, settings, declared),
                notes=(*notes, *origin, *heaps),
                search=EMSearch(rows, count, form, local_scale),
            )
    declared.check_all_used()
    for message in heaps:
        warnings.warn(message, BayeselWarning, stacklevel=2)
    return candidates


@in_turn()
def _model(
    rows: Array, labels: list[str], count: int, form: str, settings: Mapping[str, Array], priors: Priors
) -> pm.Model:
    several = len(labels) > 1
    columns = labels if len(set(labels)) == len(labels) else range(len(labels))
    coords = {"component": range(count)} | ({"column": columns, "other_column": columns} if several else {})
    with pm.Model(coords=coords) as model:
        weights = None
        if count > 1:
            weights = priors.declare("weights", pm.Dirichlet.dist(np.full(count, CONCENTRATION)), ("component",))
        centres = pm.Normal.dist(settings["location"], MEAN_WIDTH * settings["scale"])
        mu = priors.declare("mu", centres, ("component", "column") if several else ("component",))
        spread = _spread(form, settings["component_scale"], priors)
        family = pm.MvNormal if several else pm.Normal
        observed = rows if several else rows[:, 0]
        if weights is None:
            single = {key: value if form == "tied" else value[0] for key, value in spread.items()}
            family("x", mu[0], **single, observed=observed)
        else:
            pm.Mixture("x", weights, family.dist(mu, **spread), observed=observed)
    return model


def _spread(form: str, scale: Array, priors: Priors) -> dict[str, Any]:
    """The components' covariances. In every form, each column's variance is InverseGamma(1, scale²)."""
    columns, owner = len(scale), () if form == "tied" else ("component",)
    if columns > 1 and form in ("full", "tied"):
        wishart = pm.Wishart.dist(columns + 1, scale_chol=np.diag(1 / (math.sqrt(2) * scale)))
        precision = priors.declare("precision", wishart, (*owner, "column", "other_column"))
        # The covariance's factor by a triangular solve; the gradient of a general inverse cannot be batched.
        root = pt.linalg.cholesky(precision[..., ::-1, ::-1])[..., ::-1, ::-1]
        return {"chol": pt.linalg.solve_triangular(root.mT, np.eye(columns), lower=True, b_ndim=2)}
    if columns > 1 and form == "diagonal":
        variance = priors.declare("variance", pm.InverseGamma.dist(1.0, scale**2), (*owner, "column"))
        return {"chol": pt.sqrt(variance)[:, None, :] * np.eye(columns)}
    sigma = pt.sqrt(priors.declare("variance", pm.InverseGamma.dist(1.0, np.mean(scale**2)), owner))
    return {"sigma": sigma} if columns == 1 else {"chol": sigma[:, None, None] * np.eye(columns)}


def _checked_counts(components: int | Iterable[int]) -> list[int]:
    listed = list(components) if isinstance(components, Iterable) else [components]
    if not listed:
        raise BayeselError("components must hold at least one number, as in range(1, 6).")
    counts = list(dict.fromkeys(check_count("Each of `components`", count) for count in listed))
    if max(counts) > MAX_COMPONENTS:
        raise BayeselError(f"A mixture can have at most {MAX_COMPONENTS} components, not {max(counts)}.")
    return counts


def _check_data(rows: Array, labels: list[str], most: int, forms: set[str]) -> None:
    columns = len(labels)
    entries = columns * (columns + 1) // 2
    spreads = {"full": most * entries, "tied": entries, "diagonal": most * columns, "spherical": most}
    if (size := most * (columns + 1) - 1 + max(spreads[form] for form in forms)) > MAX_PARAMETERS:
        raise BayeselError(
            f"The largest mixture of these {columns} columns has {size} parameters; the limit is {MAX_PARAMETERS}. "
            "Use fewer columns or components, or a simpler covariance. Each row of x must be one observation."
        )
    if constant := [label for label, column in zip(labels, rows.T, strict=True) if not np.ptp(column)]:
        place = f"Column {quoted(constant)} of x" if columns > 1 else "x"
        raise BayeselError(f"{place} does not vary, so it has no density to fit. Leave it out.")
    if len(rows) < most:
        raise BayeselError(f"x has {len(rows)} complete rows, too few for {most} components. Ask for fewer.")
    standard = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    if forms & {"full", "tied"} and np.linalg.matrix_rank(standard, rtol=1e-6) < columns:
        raise BayeselError(
            f"The columns {quoted(labels)} of x are linearly dependent over its {len(rows)} rows, so a full or tied "
            "covariance is singular. Leave a column out, or use covariance='diagonal'."
        )
