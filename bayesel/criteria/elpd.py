"""Expected log predictive density: leave-one-out by Pareto-smoothed importance sampling, and WAIC."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import batched
from typing import ClassVar

import numpy as np
import xarray as xr
from arviz_stats.base import array_stats
from arviz_stats.utils import ELPDData, ELPDDataLOO

from bayesel.criteria.options import Options
from bayesel.criteria.sampling import Sampled, integrate_path
from bayesel.criteria.support import SupportLimits
from bayesel.errors import UndefinedScoreError, quoted
from bayesel.model.backend.hardware import current
from bayesel.model.subject import BLOCK_VALUES, Subject
from bayesel.numerics.arrays import Array, Indices, Mask
from bayesel.numerics.weights import log_mean_exp, log_sum_exp
from bayesel.progress import Report, silent

MOST_VALUES, FEWEST_DRAWS = 1e8, 1000  # draws are thinned when observations are very many
ALWAYS_SMOOTHED, HARMLESS_RANGE = (5000, 1.0)  # beyond so many observations, near-equal weights are left as they are
BLOCKS_AT_ONCE = 8
LARGEST_WAIC_VARIANCE = 0.4
REFIT_WORK, FEWEST_REFITS, MOST_REFITS = 2e10, 3, 30
REFIT_TOLERANCE = 0.02


@dataclass(kw_only=True, repr=False)
class ELPDDataWAIC(ELPDData):
    """ArviZ 1 has no WAIC of its own."""

    _kind: ClassVar[str] = "waic"


@dataclass(frozen=True, eq=False)
class Elpd:
    data: ELPDData
    doubts: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Units:
    """The observations to leave out in turn: which one each entry of the pointwise likelihood is in."""

    labels: Indices

    @cached_property
    def _order(self) -> Indices:
        return np.argsort(self.labels, kind="stable")

    @property
    def count(self) -> int:
        return int(self.labels.max(initial=-1)) + 1

    def summarised(
        self, subject: Subject, points: Array, summary: Callable[[Array], tuple[Array, ...]], report: Report = silent
    ) -> list[Array]:
        """Statistics of each unit. `summary` takes the log likelihood of a few at a time, as (units, draws)."""
        starts = np.searchsorted(self.labels[self._order], np.arange(self.count + 1))
        step, parts = max(BLOCK_VALUES // len(points), 1), list[tuple[Array, ...]]()

        def of_block(first: int) -> tuple[Array, ...]:
            edges = starts[first : first + step + 1]
            values = np.ascontiguousarray(subject.pointwise(points, self._order[edges[0] : edges[-1]]).T)
            return summary(values if len(values) == len(edges) - 1 else np.add.reduceat(values, edges[:-1] - edges[0]))

        # Smoothing every unit is a Python loop, which threads would only slow.
        most = BLOCKS_AT_ONCE if self.count > ALWAYS_SMOOTHED and subject.pointwise_is_shareable else 1
        for firsts in batched(range(0, self.count, step), most**2):
            parts += current().map(of_block, firsts, most)
            report("LOO", firsts[-1] / self.count / 2)
        return [np.concatenate(statistic) for statistic in zip(*parts, strict=True)]


def require_separate_observations(subject: Subject) -> None:
    """Refuse a likelihood from which no observation can be left out."""
    joint = [term.name for term in subject.terms if term.joint]
    if joint or subject.n_units < 2:
        cause = f"the likelihood of {quoted(joint)} is one joint term" if joint else "there are under two observations"
        raise UndefinedScoreError(f"LOO and WAIC are undefined, because {cause}. Compare by evidence.")
    if latent := [gaps.parameter.name for gaps in subject.gaps.values() if gaps.joint and gaps.latent]:
        raise UndefinedScoreError(
            f"LOO and WAIC are undefined, because each row's likelihood includes its imputed cells, {quoted(latent)}. "
            "Compare by evidence, or drop the incomplete rows."
        )


def waic(sampled: Sampled, units: Units) -> Elpd:
    subject, points = sampled.posterior.subject, _thinned(sampled.posterior.points, units)
    fit, penalty = units.summarised(subject, points, lambda x: (log_mean_exp(x, 1), x.var(axis=1, ddof=1)))
    high = int(np.sum(penalty > LARGEST_WAIC_VARIANCE))
    note = (
        f"WAIC may be too optimistic: the log likelihood of {high} observation(s) has a posterior variance above "
        f"{LARGEST_WAIC_VARIANCE}. Prefer LOO."
    )
    data = ELPDDataWAIC(**_summary(fit - penalty, fit, len(points)), warning=high > 0, good_k=math.nan)
    return Elpd(data, notes=(note,) if high else ())


def loo(sampled: Sampled, units: Units, options: Options, report: Report) -> Elpd:
    subject, points = sampled.posterior.subject, _thinned(sampled.posterior.points, units)
    always = units.count <= ALWAYS_SMOOTHED
    elpd, pareto_k, fit = units.summarised(
        subject, points, lambda x: (*_smoothed(x, always), log_mean_exp(x, 1)), report
    )
    good_k = min(1 - 1 / math.log10(len(points)), 0.7)
    for entries in SupportLimits(subject, points).sets:
        if len(owners := np.unique(units.labels[entries])) == 1:
            pareto_k[owners] = np.inf
    failed = np.argsort(-pareto_k)[: np.sum(pareto_k > good_k)]
    for done, unit in enumerate(chosen := failed[: _affordable_refits(sampled)]):
        report("refitting for LOO", 0.5 + done / len(chosen) / 2)
        if (exact := _refit(sampled, units.labels == unit, options.renamed(f"without {unit}"))) is not None:
            elpd[unit], pareto_k[unit] = exact, 0.0
    left = int(np.sum(pareto_k > good_k))
    summary = _summary(elpd, fit, len(points))
    data = ELPDDataLOO(**summary, warning=left > 0, good_k=good_k, pareto_k=summary["elpd_i"].copy(data=pareto_k))
    doubt = (
        f"LOO is unreliable: {left} observation(s) have Pareto k above {good_k:.2f} (at most "
        f"{np.nanmax(pareto_k, initial=0):.2f}) and were not refitted. Compare by evidence, or use a model "
        "in which no single observation has so much influence."
    )
    note = f"LOO refitted the model for {len(failed) - left} observation(s) with Pareto k above {good_k:.2f}."
    return Elpd(data, (doubt,) if left else (), (note,) if len(failed) > left else ())


def _thinned(points: Array, units: Units) -> Array:
    wanted = max(MOST_VALUES / units.count, FEWEST_DRAWS)
    return points[:: max(int(len(points) / wanted), 1)]


def _summary(elpd: Array, fit: Array, draws: int) -> dict:
    return {
        "elpd": float(elpd.sum()),
        "se": float(np.sqrt(len(elpd) * elpd.var())),
        "p": float(np.sum(fit - elpd)),
        "n_samples": draws,
        "n_data_points": len(elpd),
        "scale": "log",
        "elpd_i": xr.DataArray(elpd, {"observation": np.arange(len(elpd))}, name="elpd_i"),
    }


def _smoothed(block: Array, always: bool) -> tuple[Array, Array]:
    """Each unit's elpd and Pareto k; k is NaN where the weights have no tail to fit."""
    elpd, pareto_k = -log_mean_exp(-block, 1), np.full(len(block), np.nan)
    for unit in np.flatnonzero(np.ptp(block, axis=1) > (1e-9 if always else HARMLESS_RANGE)):
        try:
            with np.errstate(all="ignore"):
                log_weights, k = array_stats.psislw(block[unit])
        except ValueError:  # a discrete parameter can make the largest weights all equal
            continue
        if np.isfinite(k) and np.isfinite(log_weights).all():
            elpd[unit], pareto_k[unit] = log_sum_exp(log_weights + block[unit]), k
        elif -block[unit].min() + elpd[unit] > np.log(block.shape[1] / 20):  # one draw has a twentieth of the weight
            pareto_k[unit] = np.inf
    return elpd, pareto_k


def _affordable_refits(sampled: Sampled) -> int:
    work = sampled.integral.diagnostics.get("work", 0) + 1
    return int(np.clip(REFIT_WORK / work, FEWEST_REFITS, MOST_REFITS))


def _refit(sampled: Sampled, left_out: Mask, options: Options) -> float | None:
    """The exact log predictive density: the evidence with the unit, less that without it."""
    path = partial(sampled.posterior.subject.posterior_path, left_out=left_out)
    settings = replace(options.settings, tolerance=REFIT_TOLERANCE, budget=options.settings.budget // 10, draws=100)
    without = integrate_path(path, settings, options.generator("refit"), silent)
    return None if without.doubts or sampled.integral.doubts else sampled.integral.log_value - without.log_value
