"""The equations along a characteristic, which give G where molecules act alone and there is no closed form."""

import sympy as sp

from derive.errors import NotDerived
from derive.language.quantities import Label
from derive.language.syntax import call
from derive.model.records import Before
from derive.reporting.document import Block, Equation, Text, joined, listed, say, text
from derive.reporting.mathematics.shortening import length
from derive.reporting.sheet import Sheet
from derive.solvers.characteristics.equation import CharacteristicEquation

MOST_STATES = 8
LONGEST_SOLUTION = 25


def along_characteristic(sheet: Sheet) -> list[Block]:
    try:
        found = sheet.derivation.characteristic
    except NotDerived:
        return []
    if len(found.states) > MOST_STATES:
        return []
    glossary, species = sheet.glossary, sheet.model.species
    age, points = glossary.variable("tau"), sheet.variables(len(species))
    stem, head = glossary.letter("U"), sp.Function(glossary.letter("H"))
    survivors = [sp.Function(glossary.letter(f"{stem}_{x}") if species[1:] else stem)(age) for x in species]
    meant = dict(zip((found.age, *found.survivors, *found.variables), (age, *survivors, *points), strict=True))
    unknowns = [head(Label(state), age) if found.states[1:] else head(age) for state in found.states]

    def changing(unknown: sp.Expr, rate: sp.Expr) -> Equation:
        return sheet.premise(call("diff", sheet.node(unknown), sheet.node(age)), rate.xreplace(meant))

    molecules, delayed = [], {delay.species: delay for delay in found.delays}
    for index, (survivor, motion, solution) in enumerate(zip(survivors, found.motion, found.solutions, strict=True)):
        if solution is not None and length(solution) <= LONGEST_SOLUTION:
            molecules.append(sheet.premise(survivor, solution.xreplace(meant)))
        elif index in delayed:
            return []
        else:
            molecules.append(changing(survivor, sp.collect(sp.expand(motion), found.survivors)))
    promoter = list(map(changing, unknowns, (found.switching + found.sources) * sp.Matrix(unknowns)))
    starts = listed(sheet.relation(u.func(0), z - 1) for u, z in zip(survivors, points, strict=True))
    opening = (
        "Molecules act alone, so {} follows from ordinary differential equations along a characteristic. Let {} be the "
        "generating function, less 1, of what one molecule made a time {} ago leaves in the true counts now. With {},"
    )
    middle = "Let {} be that of all that the gene has made in this time{}. It is 1 at {}, and"
    given = text(", given its state then") if found.states[1:] else ()
    return [
        say(opening, sheet.math(sp.Symbol("G")), listed(map(sheet.math, survivors), " or "), sheet.math(age), starts),
        *sheet.display(*molecules),
        say(middle, sheet.math(sp.Symbol(head.name)), given, sheet.relation(age, sp.S.Zero)),
        *sheet.display(*promoter),
        joined(_closing(sheet, found, sp.Symbol(head.name), sp.Symbol(stem))),
    ]


def _closing(sheet: Sheet, found: CharacteristicEquation, head: sp.Symbol, stem: sp.Symbol) -> list[Text]:
    model, age, sentences = sheet.model, sheet.glossary.variable("tau"), []
    letters = sheet.math(sp.Symbol("G")), sheet.math(head)
    if found.horizon is sp.oo:
        sentences.append(text("For the true counts, {} is the limit of {} as {} grows.", *letters, sheet.math(age)))
    else:
        template = "For the true counts, {} is the mean over the start of {} at {}, times {} for each molecule there."
        end = sheet.relation(age, found.horizon)
        sentences.append(text(template, *letters, end, sheet.math(1 + stem)))
        if isinstance(model.start, Before):
            sentences.append(text("The start is the stationary law of the earlier rates."))
    if model.extrinsic:
        sentences.append(text("It is then averaged over the cells."))
    return sentences
