"""The largest jobs that should stay comfortable on two cores, each as the first call of a new process.

Name cases on the command line to run only those.
"""

import resource
import subprocess
import sys
import time

import hard_models
import hardware
import numpy as np
import studies

import bayesel as bs

QUIET = {"random_seed": 1, "progressbar": False}


def compared(model):
    def run():
        row = bs.compare({"model": model}, **QUIET).table.iloc[0]
        return f"{row.notna().sum()} of {len(row)} columns, se {row.log_evidence_se:.4f}, reliable {row.reliable}"

    return run


def against_truth(known):
    def run():
        result = bs.evidence(known.model, **QUIET)
        return f"error {result.log_evidence - known.log_evidence:+.4f} ± {result.se:.4f}, reliable {result.reliable}"

    return run


CASES = {
    "linear-1000000": lambda: compared(studies.linear(*studies.regression_data(10**6, np.random.default_rng(0), 8))),
    "logistic-1000000": lambda: compared(hardware.logistic(10**6)),
    "groups-1000": lambda: against_truth(hard_models.hierarchy(1000)),
}

if __name__ == "__main__":
    if len(sys.argv) == 2:
        run, start = CASES[sys.argv[1]](), time.perf_counter()
        outcome, seconds = run(), time.perf_counter() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
        print(f"{sys.argv[1]}: {seconds:.0f} s, {peak:.1f} GB with the data and any truth; {outcome}", flush=True)
    else:
        for name in sys.argv[1:] or CASES:
            subprocess.run([sys.executable, __file__, name], check=True)
