"""LLVM's work, done once for each kernel.

Numba optimises every function, makes machine code of it, and does both again inside each caller, at every level.
Here an inner function stays unoptimised text until a kernel gathers all that it calls.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary, ll


class InnerLibrary(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(ll.parse_assembly(str(module)))

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        """For a caller that Numba compiles in its own way."""
        module = self._final_module.clone()
        for name in [*_defined(module), *_gather(self, module)]:
            module.get_function(name).linkage = "linkonce_odr"
        return module


class KernelLibrary(JITCodeLibrary):
    def add_ir_module(self, module: Any) -> None:
        if module.name == "wrapper":  # long, and nearly all calls to the interpreter
            for function in module.functions:
                if function.blocks:
                    function.attributes.add("noinline")
                    function.attributes.add("optnone")
        self._final_module.link_in(ll.parse_assembly(str(module)))

    def finalize(self) -> None:
        for name in _gather(self, self._final_module):
            # An internal one would keep its symbol, and be found by later callers though its arguments have changed.
            self._final_module.get_function(name).linkage = "private"
        self._linking_libraries.clear()
        self._final_module.verify()
        super().finalize()

    def _optimize_final_module(self) -> None:
        """Without Numba's preliminary round, which serves to cancel reference counts."""
        built = self._codegen._module_pass_manager()
        manager, *builder = built if isinstance(built, tuple) else [built]  # Numba 0.61 has no builder
        manager.run(self._final_module, *builder)


def _defined(module: Any) -> list[str]:
    return [function.name for function in module.functions if not function.is_declaration]


def _gather(library: Any, module: Any) -> list[str]:
    """Link into the module all that the library calls, however indirectly. Returns the functions that this adds."""
    own, needed = set(_defined(module)), list(dict.fromkeys(library._linking_libraries))
    for other in needed:
        if isinstance(other, InnerLibrary):
            needed += [further for further in dict.fromkeys(other._linking_libraries) if further not in needed]
            module.link_in(other._final_module, preserve=True)
    for other in needed:  # of Numba's own, only what is called by now gets linked
        if not isinstance(other, InnerLibrary):
            module.link_in(other._get_module_for_linking(), preserve=True)
    return [name for name in _defined(module) if name not in own]
