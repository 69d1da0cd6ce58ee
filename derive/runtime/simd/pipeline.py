"""Numba's passes, less those that the kernels do not need, and with less work for the others."""

import operator
import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import BuiltinFunctionType, CodeType, ModuleType
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import get_definition, guard
from numba.core.typed_passes import NativeLowering, NopythonTypeInference

from .borrowing import BorrowingLower
from .libraries import InnerLibrary, KernelLibrary
from .substitutes import SUBSTITUTES

_COPY = os.urandom(8).hex()  # each copy of this file must register its passes under names of their own
_OPERATORS = frozenset(value for value in vars(operator).values() if isinstance(value, BuiltinFunctionType))
_RESOLVED: dict[tuple[Any, ...], Any] = {}


@contextmanager
def _remembering_operators() -> Iterator[None]:
    """Numba tries dozens of templates for each use of an operator, several times over. It holds its lock meanwhile."""
    resolve = types.Function.get_call_type

    def remembered(function: Any, context: Any, arguments: Any, keywords: Any) -> Any:
        if keywords or function.typing_key not in _OPERATORS:
            return resolve(function, context, arguments, keywords)
        key = (function, *arguments)
        if key not in _RESOLVED:
            _RESOLVED[key] = resolve(function, context, arguments, keywords)
        return _RESOLVED[key]

    is_outermost = "get_call_type" not in vars(types.Function)
    if is_outermost:
        types.Function.get_call_type = remembered
    try:
        yield
    finally:
        if is_outermost:
            del types.Function.get_call_type


def _global_value(function: Any, variable: Any) -> Any:
    """What a variable holds, if that is a global or a module's attribute."""
    found = guard(get_definition, function, variable)
    if isinstance(found, ir.Expr) and found.op == "getattr":
        module = _global_value(function, found.value)
        return getattr(module, found.attr, None) if isinstance(module, ModuleType) else None
    return found.value if isinstance(found, ir.Global) else None


@register_pass(mutates_CFG=False, analysis_only=False)
class _Substitute(FunctionPass):
    _name = f"substitute_{_COPY}"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for call in list(block.find_exprs("call")):
                called = _global_value(state.func_ir, call.func)
                substitute = callable(called) and SUBSTITUTES.get((called, len(call.args)))
                if substitute and not call.kws and not call.vararg:
                    call.func = block.scope.redefine("$substitute", call.loc)
                    value = ir.Global(called.__name__, substitute, call.loc)
                    block.prepend(ir.Assign(value, call.func, call.loc))
                    state.func_ir._definitions[call.func.name] = [value]
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(NativeLowering):
    _name = f"lower_{_COPY}"
    lowering_class = BorrowingLower

    def run_pass(self, state: Any) -> bool:
        if state.pipeline.library_class is InnerLibrary:
            # There is no machine code yet. Numba needs only some built-in method, to know the function by.
            state.targetctx = state.targetctx.subtarget(get_executable=lambda *_: object().__sizeof__)
        state.library = state.pipeline.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return super().run_pass(state)


class KernelCompiler(CompilerBase):
    library_class: type = KernelLibrary

    def compile_extra(self, function: Any) -> Any:
        with _remembering_operators():
            return super().compile_extra(function)

    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        skipped = {"nopython_rewrites"}  # it fuses expressions of whole arrays
        if not any(isinstance(constant, CodeType) for constant in self.state.func_id.code.co_consts):
            skipped.add("inline_closure_likes")
        passes, manager.passes = manager.passes, []
        for step, description in passes:
            if step is NopythonTypeInference:
                manager.add_pass(_Substitute)
            if step.name() not in skipped:
                manager.add_pass(_Lower if step is NativeLowering else step, description)
        manager.finalize()
        return [manager]


class InnerCompiler(KernelCompiler):
    library_class = InnerLibrary
