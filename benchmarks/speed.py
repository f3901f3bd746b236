"""Time `bs.evidence` beside another route, as a first call and as a repeat on a rebuilt model.

    uv run benchmarks/speed.py sample_smc smooth_models
    uv run benchmarks/speed.py nuts_bridge hard_models regression_100 hierarchy_300

A first call has a new process and an empty compile cache, with its imports done.
"""

import argparse
import contextlib
import importlib
import io
import multiprocessing
import os
import runpy
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd


def time_route(route, suite, name, repeats):
    estimate, build = getattr(importlib.import_module("routes"), route), importlib.import_module(suite).MODELS[name]
    seconds, errors = [], []
    for seed in range(1 + repeats):
        known, start = build(), time.perf_counter()
        errors.append(estimate(known.model, seed) - known.log_evidence)
        seconds.append(time.perf_counter() - start)
    repeat = np.median(seconds[1:]) if repeats else np.nan
    return {"first": seconds[0], "repeat": repeat, "error": np.sqrt(np.mean(np.square(errors)))}


def time_quickstart():
    importlib.import_module("bayesel")
    start = time.perf_counter()
    with contextlib.redirect_stdout(io.StringIO()):
        runpy.run_path(str(Path(__file__).parents[1] / "docs" / "quickstart.py"))
    return time.perf_counter() - start


def in_new_process(function, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(PYTENSOR_FLAGS=f"base_compiledir={cache}", NUMBA_CACHE_DIR=cache)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            return pool.submit(function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("peer", choices=["sample_smc", "nuts_bridge"])
    parser.add_argument("suite", help="a module with a dictionary MODELS")
    parser.add_argument("names", nargs="*")
    parser.add_argument("--repeats", type=int, default=4)
    args = parser.parse_args()
    rows = {}
    for name in args.names or importlib.import_module(args.suite).MODELS:
        ours, theirs = (
            pd.Series(in_new_process(time_route, route, args.suite, name, args.repeats))
            for route in ("bayesel", args.peer)
        )
        rows[name] = pd.concat({"bayesel": ours, args.peer: theirs, "ratio": theirs / ours})
        print(f"{name}: {rows[name]['ratio', 'first']:.1f} times as fast as a first call", flush=True)
    table = pd.DataFrame(rows).T
    table.loc["geometric mean"] = np.exp(np.log(table).mean())
    print(table.to_string(float_format="{:.3g}".format))
    if "gamma_lifetimes" in rows:
        ratio = rows["gamma_lifetimes"][args.peer, "first"] / in_new_process(time_quickstart)
        print(f"The whole quick start is {ratio:.1f} times as fast as a first {args.peer} call on its gamma model.")


if __name__ == "__main__":
    main()
