"""What the spacing of a column's values says of a mixture's components: their width, and heaps of ties."""

import numpy as np

from bayesel.numerics.arrays import Array

WINDOW_SHARE, WINDOW_GAPS = 0.1, 5
FEWEST_IN_HEAP = 5


def distinct_scale(column: Array) -> float:
    """Twice the shortest interval that holds a tenth of the distinct values, and at most the standard deviation.

    The standard deviation alone would let distant clusters or an outlier widen every component.
    """
    values = np.unique(column)
    gaps = min(max(round(WINDOW_SHARE * len(values)), WINDOW_GAPS), len(values) - 1)
    return float(min(2 * np.min(values[gaps:] - values[:-gaps]), column.std()))


def narrow_scale(column: Array) -> float:
    """As `distinct_scale`, but for a tenth of the rows, so that rounding does not hide a narrow cluster.

    A value counts no more often than its commoner neighbour, so a lone heap is no cluster. And the scale
    is never so small that a component fitted to one heap would be narrower than the gap to the next value.
    """
    values, counts = np.unique(column, return_counts=True)
    gaps, padded = np.diff(values), np.pad(counts, 1)
    weights = np.minimum(counts, np.maximum(padded[:-2], padded[2:]))
    ranks = np.cumsum(weights) - weights / 2
    reach = max(round(WINDOW_SHARE * weights.sum()), WINDOW_GAPS)
    widths = np.interp(ranks + reach, ranks, values, right=np.inf) - values
    nearest = np.minimum(np.r_[np.inf, gaps], np.r_[gaps, np.inf])
    floor = np.max(nearest * np.sqrt(counts / 2), where=counts >= FEWEST_IN_HEAP, initial=0)
    return float(min(max(2 * widths.min(), floor), distinct_scale(column)))


def heap_warnings(rows: Array, labels: list[str], component_scale: Array) -> list[str]:
    """A warning of values that repeat so often that a component of their own would raise the evidence."""
    found = []
    for label, column, scale in zip(labels, rows.T, component_scale, strict=True):
        values, counts = np.unique(column, return_counts=True)
        reach = 2 * scale * np.sqrt(2 / counts)  # two posterior standard deviations of such a component
        ordered = np.sort(column)
        near = np.searchsorted(ordered, values + reach) - np.searchsorted(ordered, values - reach)
        if (heaped := (counts >= FEWEST_IN_HEAP) & (2 * counts > near)).any():
            worst = np.argmax(counts * heaped)
            found.append(f"{values[worst]:g} occurs {counts[worst]} times" + f" in {label!r}" * (len(labels) > 1))
    message = (
        f"x has heaps of equal values ({'; '.join(found)}), which no density describes. Evidence, LOO and WAIC may "
        "favour components that only fit the heaps. If the values are rounded, raise component_scale."
    )
    return [message] if found else []
