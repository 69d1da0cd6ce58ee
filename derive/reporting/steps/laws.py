"""The law, stationary or in time: when it exists, its closed form, and what the parameters of that form are."""

from contextlib import suppress
from dataclasses import replace

import sympy as sp

from derive.algebra.field import shorter
from derive.algebra.series import Hyper, Term, Z, value_at
from derive.errors import NotDerived
from derive.language.quantities import WHOLE, Generating, Label, Occupancy, Probability
from derive.language.syntax import name
from derive.model.records import Model
from derive.model.support import closed_class
from derive.reporting.document import Block, Code, Display, Equation, Text, listed, say, sentence, text
from derive.reporting.named_law import NamedSolution, has_normaliser
from derive.reporting.sheet import Sheet
from derive.reporting.steps.characteristics import along_characteristic
from derive.reporting.steps.scheme import named_states

MOST_STATES_SHOWN = 4
MOST_MATRIX_ROWS = 5
MOST_MARGINALS = 4


def law(sheet: Sheet) -> list[Block]:
    if sheet.model.approximation:
        return []
    blocks, whole = _existence(sheet), Generating(WHOLE, *sheet.points)
    try:
        generating, condition = sheet.derived(whole)
    except NotDerived as error:
        cause = str(error) if str(error).startswith(("no ", "the ")) else f"no closed form was found: {error}"
        blocks.append(say("{} A generated module computes it numerically.", sentence(cause)))
        return [*blocks, *_true_law(sheet), *along_characteristic(sheet), *_marginals(sheet)]
    probability, generating = Probability(WHOLE, *sheet.counts), sheet.arranged(generating)
    equations, missing = [sheet.equation(whole, generating, condition=condition)], []
    try:
        if _is_unwieldy(formula := sheet.derived(probability)[0]):
            raise NotDerived("their formula is long, and the JSON and the Python interface give it")
        equations.append(sheet.equation(probability, sheet.arranged(formula)))
    except NotDerived as error:
        missing.append(say("The probabilities are its Taylor coefficients. {}", sentence(str(error))))
    is_series = sheet.has_law and bool(sheet.model.species)
    if is_series:
        observed = "" if sheet.shows_true_counts else " The observed count has the law"
        blocks.append(say("{}{}", sheet.sentence(sheet.derivation.law.method), observed))
    elif sheet.model.species:
        blocks.append(say("{} has the generating function", _subject(sheet)))
    blocks.append(Display(tuple(equations)))
    if sheet.has_law:
        _define_normaliser(sheet)
        blocks += [*_eigenvalues(sheet), *_inflation(sheet)]
    blocks += [*sheet.where(), *missing, *_family(sheet), *_marginals(sheet), *sheet.poles(whole)]
    if is_series:
        proof = sheet.derivation.proof or "The substitution of this law into its equations was not proved."
        blocks.append(say("{}", sheet.sentence(proof)))
    return blocks


def _is_unwieldy(probability: sp.Expr) -> bool:
    """Whether it has several sums over special functions."""
    return sum(each.has(sp.hyper) for each in probability.atoms(sp.Sum)) > 1


def _subject(sheet: Sheet) -> Text:
    noun = "count" if len(sheet.points) == 1 else "joint law"
    noun = noun if sheet.shows_true_counts else f"observed {noun}"
    return text(f"The {noun}") if sheet.time is None else text(f"At the time {{}}, the {noun}", sheet.math(sheet.time))


def _marginals(sheet: Sheet) -> list[Block]:
    if not 1 < len(points := sheet.points) <= MOST_MARGINALS:
        return []
    equations, missing = [], []
    for point, channel in zip(points, sheet.model.observation.channels, strict=True):
        marginal = Generating(WHOLE, *(x if x == point else sp.S.One for x in points))
        try:
            value, condition = sheet.derived(marginal)
        except NotDerived:
            missing.append(sheet.math(name(channel.name)) if channel.name.isidentifier() else Code(channel.name))
            continue
        equations.append(sheet.equation(marginal, sheet.arranged(value), condition=condition))
    blocks = [say("The marginal laws are given by"), *sheet.display(*equations)] if equations else []
    return (
        [*blocks, say("No closed form was found for the law of {} alone.", listed(missing, " or "))]
        if missing
        else blocks
    )


def _existence(sheet: Sheet) -> list[Block]:
    derivation, blocks = sheet.derivation, list[Block]()
    existence = derivation.stationary.existence if sheet.time is None else sp.true
    if derivation.condition is not sp.true:
        template = "The model needs {}." if existence in (None, sp.true) else "A stationary law exists if {}."
        parts = sorted(sp.And.make_args(derivation.condition), key=str)
        blocks.append(say(template, listed(sheet.math(part, as_given=True) for part in parts)))
    if existence is None and sheet.model.species:
        blocks.append(say("Whether a stationary law exists was not decided. What follows holds where one does."))
    return blocks


def _true_law(sheet: Sheet) -> list[Block]:
    if not sheet.has_law:
        return []
    shown = sheet.premise(Generating(WHOLE, Z), value_at(sheet.solution.law.total.expanded, Z))
    return [say("Before the measurement, the count has the generating function"), *sheet.display(shown)]


def _define_normaliser(sheet: Sheet) -> None:
    """As the numerator of G at 1, in the names that G has brought."""
    if isinstance(solution := sheet.solution, NamedSolution) and (normaliser := solution.normaliser) is not None:
        series = tuple(replace(term, constant=sp.S.One) for term in solution.law.total.series)
        numerator = sheet.arranged(value_at(series, Z))
        sheet.glossary.meanings[normaliser] = sheet.shortened(numerator.xreplace({sheet.z: sp.S.One}))


def _inflation(sheet: Sheet) -> list[Block]:
    """The zero inflation by its odds, which are far shorter than it is."""
    solution, total = sheet.solution, sheet.derivation.law.total
    if not isinstance(solution, NamedSolution) or (w := solution.inflation) is None or w in sheet.explained:
        return []
    sheet.explained.add(w)
    odds, against, family = total.atom / total.weight, sp.S.One, sheet.derivation.family
    if family and family.excess is not None and family.w == total.atom:
        odds, against = family.excess, 1 / value_at(total.series, 0)
    constant = sheet.glossary.define(sheet.glossary.letter("K"), odds)
    sheet.explained.add(constant)
    equations = [
        sheet.definition(w, constant / (constant + against), False),
        sheet.definition(constant, _linear(odds), False),
    ]
    return [say("The zero inflation is"), Display(tuple(equations))]


def _linear(expression: sp.Expr) -> sp.Expr:
    """As a sum over the hypergeometric constants in it, if it is linear in them."""
    functions = sorted(expression.atoms(sp.hyper), key=sp.default_sort_key)
    marks = {function: sp.Dummy() for function in functions}
    marked = expression.xreplace(marks)
    weights = [shorter(marked.diff(mark)) for mark in marks.values()]
    if not marks or any(weight.has(*marks.values()) for weight in weights):
        return expression
    rest = marked.xreplace(dict.fromkeys(marks.values(), sp.S.Zero))
    return rest + sp.Add(*(weight * function for weight, function in zip(weights, functions, strict=True)))


def _family(sheet: Sheet) -> list[Block]:
    if (family := sheet.solution.family if sheet.has_law else sheet.derivation.family) is None:
        return []
    parts = {"mean": family.mean} if family.h == 0 else {"shape": family.lam, "scale": family.h}
    if family.w != 0:
        parts["zero inflation"] = family.w
    described = listed((f"{label} ", sheet.math(value)) for label, value in parts.items())
    return [say(f"This is the {family.name} law with {{}}.", described)]


def _promoter(model: Model) -> tuple[dict[tuple[str, str], sp.Expr], str, sp.Expr] | None:
    """The switching rates, the active state and the decay rate, if only these and one constant synthesis are there."""
    (count,), switching = model.species, dict[tuple[str, str], sp.Expr]()
    active, decay = set(), dict.fromkeys(model.states, sp.S.Zero)
    for jump in model.jumps:
        stays, constant = jump.source == jump.target, not jump.rate.has(count)
        if jump.bursts:
            return None
        if not stays and constant and jump.change == (0,):
            switching[jump.source, jump.target] = switching.get((jump.source, jump.target), 0) + jump.rate
        elif stays and constant and jump.change == (1,):
            active.add(jump.source)
        elif stays and jump.change == (-1,) and not (jump.rate / count).has(count):
            decay[jump.source] += jump.rate / count
        else:
            return None
    simple = len(active) == len(set(decay.values())) == 1 and not model.instant
    return (switching, active.pop(), decay[model.states[0]]) if simple else None


def _eigenvalues(sheet: Sheet) -> list[Block]:
    """With one active state, the parameters of the hypergeometric function are eigenvalues of the switching matrix."""
    model = sheet.model
    if len(model.states) < 3 or not (promoter := _promoter(model)):
        return []
    match sheet.derivation.law.total.series:
        case (Term(_, (Hyper(upper, lower, _, 1),)),) if len(upper) == len(lower) == len(model.states) - 1:
            switching, active, decay = promoter
        case _:
            return []
    label = sheet.glossary.letter("Q")
    matrix, scaled = sheet.math(sp.Symbol(label)), sheet.math(-sp.Symbol(label) / decay, as_given=True)
    template = (
        "The lower parameters of {} are the eigenvalues of {} that are not 0, and the upper ones are the eigenvalues "
        "of {} without the row and the column of {}. They may be complex. "
    )
    opening = (sheet.math(Generating(WHOLE, Z)), scaled, scaled, named_states([active]))
    if len(model.states) > MOST_MATRIX_ROWS:
        ending = "The switching matrix {} has the rate from each state to each other one, and its rows add up to 0."
        blocks: list[Block] = [say(template + ending, *opening, matrix)]
    else:
        rows = [[sp.S(switching.get((source, target), 0)) for target in model.states] for source in model.states]
        for index, row in enumerate(rows):
            row[index] = sp.Mul(-1, total, evaluate=False) if (total := sp.Add(*row)).is_Add else -total
        ending = "With {} in this order, the switching matrix is"
        blocks = [say(template + ending, *opening, named_states(model.states)), Display((sheet.matrix(rows, label),))]
    # The matrix defines them better than a polynomial whose coefficients are too long to print.
    sheet.explained |= {name for name, roots in sheet.glossary.roots.items() if len(roots.names) > 2}
    return blocks


def by_state(sheet: Sheet) -> list[Block]:
    model = sheet.model
    if not 1 < len(model.timed) <= MOST_STATES_SHOWN or model.approximation:
        return []
    equations: list[Equation] = []
    shown = []
    for state in model.timed:
        quantities = [Generating(Label(state), Z), Occupancy(Label(state))]
        if sheet.has_law and model.species and (support := closed_class(model)).levels:
            # A state that lives at one count is best described by its probability there.
            holds = support.holds(state, model.species[0])
            quantities = quantities[1:] if isinstance(holds, sp.Eq) else quantities
        for quantity in quantities if sheet.has_law else quantities[-1:]:
            with suppress(NotDerived):
                value = sheet.derived(quantity)[0]
                if isinstance(quantity, Occupancy) and len(quantities) > 1 and has_normaliser(sheet.solution):
                    value = Generating(Label(state), 1)
                equations.append(sheet.equation(quantity, sheet.arranged(value)))
                shown.append(quantity)
    return [*sheet.display(*equations), *sheet.poles(*shown)]
