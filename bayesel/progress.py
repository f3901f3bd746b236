"""The progress bar of long calls."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

type Report = Callable[[str, float], None]
"""Takes what is being done, and the share of the work that is finished."""

QUIET_SECONDS = 1.0
REFRESH_SECONDS = 0.1


def silent(activity: str, share: float) -> None:
    """A `Report` that shows nothing."""


def portion(report: Report, start: float, stop: float, label: str = "") -> Report:
    """A `Report` for the part of the work between two shares."""
    return lambda activity, share: report(label + activity, start + (stop - start) * share)


@contextmanager
def progress_bar(shown: bool) -> Iterator[Report]:
    """A bar that appears only once the work has proved long, and leaves no trace."""
    if not shown:
        yield silent
        return
    # Model names are the user's text, so they are not read as markup.
    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*columns, transient=True, auto_refresh=False)
    task = bar.add_task("", total=1.0)
    due, finished = time.monotonic() + QUIET_SECONDS, 0.0

    def report(activity: str, share: float) -> None:
        nonlocal due, finished
        finished = max(finished, share)
        if time.monotonic() >= due:
            bar.start()
            bar.update(task, description=activity, completed=finished, refresh=True)
            due = time.monotonic() + REFRESH_SECONDS

    try:
        yield report
    finally:
        if bar.live.is_started:
            bar.stop()
