"""Rates that depend on time: where they switch, and their Taylor series between the switches."""

import functools
import operator
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal, getcontext

import numpy as np
import sympy as sp
from flint import arb, arb_series, fmpq
from sympy.core.relational import Relational

from derive.errors import InputError
from derive.reference.box import Graph
from derive.reference.limits import Undecided, check_time
from derive.reference.network import Network
from derive.reference.rates import from_ball
from derive.reference.taylor import Analytic, analytic, coefficients, series_of

_MOST_PIECES = 400
_MOST_PANELS = 3000
_MOST_SWING = 8  # a panel's length times the change of a rate in it: the series loses about so many digits


def _function(formula: sp.Expr) -> Analytic:
    return analytic(formula, list(formula.free_symbols))


def _coefficients(function: Analytic, at: arb, scale: fmpq, terms: int) -> list[arb]:
    """Of function(at + scale x)."""
    return coefficients(function, [arb_series([at, arb(scale)])], terms)


def _span(begin: fmpq, end: fmpq) -> arb:
    return arb(begin).union(arb(end))


def pieces(
    network: Network, clock: sp.Symbol, begin: fmpq, end: fmpq, deadline: float | None
) -> list[tuple[Network, fmpq, fmpq]]:
    """The stretches between switches, each with rates that have no case in the time."""
    rates = sp.Tuple(*(reaction.rate for reaction in network.reactions))
    kinks = [x for x in rates.atoms(sp.Min, sp.Max, sp.Abs, sp.floor, Relational) if x.has(clock)]
    inmost = [x for x in kinks if not any(argument.has(*kinks) for argument in x.args)]
    if not inmost:
        return [(network, begin, end)]
    switch = min(inmost, key=sp.default_sort_key)
    if switch.free_symbols != {clock}:
        raise Undecided("the reference cannot follow a switch whose time depends on a count; use the simulator")
    found = []
    for form, low, high in _cases(switch, begin, end, deadline):
        reactions = tuple(replace(x, rate=x.rate.xreplace({switch: form})) for x in network.reactions)
        found += pieces(replace(network, reactions=reactions), clock, low, high, deadline)
    return found


def _cases(switch: sp.Basic, begin: fmpq, end: fmpq, deadline: float | None) -> list[tuple[sp.Basic, fmpq, fmpq]]:
    """By bisection, down to the working precision."""
    shortest, waiting = min(end - begin, 1) / fmpq(10) ** getcontext().prec, [(begin, end)]
    found: list[tuple[sp.Basic, fmpq]] = []
    with series_of(1):
        arguments = list(map(_function, switch.args))
        for _ in range(_MOST_PIECES * 8 * getcontext().prec):
            check_time(deadline)
            if not waiting:
                starts = [begin, *(low for _, low in found[1:]), end]
                return [(form, *starts[at : at + 2]) for at, (form, _) in enumerate(found)]
            low, high = waiting.pop()
            if (form := _form(switch, arguments, _span(low, high))) is None:
                waiting += [((low + high) / 2, high), (low, (low + high) / 2)] if high - low > shortest else []
            elif not found or found[-1][0] != form:
                found.append((form, low))
            if len(found) > _MOST_PIECES:
                break
    raise Undecided(f"a rate switches more than {_MOST_PIECES} times, or at times that the reference cannot find")


def _form(switch: sp.Basic, arguments: list[Analytic], times: arb) -> sp.Basic | None:
    """What the switch is at all these times, if that is one thing."""
    values = [_coefficients(argument, times, fmpq(0), 1)[0] for argument in arguments]
    if isinstance(switch, sp.floor):
        whole = values[0].floor().unique_fmpz()
        return None if whole is None else sp.Integer(int(whole))
    if isinstance(switch, sp.Abs):
        return switch.args[0] if values[0] > 0 else -switch.args[0] if values[0] < 0 else None
    if isinstance(switch, Relational):
        return switch.func(1, 0) if values[0] > values[1] else switch.func(0, 1) if values[0] < values[1] else None
    beats = operator.gt if isinstance(switch, sp.Max) else operator.lt
    winners = (
        x for x, own in zip(switch.args, values, strict=True) if sum(beats(own, y) for y in values) == len(values) - 1
    )
    return next(winners, None)


def separated(network: Network, clock: sp.Symbol) -> tuple[Network, list[sp.Expr]]:
    """The network with rates in the counts alone, and each reaction's factor that holds the time.

    Where weights of an instant state vary, their factors make them probabilities.
    """
    reactions, factors = [], []
    for reaction in network.reactions:
        siblings = [x.rate for x in network.reactions if x.source == reaction.source]
        if not network.timed[reaction.source] and sp.Tuple(*siblings).has(clock):
            rate, factor = sp.S.One, reaction.rate / sp.together(sp.Add(*siblings))
            if factor.free_symbols - {clock} or not factor.has(clock):
                raise Undecided("the reference cannot follow weights of an instant state in both time and counts")
        elif reaction.rate.has(clock):
            rate, factor = _factors(reaction.rate, clock)
        else:
            rate, factor = reaction.rate, sp.S.One
        reactions.append(replace(reaction, rate=rate))
        factors.append(factor)
    return replace(network, reactions=tuple(reactions)), factors


def _factors(rate: sp.Expr, clock: sp.Symbol) -> tuple[sp.Expr, sp.Expr]:
    if isinstance(rate, sp.Piecewise) and len(rate.args) == 2 and rate.args[1] == (0, True):
        counted, factor = _factors(rate.args[0].expr, clock)
        return sp.Piecewise((counted, rate.args[0].cond), (0, True)), factor
    counted, factor = sp.factor_terms(rate).as_independent(clock, as_Add=False)
    constant, counted = (
        counted.as_independent(*counted.free_symbols, as_Add=False) if counted.free_symbols else (counted, sp.S.One)
    )
    # Only the whole rate is known not to be negative.
    return (counted, constant * factor) if counted.is_nonnegative else (sp.S.One, rate)


def shapes_of(graph: Graph, factors: Sequence[sp.Expr]) -> tuple[list[sp.Expr], np.ndarray]:
    """The different functions of time, and that of each edge; -1 for an edge that is constant."""
    shapes: dict[sp.Expr, int] = {}
    numbers = np.full(len(graph.sources), -1)
    for index, factor in enumerate(factors):
        if factor != 1 and len(edges := np.flatnonzero(graph.reactions == index)):
            used = [factor.has(count) for count in graph.network.species]
            points, places = np.unique(graph.counts[graph.sources[edges]] * used, axis=0, return_inverse=True)
            values = (
                dict(zip(graph.network.species, map(sp.Integer, point), strict=True)) for point in points.tolist()
            )
            numbers[edges] = np.array([shapes.setdefault(factor.xreplace(x), len(shapes)) for x in values])[places]
    return list(shapes), numbers


def panels(
    shapes: Sequence[sp.Expr], weights: Sequence[float], begin: fmpq, end: fmpq, accuracy: int, deadline: float | None
) -> list[tuple[fmpq, np.ndarray]]:
    """Lengths that add up to the stretch, each with the Taylor coefficients of every shape, for a variable up to 1.

    A shape's weight is the largest rate that it multiplies.
    """
    terms, length = accuracy * 2 // 3 + 6, end - begin
    found: list[tuple[fmpq, np.ndarray]] = []
    allowed = arb(10) ** -(accuracy + 2) / arb(end - begin)
    with series_of(terms + 1):
        functions = list(map(_function, shapes))
        while begin < end:
            length = min(2 * length, end - begin)
            for _ in range(200):
                check_time(deadline)
                if (rows := _panel(functions, weights, begin, length, terms, allowed)) is not None:
                    break
                length /= 2
            if rows is None or len(found) > _MOST_PANELS:
                raise Undecided(f"a rate is not smooth near the time {float(begin):.6g}, or changes too often")
            found.append((length, np.array(rows, object)))
            begin += length
    return found


def _panel(
    shapes: Sequence[Analytic], weights: Sequence[float], begin: fmpq, length: fmpq, terms: int, allowed: arb
) -> list[list[Decimal]] | None:
    rows = []
    for shape, weight in zip(shapes, weights, strict=True):
        remainder = _coefficients(shape, _span(begin, begin + length), length, terms + 1)[-1]
        if not abs(remainder) * weight < allowed:
            return None
        row = _coefficients(shape, arb(begin), length, terms)
        if not sum(map(abs, row[1:])) * weight * length < _MOST_SWING:
            return None
        for step in range(1, 17):
            value = functools.reduce(lambda total, term: total * fmpq(2 * step - 1, 32) + term, row[::-1])
            if value * weight < -allowed:
                raise InputError(f"a rate is negative at the time {float(begin + length * (2 * step - 1) / 32):.6g}")
        rows.append([Decimal(0) if abs(x) * weight * terms < allowed else from_ball(x) for x in row])
    return rows
