"""Times `subsets` beside R's BMS, and compares their answers.

Needs Rscript with the BMS and MASS packages, which also supply the data. Times are CPU seconds.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import bayesel as bs

BMS_STEPS = 250_000
SEEDS = range(1, 7)
GROWTH_G = 41**2


def r_table(code: str) -> pd.DataFrame:
    """The data frame that some R code ends with."""
    script = f"suppressMessages(library(BMS)); data(datafls); write.csv({{ {code} }})"
    output = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True).stdout
    return pd.read_csv(StringIO(output), index_col=0)


def bms_seconds(arguments: str) -> float:
    timing = f"set.seed(1); t <- system.time(bms({arguments}, user.int=FALSE))"
    return float(r_table(f"{timing}; data.frame(seconds=t[[1]] + t[[2]])").iloc[0, 0])


def timed(data: pd.DataFrame, **options: Any) -> tuple[bs.Subsets, float]:
    start = time.process_time()
    result = bs.subsets("y ~ .", data, progressbar=False, **options)
    return result, time.process_time() - start


def crime() -> None:
    prepare = "d <- MASS::UScrime[c(16, 1:15)]; d[-3] <- log(d[-3])"
    fit = "m <- bms(d, mcmc='enumerate', g='UIP', mprior='uniform', user.int=FALSE)"
    theirs = r_table(f"{prepare}; {fit}; coef(m)[, 1:3]")
    result, _ = timed(r_table(f"{prepare}; d"), model_prior="uniform")
    ours = result.inclusion.to_frame().join(result.coefficients).loc[theirs.index]
    print(f"US crime: largest difference from BMS {np.abs(ours.to_numpy() - theirs.to_numpy()).max():.1e}")


def enumeration(growth: pd.DataFrame) -> None:
    theirs = bms_seconds(f"datafls[, 1:19], mcmc='enumerate', g={GROWTH_G}, mprior='uniform'")
    print(f"BMS, 2^18 subsets: {theirs:.2f} s, {2**18 / theirs:,.0f} a second")
    for terms in (18, 20, 25):
        runs = [timed(growth.iloc[:, : terms + 1], g=GROWTH_G, model_prior="uniform") for _ in range(3)]
        ours = float(np.median([seconds for _, seconds in runs]))
        print(f"bayesel, 2^{terms} subsets: {ours:.3f} s, {2 ** (terms - 18) * theirs / ours:.0f} times BMS")
    print(f"Peak memory of the process: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


def sampling(growth: pd.DataFrame) -> None:
    timed(growth.iloc[:, :5], method="sample", random_seed=0)
    settings: dict[str, dict[str, Any]] = {
        f"g={GROWTH_G}, mprior='uniform'": {"g": GROWTH_G, "model_prior": "uniform"},
        f"g={GROWTH_G}, mprior='random'": {"g": GROWTH_G},
        "g='UIP', mprior='random'": {},
    }
    for arguments, options in settings.items():
        theirs = bms_seconds(f"datafls, burn=0, iter={BMS_STEPS}, {arguments}")
        results, seconds = zip(*(timed(growth, random_seed=seed, **options) for seed in SEEDS), strict=True)
        gap = np.ptp([result.inclusion for result in results], axis=0).max()
        print(
            f"Growth, {arguments}: BMS {theirs:.2f} s; bayesel {min(seconds):.2f} to {max(seconds):.2f} s; "
            f"largest gap among {len(SEEDS)} seeds {gap:.4f}"
        )


def first_calls(growth: pd.DataFrame) -> None:
    """In new processes: with an empty Numba cache, then with the cache that this leaves."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "growth.csv"
        growth.to_csv(path, index=False)
        code = (
            f"import time, pandas, bayesel; data = pandas.read_csv({str(path)!r});"
            "start = time.process_time(); bayesel.subsets('y ~ .', data, progressbar=False, random_seed=1,"
            f"g={GROWTH_G}, model_prior='uniform'); print(time.process_time() - start)"
        )
        for cache in ("empty", "filled"):
            environment = os.environ | {"NUMBA_CACHE_DIR": folder}
            seconds = float(subprocess.check_output([sys.executable, "-c", code], env=environment))
            print(f"Growth, first call of a process, {cache} cache: {seconds:.2f} s")


if __name__ == "__main__":
    growth_data = r_table("datafls")
    crime()
    enumeration(growth_data)
    sampling(growth_data)
    first_calls(growth_data)
