"""Speed and calibration of the nested tests, TIC and cross-validation.

Usage: python benchmarks/classical.py [speed] [scaling] [size] [tic]
"""

import subprocess
import sys
import time

import numpy as np
import pymc as pm
from scipy import stats

import bayesel as bs

QUIET = {"random_seed": 1, "progressbar": False}
REPLICATIONS, LEVEL = 400, 0.05


def regression(kind, rows, columns, seed=0):
    """The last coefficient is truly zero."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([np.ones(rows), rng.normal(size=(rows, columns - 1))])
    eta = x[:, :-1].sum(axis=1) / np.sqrt(columns)
    with pm.Model() as model:
        mean = x @ pm.Normal("beta", 0, 2, shape=columns)
        if kind == "linear":
            pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=rng.normal(eta))
        else:
            pm.Bernoulli("y", logit_p=mean, observed=rng.logistic(eta) > 0)
    return model


def gamma():
    with pm.Model() as model:
        y = np.random.default_rng(0).exponential(size=100)
        pm.Gamma("y", pm.LogNormal("shape"), pm.LogNormal("rate"), observed=y)
    return model


def hierarchy():
    rng, groups = np.random.default_rng(0), np.arange(200) % 20
    with pm.Model() as model:
        effects = pm.Normal("effect", pm.Normal("mu"), pm.HalfNormal("tau"), shape=20)
        pm.Normal("y", effects[groups], pm.HalfNormal("sigma"), observed=rng.normal(rng.normal(size=20)[groups]))
    return model


MODELS = {
    "gamma, n=100": gamma,
    "logistic, d=5, n=500": lambda: regression("logistic", 500, 5),
    "linear, d=31, n=300": lambda: regression("linear", 300, 30),
    "hierarchy, d=23, n=200": hierarchy,
}
FIRST_CALLS = {
    "fit": lambda model: bs.evidence(model, **QUIET),
    "folds": lambda model: bs.cross_validate({"model": model}, **QUIET),
    "test": lambda model: bs.likelihood_ratio_test({"shape": 1}, model, bootstrap=999, **QUIET),
    "estimates": lambda model: bs.mle(model, **QUIET).bootstrap(999, **QUIET),
}


def cpu_seconds(call, *arguments):
    start = time.process_time()
    call(*arguments)
    return time.process_time() - start


def first_call(call, model):
    """In a process of its own, so that nothing is warm."""
    return float(
        subprocess.run([sys.executable, __file__, "--once", call, model], capture_output=True, check=True).stdout
    )


def speed():
    for name in MODELS:
        fit, folds = first_call("fit", name), first_call("folds", name)
        print(f"{name}: ten folds take {folds / fit:.1f}x one fit ({folds:.2f} and {fit:.2f} CPU s)")
    for call in ("test", "estimates"):
        print(f"999-draw bootstrap of the {call}, gamma, n=100: {first_call(call, 'gamma, n=100'):.2f} CPU s")


def scaling():
    null = {"beta[9]": 0}
    calls = {
        "likelihood ratio": lambda model: bs.likelihood_ratio_test(null, model, **QUIET),
        "Wald, sandwich": lambda model: bs.wald_test(model, null, covariance="sandwich", **QUIET),
        "score": lambda model: bs.score_test(model, null, **QUIET),
        "TIC": lambda model: bs.mle(model, **QUIET).tic,
        "99 bootstrap draws": lambda model: bs.likelihood_ratio_test(null, model, bootstrap=99, **QUIET),
        "ten plug-in folds": lambda model: bs.cross_validate({"model": model}, score="plugin", **QUIET),
        "ten predictive folds": FIRST_CALLS["folds"],
    }
    bs.mle(regression("logistic", 200, 10), **QUIET)
    for rows in (200, 20_000):
        model = regression("logistic", rows, 10)
        fit = cpu_seconds(lambda model: bs.mle(model, **QUIET), model)
        print(f"logistic, d=10, n={rows}, in multiples of mle ({fit:.2f} CPU s):")
        for name, call in calls.items():
            print(f"  {name}: {cpu_seconds(call, model) / fit:.1f}")


def size():
    null = {"beta[1]": 0}
    tests = {
        "likelihood ratio": lambda model, seed: bs.likelihood_ratio_test(null, model, **QUIET),
        "bootstrap": lambda model, seed: bs.likelihood_ratio_test(null, model, bootstrap=19, random_seed=seed),
        "F": lambda model, seed: bs.f_test(null, model, **QUIET),
        "Wald": lambda model, seed: bs.wald_test(model, null, **QUIET),
        "Wald, sandwich": lambda model, seed: bs.wald_test(model, null, covariance="sandwich", **QUIET),
        "score": lambda model, seed: bs.score_test(model, null, **QUIET),
    }
    models = [regression("linear", 200, 2, seed) for seed in range(REPLICATIONS)]
    print(f"Rejections at {LEVEL} ± {np.sqrt(LEVEL * (1 - LEVEL) / REPLICATIONS):.3f}, {REPLICATIONS} null data sets:")
    for name, test in tests.items():
        rate = np.mean([test(model, seed).pvalue <= LEVEL for seed, model in enumerate(models)])
        print(f"  {name}: {rate:.4f}", flush=True)


def tic():
    for law in (stats.norm, stats.uniform, stats.laplace):
        penalties = []
        for rows in (100, 10_000, 1_000_000):
            with pm.Model() as model:
                pm.Normal("y", pm.Normal("mu"), pm.HalfNormal("sigma"), observed=law.rvs(size=rows, random_state=0))
            penalties.append(f"{bs.mle(model, **QUIET).effective_params:.3f} at n={rows}")
        print(f"Normal model of {law.name} data: {', '.join(penalties)}; limit {2 + law.stats(moments='k') / 2:.1f}")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--once"]:
        print(cpu_seconds(FIRST_CALLS[sys.argv[2]], MODELS[sys.argv[3]]()))
    else:
        for part in (speed, scaling, size, tic):
            if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
                part()
