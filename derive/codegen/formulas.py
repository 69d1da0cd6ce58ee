"""A module's private NumPy functions that give a list of values."""

from collections.abc import Iterable, Sequence

import sympy as sp

from derive.codegen.graph import BasicBlock, node, variable
from derive.codegen.lowering import Lowering
from derive.codegen.rendering import LocalNames
from derive.codegen.routines import FUNCTION, function
from derive.language.names import python_name


def list_function(name: str, purpose: str, arguments: Sequence[sp.Symbol], values: Iterable[sp.Basic]) -> str:
    """The source of one."""
    names = LocalNames(FUNCTION)
    variables = {symbol: variable(names.new(python_name(symbol.name))) for symbol in arguments}
    block = BasicBlock([node("return", node("list", *map(Lowering(variables, compiled=False), values)))])
    return function(name, purpose, block, [each.label for each in variables.values()])


class Formulas:
    """Collects their sources."""

    def __init__(self) -> None:
        self.sources: list[str] = []

    def listed(self, name: str, arguments: Sequence[sp.Symbol], values: Iterable[sp.Basic]) -> str:
        """Add the function, and return its name."""
        self.sources.append(list_function(name, "", arguments, values))
        return name
