"""Scores and information at a point, along the columns of a basis."""

from collections.abc import Callable

import numpy as np
import pytensor.tensor as pt
from scipy import stats
from scipy.special import polygamma

from bayesel.errors import UndefinedScoreError, quoted
from bayesel.model.distributions import arguments, family
from bayesel.model.likelihood import Term
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array
from bayesel.numerics.differences import Batched, slopes

type Entries = dict[tuple[int, int], Array]
"""The upper triangle of one observation's information about the arguments of its distribution."""

LARGEST_COUNT = 100_000


def observation_scores(subject: Subject, point: Array, basis: Array) -> Array:
    """The slope of each observation's log likelihood (columns), where there are enough to show a spread."""
    if joint := [term.name for term in subject.terms if term.joint]:
        raise UndefinedScoreError(f"the likelihood of {quoted(joint)} is one joint term")
    if subject.n_units <= subject.space.dim:
        raise UndefinedScoreError("there are no more separate observations than parameters")
    return slopes(subject.pointwise, point, basis) if len(point) else np.empty((0, subject.n_units))


def argument_values(subject: Subject, term: Term) -> Batched:
    """The arguments of a term's distribution, as (points, arguments, cells)."""
    shape = subject.graph.responses[term.name].shape
    given = [x.astype("float64") for x in arguments(term.distribution)]
    if family(term.distribution) in ("categorical", "multinomial"):  # a cell for each category
        shape = (*term.shape, given[-1].shape[-1])
        given = [pt.shape_padright(x) for x in given[:-1]] + given[-1:]
    program = subject.space.program([x + pt.zeros(shape) for x in given])
    return lambda points: np.stack(program(*subject.space.split(points)), axis=1).reshape(len(points), len(given), -1)


def expected_information(subject: Subject, point: Array, basis: Array) -> Array | None:
    """Fisher's information, or None unless it is known for every term's distribution."""
    total = np.zeros((basis.shape[1],) * 2)
    for term in subject.terms:
        if term.distribution is None or (rule := _RULES.get(family(term.distribution) or "")) is None:
            return None
        values = argument_values(subject, term)
        changes = slopes(values, point, basis)
        with np.errstate(all="ignore"):
            entries = rule(*values(point[None])[0])
        for (first, second), weight in entries.items():
            # A probability that has rounded to 0 or 1 has no slope left either.
            block = (changes[:, first] * np.where(np.isinf(weight), 0, weight)) @ changes[:, second].T
            total += block if first == second else block + block.T
    return total if np.isfinite(total).all() else None


def _normal(mu: Array, sigma: Array) -> Entries:
    return {(0, 0): sigma**-2, (1, 1): 2 * sigma**-2}


def _beta(a: Array, b: Array) -> Entries:
    both = polygamma(1, a + b)
    return {(0, 0): polygamma(1, a) - both, (0, 1): -both, (1, 1): polygamma(1, b) - both}


def _student_t(nu: Array, mu: Array, sigma: Array) -> Entries:
    tails = (polygamma(1, nu / 2) - polygamma(1, (nu + 1) / 2)) / 4 - (nu + 5) / (2 * nu * (nu + 1) * (nu + 3))
    return {
        (0, 0): tails,
        (0, 2): -2 / (sigma * (nu + 1) * (nu + 3)),
        (1, 1): (nu + 1) / ((nu + 3) * sigma**2),
        (2, 2): 2 * nu / ((nu + 3) * sigma**2),
    }


def _negative_binomial(n: Array, p: Array) -> Entries:
    largest = stats.nbinom.isf(1e-12, n, p).max()
    if not largest < LARGEST_COUNT:
        return {(0, 0): np.full(n.shape, np.nan)}
    shape, log_mass, above = np.zeros(n.shape), n * np.log(p), np.ones(n.shape)
    for count in range(int(largest) + 1):
        above = above - np.exp(log_mass)
        shape += above / (n + count) ** 2
        log_mass = log_mass + np.log((n + count) * (1 - p) / (count + 1))
    return {(0, 0): shape, (0, 1): -1 / p, (1, 1): n / (p**2 * (1 - p))}


_RULES: dict[str, Callable[..., Entries]] = {
    "normal": _normal,
    "lognormal": _normal,
    "t": _student_t,
    "beta": _beta,
    "exponential": lambda scale: {(0, 0): scale**-2},
    "gamma": lambda shape, scale: {(0, 0): polygamma(1, shape), (0, 1): 1 / scale, (1, 1): shape / scale**2},
    "bernoulli": lambda p: {(0, 0): 1 / (p * (1 - p))},
    "binomial": lambda n, p: {(1, 1): np.where(n > 0, n / (p * (1 - p)), 0)},
    "poisson": lambda mu: {(0, 0): 1 / mu},
    "negative_binomial": _negative_binomial,
    "categorical": lambda p: {(0, 0): 1 / p},
    "multinomial": lambda n, p: {(1, 1): n / p},
}
