"""`families.gaussian_mixtures` against enumeration and scikit-learn."""

import itertools

import numpy as np
import pandas as pd
import pytest
import spare_components
from scipy import special, stats
from sklearn.datasets import load_iris
from sklearn.mixture import GaussianMixture
from support import compare, evidence, mle

import bayesel as bs
from bayesel.families import gaussian_mixtures

RNG = np.random.default_rng(3)
THREE = RNG.normal(np.repeat([-5, 0, 6], 50), np.repeat([1, 0.7, 1.3], 50))
PLANE = pd.DataFrame(
    np.vstack([RNG.normal(size=(50, 2)) @ [[1, 4], [0, 6]], RNG.normal([5, 40], [0.6, 9], size=(70, 2))]),
    columns=["durée", "wait time"],
)


def cluster_evidences(x, memberships, draws=20_000):
    """For each set of rows: the mean is integrated exactly, and the covariance over draws of its prior."""
    d = x.shape[1]
    covariances = stats.invwishart(d + 1, 2 * np.eye(d)).rvs(draws, random_state=0).reshape(draws, d, d)
    precisions, log_dets = np.linalg.inv(covariances), np.linalg.slogdet(2 * np.pi * covariances)[1]
    for rows in (x[members] for members in memberships):
        if not (m := len(rows)):
            yield np.ones(draws)
            continue
        centre = rows.mean(axis=0)
        scatter, spread = (rows - centre).T @ (rows - centre), covariances / m + 25 * np.eye(d)
        within = (m - 1) * log_dets + d * np.log(m) + (precisions * scatter).sum(axis=(1, 2))
        yield np.exp(
            -(within + np.linalg.slogdet(2 * np.pi * spread)[1] + np.linalg.solve(spread, centre) @ centre) / 2
        )


@pytest.mark.parametrize("columns", [1, 2])
def test_evidence_matches_the_sum_over_allocations(columns):
    x = np.random.default_rng(0).normal(np.repeat([-2, 2], 3)[:, None], 1, (6, columns))
    memberships = np.array(list(itertools.product([False, True], repeat=6)))
    batches = np.array([terms.reshape(20, -1).mean(axis=1) for terms in cluster_evidences(x, memberships)])
    sizes = memberships.sum(axis=1)
    chances = special.beta(4 + sizes, 10 - sizes) / special.beta(4, 4)
    # The complement's evidence comes from another batch of draws, so that the product is unbiased.
    totals = chances @ (batches[:, :10] * batches[::-1, 10:])
    result = evidence(gaussian_mixtures(x, 2, location=0, scale=1, component_scale=1)["full-2"], tolerance=0.04)
    assert result.reliable
    se = np.hypot(result.se, stats.sem(totals) / totals.mean())
    assert result.log_evidence == pytest.approx(np.log(totals.mean()), abs=4 * se)


@pytest.mark.parametrize("covariance", ["full", "tied", "diag", "spherical"])
@pytest.mark.parametrize(("x", "counts"), [(PLANE, [1, 2]), (THREE[:, None], [3])], ids=["plane", "line"])
def test_bic_matches_scikit_learn(x, counts, covariance):
    table = compare(gaussian_mixtures(x, counts, covariance), criteria=["bic"]).table
    for count in counts:
        fit = GaussianMixture(count, covariance_type=covariance, tol=1e-10, reg_covar=0, n_init=3, random_state=0)
        assert table.bic[f"{covariance}-{count}"] == pytest.approx(fit.fit(x).bic(x), abs=1e-4)


def test_three_components_are_recovered_in_any_units_and_order():
    result = compare(gaussian_mixtures(THREE, range(1, 4)), criteria=["evidence", "bic"], tolerance=0.1)
    assert result.table.index[0] == "full-3"
    assert compare(gaussian_mixtures(THREE, [3, 4]), criteria=["bic"]).table.index[0] == "full-3"
    moved = gaussian_mixtures(1e6 - 1e-3 * THREE[::-1], 3)["full-3"]
    own, other, shift = result.evidence["full-3"], evidence(moved, tolerance=0.1), len(THREE) * np.log(1e-3)
    assert other.log_evidence + shift == pytest.approx(own.log_evidence, abs=4 * np.hypot(own.se, other.se))
    assert mle(moved).max_loglik + shift == pytest.approx(result.table.max_loglik["full-3"], abs=1e-3)


def test_distant_clusters_do_not_widen_the_components():
    x = np.random.default_rng(1).normal(np.repeat([0, 1000], 80))
    variances = evidence(gaussian_mixtures(x, 2)["full-2"]).idata["posterior"]["variance"]
    assert abs(variances.mean() - (x[:80].var() + x[80:].var()) / 2) < variances.std()


def test_a_collapsed_component_cannot_win():
    x = np.concatenate([np.random.default_rng(0).normal(size=100), np.repeat([-0.5, 1.0], 25)])
    with pytest.warns(bs.BayeselWarning, match="occurs 25 times"):
        candidates = gaussian_mixtures(x, [1, 2, 3])
    result = compare(candidates, criteria=["bic"])
    assert mle(candidates[result.table.index[0]]).estimates["variance"].min() > 0.05
    with pytest.warns(bs.BayeselWarning, match="heaps"):
        candidates = gaussian_mixtures(np.repeat([0.0, 1.0], 30), [1, 2], ["full", "tied"])
    assert compare(candidates, criteria=["bic"]).table.bic.idxmin().endswith("-1")


@pytest.mark.parametrize(
    ("x", "components", "covariance", "message"),
    [
        (THREE, 0, "full", "at least 1"),
        (THREE, range(1, 100), "full", "at most 20"),
        (THREE[:2], 3, "full", "too few"),
        (THREE, 2, "round", "one or several"),
        (PLANE.T, 2, "full", "limit is 300"),
        (PLANE.assign(kind="a"), 2, "full", "Column 'kind' of x holds string"),
        (PLANE.assign(one=True), 2, "diagonal", "'one' of x does not vary"),
        (PLANE.assign(total=PLANE.sum(axis=1)), 2, "tied", "linearly dependent"),
    ],
)
def test_bad_input_names_its_cause(x, components, covariance, message):
    with pytest.raises(bs.BayeselError, match=message):
        gaussian_mixtures(x, components, covariance)


def test_spare_components_match_the_chance_of_an_empty_one():
    rng = np.random.default_rng(3)
    x = spare_components.three_clusters(rng, 90)
    result = bs.compare(spare_components.family(x, [3, 4]), criteria=["evidence"], random_seed=1)
    ours, (truth, se) = result.bayes_factor("full-4", "full-3"), spare_components.log_bayes_factor(x, 4, 3000, rng)
    assert "network" in result.evidence["full-4"].diagnostics["proposal"]
    assert se < 0.04
    assert ours.log_bf == pytest.approx(truth, abs=3 * np.hypot(se, ours.se))


def component_scale(x):
    (note,) = (note for note in gaussian_mixtures(x, 1)["full-1"].notes if "component_scale=" in note)
    return float(note.split("component_scale=")[1].split()[0])


def test_rounding_does_not_hide_a_narrow_cluster():
    assert 0.17 < component_scale(load_iris().data[:, 2]) < 0.35  # setosa's petal lengths have an sd of 0.17


def test_ties_do_not_pass_for_a_narrow_cluster():
    x = np.random.default_rng(0).normal(0, 2, 300)
    assert component_scale(np.r_[x, np.zeros(100)]) == pytest.approx(component_scale(x), rel=0.1)
    assert component_scale(x.round()) == pytest.approx(x.round().std(), rel=1e-3)
