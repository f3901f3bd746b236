"""Work on an executor equals the same work done in turn."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import bayesel as bs
from bayesel.criteria.tasks import run_tasks
from bayesel.progress import silent


def test_tasks_keep_their_names_and_an_error_cancels_the_rest():
    items = {str(number): number for number in range(6)}
    with ThreadPoolExecutor(2) as pool:
        for executor in (None, pool):
            squares = dict(run_tasks(lambda x, report: x**2, items, executor, silent))
            assert squares == {name: x**2 for name, x in items.items()}
            with pytest.raises(ZeroDivisionError):
                dict(run_tasks(lambda x, report: 1 / x, items, executor, silent))
        with pytest.raises(bs.BayeselError, match="'locked' cannot be sent"):
            dict(run_tasks(lambda x, report: x, {"locked": threading.Lock()}, pool, silent))
