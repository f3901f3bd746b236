"""Times each family through `compare` with every criterion, and reports the model that it picks.

Each case runs as the first call of a fresh process. Name cases on the command line to run only those.
"""

import subprocess
import sys
import time
from collections.abc import Callable

import numpy as np
from scipy import signal
from spare_components import three_clusters

import bayesel as bs

type Family = dict[str, bs.Candidate]


def survival(rng: np.random.Generator, n: int) -> Family:
    times, limits = 5 * rng.weibull(2.5, n), rng.exponential(15, n)
    return bs.families.distributions(np.minimum(times, limits), censored=times > limits)


def second_order(rng: np.random.Generator, n: int) -> Family:
    return bs.families.autoregressions(signal.lfilter([1], [1, -0.6, 0.3], rng.normal(size=n + 100))[100:], 10)


def mixtures(rng: np.random.Generator, n: int, most: int) -> Family:
    return bs.families.gaussian_mixtures(three_clusters(rng, n), range(1, most + 1))


CASES: dict[str, Callable[[np.random.Generator], Family]] = {
    "gamma-100": lambda rng: bs.families.distributions(rng.gamma(3, 2, 100)),
    "gamma-5000": lambda rng: bs.families.distributions(rng.gamma(3, 2, 5000)),
    "censored-100": lambda rng: survival(rng, 100),
    "censored-5000": lambda rng: survival(rng, 5000),
    "ar-500": lambda rng: second_order(rng, 500),
    "ar-5000": lambda rng: second_order(rng, 5000),
    "mixtures-1to3-300": lambda rng: mixtures(rng, 300, 3),
    "mixtures-1to3-3000": lambda rng: mixtures(rng, 3000, 3),
    "mixtures-1to5-300": lambda rng: mixtures(rng, 300, 5),
}


def run(case: str) -> None:
    wall, cpu = time.perf_counter(), time.process_time()
    table = bs.compare(CASES[case](np.random.default_rng(1)), random_seed=1, progressbar=False).table
    print(
        f"{case}: {time.process_time() - cpu:.1f} s CPU, {time.perf_counter() - wall:.1f} s wall; "
        f"{table.index[0]} with probability {table.probability.iloc[0]:.3f}, {table.bic.idxmin()} by BIC; "
        f"{table.reliable.sum()} of {len(table)} reliable",
        flush=True,
    )


if __name__ == "__main__":
    if len(sys.argv) == 2:
        run(sys.argv[1])
    else:
        for name in sys.argv[1:] or CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
