"""Approximate claims, rewritten as exact statements: those in a limit, and those at the digits printed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from decimal import Decimal

import sympy as sp

from derive.errors import InputError
from derive.findings import Claim
from derive.language.meaning import Scope, value
from derive.language.quantities import Quantity
from derive.language.syntax import Node, parse_formula, unparse


def words(tree: Node) -> Iterator[str]:
    """The names of the values and functions in a formula."""
    if tree.kind in ("name", "call"):
        yield tree.text
    for child in tree.children:
        yield from words(child)


def pairs(chain: Node) -> list[Node]:
    """The single comparisons of a chain."""
    return [Node("chain", "", chain.children[k : k + 2], (sign,)) for k, sign in enumerate(chain.operators)]


def equalities(statement: Node) -> list[Node]:
    """The equalities that a statement joins with `and`; none if it says anything else."""
    if statement.kind == "chain":
        return pairs(statement) if set(statement.operators) == {"=="} else []
    parts = [equalities(part) for part in statement.children] if statement.kind == "and" else []
    return [pair for part in parts for pair in part] if all(parts) else []


def in_plain_language(statement: Node, claim: Claim, scope: Scope) -> Node:
    if claim.limit and claim.printed:
        raise InputError("a claim takes 'limit' or 'printed', not both")
    if claim.limit:
        return _each_equality(statement, "limit", lambda pair: _in_the_limit(pair, claim, scope))
    if claim.printed:
        if not any(printed_side(pair) is not None for pair in equalities(statement)):
            raise InputError("with 'printed', write equalities that have a plain number on one side")
        return _each_equality(statement, "printed", _to_the_digits)
    return statement


def _each_equality(statement: Node, key: str, rewrite: Callable[[Node], Node]) -> Node:
    parts = [rewrite(pair) for pair in equalities(statement)]
    if not parts:
        raise InputError(f"with '{key}', the statement is an equality, or several joined by 'and'")
    return parts[0] if len(parts) == 1 else Node("and", children=tuple(parts))


def _in_the_limit(pair: Node, claim: Claim, scope: Scope) -> Node:
    assert claim.limit
    name, target = claim.limit
    variable = value(parse_formula(name), scope)
    sides = [value(side, scope) for side in pair.children]
    left, right = (f"({unparse(side)})" for side in pair.children)
    way = f"{name}, {target.text}"
    if claim.order is not None:
        small = f"1/{name}" if target.reading in (sp.oo, -sp.oo) else f"{name} - ({target.text})"
        return parse_formula(f"-inf < limit(({left} - {right})/({small})^({claim.order}), {way}) < inf")
    moving = [side.has(variable, Quantity) for side in sides]
    # Two sides that both vanish would agree whatever they were, so it is their ratio that must tend to 1.
    if all(moving):
        return parse_formula(f"limit({left}/{right}, {way}) == 1")
    left, right = (
        f"limit({side}, {way})" if moves else side for side, moves in zip((left, right), moving, strict=True)
    )
    return parse_formula(f"{left} == {right}" if any(moving) else f"limit({left}, {way}) == {right}")


def _literal(node: Node) -> Node:
    return node.children[0] if node.kind == "minus" else node


def printed_side(pair: Node) -> int | None:
    return next((side for side in (1, 0) if _literal(pair.children[side]).kind == "number"), None)


def last_place(printed: Node) -> int:
    """The power of ten of the last digit."""
    return int(Decimal(_literal(printed).text).as_tuple().exponent)


def _to_the_digits(pair: Node) -> Node:
    side = printed_side(pair)
    if side is None:
        return pair
    printed, half = pair.children[side], Node("number", f"5e{last_place(pair.children[side]) - 1}")
    low, high = (Node("sum", "", (printed, half), (sign,)) for sign in "-+")
    return replace(pair, children=(low, pair.children[1 - side], high), operators=("<=", "<="))
