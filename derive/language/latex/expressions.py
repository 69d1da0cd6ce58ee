"""The grammar of one formula, from `iff` down to a factor."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace

from derive.language.latex.calculus import (
    at_values,
    derivative,
    dotted,
    evaluated_at,
    large_operator,
    slashed_derivative,
)
from derive.language.latex.cases import cases, rows_of
from derive.language.latex.cursor import Cursor
from derive.language.latex.laws import bare_generating_function, event, pass_over_start
from derive.language.latex.layout import Atom, Row, spelled, split
from derive.language.latex.names import named, powered, unknown
from derive.language.latex.tokens import QUAD
from derive.language.syntax import Node, call, negated, unparse, walk

RELATIONS = {"=": "==", "!=": "!=", "<": "<", "<=": "<=", ">": ">", ">=": ">="}
LIMITING = (r"\to", r"\approx", r"\simeq")
_CONNECTIVES = {
    "iff": (r"\iff", "iff"),
    "implies": (r"\implies", "implies"),
    "or": (r"\lor", "or"),
    "and": (r"\land", "and"),
}
ENDS_A_TERM = (*RELATIONS, *LIMITING, "+", "-", ",", ";", *(text for texts in _CONNECTIVES.values() for text in texts))
_QUOTIENTS = {"tan": ("sin", "cos"), "cot": ("cos", "sin"), "coth": ("cosh", "sinh")}
_OPERATOR_NAMES = {"ln": "log"} | {
    text: name
    for name in ("exp", "log", "sin", "cos", "sinh", "cosh", "tanh", "min", "max", *_QUOTIENTS)
    for text in (name, rf"\{name}")
}
_ONE, _TWO = Node("number", "1"), Node("number", "2")


def formula(cursor: Cursor, level: int = 0) -> Node:
    if level == len(_CONNECTIVES):
        return _negation(cursor)
    kind, texts = list(_CONNECTIVES.items())[level]
    parts = [formula(cursor, level + 1)]
    while cursor.sees(*texts):
        if parts[1:] and kind in ("iff", "implies"):
            raise cursor.source.ambiguous(f"(a {kind} b) {kind} c", "a chain of steps", cursor.position)
        cursor.take()
        parts.append(formula(cursor, level + 1))
    return Node(kind, children=tuple(parts)) if parts[1:] else parts[0]


def _negation(cursor: Cursor) -> Node:
    if cursor.sees(r"\neg", "not"):
        cursor.take()
        return Node("not", children=(cursor.onward(_negation),))
    signs = RELATIONS | dict.fromkeys(LIMITING if cursor.vocabulary.limiting else (), "==")
    chain = _series("chain", cursor, _sum, signs)
    if cursor.sees(*LIMITING):
        raise cursor.error('this is no equality; say in which sense it holds, with limit = { x = "inf" } or `printed`')
    return chain


def _sum(cursor: Cursor) -> Node:
    return _series("sum", cursor, term, {"+": "+", "-": "-"})


def _series(kind: str, cursor: Cursor, operand: Callable[[Cursor], Node], signs: Mapping[str, str]) -> Node:
    parts, operators = [operand(cursor)], []
    while cursor.sees(*signs):
        operators.append(signs[cursor.take().text])
        parts.append(operand(cursor))
    return Node(kind, children=tuple(parts), operators=tuple(operators)) if operators else parts[0]


def product(steps: list[tuple[str, Node]]) -> Node:
    """Of factors that each follow * or /. The factors of a fraction join those around it, as in plain text."""
    flat: list[tuple[str, Node]] = []
    for sign, node in steps:
        joins = sign == "*" and node.kind == "product" and (not flat or node.children[0].kind != "minus")
        flat += zip(("*", *node.operators), node.children, strict=True) if joins else [(sign, node)]
    signs, factors = zip(*flat, strict=True)
    return Node("product", children=factors, operators=signs[1:]) if signs[1:] else factors[0]


def term(cursor: Cursor) -> Node:
    """Factors up to the next + or -."""
    if cursor.sees("+", "-"):
        return cursor.onward(term) if cursor.take().text == "+" else negated(cursor.onward(term))
    begins = cursor.at
    steps = [("*", factor(cursor))]
    while cursor.next is not None and not cursor.sees(*ENDS_A_TERM):
        if cursor.next.text == "|":
            steps = [("*", evaluated_at(cursor, product(steps), is_first_term=begins == 0))]
        elif cursor.sees("*", "/"):
            sign = cursor.take().text
            negative = cursor.sees("-") and cursor.take()
            steps.append((sign, negated(factor(cursor)) if negative else factor(cursor)))
        else:
            steps.append(("*", _implicit_factor(cursor, steps)))
    return product(steps)


def _implicit_factor(cursor: Cursor, steps: list[tuple[str, Node]]) -> Node:
    before, atom, (sign, last) = cursor.row[cursor.at - 1], cursor.row[cursor.at], steps[-1]
    node = factor(cursor)
    left, right = unparse(last), unparse(node)
    if sign == "/":
        after, under = (
            product([*steps, ("*", node)]),
            product([*steps[:-1], ("/", product([("*", last), ("*", node)]))]),
        )
        raise cursor.source.ambiguous(unparse(under), unparse(after), atom.start, r"write \frac, or add parentheses")
    is_point = atom.text == "(" and not atom.sub and len(atom.parts[0]) == 1 and node.kind in ("name", "number")
    if is_point and any(part.kind == "call" and part.text in ("diff", "ddt") for part in walk(last)):
        advice = r"write a bar, as in \left. f \right|_{z=1}, or \cdot"
        raise cursor.source.ambiguous(f"{left} at {right}", f"{left}*{right}", atom.start, advice)
    if atom.gap >= QUAD and atom.text == "(" and node.kind == "number":
        raise cursor.source.ambiguous("the equation's number", f"a factor {right}", atom.start, r"write \tag or \cdot")
    if before.kind == "number" and before == before.bare:
        if atom.is_plain("e") and not atom.spaced and re.match(r"[-+]?\d", spelled(cursor.row[cursor.at :])):
            raise cursor.source.ambiguous("a power of ten", f"{left}*e", atom.start, r"write \times 10^{...} or \cdot")
        if atom.kind == "number":
            raise cursor.source.ambiguous(
                f"{left}{right}", f"{left}*{right}", atom.start, r"close the gap, or write \cdot"
            )
        if atom.text == r"\frac" and all(
            len(part) == 1 and part[0] == Atom("number", part[0].text) for part in atom.parts
        ):
            raise cursor.source.ambiguous(f"{left} + {right}", f"{left}*{right}", atom.start, r"write + or \cdot")
    return node


def factor(cursor: Cursor) -> Node:
    pass_over_start(cursor)
    node = (
        event(cursor)
        or slashed_derivative(cursor)
        or named(cursor)
        or derivative(cursor)
        or dotted(cursor)
        or bare_generating_function(cursor)
    )
    node = node or large_operator(cursor) or _construct(cursor)
    if cursor.next is not None and cursor.next.text == "!" and not cursor.next.sub:
        mark = cursor.take()
        if cursor.sees("!"):
            raise cursor.source.ambiguous("a double factorial", "a factorial of a factorial", mark.start)
        node = powered(cursor, call("factorial", node), mark.sup)
    return node


def _construct(cursor: Cursor) -> Node:
    atom = cursor.take()
    if atom.text in _OPERATOR_NAMES:
        return _applied(cursor, atom)
    if len(atom.text) == 3 and atom.text[1] == "F" and atom.text[::2].isdigit() and not (atom.sub or atom.sup):
        return _hypergeometric(cursor, atom)
    if atom.text == "e" and not atom.sub:
        return call("exp", cursor.read(atom.sup) if atom.sup else _ONE)
    if atom.text == r"\left.":
        return _up_to_bar(cursor)
    if atom.text in ("(", "[") and not atom.sup and split(atom.sub, "=")[1:]:
        return at_values(cursor, cursor.read(atom.parts[0]), atom)
    if atom.text == "[" and _takes_coefficient(cursor, atom):
        power = spelled(atom.parts[0])
        raise cursor.source.ambiguous(f"the coefficient of {power}", "a product", atom.start, "write P, or parentheses")
    if atom.kind == "fence" and atom.text == "(" and atom.sub:
        return powered(cursor, call("rf", cursor.read(atom.parts[0]), cursor.read(atom.sub)), atom.sup)
    node = None if atom.sub else _plain_construct(cursor, atom)
    if node is None:
        raise unknown(cursor, atom)
    return powered(cursor, node, atom.sup)


def _takes_coefficient(cursor: Cursor, fence: Atom) -> bool:
    """As [z^n] does from what follows it."""
    (inside,) = fence.parts
    if fence != fence.bare or cursor.next is None or cursor.sees(*ENDS_A_TERM, "*", "/"):
        return False
    reals = cursor.vocabulary.variables - cursor.vocabulary.integers
    letters = {form.pattern for form in cursor.vocabulary.forms if form.key in reals}
    return bool(inside) and all(x.sup and (replace(x, sup=()),) in letters for x in inside)


def _plain_construct(cursor: Cursor, atom: Atom) -> Node | None:
    match atom.kind, atom.text:
        case "number", text:
            if re.match(r"0\d", text) and not any(x.kind == "number" for x in cursor.row[: cursor.at - 1][-1:]):
                raise cursor.source.error(f"'{text}' is a label, or the rest of a number with a comma", atom.start)
            return Node("number", text)
        case "environment", "cases" | "dcases":
            return cases(cursor, atom)
        case "fence", "(" | "[" | r"\{":
            return cursor.read(atom.parts[0])
        case "fence", r"\lvert" | r"\lfloor":
            return call("abs" if atom.text == r"\lvert" else "floor", cursor.read(atom.parts[0]))
        case "fence", r"\lceil":
            return negated(call("floor", Node("minus", children=(cursor.read(atom.parts[0]),))))
        case "macro", r"\frac":
            quotient = product([("*", cursor.read(atom.parts[0])), ("/", cursor.read(atom.parts[1]))])
            if atom.sup:
                raise cursor.source.ambiguous("a power of the fraction", "of its numerator", atom.start)
            return quotient
        case "macro", r"\binom":
            return call("binomial", *map(cursor.read, atom.parts))
        case "macro", r"\sqrt":
            radicand, *degree = map(cursor.read, atom.parts)
            if degree in ([], [_TWO]):
                return call("sqrt", radicand)
            return Node("^", children=(radicand, product([("*", _ONE), ("/", degree[0])])))
    return None


def _up_to_bar(cursor: Cursor) -> Node:
    r"""After \left. stands all that a bar applies to."""
    end = next((at for at in range(cursor.at, len(cursor.row)) if cursor.row[at].text == "|"), None)
    if end is None:
        raise cursor.error(r"this \left. has no \right| with a value")
    node, cursor.at = cursor.read(cursor.row[cursor.at : end]), end
    return evaluated_at(cursor, node, is_first_term=True)


def _applied(cursor: Cursor, atom: Atom) -> Node:
    r"""A function such as \log, whose argument needs no brackets."""
    name, following = _OPERATOR_NAMES[atom.text], cursor.next
    if (atom.sub and name != "log") or (atom.sup and [each.kind for each in atom.sup] != ["number"]):
        raise cursor.source.error(f"'{atom.text}' may have a number as its power, and a logarithm a base", atom.start)
    if (
        following is not None
        and following.kind == "fence"
        and following.text in ("(", "[", r"\{")
        and not following.sub
    ):
        node = call(name, *map(cursor.read, split(cursor.take().parts[0], ",")))
        if following.sup or (cursor.next is not None and cursor.next.text == "!"):
            raise cursor.source.ambiguous(
                f"a power or factorial of {unparse(node)}", "of its argument", following.start
            )
    else:
        node = call(name, cursor.onward(factor))
        if cursor.next is not None and not cursor.sees(*ENDS_A_TERM, "*") and cursor.next.text not in _OPERATOR_NAMES:
            position, sign = cursor.position, cursor.take().text if cursor.sees("/") else "*"
            steps = [("*", node.children[0]), (sign, cursor.onward(term))]
            outside = product([("*", node), steps[1]])
            raise cursor.source.ambiguous(unparse(call(name, product(steps))), unparse(outside), position)
    if name in _QUOTIENTS:
        above, below = (call(part, *node.children) for part in _QUOTIENTS[name])
        node = product([("*", above), ("/", below)])
    if atom.sub:
        node = product([("*", node), ("/", call("log", cursor.read(atom.sub)))])
    return powered(cursor, node, atom.sup)


def _hypergeometric(cursor: Cursor, atom: Atom) -> Node:
    """Its parameters stand between semicolons or commas, or in two rows."""
    sizes = int(atom.text[0]), int(atom.text[2])
    fence = cursor.take()
    inside = fence.parts[0] if fence.kind == "fence" and fence.text in ("(", "[") and not fence.sub else ()
    inside = inside[1:] if inside and inside[0].is_plain(r"\left.") else inside
    is_stacked = inside and (inside[0].kind == "environment" or inside[0].text == r"\atop")
    if is_stacked and inside[1:] and inside[1].is_plain(";", "|", ","):
        groups = [*(inside[0].parts if inside[0].kind == "macro" else rows_of(inside[0])), inside[2:]]
    else:
        groups = split(inside, ";")
    items = [_items(group) for group in groups]
    flat = [item for group in items for item in group]
    p, q = sizes
    if tuple(map(len, items)) not in ((p, q, 1), (p + q, 1), (p, q + 1), (p + q + 1,)):
        raise cursor.source.error(
            f"{atom.text} takes {sizes[0]} and {sizes[1]} parameters, then its argument", atom.start
        )
    *parameters, argument = map(cursor.read, flat)
    if sizes in ((1, 1), (2, 1)):
        return powered(cursor, call(f"hyp{sizes[0]}f1", *parameters, argument), fence.sup)
    lists = (Node("list", children=tuple(side)) for side in (parameters[: sizes[0]], parameters[sizes[0] :]))
    return powered(cursor, call("hyper", *lists, argument), fence.sup)


def _items(group: Row) -> list[Row]:
    return [] if not group or (len(group) == 1 and group[0].is_plain("-")) else split(group, ",", "&")
