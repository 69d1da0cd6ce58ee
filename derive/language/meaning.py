"""Syntax trees to SymPy."""

from dataclasses import replace

import sympy as sp
from sympy.logic.boolalg import Boolean

from derive.errors import InputError, nearest
from derive.language import quantities as q
from derive.language.definitions import Definition
from derive.language.functions import (
    CONSTANTS,
    FUNCTIONS,
    OpaqueIntegral,
    OpaqueProduct,
    OpaqueSum,
    hypergeometric,
    number,
    power,
    tree_size,
)
from derive.language.quantity_calls import MAX_MOMENT, QUANTITIES, QuantityReader
from derive.language.scope import Scope
from derive.language.spellings import CONSTANT_SPELLINGS, in_usual_spelling
from derive.language.syntax import Node, parse_formula, shortened, unparse

MAX_SIZE = 200_000
MAX_DEFINITION_DEPTH = 30

BARE_QUANTITIES = {"mean": q.Mean, "variance": q.Variance, "fano": q.Fano, "zero_inflation": q.ZeroInflation}
_SPECIAL_FORMS = {
    "if": "if(condition, a, b)",
    "sum": "sum(e, k, from, to)",
    "product": "product(e, k, from, to)",
    "integral": "integral(e, x, from, to)",
    "diff": "diff(e, x) or diff(e, x, order)",
    "limit": "limit(e, x, to)",
    "subs": "subs(e, x, value)",
    "hyper": "hyper([..], [..], x)",
}
_RELATIONS = {"==": sp.Eq, "!=": sp.Ne, "<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge}
CONNECTIVES = {"and": sp.And, "or": sp.Or, "not": sp.Not, "implies": sp.Implies, "iff": sp.Equivalent}


def function_names() -> frozenset[str]:
    """Those that take a list of values, states or species."""
    return frozenset({*FUNCTIONS, *QUANTITIES, "subs"})


def language_words() -> frozenset[str]:
    """All the names that mean something without being declared."""
    return function_names() | {*_SPECIAL_FORMS, *BARE_QUANTITIES, *CONSTANTS, *CONSTANT_SPELLINGS, "e", "E"}


def read_value(text: str, scope: Scope) -> sp.Expr:
    return value(parse_formula(text), scope)


def read_condition(text: str, scope: Scope) -> Boolean:
    return condition(parse_formula(text), scope)


def value(node: Node, scope: Scope) -> sp.Expr:
    meant = meaning(node, scope)
    if not isinstance(meant, sp.Expr):
        raise InputError(f"'{shortened(unparse(node))}' is a condition where a number is needed; use if(c, a, b)")
    return meant


def condition(node: Node, scope: Scope) -> Boolean:
    meant = meaning(node, scope)
    if isinstance(meant, sp.Expr):
        raise InputError(f"'{shortened(unparse(node))}' is a number where a condition, such as a == b, is needed")
    return meant


def meaning(node: Node, scope: Scope) -> sp.Basic:
    if node.kind == "number":
        return number(node.text)
    if node.kind == "name":
        return _name(node.text, scope)
    if node.kind == "call":
        return _call(node, scope)
    if node.kind == "list":
        raise InputError("a list stands only in hyper([..], [..], x)")
    if node.kind in CONNECTIVES:
        return CONNECTIVES[node.kind](*(condition(child, scope) for child in node.children))
    if node.kind == "^" and _is_eulers_number(node.children[0], scope):
        return sp.exp(value(node.children[1], scope))
    first, *others = operands = [value(child, scope) for child in node.children]
    if node.kind == "minus":
        return -first
    if node.kind == "^":
        return power(first, others[0])
    steps = list(zip(node.operators, others, strict=True))
    if node.kind == "sum":
        return sp.Add(first, *(term if sign == "+" else -term for sign, term in steps))
    if node.kind == "product":
        if any(sign == "/" and factor == 0 for sign, factor in steps):
            raise InputError(f"'{shortened(unparse(node))}' divides by zero")
        return sp.Mul(first, *(factor if sign == "*" else 1 / factor for sign, factor in steps))
    try:
        pairs = zip(operands, steps, strict=False)
        return sp.And(*(_comparison(left, sign, right, scope) for left, (sign, right) in pairs))
    except TypeError:
        raise InputError(f"'{shortened(unparse(node))}' compares values that are not real") from None


def _is_eulers_number(node: Node, scope: Scope) -> bool:
    declared = (scope.bound, scope.definitions, scope.names, scope.states, scope.species)
    return node.kind == "name" and node.text in ("e", "E") and not any(node.text in names for names in declared)


def _comparison(left: sp.Expr, sign: str, right: sp.Expr, scope: Scope) -> Boolean:
    meant = _RELATIONS[sign](left, right, evaluate=scope.decide)
    if meant in (sp.true, sp.false):
        may_vanish = {x: sp.Dummy(nonnegative=True) for x in (left - right).free_symbols if x.is_positive}
        if may_vanish and _RELATIONS[sign](left.xreplace(may_vanish), right.xreplace(may_vanish)) != meant:
            scope.taken_positive.update(may_vanish)
    return meant


def _name(name: str, scope: Scope) -> sp.Basic:
    if name in scope.bound:
        return scope.bound[name]
    if name in scope.definitions:
        return _expand(scope.definitions[name], (), scope)
    if name in scope.names:
        return _timed(scope.names[name], scope)
    if name in scope.states:
        raise InputError(f"'{name}' is a state, not a number; its probability is P({name})")
    if name in scope.species:
        raise InputError(f"'{name}' is a species, and has no value here")
    if name in BARE_QUANTITIES:
        _need_quantities(name, scope)
        return _timed(BARE_QUANTITIES[name](q.WHOLE), scope)
    if name in CONSTANTS:
        return CONSTANTS[name]
    if name in CONSTANT_SPELLINGS:
        return CONSTANTS[CONSTANT_SPELLINGS[name]]
    if name in FUNCTIONS or name in QUANTITIES or name in _SPECIAL_FORMS:
        raise InputError(f"'{name}' is a function; give its arguments in parentheses")
    known = [*scope.bound, *scope.definitions, *scope.names, *(BARE_QUANTITIES if scope.quantities else ())]
    hint = nearest(name, {*known, *scope.states})
    if name == "e":
        hint = "; write exp(1) for Euler's number"
    elif scope.quantities and not scope.decide and name == "t":
        hint = '; write time = "t" to take the quantities at that time, or reals = ["t"] for any other variable'
    elif scope.quantities and not scope.decide and len(name) == 1:
        hint = f'; declare a free variable with integers = ["{name}"] or reals = ["{name}"]'
    raise InputError(f"unknown name '{name}'{hint}")


def _need_quantities(name: str, scope: Scope) -> None:
    if not scope.quantities:
        raise InputError(f"'{name}' is a derived quantity, which cannot stand here")


def _expand(definition: Definition, arguments: tuple[sp.Expr, ...], scope: Scope) -> sp.Basic:
    name = definition.name
    if len(arguments) != len(definition.arguments):
        raise InputError(f"'{name}' takes {len(definition.arguments)} argument(s), not {len(arguments)}")
    if name in scope.expanding:
        raise InputError(f"'{name}' is defined in terms of itself: {' -> '.join((*scope.expanding, name))}")
    if len(scope.expanding) >= MAX_DEFINITION_DEPTH:
        raise InputError(f"definitions may be nested {MAX_DEFINITION_DEPTH} deep")
    key = (name, arguments, scope.decide)
    if key not in scope.expanded:
        bound = dict(zip(definition.arguments, arguments, strict=True))
        meant = meaning(definition.body, replace(scope, bound=bound, expanding=(*scope.expanding, name)))
        if tree_size(meant, {}) > MAX_SIZE or len(scope.expanded) > MAX_SIZE // 100:
            raise InputError(f"'{name}' is too large when its definitions are written out")
        if scope.opaque and isinstance(meant, sp.Expr):
            meant = sp.Function(name)(*arguments) if arguments else sp.Symbol(name)
        scope.expanded[key] = meant
    return scope.expanded[key]


def _call(node: Node, scope: Scope) -> sp.Basic:
    name, arguments = node.text, node.children
    definition = scope.definitions.get(name)
    if definition and definition.arguments:
        return _expand(definition, tuple(value(argument, scope) for argument in arguments), scope)
    is_value = definition or name in scope.bound or name in scope.names
    # A species or a state named P or G does not hide the quantity.
    if is_value and not (name in QUANTITIES and (name in scope.species or name in scope.states)):
        raise InputError(
            f"'{name}' is not a function; write {name}*(...) for a product"
            + (", or Gamma(...) for the gamma function" if name == "gamma" else "")
        )
    if (usual := in_usual_spelling(node)) != node:
        if usual.kind != "call":
            return meaning(usual, scope)
        node, name, arguments = usual, usual.text, usual.children
    if name in scope.forms:
        return scope.forms[name](arguments, scope)
    if name in _SPECIAL_FORMS:
        key = (node, tuple(scope.bound.items()), scope.decide)
        if key not in scope.expanded:
            scope.expanded[key] = _special_form(name, arguments, scope)
        return scope.expanded[key]
    if name in QUANTITIES:
        _need_quantities(name, scope)
        return _timed(QuantityReader(scope, value, condition).read(name, arguments), scope)
    if name not in FUNCTIONS:
        known = [*FUNCTIONS, *_SPECIAL_FORMS, *(QUANTITIES if scope.quantities else ()), *scope.definitions]
        raise InputError(f"unknown function '{name}'{nearest('mean' if name == 'E' else name, known)}")
    least, most, function = FUNCTIONS[name]
    if not least <= len(arguments) <= most:
        raise InputError(f"'{name}' takes {least} argument(s), not {len(arguments)}")
    values = [value(argument, scope) for argument in arguments]
    try:
        return function(*values)
    except ValueError:
        raise InputError(f"'{shortened(unparse(node))}' has no real value") from None


def _special_form(name: str, arguments: tuple[Node, ...], scope: Scope) -> sp.Expr:
    kinds = tuple(argument.kind for argument in arguments)
    if name == "if" and len(kinds) == 3:
        test = condition(arguments[0], replace(scope, decide=True))
        return sp.Piecewise((value(arguments[1], scope), test), (value(arguments[2], scope), True))
    if name == "hyper" and len(kinds) == 3 and kinds[:2] == ("list", "list"):
        upper, lower = ([value(item, scope) for item in side.children] for side in arguments[:2])
        return hypergeometric(upper, lower, value(arguments[2], scope))
    if name in ("sum", "product") and len(kinds) == 4 and kinds[1] == "name":
        # A fresh index, so that a definition's k never captures its caller's k.
        index = sp.Dummy(arguments[1].text, integer=True)
        low, high = value(arguments[2], scope), value(arguments[3], scope)
        if low.is_nonnegative:
            index = sp.Dummy(index.name, integer=True, nonnegative=True)
        body = value(arguments[0], replace(scope, bound={**scope.bound, index.name: index}))
        adding = sp.Sum if scope.decide and not scope.settable else OpaqueSum
        multiplying = OpaqueProduct if high == sp.oo else sp.Product
        return (adding if name == "sum" else multiplying)(body, (index, low, high))
    if name == "integral" and len(kinds) == 4 and kinds[1] == "name":
        return _integral(arguments, scope)
    if name in ("diff", "limit") and len(kinds) in ((2, 3) if name == "diff" else (3,)) and kinds[1] == "name":
        return _calculus(name, arguments, scope)
    if name == "subs" and len(kinds) == 3 and kinds[1] == "name":
        return value(arguments[0], _with_value(scope, arguments[1].text, value(arguments[2], scope)))
    raise InputError(f"write {_SPECIAL_FORMS[name]}")


def _integral(arguments: tuple[Node, ...], scope: Scope) -> sp.Expr:
    letter, low, high = arguments[1].text, value(arguments[2], scope), value(arguments[3], scope)
    is_positive = low.is_extended_nonnegative and high.is_extended_nonnegative
    variable = sp.Dummy(letter, real=True, positive=is_positive or None)
    inside = replace(scope, bound={**scope.bound, letter: variable})
    if letter in scope.settable and not scope.expanding:  # the definitions that hold a claim's variable move with it
        inside = replace(inside, names={**scope.names, letter: variable}, expanded={})
    body = value(arguments[0], inside)
    if body.has(q.Quantity) and letter in scope.names and letter not in scope.settable:
        raise InputError(f"a quantity cannot be integrated over the model's '{letter}'; give the variable another name")
    return OpaqueIntegral(body, (variable, low, high))


def _timed(meant: sp.Basic, scope: Scope) -> sp.Basic:
    """Where the time is a free variable, it moves with a limit, a derivative, a sum or an integral over that."""
    if scope.time is None or not meant.has(q.Quantity):
        return meant
    moving = {name: x for name, x in scope.bound.items() if name == scope.time.text and name in scope.settable}
    return q.at_time(meant, value(scope.time, replace(scope, bound=moving, time=None)))


def _with_value(scope: Scope, letter: str, given: sp.Expr) -> Scope:
    """A declared variable has the value in the definitions too."""
    if letter in scope.bound or scope.opaque or letter not in (*scope.names, *scope.definitions):
        return replace(scope, bound={**scope.bound, letter: given})
    if letter not in scope.settable:
        raise InputError(f"subs gives a value to a free variable; for '{letter}', write at = {{ {letter} = ... }}")
    return replace(scope, names={**scope.names, letter: given}, expanded={})


def _calculus(name: str, arguments: tuple[Node, ...], scope: Scope) -> sp.Expr:
    """A limit, or a derivative. Where the variable has a value, the derivative is taken first."""
    letter = arguments[1].text
    variable = given = value(arguments[1], scope)
    last = value(arguments[2], scope) if len(arguments) == 3 else sp.S.One
    if letter in scope.definitions and letter not in scope.bound:
        raise InputError(f"{name} needs a parameter or a declared variable, and '{letter}' is a definition")
    is_free = given.is_Symbol and given.name == letter
    if not is_free and letter not in scope.bound and letter not in scope.settable:
        hint = f"; at a rate of 0, write limit = {{ {letter} = 0 }}" if given == 0 else ""
        raise InputError(f"{name} needs a free parameter or a declared variable, and '{letter}' is neither{hint}")
    # SymPy simplifies with what it knows of a symbol, which is wrong where the symbol leaves its own range.
    runs_through_integers = name == "limit" and last == sp.oo
    may_be_negative = name == "limit" and given.is_nonnegative and not last.is_extended_nonnegative
    if not is_free or may_be_negative or (given.is_integer and not runs_through_integers):
        variable = sp.Dummy(letter, real=True)
        if letter in scope.bound:
            scope = replace(scope, bound={**scope.bound, letter: variable})
        else:
            scope = replace(scope, names={**scope.names, letter: variable}, expanded={})
    body = value(arguments[0], scope)
    if variable != given and body.has(q.Quantity) and letter not in (*scope.bound, *scope.settable):
        raise InputError(f"the model's quantities have no value at a negative or fractional '{letter}'")
    if name == "limit":
        if last.has(variable):
            raise InputError(f"'{letter}' cannot tend to a value that depends on it")
        return sp.Limit(body, variable, last)
    if not last.is_Integer or not 1 <= last <= MAX_MOMENT:
        raise InputError(f"the order of a derivative is a whole number from 1 to {MAX_MOMENT}")
    derivative = sp.Derivative(body, (variable, last))
    return derivative if variable == given else sp.Subs(derivative, variable, given)
