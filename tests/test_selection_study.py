"""Each replication's picks against the closed-form rules, on the very data that were simulated."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pymc as pm
import pytest
from scipy import stats
from support import QUIET, fixed_mean, normal_mean, normal_mean_evidence

import bayesel as bs
from bayesel.model.subject import Subject
from bayesel.model.templates import Template

study = partial(bs.selection_study, **QUIET)


class Recorded:
    """Simulates, and keeps each distinct data set in order."""

    def __init__(self, simulate):
        self._simulate, self._seen = simulate, {}

    def __call__(self, n, rng):
        data = self._simulate(n, rng)
        return self._seen.setdefault(data.tobytes(), data)

    @property
    def data(self):
        return list(self._seen.values())


def nested(y, scale=1.0):
    return {"null": fixed_mean(y), "free": normal_mean(y, scale)}


def noise(n, rng):
    return rng.normal(0.15, 1, n)


def assert_picks(picks, log_factors, margin=0.0):
    clear = np.abs(log_factors) > margin
    assert 0 < np.sum(log_factors[clear] > 0) < clear.sum()
    assert (picks == "free").to_numpy()[clear].tolist() == (log_factors[clear] > 0).tolist()


def test_normal_mean():
    simulate = Recorded(noise)
    result = study(nested, simulate, [200, 10], 30, criteria=["evidence", "laplace", "bic", "aic"])
    sizes, gains = np.array([(len(y), len(y) * y.mean() ** 2 / 2) for y in simulate.data]).T
    exact = np.array([normal_mean_evidence(y) - stats.norm.logpdf(y).sum() for y in simulate.data])
    assert_picks(result.picks["aic"], gains - 1)
    assert_picks(result.picks["bic"], gains - np.log(sizes) / 2)
    assert_picks(result.picks["laplace"], exact)
    assert_picks(result.picks["evidence"], exact, margin=0.05)
    row, share = result.table.loc["aic", 200, "free"], np.mean(gains[30:] > 1)
    assert row.tolist() == [pytest.approx(share), pytest.approx(np.sqrt(share * (1 - share) / 30)), 30, True]
    np.testing.assert_allclose(result.shares.sum(axis=1), 1)


def test_priors_that_depend_on_the_data_and_model_priors():
    def scale(y):  # the first two data sets need not show that it varies
        return 30.0 if y[0] > 0.8 else 0.2

    simulate = Recorded(noise)
    options = {"criteria": ["evidence"], "model_priors": {"null": 2, "free": 1}}
    picks = study(lambda y: nested(y, scale(y)), simulate, [150], 30, **options).picks
    exact = np.array([normal_mean_evidence(y, scale(y)) - stats.norm.logpdf(y).sum() for y in simulate.data])
    assert_picks(picks["evidence"], exact - np.log(2), margin=0.05)


def test_new_covariates_in_every_replication():
    def build(data):
        x, y = data
        models = {}
        for name in ("null", "free"):
            with pm.Model() as models[name]:
                slope = pm.Normal("slope", 0, y.std()) if name == "free" else 0
                pm.Normal("y", pm.Normal("a") + slope * x, pm.HalfNormal("sigma"), observed=y)
        return models

    simulate = Recorded(lambda n, rng: np.array([[1, 0], [0.3, 1]]) @ rng.normal(size=(2, n)))
    picks = study(build, simulate, [25], 20, criteria=["aicc"]).picks
    gains = np.array([-12.5 * np.log(1 - np.corrcoef(data)[0, 1] ** 2) for data in simulate.data])
    assert_picks(picks["aicc"], gains - (1 + 12 / 21 - 6 / 22))


def test_a_template_serves_only_the_same_model():
    def subject(y, scale=1.0, family=pm.Normal):
        with pm.Model() as model:
            pm.Normal("y", family("mu", 0, scale), 1, observed=y)
        return Subject(model)

    template, points = Template(subject([1.0, 2.0]), subject([3.0, 5.0])), np.array([[0.3], [-1.0]])
    found = template.target(subject([0.5, 7.0])).log_densities(points)
    np.testing.assert_allclose(found, [stats.norm.logpdf(points[:, 0]), stats.norm.logpdf([0.5, 7], points).sum(1)])
    for other in (subject([1.0, 2.0], 2.0), subject([1.0, 2.0, 3.0]), subject([1.0, 2.0], family=pm.Laplace)):
        assert template.target(other) is None


def test_data_sets_without_a_score_are_left_out():
    def build(y):
        with pm.Model() as null:
            pm.Bernoulli("y", 0.5, observed=y)
        with pm.Model() as free:
            pm.Bernoulli("y", logit_p=pm.Normal("logit"), observed=y)
        return {"null": null, "free": free}

    simulate = Recorded(lambda n, rng: rng.random(n) + 0.75)
    with pytest.warns(bs.BayeselWarning, match="no BIC for"):
        result = study(lambda data: build(data.astype(int)), simulate, [4], 12, criteria=["bic"])
    separable = [np.ptp(data.astype(int)) == 0 for data in simulate.data]
    assert result.picks["bic"].isna().tolist() == separable
    assert result.table["replications"].tolist() == [12 - sum(separable)] * 2


def test_a_replication_depends_on_nothing_but_its_seed():
    serial = study(nested, noise, [20, 40], 22).picks
    with ThreadPoolExecutor(2) as executor:
        assert study(nested, noise, [40], 25, executor=executor).picks.loc[40][:22].equals(serial.loc[40])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"build": nested(np.zeros(3))}, "must be functions"),
        ({"build": normal_mean}, "must return the models by name"),
        ({"build": lambda y: {f"{y[0]:.3f}": fixed_mean(y)}}, "must name the same models"),
        ({"build": lambda y: {"a": fixed_mean(y), "b": fixed_mean(y[1:])}}, "replication 0 at n = 5: .*same data"),
        ({"replications": 0}, "replications"),
        ({"criteria": ["stacking"]}, "picks none"),
        ({"model_priors": {"null": 1}}, "model_priors"),
    ],
)
def test_bad_input(changes, message):
    with pytest.raises(bs.BayeselError, match=message):
        study(**{"build": nested, "simulate": noise, "sizes": [5], "replications": 2} | changes)


def test_picks_that_never_vary_claim_no_precision():
    def build(data):
        return {"free": normal_mean(data), "fixed": fixed_mean(data)}

    study = bs.selection_study(build, lambda n, rng: rng.normal(5, 1, n), [20], 4, criteria="bic", **QUIET)
    assert "up to 0.53" in " ".join(str(study).split())  # 0.47 to the fourth is 0.05
