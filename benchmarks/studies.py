"""What the studies cost, as multiples of one `compare` in the same run.

python benchmarks/studies.py          # by the clock
python benchmarks/studies.py --cpu    # by CPU time, on a busy machine
"""

import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import pymc as pm

import bayesel as bs

CLOCK = time.process_time if "--cpu" in sys.argv else time.perf_counter
QUIET = {"random_seed": 1, "progressbar": False}
SCALES, POINTS, REPEATS = np.geomspace(0.1, 10, 9), 20, 2
REPLICATIONS, LOOPED = 200, 10


def seconds(call: Callable[[], object], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        start = CLOCK()
        call()
        times.append(CLOCK() - start)
    return min(times)


def regression_data(rows: int, rng: np.random.Generator, columns: int = 3) -> tuple[np.ndarray, np.ndarray]:
    x = rng.normal(size=(rows, columns))
    return x, x[:, 0] + rng.normal(size=rows)


def linear(x: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        mean = pm.Normal("a", 0, 2) + x @ pm.Normal("b", 0, 1, shape=x.shape[1])
        pm.Normal("y", mean, pm.HalfNormal("sigma", 2), observed=y)
    return model


def logistic(x: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        pm.Bernoulli("y", logit_p=x @ pm.Normal("b", 0, 2, shape=x.shape[1]), observed=y > 0)
    return model


def normal_mean(x: np.ndarray, y: np.ndarray) -> pm.Model:
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu"), 1.5, observed=y)
    return model


def hierarchy(x: np.ndarray, y: np.ndarray) -> pm.Model:
    group = np.arange(len(y)) % 20
    with pm.Model() as model:
        effect = pm.Normal("mu", 0, 2) + pm.HalfNormal("tau") * pm.Normal("z", shape=20)
        pm.Normal("y", effect[group], pm.HalfNormal("sigma", 2), observed=y + np.sin(group))
    return model


CASES = {
    "normal mean, n = 100": (normal_mean, 100, 1),
    "linear, d = 5, n = 200": (linear, 200, 3),
    "linear, d = 30, n = 1,000": (linear, 1000, 28),
    "linear, d = 10, n = 20,000": (linear, 20_000, 8),
    "logistic, d = 5, n = 500": (logistic, 500, 5),
    "logistic, d = 20, n = 1,000": (logistic, 1000, 20),
    "20 groups, n = 400": (hierarchy, 400, 1),
}


def curves() -> None:
    print(f"| Model | `compare` | {len(SCALES)} prior scales | {POINTS} sizes |\n|---|---|---|---|")
    for name, (build, rows, columns) in CASES.items():
        model = build(*regression_data(rows, np.random.default_rng(0), columns))
        result, sizes = bs.compare({name: model}, **QUIET), np.arange(1, POINTS + 1) * rows // POINTS
        whole = seconds(partial(bs.compare, {name: model}, **QUIET))
        scaling = seconds(partial(result.prior_sensitivity, SCALES, progressbar=False), 1)
        growing = seconds(partial(bs.evidence_curve, model, sizes, **QUIET), 1)
        print(f"| {name} | {whole:.2f} s | {scaling / whole:.1f}x | {growing / whole:.1f}x |", flush=True)


def selection() -> None:
    def build(data: tuple[np.ndarray, np.ndarray]) -> dict[str, pm.Model]:
        x, y = data
        return {"one": linear(x[:, :1], y), "three": linear(x, y)}

    def looped(criteria: list[str]) -> None:
        for seed in range(LOOPED):
            bs.compare(build(regression_data(100, np.random.default_rng(seed))), criteria=criteria, **QUIET)

    print(f"\n| Criteria | {REPLICATIONS} replications | Beside a loop over `compare` |\n|---|---|---|")
    for criteria in (["bic", "aic"], ["evidence", "bic", "aic"]):
        call = partial(bs.selection_study, build, regression_data, [100], REPLICATIONS, criteria=criteria, **QUIET)
        study, loop = seconds(call, 1), seconds(partial(looped, criteria), 1) * REPLICATIONS / LOOPED
        print(f"| {', '.join(criteria)} | {study:.1f} s | {loop / study:.1f}x as fast |", flush=True)


if __name__ == "__main__":
    curves()
    selection()
