"""Model probabilities beside the criteria."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesel.arguments import check_choice, check_count
from bayesel.comparison.result import Comparison
from bayesel.comparison.standings import standing
from bayesel.comparison.weighting import CRITERIA
from bayesel.errors import BayeselError, BayeselWarning, UndefinedScoreError, quoted
from bayesel.plots import canvas, labels
from bayesel.plots.canvas import Drawn, Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

SCORE_PANELS = {"evidence": ("evidence", "laplace", "bic"), "prediction": ("loo", "waic", "aic", "aicc")}
AXIS_LABELS = {"evidence": "log evidence − best", "prediction": "elpd − best"}
LEGENDS = {"evidence": "exact", "bic": "−BIC/2", "aic": "−AIC/2", "aicc": "−AICc/2"}
PANEL_WIDTH = 19.0  # ems


def plot_compare(
    result: Comparison,
    *,
    by: str | None = None,
    panels: Sequence[str] | None = None,
    top: int = 40,
    ax: Target = None,
) -> Drawn:
    """Each model's probability, and how far it lies behind the best by each criterion, ± one standard error.

    Parameters
    ----------
    by
        The criterion behind the first panel's weights and the order of the rows; by default the result's first.
    panels
        Any of ``"weights"``, ``"evidence"`` and ``"prediction"``; by default all that were computed.
    top
        The most models to show.
    """
    canvas.check_result(result, "plot_compare", Comparison)
    by, chosen = result.criteria[0] if by is None else by, _checked_panels(result, panels)
    weights = _weights(result, by)
    order = weights.sort_values(ascending=False, kind="stable").index if by != result.criteria[0] else weights.index
    names = list(order[: check_count("top", top)])
    size = labels.width_of(labels.fitted(names)) + 2 + PANEL_WIDTH * len(chosen)
    height = max(labels.height_of_rows(labels.fitted(names)) * 1.1, 2.8 * min(len(names), 8), 7) + 8
    axes = canvas.panels(ax, [range(len(chosen))], size, height)
    doubted = set[str]()
    for panel, own in zip(chosen, axes, strict=False):
        if panel == "weights":
            _draw_weights(own, result, by, weights[names])
        else:
            _draw_scores(own, result, panel, names)
        shown = [by] if panel == "weights" else SCORE_PANELS[panel]
        doubted |= {name for criterion in shown for name in result.unreliable(criterion)}
    labels.name_rows(axes, labels.marked(names, doubted))
    notes = [f"{labels.DOUBT} unreliable (hatched or hollow)"] if doubted else []
    notes += [f"The first {len(names)} of {len(order)} models"] if len(names) < len(order) else []
    labels.footnote(axes[0], notes, 40)
    return canvas.drawn(axes)


def _computed(result: Comparison, panel: str) -> list[str]:
    asked = {"loo" if name == "stacking" else name for name in result.criteria}
    return [name for name in SCORE_PANELS[panel] if name in asked]


def _checked_panels(result: Comparison, panels: Sequence[str] | None) -> list[str]:
    available = ["weights", *(panel for panel in SCORE_PANELS if _computed(result, panel))]
    chosen = available if panels is None else [panels] if isinstance(panels, str) else list(panels)
    if not chosen or any(panel not in available for panel in chosen):
        raise BayeselError(f"With this result's criteria, panels can list {quoted(available)}, not {panels!r}.")
    return chosen


def _weights(result: Comparison, by: str) -> pd.Series:
    """NaN throughout if a model lacks the score."""
    check_choice("by", by, CRITERIA)
    with warnings.catch_warnings(action="ignore", category=BayeselWarning):  # the picture shows the doubt
        try:
            return result.weights(by)
        except UndefinedScoreError:
            return pd.Series(np.nan, result.table.index)


def _draw_weights(ax: "Axes", result: Comparison, by: str, weights: pd.Series) -> None:
    criterion, table = CRITERIA[by], result.table.loc[weights.index]
    errors = table["probability_se"].to_numpy() if by == "evidence" else None
    # One doubtful score casts doubt on every weight.
    doubted = [bool(result.unreliable(by))] * len(weights)
    labels.share_bars(ax, weights.to_numpy(), errors, doubted, canvas.colour(0))
    for row in np.flatnonzero(weights.isna()):
        lacking = np.isnan(table[criterion.score].iloc[row])
        labels.write_in_row(ax, int(row), f"no {criterion.label}" if lacking else "undefined")
    kind = "probability" if criterion.uses_priors else "weight"
    ax.set_xlabel("posterior probability" if by == "evidence" else f"{kind} by {criterion.label}")


def _draw_scores(ax: "Axes", result: Comparison, panel: str, names: list[str]) -> None:
    criteria, entries = _computed(result, panel), []
    standings = {by: standing(result, by).loc[names] for by in criteria}
    for position, (by, own) in enumerate(standings.items()):
        rows = np.arange(len(names)) + (position - (len(criteria) - 1) / 2) * 0.2
        place = SCORE_PANELS[panel].index(by)
        colour, marker = canvas.colour(place), canvas.MARKERS[place]
        values, doubted = own["difference"].to_numpy(), own.index.isin(result.unreliable(by))
        style = {"color": colour, "marker": marker, "linestyle": "", "markersize": 6.5 if place == 0 else 4.5}
        if place == 0 or by == criteria[0]:
            ax.errorbar(values, rows, xerr=own["se"].fillna(0), fmt="none", ecolor=colour, linewidth=1.2)
        handle = canvas.marked_line(ax, values, rows, doubted, **style)
        entries.append((handle, LEGENDS.get(by, CRITERIA[by].label)))
    differences = pd.DataFrame({by: own["difference"] for by, own in standings.items()})
    for row in np.flatnonzero(differences.isna().all(axis=1)):
        labels.write_in_row(ax, int(row), "undefined")
    canvas.compress(ax, differences.to_numpy())
    canvas.guide_line(ax, x=0)
    ax.set_xlabel(AXIS_LABELS[panel])
    labels.legend(ax, entries, "above", columns=2 if len(entries) > 3 else 3)
