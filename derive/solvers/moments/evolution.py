"""Linear differential equations with a start, solved block by block along their triangular structure."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Generic

import sympy as sp
from sympy.core.relational import Relational
from sympy.utilities.iterables import strongly_connected_components

from derive.algebra.exponentials import compact
from derive.algebra.field import Field, coefficients, shorter, sign
from derive.algebra.laplace import NoTransform, S, inverse_transform, multiplied, transform_field
from derive.algebra.linear import CONSTANT, Key, eliminate
from derive.algebra.rational import Ratio
from derive.errors import NotDerived
from derive.solvers.singular_rates import require_integrable

TIME = sp.Dummy("t", positive=True)
MAX_UNKNOWNS = 400
MAX_SYMBOLIC_BLOCK = 20  # equations that hold each other's unknowns, and a parameter
MAX_BLOCK = 64
Row = Mapping[Key, sp.Expr]


@dataclass(frozen=True)
class Evolution(Generic[Key]):
    """d/dt x[key] = sum(rows[key][other] x[other]), where the coefficients may hold TIME.

    The left side of an `instant` unknown is 0. Its initial value is a mass that moves on at once.
    """

    rows: Mapping[Key, Row[Key]]
    initial: Row[Key]
    instant: frozenset[Key] = frozenset()
    is_bounded: bool = False  # whether the coefficients are known to be finite at every time

    @property
    def _entries(self) -> sp.Tuple:
        return sp.Tuple(*(entry for row in self.rows.values() for entry in row.values()))

    @property
    def _blocks(self) -> list[list[Key]]:
        """Each after those that it needs."""
        edges = [(unknown, other) for unknown, row in self.rows.items() for other in row]
        order = {unknown: at for at, unknown in enumerate(self.rows)}
        return [sorted(block, key=order.__getitem__) for block in strongly_connected_components((list(order), edges))]

    def transform(self, form: Row[Key], *constants: sp.Expr) -> tuple[Field, Ratio]:
        """The Laplace transform of sum(form[key] x[key]), in a field that holds the constants too."""
        field = transform_field([*self._entries, *self.initial.values(), *form.values(), *constants], TIME)
        if sp.Tuple(self._entries, *form.values()).has(TIME):
            return field, _combination(field, form, self._transforms(field))
        # The backward equations hold only the poles that the form has, and the start enters at the end.
        columns: dict[Key, dict[Key, sp.Expr]] = {key: {} for key in self.rows}
        for key, row in self.rows.items():
            for other, entry in row.items():
                columns[other][key] = entry
        return field, _combination(field, self.initial, Evolution(columns, form, self.instant)._transforms(field))

    def _transforms(self, field: Field) -> dict[Key, Ratio]:
        solved: dict[Key, Ratio] = {}
        for block in self._blocks:
            inner = sp.Tuple(*(x for key in block for other, x in self.rows[key].items() if other in block))
            if inner.has(TIME):
                raise NoTransform
            if len(block) > (MAX_SYMBOLIC_BLOCK if inner.free_symbols else MAX_BLOCK):
                raise NotDerived(
                    f"it needs {len(block)} coupled equations in time; give the rates values, or fewer states"
                )
            rows = []
            for key in block:
                row = {other: -field.of(x) for other, x in self.rows[key].items() if other in block}
                row[key] = row.get(key, field.zero) + field.of(0 if key in self.instant else S)
                forcing = _combination(field, {a: x for a, x in self.rows[key].items() if a not in block}, solved)
                rows.append(dict([*row.items(), (CONSTANT, -forcing - field.of(self.initial.get(key, 0)))]))
            if not any(row[CONSTANT] for row in rows):
                solved.update(dict.fromkeys(block, field.zero))
            elif found := eliminate(field, rows, block):
                solved.update(found.values)
            else:
                raise NotDerived("the equations of the instant states have no single solution")
        return solved

    def value(self, form: Row[Key], time: sp.Expr) -> sp.Expr:
        """sum(form[key] x[key]) at that time."""
        if turns := _turns(sp.Tuple(self._entries, *form.values())):
            return self._in_epochs(form, time, turns)
        return self._values([form], time)[0]

    def _values(self, forms: list[Row[Key]], time: sp.Expr) -> list[sp.Expr]:
        weights = [weight for form in forms for weight in form.values()]
        field = transform_field([*self._entries, *self.initial.values(), *weights], TIME)
        try:
            if len(forms) == 1:
                return [inverse_transform(*self.transform(forms[0]), time)]
            solved = self._transforms(field)
            return [inverse_transform(field, _combination(field, form, solved), time) for form in forms]
        except NoTransform:
            functions = self._by_integrals()
        totals = (sp.Add(*(weight * functions[key] for key, weight in form.items())) for form in forms)
        return [total.xreplace({TIME: time}) for total in totals]

    def _in_epochs(self, form: Row[Key], time: sp.Expr, turns: list[sp.Expr]) -> sp.Expr:
        """Between the times at which a rate changes its formula. Each epoch starts where the last one ended."""
        cases, initial = [], self.initial
        for first, last in zip([sp.S.Zero, *turns], [*turns, None], strict=True):
            inside = first + 1 if last is None else (first + last) / 2
            rows = {key: _from(row, first, inside) for key, row in self.rows.items()}
            epoch = replace(self, rows=rows, initial=initial)
            cases.append((epoch._values([_from(form, first, inside)], time - first)[0], last is None or time < last))
            if last is not None:
                timed = [key for key in self.rows if key not in self.instant]
                ends = epoch._values([{key: sp.S.One} for key in timed], last - first)
                initial = dict(zip(timed, map(compact, ends), strict=True))
        return sp.Piecewise(*cases)

    def _by_integrals(self) -> dict[Key, sp.Expr]:
        """Variation of constants, with the integrals left standing."""
        if self.instant:
            raise NotDerived("no formula was found for instant states together with these rates that depend on time")
        for entry in () if self.is_bounded else self._entries:
            require_integrable(entry, TIME)
        solved: dict[Key, sp.Expr] = {}
        for block in self._blocks:
            since = sp.Dummy("r", positive=True)
            forcing = {
                key: sp.Add(*(x * solved[other] for other, x in self.rows[key].items() if other not in block))
                for key in block
            }
            sources = [key for key in block if forcing[key] != 0 or self.initial.get(key, 0) != 0]
            carried = {source: self._propagator(block, source, since) for source in sources}
            for key in block:
                free = sp.Add(*(carried[x][key].xreplace({since: 0}) * self.initial.get(x, 0) for x in sources))
                forced = sp.Add(*(carried[x][key] * forcing[x].xreplace({TIME: since}) for x in sources))
                solved[key] = free + _integral(forced, since, sp.S.Zero)
        return solved

    def _propagator(self, block: list[Key], source: Key, since: sp.Symbol) -> dict[Key, sp.Expr]:
        """The block's solution at TIME, from a unit mass in one unknown at the time `since`."""
        inner = {key: {other: x for other, x in self.rows[key].items() if other in block} for key in block}
        alone = Evolution(inner, {source: sp.S.One})
        if not alone._entries.has(TIME):
            return dict(zip(block, alone._values([{key: sp.S.One} for key in block], TIME - since), strict=True))
        if len(block) > 1:
            raise NotDerived("the moment equations have no closed form where a switching rate depends on time")
        x = sp.Dummy("x", positive=True)
        return {source: sp.exp(_integral(inner[source][source].xreplace({TIME: x}), x, since))}


def _combination(field: Field, form: Row[Key], transforms: Mapping[Key, Ratio]) -> Ratio:
    # Unknowns of one weight are summed first, for their poles often cancel.
    sums: dict[sp.Expr, Ratio] = {}
    for key, weight in form.items():
        if weight != 0:
            sums[weight] = sums.get(weight, field.zero) + transforms.get(key, field.zero)
    return sum((multiplied(field, total, weight, TIME) for weight, total in sums.items() if total), field.zero)


def _integral(integrand: sp.Expr, variable: sp.Symbol, lower: sp.Expr) -> sp.Expr:
    """Up to TIME."""
    field = transform_field([integrand], variable)
    try:
        transform = multiplied(field, field.of(1 / S), integrand, variable) / field.of(S)
    except NoTransform:
        return _standing(integrand, variable, lower)
    return inverse_transform(field, transform, TIME) - inverse_transform(field, transform, lower)


@cache
def _variable(depth: int) -> sp.Symbol:
    """One for each depth of nesting, so that equal integrals are written alike."""
    return sp.Dummy(f"r_{depth}" if depth else "r", positive=True)


def _standing(integrand: sp.Expr, variable: sp.Symbol, lower: sp.Expr) -> sp.Expr:
    """The integral of g (integral of g)^k is a power, so that the variance of a Poisson law comes out as its mean."""
    inner = {
        x: sp.Dummy() for x in integrand.atoms(sp.Integral) if [limit[1:] for limit in x.limits] == [(lower, variable)]
    }
    masked = integrand.xreplace(inner)
    split = masked.xreplace({x: sp.expand_power_exp(sp.exp(sp.expand(x.args[0]))) for x in masked.atoms(sp.exp)})
    powers = coefficients(split, *inner.values()) if len(inner) == 1 else None
    terms = []
    for k, weight in enumerate(powers or [split.xreplace({name: x for x, name in inner.items()})]):
        constant, rest = shorter(weight).as_independent(variable, as_Add=False)
        if powers and weight != 0:
            (known,) = inner
            ratio = shorter(rest / known.function.xreplace({known.limits[0][0]: variable}))
            if not ratio.has(variable):
                terms.append(constant * ratio * known.xreplace({variable: TIME}) ** (k + 1) / (k + 1))
                continue
            rest *= known**k
        if weight != 0:
            x = _variable(len({x for integral in rest.atoms(sp.Integral) for x in integral.variables}))
            terms.append(constant * sp.Integral(rest.xreplace({variable: x}), (x, lower, TIME)))
    return sp.Add(*terms)


def _turns(entries: sp.Tuple) -> list[sp.Expr]:
    """The times at which the conditions in the entries change, in order; none unless their order is plain."""
    lines = [coefficients(x.lhs - x.rhs, TIME) for x in entries.atoms(Relational) if x.has(TIME)]
    if not all(line and len(line) == 2 and sign(line[1]) for line in lines):
        return []
    turns = {turn for line in lines if line and sign(turn := -line[0] / line[1]) not in (0, -1)}
    if any(sign(a - b) is None for a, b in itertools.combinations([0, *turns], 2)):
        return []
    return sorted(turns, key=lambda turn: sum(sign(turn - other) == 1 for other in turns))


def _from(row: Row[Key], first: sp.Expr, inside: sp.Expr) -> Row[Key]:
    """In the time since `first`, with its conditions as they are at the time `inside`."""

    def settled(relation: Relational) -> sp.Basic:
        return relation.func(sign((relation.lhs - relation.rhs).xreplace({TIME: inside})), 0)

    relations = {x: settled(x) for x in sp.Tuple(*row.values()).atoms(Relational) if x.has(TIME)}
    return {key: x.xreplace(relations).xreplace({TIME: TIME + first}) for key, x in row.items()}
