"""Cores change no result; JAX gives the same numbers, and leaves its settings alone."""

import subprocess
import sys
import threading

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.compile.ops import wrap_py
from scipy import special
from support import QUIET, assert_evidence, compare, evidence, mle, normal_data, normal_mean, normal_mean_evidence

import bayesel as bs
from bayesel.model.backend import hardware, interpreter
from bayesel.model.backend.hardware import Hardware, using
from bayesel.model.subject import Subject

RNG = np.random.default_rng(0)
X, GROUP = RNG.normal(size=(2000, 3)), RNG.integers(0, 5, 2000)
Y = X @ [0.5, -1, 0] + RNG.logistic(size=2000)


def logistic(link=pm.math.sigmoid):
    with pm.Model() as model:
        pm.Bernoulli("y", link(X @ pm.Normal("beta", 0, 1, shape=3)), observed=Y > 0)
    return model


@pytest.fixture
def threads_seen(monkeypatch):
    """The threads that evaluate a graph, on a machine that seems to have four cores."""
    seen, run = set(), interpreter.Interpreter.__call__

    def watched(self, *arguments):
        seen.add(threading.current_thread())
        return run(self, *arguments)

    monkeypatch.setattr(hardware, "cpu_count", lambda: 4)
    monkeypatch.setattr(interpreter.Interpreter, "__call__", watched)
    return seen


def test_the_number_of_cores_changes_no_bit(threads_seen):
    alone = compare({"m": logistic()}, cores=1, draws=500)
    assert len(threads_seen) == 1
    shared = compare({"m": logistic()}, draws=500)
    assert 1 < len(threads_seen) <= 4
    assert shared.table.equals(alone.table)
    assert shared.idata["m"].identical(alone.idata["m"])
    assert [thread for thread in threads_seen if thread.is_alive()] == [threading.current_thread()]


def test_a_light_likelihood_starts_no_thread(threads_seen):
    with pm.Model() as model:
        pm.StudentT("y", nu=4, mu=pm.Normal("mu"), observed=Y[:100])
    evidence(model)
    assert threads_seen == {threading.current_thread()}


def test_loo_of_many_observations_is_shared_out_unchanged(threads_seen):
    model = normal_mean(normal_data(12_000))
    alone, shared = (bs.loo(model, cores=cores, draws=500, **QUIET) for cores in (1, 3))
    assert len(threads_seen) > 1
    assert shared.elpd_i.identical(alone.elpd_i)


def test_a_users_own_operation_stays_on_the_calling_thread(threads_seen):
    @wrap_py([pt.dvector], [pt.dvector])
    def link(x):
        return special.expit(x)

    points = RNG.normal(size=(500, 3))
    with using(Hardware()):
        values = Subject(logistic(link)).density.log_likelihood(points)
        assert threads_seen == {threading.current_thread()}
        assert np.allclose(values, Subject(logistic()).density.log_likelihood(points))
        assert len(threads_seen) > 1


def test_an_error_in_a_helper_thread_is_raised(threads_seen):
    caller, failed = threading.current_thread(), threading.Event()

    def task(item):
        if threading.current_thread() is caller:
            return failed.wait(10)
        failed.set()
        raise ZeroDivisionError

    with using(Hardware(cores=2)), pytest.raises(ZeroDivisionError):
        hardware.current().map(task, range(100), 2)


@pytest.mark.parametrize("options", [{"cores": 0}, {"cores": 1.5}, {"backend": "cuda"}])
def test_bad_options_are_refused(options):
    with pytest.raises(bs.BayeselError, match=next(iter(options))):
        evidence(logistic(), **options)


def test_jax_matches_closed_forms_and_numpy():
    y = normal_data()
    assert_evidence(evidence(normal_mean(y), backend="jax"), normal_mean_evidence(y))
    ours, theirs = (compare({"m": logistic()}, backend=name, draws=500).table.loc["m"] for name in ("jax", "numpy"))
    assert abs(ours.log_evidence - theirs.log_evidence) < 4 * np.hypot(ours.log_evidence_se, theirs.log_evidence_se)
    assert ours.max_loglik == pytest.approx(theirs.max_loglik, abs=1e-7)
    ours, theirs = (mle(normal_mean(y), backend=name).bootstrap(20, backend=name, **QUIET) for name in ("jax", "numpy"))
    assert np.allclose(ours.replicates["mu"], theirs.replicates["mu"], atol=1e-5)


def hierarchy():
    effects = pm.Normal("effects", 0, pm.HalfNormal("tau", 1), shape=5)
    pm.NegativeBinomial("y", pm.math.exp(effects[GROUP] + X[:, 0]), pm.Gamma("alpha", 2, 1), observed=abs(Y).round())


def censored():
    law = pm.Normal.dist(pm.Normal("mu"), pm.HalfNormal("sigma") / 20)
    pm.Censored("y", law, lower=None, upper=1, observed=np.minimum(Y, 1))


def mixture():
    pm.NormalMixture("y", pm.Dirichlet("w", [2, 2]), pm.Normal("mu", shape=2), 1, observed=Y)


def multivariate():
    factor, _, _ = pm.LKJCholeskyCov("cov", n=3, eta=2, sd_dist=pm.Exponential.dist(1))
    pm.MvNormal("y", pm.Normal("mu", shape=3), chol=factor, observed=X[:100])


def change_point():
    means = pm.Normal("means", shape=2)
    pm.Normal("y", means[(np.arange(80) > pm.DiscreteUniform("at", 0, 79)).astype(int)], observed=Y[:80])


def ordinal():
    cuts = pm.Normal("cuts", [-1, 1], transform=pm.distributions.transforms.ordered)
    pm.OrderedLogistic("y", pm.Normal("b") * X[:, 0], cuts, observed=np.digitize(Y, [-1, 1]), compute_p=False)


@pytest.mark.parametrize("build", [hierarchy, censored, mixture, multivariate, change_point, ordinal])
def test_jax_gives_the_same_densities_and_gradients(build):
    with pm.Model() as model:
        build()
    density = Subject(model).density
    points = density.draw_prior(7, np.random.default_rng(1))
    expected = density.log_likelihood(points), *density.gradients(points)
    with using(Hardware(backend="jax")):
        found = density.log_likelihood(points), *density.gradients(points)
    assert np.isfinite(expected[0]).any()
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-8, atol=1e-8)


def test_jax_compiles_for_two_batch_sizes_only():
    density, points = Subject(logistic()).density, RNG.normal(size=(1500, 3))
    expected = density.log_likelihood(points)
    with using(Hardware(backend="jax")):
        for count in (1, 2, 65, 300, 1024, 1500):
            assert np.allclose(density.log_likelihood(points[:count]), expected[:count], rtol=1e-12)
    assert len(density._likelihood_program._jitted._compiled) == 2


def test_an_operation_that_jax_lacks_is_named():
    @wrap_py([pt.dvector], [pt.dvector])
    def my_link(x):
        return special.expit(x)

    with pytest.raises(bs.BayeselError, match=r"JAX cannot run.*my_link.*backend='numpy'"):
        evidence(logistic(my_link), backend="jax")


def test_a_missing_jax_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "jax", None)
    with pytest.raises(bs.BayeselError, match=r"Install bayesel\[jax\]"):
        evidence(logistic(), backend="jax")


def test_jax_keeps_its_precision_and_pytensor_can_still_raise_it():
    script = """
import bayesel, pymc as pm, pytensor
with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu"), observed=[0.1, 0.3])
bayesel.mle(model, backend="jax")
import jax
assert jax.numpy.ones(1).dtype == "float32"
x = pytensor.tensor.vector()
assert pytensor.function([x], x.exp(), mode="JAX")([1.0]).dtype == "float64"
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
