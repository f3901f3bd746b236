"""Proposals must be normalised, invertible and differentiated correctly, however well they fit."""

import hard_models as hard
import numpy as np
import pytest
from scipy import stats
from support import evidence

import bayesel as bs
from bayesel.model.subject import Subject
from bayesel.numerics.proposals.learnt import trained
from bayesel.numerics.proposals.proposal import Effort, fit_proposal
from bayesel.numerics.proposals.relocation import fit_relocation
from bayesel.numerics.symmetry import Folded, find_symmetry


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        (lambda: hard.hierarchy(6, between=0.1), "recentring"),
        (lambda: hard.hierarchy(6, between=2.0, within=0.1, centred=False), "recentring"),
        (lambda: hard.lkj_effects(3), "recentring"),
        (lambda: hard.lkj_effects(5, noise=0.2, centred=False), "recentring"),
        (lambda: hard.local_level(6), "recentring"),
        (lambda: hard.indicators(3), "bend"),
        (lambda: hard.heavy_tails(2), "tails"),
    ],
)
def test_warps_invert_and_carry_densities_and_gradients(known, expected):
    model, rng = known().model, np.random.default_rng(0)
    target = Subject(model).density
    draws = evidence(model, tolerance=0.1)._posterior.points
    with np.errstate(all="ignore"):
        proposal = fit_proposal(target, draws, 1.0, Effort(gradients=True, warps=True, components=4), 1.0, rng)
    assert expected in proposal.describe()

    z, inward_log_det = proposal.inward(draws[:4])
    points, log_det, pull_back = proposal.outward(z)
    np.testing.assert_allclose(points, draws[:4], atol=1e-8)
    np.testing.assert_allclose(log_det, inward_log_det, atol=1e-8)

    steps = 1e-6 * np.eye(z.shape[1])[smooth := ~target.coordinates.discrete]

    def derivative(function, row):
        return (function(z[row] + steps) - function(z[row] - steps)) / 2e-6

    def warped_density(z):
        points, log_det, _ = proposal.outward(z)
        return sum(target.log_densities(points)) + log_det

    slopes = target.gradients(points)
    gradient, base_gradient = pull_back(slopes.prior + slopes.likelihood), proposal.base.log_density_and_gradient(z)[1]
    for row in range(len(z)):
        jacobian = derivative(lambda z: proposal.outward(z)[0], row)[:, smooth]
        assert np.linalg.slogdet(jacobian)[1] == pytest.approx(log_det[row], abs=1e-5)
        np.testing.assert_allclose(gradient[row, smooth], derivative(warped_density, row), atol=1e-4)
        np.testing.assert_allclose(base_gradient[row, smooth], derivative(proposal.base.log_density, row), atol=1e-4)


def test_a_network_draws_from_the_density_that_it_reports():
    rng = np.random.default_rng(0)

    def log_density(x):  # two narrow clusters far apart, and a column whose scale follows them
        clusters = np.logaddexp(*stats.norm.logpdf(x[:, 0], [[-50], [50]])) - np.log(2)
        return clusters + stats.norm.logpdf(x[:, 1], np.abs(x[:, 0]) - 50, 1 + (x[:, 0] > 0))

    first = rng.normal(rng.choice([-50, 50], 20_000))
    draws = np.column_stack([first, rng.normal(np.abs(first) - 50, 1 + (first > 0))])
    target = Subject(hard.heavy_tails(2).model).density
    proposal = trained(fit_proposal(target, draws, 1.0, Effort(), 1.0, rng), draws, 600, 0.01, rng)
    z = proposal.base.sample(100_000, rng)
    points, log_det, _ = proposal.outward(z)
    weights = np.exp(log_density(points) + log_det - proposal.base.log_density(z))
    assert weights.std() < 0.6
    assert weights.mean() == pytest.approx(1, abs=4 * stats.sem(weights))

    step = np.array([0, 1e-3])
    slopes = (proposal.base.log_density(z[:200] + step) - proposal.base.log_density(z[:200] - step)) / 2e-3
    gradients = proposal.base.log_density_and_gradient(z[:200])[1]
    assert np.median(np.abs(gradients[:, 1] - slopes)) < 0.01 < np.median(np.abs(slopes)) / 10


@pytest.mark.parametrize("merging", [False, True])
def test_relocation_keeps_the_distribution_of_exchangeable_components(merging):
    rng, count = np.random.default_rng(0), 20_000
    model = bs.families.gaussian_mixtures([0.0, 1, 3, 7, 8], 4, location=0, scale=1)["full-4"]
    density = Subject(model).density
    target = Folded(density, find_symmetry(density, density.draw_prior(10, rng)), 0)
    points, fresh = (target.fold(density.draw_prior(count, rng)) for _ in range(2))
    start, relocation = points.copy(), fit_relocation(target, 1.5 * points, rng)  # a poor fit must do no harm
    for _ in range(25):
        with np.errstate(all="ignore"):
            offers, log_ratio = relocation.offers(points, merging, rng)
        log_ratio += density.log_prior(offers) - density.log_prior(points)
        accepted = np.log(rng.random(count)) < log_ratio
        points[accepted] = offers[accepted]
    assert np.mean(np.abs(points - start).max(axis=1) > 1e-6) > 0.5
    assert stats.ks_2samp(points, fresh).pvalue.min() > 1e-3
