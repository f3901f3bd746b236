"""Compare the evidence and its verdict with the truth.

uv run benchmarks/accuracy.py            # default settings
uv run benchmarks/accuracy.py --starve   # budgets cut until runs go wrong
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import hard_models
import numpy as np
import pandas as pd
import smooth_models

import bayesel as bs

MODELS = smooth_models.MODELS | hard_models.MODELS
# A loose tolerance too, so that a wide error bar alone does not condemn the starved runs.
STARVED = [
    {"budget": budget, "tolerance": tolerance} for budget in (2000, 8000, 30_000, 120_000) for tolerance in (0.01, 0.1)
]


def runs(name, settings, seeds):
    warnings.simplefilter("ignore", bs.BayeselWarning)
    known, rows = MODELS[name](), []
    for number, options in enumerate(settings * seeds):
        start = time.perf_counter()
        result = bs.evidence(known.model, random_seed=number, progressbar=False, **options)
        error = result.log_evidence - known.log_evidence
        rows.append(
            {"model": name, "error": error, "se": result.se, "z": abs(error) / result.se, "reliable": result.reliable}
            | {"precise": result.se <= options.get("tolerance", 0.01), "seconds": time.perf_counter() - start}
        )
    return pd.DataFrame(rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", default=list(MODELS))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--starve", action="store_true")
    parser.add_argument("--processes", type=int, default=1)
    args = parser.parse_args()
    with ProcessPoolExecutor(args.processes) as pool:
        job = partial(runs, settings=STARVED if args.starve else [{}], seeds=args.seeds)
        table = pd.concat(pool.map(job, args.names))
    wrong, sound = table[~(table.z <= 4)], table[table.precise & (table.z <= 2)]
    if args.starve:
        print(wrong[wrong.reliable].to_string())
    else:
        summary = table.groupby("model", sort=False).agg(
            worst_error=("error", lambda errors: np.abs(errors).max()),
            se=("se", "mean"),
            worst_z=("z", "max"),
            reliable=("reliable", "mean"),
            seconds=("seconds", "median"),
        )
        print(summary.to_string(float_format="{:.3g}".format))
    print(f"{len(table)} runs, {np.sum(table.z <= 2)} within two standard errors")
    print(f"{len(wrong)} miss by over four standard errors, of which {np.sum(~wrong.reliable)} are marked unreliable")
    print(
        f"{len(sound)} meet the tolerance and lie within two, of which {np.sum(~sound.reliable)} are marked unreliable"
    )


if __name__ == "__main__":
    main()
