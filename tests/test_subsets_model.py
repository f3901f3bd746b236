"""The PyMC models of subsets reproduce the search's Bayes factors."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import optimize, special, stats

import bayesel as bs

DRAWS = 2500
INTERPRETED = pytensor.compile.mode.Mode("py", None)


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"km/h": rng.normal(5, 2, 120), "sigma": rng.normal(size=120), "t": rng.integers(1, 4, 120)})
    frame["sigma"] += frame["km/h"]
    eta = 0.3 * frame["km/h"] - 1.5
    return frame.assign(
        gaussian=eta + rng.normal(size=120),
        poisson=rng.poisson(frame.t * np.exp(eta)),
        binomial=rng.binomial(frame.t, special.expit(eta)),
    )


def importance_sample(model):
    """The log evidence and its standard error, from a Student-t around the mode."""
    start = model.initial_point()
    [logp], flat = pm.pytensorf.join_nonshared_inputs(start, [model.logp()], model.value_vars)
    density = pytensor.function([flat], [logp, pytensor.grad(logp, flat)], mode=INTERPRETED)
    value = pytensor.function([flat], logp, mode=pytensor.compile.mode.Mode("py", "fast_compile"))
    guess = np.concatenate([np.ravel(start[var.name]) for var in model.value_vars])
    mode = optimize.minimize(lambda x: [-part for part in density(x)], guess, jac=True).x
    hessian = np.atleast_2d(optimize.approx_fprime(mode, lambda x: -density(x)[1], 1e-6))
    proposal = stats.multivariate_t(mode, np.linalg.inv(hessian + hessian.T) * 2, df=8, seed=1)
    draws = proposal.rvs(DRAWS).reshape(DRAWS, -1)
    log_weights = np.array([value(draw) for draw in draws]) - proposal.logpdf(draws)
    weights = special.softmax(log_weights)
    return special.logsumexp(log_weights) - np.log(DRAWS), np.sqrt(weights @ weights - 1 / DRAWS)


@pytest.mark.parametrize(
    ("family", "extra", "options"),
    [
        ("gaussian", "", {}),
        ("gaussian", "", {"prior": "zellner-siow"}),
        ("gaussian", "", {"prior": "hyper-g"}),
        ("poisson", "+ offset(np.log(t))", {}),
        ("binomial", "", {"trials": "t"}),
    ],
)
def test_evidence_ratios_match(data, family, extra, options):
    result = bs.subsets(f"{family} ~ `km/h` + sigma {extra}", data, family=family, **options)
    (null, null_se), (full, full_se) = (importance_sample(result.model(terms)) for terms in ([], ["sigma", "km/h"]))
    expected = result.top().loc["km/h + sigma", "log_bf"]
    assert full - null == pytest.approx(expected, abs=4 * np.hypot(null_se, full_se))


def test_new_rows_can_be_set(data):
    result = bs.subsets("gaussian ~ np.log(t) * sigma + `km/h`", data)
    terms = "np.log(t) + sigma"
    model = result.model(terms)
    pm.set_data(result.model_data(data.iloc[:3], terms), model=model)
    mean = model["gaussian"].owner.op.dist_params(model["gaussian"].owner)[0]
    values = mean.eval({model["centred_intercept"]: 0.0, model["beta"]: [0.0, 1.0]}, mode=INTERPRETED)
    np.testing.assert_allclose(values, data.sigma[:3] - data.sigma.mean())
    with pytest.raises(bs.BayeselError, match="needs 'sigma'"):
        result.model(["np.log(t)", "np.log(t):sigma"])
