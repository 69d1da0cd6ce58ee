"""Text to syntax trees, and back. Users' text goes nowhere else."""

import operator
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import lark

from derive.errors import InputError

MAX_LENGTH = 20_000
MAX_DEPTH = 60
KEYWORDS = frozenset({"if", "and", "or", "not", "implies", "iff"})
COMPARISONS = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
# What a formula pasted from a paper carries in place of plain operators.
_TYPOGRAPHY = str.maketrans(
    {"−": "-", "×": "*", "·": "*", "≤": "<=", "≥": ">=", "≠": "!=", "→": "->", "∅": "0", "∞": "inf"}
)
Parsed = Sequence[Any]  # the tokens of a rule of the grammar, and what its inner rules gave


@dataclass(frozen=True)
class Node:
    """A formula.

    `kind` is "number", "name" or "call" (with `text`), "list", "minus", "^", "not", "and", "or", "implies" or "iff";
    or "sum", "product" or "chain", where `operators` stand between the children.
    """

    kind: str
    text: str = ""
    children: tuple["Node", ...] = ()
    operators: tuple[str, ...] = ()


@dataclass(frozen=True)
class ReactionTerm:
    """`name`, `count name`, or `batch(argument) name`."""

    name: str
    count: str = "1"
    batch: Node | None = None


@dataclass(frozen=True)
class ReactionLine:
    left: tuple[ReactionTerm, ...]
    right: tuple[ReactionTerm, ...]
    reversible: bool
    constants: tuple[Node, ...]
    guard: Node | None


def _operation(kind: str) -> Any:
    return lambda _self, children: Node(kind, children=tuple(children))


def _series(kind: str) -> Any:
    return lambda _self, items: Node(kind, children=tuple(items[::2]), operators=tuple(map(str, items[1::2])))


class _Builder(lark.Transformer):
    """Lark calls the method that has the name of each rule in grammar.lark."""

    iff, implies, or_, and_ = map(_operation, ("iff", "implies", "or", "and"))
    negation, power, list = map(_operation, ("not", "^", "list"))
    sum, product = map(_series, ("sum", "product"))

    def chain(self, items: Parsed) -> Node:
        signs = tuple("==" if sign == "=" else str(sign) for sign in items[1::2])
        return Node("chain", children=tuple(items[::2]), operators=signs)

    def factorial(self, items: Parsed) -> Node:
        return call("factorial", items[0])

    def number(self, items: Parsed) -> Node:
        return Node("number", str(items[0]))

    def name(self, items: Parsed) -> Node:
        return Node("name", str(items[0]))

    def call(self, items: Parsed) -> Node:
        return Node("call", str(items[0]), tuple(items[1:]))

    def choice(self, items: Parsed) -> Node:
        return Node("call", "if", tuple(items))

    def minus(self, items: Parsed) -> Node:
        return Node("minus", children=(items[1],))

    def plus(self, items: Parsed) -> Node:
        return items[1]

    def nothing(self, items: Parsed) -> None:
        if items[0] != "0":
            raise InputError(f"'{items[0]}' counts no species; write 0 for nothing")

    def single(self, items: Parsed) -> ReactionTerm:
        return ReactionTerm(str(items[0]))

    def batch(self, items: Parsed) -> ReactionTerm:
        return ReactionTerm(str(items[1]), str(items[0]))

    def random_batch(self, items: Parsed) -> ReactionTerm:
        return ReactionTerm(str(items[2]), batch=Node("call", str(items[0]), (items[1],)))

    def side(self, items: Parsed) -> tuple[ReactionTerm, ...]:
        return tuple(term for term in items if term)

    def guard(self, items: Parsed) -> tuple[Node]:
        return (items[0],)

    def reaction(self, items: Parsed) -> ReactionLine:
        left, arrow, right, *constants = items
        guard = constants.pop()[0] if isinstance(constants[-1], tuple) else None
        return ReactionLine(left, right, arrow == "<->", tuple(constants), guard)


@cache
def _parser() -> lark.Lark:
    grammar = Path(__file__).with_name("grammar.lark").read_text(encoding="utf-8")
    return lark.Lark(grammar, parser="lalr", start=["formula", "reaction"], transformer=_Builder())


def _complaint(text: str, error: lark.UnexpectedInput, start: str) -> str:
    token = getattr(error, "token", None)
    if start == "reaction" and ("@" not in text or "->" not in text):
        return f"write a reaction as 'reactants -> products @ rate', not '{shortened(text)}'"
    if token is not None and token.type == "$END":
        unclosed = text.count("(") > text.count(")")
        return f"'{shortened(text)}' " + ("has an unclosed '('" if unclosed else "ends too early")
    position = error.pos_in_stream or 0
    found = str(token) if token is not None else text[position]
    hint = ""
    if found in "\\{}$":
        hint = "; formulas are plain text; in a claim, LaTeX goes under the key `latex` or between $ signs"
    elif token is not None and token.type in ("NAME", "NUMBER", "LPAR") and "TIMES" in getattr(error, "expected", ()):
        hint = "; write * for a product"
    return f"unexpected '{found}' at character {position + 1} of '{shortened(text)}'{hint}"


def shortened(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 80 else line[:77] + "..."


def _parse(text: str, start: str) -> Any:
    if len(text) > MAX_LENGTH:
        raise InputError(f"a formula may have {MAX_LENGTH} characters; this one has {len(text)}")
    text = re.sub("⁻?[⁰¹²³⁴-⁹]+", lambda power: f"^({unicodedata.normalize('NFKC', power[0])})", text)
    text = text.translate(_TYPOGRAPHY)
    try:
        return _parser().parse(text, start=start)
    except lark.UnexpectedInput as error:
        raise InputError(_complaint(text, error, start)) from None


def _check_depth(*roots: Node | None) -> None:
    level = [root for root in roots if root]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in node.children]
        if not level:
            return
    raise InputError(f"a formula may be nested {MAX_DEPTH} deep; name its parts under [define]")


@lru_cache(maxsize=4096)
def parse_formula(text: str) -> Node:
    node = _parse(text, "formula")
    _check_depth(node)
    return node


def parse_reaction(text: str) -> ReactionLine:
    line = _parse(text, "reaction")
    _check_depth(*line.constants, line.guard, *(term.batch for term in line.left + line.right))
    return line


_BINDING = {
    kind: strength
    for strength, kind in enumerate(("iff", "implies", "or", "and", "not", "chain", "sum", "product", "minus", "^"))
}


def unparse(node: Node) -> str:
    """Text that parses back to the node."""

    def operand(child: Node) -> str:
        loose = _BINDING.get(child.kind, len(_BINDING)) <= _BINDING[node.kind]
        return f"({unparse(child)})" if loose else unparse(child)

    if node.kind in ("number", "name"):
        return node.text
    if node.kind in ("call", "list"):
        inside = ", ".join(map(unparse, node.children))
        return f"{node.text}({inside})" if node.kind == "call" else f"[{inside}]"
    first, *others = map(operand, node.children)
    if node.kind in ("minus", "not"):
        return ("-" if node.kind == "minus" else "not ") + first
    gap = "" if node.kind in ("product", "^") else " "
    operators = node.operators or (node.kind,) * len(others)
    return first + "".join(f"{gap}{sign}{gap}{other}" for sign, other in zip(operators, others, strict=True))


def name(text: str) -> Node:
    return Node("name", text)


def call(function: str, *arguments: Node) -> Node:
    return Node("call", function, arguments)


def negated(node: Node) -> Node:
    """Of a product, the first factor takes the sign."""
    if node.kind == "product":
        return Node("product", children=(negated(node.children[0]), *node.children[1:]), operators=node.operators)
    return Node("minus", children=(node,))


def walk(node: Node) -> list[Node]:
    return [node, *(part for child in node.children for part in walk(child))]


def free_names(node: Node) -> set[str]:
    """Those that no sum, product, integral, limit or substitution binds."""
    found = [free_names(child) for child in node.children]
    if node.kind == "call" and node.text in ("sum", "product", "integral", "limit", "subs") and len(found) > 2:
        return (found[0] - found[1]).union(*found[2:])
    return {node.text} if node.kind == "name" else set[str]().union(*found)
