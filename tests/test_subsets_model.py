"""The PyMC models of subsets reproduce the search's Bayes factors."""

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
from scipy import special
from support import compare, evidence

import bayesel as bs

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
    null, full = (evidence(result.model(terms)) for terms in ([], ["sigma", "km/h"]))
    expected = result.top().loc["km/h + sigma", "log_bf"]
    laplace_error = 0 if family == "gaussian" else 3 / len(data)  # of the order of d/n
    tolerance = 4 * np.hypot(null.se, full.se) + laplace_error
    assert full.log_evidence - null.log_evidence == pytest.approx(expected, abs=tolerance)


def test_compared_models_predict_as_the_search_does(data):
    result = bs.subsets("gaussian ~ `km/h` + sigma", data, model_prior="uniform")
    terms = {"none": [], "speed": ["km/h"], "sigma": ["sigma"], "both": ["km/h", "sigma"]}
    comparison = compare({name: result.model(own) for name, own in terms.items()}, criteria=["evidence", "bic"])
    for column in ("probability", "bic"):
        expected = result.top().sort_values("probability", ascending=False)[column]
        np.testing.assert_allclose(comparison.table[column], expected, atol=4 * comparison.table.probability_se.max())
    new = pd.DataFrame({"km/h": [2.0, 9.0], "sigma": [3.0, 8.0]})
    # The posterior's spread is under a third of the predictive's, which is about one.
    tolerance = 4 * 0.3 / np.sqrt(4000)
    sampled, exact = comparison.average(), result.average()
    np.testing.assert_allclose(sampled.mean(result.model_data(new)), exact.mean(new), atol=tolerance)
    np.testing.assert_allclose(sampled.cdf([0, 1], result.model_data(new)), exact.cdf([0, 1], new), atol=tolerance)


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
