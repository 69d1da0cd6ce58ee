"""How the kernels are compiled, and how a shared kernel calls a model's own code.

A model's code is passed by address. So everything else is compiled once, for all models.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba import types
from numba.core.ccallback import CFunc
from numba.core.cgutils import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from .caching import cache_for

_OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


@contextmanager
def _compiler() -> Iterator[None]:
    """The kernels cannot run as Python, so they are compiled even where NUMBA_DISABLE_JIT is set for other code."""
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    with _compiler():
        compiled = numba.njit(no_cfunc_wrapper=True, **_OPTIONS | options)(function)
    compiled.compile = _compiler()(compiled.compile)
    return compiled


def _unliteral(kind: Any) -> Any:
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.Tuple([_unliteral(part) for part in kind])
    return types.unliteral(kind)


def inner(function: Callable[..., Any], *, inline: bool = False) -> Any:
    """For a function that only compiled code calls. Its callers' caches hold it."""
    compiled = _dispatcher(function, no_cpython_wrapper=True, forceinline=inline)
    # Numba would compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda arguments, keywords: template(tuple(map(_unliteral, arguments)), keywords)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    return inner(function, inline=True)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled on the first call, kept on disk, and run without the interpreter lock."""
    compiled = _dispatcher(function, nogil=True, **options)
    compiled._cache = cache_for(function)
    return compiled


class Routine:
    """A model's function of (rates, level, work), written once and compiled for each kind of number on demand."""

    def __init__(self, function: Callable[..., None]) -> None:
        self._function, self._cache = function, cache_for(function)  # now, while the file is the one that was imported
        self._compiled: dict[Any, Any] = {}

    def address(self, number: Any) -> int:
        with _compiler():
            if number not in self._compiled:
                arguments = (types.CPointer(number), types.int64, types.CPointer(number))
                compiled = CFunc(self._function, (arguments, types.void), locals={}, options=dict(_OPTIONS))
                compiled._cache = self._cache
                compiled.compile()
                self._compiled[number] = compiled
            return self._compiled[number].address


def emit_call(builder: Any, address: Any, rates: Any, level: Any, work: Any) -> None:
    prototype = ir.FunctionType(ir.VoidType(), [rates.type, level.type, work.type])
    builder.call(builder.inttoptr(address, prototype.as_pointer()), [rates, level, work])


@intrinsic
def run_routine(_typing: Any, address: Any, rates: Any, level: Any, work: Any) -> Any:
    """Call a `Routine` on two contiguous arrays."""

    def emit(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        first = context.make_array(rates)(context, builder, values[1]).data
        second = context.make_array(work)(context, builder, values[3]).data
        emit_call(builder, values[0], first, values[2], second)

    return types.void(types.int64, rates, types.int64, work), emit
