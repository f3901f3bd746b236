"""Figures sized from the active style's fonts, and its colours."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from bayesel.errors import BayeselError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Target = Axes | Sequence[Axes] | np.ndarray | None
"""The user's own Axes, one for each of the first panels."""

type Drawn = Axes | Panels
"""As from `plt.subplots`: the Axes of one panel, or an array of several."""

MOST_COLOURS = 6
GREY = "0.6"  # visible on light and dark backgrounds
MARKERS = "osD^v<"
LINEAR_RANGE = 10  # on a compressed axis
WIDE, HIGH = 34.0, 24.0  # of a panel of curves, in ems


class Panels(np.ndarray):
    """An array of Axes that knows its figure, as a single Axes does."""

    @property
    def figure(self) -> Any:
        return self.flat[0].figure


def setting(name: Any) -> Any:
    import matplotlib

    return matplotlib.rcParams[name]


def ink() -> str:
    return str(setting("text.color"))


def colours() -> list[Any]:
    """The style's first colours. Beyond these, series are too many to tell apart."""
    return list(setting("axes.prop_cycle").by_key().get("color", [ink()]))[:MOST_COLOURS]


def colour(position: int) -> Any:
    return colours()[position] if position < len(colours()) else GREY


def panels(ax: Target, layout: Sequence[Sequence[int]], width: float, height: float, **options: Any) -> "list[Axes]":
    """The user's Axes, or those of a new figure whose size is in ems. `layout` numbers the panels from 0."""
    from matplotlib import pyplot
    from matplotlib.axes import Axes
    from matplotlib.font_manager import FontProperties

    count = int(np.max(layout)) + 1
    if ax is not None:
        given = list(np.ravel(np.array(ax, dtype=object)))
        if not 0 < len(given) <= count or not all(isinstance(panel, Axes) for panel in given):
            several = f", or a list of up to {count}" if count > 1 else ""
            raise BayeselError(f"ax must be a matplotlib Axes{several}, not {ax!r}.")
        return given
    em = FontProperties(size=setting("ytick.labelsize")).get_size_in_points() / 72
    mosaic: Any = layout
    _, named = pyplot.subplot_mosaic(mosaic, figsize=(width * em, height * em), layout="constrained", **options)
    return [named[position] for position in range(count)]


def drawn(axes: "Sequence[Axes]") -> Drawn:
    return axes[0] if len(axes) == 1 else np.array(axes, dtype=object).view(Panels)


def marked_line(ax: "Axes", x: ArrayLike, y: ArrayLike, doubted: ArrayLike, **style: Any) -> Any:
    """A line whose markers are hollow where it is in doubt."""
    x, y, doubted = np.asarray(x), np.asarray(y), np.asarray(doubted)
    (line,) = ax.plot(x, y, **style)
    if doubted.any():
        style.update(linestyle="", markerfacecolor=ax.get_facecolor())
        ax.plot(x[doubted], y[doubted], **style)
    return line


def guide_line(ax: "Axes", x: float | None = None, y: float | None = None) -> None:
    style: dict[str, Any] = {"color": GREY, "linewidth": 0.8, "linestyle": "--", "zorder": 1}
    if x is not None:
        ax.axvline(x, **style)
    if y is not None:
        ax.axhline(y, **style)


def compress(ax: "Axes", differences: np.ndarray) -> None:
    """Where a few large negative differences would hide the rest, make the x axis logarithmic away from zero."""
    from matplotlib.ticker import SymmetricalLogLocator

    if (furthest := np.abs(differences[np.isfinite(differences)]).max(initial=0)) > 5 * LINEAR_RANGE:
        ax.set_xscale("symlog", linthresh=LINEAR_RANGE)
        ax.set_xlim(left=-1.5 * max(furthest, 10 * LINEAR_RANGE))  # far enough for the ticks to show the scale
        ticks = SymmetricalLogLocator(linthresh=LINEAR_RANGE, base=10)
        ticks.set_params(numticks=5)
        ax.xaxis.set_major_locator(ticks)
        ax.xaxis.set_major_formatter(_plain_number)


def make_logarithmic(ax: "Axes", values: np.ndarray) -> None:
    """A log scale for x, labelled in plain numbers."""
    from matplotlib.ticker import LogLocator

    ax.set_xscale("log")
    ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if values.max() <= 100 * values.min() else (1,), numticks=8))
    ax.xaxis.set_major_formatter(_plain_number)
    ax.xaxis.set_minor_formatter("")


def _plain_number(value: float, position: float) -> str:
    return f"{value:g}".replace("-", "−")


def check_result(result: object, function: str, *kinds: type) -> None:
    if not isinstance(result, kinds):
        wanted = " or ".join(kind.__name__ for kind in kinds)
        raise BayeselError(f"{function} takes a result of type {wanted}, not {type(result).__name__}.")
