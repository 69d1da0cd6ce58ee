"""A process that does the work, so that a time limit holds even inside one long call of a C library.

It is started without `multiprocessing`, whose own workers may have no children, and which runs a script's top level
again wherever it cannot fork.
"""

import functools
import gc
import io
import math
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

import sympy as sp
from sympy.core.relational import Relational

from derive.errors import DeriveError

# A fork starts at once, with SymPy loaded. Only on Linux is it safe beside the system's libraries.
FORKS = sys.platform == "linux"
TIME_LIMIT = 20.0
_MOST_SECONDS_OFF_THE_CLOCK = 300
_GRACE_SECONDS = 5
_UNEVALUATED = (Relational, sp.factorial, sp.gamma, sp.binomial, sp.rf, sp.uppergamma)
Task = Callable[..., Iterator[Any]]
# No thread may fork while another holds the far end of a new pipe, or imports what a message needs.
_FORKING = threading.Lock()


class Stopped(Exception):
    """The work did not finish. The message says why."""


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, _UNEVALUATED):
            return functools.partial(item.func, evaluate=False), item.args
        return NotImplemented


def _send(stream: IO[bytes], *message: object) -> None:
    buffer = io.BytesIO()
    _Pickler(buffer).dump(message)
    pickle.dump(buffer.getvalue(), stream)
    stream.flush()


class _Child:
    """What the working process knows of its parent and of its time."""

    results: IO[bytes] | None = None
    paused = 0.0  # the seconds spent off the clock
    end = math.inf  # of the present task, by the clock
    seconds = TIME_LIMIT  # that it was given


def clock() -> float:
    """The seconds that count towards a time limit."""
    return time.monotonic() - _Child.paused


def allowance(share: float) -> float:
    """That share of the present task's time limit, in seconds, as far as it leaves time to end the task."""
    return min(share * max(_Child.seconds, TIME_LIMIT), 0.8 * (_Child.end - clock()))


@contextmanager
def off_the_clock() -> Iterator[None]:
    """For compilation, which happens once on a machine, and on which no verdict should depend."""
    start = time.monotonic()
    _allow(_MOST_SECONDS_OFF_THE_CLOCK)
    try:
        yield
    finally:
        _Child.paused += time.monotonic() - start
        _allow(_Child.end - clock())


def _allow(seconds: float) -> None:
    if _Child.results is not None:
        _send(_Child.results, "time left", seconds)
        _end_after(max(seconds, 0) + _GRACE_SECONDS)


def _end_after(seconds: float) -> None:
    """In case the parent is killed, and cannot stop this process."""
    if hasattr(signal, "alarm"):
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(math.ceil(seconds))


def _serve(tasks: IO[bytes], results: IO[bytes], subject: object) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _Child.results = results
    gc.freeze()  # SymPy makes many objects and few cycles
    gc.set_threshold(100_000)
    _send(results, "ready", None)
    while tasks.peek(1):  # type: ignore[attr-defined]
        task, arguments, seconds = pickle.loads(pickle.load(tasks))
        _Child.end, _Child.seconds = clock() + seconds, seconds
        _end_after(seconds + _GRACE_SECONDS)
        try:
            for result in task(subject, *arguments):
                _send(results, "result", result)
            _send(results, "done", None)
        except DeriveError as error:
            # The message alone: once Dask is imported, an error is pickled with all that its traceback holds.
            _send(results, "refused", type(error)(str(error)))
        except Exception as error:
            _send(results, "failed", f"a fault in derive, not in the claim: {type(error).__name__}: {error}")
        _end_after(0)


def serve_on_standard_streams() -> None:
    results, sys.stdout = sys.stdout.buffer, sys.stderr
    (subject,) = pickle.loads(pickle.load(sys.stdin.buffer))
    _serve(sys.stdin.buffer, results, subject)


def _forked(subject: object) -> tuple[IO[bytes], IO[bytes], Callable[[], None]]:
    """The streams to and from a new worker, and the function that ends it."""
    (task_reader, task_writer), (result_reader, result_writer) = os.pipe(), os.pipe()
    with warnings.catch_warnings():
        # Python warns of any other thread, such as NumPy's. The worker takes none of their locks.
        warnings.simplefilter("ignore", DeprecationWarning)
        process = os.fork()
    if not process:
        try:
            os.close(task_writer)
            os.close(result_reader)
            _serve(os.fdopen(task_reader, "rb"), os.fdopen(result_writer, "wb"), subject)
        finally:
            os._exit(0)
    os.close(task_reader)
    os.close(result_writer)

    def end() -> None:
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)

    return os.fdopen(task_writer, "wb"), os.fdopen(result_reader, "rb"), end


def _spawned(subject: object) -> tuple[IO[bytes], IO[bytes], Callable[[], None]]:
    """As `_forked`, in a new interpreter."""
    command = [sys.executable, "-P", "-c", f"import {__name__} as worker; worker.serve_on_standard_streams()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)
    assert process.stdin and process.stdout
    _send(process.stdin, subject)

    def end() -> None:
        process.kill()
        process.wait()

    return process.stdin, process.stdout, end


def _listen(results: IO[bytes], messages: "queue.Queue[bytes | None]") -> None:
    """A pipe cannot be read with a time limit on every system, and a queue can."""
    with results, suppress(EOFError, pickle.UnpicklingError, OSError):
        while True:
            messages.put(pickle.load(results))
    messages.put(None)


class Worker:
    """It keeps what it has derived from task to task, and is started anew after it had to be stopped."""

    def __init__(self, subject: object) -> None:
        self._subject, self._is_abandoned = subject, False
        self._running: tuple[IO[bytes], queue.Queue[bytes | None], Callable[[], None]] | None = None

    def run(self, task: Task, *arguments: object, seconds: float) -> Iterator[Any]:
        """What task(subject, *arguments) yields. Raises its DeriveError, or Stopped."""
        kind = "result"
        try:
            _send(self._started(), task, arguments, seconds)
            deadline = time.monotonic() + seconds
            while kind in ("result", "time left"):
                kind, content = self._message(max(deadline - time.monotonic(), 0))
                if kind == "result":
                    yield content
                elif kind == "time left":
                    deadline = time.monotonic() + content
        except queue.Empty:
            raise Stopped(f"the time limit of {seconds:g} s was reached") from None
        except (EOFError, ConnectionError):
            raise Stopped("the computation ended early, perhaps for lack of memory") from None
        finally:
            if kind in ("result", "time left"):
                self.close()
        if kind != "done":
            raise content if kind == "refused" else Stopped(content)

    def _message(self, seconds: float | None) -> tuple[str, Any]:
        running = self._running
        message = running and running[1].get(timeout=seconds)
        if message is None:
            raise EOFError
        with _FORKING:
            return pickle.loads(message)

    def _started(self) -> IO[bytes]:
        with _FORKING:
            if self._is_abandoned:
                raise EOFError
            if self._running is not None:
                return self._running[0]
            tasks, results, end = (_forked if FORKS else _spawned)(self._subject)
            self._running = tasks, queue.Queue(), end
            threading.Thread(target=_listen, args=(results, self._running[1]), daemon=True).start()
        self._message(None)
        return tasks

    def close(self) -> None:
        with _FORKING:
            running, self._running = self._running, None
        if running is not None:
            tasks, _, end = running
            end()
            with suppress(OSError):
                tasks.close()

    def abandon(self) -> None:
        """Close it for good, from any thread."""
        self._is_abandoned = True
        self.close()
