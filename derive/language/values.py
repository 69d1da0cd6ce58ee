"""The values that a user gives to parameters."""

import numbers
from collections.abc import Mapping, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import TypeAlias

import sympy as sp

from derive.errors import InputError, nearest
from derive.language.functions import bounded, is_finite_real
from derive.language.meaning import Scope, read_value
from derive.language.names import python_name
from derive.language.quantities import Quantity

GivenValue: TypeAlias = float | Fraction | Decimal | str | sp.Expr  # text is a formula
Values = Mapping[str, GivenValue] | Mapping[sp.Symbol, GivenValue]


def read_values(
    values: Values, parameters: Sequence[sp.Symbol], definitions: Mapping[str, sp.Expr], model_name: str
) -> dict[sp.Symbol, sp.Expr]:
    """Exact, finite and real. A value may name other parameters, and those that have values are put in."""
    symbols = {parameter.name: parameter for parameter in parameters}
    scope = Scope(symbols | {name: meant for name, meant in definitions.items() if not meant.has(Quantity)})
    spellings = {python_name(name): parameter for name, parameter in symbols.items()}
    exact = {}
    for key, given in values.items():
        name = key.name if isinstance(key, sp.Symbol) else str(key)
        if name in definitions:
            raise InputError(f"'{name}' is a definition, not a parameter; set the parameters that it is made of")
        if (parameter := spellings.get(python_name(name))) is None:
            raise InputError(f"'{name}' is not a parameter of {model_name}{nearest(name, symbols)}")
        if isinstance(given, sp.Expr) and not given.is_Float:
            exact[parameter] = bounded(given)
        elif isinstance(given, str | numbers.Real | Decimal) and not isinstance(given, bool):
            exact[parameter] = bounded(read_value(str(given), scope))
        else:
            raise InputError(f"the value of '{parameter}' must be a number or a formula")
    formulas = [parameter for parameter, meant in exact.items() if meant.free_symbols]
    for _ in formulas:
        exact |= {
            parameter: exact[parameter].subs(exact) for parameter in formulas if not exact[parameter].has(parameter)
        }
    for parameter, meant in exact.items():
        if meant.free_symbols & exact.keys():
            raise InputError(f"the value of '{parameter}' depends on itself")
        if not is_finite_real(meant):
            raise InputError(f"'{parameter}' must be finite and not negative, and it is {meant}")
    return exact
