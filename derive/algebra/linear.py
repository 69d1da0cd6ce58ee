"""Sparse linear systems over rational functions."""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import sympy as sp

from derive.algebra.field import Field
from derive.algebra.rational import MAX_TERMS, Polynomial, Ratio, TooLarge, common_denominator, times

Key = TypeVar("Key", bound=Hashable)
Row = dict[Any, Ratio]
CONSTANT = object()
MAX_EXPANDED = 12


@dataclass(frozen=True)
class Elimination:
    values: dict[Any, Ratio]
    minors: list[Ratio]  # the leading principal ones of a square system, up to the first that is 0


Solved = tuple[dict[Any, Polynomial], list[Polynomial]]  # numerators, with the denominator under CONSTANT; minors


def eliminate(field: Field, rows: Sequence[Row], unknowns: Sequence[Any]) -> Elimination | None:
    """Solve `sum(row[key] * key) + row[CONSTANT] = 0`; None unless there is exactly one solution."""
    one = field.one.numerator
    shared = Ratio(common_denominator(row[CONSTANT] for row in rows if CONSTANT in row) or one)
    scaled = [{key: x * shared if key is CONSTANT else x for key, x in row.items() if x} for row in rows]
    scales = [common_denominator(row.values()) or one for row in scaled]
    whole = [
        {key: x.numerator * (scale / x.denominator) for key, x in row.items()}
        for row, scale in zip(scaled, scales, strict=True)
    ]
    method = _by_minors if len(rows) == len(unknowns) <= MAX_EXPANDED else _by_bareiss
    if (solved := method(whole, unknowns, one)) is None:
        return None
    numerators, minors = solved
    values = {unknown: Ratio.reduced(numerators[unknown], numerators[CONSTANT]) / shared for unknown in unknowns}
    return Elimination(values, list(map(Ratio.reduced, minors, itertools.accumulate(scales, times))))


def _by_minors(rows: list[dict[Any, Polynomial]], unknowns: Sequence[Any], one: Polynomial) -> Solved | None:
    """Cramer's rule, expanding row by row. With many symbols it is the quicker: it never multiplies two minors."""
    columns, zero = [*unknowns, CONSTANT], one - one
    minors, leading = {0: one}, []  # by the set of their columns, as bits
    for depth, row in enumerate(rows, 1):
        larger: dict[int, Polynomial] = {}
        for (used, minor), (column, key) in itertools.product(minors.items(), enumerate(columns)):
            if key in row and not used >> column & 1:
                term = times(minor, -row[key] if (used >> column).bit_count() % 2 else row[key])
                larger[used | 1 << column] = larger.get(used | 1 << column, zero) + term
        if sum(map(len, larger.values())) > 20 * MAX_TERMS:
            raise TooLarge
        minors = larger
        leading.append(minors.get(2**depth - 1, zero))
    every = 2 ** len(columns) - 1
    numerators = {key: minors.get(every - 2**column, zero) * (-1) ** column for column, key in enumerate(columns)}
    return None if numerators[CONSTANT].is_zero() else (numerators, leading)


def _by_bareiss(rows: list[dict[Any, Polynomial]], unknowns: Sequence[Any], one: Polynomial) -> Solved | None:
    """Elimination with exact divisions. A row is scaled only when a step changes it, so a sparse system stays cheap."""
    zero, determinant = one - one, one
    remaining = [(row, one) for row in rows]  # each with the pivot of the last step that changed it
    solved, minors = [], []
    for unknown in unknowns:
        index = next((index for index, (row, _) in enumerate(remaining) if unknown in row), None)
        if index is None:
            return None
        chosen, divisor = remaining.pop(index)
        pivots = {key: x if divisor is determinant else times(x, determinant) / divisor for key, x in chosen.items()}
        determinant = pivots.pop(unknown)
        solved.append((unknown, determinant, pivots))
        minors.append(zero if index else determinant)
        for position, (row, divisor) in enumerate(remaining):
            if (weight := row.pop(unknown, None)) is not None:
                updated = {
                    key: (times(row.get(key, zero), determinant) - times(weight, pivots.get(key, zero))) / divisor
                    for key in {**row, **pivots}
                }
                remaining[position] = {key: x for key, x in updated.items() if not x.is_zero()}, determinant
    if any(row for row, _ in remaining):
        return None
    numerators = {CONSTANT: determinant}
    for unknown, pivot, others in reversed(solved):
        numerators[unknown] = -sum((times(x, numerators[key]) for key, x in others.items()), zero) / pivot
    return numerators, minors


def in_field(rows: Sequence[Mapping[Any, sp.Expr]], *symbols: sp.Expr) -> tuple[Field, list[Row]]:
    field = Field([*symbols, *(entry for row in rows for entry in row.values())])
    return field, [{key: field.of(entry) for key, entry in row.items()} for row in rows]


def solve(
    rows: Sequence[Mapping[Any, sp.Expr]], unknowns: Sequence[Key], named: bool = False
) -> dict[Key, sp.Expr] | None:
    """`eliminate`, from and to SymPy."""
    field, converted = in_field(rows)
    found = eliminate(field, converted, unknowns)
    return {unknown: field.expression(value, named) for unknown, value in found.values.items()} if found else None


def add(row: dict[Any, sp.Expr], key: Any, entry: sp.Expr) -> None:
    row[key] = row.get(key, sp.S.Zero) + entry


Flow = tuple[Key, Key, sp.Expr]  # source, target, rate


def balance_equations(flows: Sequence[Flow], nodes: Sequence[Key], counted: Sequence[Key]) -> list[dict[Any, sp.Expr]]:
    """For the stationary weights of a finite chain, of which those `counted` sum to 1."""
    rows: dict[Key, dict[Any, sp.Expr]] = {node: {} for node in nodes}
    for source, target, rate in flows:
        add(rows[target], source, rate)
        add(rows[source], source, -rate)
    return [*list(rows.values())[:-1], {CONSTANT: sp.S.NegativeOne, **dict.fromkeys(counted, sp.S.One)}]


def balance(
    flows: Sequence[Flow], nodes: Sequence[Key], counted: Sequence[Key], named: bool = False
) -> dict[Key, sp.Expr] | None:
    return solve(balance_equations(flows, nodes, counted), nodes, named)
