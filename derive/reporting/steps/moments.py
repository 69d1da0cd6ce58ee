"""Moments, the quantities that a model defines, and what a measurement does to them."""

import itertools
from contextlib import suppress

import sympy as sp

from derive.errors import NotDerived, Unsupported
from derive.language import quantities as q
from derive.language.syntax import name
from derive.measurement.effects import variance_parts
from derive.model.records import count_symbol
from derive.reporting.document import Block, Equation, joined, listed, say, sentence, text
from derive.reporting.mathematics.shortening import length
from derive.reporting.mathematics.trees import times, total
from derive.reporting.sheet import Sheet

LONGEST_VARIANCE = 13
MOST_COVARIANCES = 4  # species


def moments(sheet: Sheet) -> list[Block]:
    model = sheet.model
    species = [q.Label(count.name) for count in model.species]
    several = len(species) > 1
    subjects = species if several else []
    if not several or (model.observation.is_single and not model.observation.is_direct):
        subjects = [*subjects, q.WHOLE]
    quantities = [kind(subject) for subject in subjects for kind in (q.Mean, q.Variance, q.Fano)]
    if len(species) <= MOST_COVARIANCES:
        quantities += [q.Covariance(*pair) for pair in itertools.combinations(species, 2)]
    missing: dict[str, list[q.Quantity]] = {}
    equations, conditional = [], False
    for quantity in quantities:
        try:
            value, condition = sheet.derived(quantity)
        except NotDerived as error:
            missing.setdefault(str(error), []).append(quantity)
            continue
        except Unsupported:  # a count that is always 0 has no Fano factor
            continue
        if condition is sp.false:
            value, condition = sp.oo, sp.true
        elif isinstance(quantity, q.Variance):
            value = _short_variance(sheet, quantity, value)
        conditional |= condition is not sp.true
        equations.append(sheet.equation(quantity, value, condition=condition))
    blocks = sheet.display(*equations, *([] if several else _factorial_moments(sheet)))
    blocks += sheet.poles(*quantities)
    if conditional:
        blocks.append(say("Outside its condition a moment is infinite, whatever its formula gives."))
    for cause, lacking in missing.items():
        blocks.append(say("No formula was found for {}. {}", listed(map(sheet.math, lacking), " or "), sentence(cause)))
    return blocks


def _short_variance(sheet: Sheet, quantity: q.Quantity, value: sp.Expr) -> sp.Expr:
    """A long variance is shown as the mean times the Fano factor."""
    if not sheet.glossary.written_out(value).free_symbols or length(sheet.shortened(value)) <= LONGEST_VARIANCE:
        return value
    return q.Mean(*quantity.args) * q.Fano(*quantity.args)


def _factorial_moments(sheet: Sheet) -> list[Equation]:
    with suppress(NotDerived):
        order = sp.Symbol(sheet.glossary.letter("k"), integer=True, positive=True)
        value, condition = sheet.derived(q.FactorialMoment(order))
        if not value.has(sp.Piecewise) and value.count(sp.Sum) < 2:
            least = sp.Ge(count_symbol(order.name), 1) if value.xreplace({order: 0}).doit() != 1 else sp.true
            return [sheet.equation(q.FactorialMoment(order), value, condition=sp.And(condition, least))]
    return []


def definitions(sheet: Sheet) -> list[Block]:
    equations, missing = [], []
    symbols = {symbol.name: symbol for symbol in sheet.glossary.meanings}
    for label, meant in sheet.model.definitions:
        if not meant.has(q.Quantity):
            if symbols[label] not in sheet.explained:
                sheet.explained.add(symbols[label])
                first = next(symbol for symbol, other in sheet.glossary.meanings.items() if other == meant)
                equations.append(sheet.equation(name(label), meant if first.name == label else first, as_given=True))
            continue
        try:
            value, condition = sheet.derived(meant)
        except Unsupported as error:
            missing.append(say("No formula was found for {}. {}", sheet.math(name(label)), sentence(str(error))))
            equations.append(sheet.equation(name(label), meant, as_given=True))
            continue
        if condition is sp.false:
            missing.append(say("{} needs a moment that is infinite.", sheet.math(name(label))))
        elif str(value) != label:
            equations.append(sheet.equation(name(label), sheet.node(meant, as_given=True), value, condition=condition))
    derived = (meant for _, meant in sheet.model.definitions if meant.has(q.Quantity))
    return [*sheet.display(*equations), *sheet.poles(*derived), *missing]


def measurement(sheet: Sheet) -> list[Block]:
    if not sheet.model.measurement:
        return []
    variance = _variance_parts(sheet) if sheet.model.species else []
    return [*variance, *_zero_probability(sheet), *_identifiability(sheet)]


def _variance_parts(sheet: Sheet) -> list[Block]:
    mu, sigma = (sp.Symbol(sheet.glossary.letter(letter), positive=True) for letter in ("mu", "sigma"))
    parts = variance_parts(sheet.model.measurement)
    # Each term is shortened alone, so that the three stay apart.
    terms = [(parts.sampling, mu), (parts.efficiency, mu**2), (parts.biological, sigma**2)]
    shown = [times(sheet.node(weight), sheet.node(moment)) for weight, moment in terms if weight != 0]
    if parts.blank_variance != 0:
        shown.append(sheet.node(parts.blank_variance))
    template = (
        "Let {} and {} be the mean and the variance of the count before the measurement. The observed variance has a "
        "part from sampling, in {}; one from efficiencies that differ between cells, in {}; and one from the biology."
    )
    if parts.blank_variance != 0:
        template += " The last part is the variance of a blank, which has no molecules."
    mean = sheet.equation(q.Mean(q.WHOLE), parts.gain * mu + parts.blank_mean)
    variance = sheet.equation(q.Variance(q.WHOLE), total(*shown) if shown else sp.S.Zero)
    return [say(template, *map(sheet.math, (mu, sigma**2, mu, mu**2))), *sheet.display(mean, variance)]


def _zero_probability(sheet: Sheet) -> list[Block]:
    with suppress(NotDerived):
        zero = q.Probability(q.WHOLE, 0)
        return [say("The share of zeros is"), *sheet.display(sheet.equation(zero, sheet.derived(zero)[0]))]
    return []


def _identifiability(sheet: Sheet) -> list[Block]:
    parameters = sheet.model.parameters
    try:
        found = sheet.derivation.identifiable
    except NotDerived:
        return []
    if found.rank == len(parameters):
        return [say("The law of the data determines every parameter.")] if parameters else []
    rank = f"The law of the data determines {found.rank} combinations of the {len(parameters)} parameters."
    sentences = [text(rank)]
    if found.combinations:
        through = listed(map(sheet.math, found.combinations.values()))
        sentences.append(text("It depends on them only through {}.", through))
    hidden = [sheet.math(parameter) for parameter in parameters if parameter not in found.determined]
    return [joined([*sentences, text("So {} cannot be known alone.", listed(hidden))])]
