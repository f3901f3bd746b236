"""Quick versions of the hard benchmark models, and the verdict when the budget is too small for them."""

from functools import partial

import hard_models as hard
import pytest
from support import assert_evidence, compare, evidence

import bayesel as bs

QUICK = {
    "regression": partial(hard.regression, 40),
    "hierarchy": partial(hard.hierarchy, 40),
    "funnel": partial(hard.hierarchy, 20, between=0.05),
    "non_centred_sharp": partial(hard.hierarchy, 15, between=2.0, within=0.1, centred=False),
    "vague_precisions": partial(hard.vague_precisions, 8),
    "logistic_glmm": partial(hard.logistic_glmm, 20),
    "lkj_effects": partial(hard.lkj_effects, 6),
    "horseshoe": partial(hard.horseshoe, 8),
    "local_level": partial(hard.local_level, 20),
    "overlapping_mixture": partial(hard.overlapping_mixture, 10),
    "latent_allocations": partial(hard.overlapping_mixture, 8, 2, allocations=True),
    "separated_mixture": partial(hard.separated_mixture, 3, 30),
    "indicators": partial(hard.indicators, 5),
    "two_change_points": partial(hard.two_change_points, 60),
    "unknown_trials": hard.unknown_trials,
    "curved_ridge": hard.curved_ridge,
    "heavy_tails": partial(hard.heavy_tails, 3),
    "unequal_modes": partial(hard.unequal_modes, 6),
    "frequency": hard.frequency,
    "moving_support": hard.moving_support,
    "black_box": hard.black_box,
    "extreme_scales": hard.extreme_scales,
}


@pytest.mark.parametrize("name", QUICK)
def test_evidence_is_right_at_default_settings(name):
    known = QUICK[name]()
    assert_evidence(evidence(known.model), known.log_evidence, rounding=1e-4)


@pytest.mark.filterwarnings("ignore::bayesel.BayeselWarning")
@pytest.mark.parametrize("name", ["regression", "separated_mixture", "unequal_modes", "curved_ridge"])
def test_starved_runs_are_right_or_flagged(name):
    known = QUICK[name]()
    results = [evidence(known.model, budget=budget, tolerance=0.2) for budget in (1000, 5000, 30_000)]
    assert not results[0].reliable
    for result in results:
        assert not result.reliable or abs(result.log_evidence - known.log_evidence) < 4 * result.se


def test_unreliability_reaches_everything_built_on_it():
    model = QUICK["regression"]().model
    with pytest.warns(bs.BayeselWarning, match="Model '[ab]'.*budget"):
        result = compare({"a": model, "b": model}, criteria=["evidence"], budget=2000)
    assert not result.table["reliable"].any()
    assert "UNRELIABLE" in repr(result)
    with pytest.warns(bs.BayeselWarning, match="unreliable"):
        assert not result.bayes_factor("a", "b").reliable
    with pytest.warns(bs.BayeselWarning, match="unreliable"):
        result.weights()
