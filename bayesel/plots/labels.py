"""Names, legends and notes. The user's text is wrapped to fit, and never read as markup."""

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
LINE_LENGTH, MOST_LINES = 32, 4
CHARACTER = 0.58  # ems
DOUBT = "†"
DOUBT_NOTE = f"{DOUBT} unreliable: failed a check"
HOLLOW_NOTE = "Hollow: unreliable, having failed a check."
OUTSIDE = {"borderaxespad": 0, "frameon": False, "columnspacing": 0.8}
PLACES: dict[str, dict[str, Any]] = {
    "inside": {"loc": "best"},
    "right": {"loc": "upper left", "bbox_to_anchor": (1.02, 1), **OUTSIDE},
    "above": {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "handletextpad": 0.4, "handlelength": 1, **OUTSIDE},
}


def fitted(names: Iterable[object]) -> list[str]:
    """Wrapped. The longest lose their middle, unless that would make two alike."""
    texts, room = [str(name) for name in names], LINE_LENGTH * MOST_LINES
    short = [text if len(text) <= room else f"{text[: room // 2 - 8]} … {text[8 - room // 2 :]}" for text in texts]
    kept = [cut if short.count(cut) == 1 else text for cut, text in zip(short, texts, strict=True)]
    return [text if len(text) <= LINE_LENGTH else textwrap.fill(text, LINE_LENGTH) for text in kept]


def marked(names: Sequence[str], doubted: Iterable[str]) -> list[str]:
    doubted = set(doubted)
    return [f"{label} {DOUBT}" if name in doubted else label for name, label in zip(names, fitted(names), strict=True)]


def width_of(labels: Iterable[str]) -> float:
    """In ems."""
    return CHARACTER * max((len(line) for label in labels for line in label.splitlines()), default=0)


def height_of_rows(labels: Sequence[str]) -> float:
    """In ems, for rows of equal height that each hold any of the labels."""
    return len(labels) * (0.6 + 1.2 * max(label.count("\n") + 1 for label in labels))


def name_rows(axes: "Sequence[Axes]", labels: Sequence[str]) -> None:
    """Rows from the top down, named on the first panel."""
    for position, ax in enumerate(axes):
        ax.set_ylim(len(labels) - 0.5, -0.5)
        ax.set_yticks(np.arange(len(labels)), labels, **PLAIN)
        ax.tick_params(axis="y", length=0, labelleft=position == 0)
        ax.grid(False, axis="y")
        for row in range(1, len(labels), 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.5", alpha=0.08, linewidth=0, zorder=0)


def write_in_row(ax: "Axes", row: int, text: str) -> None:
    """In place of a value that is missing."""
    ax.text(0.02, row, text, transform=ax.get_yaxis_transform(), va="center", fontsize="small", style="italic")


def legend(ax: "Axes", entries: Sequence[tuple[Any, str]], place: str, columns: int = 1) -> None:
    # The texts come afterwards, because matplotlib may drop a label that starts with an underscore.
    handles = [handle for handle, _ in entries]
    box = ax.legend(handles, ["?"] * len(entries), fontsize="medium", ncols=columns, **PLACES[place])
    for text, (_, label) in zip(box.get_texts(), entries, strict=True):
        text.set(text=label, **PLAIN)


def footnote(ax: "Axes", notes: Sequence[str], length: int = 75) -> None:
    """Small print under the axis's label."""
    if notes:
        text = "\n".join(textwrap.fill(note, length) for note in notes)
        place: dict[str, Any] = {"xycoords": (ax.transAxes, ax.xaxis.label), "textcoords": "offset points"}
        ax.annotate(text, (0, 0), (0, -4), va="top", fontsize="small", annotation_clip=False, **place, **PLAIN)


def share(value: float) -> str:
    """A probability or weight that never reads as impossible or certain."""
    return "<0.001" if value < 0.001 else ">0.999" if value > 0.999 else f"{value:.3f}"


def share_bars(ax: "Axes", values: np.ndarray, errors: np.ndarray | None, doubted: Sequence[bool], colour: Any) -> None:
    """A row for each number from 0 to 1, with its value written out. Those in doubt are hatched."""
    rows, reach = np.arange(len(values)), np.zeros(len(values)) if errors is None else np.nan_to_num(errors)
    bars = ax.barh(rows, np.nan_to_num(values), 0.6, color=colour, zorder=2)
    for bar, in_doubt in zip(bars, doubted, strict=True):
        if in_doubt:
            bar.set(facecolor="none", edgecolor=colour, hatch="////")
    if reach.any():
        ax.errorbar(values, rows, xerr=reach, fmt="none", ecolor=ax.xaxis.label.get_color(), linewidth=1, zorder=3)
    for row in rows[~np.isnan(values)]:
        end = values[row] + reach[row], row
        ax.annotate(share(values[row]), end, (3, 0), textcoords="offset points", va="center", fontsize="small")
    longest = np.fmax.reduce(values + reach)
    last = next((tick for tick in (0.05, 0.1, 0.2, 0.5) if longest <= tick), 1)
    ax.set(xlim=(0, 1.3 * last), xticks=[0, last / 2, last])
