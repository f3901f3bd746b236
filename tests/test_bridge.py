"""Evidence from draws that the analyst already has."""

import hard_models as hard
import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import signal
from support import (
    assert_evidence,
    compare,
    evidence,
    normal_data,
    normal_mean,
    normal_mean_evidence,
    normal_mean_posterior,
)

import bayesel as bs

y = normal_data()


def as_idata(**variables):
    arrays = {name: (("chain", "draw", *[f"{name}_dim"] * (x.ndim - 2)), x) for name, x in variables.items()}
    return xr.DataTree.from_dict({"posterior": xr.Dataset(arrays)})


def exact_chains(data, correlation=0.0, seed=0):
    """Four stationary autoregressive chains with the posterior of the normal mean."""
    noise = np.random.default_rng(seed).normal(size=(4, 1200)) * np.sqrt(1 - correlation**2)
    posterior = normal_mean_posterior(data)
    return posterior.mean() + posterior.std() * signal.lfilter([1], [1, -correlation], noise)[:, 200:]


@pytest.mark.parametrize("sampler", ["pymc", "nutpie"])
def test_draws_of_real_samplers(sampler):
    known = hard.regression(3)
    with known.model:
        idata = pm.sample(500, tune=500, chains=2, cores=1, nuts_sampler=sampler, random_seed=1, progressbar=False)
    before = idata.copy(deep=True)
    result = evidence(bs.Candidate(known.model, idata=idata))
    assert result.method == "bridge"
    assert_evidence(result, known.log_evidence)
    assert idata.identical(before)


def test_error_bars_are_calibrated_under_autocorrelation():
    candidates = [bs.Candidate(normal_mean(y), idata=as_idata(mu=exact_chains(y, 0.9, seed))) for seed in range(25)]
    results = [evidence(candidate, method="bridge", random_seed=seed) for seed, candidate in enumerate(candidates)]
    z = np.array([(result.log_evidence - normal_mean_evidence(y)) / result.se for result in results])
    assert 0.55 < np.sqrt(np.mean(z**2)) < 1.5


def test_compare_reuses_the_draws():
    chains = exact_chains(y)
    result = compare({"fitted": bs.Candidate(normal_mean(y), idata=as_idata(mu=chains)), "fresh": normal_mean(y)})
    np.testing.assert_array_equal(result.idata["fitted"].posterior["mu"], chains)
    assert result.evidence["fitted"].method == "bridge"
    assert np.ptp(result.table["elpd_loo"]) < 0.15


def stuck_chains():
    return exact_chains(y) + np.array([0, 0, 0, 0.5])[:, None]


@pytest.mark.parametrize(
    ("chains", "cause"),
    [
        (stuck_chains(), "disagree about 'mu'"),
        (exact_chains(y + 0.1), "do not follow.*'mu'"),
        (exact_chains(np.tile(y, 3)), "do not follow"),
    ],
)
def test_wrong_draws_are_flagged_or_set_aside(chains, cause):
    candidate = bs.Candidate(normal_mean(y), idata=as_idata(mu=chains))
    with pytest.warns(bs.BayeselWarning) as caught:
        assert not evidence(candidate, method="bridge").reliable
    assert caught.pop(bs.BayeselWarning).message.args[0].startswith(("The chains", "The draws"))
    with pytest.warns(bs.BayeselWarning, match=f"set aside.*{cause}"):
        result = evidence(candidate)
    assert result.method == "smc"
    assert_evidence(result, normal_mean_evidence(y))


@pytest.mark.filterwarnings("ignore::bayesel.BayeselWarning")
def test_chains_that_all_missed_a_mode():
    known = hard.unequal_modes(4)
    variance = 1 / (1 / 9 + 1 / 0.36)
    draws = np.random.default_rng(0).normal(-2 * variance / 0.36, np.sqrt(variance), (4, 1000, 4))
    candidate = bs.Candidate(known.model, idata=as_idata(x=draws))
    assert not evidence(candidate, method="bridge").reliable
    assert_evidence(evidence(candidate), known.log_evidence)


def test_draws_of_another_model_are_refused():
    other_data = as_idata(mu=exact_chains(y))
    other_data["observed_data"] = xr.Dataset({"y": ("row", y + 0.001)})
    for idata, cause in (
        (as_idata(theta=exact_chains(y)), "no draws of 'mu'"),
        (as_idata(mu=exact_chains(y)[..., None]), "'mu' has shape"),
        (other_data, "other values of 'y'"),
    ):
        with pytest.raises(bs.DataMismatchError, match=cause):
            evidence(bs.Candidate(normal_mean(y), idata=idata))
    with pytest.raises(bs.BayeselError, match="needs posterior draws"):
        evidence(normal_mean(y), method="bridge")


def test_few_draws_of_many_groups():
    known = hard.hierarchy(200)
    posterior = evidence(known.model, draws=500, tolerance=0.03, random_seed=7).idata.posterior
    idata = as_idata(**{name: x.to_numpy().reshape(2, 250, *x.shape[2:]) for name, x in posterior.items()})
    assert_evidence(evidence(bs.Candidate(known.model, idata=idata), method="bridge"), known.log_evidence)
