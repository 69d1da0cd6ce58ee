"""A word on standard error when a wait passes two seconds. Only a terminal or a notebook gets it."""

import math
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache
from typing import Protocol, TextIO

PATIENCE = 2.0  # seconds
_TICK = 0.25
_COMPILING = "Compiling; later runs load the result from disk."
_PASS = "numba:run_pass"  # code that is loaded from disk runs no pass
_OURS = ("derive.", "derived_")  # the modules of the runtime, and those of `load_module`
_PAUSE = 30.0  # seconds between two passes, after which the compiling is told anew


class _Event(Protocol):
    """The start or the end of a pass of Numba's compiler."""

    data: Mapping[str, object]
    is_start: bool


class Wait:
    """What is being waited for. A thread of its own says so, for the work may be inside one long call."""

    def __init__(self, activity: str) -> None:
        self.activity, self.done, self.total = activity, 0, 0
        self._stream, self._lock = sys.stderr, threading.Lock()
        self.process = os.getpid()
        self._said: set[str] = set()
        self._width, self._compiled = 0, False
        self._since = time.monotonic()

    def update(self, activity: str, total: int = 0) -> None:
        """With a total, `done` is shown too, on a line that is written over. The last such line is wiped at once."""
        with self._lock, suppress(OSError, ValueError):
            self.activity, self.done, self.total, self._since = activity, 0, total, time.monotonic()
            self._write("")

    def watch(self, over: threading.Event) -> None:
        started, listener = time.monotonic(), None
        with suppress(OSError, ValueError):  # the stream was closed
            while not over.wait(_TICK):
                listener = listener or _listen(self._note_compiling)
                if time.monotonic() - started >= PATIENCE:
                    with self._lock:
                        self._show()
                self._compiled = False
            self._write("")
        if listener:
            sys.modules["numba.core.event"].unregister(_PASS, listener)

    def _note_compiling(self, _: _Event) -> None:
        self._compiled = True

    def _show(self) -> None:
        seconds = time.monotonic() - self._since
        sentence = _COMPILING if self._compiled else "" if self.total or seconds < _TICK else f"{self.activity}..."
        if sentence and sentence not in self._said:
            self._said.add(sentence)
            self._write("")
            print(sentence, file=self._stream, flush=True)
        if self.total:
            self._write(f"{self.activity}: {self.done:,} of {self.total:,} genes, {seconds:.0f} s")

    def _write(self, line: str) -> None:
        if line or self._width:
            print(f"\r{line:<{self._width}}", end="" if line else "\r", file=self._stream, flush=True)
            self._width = len(line)


_current: ContextVar[Wait | None] = ContextVar("wait", default=None)
_open: set[Wait] = set()  # of every thread


def _listen(note: Callable[[_Event], None]) -> object:
    """For Numba's compiler, if something has imported it."""
    events = sys.modules.get("numba.core.event")
    if events is None or not hasattr(events, "trigger_event"):  # it may be half imported
        return None
    listener = type("Listener", (events.Listener,), dict.fromkeys(("on_start", "on_end"), staticmethod(note)))()
    events.register(_PASS, listener)
    return listener


@cache
def tell_of_compiling() -> None:
    """From now on. A module compiles in whichever call comes first, and its code knows nothing of `waiting`."""
    since = last = -math.inf

    def note(event: _Event) -> None:
        nonlocal since, last
        if _open or not str(event.data["module"]).startswith(_OURS):
            return
        now = time.monotonic()
        if event.is_start and now - last > _PAUSE:
            since = now
        last = now
        if now - since >= PATIENCE and _is_watched(sys.stderr):
            since = math.inf
            print(_COMPILING, file=sys.stderr, flush=True)

    _listen(note)


def _is_watched(stream: TextIO | None) -> bool:
    with suppress(AttributeError, ValueError):
        return stream is not None and (stream.isatty() or type(stream).__module__.startswith("ipykernel"))
    return False


@contextmanager
def waiting(activity: str, *, silent: bool = False) -> Iterator[Wait]:
    """A block or a decorator. Within another one, it takes over that one's line, unless genes are counted there."""
    outer = _current.get()
    if outer and (outer.total or outer.process != os.getpid()):  # a forked child may find the lock held
        yield Wait(activity)
        return
    if outer:
        before = outer.activity
        outer.update(activity)
        try:
            yield outer
        finally:
            outer.update(before)
        return
    wait, over = Wait(activity), threading.Event()
    watcher = threading.Thread(target=wait.watch, args=(over,), daemon=True)
    if not silent and _is_watched(sys.stderr):
        watcher.start()
    token = _current.set(wait)
    _open.add(wait)
    try:
        yield wait
    finally:
        _current.reset(token)
        _open.discard(wait)
        over.set()
        if watcher.ident:
            watcher.join()
