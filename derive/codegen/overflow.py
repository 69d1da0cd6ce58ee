"""Which formulas may leave the range of floats on the way to a value that lies within it."""

import math

import sympy as sp

# In decimal digits. The unit of time may scale every rate by 1e100 either way.
_RATE, _PURE_NUMBER, _COUNT, _RANGE = 110.0, 20.0, 16.0, 300.0


def _parameters(expression: sp.Basic) -> set[sp.Basic]:
    return {symbol for symbol in expression.free_symbols if not (symbol.is_Dummy or symbol.is_integer)}


def binary_parts(number: sp.Expr) -> tuple[float, int]:
    """A mantissa and a power of two, for a real number of any size."""
    negative, mantissa, exponent, bits = sp.Float(number.evalf(20), precision=53)._mpf_
    return (-1) ** negative * math.ldexp(int(mantissa), -bits), exponent + bits


def _digits(number: sp.Expr) -> float:
    return abs(binary_parts(number)[1]) * math.log10(2) if number.is_real else 0.0


class Ranges:
    """Estimates of how far from 1 the parts of a formula can be."""

    def __init__(self) -> None:
        self._pure: set[sp.Basic] = set()
        self._known: dict[sp.Basic, float] = {}

    def learn(self, expression: sp.Basic) -> None:
        """A parameter that is added to a count or a number, as in K^4 + m^4, is free of the unit of time."""
        for total in expression.atoms(sp.Add):
            held = [_parameters(term) for term in total.args]
            if not all(held) and all(_digits(term.as_coeff_Mul()[0]) < _PURE_NUMBER for term in total.args):
                self._pure.update(*(symbols for symbols in held if len(symbols) == 1))

    def may_overflow(self, expression: sp.Basic) -> bool:
        return self._size(expression) > _RANGE

    def _size(self, x: sp.Basic) -> float:
        if x not in self._known:
            self._known[x] = self._estimate(x)
        return self._known[x]

    def _estimate(self, x: sp.Basic) -> float:
        if x.is_Symbol:
            return _COUNT if x.is_integer else 0.0 if x.is_Dummy else _PURE_NUMBER if x in self._pure else _RATE
        if isinstance(x, sp.Expr) and x.is_number:
            return _digits(x)
        if x.is_Mul:
            divisors = [factor for factor in x.args if factor.is_Pow and factor.exp.is_negative]
            others = [factor for factor in x.args if factor not in divisors]
            return max(sum(map(self._size, divisors)), sum(map(self._size, others)))
        if x.is_Pow and x.exp.is_number:
            return abs(float(x.exp)) * self._size(x.base)
        if x.is_Pow or isinstance(x, sp.exp | sp.gamma | sp.factorial | sp.binomial | sp.rf):
            return math.inf
        if isinstance(x, sp.Piecewise):
            return max(self._size(piece) for piece, _ in x.args)
        return max(map(self._size, x.args)) if x.is_Add or isinstance(x, sp.Min | sp.Max | sp.Abs) else _PURE_NUMBER
