"""The search for a model's highest maximum, and the choice among local ones."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from bayesel.errors import BayeselError, UndefinedScoreError, quoted
from bayesel.model.candidate import Search
from bayesel.model.identification import (
    OTHER_SCORES,
    is_mixture,
)
from bayesel.model.subject import Subject
from bayesel.numerics.arrays import Array
from bayesel.numerics.modes import agree, axis_widths, climb_from, find_optima
from bayesel.numerics.optimisation import CORNERS, Objective, Optimum, Shape, maximise

HIGHEST_LOG_DENSITY = 150  # of one value, in any units
DEAR_WORK, FEW_DRAWS = 200_000, 50  # array elements for each point, and the starts to screen then


@dataclass(frozen=True)
class Starts:
    """Where a search for the maximum can get posterior draws."""

    draws: Callable[[], Array]
    at_hand: bool


def best_of(subject: Subject, optima: list[Optimum], starts: Starts) -> Optimum:
    """The maximum that counts, of local ones given highest first."""
    optima = [replace(x, shape=Shape.UNBOUNDED) if _overflows(subject, x) else x for x in optima]
    return _without_collapse(subject, optima, starts)[0] if is_mixture(subject) else optima[0]


def _overflows(subject: Subject, optimum: Optimum) -> bool:
    """Whether a corner is only where a scale, written as an exponential, leaves the range of floating point."""
    if optimum.shape not in CORNERS or not subject.terms:
        return False
    counts = [x.cells.values.size / max(x.size, 1) if x.cells else 1 if x.shape else math.inf for x in subject.terms]
    per_value = subject.pointwise(optimum.point[None])[0] / np.repeat(counts, [x.size for x in subject.terms])
    return bool((per_value > HIGHEST_LOG_DENSITY).any())


def search_widely(subject: Subject, objective: Objective, starts: Starts, rng: np.random.Generator) -> list[Optimum]:
    if starts.at_hand and (optima := _thrifty_search(subject, objective, starts.draws(), rng)):
        return optima
    optima = find_optima(objective, subject.density, starts.draws, starts.at_hand, rng)
    if not optima or optima[0].value == -math.inf:
        names = quoted(term.name for term in subject.terms)
        raise BayeselError(f"no parameter values were found under which {names} is possible. Check its support.")
    return optima


def _thrifty_search(subject: Subject, objective: Objective, draws: Array, rng: np.random.Generator) -> list[Optimum]:
    """Where evaluations are dear, a few climbs from the prior and the posterior settle it if they reach one peak."""
    if not subject.space.dim or subject.density.work(draws[0]) < DEAR_WORK or is_mixture(subject):
        return []
    optima = climb_from(objective, subject.density.draw_prior(FEW_DRAWS, rng), 1, rng, scattered=False)
    optima += climb_from(objective, draws[rng.choice(len(draws), 3 * FEW_DRAWS)], 3, rng, scattered=True)
    return sorted(optima, key=lambda optimum: -optimum.value) if len(optima) == 4 and agree(optima) else []


def own_search(subject: Subject, search: Search, objective: Objective, rng: np.random.Generator) -> list[Optimum]:
    """The maximum above the first of the candidate's starts that does not lead to a collapse."""
    space = subject.space
    for values in search.starts(rng):
        (start,) = space.unconstrain({name: np.asarray(x)[None] for name, x in values.items()})
        optimum = maximise(objective, start, axis_widths(objective, start), rng)
        reached = {name: x[0] for name, x in space.constrain(optimum.point[None]).items()}
        if optimum.shape is not Shape.UNBOUNDED and optimum.value > -math.inf and not search.collapsed(reached):
            return [optimum]
    raise UndefinedScoreError(
        "maximum likelihood, AIC and BIC are undefined, because from every start a component collapsed on to a few "
        f"values, where the likelihood grows without limit. Leave this model out. {OTHER_SCORES}"
    )


def _without_collapse(subject: Subject, optima: list[Optimum], starts: Starts) -> list[Optimum]:
    """Drop maxima at which a component has shrunk on to a few points, unless there is no other."""
    transformed = subject.space.coordinates.transformed
    bounded = [optimum for optimum in optima if optimum.shape is not Shape.UNBOUNDED]
    if len(optima) > 1 and optima[0].value - optima[-1].value > 1e-3:
        draws = starts.draws()[:, transformed]
        low, high = draws.min(axis=0) - 2, draws.max(axis=0) + 2
        sound = [x for x in bounded if np.all((low < x.point[transformed]) & (x.point[transformed] < high))]
        bounded = sound + [x for x in bounded if x.shape is Shape.FLAT] or bounded
    return sorted(bounded, key=lambda optimum: -optimum.value) or optima
