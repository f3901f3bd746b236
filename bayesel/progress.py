"""The progress bar of long calls."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tqdm import tqdm

type Report = Callable[[str, float], None]
"""Takes what is being done, and the share of the work that is finished."""

QUIET_SECONDS = 1.0
LAYOUT = "{percentage:3.0f}%|{bar:20}| {elapsed} {desc}"


def silent(activity: str, share: float) -> None:
    """A `Report` that shows nothing."""


def portion(report: Report, start: float, stop: float, label: str = "") -> Report:
    """A `Report` for the part of the work between two shares."""
    return lambda activity, share: report(label + activity, start + (stop - start) * share)


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report]:
    """A bar that appears only once the work has proved long, and leaves no trace."""
    # Plain text, which needs no widgets in a notebook and reads no markup in a model's name.
    with tqdm(
        total=1.0, disable=not shown, delay=QUIET_SECONDS, leave=False, miniters=0, file=sys.stdout, bar_format=LAYOUT
    ) as bar:

        def report(activity: str, share: float) -> None:
            bar.set_description_str(activity, refresh=False)
            bar.update(max(min(share, 1) - bar.n, 0))

        yield report if shown else silent
