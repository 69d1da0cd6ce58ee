"""The mathematical functions of the language, each refusing arguments that would take SymPy too long."""

import math
from collections.abc import Callable
from fractions import Fraction

import mpmath
import sympy as sp
from sympy.printing.printer import Printer

from derive.errors import InputError

MAX_DIGITS = 4000
MAX_EXPONENT = 1000
MAX_FACTORIAL = 1000
MAX_MODEL_SUMS, MAX_MODEL_TERMS = 30, 100_000


class _Opaque:
    """SymPy estimates a constant sum in floats whenever it sorts or compares one, which may never end, or be wrong."""

    __slots__ = ()
    is_number = False

    def _eval_evalf(self, _precision: int) -> None:
        return None


class OpaqueSum(_Opaque, sp.Sum):
    pass


class OpaqueProduct(_Opaque, sp.Product):
    pass


class OpaqueIntegral(_Opaque, sp.Integral):
    pass


def opaque(formula: sp.Expr) -> sp.Expr:
    """With no integral or infinite product that SymPy would estimate."""
    kinds = {sp.Integral: OpaqueIntegral, sp.Product: OpaqueProduct}
    if not formula.has(*kinds):
        return formula
    return formula.replace(
        lambda part: type(part) is sp.Integral or (type(part) is sp.Product and part.has(sp.oo)),
        lambda part: kinds[type(part)](*part.args),
    )


class HyperU(sp.Function):
    """Tricomi's confluent hypergeometric function U(a, b, x), which SymPy lacks."""

    nargs = 3

    def fdiff(self, argindex: int = 3) -> sp.Expr:
        a, b, x = self.args
        return -a * HyperU(a + 1, b + 1, x) if argindex == 3 else super().fdiff(argindex)

    def _eval_mpmath(self) -> tuple[Callable[..., mpmath.mpf], tuple[sp.Expr, ...]]:
        return mpmath.hyperu, self.args

    def _sympystr(self, printer: Printer) -> str:
        return f"hyperu({', '.join(map(printer._print, self.args))})"

    def _latex(self, printer: Printer, exp: str | None = None) -> str:
        return printer._print_Function(sp.Function("U")(*self.args), exp)


def number(text: str) -> sp.Rational:
    """A decimal, exactly."""
    mantissa, _, exponent = text.lower().partition("e")
    if len(exponent) > 6 or len(mantissa) + abs(int(exponent or 0)) > MAX_DIGITS:
        raise InputError(f"a number may have {MAX_DIGITS} digits")
    return sp.Rational(*Fraction(text).as_integer_ratio())


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    literal = abs(exponent.as_coeff_Add()[0])
    if base.is_Rational and literal.is_Rational:
        if literal * (max(abs(base.p), base.q).bit_length() - 1) > MAX_DIGITS * 10 / 3:
            raise InputError(f"a number may have {MAX_DIGITS} digits")
        return base**exponent
    inner = max((abs(part.exp) for part in base.atoms(sp.Pow) if part.exp.is_Rational), default=1)
    if literal.is_Rational and literal * max(inner, 1) > MAX_EXPONENT:
        raise InputError(f"an exponent may be at most {MAX_EXPONENT}")
    return base**exponent


def hypergeometric(upper: list[sp.Expr], lower: list[sp.Expr], x: sp.Expr) -> sp.Expr:
    """SymPy cancels a parameter that stands above and below, although -n ends the series at its nth term."""
    ending = next((c for c in upper if c in lower and c.is_integer and not c.is_positive), None)
    if ending is None:
        return sp.hyper(upper, lower, x)
    upper, lower = list(upper), list(lower)
    upper.remove(ending)
    lower.remove(ending)
    j = sp.Dummy("j", integer=True, nonnegative=True)
    term = sp.Mul(*(sp.rf(a, j) for a in upper), *(1 / sp.rf(b, j) for b in lower)) * x**j / sp.factorial(j)
    return sp.Piecewise((sp.Sum(term, (j, 0, -ending)), ending <= 0), (hypergeometric(upper, lower, x), True))


def _lazy(function: Callable[..., sp.Expr]) -> Callable[..., sp.Expr]:
    def call(*arguments: sp.Expr) -> sp.Expr:
        if any(argument.is_Rational and abs(argument) > MAX_FACTORIAL for argument in arguments):
            return function(*arguments, evaluate=False)
        return function(*arguments)

    return call


def _beta(a: sp.Expr, b: sp.Expr) -> sp.Expr:
    gamma = _lazy(sp.gamma)
    return gamma(a) * gamma(b) / gamma(a + b)


# Name: (least and most arguments, function).
FUNCTIONS: dict[str, tuple[int, int, Callable[..., sp.Expr]]] = {
    "exp": (1, 1, sp.exp),
    "log": (1, 1, sp.log),
    **{name: (1, 1, getattr(sp, name)) for name in ("sin", "cos", "sinh", "cosh", "tanh", "erf")},
    **{name: (2, 2, getattr(sp, name)) for name in ("besseli", "besselj", "besselk")},
    "sqrt": (1, 1, sp.sqrt),
    "abs": (1, 1, sp.Abs),
    "min": (2, 20, sp.Min),
    "max": (2, 20, sp.Max),
    "floor": (1, 1, sp.floor),
    "Gamma": (1, 1, _lazy(sp.gamma)),
    "Beta": (2, 2, _beta),
    # SymPy would write it out in functions that the language lacks.
    "gammainc": (2, 2, lambda a, x: sp.uppergamma(a, x, evaluate=False)),
    "hyperu": (3, 3, HyperU),
    "factorial": (1, 1, _lazy(sp.factorial)),
    "binomial": (2, 2, _lazy(sp.binomial)),
    "rf": (2, 2, _lazy(sp.rf)),
    "hyp1f1": (3, 3, lambda a, b, x: hypergeometric([a], [b], x)),
    "hyp2f1": (4, 4, lambda a, b, c, x: hypergeometric([a, b], [c], x)),
}
CONSTANTS: dict[str, sp.Expr] = {"inf": sp.oo, "pi": sp.pi}


def tree_size(expression: sp.Basic, known: dict[int, int]) -> int:
    """The number of nodes, written out. `known` starts empty; it makes shared parts cost nothing."""
    if id(expression) not in known:
        known[id(expression)] = 1 + sum(tree_size(argument, known) for argument in expression.args)
    return known[id(expression)]


def _expansion(expression: sp.Basic) -> tuple[int, int]:
    """How many sums a formula multiplies together, and a bound on its terms when that is done."""
    if not expression.args:
        return 0, 1
    if isinstance(expression, sp.gamma | sp.factorial | sp.binomial | sp.rf) and any(
        argument.is_Rational and abs(argument) > MAX_FACTORIAL for argument in expression.args
    ):
        raise InputError(f"in a model, {expression.func} may have numbers up to {MAX_FACTORIAL}")
    depths, terms = zip(*map(_expansion, expression.args), strict=True)
    if expression.is_Add:
        sums, count = max(1, *depths), sum(terms)
    elif expression.is_Mul:
        sums, count = sum(depths), math.prod(terms)
    elif expression.is_Pow and expression.exp.is_Integer:
        exponent = abs(int(expression.exp))
        sums, count = exponent * depths[0], math.comb(exponent + terms[0] - 1, exponent)
    else:
        return 0, 1
    if count > MAX_MODEL_TERMS or sums > MAX_MODEL_SUMS:
        raise InputError(f"in a model, a formula may multiply {MAX_MODEL_SUMS} sums, into {MAX_MODEL_TERMS:,} terms")
    return sums, count


def bounded(expression: sp.Basic) -> sp.Basic:
    """The formula, if it is small enough to stand in a model, where all algebra multiplies it out."""
    _expansion(expression)
    return expression


def is_finite_real(expression: sp.Expr) -> bool:
    return not expression.has(sp.nan, sp.zoo, sp.oo, -sp.oo, sp.I) and expression.is_real is not False
