"""One model's exact, Laplace and BIC evidence on its first n observations, for each of several n."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from bayesel.criteria.options import Options
from bayesel.criteria.peaks import Peaks, may_have_several_modes
from bayesel.criteria.sampling import integrate_posterior, log_prior_mass, posterior_settings
from bayesel.errors import BayeselError, as_sentence
from bayesel.model.prefixes import Prefixes
from bayesel.numerics.information import information_criteria
from bayesel.numerics.sweep import Reached, Stop, run_in_full, sweep
from bayesel.progress import Report, portion


@dataclass(frozen=True, eq=False)
class Point:
    columns: dict[str, float | bool | str]
    doubts: tuple[str, ...]
    notes: tuple[str, ...]


class Growth:
    def __init__(self, prefixes: Prefixes, options: Options, report: Report) -> None:
        self._prefixes, self._subject, self._options, self._report = prefixes, prefixes.subject, options, report
        self._log_mass, self._mass_se = log_prior_mass(self._subject, options, portion(report, 0, 0.05))
        self._settings = posterior_settings(self._subject, options)

    def follow(self, sizes: Sequence[int]) -> list[Point]:
        """`sizes` must rise.

        However small a second mode is at both ends, it may lead in between, where no shortcut would
        see it. So any sign of one means a run from the prior at every size.
        """
        stops, rng, report = list(map(self._stop, sizes)), self._options.generator("sweep"), self._report
        reached: Sequence[Reached | None] = [None] * len(stops)
        if self._subject.space.dim and len(stops) > 2 and not may_have_several_modes(stops[-1].target, rng):
            start = run_in_full(stops[0], portion(report, 0.05, 0.15))
            reached = swept = [start, *sweep(start, stops[1:], self._settings, rng, portion(report, 0.15, 0.8))]
            points, peaks = self._points(sizes, swept)
            if not peaks.saw_several_modes:
                return points
        parts = (portion(report, done / len(stops), (done + 1) / len(stops)) for done in range(len(stops)))
        full = [
            run_in_full(stop, part) if found is None or found.shortcut else found
            for stop, found, part in zip(stops, reached, parts, strict=True)
        ]
        return self._points(sizes, full)[0]

    def _stop(self, size: int) -> Stop:
        left_out = self._prefixes.left_out(size) if size < self._subject.n_units else None
        rng = self._options.generator(f"first {size}")
        run = partial(integrate_posterior, self._subject, self._settings, rng, left_out=left_out)
        return Stop(self._prefixes.target(size), run)

    def _points(self, sizes: Sequence[int], reached: Sequence[Reached]) -> tuple[list[Point], Peaks]:
        peaks, points = Peaks(self._subject, self._options.generator("maxima")), []
        for done, (size, found) in enumerate(zip(sizes, reached, strict=True)):
            self._report("maximising", 0.8 + 0.2 * done / len(sizes))
            points.append(self._point(size, found, peaks))
        return points, peaks

    def _point(self, size: int, found: Reached, peaks: Peaks) -> Point:
        subject, integral, notes = self._subject, found.integral, list[str]()
        laplace = _or_nan(partial(peaks.laplace, found), notes)
        max_loglik = _or_nan(partial(peaks.max_loglik, found, self._prefixes.left_out(size)), notes)
        n_obs = size * (subject.n_obs or math.nan) / subject.n_units
        columns: dict[str, float | bool | str] = {
            "log_evidence": integral.log_value - self._log_mass,
            "log_evidence_se": math.hypot(integral.se, self._mass_se),
            "log_evidence_laplace": laplace - self._log_mass,
            "log_evidence_bic": -information_criteria(max_loglik, subject.space.dim, n_obs)["bic"] / 2,
            "max_loglik": max_loglik,
            "reliable": not integral.doubts,
            "method": found.method if subject.space.dim else "exact",
        }
        return Point(columns, integral.doubts, tuple(notes))


def _or_nan(score: Callable[[], tuple[float, Sequence[str]]], notes: list[str]) -> float:
    try:
        value, remarks = score()
    except BayeselError as error:
        value, remarks = math.nan, [as_sentence(error)]
    notes += remarks
    return value
