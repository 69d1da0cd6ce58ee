"""root(polynomial, x, k) and positive_root(polynomial, x, k) in claims."""

from dataclasses import replace

import sympy as sp

from derive.algebra.field import coefficients, sign, tidy
from derive.algebra.positive_roots import PositiveRoot
from derive.algebra.roots import Root
from derive.errors import InputError
from derive.language.functions import bounded
from derive.language.meaning import Scope, value
from derive.language.quantities import Quantity
from derive.language.syntax import Node

MAX_DEGREE = 24
MAX_NUMBERINGS = 24  # that read differently


def _monic(name: str, arguments: tuple[Node, ...], scope: Scope) -> tuple[int, list[sp.Expr]]:
    """The root's number from 0, and the coefficients below the leading one, which is made 1."""
    if len(arguments) != 3 or arguments[1].kind != "name":
        raise InputError(f"write {name}(polynomial, x, k)")
    x, number = sp.Dummy(arguments[1].text), value(arguments[2], scope)
    polynomial = bounded(value(arguments[0], replace(scope, bound={**scope.bound, x.name: x})))
    powers = coefficients(polynomial, x) if polynomial.is_polynomial(x) and not polynomial.has(Quantity, Root) else None
    if not powers or not 1 < len(powers) <= MAX_DEGREE + 1:
        raise InputError(
            f"{name} needs a polynomial in {x.name}, of a degree from 1 to {MAX_DEGREE}, in the parameters"
        )
    if not number.is_Integer or not 1 <= number < len(powers):
        raise InputError(f"the roots of this polynomial are numbered from 1 to {len(powers) - 1}")
    return int(number) - 1, [tidy(power / powers[-1]) for power in powers[:-1]]


def _root(arguments: tuple[Node, ...], scope: Scope) -> sp.Expr:
    number, lower = _monic("root", arguments, scope)
    return Root(number, *(tidy((-1) ** (len(lower) - k) * entry) for k, entry in enumerate(lower)))


def _positive_root(arguments: tuple[Node, ...], scope: Scope) -> sp.Expr:
    """It must be known to exist: by its numbers, or because the polynomial is negative at 0."""
    number, lower = _monic("positive_root", arguments, scope)
    if all(entry.is_Rational for entry in lower):
        exists = sum(bool(x > 0) for x in sp.Poly([1, *reversed(lower)], sp.Dummy()).real_roots()) > number
    else:
        exists = scope.opaque or (number == 0 and sign(lower[0]) == -1)
    if not exists:
        raise InputError("positive_root needs a polynomial that is known to have so many positive roots")
    return PositiveRoot(number, *lower)


ROOT_FORMS = {"root": _root, "positive_root": _positive_root}


def in_every_numbering(statement: sp.Basic) -> sp.Basic:
    """Roots may be complex and have no order, so a statement must hold however they are numbered."""
    families = sorted({root.coefficients for root in statement.atoms(Root)}, key=sp.default_sort_key)
    swaps = [
        {Root(k, *family): Root(k + 1, *family), Root(k + 1, *family): Root(k, *family)}
        for family in families
        for k in range(len(family) - 1)
    ]
    forms = [statement]
    for form, swap in ((form, swap) for form in forms for swap in swaps):
        if (other := form.xreplace(swap)) not in forms:
            forms.append(other)
        if len(forms) > MAX_NUMBERINGS:
            raise InputError("the statement must treat the roots of a polynomial alike")
    return sp.And(*forms) if forms[1:] else statement
