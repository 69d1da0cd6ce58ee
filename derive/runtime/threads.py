"""Sharing work among threads, and stopping it at Ctrl-C.

The threads are Python's, and end with their job. Numba's threading layer is never started: it would fix the start
method of `multiprocessing`, and OpenMP kills a forked child that uses it again.
"""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import numba
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def thread_count() -> int:
    """What `numba.get_num_threads()` would say, without starting the threading layer."""
    try:
        numba.threading_layer()
    except ValueError:  # not started, so `set_num_threads` was never called
        return numba.config.NUMBA_NUM_THREADS
    return numba.get_num_threads()


@contextmanager
def worker_pool(threads: int) -> Iterator[ThreadPoolExecutor]:
    """When the block is left, waiting jobs are dropped, and running kernels stop at their next `check_interrupt`."""
    left = threading.Event()
    pool = ThreadPoolExecutor(threads, initializer=lambda: setattr(threading.current_thread(), "pool_was_left", left))
    try:
        yield pool
    finally:
        left.set()
        pool.shutdown(cancel_futures=True)


def in_parts(total: int, step: int, job: Callable[[slice], Any]) -> list[Any]:
    """The job's results for slices of `step` items. The slices do not depend on the number of threads."""
    if 0 < total <= step:
        return [job(slice(0, total))]
    pieces = [slice(start, min(start + step, total)) for start in range(0, total, step)]
    threads = thread_count() if len(pieces) >= 4 else 1
    if threads == 1:
        return [job(piece) for piece in pieces]
    with worker_pool(threads) as pool:
        return list(pool.map(job, pieces))


def _raise_if_interrupted() -> None:
    """In the main thread, merely to run Python code lets the interpreter raise KeyboardInterrupt."""
    left = getattr(threading.current_thread(), "pool_was_left", None)
    if left is not None and left.is_set():
        raise CancelledError


@intrinsic
def check_interrupt(_typing: Any, condition: Any) -> Any:
    """If the condition holds, let Ctrl-C end the kernel. That takes the interpreter lock, so it should hold only
    once in some milliseconds of work."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        with builder.if_then(values[0], likely=False):
            python = context.get_python_api(builder)
            lock = python.gil_ensure()
            function = python.unserialize(python.serialize_object(_raise_if_interrupted))
            result = python.call_function_objargs(function, ())
            python.decref(function)
            python.decref(result)
            python.gil_release(lock)
            with builder.if_then(cgutils.is_null(builder, result), likely=False):
                context.call_conv.return_exc(builder)

    return types.void(types.boolean), emit
