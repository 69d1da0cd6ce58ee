"""The frame of a model's private functions."""

from collections.abc import Iterable

import sympy as sp

from derive.codegen.domain import CAPTURE
from derive.codegen.graph import BasicBlock, CodeNode, element, node
from derive.codegen.printing import print_blocks
from derive.codegen.rendering import LocalNames, render
from derive.language.names import python_name
from derive.model.records import Model

FUNCTION = "function.py.jinja"


def inputs(model: Model, block: BasicBlock) -> dict[sp.Basic, CodeNode]:
    """The parameters and the capture, which the block fetches from the array `rates` if it needs them."""
    symbols = enumerate((*model.parameters, CAPTURE))
    return {symbol: block.name(node("input", label=f"rates[{i}]"), python_name(symbol.name)) for i, symbol in symbols}


def function(name: str, purpose: str, block: BasicBlock, arguments: list[str] | None = None) -> str:
    """Without `arguments`, it has those of a compiled routine."""
    body = print_blocks(LocalNames(FUNCTION), block)[block]
    return render(FUNCTION, name=name, arguments=arguments, purpose=purpose, body=body)


def routine(name: str, purpose: str, block: BasicBlock, values: Iterable[CodeNode]) -> str:
    """A compiled routine that writes these values into its workspace."""
    for i, value in enumerate(values):
        block.assign(element("work", i), value)
    return function(name, purpose, block)
