"""Proposals must be normalised, invertible and differentiated correctly, however well they fit."""

import hard_models as hard
import numpy as np
import pytest
from support import evidence

from bayesel.model.subject import Subject
from bayesel.numerics.proposals.proposal import Effort, fit_proposal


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
