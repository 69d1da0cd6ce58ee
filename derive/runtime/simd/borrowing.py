"""Lowering that counts references only where it must.

Numba counts one for each variable that holds an array, and for each array of a tuple. LLVM cancels most of that again,
but it takes both of them longer than the rest of a function.
"""

from collections import defaultdict
from typing import Any

from numba import types
from numba.core import ir
from numba.core.lowering import Lower

_PLAIN_OPERATIONS = {"build_tuple", "cast", "exhaust_iter", "getiter", "iternext", "pair_first"}


class BorrowingLower(Lower):
    """A variable borrows its arrays if it holds a part or a view of something that is sure to outlive it."""

    context: Any

    def pre_lower(self) -> None:
        super().pre_lower()
        _ = self.context.nrt  # it is made on first use, and would remember a moment without counting
        self._counted = {name for name, kind in self.fndesc.typemap.items() if self._is_counted(kind)}
        values: dict[str, list[Any]] = defaultdict(list)
        for block in self.blocks.values():
            for statement in block.find_insts(ir.Assign):
                if statement.target.name in self._counted:
                    values[statement.target.name].append(statement.value)
        self._borrowed = self._of_arguments(values)
        for block in self.blocks.values():
            self._borrowed |= self._short_lived(block.body, values)

    def lower_inst(self, statement: Any) -> None:
        if isinstance(statement, ir.Del) and (
            statement.value in self._borrowed or statement.value not in self._counted
        ):
            return
        counts = self.context.enable_nrt
        if isinstance(statement, ir.Assign) and statement.target.name in self._borrowed:
            self.context.enable_nrt = False
        super().lower_inst(statement)
        self.context.enable_nrt = counts

    def create_cpython_wrapper(self, release_gil: bool = False) -> None:
        """The interpreter holds the arguments, so they need a count only if one may be returned."""
        self.context = self.context.subtarget(enable_nrt=self._is_counted(self.fndesc.restype))
        super().create_cpython_wrapper(release_gil)

    def _is_counted(self, kind: Any) -> bool:
        return self.context.data_model_manager[kind].contains_nrt_meminfo()

    def _sources(self, value: Any) -> set[str] | None:
        """The variables whose arrays a value holds; None if it may hold new ones."""
        if isinstance(value, ir.Arg):
            return set()
        if isinstance(value, ir.Var):
            return {value.name} & self._counted
        if not isinstance(value, ir.Expr):
            return None
        sources = {variable.name for variable in value.list_vars()} & self._counted
        if any(isinstance(self.typeof(name), types.List) for name in sources):  # it may drop an item
            return None
        if value.op == "call":
            is_view = isinstance(self.typeof(value.func.name), types.NamedTupleClass)
        elif value.op == "getattr":
            is_view = isinstance(self.typeof(value.value.name), types.BaseNamedTuple)
        elif value.op in ("getitem", "static_getitem"):
            index = value.index if value.op == "getitem" else value.index_var
            is_view = index is None or index.name not in self._counted  # indexing by an array copies
        else:
            is_view = value.op in _PLAIN_OPERATIONS
        return sources if is_view else None

    def _of_arguments(self, values: dict[str, list[Any]]) -> set[str]:
        """The caller holds the arguments. But what is returned to it must be counted."""
        sources = {name: [self._sources(value) for value in assigned] for name, assigned in values.items()}
        returned = {statement.value.name for block in self.blocks.values() for statement in block.find_insts(ir.Return)}
        borrowed = values.keys() - returned
        while owners := {name for name in borrowed if any(x is None or x - borrowed for x in sources[name])}:
            borrowed -= owners
        return borrowed

    def _short_lived(self, body: list[Any], values: dict[str, list[Any]]) -> set[str]:
        """Those that are made and deleted within the block, while their owners stay as they are."""
        owners: dict[str, set[str]] = {}
        for position, statement in enumerate(body):
            name = statement.target.name if isinstance(statement, ir.Assign) else ""
            if name in self._borrowed or len(values.get(name, ())) != 1:
                continue
            if (sources := self._sources(statement.value)) is None:
                continue
            needed = {owner for source in sources - self._borrowed for owner in owners.get(source, {source})}
            for later in body[position + 1 :]:
                ended = later.value if isinstance(later, ir.Del) else isinstance(later, ir.Assign) and later.target.name
                if ended == name:
                    owners[name] = needed
                if ended == name or ended in needed:
                    break
        return set(owners)
