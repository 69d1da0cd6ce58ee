"""Inner functions that are compiled and cached on their own, and called by address.

That suits one that many kernels share, and one that most calls never reach.
"""

import ctypes
import inspect
import typing
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.codegen import ll
from numba.extending import intrinsic

from .compiling import inner, kernel, unliteral

_PLAIN = {None: types.void, bool: types.boolean, int: types.int64, float: types.float64}


def _declared(annotation: Any, known: dict[Any, Any]) -> Any:
    """Numba's type for an annotation, or None."""
    if typing.get_origin(annotation) is not tuple:
        return known.get(annotation)
    parts = [_declared(part, known) for part in typing.get_args(annotation)]
    return None if None in parts else types.Tuple(parts)


def _taken_apart(kind: Any) -> Any:
    """A pickled tuple type may name another module's class, for Numba shares its union of members by name."""
    if isinstance(kind, types.BaseTuple):
        return tuple(map(_taken_apart, kind.types)), getattr(kind, "instance_class", None)
    return kind


def _put_together(parts: Any) -> Any:
    if isinstance(parts, tuple):
        return types.BaseTuple.from_types([_put_together(part) for part in parts[0]], parts[1])
    return parts


def _address(context: Any, builder: Any, symbol: str, request: Any) -> Any:
    """At the first call, the Python function behind the symbol is given the request, and answers with it."""
    name = builder.module.get_unique_name("address")
    slot = cgutils.add_global_variable(builder.module, cgutils.intp_t, name)
    slot.linkage, slot.initializer = "internal", cgutils.intp_t(0)
    with builder.if_then(cgutils.is_null(builder, builder.load(slot)), likely=False):
        python = context.get_python_api(builder)
        lock = python.gil_ensure()
        wanted = python.unserialize(python.serialize_object(request))
        found = python.call_function_objargs(python.get_c_object(symbol), [wanted])
        python.decref(wanted)
        with builder.if_then(cgutils.is_null(builder, found)):
            python.gil_release(lock)
            context.call_conv.return_exc(builder)
        builder.store(builder.ptrtoint(python.long_as_voidptr(found), cgutils.intp_t), slot)
        python.decref(found)
        python.gil_release(lock)
    return builder.load(slot)


def emit_call(context: Any, builder: Any, address: Any, signature: Any, arguments: Any) -> Any:
    """Of a compiled function, whose exceptions are passed on."""
    convention, result_type = context.call_conv, signature.return_type
    function = builder.inttoptr(address, convention.get_function_type(result_type, signature.args).as_pointer())
    unpacked = cgutils.unpack_tuple(builder, arguments)
    status, result = convention.call_function(builder, function, result_type, signature.args, unpacked)
    with builder.if_then(status.is_error, likely=False):
        convention.return_status_propagate(builder, status)
    return result


def separate(function: Callable[..., Any]) -> Any:
    """It is compiled only when a running kernel reaches it, if its annotations give the type of its result.

    They do for None, bool, int, float, a class or type variable that is also an argument's, and tuples of these.
    """
    name, compiled = function.__qualname__, kernel(function, no_cpython_wrapper=True)
    symbol, annotated = function.__qualname__, inspect.signature(function)
    if symbol == name:  # `cache_for` found no module, and so no name that is the function's alone
        return inner(function)

    def compile_for(arguments: tuple[Any, ...], result: Any) -> Any:
        compiled.compile(arguments if result is None else result(*arguments))
        return compiled.overloads[arguments]

    def address(request: tuple[Any, Any]) -> int:
        found = compile_for(tuple(map(_put_together, request[0])), _put_together(request[1]))
        return found.library.get_pointer_to_function(found.fndesc.llvm_func_name)

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(address))  # machine code keeps its address for good
    ll.add_symbol(symbol, id(address))

    def typed(_typing: Any, *given: Any) -> Any:
        arguments = tuple(map(unliteral, given))
        pairs = zip(annotated.parameters.values(), arguments, strict=True)
        known = {own.annotation: kind for own, kind in pairs if own.annotation not in (Any, np.ndarray)}
        result = _declared(annotated.return_annotation, known | _PLAIN)
        signature = compile_for(arguments, None).signature if result is None else result(*arguments)

        def emit(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            found = _address(context, builder, symbol, (tuple(map(_taken_apart, arguments)), _taken_apart(result)))
            return emit_call(context, builder, found, signature, values[0])

        return signature.return_type(types.StarArgTuple.from_types(arguments)), emit

    call = intrinsic(typed)
    call.py_func = function  # as on a dispatcher
    return call
