"""One subset as a PyMC model.

Evidence needs proper priors. The flat priors on the intercept and log σ become wide proper ones, the same
for every subset of a search, so they cancel in Bayes factors.
"""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesel.numerics.arrays import Array, Mask
from bayesel.regression.columns import triangle
from bayesel.regression.design import Covariates, Design
from bayesel.regression.family import Family
from bayesel.regression.gaussian import Gaussian
from bayesel.regression.glm import Generalised
from bayesel.regression.gprior import GPrior
from bayesel.turns import in_turn

INTERCEPT_WIDTH = 20.0  # in standard deviations of the response, or on the link's scale
SIGMA_MARGIN = 100.0
RESERVED = {"Intercept", "beta", "centred_intercept", "coefficient", "g", "log_sigma", "one_plus_g", "sigma"}


def containers(design: Design, covariates: Covariates) -> dict[str, Array]:
    """The values of every `pm.Data` that a subset's model can have: columns first, in the design's order."""
    pairs = [*zip(design.column_names, covariates.matrix.T, strict=True)]
    pairs += [("offset", covariates.offset), ("trials", covariates.trials)]
    named: dict[str, Array] = {}
    for name, values in pairs:
        if values is not None:
            named[_legal(name, {*RESERVED, _legal(design.response_name, RESERVED), *named})] = values
    return named


def _legal(name: str, taken: set[str]) -> str:
    # PyMC refuses slashes, and reads colons at the ends or in pairs as the marks of nested models.
    name = name.replace("/", "÷").replace("::", ":_:").strip(":")
    while name in taken:
        name += "_"
    return name


@in_turn()
def build_model(family: Family, subset: Mask) -> pm.Model:
    problem, design = family.problem, family.problem.design
    columns = np.flatnonzero(problem.space.columns(subset))
    columns = columns[np.argsort(problem.positions[columns])]
    positions, data = problem.positions[columns], list(containers(design, design.fitted).items())
    weights = family.null_variances if isinstance(family, Generalised) else np.ones(len(design.response))
    centre, root = _prior_geometry(design.fitted.matrix[:, positions], weights)
    coords = {"coefficient": [design.column_names[position] for position in positions]} if len(columns) else {}
    with pm.Model(coords=coords) as model:
        centred_intercept, sigma = _common_priors(family)
        eta = intercept = centred_intercept
        if len(columns):
            beta = pm.MvNormal(
                "beta", np.zeros(len(columns)), chol=sigma * pt.sqrt(_g(family)) * root, dims="coefficient"
            )
            x = pt.stack([pm.Data(*data[position]) for position in positions], axis=1)
            eta, intercept = eta + (x - centre) @ beta, intercept - pt.dot(centre, beta)
        pm.Deterministic("Intercept", intercept)
        extras = [pm.Data(*pair) for pair in data[len(design.column_names) :]]
        _observe(family, eta, sigma, extras)
    return model


def _prior_geometry(x: Array, weights: Array) -> tuple[Array, Array]:
    """The columns' weighted means, and the Cholesky factor of their inverse weighted cross-products."""
    centre = weights @ x / weights.sum()
    # Reversing the columns makes the inverse triangle lower, with no second factorisation.
    root = np.tril(np.linalg.inv(triangle(((x - centre) * np.sqrt(weights)[:, None])[:, ::-1]))[::-1, ::-1])
    return centre, root * np.sign(np.diag(root))


def _common_priors(family: Family) -> tuple[Any, Any]:
    """The intercept at the columns' means, and the residual scale."""
    if isinstance(family, Generalised):
        return pm.Normal("centred_intercept", family.intercept, INTERCEPT_WIDTH), 1.0
    assert isinstance(family, Gaussian)
    sd = family.scale / np.sqrt(family.n)
    lowest = sd * np.sqrt(family.full_unexplained) / SIGMA_MARGIN
    log_sigma = pm.Uniform("log_sigma", np.log(lowest), np.log(sd * SIGMA_MARGIN))
    return pm.Normal("centred_intercept", family.centre, INTERCEPT_WIDTH * sd), pm.Deterministic(
        "sigma", pt.exp(log_sigma)
    )


def _g(family: Family) -> Any:
    if isinstance(family, Generalised):
        return np.float64(family.g)
    assert isinstance(family, Gaussian)
    prior: GPrior = family.prior
    if prior.is_fixed:
        return np.float64(prior.g)
    if prior.name == "hyper-g":
        return pm.Deterministic("g", pm.Pareto("one_plus_g", prior.a / 2 - 1, 1.0) - 1)
    return pm.InverseGamma("g", 0.5, prior.g / 2)


def _observe(family: Family, eta: Any, sigma: Any, extras: list[Any]) -> None:
    design = family.problem.design
    trials = np.int64(1) if design.fitted.trials is None else extras.pop().astype("int64")
    eta = eta + extras.pop() if extras else eta
    rows = pt.broadcast_arrays(eta, pt.as_tensor(trials))[0]
    name, shape = _legal(design.response_name, RESERVED), {"shape": rows.shape} if rows.ndim else {}
    if family.name == "gaussian":
        pm.Normal(name, eta, sigma, observed=design.response, **shape)
    elif family.name == "poisson":
        pm.Poisson(name, pt.exp(eta), observed=design.response, **shape)
    elif design.fitted.trials is None:
        pm.Bernoulli(name, logit_p=eta, observed=design.response, **shape)
    else:
        pm.Binomial(name, trials, logit_p=eta, observed=design.response, **shape)
