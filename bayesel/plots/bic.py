"""How far BIC is from the exact evidence."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesel.comparison.curve import EvidenceCurve
from bayesel.comparison.result import Comparison
from bayesel.errors import BayeselError
from bayesel.plots import canvas, labels
from bayesel.plots.canvas import Drawn, Target

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TERMS = "prior", "curvature", "remainder"
CURVES = {"log_evidence": "exact", "log_evidence_laplace": "Laplace", "log_evidence_bic": "−BIC/2"}


def plot_bic_gap(result: pd.DataFrame | Comparison, *, ax: "Axes | None" = None) -> "Axes":
    """Each model's exact log evidence less BIC's, and the terms that add up to it, from `Comparison.bic_gap`."""
    canvas.check_result(result, "plot_bic_gap", pd.DataFrame, Comparison)
    gaps = result.bic_gap() if isinstance(result, Comparison) else result
    if gaps.empty or not {"gap", "gap_se", "reliable", *TERMS} <= set(gaps):
        raise BayeselError("plot_bic_gap takes a Comparison, or rows of its bic_gap() with all their columns.")
    doubted = (gaps["gap"].notna() & ~gaps["reliable"]).to_numpy()
    names, rows = labels.marked(list(gaps.index), gaps.index[doubted]), np.arange(len(gaps))
    height = max(labels.height_of_rows(names), 2.5 * min(len(names), 8), 6) + 7
    (panel,) = canvas.panels(ax, [[0]], labels.width_of(names) + canvas.WIDE + 4, height)
    entries: list[tuple[Any, str]] = []
    right, left = np.zeros((2, len(gaps)))
    for position, term in enumerate(TERMS):
        values = gaps[term].fillna(0).to_numpy()
        bars = panel.barh(rows, values, 0.6, np.where(values > 0, right, left), color=canvas.colour(position))
        right, left = right + values.clip(min=0), left + values.clip(max=0)
        entries.append((bars, term))
    total = canvas.marked_line(panel, gaps["gap"], rows, doubted, color=canvas.ink(), marker="D", linestyle="")
    panel.errorbar(gaps["gap"], rows, xerr=gaps["gap_se"].fillna(0), fmt="none", ecolor=canvas.ink())
    for row in rows[gaps["gap"].isna()]:
        labels.write_in_row(panel, row, "undefined")
    panel.use_sticky_edges = False
    canvas.guide_line(panel, x=0)
    panel.set_xlabel("exact log evidence − (−BIC/2)")
    labels.name_rows([panel], names)
    labels.legend(panel, [*entries, (total, "their sum")], "above", columns=4)
    labels.footnote(panel, [labels.DOUBT_NOTE] if doubted.any() else [])
    return panel


def plot_evidence_curve(result: EvidenceCurve, *, ax: Target = None) -> Drawn:
    """Exact, Laplace and BIC log evidence against n, and the error of each approximation."""
    canvas.check_result(result, "plot_evidence_curve", EvidenceCurve)
    table, sizes = result.table, result.table.index.to_numpy()
    doubted = (table["log_evidence"].notna() & ~table["reliable"]).to_numpy()
    axes = canvas.panels(ax, [[0, 1]], 1.8 * canvas.WIDE, canvas.HIGH)
    views = ("log evidence", 0.0), ("approximation − exact", table["log_evidence"])
    for panel, (label, base) in zip(axes, views, strict=False):
        entries = []
        for position, (column, name) in enumerate(CURVES.items()):
            style = {"color": canvas.colour(position), "marker": canvas.MARKERS[position], "markersize": 6 - position}
            hollow = doubted & (position == 0 or panel is not axes[0])
            line = canvas.marked_line(panel, sizes, table[column] - base, hollow, **style)
            entries.append((line, name if table[column].notna().any() else f"{name} (undefined)"))
        errors = table["log_evidence_se"].fillna(0)
        panel.errorbar(sizes, table["log_evidence"] - base, errors, fmt="none", ecolor=canvas.colour(0))
        panel.set(xlabel="observations", ylabel=label)
        # The evidence falls in proportion to n, while the errors change with its log.
        if panel is axes[0]:
            labels.legend(panel, entries, "inside")
        else:
            canvas.make_logarithmic(panel, sizes)
    labels.footnote(axes[0], [labels.HOLLOW_NOTE] if doubted.any() else [])
    return canvas.drawn(axes)
