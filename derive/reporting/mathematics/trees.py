"""Derived formulas as syntax trees, with terms and factors in the order in which a person would write them."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from derive.language.syntax import Node, negated, parse_formula, walk
from derive.model.writing import formula_as_text

ONE = Node("number", "1")
_UNKNOWNS = frozenset({"P", "G", "diff"})
_COMBINATORIAL = frozenset({"rf", "factorial", "Gamma", "sqrt"})
_SPECIAL = ("hyp", "bessel", "cosh")
Rank = tuple[int, int, str]


def equal(*sides: Node) -> Node:
    return Node("chain", children=sides, operators=("==",) * (len(sides) - 1)) if sides[1:] else sides[0]


def product(*factors: Node) -> Node:
    return Node("product", children=factors, operators=("*",) * (len(factors) - 1)) if factors[1:] else factors[0]


def times(first: Node, last: Node) -> Node:
    """With `last` after any fraction in `first`."""
    if first.kind != "product":
        return last if first == ONE else product(first, last)
    return replace(first, children=(*first.children, last), operators=(*first.operators, "*"))


def total(*terms: Node) -> Node:
    return Node("sum", children=terms, operators=("+",) * (len(terms) - 1)) if terms[1:] else terms[0]


def tree(expression: sp.Basic, variables: Sequence[str] = ()) -> Node:
    """`variables` are counts and the like, which come first in a sum: m + 1, but 1 + h."""
    merged = {x: _with_one_root(x) for x in expression.atoms(sp.Mul) if len(_radicals(x)) > 1}
    return _arranged(parse_formula(formula_as_text(_replaced(expression, merged))), variables)


def _replaced(expression: sp.Basic, forms: dict[sp.Expr, sp.Expr]) -> sp.Basic:
    """Also within the forms."""
    while forms and (other := expression.xreplace(forms)) != expression:
        expression = other
    return expression


def _radicals(factors: sp.Expr) -> list[sp.Expr]:
    """The square roots that can stand under one sign: those of positive numbers, and one more."""
    roots = [x for x in factors.args if x.is_Pow and abs(x.exp) == sp.S.Half]
    return [x for x in roots if x.base.is_positive] + [x for x in roots if not x.base.is_positive and x.exp > 0][:1]


def _with_one_root(factors: sp.Expr) -> sp.Expr:
    """SymPy splits the root of a product."""
    roots = _radicals(factors)
    radicand = sp.Mul(*(x.base ** (2 * x.exp) for x in roots))
    return sp.Mul(*(x for x in factors.args if x not in roots), sp.Function("sqrt")(radicand))


def _arranged(node: Node, variables: Sequence[str]) -> Node:
    node = replace(node, children=tuple(_arranged(child, variables) for child in node.children))
    if node.kind == "sum":
        return _sum(node, variables)
    return _product(node, variables) if node.kind == "product" else node


def _unsigned(node: Node) -> tuple[bool, Node]:
    if node.kind == "minus":
        return True, node.children[0]
    if node.kind == "product" and node.children[0].kind == "minus":
        return True, replace(node, children=(node.children[0].children[0], *node.children[1:]))
    return False, node


def _sum(node: Node, variables: Sequence[str]) -> Node:
    terms = _signed_terms(node)
    counting = any(term.kind == "name" and term.text in variables for _, term in terms)

    def place(entry: tuple[bool, Node]) -> tuple[int, bool, float]:
        negative, term = entry
        parts = walk(term)
        derivatives = [int(part.children[2].text) if len(part.children) > 2 else 1 for part in parts if _is_diff(part)]
        if any(part.kind == "call" and part.text in _UNKNOWNS for part in parts):
            return -max(derivatives, default=0), negative, 0
        if term.kind == "number":
            return 0, negative, 10**6 if counting else 0
        if term.kind == "name" and term.text in variables:
            return 0, negative, variables.index(term.text) - len(variables)
        return 0, negative, len(parts) + 0.5 * term.text[-2:].isdigit()  # D_9 before D_10

    return _joined(sorted(terms, key=place))


def in_order(terms: Sequence[Node]) -> Node:
    """Their sum, with no term moved."""
    return _joined([signed for term in terms for signed in _signed_terms(term)])


def _signed_terms(node: Node) -> list[tuple[bool, Node]]:
    signs, terms = (("+", *node.operators), node.children) if node.kind == "sum" else (("+",), (node,))
    return [
        (negative != (sign == "-"), term) for sign, (negative, term) in zip(signs, map(_unsigned, terms), strict=True)
    ]


def _joined(terms: list[tuple[bool, Node]]) -> Node:
    (negative, first), *others = terms
    children = (negated(first) if negative else first, *(term for _, term in others))
    return Node("sum", children=children, operators=tuple("-" if minus else "+" for minus, _ in others))


def _is_diff(node: Node) -> bool:
    return node.kind == "call" and node.text == "diff"


def _rank(factor: Node, variables: Sequence[str]) -> Rank:
    """Factors of one first rank share a fraction."""
    base, exponent = factor.children if factor.kind == "^" else (factor, ONE)
    if base.kind == "call" and base.text in _COMBINATORIAL:
        return 1, 0, ""
    if exponent.kind != "number":
        return 2, not any(part.text in variables for part in walk(exponent)), ""
    if base.kind == "sum" and any(part.kind == "call" and part.text.startswith(_SPECIAL) for part in walk(base)):
        return 4, 2, ""
    if base.kind == "call":
        return (
            (4 if base.text in _UNKNOWNS or base.text in ("if", "sum", "integral", "subs") else 3),
            base.text != "exp",
            "",
        )
    return 0, {"number": 0, "name": 1 + (base.text in variables)}.get(base.kind, 3), base.text.lower()


def _product(node: Node, variables: Sequence[str]) -> Node:
    negative, node = _unsigned(node)
    factors: list[tuple[str, Node]] = []
    for sign, child in zip(("*", *node.operators), node.children, strict=True):
        if child.kind == "sum" and _unsigned(child.children[0])[0] and "+" not in child.operators:
            negative, child = not negative, total(_unsigned(child.children[0])[1], *child.children[1:])
        inner = child.kind == "product" and "/" not in child.operators
        factors += [(sign, factor) for factor in (child.children if inner else (child,)) if factor != ONE]
    ranked = [(_rank(factor, variables), sign, factor) for sign, factor in factors]
    # A group that has no numerator joins the group before it, or else the one after it.
    groups = sorted({rank[0] for rank, sign, _ in ranked if sign == "*"}) or [0]

    def place(entry: tuple[Rank, str, Node]) -> tuple[int, bool, Rank]:
        rank, sign, _ = entry
        return max((group for group in groups if group <= rank[0]), default=min(groups[0], 3)), sign == "/", rank

    steps: list[tuple[str, Node]] = []
    for sign, run in itertools.groupby(sorted(ranked, key=place), key=lambda entry: entry[1]):
        parts = [factor for _, _, factor in run]
        steps += [(sign, part) for part in (parts if sign == "*" else [product(*parts)])]
    signs, children = zip(*([("*", ONE), *steps] if steps[0][0] == "/" else steps), strict=True)
    arranged = Node("product", children=children, operators=signs[1:]) if len(children) > 1 else children[0]
    return negated(arranged) if negative else arranged
