"""A module's private NumPy functions that give a list of values."""

from collections.abc import Iterable, Sequence

import sympy as sp

from derive.codegen.graph import BasicBlock, node, variable
from derive.codegen.lowering import Lowering
from derive.codegen.rendering import LocalNames
from derive.codegen.routines import FUNCTION, function
from derive.language.names import python_name


class Formulas:
    """Collects their sources."""

    def __init__(self) -> None:
        self.sources: list[str] = []

    def listed(self, name: str, arguments: Sequence[sp.Symbol], values: Iterable[sp.Basic]) -> str:
        """Add the function, and return its name."""
        names = LocalNames(FUNCTION)
        variables = {symbol: variable(names.new(python_name(symbol.name))) for symbol in arguments}
        lower = Lowering(variables, compiled=False)
        block = BasicBlock([node("return", node("list", *map(lower, values)))])
        self.sources.append(function(name, "", block, [each.label for each in variables.values()]))
        return name
