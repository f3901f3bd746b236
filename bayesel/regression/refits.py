"""The scorer for families whose subsets must each be fitted."""

import numpy as np

from bayesel.numerics.arrays import Array, Mask
from bayesel.regression import chain
from bayesel.regression.chain import Ledger, Rules
from bayesel.regression.family import Family

# Work is counted in compiled Gaussian steps; these are rough costs in that unit.
STEP_WORK = 100
FIT_WORK = 3000
CELLS_PER_STEP = 100


class RefitScorer:
    """Fits a subset the first time that it is proposed."""

    def __init__(self, family: Family) -> None:
        self.family, self.work = family, 0.0
        self.known: dict[bytes, float] = {}

    def run(self, rules: Rules, state: Mask, uniforms: Array, ledger: Ledger) -> int:
        run = chain.scanner(RefitScorer._score, RefitScorer._score, lambda *_: None)
        return run(self, rules, state, uniforms, ledger)

    def _score(self, state: Mask, *_: int) -> float:
        key, problem = np.packbits(state).tobytes(), self.family.problem
        self.work += STEP_WORK
        if key not in self.known:
            self.known[key] = float(self.family.log_evidence(state[None])[0])
            cells = len(problem.design.response) * (int(problem.space.count_columns(state)) + 4) ** 2
            self.work += FIT_WORK + cells / CELLS_PER_STEP
        return self.known[key]
