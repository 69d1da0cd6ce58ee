"""The master equation, and the equations of the generating functions."""

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.series import PUBLIC_Z, Z
from derive.errors import NotDerived
from derive.language.quantities import Quantity
from derive.reporting.document import Block, say, sentence
from derive.reporting.mathematics.shortening import length
from derive.reporting.mathematics.trees import in_order
from derive.reporting.sheet import Sheet
from derive.reporting.steps.reductions import burst_law

MOST_ELIMINATED = 4  # states, where the law is known without the scalar equation
LONGEST_SCALAR = 250
LONGEST_COMPARED = 45  # past this, shortening every form of an equation would be slow


def master_equation(sheet: Sheet) -> list[Block]:
    if not sheet.model.species:
        return []
    master = sheet.derivation.master
    lines = [
        sheet.equation(
            sp.S.Zero if line.instant else sheet.quantity("ddt", line.state, *line.counts),
            line.right_side,
            condition=line.condition,
        )
        for line in master.lines
    ]
    blocks = sheet.display(*lines)
    if len(master.species) == 1 and sheet.count not in master.species:
        blocks.insert(0, say("Here and in the next step, the probabilities are those of the true count."))
    if master.instant:
        blocks.append(say("A line with 0 on its left is that of an instant state, or of a batch while it is made."))
    if master.support is None:
        blocks.append(say("A probability is 0 wherever a count is negative."))
    return [*blocks, *(burst_law(sheet) if sheet.derivation.reduction is None else [])]


def generating_functions(sheet: Sheet) -> list[Block]:
    support = sheet.derivation.master.support if sheet.model.species else None
    if not sheet.model.species or (support and not support.tail):  # a finite chain needs none
        return []
    system = sheet.derivation.system
    several = len(system.variables) > 1
    renamed = {z: sp.Symbol(sheet.glossary.letter(z.name), real=True) if several else Z for z in system.variables}
    equations = [sheet.equation(sp.S.Zero, side.xreplace(renamed)) for side in system.right_sides.values() if side != 0]
    kind = "partial differential" if several else "differential"
    noun = "equations" if len(equations) > 1 else "equation"
    blocks = [
        say(f"In the stationary state, the master equation becomes the {kind} {noun}"),
        *sheet.display(*equations),
    ]
    if system.instant:
        blocks.append(say("For an instant state, or a batch while it is made, G generates weights, not probabilities."))
    return blocks if several else [*blocks, *_scalar(sheet, len(equations))]


def _scalar(sheet: Sheet, equations: int) -> list[Block]:
    derivation = sheet.derivation
    try:
        if equations > MOST_ELIMINATED and sheet.has_law:
            return []
        scalar = derivation.scalar
        if length(scalar.equation) > LONGEST_SCALAR:
            raise NotDerived(f"the scalar equation has order {scalar.order} and is too long to print")
    except NotDerived as error:
        recurrence = "The lines of the master equation, set to 0, are a recurrence for the probabilities."
        return [say("{} {}", sentence(str(error)), recurrence)]
    (n,) = sheet.model.species
    blocks: list[Block] = []
    if equations > 1:
        equation = scalar.equation.xreplace({PUBLIC_Z: Z})
        blocks += [say("Elimination leaves one equation for the count,"), *_shortest_form(sheet, equation)]
    blocks.append(say("Its coefficients give the recurrence"))
    return blocks + _shortest_form(sheet, scalar.recurrence(n), sp.Ge(n, scalar.start))


def _shortest_form(sheet: Sheet, vanishing: sp.Expr, condition: sp.Basic = sp.true) -> list[Block]:
    """The equation from its highest term down, divided by the constant that makes it shortest."""
    terms = [term.as_independent(Quantity, as_Add=False) for term in sp.Add.make_args(vanishing)]
    terms.sort(key=lambda term: _order_or_shift(term[1]), reverse=True)
    leading = terms[0][0]
    variables = [symbol for symbol in leading.free_symbols if symbol == Z or symbol.is_integer]
    content = leading.as_independent(*variables, as_Add=False)[0] if variables else leading
    origin = leading.xreplace(dict.fromkeys(variables, sp.S.Zero))
    sign = -1 if origin.is_negative or (origin == 0 and content.is_negative) else 1
    forms = [
        [tidy(weight / divisor) * unknown for weight, unknown in terms]
        for divisor in dict.fromkeys([sp.S(sign), origin, content])
        if divisor != 0
    ]
    compared = length(vanishing) <= LONGEST_COMPARED
    best = min(forms, key=lambda form: round(sum(length(sheet.shortened(t) if compared else t) for t in form), 3))
    return sheet.display(sheet.equation(sp.S.Zero, in_order(list(map(sheet.node, best))), condition=condition))


def _order_or_shift(unknown: sp.Expr) -> tuple[bool, int]:
    """The order of a derivative, or the shift of a count. Boundary probabilities are lowest."""
    if isinstance(unknown, sp.Derivative):
        return True, int(unknown.derivative_count)
    shift, variable = unknown.args[-1].as_coeff_Add()
    return variable != 0, int(shift)
