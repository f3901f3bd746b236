"""A long run loses nothing, and is never served a stale result."""

import os
import sys
from concurrent.futures import BrokenExecutor, Executor, Future, ProcessPoolExecutor
from multiprocessing import get_context
from types import ModuleType

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import pytest
import xarray as xr
from pytensor.graph import Op
from scipy.stats import norm
from support import assert_same_comparison, black_box, compare, fixed_mean, normal_data, normal_mean

import bayesel as bs
from bayesel.model.fingerprint import fingerprint
from bayesel.model.subject import Subject

Y = normal_data(10)
QUICK = {"draws": 200, "tolerance": 0.05, "budget": 30_000, "criteria": ["evidence", "waic"]}
FAR = 50.0  # beyond any draw, so that only reading the code can show a change


class Counting(Executor):
    count = 0

    def submit(self, function, *arguments):
        self.count += 1
        (future := Future()).set_result(function(*arguments))
        return future


def scored(models, folder, **options):
    """How many of the models had to be scored."""
    counting = Counting()
    bs.compare(models, checkpoint=folder, executor=counting, progressbar=False, **{"random_seed": 1} | QUICK | options)
    return counting.count


def stopping(mu):
    if os.environ.get("STOP") == "interrupt":
        raise KeyboardInterrupt
    if os.environ.get("STOP") == "kill":
        os._exit(1)
    if os.environ.get("STOP") == "memory":
        raise MemoryError
    return mu if norm.name in {"norm", "a set", "whose order varies"} else 0


def models():
    with pm.Model() as varied:
        shares = pm.Dirichlet("shares", [1, 1])
        pm.Deterministic("first", shares[0])
        pm.StudentT("y", 5, mu=shares[0], sigma=pm.HalfNormal("sigma"), observed=pm.Data("data", Y))
    return {"a/b": varied, "custom": black_box(Y, lambda mu: mu * (norm.a < 0)), "third": black_box(Y, stopping)}


def killed_run(folder):
    os.environ["STOP"] = "kill"
    compare(models(), checkpoint=folder, **QUICK)


@pytest.fixture(scope="module")
def whole():
    return compare(models(), **QUICK)


def test_a_rerun_after_a_kill_does_only_the_rest(whole, tmp_path):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool, pytest.raises(BrokenExecutor):
        pool.submit(killed_run, tmp_path).result()
    stored = [bs.load(path).table for path in sorted(tmp_path.iterdir())]
    assert [x["log_evidence"].to_dict() for x in stored] == [
        {x: whole.table.log_evidence[x]} for x in ("a/b", "custom")
    ]
    assert scored(models(), tmp_path) == 1
    resumed = compare(models(), checkpoint=tmp_path, **QUICK)
    assert_same_comparison(resumed, whole)
    xr.testing.assert_identical(resumed.average().sample(10), whole.average().sample(10))


@pytest.mark.parametrize("stored", [False, True])
def test_an_interrupt_carries_the_finished_models(whole, stored, tmp_path, monkeypatch):
    monkeypatch.setenv("STOP", "interrupt")
    given, priors = models(), {"a/b": 1, "custom": 3, "third": 4}
    with pytest.raises(KeyboardInterrupt) as caught:
        compare(given, model_priors=priors, checkpoint=tmp_path if stored else None, **QUICK)
    partial = caught.value.partial
    odds = np.exp(whole.table.log_evidence[["a/b", "custom"]]) * [1, 3]
    assert partial.weights().to_dict() == pytest.approx((odds / odds.sum()).to_dict())
    assert "leave out 'third'" in partial.notes["a/b"][-1]
    with pytest.raises(KeyboardInterrupt) as caught:
        compare({"third": given["third"]}, **QUICK)
    assert caught.value.partial is None
    monkeypatch.delenv("STOP")
    if stored:
        assert scored(given, tmp_path) == 1


def test_only_what_a_result_depends_on_makes_it_stale(tmp_path):
    given = {"mean": normal_mean(Y), "fixed": fixed_mean(Y)}
    assert scored(given, tmp_path) == 2
    assert scored(dict(reversed(given.items())), tmp_path, model_priors={"mean": 1, "fixed": 2}) == 0
    assert scored(given | {"mean": normal_mean(Y, 1 + 1e-12), "new": fixed_mean(Y, 1)}, tmp_path) == 2
    changes = {
        "tolerance": 0.06,
        "budget": 40_000,
        "draws": 300,
        "method": "smc",
        "criteria": ["bic"],
        "random_seed": 2,
    }
    for name, value in changes.items():
        assert scored({"fixed": given["fixed"]}, tmp_path, **{name: value}) == 1, name


def test_an_unseeded_run_resumes_an_unseeded_one(tmp_path):
    given = {"mean": normal_mean(Y)}
    first, second = (compare(given, checkpoint=tmp_path, random_seed=None, **QUICK) for _ in range(2))
    assert_same_comparison(second, first)
    xr.testing.assert_identical(second.average().sample(5), first.average().sample(5))
    assert scored(given, tmp_path) == 1


def test_damage_mishaps_and_changed_files_are_computed_again(tmp_path, monkeypatch):
    (source := tmp_path / "slope").write_text("1")
    given, folder = {"reads": black_box(Y, lambda mu: stopping(mu) * len(source.read_text()))}, tmp_path / "a" / "b"
    options = {"criteria": ["bic"]}
    monkeypatch.setenv("STOP", "memory")
    with pytest.warns(bs.BayeselWarning, match="MemoryError"):
        scored(given, folder, **options)
    monkeypatch.delenv("STOP")
    assert [scored(given, folder, **options) for _ in range(2)] == [1, 0]
    source.write_text("22")
    assert scored(given, folder, **options) == 1
    (path,) = folder.iterdir()
    path.write_bytes(path.read_bytes()[:-10])
    assert [scored(given, folder, **options) for _ in range(2)] == [1, 0]
    with pytest.raises(bs.BayeselError, match="checkpoint must be a folder"):
        scored(given, source)


def test_counters_and_caches_are_no_change_but_what_lies_beside_them_is(tmp_path):
    state = {"calls": 0, "cap": FAR, "seen": {}, "last": None}

    def counted(mu):
        state["calls"], state["last"] = state["calls"] + 1, np.array([mu])
        return state["seen"].setdefault(float(mu), min(mu, state["cap"]))

    given = {"counted": black_box(Y, counted)}
    assert [scored(given, tmp_path, criteria=["bic"]) for _ in range(3)] == [1, 0, 0]
    state["cap"] += 1
    assert scored(given, tmp_path, criteria=["bic"]) == 1


class Capped(Op):
    __props__, itypes, otypes = (), (pt.dscalar,), (pt.dscalar,)

    def __init__(self, cap):
        self.cap = cap

    def perform(self, node, inputs, outputs):
        outputs[0][0] = np.minimum(inputs[0], self.cap)


def built(mean=lambda mu: mu, y=Y, x=1.0, prior=pm.Normal, **facts):
    with pm.Model() as model:
        mu, other = prior("mu", 0, 1), pm.Normal("other")
        pm.Potential("far", pt.switch(mu < FAR, 0, -np.inf))
        pm.Normal("y", mean(mu) * pm.Data("x", x) + other, 1, observed=y)
    return bs.Candidate(model, **{"potentials": {"far": "prior"}} | facts)


def test_every_change_to_a_model_changes_its_fingerprint(monkeypatch):
    def draws(last):
        return xr.DataTree.from_dict({"posterior": xr.Dataset({"mu": (("chain", "draw"), [[0.0, last]])})})

    def closure(cap):
        return lambda mu: min(mu, cap)

    def by_scan(factor):
        step = lambda x: x * factor  # noqa: E731
        return lambda mu: pytensor.scan(step, outputs_info=[mu], n_steps=2, return_updates=False)[-1]

    def with_global(far):
        monkeypatch.setattr(sys.modules[__name__], "FAR", far)
        return black_box(Y, lambda mu: min(mu, FAR))

    def with_module(far):
        (helpers := ModuleType("helpers")).cap = closure(far)
        return black_box(Y, lambda mu: helpers.cap(mu))

    def with_logp(far):
        return built(prior=lambda *x: pm.CustomDist(*x, logp=lambda v, a, b: pt.switch(v < far, -(v**2), -np.inf)))

    builders = [
        built,
        lambda: built(y=np.append(Y[:-1], np.nextafter(Y[-1], 9))),
        lambda: built(y=Y[::-1]),
        lambda: built(x=1 + 1e-15),
        lambda: built(prior=pm.Laplace),
        lambda: built(prior=lambda *x: pm.Normal(*x, transform=pm.distributions.transforms.log)),
        lambda: built(potentials={"far": "likelihood"}),
        lambda: built(response_transform=pm.distributions.transforms.log),
        lambda: built(n_obs=5),
        lambda: built(notes=("Mind this.",)),
        lambda: black_box(Y, lambda mu: min(mu, 50.0)),
        lambda: black_box(Y, lambda mu: min(mu, 51.0)),
        lambda: black_box(Y, lambda mu: max(mu, 51.0)),
    ]
    for far in (50.0, 51.0):
        builders += [
            lambda far=far: built(idata=draws(far)),
            lambda far=far: built(Capped(far)),
            lambda far=far: built(by_scan(far)),
            lambda far=far: black_box(Y, closure(far)),
            lambda far=far: black_box(Y, lambda mu, cap=far: min(mu, cap)),
            lambda far=far: with_module(far),
            lambda far=far: with_logp(far),
        ]
    builders += [lambda: with_global(51.0), lambda: with_global(50.0)]
    first, second = ([fingerprint(Subject(build()), None) for build in builders] for _ in range(2))
    assert first == second and len(set(first)) == len(builders)
