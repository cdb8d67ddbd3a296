import itertools
import threading
import time

import pytest

from abc_control.common.progress import progress_bar, recorded_losses, report_loss
from abc_control.solvers.jobs import Job


@pytest.mark.parametrize("n_threads", [1, 2])
def test_reports_come_in_the_order_of_asking_and_on_the_callers_thread(monkeypatch, n_threads):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", n_threads)
    events, workers = [], set()

    def hear(event):
        events.append((event["stage"], threading.current_thread()))

    def work(name):
        workers.add(threading.current_thread())
        with progress_bar(f"{name}'s bar", 1, hear) as bar:
            report_loss(name, 1, 0.0, 0.0)
            bar.update()
        return name

    with recorded_losses(hear), Job(lambda: work("b")) as b, Job(lambda: work("bc")) as c:
        assert [work("a"), b.result(), c.result()] == ["a", "b", "bc"]
    stages = ["a", "a's bar", "b", "b's bar", "bc", "bc's bar"]
    assert events == [(stage, threading.current_thread()) for stage in stages]
    assert (len(workers) > 1) == (n_threads > 1)


def test_an_interrupt_stops_a_job(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    before = set(threading.enumerate())

    def endless():
        for step in itertools.count():
            report_loss("endless", step, 0.0, 0.0)
            time.sleep(0.001)

    with pytest.raises(KeyboardInterrupt), Job(endless):
        raise KeyboardInterrupt
    assert set(threading.enumerate()) <= before


def test_a_jobs_error_reaches_whoever_asks(monkeypatch):
    monkeypatch.setattr("numba.config.NUMBA_NUM_THREADS", 2)
    with Job(lambda: 1 / 0) as job, pytest.raises(ZeroDivisionError):
        job.result()
