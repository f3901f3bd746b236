"""Averaged predictions over the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from arviz_base import rcParams
from numpy.typing import ArrayLike

from bayesel.arguments import check_choice, check_count, check_positive
from bayesel.comparison.average import Average
from bayesel.comparison.bands import Bands, bands, sole_covariate
from bayesel.comparison.predictive import NewData
from bayesel.comparison.profiles import Groups, Profile, fitted_data, profile, restricted
from bayesel.comparison.result import Comparison
from bayesel.errors import BayeselError
from bayesel.plots import canvas, labels
from bayesel.regression.prediction import OTHERS
from bayesel.regression.result import Subsets
from bayesel.turns import in_turn

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Entries = list[tuple[Any, str]]

AXIS_LABELS = {"pdf": "density", "cdf": "cumulative probability", "sf": "survival probability"}
INVISIBLE = 1e-4  # the total weight of the models that are left out
MOST_NAMED = 5
MOST_DOTS = 2000
REST = "(other models)"


@in_turn()
def plot_average(
    result: Average | Comparison | Subsets,
    *,
    x: str | ArrayLike | None = None,
    data: NewData | None = None,
    kind: str | None = None,
    ci_prob: float | None = None,
    component: int = 0,
    span: Sequence[float] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """The averaged prediction over the data: its distribution with each model's share, or bands along a covariate.

    Parameters
    ----------
    x
        The covariate for bands: its name, or its values at the predicted rows. By default, the only one that varies.
    data
        New covariates, as for `Average`. With a named `x`, those left out are held at typical values.
    kind
        ``"pdf"``, ``"cdf"``, ``"sf"`` or ``"bands"``. By default bands if there is an `x`, else ``"sf"`` for
        censored data, else ``"pdf"``.
    ci_prob
        The probability of the outer band; by default ArviZ's.
    component, span
        Of a distribution: which part of a multivariate response, and the least and greatest value to show.
    """
    canvas.check_result(result, "plot_average", Average, Comparison, Subsets)
    if isinstance(result, Comparison):
        result = result.average(result.criteria[0])
    average = _visible(result.average() if isinstance(result, Subsets) else result)
    groups = _groups(average)
    x = sole_covariate(average, data) if x is None and kind in (None, "bands") else x
    if kind is None:
        kind = "bands" if x is not None else "sf" if fitted_data(average)[0].censoring.any() else "pdf"
    _check_options(kind, x, ci_prob, span)
    weights = [average.weights[list(names)].sum() for names in groups.values()]
    names = {
        group: f"{label} ({labels.share(weight)})"
        for group, label, weight in zip(groups, labels.fitted(groups), weights, strict=True)
    }
    if x is None:
        curves = profile(average, groups, kind, data, check_count("component", component, 0), span)
    else:
        levels = sorted({0.5, ci_prob or rcParams["stats.ci_prob"]}, reverse=True)
        lines = bands(average, [name for name in groups if name != REST and len(groups) > 1], x, data, levels)
    width = canvas.WIDE + 4 + labels.width_of([*names.values(), "89% interval"])
    (panel,) = canvas.panels(ax, [[0]], width, canvas.HIGH)
    if x is None:
        entries, notes = _draw_profile(panel, curves, kind, names)
        panel.set_xlabel(_response_label(average) + (f"[{component}]" if curves.multivariate else ""), **labels.PLAIN)
    else:
        entries, notes = _draw_bands(panel, lines, names)
        panel.set_ylabel(_response_label(average), **labels.PLAIN)
    labels.legend(panel, entries, "right" if ax is None else "inside")
    labels.footnote(panel, notes + ([] if average.reliable else ["Unreliable: the weights failed a check."]))
    return panel


def _check_options(kind: str, x: object, ci_prob: float | None, span: Sequence[float] | None) -> None:
    check_choice("kind", kind, [*AXIS_LABELS, "bands"])
    if (kind == "bands") == (x is None):
        raise BayeselError("x, the covariate to draw along, is needed for kind='bands' and for no other kind.")
    if ci_prob is not None and check_positive("ci_prob", ci_prob) >= 1:
        raise BayeselError(f"ci_prob must be below 1, not {ci_prob!r}.")
    if span is not None and not (np.shape(span) == (2,) and np.isfinite(span).all() and span[0] < span[1]):
        raise BayeselError(f"span must be the least and the greatest value to show, not {span!r}.")


def _visible(average: Average) -> Average:
    rising = average.weights.sort_values(kind="stable")
    return restricted(average, list(rising.index[rising.cumsum() > INVISIBLE]))


def _groups(average: Average) -> Groups:
    """The heaviest models singly, and the rest together."""
    order = list(average.weights.sort_values(ascending=False, kind="stable").index)
    named = [name for name in order if name != OTHERS][: min(MOST_NAMED, len(canvas.colours()))]
    rest = [name for name in order if name not in named]
    return {name: [name] for name in named} | ({REST: rest} if rest else {})


def _response_label(average: Average) -> str:
    """A name such as log_y would mislabel the common scale."""
    for part in average.parts.values():
        if not (observed := part.observed).misnamed:
            return part.response_name + ("" if observed.success is None else f" (1 = {observed.success})")
    return "response"


def _colour(position: int, group: str) -> Any:
    return canvas.GREY if group == REST else canvas.colour(position)


def _draw_profile(ax: "Axes", curves: Profile, kind: str, names: dict[str, str]) -> tuple[Entries, list[str]]:
    points, total, ink = curves.curves.index.to_numpy(), curves.total.to_numpy(), canvas.ink()
    steps = "steps-post" if curves.counts else "default"
    entries: Entries = []
    base = np.zeros(len(points))
    for position, (group, label) in enumerate(names.items()):
        colour, share = _colour(position, group), curves.shares[group].to_numpy()
        handle: Any
        if kind != "pdf":
            (handle,) = ax.plot(points, curves.curves[group], color=colour, linewidth=1.2, drawstyle=steps)
        elif curves.counts:
            handle = ax.bar(points, share, 0.8, base, color=colour, alpha=0.75)
        else:
            handle = ax.fill_between(points, base, base + share, color=colour, alpha=0.6, linewidth=0)
        entries.append((handle, label))
        base = base + share
    if kind != "pdf" or not curves.counts:
        entries.insert(0, (ax.plot(points, total, color=ink, linewidth=2, drawstyle=steps)[0], "average"))
    if (seen := curves.empirical) is not None:
        if kind == "pdf" and curves.counts:
            (handle,) = ax.plot(seen.index[:-1] + 0.5, seen.iloc[:-1], "o", color=ink, markersize=4)
        elif kind == "pdf":
            handle = ax.stairs(seen.iloc[:-1], seen.index, color=ink, linewidth=0.9, alpha=0.7)
        else:
            (handle,) = ax.step(seen.index, seen, where="post", color=ink, linewidth=0.9, alpha=0.7)
        entries.insert(0, (handle, "data"))
    margin = 0.6 if curves.counts else 0
    ax.set_xlim(points[0] - margin, points[-1] + margin)
    # A density may run to infinity at the edge of its support.
    highest = np.nanmax(total) if seen is None else min(max(np.nanmax(total), seen.max()), 2 * seen.max())
    ax.set_ylim(0, 1.05 * (highest if kind == "pdf" else 1))
    ax.set_ylabel("probability" if kind == "pdf" and curves.counts else AXIS_LABELS[kind])
    if curves.counts:
        ax.locator_params(axis="x", integer=True)
    notes = [f"{curves.beyond} observation(s) lie out of view."] if curves.beyond else []
    return entries, notes + _draw_atoms(ax, curves, names)


def _draw_atoms(ax: "Axes", curves: Profile, names: dict[str, str]) -> list[str]:
    """Stems for the values that have a probability of their own, which a density's axis cannot measure."""
    if curves.atoms.empty:
        return []
    values, base = curves.atoms.index.to_numpy(), np.zeros(len(curves.atoms))
    place: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "zorder": 4}
    for position, group in enumerate(names):
        top = base + curves.weights[group] * curves.atoms[group].to_numpy()
        ax.vlines(values, base, top, color=_colour(position, group), linewidth=5, **place)
        base = top
    if curves.seen_atoms is not None:
        ax.plot(values, curves.seen_atoms, "o", color=canvas.ink(), markersize=4, **place)
    low, high = min(ax.get_xlim()[0], values.min()), max(ax.get_xlim()[1], values.max())
    ax.set_xlim(low - 0.02 * (high - low), high + 0.02 * (high - low))
    stems = ", ".join(f"P({value:.4g}) = {mass:.2f}" for value, mass in zip(values, base, strict=True))
    return [f"Stems are probabilities, with the panel's height as 1: {stems}."]


def _draw_bands(ax: "Axes", lines: Bands, names: dict[str, str]) -> tuple[Entries, list[str]]:
    x, points, ink = lines.x, lines.points, canvas.ink()
    if lines.grouped:
        levels, x = np.unique(x, return_inverse=True)
        points = points[points["x"].isin(levels)]
        points = points.assign(x=np.searchsorted(levels, points["x"]) - 0.2)
        ax.set_xticks(np.arange(len(levels)), labels.fitted(levels), **labels.PLAIN)
        ax.set_xlim(-0.6, len(levels) - 0.4)
    entries: Entries = []
    notes = _held_note(lines)
    if len(points) > MOST_DOTS:
        notes.append(f"The dots are a random {MOST_DOTS:,} of the {len(points):,} observations.")
        points = points.sample(MOST_DOTS, random_state=0)
    if len(others := points[~points["in_group"]]):
        entries.append((ax.scatter(others["x"], others["y"], 8, canvas.GREY, alpha=0.4, linewidths=0), "other groups"))
        points = points[points["in_group"]]
    for side, marker, label in (0, "o", "data"), (1, "^", "censored"), (-1, "v", "censored"):
        if len(own := points[points["censoring"] == side]):
            alpha = min(8 / len(points) ** 0.5, 0.6)
            entries.append((ax.scatter(own["x"], own["y"], 14, ink, marker=marker, alpha=alpha, linewidths=0), label))
    line: dict[str, Any] = {"linestyle": "", "marker": "o"} if lines.grouped else {}
    entries.append(
        (ax.plot(x, lines.centre, color=ink, linewidth=2, zorder=3, **line)[0], f"averaged {lines.centre_name}")
    )
    for position, (probability, (lower, upper)) in enumerate(lines.intervals.items()):
        shade: dict[str, Any] = {"color": canvas.GREY, "alpha": 0.25 + 0.15 * position, "linewidth": 0, "zorder": 0.9}
        band = (
            ax.bar(x, upper - lower, 0.2, lower, **shade)
            if lines.grouped
            else ax.fill_between(x, lower, upper, **shade)
        )
        entries.append((band, f"{100 * probability:g}% interval"))
    ax.use_sticky_edges = not lines.grouped
    for position, (name, centre) in enumerate(lines.model_centres.items()):
        shifted = x + 0.16 + 0.05 * position if lines.grouped else x
        (handle,) = ax.plot(shifted, centre, color=canvas.colour(position), linewidth=1.2, markersize=4, **line)
        entries.append((handle, names[name]))
    ax.set_xlabel(lines.name, **labels.PLAIN)
    return entries, notes


def _held_note(lines: Bands) -> list[str]:
    if len(lines.held) > 6 or any(np.ndim(value) for value in lines.held.values()):
        return ["The other covariates are held at their medians or commonest labels."]
    values = (f"{name} = {value:{'.4g' if isinstance(value, float) else ''}}" for name, value in lines.held.items())
    return [f"Held at {', '.join(values)}."] if lines.held else []
