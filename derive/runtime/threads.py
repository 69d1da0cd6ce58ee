"""Sharing work among threads, and stopping it at Ctrl-C.

The threads are Python's, and end with their job. Numba's threading layer is never started: it would fix the start
method of `multiprocessing`, and OpenMP kills a forked child that uses it again.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from typing import TypeVar

import numba

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """What `numba.get_num_threads()` would say, without starting the threading layer."""
    try:
        numba.threading_layer()
    except ValueError:  # not started, so `set_num_threads` was never called
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


@contextmanager
def _pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """When the block is left, waiting jobs are dropped, and running kernels stop at their next `check_interrupt`."""
    left = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=lambda: setattr(threading.current_thread(), "pool_was_left", left))
    try:
        yield pool
    finally:
        left.set()
        pool.shutdown(cancel_futures=True)


@contextmanager
def in_threads(
    job: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Iterator[Result]]:
    """The job's results, in order. A stream of items is read only a few ahead, so that memory stays bounded."""
    threads = threads or thread_count()
    if isinstance(items, Sequence) and min(threads, len(items)) <= 1:
        yield map(job, items)
        return
    with _pool(threads) as pool:
        futures = (pool.submit(job, item) for item in items)
        yield in_order(futures, len(items) if isinstance(items, Sequence) else 2 * threads)


def in_order(futures: Iterator[Future[Result]], ahead: int) -> Iterator[Result]:
    waiting = deque(islice(futures, ahead))
    while waiting:
        waiting.extend(islice(futures, 1))
        yield waiting.popleft().result()


def in_parts(total: int, step: int, job: Callable[[slice], Result]) -> list[Result]:
    """The job's results for slices of `step` items. The slices do not depend on the number of threads."""
    if 0 < total <= step:
        return [job(slice(0, total))]
    parts = [slice(start, min(start + step, total)) for start in range(0, total, step)]
    with in_threads(job, parts, None if len(parts) >= 4 else 1) as results:
        return list(results)


def raise_if_interrupted() -> None:
    """In the main thread, merely to run Python code lets the interpreter raise KeyboardInterrupt."""
    left = getattr(threading.current_thread(), "pool_was_left", None)
    if left is not None and left.is_set():
        raise CancelledError
