"""How a comparison depends on the widths of its priors."""

from typing import TYPE_CHECKING, Any

import numpy as np

from bayesel.comparison.result import Comparison
from bayesel.comparison.sensitivity_result import PriorSensitivity
from bayesel.plots import canvas, labels
from bayesel.plots.canvas import Drawn, Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PANELS = {"probability": "posterior probability", "log_evidence": "log evidence"}
DEPTH = 30  # in log evidence below the leaders, beyond which a model is out of the running
MOST_CHANGES_NAMED = 5


def plot_sensitivity(result: PriorSensitivity | Comparison, *, ax: Target = None) -> Drawn:
    """Each model's probability and log evidence against the width of the priors, and where the leader changes."""
    canvas.check_result(result, "plot_sensitivity", PriorSensitivity, Comparison)
    result = result.prior_sensitivity() if isinstance(result, Comparison) else result
    coloured = result.probability.max().nlargest(len(canvas.colours())).index
    order = sorted(result.probability, key=lambda name: name not in coloured)
    names = labels.fitted(order)[: len(canvas.colours())]
    names += [f"({len(order) - len(names)} others)"] if len(order) > len(names) else []
    height = max(canvas.HIGH, 1.4 * sum(name.count("\n") + 1.5 for name in names))
    axes = canvas.panels(ax, [[0, 1]], 1.7 * canvas.WIDE + labels.width_of(names) + 4, height)
    for panel, (column, label) in zip(axes, PANELS.items(), strict=False):
        lines = _draw_curves(panel, result, column, order)
        panel.set(xlabel="prior width (× declared)", ylabel=label)
        canvas.make_logarithmic(panel, result.probability.index.to_numpy())
        for scale in result.changes["scale"]:
            canvas.guide_line(panel, x=scale)
    axes[0].set_ylim(-0.03, 1.03)
    notes = _notes(result)
    evidence = result.log_evidence.where(np.isfinite(result.log_evidence))
    if len(axes) > 1 and evidence.min(axis=None) < (floor := evidence.max(axis=1).min() - DEPTH):
        axes[1].set_ylim(floor, evidence.max(axis=None) + DEPTH / 20)
        labels.footnote(axes[1], ["Lower values are out of view."])
    labels.legend(axes[-1], list(zip(lines, names, strict=False)), "right" if ax is None else "inside")
    labels.footnote(axes[0], notes, 55)
    return canvas.drawn(axes)


def _draw_curves(ax: "Axes", result: PriorSensitivity, column: str, order: list[str]) -> list[Any]:
    doubted, lines = ~result.table["reliable"].unstack(), []
    for position, name in enumerate(order):
        own, colour = result.table.xs(name, level="model"), canvas.colour(position)
        # One doubtful evidence casts doubt on every probability at its scale.
        hollow = doubted.any(axis=1) if column == "probability" else doubted[name]
        style = {"color": colour, "marker": canvas.MARKERS[position % len(canvas.MARKERS)], "markersize": 4.5}
        if colour == canvas.GREY:
            style |= {"linewidth": 0.8, "markersize": 2.5, "marker": "o", "zorder": 1.5}
        lines.append(canvas.marked_line(ax, own.index, own[column], hollow, **style))
        ax.errorbar(own.index, own[column], own[f"{column}_se"].fillna(0), fmt="none", ecolor=colour, zorder=1.5)
    return lines


def _notes(result: PriorSensitivity) -> list[str]:
    notes = [] if result.table["reliable"].all() else [labels.HOLLOW_NOTE]
    if len(scales := result.changes["scale"]):
        where = f" at {', '.join(f'{scale:.3g}' for scale in scales)}" if len(scales) <= MOST_CHANGES_NAMED else ""
        notes.append(f"Dashed: the leader changes{where}.")
    return notes
