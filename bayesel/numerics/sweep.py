"""The integrals of a series of targets, each reached from the one before.

A shortcut follows the mass that it starts with, and cannot see a mode that grows elsewhere. So
every stretch of shortcuts ends in a run from the prior. Where the two disagree, such runs replace
the shortcuts, backwards, until they agree again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from bayesel.numerics.arrays import Array
from bayesel.numerics.integration import Integral
from bayesel.numerics.modes import MANY_DIMENSIONS, objective_of
from bayesel.numerics.neighbours import CLOSE_ENOUGH, Shortcut, around_peak, log_joint, moved, particles_for, reweighted
from bayesel.numerics.optimisation import Shape, climb
from bayesel.numerics.planning import Settings
from bayesel.numerics.proposals.warp import spread
from bayesel.numerics.target import Target
from bayesel.numerics.weights import effective_size
from bayesel.progress import Report, portion

VISITED_DRAWS, LEAST_BUDGET = 500, 100_000


class Chart(Protocol):
    """Between a target's coordinates and values that all the targets share."""

    def constrain(self, points: Array) -> Any: ...

    def unconstrain(self, values: Any) -> Array: ...


@dataclass(frozen=True, eq=False)
class Stop:
    target: Target
    run: Callable[[Report], Integral]  # from the prior, with every check
    chart: Chart | None = None  # if the targets differ in their coordinates


@dataclass(frozen=True, eq=False)
class Reached:
    stop: Stop
    integral: Integral
    method: str
    shortcut: Shortcut | None = None
    origin: "Reached | None" = None  # whose draws were reweighted

    @cached_property
    def log_densities(self) -> Array:
        return log_joint(self.stop.target, self.integral.draws)


def run_in_full(stop: Stop, report: Report) -> Reached:
    return Reached(stop, stop.run(report), "smc")


def sweep(
    start: Reached, stops: Sequence[Stop], settings: Settings, rng: np.random.Generator, report: Report
) -> list[Reached]:
    """One result for each of `stops`, which lead away from `start`."""
    results = [start]
    for done, stop in enumerate(stops):
        part = portion(report, done / len(stops), (done + 1) / len(stops))
        part("following the posterior", 0)
        found = step(results, stop, settings, rng)
        if found is not None and done < len(stops) - 1:
            results.append(found)
            continue
        results.append(full := run_in_full(stop, part))
        place = len(results) - 2
        while not _confirms(full, found, settings.tolerance) and (found := results[place]).shortcut is not None:
            results[place] = full = run_in_full(found.stop, part)
            place -= 1
    return results[1:]


def step(earlier: Sequence[Reached], stop: Stop, settings: Settings, rng: np.random.Generator) -> Reached | None:
    """By a shortcut from the last of `earlier`, if one passes its own checks."""
    source = earlier[-1].origin or earlier[-1]
    with np.errstate(all="ignore"):
        points = _carried(source, stop)
        densities = log_joint(stop.target, points)
        if stop.chart is None:
            log_weights = np.where(np.isfinite(densities), densities - source.log_densities, -np.inf)
            exact = source.method != "bridge"  # a chain's draws can shape a proposal, but their errors are not known
            if found := exact and reweighted(
                stop.target, source.stop.target, source.integral, log_weights, settings.tolerance, rng
            ):
                return Reached(stop, found.integral, "reweighted", found, source)
        else:  # the support may have grown, and no weights can reach the new part
            log_weights = np.where(np.isfinite(densities), 0.0, -np.inf)
        if source.shortcut is not None and effective_size(log_weights) < particles_for(stop.target):
            points, log_weights = _nearer(stop.target, points, densities, log_weights, rng)
        visited = np.concatenate([_carried(x, stop, max(VISITED_DRAWS // len(earlier), 1)) for x in earlier])
        # A shortcut that costs more than a run from the prior is none.
        costs = [x.integral.diagnostics.get("evaluations", 0) for x in earlier]
        thrifty = replace(settings, budget=min(settings.budget, max(LEAST_BUDGET, *costs)))
        found = moved(stop.target, points, log_weights, visited, thrifty, rng)
    return None if found is None else Reached(stop, found.integral, "moved", found)


def _nearer(
    target: Target, points: Array, densities: Array, log_weights: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Weighted draws about the peak that `points` lead to, if those are better. They must have had one mode."""
    plain = points.shape[1] <= MANY_DIMENSIONS and not target.coordinates.discrete.any()
    if not plain or densities[best := np.argmax(densities)] == -np.inf:
        return points, log_weights
    scale = spread(points[np.isfinite(densities)])
    peak = climb(objective_of(target, with_prior=True), points[best], np.diag(scale))
    if peak.shape is Shape.REGULAR:
        offered = around_peak(target, peak, 2 * particles_for(target), rng)
        if effective_size(offered[1]) > max(effective_size(log_weights), CLOSE_ENOUGH * len(offered[1])):
            return offered
    return points, log_weights


def _carried(source: Reached, stop: Stop, count: int | None = None) -> Array:
    points = source.integral.draws[:count]
    if stop.chart is None or source.stop.chart is None:
        return points
    return stop.chart.unconstrain(source.stop.chart.constrain(points))


def _confirms(full: Reached, found: Reached | None, tolerance: float) -> bool:
    with np.errstate(all="ignore"):
        return bool(found and found.shortcut and found.shortcut.agrees_with(full.integral, tolerance))
