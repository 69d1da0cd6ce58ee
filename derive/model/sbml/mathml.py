"""SBML's formulas to our syntax trees, and back."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING

from derive.errors import InputError, Unsupported
from derive.extras import require
from derive.language.syntax import MAX_DEPTH, Node, call, name, parse_formula, unparse

if TYPE_CHECKING:
    import libsbml
    from libsbml import ASTNode
else:
    libsbml = require("libsbml", "sbml")

TIME = ""  # no id is empty
ZERO, ONE = Node("number", "0"), Node("number", "1")
_TRUE = Node("chain", children=(ZERO, ZERO), operators=("==",))
_FUNCTIONS = {
    getattr(libsbml, f"AST_FUNCTION_{'LN' if function == 'log' else function.upper()}"): function
    for function in ("exp", "log", "abs", "floor", "factorial", "min", "max", "sin", "cos", "sinh", "cosh", "tanh")
}
FUNCTION_NAMES = frozenset({*_FUNCTIONS.values(), "pi"})
_RELATIONS = {
    getattr(libsbml, f"AST_RELATIONAL_{word}"): sign
    for word, sign in {"EQ": "==", "NEQ": "!=", "LT": "<", "LEQ": "<=", "GT": ">", "GEQ": ">="}.items()
}
_CONNECTIVES = {getattr(libsbml, f"AST_LOGICAL_{word.upper()}"): word for word in ("and", "or", "not", "implies")}
_CONDITIONS = ("chain", *_CONNECTIVES.values())
_SIGNS = {libsbml.AST_PLUS: "+", libsbml.AST_MINUS: "-", libsbml.AST_TIMES: "*", libsbml.AST_DIVIDE: "/"}
_TYPES = {text: kind for table in (_FUNCTIONS, _RELATIONS, _CONNECTIVES, _SIGNS) for kind, text in table.items()}


def number(value: float) -> Node:
    """The shortest decimal that gives this float, which is what its author typed."""
    if not math.isfinite(value):
        raise InputError(f"the number {value} cannot stand in a model")
    return parse_formula(f"{value:.15g}" if float(f"{value:.15g}") == value else repr(value))


def operation(sign: str, *operands: Node) -> Node:
    """With the terms of a first operand of the same kind beside the others, for SBML nests long sums."""
    kind, (first, *others) = "sum" if sign in "+-" else "product", operands
    children, signs = (first.children, first.operators) if first.kind == kind else ((first,), ())
    return Node(kind, children=(*children, *others), operators=(*signs, *[sign] * len(others))) if others else first


def as_number(node: Node) -> Node:
    """In SBML a condition counts as 1 or 0."""
    return call("if", node, ONE, ZERO) if node.kind in _CONDITIONS else node


def _as_condition(node: Node) -> Node:
    return node if node.kind in _CONDITIONS else Node("chain", children=(node, ZERO), operators=("!=",))


def tree(formula: "ASTNode", meaning: Callable[..., Node], depth: int = 0) -> Node:
    """`meaning` gives what an id stands for, with its arguments if it is a function's."""
    if depth > 5 * MAX_DEPTH:
        raise InputError("a formula is nested too deeply")
    kind = formula.getType()
    parts = [tree(formula.getChild(at), meaning, depth + 1) for at in range(formula.getNumChildren())]
    if kind in (libsbml.AST_NAME, libsbml.AST_FUNCTION, libsbml.AST_NAME_TIME):
        return meaning(TIME if kind == libsbml.AST_NAME_TIME else formula.getName(), *parts)
    is_piecewise = kind == libsbml.AST_FUNCTION_PIECEWISE
    parts = [
        _as_condition(part) if kind in _CONNECTIVES or (is_piecewise and at % 2) else as_number(part)
        for at, part in enumerate(parts)
    ]
    if kind == libsbml.AST_RATIONAL:
        return operation("/", number(formula.getNumerator()), number(formula.getDenominator()))
    if formula.isNumber() or kind == libsbml.AST_NAME_AVOGADRO:
        return number(formula.getValue())
    if kind == libsbml.AST_MINUS and len(parts) == 1:
        return Node("minus", children=tuple(parts))
    if kind in _SIGNS:
        return operation(_SIGNS[kind], *parts or [ZERO if kind == libsbml.AST_PLUS else ONE])
    if kind in _FUNCTIONS:
        return call(_FUNCTIONS[kind], *parts)
    if kind in _RELATIONS:
        return Node("chain", children=tuple(parts), operators=(_RELATIONS[kind],) * (len(parts) - 1))
    if kind in _CONNECTIVES and parts:
        return (
            Node(_CONNECTIVES[kind], children=tuple(parts))
            if parts[1:] or kind == libsbml.AST_LOGICAL_NOT
            else parts[0]
        )
    return _other(formula, parts)


def _other(formula: "ASTNode", parts: list[Node]) -> Node:
    match formula.getType(), parts:
        case libsbml.AST_POWER | libsbml.AST_FUNCTION_POWER, [_, _]:
            return Node("^", children=tuple(parts))
        case libsbml.AST_FUNCTION_ROOT, [degree, radicand]:
            return Node("^", children=(radicand, operation("/", ONE, degree)))
        case libsbml.AST_FUNCTION_LOG, [base, argument]:
            return operation("/", call("log", argument), call("log", base))
        case libsbml.AST_FUNCTION_CEILING, [argument]:
            return Node("minus", children=(call("floor", Node("minus", children=(argument,))),))
        case libsbml.AST_FUNCTION_PIECEWISE, [*pieces, otherwise] if len(parts) % 2:
            for value, test in reversed(list(zip(pieces[::2], pieces[1::2], strict=True))):
                otherwise = call("if", test, value, otherwise)
            return otherwise
        case libsbml.AST_FUNCTION_PIECEWISE, _:
            raise InputError("a piecewise formula with no 'otherwise' cannot be represented")
        case libsbml.AST_CONSTANT_PI, _:
            return name("pi")
        case libsbml.AST_CONSTANT_E, _:
            return call("exp", ONE)
        case libsbml.AST_CONSTANT_TRUE | libsbml.AST_CONSTANT_FALSE, _:
            return _TRUE if formula.getType() == libsbml.AST_CONSTANT_TRUE else Node("not", children=(_TRUE,))
    raise InputError(f"the function in '{libsbml.formulaToL3String(formula)[:80]}' cannot be represented")


def _applied(kind: int, *operands: "ASTNode") -> "ASTNode":
    formula = libsbml.ASTNode(kind)
    for operand in operands:
        formula.addChild(operand)
    return formula


def sbml_formula(node: Node, ids: frozenset[str], time: str | None) -> "ASTNode":
    if node.kind == "number":
        return libsbml.parseL3Formula(node.text)
    if node.kind == "name" and node.text in (*ids, time):
        formula = libsbml.ASTNode(libsbml.AST_NAME_TIME if node.text == time else libsbml.AST_NAME)
        formula.setName("time" if node.text == time else node.text)
        return formula
    if node.kind == "chain" and len(node.children) > 2:
        steps = zip(pairwise(node.children), node.operators, strict=True)
        node = Node("and", children=tuple(Node("chain", children=pair, operators=(sign,)) for pair, sign in steps))
    parts = [sbml_formula(child, ids, time) for child in node.children]
    match node.kind, node.text:
        case "sum" | "product" | "chain", _:
            formula = parts[0]
            for sign, operand in zip(node.operators, parts[1:], strict=True):
                formula = _applied(_TYPES[sign], formula, operand)
            return formula
        case "minus" | "^", _:
            return _applied(libsbml.AST_MINUS if node.kind == "minus" else libsbml.AST_POWER, *parts)
        case "name", "pi":
            return _applied(libsbml.AST_CONSTANT_PI)
        case "call", "if":
            return _applied(libsbml.AST_FUNCTION_PIECEWISE, parts[1], parts[0], parts[2])
        case "call", "sqrt":
            return _applied(libsbml.AST_FUNCTION_ROOT, libsbml.parseL3Formula("2"), *parts)
    if (node.text or node.kind) not in _TYPES:
        raise Unsupported(f"SBML cannot express {unparse(node)[:80]}")
    return _applied(_TYPES[node.text or node.kind], *parts)
