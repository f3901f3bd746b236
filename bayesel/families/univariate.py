"""Which distribution does a sample come from?"""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
from numpy.typing import ArrayLike
from pymc.distributions.shape_utils import change_dist_size
from scipy import stats

from bayesel.errors import BayeselError, quoted
from bayesel.families.catalogue import CATALOGUE, QUARTILE, Parameters, Support
from bayesel.families.inputs import as_column, chosen_names, complete_rows
from bayesel.families.priors import Priors, settle
from bayesel.model.candidate import Candidate
from bayesel.numerics.arrays import Array, Mask
from bayesel.turns import in_turn

LARGEST_COUNT = 1e9  # beyond which the log of a Poisson mass is lost to rounding
COUNTS_NOTE = "y holds whole numbers, so it is treated as counts. For rounded measurements, name continuous families."


def distributions(
    y: ArrayLike,
    names: str | Iterable[str] | None = None,
    *,
    censored: ArrayLike | None = None,
    location: float | None = None,
    scale: float | None = None,
    priors: Mapping[str, Any] | None = None,
) -> dict[str, Candidate]:
    """Standard distributions for independent values `y`, by name.

    Parameters
    ----------
    names
        Any of ``"normal"``, ``"logistic"``, ``"student_t"``, ``"exponential"``, ``"gamma"``, ``"lognormal"``,
        ``"weibull"`` and ``"loglogistic"``, or else of ``"poisson"`` and ``"negative_binomial"``. By default
        the last two for uncensored counts, and otherwise all the others whose support holds the data.
    censored
        True for each value that is only a lower bound, such as the time at which a survivor was last seen.
    location, scale
        The centre and spread of the values, which place the priors. From the data by default.
    priors
        Replacements by name, as in ``{"nu": pm.Exponential.dist(0.1)}``.
    """
    values, cut, notes = _sample(y, censored)
    if names is None:
        chosen = _default_names(values, censored is not None)
        notes += [COUNTS_NOTE] * ("poisson" in chosen)
    else:
        chosen = chosen_names("names", names, CATALOGUE)
    supports = {name: CATALOGUE[known][0] for name, known in chosen.items()}
    _check_supports(supports, values)
    estimate = _count_summaries if Support.COUNTS in supports.values() else _summaries
    settings, origin = settle({"location": location, "scale": scale}, lambda: estimate(values, cut))
    parameters = Parameters(settings["location"].item(), settings["scale"].item(), Priors(priors))
    if parameters.location <= 0 and (bounded := [name for name in chosen if supports[name] is not Support.REAL]):
        raise BayeselError(f"{quoted(bounded)} needs a positive `location`, not {parameters.location:g}.")
    candidates = {
        name: Candidate(_model(known, parameters, values, cut), notes=(*notes, *origin))
        for name, known in chosen.items()
    }
    parameters.priors.check_all_used()
    return candidates


@in_turn()
def _model(name: str, parameters: Parameters, values: Array, cut: Mask) -> pm.Model:
    support, build = CATALOGUE[name]
    observed = values.astype(np.int64) if support is Support.COUNTS else values
    with pm.Model() as model:
        distribution = build(parameters)
        if cut.any():
            pm.Censored("y", distribution, None, np.where(cut, values, np.inf), observed=observed)
        else:
            model.register_rv(change_dist_size(distribution, values.shape), "y", observed=observed)
    return model


def _sample(y: ArrayLike, censored: ArrayLike | None) -> tuple[Array, Mask, list[str]]:
    values = as_column("y", y)
    flags = np.zeros(len(values)) if censored is None else as_column("censored", censored)
    if len(flags) != len(values) or not np.isin(flags[~np.isnan(flags)], (0, 1)).all():
        raise BayeselError(
            f"censored must hold True or False (1 or 0) for each of the {len(values)} values of y: "
            "True where the event had not yet happened."
        )
    if isinstance(y, pd.Series) and isinstance(censored, pd.Series) and not y.index.equals(censored.index):
        raise BayeselError("y and censored have different indexes. Put their rows in the same order.")
    kept, notes = complete_rows("y", np.column_stack([values, flags]))
    if flags[kept].all():
        raise BayeselError("Every value of y is censored. `censored` must be False where the event was seen.")
    return values[kept], flags[kept] == 1, notes


def _holds(support: Support, values: Array) -> Mask:
    if support is Support.COUNTS:
        return (values >= 0) & (values <= LARGEST_COUNT) & (values == np.floor(values))
    return values > 0 if support is Support.POSITIVE else (values >= 0) | (support is Support.REAL)


def _default_names(values: Array, are_times: bool) -> dict[str, str]:
    counts = not are_times and bool(_holds(Support.COUNTS, values).all())
    fitting = [(name, support) for name, (support, _) in CATALOGUE.items() if _holds(support, values).all()]
    return {name: name for name, support in fitting if (support is Support.COUNTS) == counts}


def _check_supports(supports: Mapping[str, Support], values: Array) -> None:
    counts = [name for name, support in supports.items() if support is Support.COUNTS]
    if 0 < len(counts) < len(supports):
        raise BayeselError(
            f"{quoted(counts)} gives probability masses and the others densities, which cannot be compared. "
            "Name only count families, or only continuous ones."
        )
    for name, support in supports.items():
        if (outside := values[~_holds(support, values)]).size:
            raise BayeselError(
                f"{name!r} describes {support.value}, but y has {outside.size} other value(s), such as "
                f"{outside[0]:g}. Leave that family out, or correct the data."
            )


def _count_summaries(values: Array, cut: Mask) -> dict[str, float]:
    """Half a count more keeps the mean off zero, and the spread is at least a Poisson's."""
    mean = (values.sum() + 0.5) / np.sum(~cut)
    return {"location": mean, "scale": np.sqrt(max(values.var(), mean))}


def _summaries(values: Array, cut: Mask) -> dict[str, float]:
    """The median, and the interquartile range as a normal's standard deviation; moments where ties defeat those."""
    low, median, high = _censored_quartiles(values, cut) if cut.any() else np.quantile(values, [0.25, 0.5, 0.75])
    return {
        "location": values.mean() if median <= 0 <= values.min() else median,
        "scale": (high - low) / (2 * QUARTILE) if high > low else values.std() * bool(np.ptp(values)),
    }


def _censored_quartiles(values: Array, cut: Mask) -> Array:
    """From a line through the Kaplan-Meier probability plot, which extends beyond the last event."""
    curve = stats.ecdf(stats.CensoredData.right_censored(values, cut)).cdf
    rises = np.diff(curve.probabilities, prepend=0)
    events, scores = curve.quantiles[rises > 0], stats.norm.ppf((curve.probabilities - rises / 2)[rises > 0])
    if len(events) < 2:  # no line: those of the exponential with this total exposure
        return values.min() + stats.expon.ppf([0.25, 0.5, 0.75]) * np.sum(values - values.min()) / np.sum(~cut)
    logged = values.min() > 0
    line = np.polyfit(scores, np.log(events) if logged else events, 1)
    quartiles = np.polyval(line, [-QUARTILE, 0, QUARTILE])
    return np.exp(quartiles) if logged else quartiles
