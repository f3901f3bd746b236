"""Which terms of a regression matter, and in which company."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayesel.arguments import check_count
from bayesel.errors import BayeselError
from bayesel.plots import canvas, labels
from bayesel.plots.canvas import Drawn, Target
from bayesel.regression.result import Subsets

if TYPE_CHECKING:
    from matplotlib.axes import Axes

WIDTHS = 18.0, 30.0  # ems


def plot_inclusion(result: Subsets, *, top: int = 20, max_terms: int = 40, ax: Target = None) -> Drawn:
    """Each term's inclusion probability, and a map of the terms in the most probable subsets.

    Parameters
    ----------
    top
        The number of subsets in the map. Each is a column as wide as its probability.
    max_terms
        The most terms to show, the most probable first.
    """
    canvas.check_result(result, "plot_inclusion", Subsets)
    if result.inclusion.empty:
        raise BayeselError("The formula has no terms, so there are no inclusion probabilities to plot.")
    inclusion = result.inclusion.sort_values(ascending=False, kind="stable")[: check_count("max_terms", max_terms)]
    best, names = result.top(check_count("top", top)), labels.fitted(inclusion.index)
    width, height = labels.width_of(names) + sum(WIDTHS), max(labels.height_of_rows(names), 7) + 6
    axes = canvas.panels(ax, [[0, 1]], width, height, width_ratios=WIDTHS)
    errors = result.inclusion_se[inclusion.index].to_numpy()
    labels.share_bars(axes[0], inclusion.to_numpy(), errors, [not result.converged] * len(names), canvas.colour(0))
    canvas.guide_line(axes[0], x=0.5)
    axes[0].set_xlabel("inclusion probability")
    if len(axes) > 1:
        _draw_map(axes[1], best, list(inclusion.index))
    labels.name_rows(axes, names)
    notes = [] if result.converged else ["Unreliable: the sampler did not converge."]
    notes += [f"The first {len(names)} of {len(result.inclusion)} terms"] if len(names) < len(result.inclusion) else []
    labels.footnote(axes[0], notes, 45)
    return canvas.drawn(axes)


def _draw_map(ax: "Axes", best: pd.DataFrame, terms: list[str]) -> None:
    known = best["probability"].sum() > 0
    widths = best["probability"].to_numpy() if known else np.ones(len(best))
    starts = np.cumsum(widths) - widths + (0 if known else 0.5)
    for row, term in enumerate(terms):
        inside = np.array([term in own for own in best["terms"]])
        cells = list(zip(starts[inside], widths[inside], strict=True))
        ax.broken_barh(cells, (row - 0.4, 0.8), facecolor=canvas.colour(0), edgecolor=ax.get_facecolor(), linewidth=0.6)
    ax.set_xlim(starts[0], starts[-1] + widths[-1])
    ax.grid(False)
    ax.locator_params(axis="x", nbins=5, integer=not known)
    ax.set_xlabel(f"{'cumulative probability' if known else 'rank'} of the best {len(best)} subsets")
