"""The decorators that compile the kernels and the functions within them."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numba
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from .caching import cache_for
from .pipeline import InnerCompiler, KernelCompiler

OPTIONS = {"error_model": "numpy", "fastmath": {"contract"}}


@contextmanager
def compiler_lock() -> Iterator[None]:
    """Also lifts NUMBA_DISABLE_JIT, which may be set for other code: the kernels cannot run as Python.

    And it pauses the garbage collector, which would pass over the compiler's many small objects again and again.
    """
    with global_compiler_lock:
        disabled, numba.config.DISABLE_JIT = numba.config.DISABLE_JIT, False
        collects = gc.isenabled()
        gc.disable()
        try:
            yield
        finally:
            numba.config.DISABLE_JIT = disabled
            if collects:
                gc.enable()


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    with compiler_lock():
        compiled = numba.njit(no_cfunc_wrapper=True, **OPTIONS | options)(function)
    compiled.compile = compiler_lock()(compiled.compile)
    return compiled


def unliteral(number_type: Any) -> Any:
    if isinstance(number_type, types.BaseAnonymousTuple):
        return types.Tuple([unliteral(part) for part in number_type])
    return types.unliteral(number_type)


def inner(function: Callable[..., Any], *, inline: bool = False) -> Any:
    """For a function that only compiled code calls. Its callers' caches hold it."""
    compiled = _dispatcher(function, pipeline_class=InnerCompiler, no_cpython_wrapper=True, forceinline=inline)
    # Numba would compile it again for each constant that it is called with.
    template = compiled.get_call_template
    compiled.get_call_template = lambda arguments, keywords: template(tuple(map(unliteral, arguments)), keywords)
    return compiled


def inlined(function: Callable[..., Any]) -> Any:
    return inner(function, inline=True)


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """Compiled on the first call, kept on disk, and run without the interpreter lock."""
    compiled = _dispatcher(function, pipeline_class=KernelCompiler, nogil=True, **options)
    compiled._cache = cache_for(function)
    return compiled
