"""Run a long job beside the caller, while its progress shows as if it ran when it is asked for."""

from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import cache
from queue import SimpleQueue
from threading import Event
from typing import Generic, Self, TypeVar

from abc_control.common.progress import Report, relayed
from abc_control.solvers.threads import n_threads

Result = TypeVar("Result")


class Job(Generic[Result]):
    """Starts on entering a ``with``, and is given up on leaving: it stops at its next report.

    With one thread, it runs only once its result is asked for.
    """

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work, self._stopped = work, Event()
        self._reports: SimpleQueue[Report | None] = SimpleQueue()
        self._pool = ThreadPoolExecutor(1) if n_threads() > 1 else None

    def __enter__(self) -> Self:
        self._wait = self._pool.submit(self._run).result if self._pool else cache(self._work)
        return self

    def __exit__(self, *_: object) -> None:
        self.give_up()
        if self._pool:
            self._pool.shutdown()

    def give_up(self) -> None:
        self._stopped.set()

    def result(self) -> Result:
        """Make the job's reports, on this thread, until it ends. Call it once."""
        for report in iter(self._reports.get, None) if self._pool else ():
            report()
        return self._wait()

    def _run(self) -> Result:
        try:
            with relayed(self._relay):
                return self._work()
        finally:
            self._reports.put(None)

    def _relay(self, report: Report) -> None:
        if self._stopped.is_set():
            raise CancelledError
        self._reports.put(report)
