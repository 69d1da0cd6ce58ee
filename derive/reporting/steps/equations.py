"""The master equation, and the equations of the generating functions."""

from dataclasses import replace

import sympy as sp

from derive.algebra.field import tidy
from derive.algebra.series import PUBLIC_Z, Z
from derive.errors import NotDerived
from derive.language.quantities import Generating, Label, Quantity
from derive.language.syntax import call
from derive.master.delays import EARLIER, SINCE
from derive.master.equation import Line
from derive.master.process import Process
from derive.model.changes import specialise
from derive.model.records import ONLY_STATE, Before, Feature
from derive.reporting.document import Block, Equation, Text, listed, say, sentence, text
from derive.reporting.mathematics.shortening import length
from derive.reporting.mathematics.trees import in_order
from derive.reporting.sheet import Sheet
from derive.reporting.steps.reductions import burst_law

MOST_ELIMINATED = 4  # states, where the law is known without the scalar equation
LONGEST_SCALAR = 250
LONGEST_COMPARED = 45  # past this, shortening every form of an equation would be slow


def _process(sheet: Sheet) -> Process:
    """Where binding is fast, that of the totals."""
    reduction, process = sheet.derivation.reduction, sheet.derivation.process
    if reduction and reduction.binding:
        totals = reduction.binding.totals
        process = Process(
            specialise(totals, {x: y for x, y in sheet.derivation.values.items() if x in totals.parameters})
        )
    return process if sheet.time is None else process.in_time


def _named(sheet: Sheet) -> set[str]:
    """The states that a claim can name."""
    return set(sheet.model.timed) & {*sheet.derivation.full.states, ONLY_STATE}


def _binds(sheet: Sheet) -> bool:
    return bool(sheet.derivation.reduction and sheet.derivation.reduction.binding)


def master_equation(sheet: Sheet) -> list[Block]:
    model = sheet.model
    if not model.species:
        return []
    if model.delays:
        return _delay_equation(sheet)
    master, blocks = _process(sheet).master, list[Block]()
    sheet.declare(master.states)
    if _binds(sheet):
        blocks.append(say("This is the equation of the total, free and bound. The later steps give the free count."))
    elif not sheet.shows_true_counts:
        noun = "count" if len(model.species) == 1 else "counts"
        blocks.append(say(f"Here and in the next step, the probabilities are those of the true {noun}."))
    if model.extrinsic:
        blocks.append(say("The equations are those of one cell, given {}.", _drawn(sheet)))
    if model.copies > 1 and len(model.states) > 1:
        blocks.append(say("Each state here lists the states of the copies of the gene."))
    blocks += sheet.display(*(_line(sheet, line) for line in master.lines))
    if master.instant:
        blocks.append(say("A line with 0 on its left is that of an instant state, or of a batch while it is made."))
    if master.support is None:
        blocks.append(say("A probability is 0 wherever a count is negative."))
    return [*blocks, *(burst_law(sheet) if sheet.derivation.reduction is None else [])]


def _drawn(sheet: Sheet) -> Text:
    return listed(sheet.math(each.symbol) for each in sheet.model.extrinsic)


def _line(sheet: Sheet, line: Line) -> Equation:
    left = sp.S.Zero if line.instant else sheet.quantity("ddt", line.state, *line.counts)
    right = line.right_side
    if Feature.DIVISION in sheet.model.features:
        right = right.replace(sp.Sum, lambda term, *limits: sp.Sum(sp.powsimp(term, combine="exp"), *limits))
    return _of_true_counts(sheet, sheet.equation(left, right, condition=line.condition), True)


def _of_true_counts(sheet: Sheet, equation: Equation, is_master: bool = False) -> Equation:
    """In a claim, P and G are those of the observed counts, and the model's own equations hold before any averaging."""
    is_hidden = bool(sheet.model.extrinsic) or _binds(sheet) or not set(_process(sheet).master.states) <= _named(sheet)
    is_hidden = is_hidden or (not is_master and bool(_process(sheet).system.instant))
    is_observed = sheet.shows_true_counts or is_master
    return equation if is_observed and not is_hidden else replace(equation, role="premise")


def _delay_equation(sheet: Sheet) -> list[Block]:
    opening = "With a fixed delay the counts are no Markov process, so they have no master equation."
    try:
        found = _process(sheet).delay_equation
    except NotDerived:
        return [say(opening)]
    sheet.declare(line.state for line in found.lines)
    earlier, since = (sp.Function(sheet.glossary.letter(letter)) for letter in ("R", "Q"))
    states = len(sheet.derivation.process.expanded.timed) > 1

    def renamed(side: sp.Expr) -> sp.Expr:
        side = side.replace(EARLIER, lambda state: earlier(state) if states else sp.S.One)
        return side.replace(SINCE, lambda state, n, first: since(state, n, first) if states else since(n))

    lines = [sheet.premise(sheet.quantity("ddt", x.state, *x.counts), renamed(x.right_side)) for x in found.lines]
    i, j, n = (sp.Symbol(sheet.glossary.letter(letter)) for letter in "ijn")
    delay = sheet.math(found.delay)
    meaning = text(
        "{} is the probability that {} molecules are made within {}.", sheet.math(since(n)), sheet.math(n), delay
    )
    if states:
        template = (
            "{} is the probability of the state {} one delay ago, and {} that of going from {} to {} within {} while "
            "{} molecules are made."
        )
        meaning = text(template, *map(sheet.math, (earlier(i), i, since(j, n, i), i, j)), delay, sheet.math(n))
    obeys = "obeys the same lines without the terms that hold it, from the count 0."
    return [
        say(f"{opening} From the time {{}} on, they obey the delay equation", delay),
        *sheet.display(*lines),
        say(f"{{}} {{}} {obeys}", meaning, sheet.math(sp.Symbol(since.name))),
    ]


def generating_functions(sheet: Sheet) -> list[Block]:
    model = sheet.model
    if not model.species or model.delays or model.approximation or _binds(sheet):
        return []
    process = _process(sheet)
    if (support := process.master.support) and not support.tail:  # a finite chain needs none
        return []
    system = process.system
    sheet.declare(system.forms)
    variables = sheet.variables(len(system.variables))
    renamed = dict(zip(system.variables, variables, strict=True))
    time = None if sheet.time is None else model.time or _time_variable(sheet)
    equations = []
    for state, side in system.right_sides.items():
        changes = time is not None and state not in system.instant
        function = sheet.node(Generating(Label(state), *variables))
        left = call("diff", function, sheet.node(time)) if changes else sp.S.Zero
        if side != 0 or changes:
            equation = _of_true_counts(sheet, sheet.equation(left, side.xreplace(renamed)))
            equations.append(equation if time == sheet.time else replace(equation, role="premise"))
    kind = "partial differential" if len(variables) > 1 or time is not None else "differential"
    if Feature.DIVISION in model.features:
        has_derivative = time is not None or any(side.has(sp.Derivative) for side in system.right_sides.values())
        kind = f"functional {kind}" if has_derivative else "functional"
    noun = "equations" if len(equations) > 1 else "equation"
    opening = "In the stationary state, the" if time is None else "The"
    blocks = [say(f"{opening} master equation becomes the {kind} {noun}"), *sheet.display(*equations)]
    if system.instant:
        blocks.append(say("For an instant state, or a batch while it is made, G generates weights, not probabilities."))
    if time is not None:
        return [*blocks, *_start(sheet, process, renamed)]
    is_scalar = len(variables) == 1 and not model.features and sheet.derivation.stationary.is_plain
    return [*blocks, *_scalar(sheet, len(equations))] if is_scalar else blocks


def _time_variable(sheet: Sheet) -> sp.Symbol:
    return sheet.time if sheet.time in sheet.glossary.variables else sheet.glossary.variable("t")


def _start(sheet: Sheet, process: Process, renamed: dict[sp.Symbol, sp.Symbol]) -> list[Block]:
    if isinstance(sheet.model.start, Before):
        return [say("At time 0, the generating functions are the stationary ones of the earlier rates.")]
    starts = (
        sheet.relation(Generating(Label(state), *renamed.values()), start.xreplace(renamed))
        for state, start in process.start_generating.items()
    )
    return [say("At time 0, {}.", listed(starts))]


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
    equation = sheet.equation(sp.S.Zero, in_order(list(map(sheet.node, best))), condition=condition)
    return sheet.display(_of_true_counts(sheet, equation))


def _order_or_shift(unknown: sp.Expr) -> tuple[bool, int]:
    """The order of a derivative, or the shift of a count. Boundary probabilities are lowest."""
    if isinstance(unknown, sp.Derivative):
        return True, int(unknown.derivative_count)
    shift, variable = unknown.args[-1].as_coeff_Add()
    return variable != 0, int(shift)
