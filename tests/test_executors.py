"""Work on an executor equals the same work done in turn."""

import gc
import os
import threading
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from distributed import Client, LocalCluster
from sklearn.mixture import GaussianMixture
from support import QUIET, assert_same_comparison, black_box, compare, fixed_mean, mle, normal_data, normal_mean
from threadpoolctl import threadpool_info

import bayesel as bs

Y = normal_data(20)
QUICK = {"draws": 300, "tolerance": 0.03}


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with LocalCluster(n_workers=2, threads_per_worker=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module")
def executors(client):
    with ThreadPoolExecutor(3) as threads, ProcessPoolExecutor(1, mp_context=get_context("spawn")) as processes:
        yield threads, processes, client.get_executor()


def custom():
    """Its density is known only to the process that built it, and its graph is too deep for plain pickling."""
    with pm.Model() as model:
        location = pm.Normal("mu")
        for step in range(200):
            location = pt.maximum(location, -10.0 - step)
        pm.CustomDist(
            "y",
            location,
            logp=lambda y, mu: pm.logp(pm.Logistic.dist(mu, 0.6), y),
            random=lambda mu, rng, size: rng.logistic(mu, 0.6, size),
            observed=Y,
        )
    return model


def test_compare(executors):
    chains = np.random.default_rng(0).normal(Y.sum() / 21, 21**-0.5, (2, 400))
    idata = xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": (("chain", "draw"), chains)})})
    models = {"fixed": fixed_mean(Y), "custom": custom(), "bridged": bs.Candidate(normal_mean(Y), idata=idata)}
    models["black box"] = black_box(Y, lambda mu: mu / 2)
    options = QUICK | {"criteria": ["evidence", "stacking", "bic"], "budget": 100_000}
    serial = compare(models, **options)
    for executor in executors:
        result = compare(models, executor=executor, **options)
        assert_same_comparison(result, serial)
        assert result.evidence["bridged"].method == "bridge"
    xr.testing.assert_identical(result.average().pdf([0, 1]), serial.average().pdf([0, 1]))


def test_cross_validation(executors):
    models = {"fixed": fixed_mean(Y), "mean": normal_mean(Y), "mixture": GaussianMixture(2)}
    serial = bs.cross_validate(models, folds=3, draws=300, **QUIET)
    for executor in executors:
        result = bs.cross_validate(models, folds=3, draws=300, executor=executor, **QUIET)
        pd.testing.assert_frame_equal(result.pointwise, serial.pointwise, check_exact=True)
        assert repr(result) == repr(serial)


def test_bootstraps(executors):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu") * pm.Data("x", np.ones(20)), pm.HalfNormal("sigma"), observed=Y)
    fit, test = mle(model), bs.likelihood_ratio_test({"mu": 0}, model, bootstrap=400, **QUIET)
    replicates = fit.bootstrap(400, **QUIET).replicates
    assert len(np.unique(replicates["mu"])) == 400
    for executor in executors:
        found = bs.likelihood_ratio_test({"mu": 0}, model, bootstrap=400, executor=executor, **QUIET)
        xr.testing.assert_identical(found.null_statistics, test.null_statistics)
    pm.set_data({"x": np.zeros(20)}, model=model)  # a fit keeps the data that it was made with
    for executor in executors:
        xr.testing.assert_identical(fit.bootstrap(400, executor=executor, **QUIET).replicates, replicates)


def test_a_dask_worker_that_dies_mid_run_changes_nothing(client, tmp_path):
    caller, died, calls = os.getpid(), tmp_path / "died", []

    def fatal(mu):
        calls.append(None)
        if os.getpid() != caller and len(calls) > 2000 and not died.exists():
            died.touch()
            os._exit(1)
        return mu

    models = {"first": normal_mean(Y), "fatal": black_box(Y, fatal), "last": normal_mean(Y, 3)}
    options = QUICK | {"criteria": ["evidence"], "budget": 50_000}
    result = compare(models, executor=client.get_executor(), **options)
    assert died.exists()
    assert_same_comparison(result, compare(models, **options))


def test_threads_take_turns_and_leave_the_process_as_it_was():
    def state():
        return gc.get_threshold(), threadpool_info(), pytensor.config.cxx, pytensor.config.optdb__max_use_ratio

    compare({"warm": normal_mean(Y)}, criteria=["bic"])
    before, started, overlapped = state(), threading.Event(), []

    def second(mu):
        started.set()
        return mu

    with ThreadPoolExecutor(1) as pool:
        later = []

        def first(mu):
            if not later:
                later.append(pool.submit(mle, black_box(Y, second)))
                overlapped.append(started.wait(2))
            return mu

        mle(black_box(Y, first))
    assert overlapped == [False]
    assert later[0].result().estimates["mu"] == pytest.approx(Y.mean(), abs=1e-4)
    assert state() == before


def test_bad_executors_and_unsendable_models_are_refused(client, executors):
    with pytest.raises(bs.BayeselError, match=r"client\.get_executor"):
        compare({"mean": normal_mean(Y)}, executor=client)
    lock = threading.Lock()
    with pytest.raises(bs.BayeselError, match="'locked' cannot be sent"):
        compare({"locked": black_box(Y, lambda mu: lock and mu)}, executor=executors[0])


def test_calls_from_several_threads_take_turns():
    inside, overlaps = set(), []

    def build(data):
        inside.add(threading.get_ident())
        time.sleep(0.05)
        overlaps.append(len(inside))
        inside.remove(threading.get_ident())
        return {"free": normal_mean(data), "fixed": fixed_mean(data)}

    def study(seed):
        options = {"criteria": "bic", "random_seed": seed, "progressbar": False}
        return bs.selection_study(build, lambda n, rng: rng.normal(size=n), [10], 2, **options)

    with ThreadPoolExecutor(3) as threads:
        assert len(list(threads.map(study, range(3)))) == 3
    assert set(overlaps) == {1}
