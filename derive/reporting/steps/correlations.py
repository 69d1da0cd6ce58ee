"""The autocovariance and the spectrum of the true counts, where their formulas are short."""

import itertools
from contextlib import suppress

import sympy as sp

from derive.algebra.roots import Root
from derive.errors import Unsupported
from derive.language import quantities as q
from derive.reporting.document import Block, Code, listed, say
from derive.reporting.mathematics.functions import breakable
from derive.reporting.mathematics.shortening import length
from derive.reporting.sheet import Sheet

MOST_UNKNOWNS = 4  # states times species; past this the formulas are long, and slow to find
LONGEST_TRIED, LONGEST_SHOWN = 200, 100


def correlations(sheet: Sheet) -> list[Block]:
    model, reduction = sheet.model, sheet.derivation.reduction
    size = len(sheet.derivation.process.expanded.timed) * len(model.species)
    if sheet.time is not None or not 0 < size <= MOST_UNKNOWNS or (reduction and reduction.binding):
        return []
    lag, frequency = sheet.glossary.variable("tau"), sheet.glossary.variable("omega")
    labels = [q.Label(count.name) for count in model.species] if model.species[1:] else [q.WHOLE]
    pairs = [*zip(labels, labels, strict=True), *itertools.combinations(labels, 2)]
    quantities = [*(q.Autocovariance(*pair, lag) for pair in pairs), *(q.Spectrum(x, frequency) for x in labels)]
    equations, shown, long = [], [], []
    for quantity in quantities:
        with suppress(Unsupported):
            value, condition = sheet.derived(quantity)
            if condition is sp.false:
                continue
            if not _is_short(sheet, value):
                long.append(Code(str(quantity)))
                continue
            for form, case in _cases(value):
                equations.append(sheet.equation(quantity, breakable(form), condition=sp.And(condition, case)))
            shown.append(quantity)
    if not equations:
        return []
    template = "Of the true {}, in the stationary state, at the lag {} and the angular frequency {}:"
    opening = say(template, "counts" if labels[1:] else "count", sheet.math(lag), sheet.math(frequency))
    blocks = [opening, *sheet.display(*equations), *sheet.poles(*shown, always=True)]
    return [*blocks, say("The Python interface gives the longer {}.", listed(long))] if long else blocks


def _is_short(sheet: Sheet, value: sp.Expr) -> bool:
    if length(value) > LONGEST_TRIED or value.has(Root, sp.hyper):
        return False
    return length(sheet.shortened(breakable(value))) <= LONGEST_SHOWN


def _cases(value: sp.Expr) -> list[tuple[sp.Expr, sp.Basic]]:
    """The lags within a delay and those beyond it get an equation each, for cases cannot be broken into lines."""
    if not isinstance(value, sp.Piecewise) or len(value.args) != 2 or value.args[1].cond is not sp.true:
        return [(value, sp.true)]
    (first, test), (second, _) = value.args
    return [(first, test), (second, sp.Not(test))]
