"""A word on standard error when a wait passes two seconds. Only a terminal or a notebook gets it."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import TextIO

PATIENCE = 2.0  # seconds
_TICK = 0.25
_COMPILING = "Compiling; later runs load the result from disk."
_PASS = "numba:run_pass"  # code that is loaded from disk runs no pass


class Wait:
    """What is being waited for. A thread of its own says so, for the work may be inside one long call."""

    def __init__(self, activity: str) -> None:
        self.activity, self.done, self.total = activity, 0, 0
        self._said: set[str] = set()
        self._width, self._compiled = 0, False
        self._counting_since = time.monotonic()

    def update(self, activity: str, total: int = 0) -> None:
        """With a total, `done` is shown too, on a line that is written over."""
        self.activity, self.done, self.total, self._counting_since = activity, 0, total, time.monotonic()

    def watch(self, stream: TextIO, over: threading.Event) -> None:
        started, listener = time.monotonic(), None
        with suppress(OSError, ValueError):  # the stream was closed
            while not over.wait(_TICK):
                listener = listener or self._listen()
                if time.monotonic() - started >= PATIENCE:
                    self._show(stream)
                self._compiled = False
            self._write(stream, "")
        if listener:
            sys.modules["numba.core.event"].unregister(_PASS, listener)

    def _listen(self) -> object:
        """For Numba's compiler, once the work has imported it."""
        events = sys.modules.get("numba.core.event")
        if events is None or not hasattr(events, "trigger_event"):  # it may be half imported
            return None

        def note(*_: object) -> None:
            self._compiled = True

        listener = type("Listener", (events.Listener,), {"on_start": note, "on_end": note})()
        events.register(_PASS, listener)
        return listener

    def _show(self, stream: TextIO) -> None:
        sentence = _COMPILING if self._compiled else "" if self.total or self._said else f"{self.activity}..."
        if sentence and sentence not in self._said:
            self._said.add(sentence)
            self._write(stream, "")
            print(sentence, file=stream, flush=True)
        if self.total:
            seconds = time.monotonic() - self._counting_since
            self._write(stream, f"{self.activity}: {self.done:,} of {self.total:,} genes, {seconds:.0f} s")

    def _write(self, stream: TextIO, line: str) -> None:
        if line or self._width:
            print(f"\r{line:<{self._width}}", end="" if line else "\r", file=stream, flush=True)
            self._width = len(line)


_current: ContextVar[Wait | None] = ContextVar("wait", default=None)


def _is_watched(stream: TextIO | None) -> bool:
    with suppress(AttributeError, ValueError):
        return stream is not None and (stream.isatty() or type(stream).__module__.startswith("ipykernel"))
    return False


@contextmanager
def waiting(activity: str, *, silent: bool = False) -> Iterator[Wait]:
    """Within another such block, it takes over that one's line."""
    if outer := _current.get():
        outer.update(activity)
        try:
            yield outer
        finally:
            outer.update("Working")
        return
    wait, over = Wait(activity), threading.Event()
    watcher = threading.Thread(target=wait.watch, args=(sys.stderr, over), daemon=True)
    if not silent and _is_watched(sys.stderr):
        watcher.start()
    token = _current.set(wait)
    try:
        yield wait
    finally:
        _current.reset(token)
        over.set()
        if watcher.ident:
            watcher.join()
