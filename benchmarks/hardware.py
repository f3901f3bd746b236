"""Whole calls on one core, on all cores and with JAX: seconds, and the speed-up over the first column.

python benchmarks/hardware.py                                        # about two minutes
python benchmarks/hardware.py --rows 100000 --on 1 2 16 jax --compare
"""

import argparse
import time
from functools import partial

import joblib
import numpy as np
import pymc as pm

import bayesel as bs


def logistic(rows, columns=10):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = x @ rng.normal(0, 0.3, columns) + rng.logistic(size=rows) > 0
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("beta", 0, 1, shape=columns), observed=y)
    return model


def robust(rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 4))
    y = x @ rng.normal(size=4) + rng.standard_t(4, rows)
    with pm.Model() as model:
        mean = x @ pm.Normal("beta", 0, 2, shape=4)
        pm.StudentT("y", nu=pm.Gamma("nu", 2, 0.1), mu=mean, sigma=pm.HalfNormal("sigma", 2), observed=y)
    return model


def multilevel(rows, groups=20):
    rng = np.random.default_rng(0)
    x, group = rng.normal(size=rows), rng.integers(groups, size=rows)
    y = rng.poisson(np.exp(0.3 * x + rng.normal(0, 0.5, groups)[group]))
    with pm.Model() as model:
        effects = pm.Normal("effects", pm.Normal("mean", 0, 1), pm.HalfNormal("tau", 1), shape=groups)
        pm.Poisson("y", pm.math.exp(effects[group] + pm.Normal("slope", 0, 1) * x), observed=y)
    return model


MODELS = {build.__name__: build for build in (logistic, robust, multilevel)}


def timed(model, where, compare):
    """Seconds for one call, compilation included, and its log evidence."""
    options = {"backend": "jax"} if where == "jax" else {"cores": None if where == "all" else int(where)}
    call = partial(bs.compare, {"model": model}) if compare else partial(bs.evidence, model)
    start = time.perf_counter()
    result = call(random_seed=1, progressbar=False, **options)
    return time.perf_counter() - start, (result.evidence["model"] if compare else result).log_evidence


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100, 2000, 20_000])
    parser.add_argument("--on", nargs="+", default=["1", "all"], help="numbers of cores, 'all' or 'jax'")
    parser.add_argument("--models", nargs="+", default=list(MODELS), choices=MODELS)
    parser.add_argument("--compare", action="store_true", help="time every criterion, not the evidence alone")
    arguments = parser.parse_args()
    for where in arguments.on:  # imports and start-up are not counted
        timed(logistic(20, 2), where, arguments.compare)
    print(f"{joblib.cpu_count()} cores available")
    print(f"{'':22}{''.join(f'{where:>18}' for where in arguments.on)}   spread of log evidence")
    for rows in arguments.rows:
        for name in arguments.models:
            model, repeats = MODELS[name](rows), 3 if rows <= 2000 else 1
            runs = [min(timed(model, where, arguments.compare) for _ in range(repeats)) for where in arguments.on]
            cells = "".join(f"{seconds:9.2f} s {runs[0][0] / seconds:5.2f}x" for seconds, _ in runs)
            print(f"{name:11}{rows:>11,}{cells}   {np.ptp([value for _, value in runs]):.2g}", flush=True)


if __name__ == "__main__":
    main()
