"""Time `bs.evidence` beside every peer, on models of known evidence.

    uv run --group peers benchmarks/speed.py [CASE ...]

Each route has a new process and an empty compile cache, with its imports done. Its first call is followed by
repeats on fresh copies of the model, until the seeds or the time run out.
"""

import argparse
import contextlib
import importlib
import logging
import multiprocessing
import os
import tempfile
import time
import warnings
from functools import partial

import cloudpickle
import hard_models as hard
import numpy as np
import pandas as pd
import psutil
import smooth_models as smooth

CASES = {
    "gamma": smooth.gamma_lifetimes,
    "logistic": smooth.logistic,
    "student": smooth.student,
    "regression_9": partial(hard.regression, 9),
    "regression_100": hard.regression,
    "hierarchy_20": partial(hard.hierarchy, 20),
    "hierarchy_300": hard.hierarchy,
    "frequency": hard.frequency,
    "mixture": partial(hard.overlapping_mixture, 18, 2),
    "change_points": hard.two_change_points,
    "indicators": partial(hard.indicators, 6),
    "logistic_50000": partial(smooth.logistic, 50_000),
}
PEERS = ["sample_smc", "nuts_bridge", "dynesty", "nautilus"]
USABLE_ERROR = 0.25  # beyond which a route is wrong, and its time beside the point


def run_seeds(route, options, pickled, seeds, pipe):
    estimate = getattr(importlib.import_module("routes"), route)
    warnings.simplefilter("ignore")
    logging.disable(logging.CRITICAL)
    pipe.send(psutil.Process().memory_info().rss)
    with contextlib.suppress(Exception):  # a route that cannot take a model has no result
        for seed in range(seeds):
            known, start = cloudpickle.loads(pickled), time.perf_counter()
            error = estimate(known, seed, **options) - known.log_evidence
            pipe.send((time.perf_counter() - start, error))


def measure(route, known, seeds, limit, **options):
    """Memory is the peak over the route's processes, less what the imports took."""
    context, runs, peak = multiprocessing.get_context("spawn"), [], 0
    results, pipe = context.Pipe()
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(PYTENSOR_FLAGS=f"base_compiledir={cache}", NUMBA_CACHE_DIR=cache)
        worker = context.Process(target=run_seeds, args=(route, options, cloudpickle.dumps(known), seeds, pipe))
        worker.start()
        imports, deadline, root = results.recv(), time.monotonic() + limit, psutil.Process(worker.pid)
        while (worker.is_alive() or results.poll()) and time.monotonic() < deadline:
            runs += [results.recv()] if results.poll(0.1) else []
            with contextlib.suppress(psutil.Error):
                peak = max(peak, sum(one.memory_info().rss - imports for one in [root, *root.children(True)]))
        timed_out = worker.is_alive()
        with contextlib.suppress(psutil.Error):
            for one in [*root.children(True), root]:
                one.kill()
        worker.join()
    if not runs:
        return {"first": np.inf if timed_out else np.nan, "seeds": 0}
    seconds, errors = np.transpose(runs)
    repeat = np.median(seconds[1:]) if len(runs) > 1 else np.nan
    error = np.sqrt(np.mean(errors**2))
    return {"first": seconds[0], "repeat": repeat, "error": error, "MB": peak / 1e6, "seeds": len(runs)}


def run_case(known, peers, seeds, limit):
    assert known.dimension  # found now, so that no route is timed for it
    table = pd.DataFrame({route: measure(route, known, seeds, limit) for route in ("bayesel", *peers)}).T
    usable, ratios = table.loc[peers].query(f"error <= {USABLE_ERROR}"), {}
    if "sample_smc" in usable.index:
        ratios["sample_smc"] = (usable.loc["sample_smc"] / table.loc["bayesel"])[["first", "repeat", "error"]]
    margins = []
    for peer, theirs in usable.drop(index="sample_smc", errors="ignore").iterrows():
        # bayesel gets no credit for being more exact than a peer, and is run again to match one that is more exact.
        if theirs.error < (ours := table.loc["bayesel"]).error:
            ours = pd.Series(measure("bayesel", known, seeds, limit, tolerance=theirs.error))
            table.loc[f"bayesel, as exact as {peer}"] = ours
        margins.append((theirs / ours)[["first", "repeat"]])
    if margins:
        ratios["best other"] = pd.DataFrame(margins).min()
    return table, {(peer, figure): value for peer, own in ratios.items() for figure, value in own.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument("--peers", nargs="+", default=PEERS, choices=PEERS)
    parser.add_argument("--seeds", type=int, default=4)
    parser.add_argument("--limit", type=float, default=40, help="seconds for each route on each case")
    args, rows = parser.parse_args(), {}
    for name in args.names:
        table, rows[name] = run_case(CASES[name](), args.peers, args.seeds, args.limit)
        print(f"\n{name}\n{table.to_string(float_format='{:.3g}'.format)}", flush=True)
    ratios = pd.DataFrame.from_dict(rows, orient="index")
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    print(f"\nThe peer's figure over bayesel's\n{ratios.to_string(float_format='{:.3g}'.format)}")


if __name__ == "__main__":
    main()
