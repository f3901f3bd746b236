"""The CPU time and peak memory of each public call but `evidence`, at three sizes, each ten times the last.

`growth` is the ratio of the two largest sizes' times, so above 10 a call grows faster than its input. Memory is
what the process held at most, over what it held before. Name groups to run only those.
"""

import sys
import tempfile
import threading
import time
import warnings
from functools import partial
from pathlib import Path

import matplotlib
import numpy as np
import pandas as pd
import psutil
import pymc as pm
from matplotlib import pyplot

import bayesel as bs

QUIET = {"random_seed": 1, "progressbar": False}
ROWS = 100, 1000, 10_000
LEVELS = [0.05, 0.5, 0.95]


def covariates(rows, columns=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :2] @ [1, 0.5] + rng.normal(size=rows)


def regression(X, y, used, counts=False):
    with pm.Model() as model:
        mean = pm.Normal("a") + pm.Data("X", X)[:, :used] @ pm.Normal("beta", shape=used)
        if counts:
            pm.Poisson("y", pm.math.exp(mean), observed=y, shape=mean.shape)
        else:
            pm.Normal("y", mean, pm.HalfNormal("sigma"), observed=y, shape=mean.shape)
    return model


def nested(rows, counts=False):
    X, y = covariates(rows)
    y = np.random.default_rng(1).poisson(np.exp(X[:, :2] @ [0.5, 0.3])) if counts else y
    return X, y, {"two": regression(X, y, 2, counts), "three": regression(X, y, 3, counts)}


def drawn(plot, result, **options):
    plot(result, **options)
    pyplot.gcf().canvas.draw()
    pyplot.close()


def scores(rows, run):
    _, _, models = nested(rows)
    for call in bs.mle, bs.loo, bs.waic:
        run(call.__name__, partial(call, models["three"], **QUIET))
    for score in "predictive", "plugin":
        run(f"cross_validate, {score}", partial(bs.cross_validate, models, score=score, **QUIET))


def results(rows, run):
    X, y, models = nested(rows)
    result = run("compare", partial(bs.compare, models, **QUIET))
    run("idata", lambda: result.idata["two"])
    run("stacking", partial(result.weights, "stacking"))
    with tempfile.TemporaryDirectory() as folder:
        run("save", partial(result.save, path := Path(folder) / "result.nc"))
        run("load", partial(bs.load, path))
        run("load with models", partial(bs.load, path, models))
        for name in "compare with a checkpoint", "its rerun":
            run(name, partial(bs.compare, models, checkpoint=Path(folder) / "runs", **QUIET))
    average, data = result.average(), {"X": X + 1}
    for name, arguments in {"logpdf": [y], "cdf": [y], "quantile": [0.9], "mean": [], "sample": [1000]}.items():
        run(f"Average.{name}, new rows", partial(getattr(average, name), *arguments, data))
    run("Average.sf, fitted rows", partial(average.sf, y))
    run("Average.posterior", partial(average.posterior, "sigma"))
    run("plot_compare", partial(drawn, bs.plot_compare, result))
    run("plot_smc", partial(drawn, bs.plot_smc, result))
    run("plot_average, bands", partial(drawn, bs.plot_average, result, x=X[:, 0]))
    run("plot_average, pooled", partial(drawn, bs.plot_average, result, kind="pdf"))


def tests(rows, run):
    null, full = nested(rows)[2].values()
    run("f_test", partial(bs.f_test, null, full, **QUIET))
    null, full = nested(rows, counts=True)[2].values()
    for call in bs.wald_test, bs.score_test:
        run(call.__name__, partial(call, full, {"beta[2]": 0}, **QUIET))
    run("likelihood_ratio_test", partial(bs.likelihood_ratio_test, null, full, **QUIET))
    run("the same, 199 bootstraps", partial(bs.likelihood_ratio_test, null, full, bootstrap=199, **QUIET))
    run("mle.bootstrap(199)", partial(bs.mle(full, **QUIET).bootstrap, 199, **QUIET))


def families(rows, run):
    rng = np.random.default_rng(0)
    y = rng.gamma(3, 1, rows)
    models = partial(bs.families.distributions, y, ["gamma", "lognormal", "weibull"])
    average = run("3 distributions", lambda: bs.compare(models(), **QUIET)).average()
    for name in "pdf", "cdf":
        run(f"Average.{name}, points", partial(getattr(average, name), y))
    run("Average.quantile", partial(average.quantile, LEVELS))
    run("Average.mean", average.mean)
    run("Average.sample", partial(average.sample, rows))
    run("plot_average, density", partial(drawn, bs.plot_average, average))
    series = np.convolve(rng.normal(size=rows), 0.5 ** np.arange(20))[:rows]
    average = run("autoregressions to 2", lambda: bs.compare(bs.families.autoregressions(series, 2), **QUIET)).average()
    run("Average.forecast", partial(average.forecast, rows // 10))
    x = rng.normal(rng.choice([-3, 3], rows))
    run("2 mixtures, BIC", lambda: bs.compare(bs.families.gaussian_mixtures(x, [1, 2]), criteria="bic", **QUIET))


def subsets(rows, run):
    X, y = covariates(rows, 8)
    frame = pd.DataFrame(X).add_prefix("x")
    formula = "y ~ " + " + ".join(frame)
    for family, response in {"gaussian": y, "binomial": 1 * (y > 0)}.items():
        result = run(f"subsets, {family}", partial(bs.subsets, formula, frame.assign(y=response), family=family))
        average = run(f"its average, {family}", result.average)
        run(f"its logpdf, {family}", partial(average.logpdf, response, frame))
        run(f"its quantile, {family}", partial(average.quantile, LEVELS, frame))
        run(f"its sample, {family}", partial(average.sample, 1000, frame))
    run("plot_inclusion", partial(drawn, bs.plot_inclusion, result))


def small_models(count, run):
    """Regressions of 100 rows on one to five predictors, with four kinds of error."""
    X, y = covariates(100, 8)
    rng, models = np.random.default_rng(2), {}
    errors = pm.Normal, partial(pm.StudentT, nu=4), pm.Normal, pm.Logistic
    for number in range(count):
        used = rng.choice(8, 1 + number % 5, replace=False)
        with pm.Model() as models[f"model {number}"]:
            mean = pm.Normal("a") + X[:, used] @ pm.Normal("beta", shape=len(used))
            scale = pm.HalfNormal("sigma") * (pm.math.exp(pm.Normal("c") * X[:, 0]) if number % 4 == 2 else 1)
            errors[number % 4]("y", mu=mean, **{"s" if number % 4 == 3 else "sigma": scale}, observed=y)
    result = run("compare, by models", partial(bs.compare, models, **QUIET))
    run("its average's quantile", lambda: result.average().quantile(LEVELS))
    with tempfile.TemporaryDirectory() as folder:
        run("its save", partial(result.save, path := Path(folder) / "result.nc"))
        run("its load", partial(bs.load, path))


GROUPS = dict.fromkeys((scores, results, tests, families, subsets), ROWS) | {small_models: (1, 10, 100)}


def measured(call):
    """The result, CPU seconds and megabytes."""
    process, finished = psutil.Process(), threading.Event()
    held = [process.memory_info().rss]

    def watch():
        while not finished.wait(0.02):
            held.append(process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    start = time.process_time()
    result = call()
    seconds = time.process_time() - start
    finished.set()
    return result, seconds, (max(held) - held[0]) / 1e6


def table(group, sizes):
    rows = {}

    def run(size, name, call):
        result, seconds, megabytes = measured(call)
        rows.setdefault(name, {}).update({f"{size:,}, s": seconds, "MB": megabytes})
        return result

    for size in sizes:
        group(size, partial(run, size))
    frame = pd.DataFrame(rows).T[[*(f"{size:,}, s" for size in sizes), "MB"]]
    return frame.assign(growth=frame.iloc[:, 2] / frame.iloc[:, 1]).round(2).round({"MB": 0, "growth": 1})


if __name__ == "__main__":
    matplotlib.use("agg")
    warnings.simplefilter("ignore", bs.BayeselWarning)
    drawn(bs.plot_compare, bs.compare(nested(20)[2], **QUIET))  # the first call in a process also loads modules
    for group, sizes in GROUPS.items():
        if group.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(table(group, sizes).rename_axis(columns=group.__name__).to_string(), end="\n\n", flush=True)
