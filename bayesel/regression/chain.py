"""One Metropolis chain over subsets. The same code runs compiled for Gaussian regressions, and as Python.

A scan proposes to flip each free term, and records the term's conditional probability given the rest, which
has less variance than its state. Some scans then propose to flip each term together with another: either a
correlated one, so that rivals swap and pairs that only work together can enter, or a random one if that makes
a swap. The choice of the other ignores the state, so proposals are symmetric.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from bayesel.numerics.arrays import Array, Indices, Mask

NONE = -1
PAIRING_INTERVAL = 8  # pairs cost more than single flips, and are needed only to cross between modes


class Rules(NamedTuple):
    kept: int
    max_columns: int
    widths: Indices
    log_prior: Array
    parents: Indices
    """By term, padded with NONE, as are `children`."""
    children: Indices
    partners: Indices
    keys: Indices
    """A subset's hash is the exclusive or of its terms' keys."""


class Ledger(NamedTuple):
    """What a run writes: sums of conditional probabilities, evenly spaced draws, and good subsets."""

    sums: Array
    draws: Mask
    finds: Mask
    find_scores: Array
    """The log weight and log evidence of each find."""
    seen: Indices
    """A table of the hashes of recent finds."""
    least_log_weight: float
    least_log_evidence: Array


def _relatives_allow(rules: Rules, state: Mask, term: int) -> bool:
    """Whether a term that is in has its parents, and one that is out has no children."""
    relatives = rules.parents if state[term] else rules.children
    for position in range(relatives.shape[1]):
        other = relatives[term, position]
        if other == NONE:
            break
        if state[other] != state[term]:
            return False
    return True


def _flip(rules: Rules, state: Mask, term: int, other: int) -> tuple[int, int, int]:
    """Flip one or two terms. Returns the changes in the numbers of terms and columns, and in the hash."""
    terms = columns = key = 0
    for flipped in (term, other):
        if flipped != NONE:
            sign = -1 if state[flipped] else 1
            state[flipped] = sign > 0
            terms, columns, key = (
                terms + sign,
                columns + sign * rules.widths[flipped],
                key ^ rules.keys[flipped],
            )
    return terms, columns, key


def _companion(rules: Rules, state: Mask, term: int, uniform: float) -> int:
    """The term to flip along with `term`, if any."""
    if uniform < 0.5:
        return rules.partners[term, int(2 * uniform * rules.partners.shape[1])]
    other = rules.kept + int((2 * uniform - 1) * (len(state) - rules.kept))
    return other if state[other] != state[term] else NONE


def _record(ledger: Ledger, found: int, state: Mask, key: int, log_weight: float, log_evidence: float) -> int:
    slot = key & (len(ledger.seen) - 1)
    if ledger.seen[slot] == key or found == len(ledger.finds):
        return found
    ledger.seen[slot] = key
    ledger.find_scores[found, 0], ledger.find_scores[found, 1] = log_weight, log_evidence
    _copy(state, ledger.finds, found)
    return found + 1


def _copy(state: Mask, table: Mask, row: int) -> None:
    for term in range(len(state)):
        table[row, term] = state[term]


def _measure(rules: Rules, state: Mask) -> tuple[int, int, int]:
    size, columns, key = -rules.kept, 0, 0
    for term in range(len(state)):
        if state[term]:
            size, columns, key = size + 1, columns + rules.widths[term], key ^ rules.keys[term]
    return size, columns, key


def scanner(
    restart: Callable[[Any, Mask], float],
    trial: Callable[[Any, Mask, int, int, int], float],
    commit: Callable[[Any, Mask, int, int], None],
) -> Callable[[Any, Rules, Mask, Array, Ledger], int]:
    """A chain for one kind of scorer.

    `restart` sets the scorer to a subset, and gives its log evidence. `trial` gives that of a subset which
    differs in one or two terms, knowing its number of columns. `commit` moves the scorer there.
    """

    def run(scorer: Any, rules: Rules, state: Mask, uniforms: Array, ledger: Ledger) -> int:
        """Scan once for each (free terms, 3) block of uniforms; returns the number of finds."""
        size, columns, key = _measure(rules, state)
        current = restart(scorer, state) + rules.log_prior[size]
        found = _record(ledger, 0, state, key, current, current - rules.log_prior[size])
        for scan in range(len(uniforms)):
            free = uniforms.shape[1]
            for move in range(free if scan % PAIRING_INTERVAL else 2 * free):
                paired = move >= free
                place = move - free if paired else move
                term = rules.kept + place
                other = _companion(rules, state, term, uniforms[scan, place, 1]) if paired else NONE
                if paired and other == NONE:
                    continue
                more_terms, more_columns, change = _flip(rules, state, term, other)
                new_size, new_columns, odds, proposed = (
                    size + more_terms,
                    columns + more_columns,
                    0.0,
                    -np.inf,
                )
                if (
                    new_size < len(rules.log_prior)
                    and new_columns <= rules.max_columns
                    and _relatives_allow(rules, state, term)
                    and (other == NONE or _relatives_allow(rules, state, other))
                ):
                    evidence = trial(scorer, state, term, other, new_columns)
                    proposed = evidence + rules.log_prior[new_size]
                    odds = np.exp(max(-300.0, min(proposed - current, 300.0)))
                    if proposed > ledger.least_log_weight or evidence > ledger.least_log_evidence[new_columns]:
                        found = _record(ledger, found, state, key ^ change, proposed, evidence)
                if not paired:
                    ledger.sums[term] += (odds if state[term] else 1.0) / (1 + odds)
                if uniforms[scan, place, 2 if paired else 0] < odds and proposed > -np.inf:
                    commit(scorer, state, term, other)
                    size, columns, key, current = new_size, new_columns, key ^ change, proposed
                else:
                    _flip(rules, state, term, other)
            _copy(state, ledger.draws, scan * len(ledger.draws) // len(uniforms))
        return found

    return run


COMPILABLE = (_relatives_allow, _flip, _companion, _record, _copy, _measure)
