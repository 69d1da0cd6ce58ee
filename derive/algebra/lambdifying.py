"""Code for `sympy.lambdify`, where SymPy's own printers have none."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import mpmath
import sympy as sp
from sympy.printing.printer import Printer

_FORMULAS: dict[sp.Expr, int] = {}  # the number by which printed code finds each


def _symbols(formula: sp.Expr) -> list[sp.Symbol]:
    return sorted(formula.free_symbols, key=sp.default_sort_key)


def evaluating_code(formula: sp.Expr, printer: Printer, on_arrays: bool) -> str:
    """A call that puts the numbers into the formula, and evaluates it."""
    function = printer._module_format(f"{__name__}.{'array_function' if on_arrays else 'mpmath_function'}")
    arguments = ", ".join(map(printer._print, _symbols(formula)))
    return f"{function}({_FORMULAS.setdefault(formula, len(_FORMULAS))})({arguments})"


def mpmath_function(number: int) -> Callable[..., mpmath.mpf]:
    """It gives NaN where the formula has no value."""
    formula = list(_FORMULAS)[number]

    def value(*numbers: Any) -> mpmath.mpf:
        exact = (sp.Rational(sp.Float(x)) if not isinstance(x, int) else sp.Integer(x) for x in numbers)
        found = formula.subs(dict(zip(_symbols(formula), exact, strict=True))).evalf(mpmath.mp.dps + 2)
        return mpmath.mpf(found) if found.is_Number else mpmath.nan

    return value


def array_function(number: int) -> Callable[..., Any]:
    import numpy as np

    return np.vectorize(mpmath_function(number), otypes=[float])


def array_hyper(upper: tuple[Any, ...], lower: tuple[Any, ...], argument: Any) -> Any:
    import numpy as np

    def value(x: complex, *parameters: complex) -> complex:
        with suppress(ZeroDivisionError):
            return complex(mpmath.hyper(parameters[: len(upper)], parameters[len(upper) :], x))
        return math.nan

    values = np.vectorize(value, otypes=[complex])(argument, *upper, *lower)
    return (values if values.imag.any() else values.real)[()]


def _hyper_code(function: sp.hyper, printer: Printer) -> str:
    name = printer.known_functions.get("hyper") or printer._module_format(f"{__name__}.array_hyper")
    upper, lower = ("".join(f"{printer._print(x)}, " for x in side) for side in (function.ap, function.bq))
    return f"{name}(({upper}), ({lower}), {printer._print(function.argument)})"


def teach_numpy_hyper() -> None:
    """SymPy prints `hyper` for NumPy and SciPy as a name that neither has. A user's own function still wins."""
    if not hasattr(sp.hyper, "_numpycode"):
        sp.hyper._numpycode = _hyper_code
