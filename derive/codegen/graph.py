"""The expression graph, and the passes over it. `lowering` builds it from SymPy, and `printing` turns it into text.

Equal expressions are one node, so common subexpressions are found as the graph is built. Nothing is reordered or
simplified: the operations, and so the rounding errors, are those that were asked for.
"""

import functools
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from weakref import WeakValueDictionary

STATEMENTS = ("assign", "do", "if", "return")
# A loop may change what these leaves read. The other leaves, "constant" and "input", are fixed for the whole call.
_MUTABLE = ("variable", "element")


@dataclass(frozen=True, eq=False, repr=False)
class CodeNode:
    kind: str  # a leaf, a statement, "binary", "negative", "call", "item", "tuple" or "list"
    label: str  # a leaf's spelling, the operator, the function or the index
    operands: tuple["CodeNode", ...]

    def __add__(self, other: "CodeNode") -> "CodeNode":
        return binary(self, "+", other)

    def __mul__(self, other: "CodeNode") -> "CodeNode":
        return binary(self, "*", other)

    def __truediv__(self, other: "CodeNode") -> "CodeNode":
        return binary(self, "/", other)

    def item(self, index: int) -> "CodeNode":
        return node("item", self, label=str(index))


_NODES: WeakValueDictionary[tuple[str, str, tuple[CodeNode, ...]], CodeNode] = WeakValueDictionary()


def node(kind: str, *operands: CodeNode, label: str = "") -> CodeNode:
    return _NODES.setdefault((kind, label, operands), CodeNode(kind, label, operands))


def constant(value: float | str) -> CodeNode:
    """A number, or the name of a global."""
    return node("constant", label=str(value))


def variable(name: str) -> CodeNode:
    return node("variable", label=name)


def element(array: str, index: int | str) -> CodeNode:
    return node("element", label=f"{array}[{index}]")


def binary(left: CodeNode, operator: str, right: CodeNode) -> CodeNode:
    return node("binary", left, right, label=operator)


def call(function: str, *arguments: CodeNode) -> CodeNode:
    return node("call", *arguments, label=function)


def fold(operator: str, operands: Iterable[CodeNode]) -> CodeNode:
    """Combine from the left, by an operator or by a function of two arguments."""
    kind = "call" if operator[0].isalpha() else "binary"
    return functools.reduce(lambda left, right: node(kind, left, right, label=operator), operands)


ZERO, ONE = constant(0.0), constant(1.0)


def walk(roots: Sequence[CodeNode], known: Container[CodeNode] = ()) -> Iterator[CodeNode]:
    """Each node that the roots need, once and after its operands. A long sum is too deep for recursion."""
    seen, stack = set[CodeNode](), [(root, False) for root in reversed(roots)]
    while stack:
        current, is_ready = stack.pop()
        if is_ready:
            yield current
        elif current not in seen and current not in known:
            seen.add(current)
            stack += [(current, True), *((operand, False) for operand in reversed(current.operands))]


@dataclass(eq=False)
class BasicBlock:
    """Statements, and values that are to have variables, in the order in which they are computed.

    A value that reads a variable which the block also assigns must be named before that assignment.
    """

    steps: list[CodeNode] = field(default_factory=list)
    names: dict[CodeNode, str] = field(default_factory=dict)

    def name(self, value: CodeNode, name: str) -> CodeNode:
        """Compute the value here, if anything needs it. The printer numbers the values that share a name."""
        if value.kind not in ("constant", "variable") and value not in self.names:
            self.names[value] = name
            self.steps.append(value)
        return value

    def assign(self, target: CodeNode, value: CodeNode) -> None:
        self.steps.append(node("assign", target, value))

    def live_steps(self, outputs: Sequence[CodeNode] = ()) -> list[CodeNode]:
        """Dead-code removal: the steps without the values that no statement and no output needs."""
        live = set(walk([*(step for step in self.steps if step.kind in STATEMENTS), *outputs]))
        return [step for step in self.steps if step in live]


def hoist(head: BasicBlock, body: BasicBlock) -> list[CodeNode]:
    """Move to `head` the values of a loop's `body` that no iteration changes, and return them."""
    varying, hoisted = set[CodeNode](), []
    for value in walk(body.live_steps()):
        if value.kind in (*_MUTABLE, *STATEMENTS) or not varying.isdisjoint(value.operands):
            varying.add(value)
            hoisted += [head.name(operand, "fixed") for operand in value.operands if operand not in varying]
        elif value in body.names:
            hoisted.append(head.name(value, body.names[value]))
    return hoisted
