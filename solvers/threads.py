"""Spread work over threads.

Kernels release the GIL and run on Python threads. Unlike numba's own ``parallel=True``, that is
safe after a fork, from several calling threads, and beside torch's OpenMP runtime.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import Any, TypeVar

import numba
import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from abc_control.solvers.arrays import Bools, Floats, Ints

_MIN_ROWS = 128  # fewer rows take less time than starting a thread
_BLOCKS_PER_THREAD = 8  # rows differ in cost, so threads take turns at smaller blocks
_OPTIONS_PER_CHUNK = 8192
_AHEAD = 2  # parts started for each thread, so that unread results do not pile up

Part = TypeVar("Part")
Result = TypeVar("Result")
_thread = threading.local()


def n_threads() -> int:
    """How many threads the caller may start: ``NUMBA_NUM_THREADS``, or 1 inside one of those."""
    return 1 if getattr(_thread, "pooled", False) else numba.config.NUMBA_NUM_THREADS


def run_in_blocks(
    work: Callable[..., object],
    shared: Sequence[Any],
    parts: Sequence[NDArray[Any]],
    follows: Bools | None = None,
) -> None:
    """Call a kernel with ``shared`` and then blocks of the rows of ``parts``, its outputs included.

    A row that ``follows`` stays with the one before, so no result depends on the threads.
    """
    n_rows = len(parts[0])
    if n_rows < 2 * _MIN_ROWS or (count := min(n_threads(), n_rows // _MIN_ROWS)) == 1:
        work(*shared, *parts)
        return
    cuts = np.arange(0, n_rows, max(_MIN_ROWS, -(-n_rows // (count * _BLOCKS_PER_THREAD))))
    if follows is not None:
        heads = np.flatnonzero(~follows)
        cuts = heads[heads.searchsorted(cuts, "right") - 1]
    blocks = map(slice, cuts, [*cuts[1:], n_rows])
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(lambda at: work(*shared, *(part[at] for part in parts)), blocks))


def in_threads(work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
    """Yield ``work(part)`` in order, for large parts whose numpy steps should overlap too."""
    count = n_threads()
    if count == 1 or len(parts) < count:  # too few parts; their kernels spread themselves
        yield from map(work, parts)
        return
    started: deque[Future[Result]] = deque()
    with blas.alone(), ThreadPoolExecutor(count, initializer=_mark_pooled) as pool:
        for part in parts:
            started.append(pool.submit(work, part))
            if len(started) >= _AHEAD * count:
                yield started.popleft().result()
        while started:
            yield started.popleft().result()


def in_chunks(work: Callable[[Ints], Floats], rows: Ints, n_options: int = 1) -> Floats:
    """Join ``work`` of parts of ``rows``, each small enough to weigh so many options a row."""
    parts = np.array_split(rows, len(rows) * n_options // _OPTIONS_PER_CHUNK + 1)
    return np.concatenate(list(in_threads(work, parts)))


def _mark_pooled() -> None:
    _thread.pooled = True


class _Blas:
    """Keeps BLAS to one thread while any caller needs that. Its limit is the whole process's."""

    def __init__(self) -> None:
        self._lock, self._limit, self._n_users = threading.Lock(), ExitStack(), 0

    @contextmanager
    def alone(self) -> Iterator[None]:
        with self._lock:
            if self._n_users == 0:
                self._limit.enter_context(threadpool_limits(1, "blas"))
            self._n_users += 1
        try:
            yield
        finally:
            with self._lock:
                self._n_users -= 1
                if self._n_users == 0:
                    self._limit.close()


blas = _Blas()
