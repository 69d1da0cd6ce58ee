"""Numba's passes, less those that the kernels do not need, and with two that save its later ones work."""

import os
from types import CodeType, ModuleType
from typing import Any

from numba import types
from numba.core import ir
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.ir_utils import get_definition, guard

from .libraries import InnerLibrary, KernelLibrary
from .substitutes import SUBSTITUTES

_COPY = os.urandom(8).hex()  # each copy of this file must register its passes under names of their own
_VIEWS = {"build_tuple", "cast", "exhaust_iter", "getiter", "iternext", "pair_first"}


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


def _only_borrows(state: Any) -> bool:
    """Whether every array in the function is an argument or a view of one, and none outlives the call."""

    def is_counted(kind: Any) -> bool:
        return state.targetctx.data_model_manager[kind].contains_nrt_meminfo()

    def is_view(value: Any) -> bool:
        if not isinstance(value, ir.Expr) or value.op in _VIEWS:
            return True
        if value.op == "call":
            return isinstance(state.typemap[value.func.name], types.NamedTupleClass)
        if value.op == "getattr":
            return isinstance(state.typemap[value.value.name], types.BaseNamedTuple)
        return value.op in ("getitem", "static_getitem") and sum(x.name in counted for x in value.list_vars()) == 1

    counted = {name for name, kind in state.typemap.items() if is_counted(kind)}
    if is_counted(state.return_type) or any(isinstance(state.typemap[name], types.List) for name in counted):
        return False
    for block in state.func_ir.blocks.values():
        for statement in block.body:
            if isinstance(statement, ir.Assign):
                if statement.target.name in counted and not is_view(statement.value):
                    return False
            elif isinstance(statement, ir.SetItem | ir.StaticSetItem):
                if sum(variable.name in counted for variable in statement.list_vars()) > 1:
                    return False
            elif not isinstance(statement, ir.Jump | ir.Branch | ir.Return | ir.Del | ir.SetAttr | ir.StaticRaise):
                return False
    return True


@register_pass(mutates_CFG=False, analysis_only=False)
class _Prepare(FunctionPass):
    """For lowering. A function that only borrows arrays counts no references: it is quicker to compile and to call."""

    _name = f"prepare_{_COPY}"

    def __init__(self) -> None:
        FunctionPass.__init__(self)

    def run_pass(self, state: Any) -> bool:
        changes: dict[str, Any] = {"enable_nrt": False} if _only_borrows(state) else {}
        if state.pipeline.library_class is InnerLibrary:
            changes["get_executable"] = lambda *_: object().__sizeof__  # Numba knows a function by some built-in method
        state.targetctx = state.targetctx.subtarget(**changes)
        state.library = state.pipeline.library_class(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        return False


class KernelCompiler(CompilerBase):
    library_class: type = KernelLibrary

    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        skipped = {"nopython_rewrites"}  # it fuses expressions of whole arrays
        if not any(isinstance(constant, CodeType) for constant in self.state.func_id.code.co_consts):
            skipped.add("inline_closure_likes")
        before = {"nopython_type_inference": _Substitute, "ir_legalization": _Prepare}
        passes, manager.passes = manager.passes, []
        for step, description in passes:
            if step.name() in before:
                manager.add_pass(before[step.name()])
            if step.name() not in skipped:
                manager.add_pass(step, description)
        manager.finalize()
        return [manager]


class InnerCompiler(KernelCompiler):
    library_class = InnerLibrary
