"""From a system of linear differential equations in Z to one scalar equation, by Euclid's algorithm on operators."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce

import sympy as sp

from derive.algebra.field import Field
from derive.algebra.rational import Polynomial, Ratio, TooLarge, common_denominator, times
from derive.algebra.series import Z

MAX_ROW_TERMS = 12_000
# The index of a coefficient in a recurrence.
INDEX = sp.Dummy("t")

# A key is (name, order of the derivative); a constant has the order None.
Key = tuple[Hashable, int | None]
Row = dict[Key, Polynomial]
_TARGET = object()


@dataclass(frozen=True)
class ScalarEquation:
    """sum(coefficients[k] y^(k)) + sum(constants[c] c) = 0.

    Without constants, function f is sum(components[f][k] y^(k)); `components` is None if y does not determine them all.
    """

    field: Field
    coefficients: list[Ratio]
    constants: dict[Hashable, Ratio]
    components: dict[Hashable, list[Ratio]] | None


def scalar_equation(equations: Sequence[Mapping[Key, sp.Expr]], target: Mapping[Key, sp.Expr]) -> ScalarEquation:
    """The equation of least order for y = the linear form `target`."""
    forms = [*equations, {**target, (_TARGET, 0): sp.S.NegativeOne}]
    field = Field([Z, INDEX, *(entry for form in forms for entry in form.values())])
    euclid = _Euclid(field)
    rows = [row for form in forms if (row := euclid.cleared({key: field.of(entry) for key, entry in form.items()}))]
    names = list(dict.fromkeys(name for form in equations for name, order in form if order is not None))
    pivots: dict[Hashable, Row] = {}
    while names:
        name = min(
            names, key=lambda name: min((_cost(row, name) for row in rows if _order(row, name) >= 0), default=(0, 0))
        )
        names.remove(name)
        pivots[name], rows = euclid.isolate(rows, name)
    equation, _ = euclid.isolate(rows, _TARGET)

    def in_target(row: Row) -> list[Ratio]:
        return [Ratio(row[_TARGET, k]) if (_TARGET, k) in row else field.zero for k in range(_order(row, _TARGET) + 1)]

    components: dict[Hashable, list[Ratio]] | None = None
    if equation and all(_order(row, name) == 0 for name, row in pivots.items()):
        components = {}
        solved: dict[Hashable, Row] = {}
        for name, row in reversed(pivots.items()):
            for other, pivot in (*solved.items(), (_TARGET, equation)):
                row = euclid.remainder(row, pivot, other)
            solved[name] = row
            components[name] = [-entry / Ratio(row[name, 0]) for entry in in_target(row)]
    constants = {name: Ratio(entry) for (name, order), entry in equation.items() if order is None}
    return ScalarEquation(field, in_target(equation), constants, components)


def _order(row: Row, name: Hashable) -> int:
    return max((order for other, order in row if other == name and order is not None), default=-1)


def _cost(row: Row, name: Hashable) -> tuple[int, int]:
    return _order(row, name), sum(map(len, row.values()))


class _Euclid:
    def __init__(self, field: Field) -> None:
        self.field, self.variable = field, field.generators.index(Z)

    def cleared(self, form: dict[Key, Ratio]) -> Row:
        common = common_denominator(form.values())
        return self._primitive([(key, entry.numerator * (common / entry.denominator)) for key, entry in form.items()])

    def isolate(self, rows: list[Row], name: Hashable) -> tuple[Row, list[Row]]:
        """The one row left with the function, and the others."""
        holding, others = (
            [row for row in rows if _order(row, name) >= 0],
            [row for row in rows if _order(row, name) < 0],
        )
        while len(holding) > 1:
            pivot, *rest = sorted(holding, key=lambda row: _cost(row, name))
            remainders = [self.remainder(row, pivot, name) for row in rest]
            holding = [pivot, *(row for row in remainders if _order(row, name) >= 0)]
            others += [row for row in remainders if row and _order(row, name) < 0]
        return holding[0] if holding else {}, others

    def remainder(self, row: Row, pivot: Row, name: Hashable) -> Row:
        derivatives, least = [pivot], _order(pivot, name)
        while (order := _order(row, name)) >= least:
            while len(derivatives) <= order - least:
                derivatives.append(self._derivative(derivatives[-1]))
            divisor = derivatives[order - least]
            common = row[name, order].gcd(divisor[name, order])
            keep, remove = divisor[name, order] / common, -row[name, order] / common
            if len(keep) * _cost(row, name)[1] + len(remove) * _cost(divisor, name)[1] > 100 * MAX_ROW_TERMS:
                raise TooLarge
            row = self._primitive(
                [
                    *((key, times(keep, entry)) for key, entry in row.items()),
                    *((key, times(remove, entry)) for key, entry in divisor.items()),
                ]
            )
        return row

    def _derivative(self, row: Row) -> Row:
        raised = [((name, order + 1), entry) for (name, order), entry in row.items() if order is not None]
        return self._primitive([*raised, *((key, entry.derivative(self.variable)) for key, entry in row.items())])

    def _primitive(self, terms: list[tuple[Key, Polynomial]]) -> Row:
        sums: Row = {}
        for key, entry in terms:
            sums[key] = sums[key] + entry if key in sums else entry
        row = {key: entry for key, entry in sums.items() if not entry.is_zero()}
        if sum(map(len, row.values())) > 4 * MAX_ROW_TERMS:
            raise TooLarge
        if row:
            content = reduce(lambda a, b: a if a.is_one() else a.gcd(b), sorted(row.values(), key=len))
            row = {key: entry / content for key, entry in row.items()}
        if sum(map(len, row.values())) > MAX_ROW_TERMS:
            raise TooLarge
        return row
