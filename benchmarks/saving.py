"""The cost of saving, loading and checkpoints, as shares of the `compare` that made the result."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm

import bayesel as bs

CASES = (2, 100), (20, 100), (2, 10_000), (2, 100_000)  # models, rows


def regressions(count, rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 3))
    y, models = X @ [1, 0.5, 0] + rng.normal(size=rows), {}
    for number in range(count):
        with pm.Model() as models[f"scale {number + 1}"]:
            pm.Normal("y", X @ pm.Normal("beta", 0, number + 1, shape=3), pm.HalfNormal("sigma"), observed=y)
    return models


def timed(call, *arguments, **options):
    start = time.perf_counter()
    result = call(*arguments, **options)
    return time.perf_counter() - start, result


def measure(models, folder):
    path, options = folder / "result.nc", {"random_seed": 1, "progressbar": False}
    seconds, result = timed(bs.compare, models, **options)
    costs = {
        "save": timed(result.save, path)[0],
        "load": timed(bs.load, path)[0],
        "load with models": timed(bs.load, path, models)[0],
        "checkpointed run": timed(bs.compare, models, checkpoint=folder / "runs", **options)[0],
        "rerun": timed(bs.compare, models, checkpoint=folder / "runs", **options)[0],
    }
    shares = {name: cost / seconds for name, cost in costs.items()}
    return {"compare, s": seconds, **shares, "file, MB": path.stat().st_size / 1e6}


if __name__ == "__main__":
    bs.compare(regressions(1, 10), progressbar=False)  # the first call in a process also loads modules
    rows = {}
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            rows[case] = measure(regressions(*case), Path(folder))
    print(pd.DataFrame(rows).T.rename_axis(["models", "rows"]).round(2).to_string())
