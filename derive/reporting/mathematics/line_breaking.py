"""Displayed equations, broken into lines that fit the page."""

from derive.language.syntax import Node, unparse
from derive.reporting.document import Equation
from derive.reporting.mathematics.notation import OPERATORS, Notation, in_brackets, is_loose, open_operators, width_of
from derive.reporting.mathematics.trees import ONE

LINE_WIDTH = 72  # in characters as they are seen
Piece = tuple[str, str, int]  # of a line: its sign, its LaTeX and its width


def displayed(notation: Notation, node: Node, condition: Node | None = None) -> Equation:
    text = unparse(node)
    if node.kind == "chain" and set(node.operators) == {"=="}:
        text = " = ".join(map(unparse, node.children))
    lines = _lines(notation.suited_to(node), node, LINE_WIDTH - (6 + width_of(condition) if condition else 0))
    shown = Equation(text, tuple(lines))
    if condition:
        return shown.followed_by(f"   for {unparse(condition)}", rf", \qquad {notation.latex(condition)}")
    return shown


def _lines(notation: Notation, node: Node, room: int) -> list[tuple[str, str]]:
    if node.kind in ("and", "or", "implies", "iff") and width_of(node) > room:
        word = OPERATORS[node.kind]
        lines = []
        for position, child in enumerate(node.children):
            fenced = is_loose(child, node)
            (left, right), *rest = [("", notation.operand(child, node))] if fenced else _lines(notation, child, room)
            lines += [(f"{word} {left}" if position else left, right), *rest]
        return lines
    if node.kind in ("sum", "product") and width_of(node) > room:
        node = Node("chain", children=(node,))
    if node.kind != "chain":
        return [("", notation.latex(node))]
    first, *others = node.children
    # A long left side is broken like the right one.
    long = width_of(first) > LINE_WIDTH // 3
    steps = [("", first)] if long else []
    steps += zip(node.operators, others, strict=True)
    lines, used = [("" if long else notation.latex(first), "")], 0 if long else width_of(first)
    for relation, side in steps:
        space = room - (0 if long else width_of(first))
        for sign, latex, width in _pieces(notation, OPERATORS.get(relation, relation), side, space):
            if lines[-1][1] and used + width > room:
                lines.append(("", r"\quad {}" if sign in "+-" else ""))
                used = 0 if long else width_of(first)
            lines[-1] = (lines[-1][0], f"{lines[-1][1]} {sign} {latex}".strip())
            used += width + 2
    return lines


def _pieces(notation: Notation, sign: str, side: Node, room: int) -> list[Piece]:
    """Between which a line may be broken: the terms, and within one that is too wide, those of its longest sum."""
    if side.kind != "sum":
        return _opened(notation, sign, side, room) or [(sign, notation.latex(side), width_of(side))]
    terms = zip((sign, *side.operators), notation.operands(side), side.children, strict=True)
    return [
        x for own, latex, term in terms for x in _opened(notation, own, term, room) or [(own, latex, width_of(term))]
    ]


def _opened(notation: Notation, sign: str, term: Node, room: int) -> list[Piece]:
    if term.kind != "product" or width_of(term) <= room:
        return []
    head, *tail = term.children
    minus, head = ("-", head.children[0]) if head.kind == "minus" else ("", head)
    factors = list(zip(("*", *term.operators), (head, *tail), strict=True))
    sums = [entry for entry in factors if entry[0] == "*" and entry[1].kind == "sum"]
    longest = max(sums, key=lambda entry: width_of(entry[1]), default=None)
    if longest is None or width_of(longest[1]) < room // 2 or any(open_operators(x) for _, x in factors):
        return []
    factors.remove(longest)
    operators, others = zip(*([("*", ONE)] * (factors[0][0] == "/") + factors), strict=True)
    rest = Node("product", children=others, operators=operators[1:])
    front = minus + notation.product(rest)
    (_, first, width), *pieces = _pieces(notation, "", longest[1], room)
    front = in_brackets(front) if front[0] == "-" and sign in ("+", "-") else front
    pieces.insert(0, (sign, rf"{front} \Biggl[ {first}", width_of(rest) + width))
    last_sign, last, width = pieces.pop()
    return [*pieces, (last_sign, rf"{last} \Biggr]", width)]
