"""The literal counts at which a rate changes its formula or its sign."""

from collections.abc import Collection

import sympy as sp
from sympy.core.relational import Relational

from derive.errors import Unsupported

_FARTHEST_STEP = 1000  # of a floor; it is evaluated at every count up to there


def _literal_roots(expression: sp.Expr, count: sp.Symbol) -> set[int]:
    """The count just past each point at which a factor free of parameters is zero or infinite."""
    roots = set()
    for side in sp.together(expression).as_numer_denom():
        for factor in sp.Mul.make_args(sp.factor_terms(side)):
            base = factor.base if factor.is_Pow else factor
            polynomial = base.as_poly(count) if base.has(count) else None
            if polynomial is None:
                continue
            if all(coefficient.is_positive for coefficient in polynomial.coeffs()):
                roots |= {1} if polynomial.coeff_monomial(1) == 0 else set()
                continue
            for part, _ in sp.factor_list(base)[1] if base.free_symbols != {count} else [(base, 1)]:
                if part.free_symbols == {count}:
                    exact = [c if c.is_Rational else sp.Rational(c.evalf(40)) for c in part.as_poly(count).all_coeffs()]
                    for piece, _ in sp.Poly(exact, count).factor_list()[1]:
                        linear = piece.degree() == 1
                        ends = (
                            piece.all_roots() if linear else [high for (_, high), _ in piece.intervals(eps=sp.S.Half)]
                        )
                        roots |= {int(sp.floor(end)) + 1 for end in ends if end >= 0}
    return roots


def _guard_points(rate: sp.Expr, count: sp.Symbol) -> set[int]:
    differences = [relation.lhs - relation.rhs for relation in rate.atoms(Relational)]
    differences += [a - b for extreme in rate.atoms(sp.Min, sp.Max) for a in extreme.args for b in extreme.args]
    differences += [size.args[0] for size in rate.atoms(sp.Abs)]
    for difference in differences:
        if difference.free_symbols == {count} and not (
            difference.has(sp.floor) or difference.is_rational_function(count)
        ):
            raise Unsupported(
                f"could not tell at which count {difference} changes sign; write the threshold as a count"
            )
    return set().union(*(_literal_roots(difference, count) for difference in differences))


def guard_threshold(rate: sp.Expr, count: sp.Symbol) -> int:
    """The count from which the literal conditions in a rate no longer change."""
    return max(_guard_points(rate, count), default=0)


def at_large_counts(rate: sp.Expr, count: sp.Symbol) -> sp.Expr:
    """The rate at large counts: its literal conditions are settled, and those that hold a parameter stay."""
    large = guard_threshold(rate, count) + 1
    rate = rate.rewrite(sp.Min, sp.Max, sp.Abs, sp.Piecewise) if rate.has(sp.Min, sp.Max, sp.Abs) else rate
    settled = {
        relation: relation.subs(count, large)
        for relation in rate.atoms(Relational)
        if (relation.lhs - relation.rhs).is_rational_function(count)
    }
    return rate.xreplace({relation: truth for relation, truth in settled.items() if relation.free_symbols == {count}})


def branches(rate: sp.Expr) -> list[sp.Expr]:
    """The formulas among which the conditions in a rate choose."""
    if not rate.has(sp.Piecewise):
        return [rate]
    folded = sp.piecewise_fold(rate)
    return [piece for piece, _ in folded.args] if isinstance(folded, sp.Piecewise) else [folded]


def turning_points(rate: sp.Expr, count: sp.Symbol) -> set[int]:
    """The counts just past the literal guards, zeros and poles of a rate."""
    pieces = (*branches(rate), at_large_counts(rate, count))
    first_steps = {n for floor in rate.atoms(sp.floor) for n in _literal_roots(floor.args[0] - 1, count)}
    return _guard_points(rate, count).union(
        (n for n in first_steps if n <= _FARTHEST_STEP), *(_literal_roots(piece, count) for piece in pieces)
    )


def has_parameter_switch(rate: sp.Expr, parameters: Collection[sp.Symbol]) -> bool:
    """Whether a guard or a kink may turn the rate off for a range of some parameter."""
    kinks = rate.atoms(sp.Piecewise, sp.Max, sp.Min, sp.floor)
    tested = (test for x in kinks if not x.is_positive for test in (x.atoms(Relational) if x.is_Piecewise else [x]))
    return any(test.has(*parameters) for test in tested)


def settled_count(rate: sp.Expr, count: sp.Symbol) -> int:
    """The count from which a rate has no literal guard or zero left."""
    return max(turning_points(rate, count), default=0)
