"""The solutions of H' = M(age) H, for a promoter of several states."""

from collections.abc import Sequence
from dataclasses import dataclass

import sympy as sp

from derive.algebra.accurate import EPSILON
from derive.algebra.antiderivatives import Y, in_one_exponential
from derive.algebra.field import Field, coefficients, sign, tidy, written_out
from derive.algebra.linear import CONSTANT, add, balance, eliminate, in_field
from derive.algebra.operators import INDEX
from derive.algebra.rational import Ratio
from derive.algebra.recognition import factored
from derive.algebra.roots import Root
from derive.algebra.terms import Hypergeometric, gathered, shortest
from derive.errors import NotDerived
from derive.solvers.characteristics.network import edges_of
from derive.solvers.characteristics.steps import AGE

MAX_STATES_IN_TIME = 4
MAX_STATES = 10


def stationary_weights(switching: sp.MatrixBase) -> list[sp.Expr]:
    """Of a chain with one closed class."""
    states = list(range(switching.rows))
    weights = balance([(row, column, switching[row, column]) for row, column in edges_of(switching)], states, states)
    if weights is None:
        raise NotDerived("the balance equations of the promoter have no single solution")
    return [weights[state] for state in states]


def weighted(weights: Sequence[sp.Expr], functions: Sequence[sp.Expr]) -> sp.Expr:
    """The sum of their products, with one rational coefficient for each product of special functions."""
    sums: dict[sp.Expr, sp.Expr] = {}
    for weight, function in zip(weights, functions, strict=True):
        for term in sp.Add.make_args(function):
            factors = sp.Mul.make_args(weight * term)
            special = sp.Mul(*(factor for factor in factors if not _is_rational(factor)))
            add(sums, special, sp.Mul(*filter(_is_rational, factors)))
    return sp.Add(*(_short(weight) * special for special, weight in sums.items()))


def _short(weight: sp.Expr) -> sp.Expr:
    """Factored, or in powers of the variables of G, which are the only dummies."""
    factored_form = shortest(weight)
    return min(factored_form, gathered(factored_form, *weight.atoms(sp.Dummy)), key=sp.count_ops)


def _is_rational(expression: sp.Expr) -> bool:
    return not expression.atoms(sp.Function) and all(power.exp.is_Integer for power in expression.atoms(sp.Pow))


@dataclass(frozen=True)
class _Mode:
    """A simple eigenvalue, with eigenvectors whose product is 1."""

    value: sp.Expr
    right: sp.Matrix
    left: sp.Matrix


def _modes(matrix: sp.MatrixBase) -> list[_Mode] | None:
    """None unless the eigenvalues are distinct, and rational in the rates."""
    if matrix.rows > MAX_STATES_IN_TIME:
        return None
    shifted = INDEX * sp.eye(matrix.rows) - matrix
    polynomial = shifted.det(method="berkowitz")
    field = Field([polynomial, INDEX])
    values = list(map(field.expression, field.linear_roots(field.of(polynomial).numerator, INDEX)))
    if len(values) < matrix.rows:
        return None
    modes, residue = [], shifted.adjugate() / polynomial.diff(INDEX)
    for value in sorted(values, key=sp.default_sort_key):
        projector = residue.xreplace({INDEX: value}).applyfunc(tidy)
        row, column = next(iter(sorted(projector.todok())))
        modes.append(_Mode(value, (projector[:, column] / projector[row, column]).applyfunc(tidy), projector[row, :].T))
    return modes


def matrix_exponential(matrix: sp.MatrixBase, time: sp.Expr) -> sp.Matrix | None:
    """For any two states, and for a few more where the eigenvalues are rational."""
    if modes := _modes(matrix):
        return sum((sp.exp(mode.value * time) * mode.right * mode.left.T for mode in modes), sp.zeros(matrix.rows))
    if matrix.rows != 2:
        return None
    trace = tidy(matrix.trace())
    discriminant, traceless = trace**2 - 4 * tidy(matrix.det()), matrix - trace / 2 * sp.eye(2)
    if tidy(discriminant) == 0:
        return sp.exp(trace * time / 2) * (sp.eye(2) + traceless * time)
    root, common = sp.sqrt(discriminant), sp.exp(trace * time / 2)
    return common * sp.cosh(root * time / 2) * sp.eye(2) + common * sp.sinh(root * time / 2) / root * 2 * traceless


def propagated(matrix: sp.MatrixBase, first: Sequence[sp.Expr], low: sp.Expr, high: sp.Expr) -> list[sp.Expr] | None:
    """H at the age `high`, from that at `low`; None if no closed form is found.

    If `high` is oo, the matrix must tend to the generator of a chain whose states all reach each other.
    """
    size = matrix.rows
    if len(set(first)) == 1 and all(tidy(total) == 0 for total in matrix * sp.ones(size, 1)):
        return list(first)
    if not matrix.has(AGE):
        if high is sp.oo:
            return [weighted(stationary_weights(matrix), first)] * size
        flow = matrix_exponential(matrix, high - low)
        return None if flow is None else [weighted(first, row) for row in flow.tolist()]
    source = _single_source(matrix) if size <= MAX_STATES else None
    if source is None or not (sign(source.rate) == 1 or high is sp.oo):
        return None
    if high is sp.oo:
        modes = [_Mode(sp.S.Zero, sp.ones(size, 1), sp.Matrix(stationary_weights(source.constant)))]
    elif not (modes := _modes(source.constant) or []):
        return None
    # Where two exponents differ by a whole number, each solution has a pole and their sum has none.
    resonant = any(tidy((a.value - b.value) / source.rate).is_Integer for a in modes for b in modes if a != b)
    for rate in (source.rate, source.rate + EPSILON)[resonant:]:
        if found := source.propagated(modes, rate, first, low, high):
            return found
    return None


@dataclass(frozen=True)
class _SingleSource:
    """The matrix constant + column row^T Y/(1 - pole Y), where Y = exp(-rate age).

    Each eigenvalue x of the constant has a solution exp(x age) times a series in Y, and so has the adjoint equation.
    The coefficients of both have a rational ratio. The propagator is the sum of their products.
    """

    constant: sp.Matrix
    column: sp.Matrix
    row: sp.Matrix
    pole: sp.Expr
    rate: sp.Expr

    def propagated(
        self, modes: Sequence[_Mode], rate: sp.Expr, first: Sequence[sp.Expr], low: sp.Expr, high: sp.Expr
    ) -> list[sp.Expr] | None:
        size = self.constant.rows
        units = [sp.eye(size)[:, index] for index in range(size)]
        # The states that share a value of H are summed as one series.
        groups = {value: sp.Matrix([int(x == value) for x in first]) for value in dict.fromkeys(first) if value != 0}
        adjoint = _SingleSource(self.constant.T, self.row, self.column, self.pole, self.rate)
        total = [sp.S.Zero] * size
        for mode in modes:
            before = adjoint._series(mode.value + INDEX * rate, mode.left, list(groups.values()), sp.exp(-rate * low))
            after = (
                [sp.S.One] * size
                if high is sp.oo
                else self._series(mode.value - INDEX * rate, mode.right, units, sp.exp(-rate * high))
            )
            if before is None or after is None:
                return None
            weight = weighted(list(groups), before) * (1 if high is sp.oo else sp.exp(mode.value * (high - low)))
            total = [so_far + weight * entry for so_far, entry in zip(total, after, strict=True)]
        return total

    def _series(
        self, exponent: sp.Expr, first: sp.Matrix, functionals: Sequence[sp.Matrix], y: sp.Expr
    ) -> list[sp.Expr] | None:
        """Each functional of the series that begins with an eigenvector. Term INDEX grows at the rate `exponent`."""
        size = self.constant.rows
        shifted = (exponent * sp.eye(size) - self.constant).tolist()
        equations = [
            {**dict(enumerate(row)), CONSTANT: -entry} for row, entry in zip(shifted, self.column, strict=True)
        ]
        field, rows = in_field(equations, INDEX, self.pole, *self.row, *first)
        solved = eliminate(field, rows, range(size))
        assert solved is not None
        response, eigenvector = [solved.values[index] for index in range(size)], list(map(field.of, first))

        def applied(functional: sp.Matrix, vector: Sequence[Ratio]) -> Ratio:
            return sum((field.of(weight) * entry for weight, entry in zip(functional, vector, strict=True)), field.zero)

        growth, seed = field.of(self.pole) + applied(self.row, response), applied(self.row, eigenvector)
        found = [
            _summed(field, applied(functional, eigenvector), seed * applied(functional, response), growth, y)
            for functional in functionals
        ]
        return None if None in found else found


def _summed(field: Field, first: Ratio, part: Ratio, growth: Ratio, y: sp.Expr) -> sp.Expr | None:
    """first + the sum over k >= 1 of part(k) growth(1) ... growth(k - 1) y^k; None at a pole."""
    if not part:
        return field.expression(first)
    step = field.of(INDEX + 1)
    ratio, second = field.substituted(part, INDEX, step) / part * growth, field.substituted(part, INDEX, field.one)
    numerator, denominator = (
        field.substituted(Ratio(x), INDEX, field.zero) for x in (ratio.numerator, ratio.denominator)
    )
    head, start = sp.S.Zero, field.expression(first)
    if not (first and denominator) or first * numerator != second * denominator:
        head, start, ratio = start, field.expression(second) * y, field.substituted(ratio, INDEX, step)
    if not ratio:
        return head + start
    roots = factored(field, ratio * step)
    upper, lower = (tuple(_apart(written_out(x)) for x in side) for side in (roots.upper, roots.lower))
    series = Hypergeometric(upper, lower, written_out(roots.scale))
    return head + start * series.at(y) if series.has_value else None


def _apart(parameter: sp.Expr) -> sp.Expr:
    """(v - a)/v as 1 - a/v."""
    if parameter.has(Root):
        return parameter
    whole, rest = sp.expand_mul(parameter).as_coeff_Add()
    return whole + tidy(rest)


def _single_source(matrix: sp.MatrixBase) -> _SingleSource | None:
    single = in_one_exponential(matrix.as_immutable(), AGE)
    if single is None or not all(entry.is_rational_function(Y) for entry in single[1]):
        return None
    rate, in_y = single[0], single[1].applyfunc(tidy)
    constant = in_y.xreplace({Y: sp.S.Zero}).applyfunc(tidy)
    varying = (in_y - constant).applyfunc(tidy)
    if constant.has(sp.zoo, sp.nan) or varying.is_zero_matrix:
        return None
    row, column = next(iter(sorted(varying.todok())))
    line = coefficients(Y / varying[row, column], Y) or []
    left, right = ((part / varying[row, column]).applyfunc(tidy) for part in (varying[:, column], varying[row, :].T))
    rank_one = all(tidy(entry) == 0 for entry in varying - varying[row, column] * left * right.T)
    if len(line) not in (1, 2) or line[0] == 0 or left.has(Y) or right.has(Y) or not rank_one:
        return None
    return _SingleSource(constant, left, right / line[0], tidy(-sum(line[1:], sp.S.Zero) / line[0]), rate)
