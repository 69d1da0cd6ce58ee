"""The last step: basic blocks as lines of Python."""

import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence

from derive.codegen.graph import STATEMENTS, BasicBlock, CodeNode, hoist, walk
from derive.codegen.rendering import LocalNames

_WIDTH = 88
_COMPARISON, _UNARY, _ATOM = 0, 5, 6
_PRECEDENCE = {"|": 1, "&": 2, "+": 3, "-": 3, "*": 4, "/": 4}


def _indented(*lines: str) -> str:
    return textwrap.indent("\n".join(lines), "    ")


def listing(items: Sequence[str], brackets: str = "()") -> str:
    """A tuple or a list, with a line for each item if it is long."""
    text = ", ".join(items) + ("," if len(items) == 1 and brackets == "()" else "")
    if len(text) > _WIDTH:
        text = "\n" + _indented(*(f"{item}," for item in items)) + "\n"
    return brackets[0] + text + brackets[1]


def called(function: str, arguments: Sequence[str]) -> str:
    """A call, with a line for each argument if it is long."""
    return f"{function}({listing(arguments, '[]')[1:-1]})"


class _BlockPrinter:
    """Prints one block. A value gets a variable if it has a name, is used twice, or would make a line too long."""

    def __init__(self, variables: LocalNames, names: Mapping[CodeNode, str], known: Mapping[CodeNode, str]) -> None:
        self._variables, self._names, self._lines = variables, names, list[str]()
        self.known = dict(known)  # the values that have variables
        self._texts: dict[CodeNode, str] = {}  # the others

    def print(self, steps: Sequence[CodeNode]) -> str:
        uses = Counter(operand for value in walk(steps, self.known) for operand in value.operands)
        for step in steps:
            for value in walk([step], self.known):
                self._texts[value] = self._fitted(value)
                is_shared = uses[value] > 1 and value.operands and value.kind not in STATEMENTS
                if value in self._names or is_shared:
                    self._store(value)
            if step.kind in STATEMENTS:
                self._lines.append(self._texts[step])
        return "\n".join(self._lines)

    def _store(self, value: CodeNode) -> None:
        name = self._names.get(value) or self._variables.numbered("part")
        self._lines.append(f"{name} = {self._texts[value]}")
        self.known[value] = name

    def _fitted(self, value: CodeNode) -> str:
        inline = [
            operand for operand in dict.fromkeys(value.operands) if operand.operands and operand not in self.known
        ]
        inline.sort(key=lambda operand: len(self._texts[operand]))
        while value.kind in ("binary", "call") and inline and len(self._spelled(value)) > _WIDTH:
            self._store(inline.pop())
        return self._spelled(value)

    def _operand(self, value: CodeNode, least: int = _COMPARISON) -> str:
        """In brackets if its precedence is below `least`."""
        if value in self.known:
            return self.known[value]
        precedence = {"binary": _PRECEDENCE.get(value.label, _COMPARISON), "negative": _UNARY}.get(value.kind, _ATOM)
        return f"({self._texts[value]})" if precedence < least else self._texts[value]

    def _spelled(self, value: CodeNode) -> str:
        match value.kind, [self._operand(operand) for operand in value.operands]:
            case "binary", _:
                (left, right), own = value.operands, _PRECEDENCE.get(value.label, _COMPARISON)
                return f"{self._operand(left, max(own, _COMPARISON + 1))} {value.label} {self._operand(right, own + 1)}"
            case "negative", _:
                return f"-{self._operand(value.operands[0], _ATOM)}"
            case "item", _:
                return f"{self._operand(value.operands[0], _ATOM)}[{value.label}]"
            case "call", arguments:
                return f"{value.label}({', '.join(arguments)})"
            case "tuple" | "list", items:
                return listing(items, "()" if value.kind == "tuple" else "[]")
            case "assign", [target, assigned]:
                return f"{target} = {assigned}"
            case "do", [effect]:
                return effect
            case "return", [result]:
                return f"return {result}"
            case "if", [condition, *body]:
                return f"if {condition}:\n{_indented(*body)}"
        return value.label


def print_blocks(variables: LocalNames, head: BasicBlock, *bodies: BasicBlock) -> dict[BasicBlock, str]:
    """The text of each block of one function. The `bodies` stand in loops that follow the `head`."""
    hoisted = [value for body in bodies for value in hoist(head, body)]
    steps = {head: head.live_steps(hoisted), **{body: body.live_steps() for body in bodies}}
    live = list(walk([step for block in steps for step in steps[block]]))
    variables.taken.update(value.label for value in live if value.kind == "variable")
    given = {value: name for block in (*bodies, head) for value, name in block.names.items()}
    wanted = {value: given[value] for value in live if value in given}
    sharing = Counter(wanted.values())
    names = {value: variables.numbered(x) if sharing[x] > 1 else variables.new(x) for value, x in wanted.items()}
    first = _BlockPrinter(variables, names, {})
    texts = {head: first.print(steps[head])}
    return texts | {body: _BlockPrinter(variables, names, first.known).print(steps[body]) for body in bodies}
