"""How the sampler behind an evidence fared."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from bayesel.comparison.result import Comparison
from bayesel.criteria.scorer import Evidence
from bayesel.errors import BayeselError
from bayesel.plots import canvas, labels
from bayesel.plots.canvas import Drawn, Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_smc(result: Evidence | Comparison, *, ax: Target = None) -> Drawn:
    """The tempering ladder, the share of proposals accepted on the way, and the quality of the final weights."""
    canvas.check_result(result, "plot_smc", Evidence, Comparison)
    runs = _runs(result)
    names = labels.marked(list(runs), [name for name, run in runs.items() if not run.reliable])
    height = max(labels.height_of_rows(names) + 5, canvas.HIGH + 4)
    axes = canvas.panels(ax, [[0, 2], [1, 2]], labels.width_of(names) + 48, height, width_ratios=[1.15, 1])
    for panel, key in zip(axes, ("temperatures", "acceptance"), strict=False):
        _draw_stages(panel, runs, key)
    axes[0].set(yscale="log", ylabel="temperature β")
    if len(axes) > 1:
        axes[1].set(ylim=(0, 1.03), ylabel="acceptance")
    if len(axes) > 2:
        _draw_weights(axes[2], runs, names)
    elif len(runs) > 1:
        labels.legend(axes[0], list(zip(axes[0].lines, names[: len(canvas.colours())], strict=False)), "inside")
    labels.footnote(axes[-1], [] if all(run.reliable for run in runs.values()) else [labels.DOUBT_NOTE])
    return canvas.drawn(axes)


def _runs(result: Evidence | Comparison) -> dict[str, Evidence]:
    if isinstance(result, Evidence):
        runs = {result.method: result}
    else:
        runs = {name: result.evidence[name] for name in result.table.index if name in result.evidence}
    if not any("importance_draws" in run.diagnostics for run in runs.values()):
        raise BayeselError(
            "Nothing was sampled, so there are no diagnostics to plot: the evidence was not asked for, or is an "
            "approximation, or no model has parameters."
        )
    return runs


def _draw_stages(ax: "Axes", runs: Mapping[str, Evidence], key: str) -> None:
    series = [np.atleast_1d(run.diagnostics.get(key, [])) for run in runs.values()]
    for position, (values, run) in enumerate(zip(series, runs.values(), strict=True)):
        ax.plot(
            np.arange(1, len(values) + 1),
            values,
            color=canvas.colour(position),
            linestyle="-" if run.reliable else "--",
            linewidth=1.2,
            marker="o" if len(values) < 40 else "",
            markersize=3.5,
            zorder=3 - position / len(runs),
        )
    ax.set(xlabel="tempering stage", xlim=(0.5, max(map(len, series)) + 0.5))
    ax.locator_params(axis="x", integer=True, min_n_ticks=1)


def _draw_weights(ax: "Axes", runs: Mapping[str, Evidence], names: list[str]) -> None:
    for row, run in enumerate(runs.values()):
        if "importance_draws" not in (facts := run.diagnostics):
            labels.write_in_row(ax, row, "exact: nothing to sample")
            continue
        share, colour = facts["effective_draws"] / facts["importance_draws"], canvas.colour(row)
        hatched = {} if run.reliable else {"facecolor": "none", "edgecolor": colour, "hatch": "////"}
        ax.barh(row, share, min(0.6, 0.15 * len(runs)), **{"facecolor": colour} | hatched)
        text = f"se {run.se:.2g}"
        ax.annotate(text, (share, row), (3, 0), textcoords="offset points", va="center", fontsize="small")
    ax.set(xlim=(0, 1.55), xticks=[0, 0.5, 1], xlabel="effective share of final draws")
    labels.name_rows([ax], names)
