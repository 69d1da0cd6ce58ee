"""The linear-noise approximation: its equations, its fixed point, and its error."""

from contextlib import suppress

import sympy as sp

from derive.errors import NotDerived
from derive.language.syntax import call
from derive.reporting.document import Block, Code, listed, rounded, say, table
from derive.reporting.sheet import Sheet
from derive.reporting.steps.reductions import has_all_values, relative_errors
from derive.solvers.linear_noise.solution import LinearNoise


def equations(sheet: Sheet) -> list[Block]:
    if not sheet.model.approximation:
        return []
    noise, glossary = sheet.solutions.part(LinearNoise), sheet.glossary
    rates, time = noise.equations, sheet.model.time or sheet.glossary.variable("t")
    time = sheet.time if sheet.time in glossary.variables and not sheet.model.time else time
    amounts = {x: sp.Symbol(glossary.letter(f"phi_{x.name}"), positive=True) for x in rates.free}
    glossary.variables |= set(amounts.values())
    drifts = (
        sheet.premise(call("diff", sheet.node(amount), sheet.node(time)), drift.xreplace(amounts), as_given=True)
        for amount, drift in zip(amounts.values(), rates.drift, strict=True)
    )
    opening = "Let {} be the mean {} of {}. Mass action is taken for large counts, and the rate equations are"
    names = listed(Code(x.name) for x in rates.free)
    symbols, noun = listed(map(sheet.math, amounts.values())), "amounts" if rates.free[1:] else "amount"
    blocks = [say(opening, symbols, noun, names), *sheet.display(*drifts)]
    jacobian, diffusion, covariance = (glossary.letter(letter) for letter in ("J", "D", "Sigma"))
    matrices = [
        sheet.matrix([[sheet.shortened(x) for x in row] for row in matrix.xreplace(amounts).tolist()], label)
        for matrix, label in ((rates.jacobian, jacobian), (rates.diffusion, diffusion))
    ]
    template = "The covariance {} changes at the rate {} plus its transpose plus {}, with the Jacobian and diffusion"
    j, d, c = (sheet.math(sp.Symbol(label)) for label in (jacobian, diffusion, covariance))
    blocks += [say(template, c, j.join("*", " ", [j, c]), d), *sheet.display(*matrices)]
    if sheet.time is None:
        with suppress(NotDerived):  # the moments give the cause
            point = noise.fixed_point
            values = [sheet.premise(amounts[x], point.written(value)) for x, value in point.amounts.items()]
            blocks += [say("The stationary state is the stable fixed point"), *sheet.display(*values)]
    return [*blocks, say("The moments and the correlations below are those of this approximation.")]


def error(sheet: Sheet) -> list[Block]:
    if not sheet.model.approximation or not has_all_values(sheet):
        return []
    rows = [
        (x.channel, rounded(x.mean, 6), rounded(x.variance, 6), *relative_errors(x.mean_error, x.variance_error))
        for x in sheet.derivation.approximation_error()
    ]
    header = ("Count", "Exact mean", "Exact variance", "Error of the mean", "Error of the variance")
    return [say("The approximation against a numerical solution of the master equation:"), table(header, rows)]
