"""Runs of genes go to a pool of threads, or to an executor, and their results come back in order."""

import functools
import pickle
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from typing import TypeVar

from derive.fitting.experiment import Run
from derive.runtime.threads import in_order, in_threads

Result = TypeVar("Result")
_AHEAD = 256  # runs that an executor holds at once, unless `threads` says how many it works on
_UNPACKING = threading.Lock()


@contextmanager
def results_of(
    job: Callable[[Run], Result], runs: Iterable[Run], threads: int | None, executor: Executor | None
) -> Iterator[Iterator[Result]]:
    """The executor is left running; what still waits in it when the block is left is cancelled."""
    if executor is None:
        with in_threads(job, runs, threads) as results:
            yield results
        return
    # As bytes, so that no scheduler on the way unpacks the job, which would compile its models.
    packed, submitted = pickle.dumps(job), set[Future[Result]]()

    def submit(run: Run) -> Future[Result]:
        future: Future[Result] = executor.submit(_run_packed, packed, pickle.dumps(run))  # type: ignore[arg-type]
        submitted.add(future)
        future.add_done_callback(submitted.discard)
        return future

    try:
        yield in_order(map(submit, runs), 2 * threads if threads else _AHEAD)
    finally:
        for future in submitted.copy():
            future.cancel()


def _run_packed(job: bytes, run: bytes) -> object:
    with _UNPACKING:
        unpacked = _unpacked(job)
    return unpacked(pickle.loads(run))


@functools.lru_cache(maxsize=2)
def _unpacked(job: bytes) -> Callable[[Run], object]:
    return pickle.loads(job)
