"""`families.distributions` against scipy and quadrature, and the input that all families share."""

import numpy as np
import pandas as pd
import pymc as pm
import pytest
from scipy import optimize, special, stats
from support import assert_evidence, compare, evidence, mle

import bayesel as bs
from bayesel.families import distributions

RNG = np.random.default_rng(0)
TIMES = RNG.weibull(1.5, 60) * 4 + RNG.pareto(2, 60)
LIMITS = RNG.uniform(2, 12, 60)
SEEN, CUT = np.minimum(TIMES, LIMITS), TIMES > LIMITS
SCIPY = {
    "normal": stats.norm,
    "logistic": stats.logistic,
    "student_t": stats.t,
    "exponential": stats.expon,
    "gamma": stats.gamma,
    "lognormal": stats.lognorm,
    "weibull": stats.weibull_min,
    "loglogistic": stats.fisk,
}


def censored_loglik(law, y, cut):
    return np.where(cut, law.logsf(y), law.logpdf(y)).sum(axis=-1)


@pytest.mark.parametrize("name", SCIPY)
def test_censored_maximum_likelihood_matches_scipy(name):
    y, cut = np.append(SEEN, 30.0), np.append(CUT, True)
    fixed = {} if name in ("normal", "logistic", "student_t") else {"floc": 0}
    law = SCIPY[name](*SCIPY[name].fit(stats.CensoredData.right_censored(y, cut), **fixed))
    fit = mle(distributions(y, name, censored=cut)[name])
    assert fit.max_loglik == pytest.approx(censored_loglik(law, y, cut), abs=1e-4)


def test_a_value_censored_far_in_the_tail_keeps_its_precision():
    y, cut = np.append(np.random.default_rng(1).poisson(3, 300), 40), np.arange(301) == 300

    def loss(mean):
        return -stats.poisson.logpmf(y[:-1], mean).sum() - stats.poisson.logsf(39, mean)

    best = optimize.minimize_scalar(loss, bounds=(1, 9))
    assert mle(distributions(y, "poisson", censored=cut)["poisson"]).max_loglik == pytest.approx(-best.fun, abs=1e-5)


def test_evidence_and_survival_curve_match_quadrature():
    result = compare(distributions(SEEN, ["lognormal", "weibull"], censored=CUT, location=3, scale=2))
    width = np.arcsinh(0.67449 * 2 / 3) / 0.67449
    centre, log_sd = np.meshgrid(np.linspace(0.3, 2.3, 101), np.linspace(-1.2, 0.8, 101))
    log_prior = stats.norm.logpdf(centre, np.log(3), 2 * width) + stats.norm.logpdf(log_sd, np.log(width))
    centre, sd = centre[..., None], np.exp(log_sd)[..., None]
    shape = np.pi / np.sqrt(6) / sd
    laws = {
        "lognormal": stats.lognorm(sd, scale=np.exp(centre)),
        "weibull": stats.weibull_min(shape, scale=np.exp(centre + np.euler_gamma / shape)),
    }
    joint = np.stack([log_prior + censored_loglik(law, SEEN, CUT) + 2 * np.log(0.02) for law in laws.values()])
    for name, terms in zip(laws, joint, strict=True):
        assert_evidence(result.evidence[name], special.logsumexp(terms))
        assert not any("from the data" in note for note in result.notes[name])
    grid = np.array([1.0, 5, 15])
    curves, weights = np.stack([law.sf(grid) for law in laws.values()]), special.softmax(joint)[..., None]
    survival = (weights * curves).sum(axis=(0, 1, 2))
    se = np.sqrt((weights * (curves - survival) ** 2).sum(axis=(0, 1, 2)) / 2000)
    assert np.all(np.abs(result.average().sf(grid) - survival) < 4 * se)


def test_units_and_row_order_change_no_probability():
    first, second = (compare(distributions(y), criteria=["evidence"]) for y in (TIMES, 3600 * TIMES[::-1]))
    assert set(first.table.index) == set(SCIPY)
    for name, own in first.evidence.items():
        other = second.evidence[name]
        shifted = other.log_evidence + len(TIMES) * np.log(3600)
        assert shifted == pytest.approx(own.log_evidence, abs=4 * np.hypot(own.se, other.se))
    assert "from the data" in first.notes["gamma"][0]
    average = first.average()
    grid = np.linspace(2, 6, 81)
    assert np.trapezoid(average.pdf(grid), grid) == pytest.approx(np.diff(average.cdf([2, 6])).item(), abs=1e-4)
    assert np.diff(average.sf([2, 6])) == pytest.approx(-np.diff(average.cdf([2, 6])))


def test_counts_with_a_replaced_prior_match_the_closed_form():
    y = np.random.default_rng(2).negative_binomial(2, 0.3, 80)
    result = compare(distributions(y.tolist(), priors={"mean": pm.Gamma.dist(2, 0.5)}), criteria=["evidence", "aic"])
    assert list(result.table.index) == ["negative_binomial", "poisson"]
    total = 2 + y.sum()
    truth = special.gammaln(total) - total * np.log(80.5) + 2 * np.log(0.5) - special.gammaln(y + 1).sum()
    assert_evidence(result.evidence["poisson"], truth)
    best = optimize.minimize_scalar(lambda n: -stats.nbinom.logpmf(y, n, n / (n + y.mean())).sum(), bounds=(0.1, 50))
    assert result.table.max_loglik["negative_binomial"] == pytest.approx(-best.fun, abs=1e-5)


def test_defaults_follow_the_support():
    real = {"normal", "logistic", "student_t"}
    assert set(distributions([-1, 2, 3])) == real
    assert set(distributions([0, 2.5, 3])) == real | {"exponential"}
    assert set(distributions([False, False])) == {"poisson", "negative_binomial"}
    assert set(distributions([1, 2, 3], censored=[0, 0, 1])) == set(SCIPY)
    assert set(distributions([1, 2, 3], ["Student-t", "log-normal"])) == {"Student-t", "log-normal"}


@pytest.mark.parametrize(
    "held",
    [
        [1, None, 2, 7],
        pd.Series([1, pd.NA, 2, 7], dtype="Int64", name="durée totale"),
        pd.DataFrame({"a b": [1, np.nan, 2, 7]}),
        np.ma.masked_equal([1, -9, 2, 7], -9),
    ],
)
def test_missing_cells_are_dropped_and_reported(held):
    candidate = distributions(held, "exponential")["exponential"]
    assert mle(candidate).max_loglik == pytest.approx(stats.expon.logpdf([1, 2, 7], scale=10 / 3).sum())
    assert any("1 of 4 rows" in note for note in mle(candidate).notes)
    assert "1 of 4 rows" in repr(evidence(candidate))


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 2], {"names": ["poisson", "normal"]}, "masses"),
        ([0, 2.5], {"names": "gamma"}, "'gamma' describes positive"),
        ([1, 2.5], {"names": "poisson"}, "such as 2.5"),
        ([1, 2.5], {"names": "cauchy"}, "one or several of"),
        (["1", "x"], {}, "string values"),
        ([1, np.inf], {}, "infinite"),
        ([], {}, "no values"),
        ([[1, 2], [3, 4]], {}, "one column"),
        ([0.1] * 3, {}, "do not vary"),
        ([1, 2.5], {"censored": [1]}, "each of the 2"),
        ([1, 2.5], {"censored": [1, 1]}, "Every value"),
        ([1, 2.5], {"scale": -1}, "positive number"),
        ([1, 2.5], {"location": 0}, "positive `location`"),
        ([1, 2.5], {"priors": {"sgima": pm.HalfNormal.dist()}}, "'sgima'"),
        ([1, 2.5], {"priors": {"sigma": 3}}, "must be a distribution"),
        ([1, 2.5], {"priors": {"sigma": pm.HalfNormal.dist([1, 2])}}, "shape"),
    ],
)
def test_bad_input_names_its_cause(y, options, message):
    with pytest.raises(bs.BayeselError, match=message):
        distributions(y, **options)
