"""Moments, the quantities that a model defines, and what a measurement does to them."""

import itertools
from contextlib import suppress

import sympy as sp

from derive.algebra.field import Abbreviation, shorter, written_out
from derive.errors import NotDerived, Unsupported
from derive.language import quantities as q
from derive.language.syntax import Node, name, parse_formula
from derive.measurement.effects import variance_parts
from derive.model.records import count_symbol
from derive.reporting.document import Block, Equation, joined, listed, say, sentence, text
from derive.reporting.mathematics.constants import LONGEST_UNNAMED
from derive.reporting.mathematics.functions import breakable, is_long_and_special
from derive.reporting.mathematics.shortening import length
from derive.reporting.mathematics.trees import ONE, in_order, times, total
from derive.reporting.sheet import Sheet

LONGEST_VARIANCE = 13  # past this, other forms of it are tried
LONGEST_COMPARED = 250
LONGEST_OPTIONAL = 45  # of a formula that follows from the others
MOST_TERMS_CANCELLED = 200
MOST_COVARIANCES = 4  # species


def _subjects(sheet: Sheet) -> list[q.Label]:
    """The species where there are several, and each channel that is more than one of them."""
    model, observation = sheet.model, sheet.model.observation
    species = [count.name for count in model.species]
    if not observation.is_single:
        keys = [x.name for x in observation.channels if x.name.isidentifier() and x.name not in species]
        return list(map(q.Label, [*species, *keys]))
    if len(species) <= 1:
        return [q.WHOLE]
    is_species = observation.is_direct and observation.counted[0] in model.species
    return [*map(q.Label, species), *([] if is_species else [q.WHOLE])]


def moment_quantities(sheet: Sheet) -> list[q.Quantity]:
    species = [q.Label(count.name) for count in sheet.model.species]
    quantities = [kind(subject) for subject in _subjects(sheet) for kind in (q.Mean, q.Variance, q.Fano)]
    pairs = itertools.combinations(species, 2) if len(species) <= MOST_COVARIANCES else ()
    return [*quantities, *(q.Covariance(*pair) for pair in pairs)]


def moments(sheet: Sheet) -> list[Block]:
    quantities = moment_quantities(sheet)
    missing: dict[str, list[q.Quantity]] = {}
    equations, conditional = [], False
    for quantity in quantities:
        try:
            value, condition = sheet.derived(quantity)
        except NotDerived as error:
            missing.setdefault(str(error), []).append(quantity)
            continue
        except Unsupported as error:
            if not isinstance(quantity, q.Fano):  # a count that is always 0 has no Fano factor
                missing.setdefault(str(error), []).append(quantity)
            continue
        if condition is sp.false:
            value, condition = sp.oo, sp.true
        elif sheet.has_law and is_long_and_special(value):
            value = _from_generating(sheet, quantity)
        else:
            value = _cancelled(value) if len(sheet.model.species) > 1 else value
            if isinstance(quantity, q.Fano) and not _is_short(sheet, value):
                continue
            value = _short_variance(sheet, quantity, value) if isinstance(quantity, q.Variance) else value
            value = sheet.arranged(value) if value.has(sp.hyper) else breakable(value)
        conditional |= condition is not sp.true
        equations.append(sheet.equation(quantity, value, condition=condition))
    higher = _factorial_moments(sheet) if len(sheet.model.species) <= 1 else _mixed_moments(sheet)
    blocks: list[Block] = [] if sheet.time is None else [say("At the time {},", sheet.math(sheet.time))]
    blocks = [*blocks, *sheet.display(*equations, *higher)] if equations else []
    blocks += sheet.poles(*(quantity for quantity in quantities if not isinstance(quantity, q.Fano)))
    if conditional and not sheet.model.approximation:
        blocks.append(say("Outside its condition a moment is infinite, whatever its formula gives."))
    for cause, lacking in missing.items():
        blocks.append(say("No formula was found for {}. {}", listed(map(sheet.math, lacking), " or "), sentence(cause)))
    return blocks


def _cancelled(value: sp.Expr) -> sp.Expr:
    """The long polynomials of a difference of moments often cancel."""
    terms = sum(name.terms for name in value.atoms(Abbreviation))
    return shorter(written_out(value)) if 0 < terms <= MOST_TERMS_CANCELLED else value


def _is_short(sheet: Sheet, value: sp.Expr) -> bool:
    if not value.free_symbols:
        return True
    if value.has(Abbreviation):
        return False
    return length(value) <= LONGEST_COMPARED and length(sheet.shortened(value)) <= LONGEST_OPTIONAL


def _from_generating(sheet: Sheet, quantity: q.Quantity) -> Node:
    z, mean = sheet.z.name, name("mean")
    first, second = (parse_formula(f"subs(diff(G({z}), {z}{order}), {z}, 1)") for order in ("", ", 2"))
    if isinstance(quantity, q.Variance):
        return in_order([second, mean, parse_formula("-mean^2")])
    ratio = Node("product", children=(second, mean), operators=("/",))
    return first if isinstance(quantity, q.Mean) else in_order([ONE, ratio, parse_formula("-mean")])


def _short_variance(sheet: Sheet, quantity: q.Quantity, value: sp.Expr) -> sp.Expr:
    """A long variance is shown as the mean and an excess, if that is shorter."""
    if not sheet.glossary.written_out(value).free_symbols:
        return value
    mean, meant = q.Mean(*quantity.args), sheet.derived(q.Mean(*quantity.args))[0]
    if meant != 0 and meant in sp.Add.make_args(value) and length(meant) > LONGEST_VARIANCE:
        return mean + (value - meant)
    if meant == 0 or length(value) > LONGEST_COMPARED or length(sheet.shortened(value)) <= LONGEST_VARIANCE:
        return value
    forms = [value, mean + shorter(value - meant)]
    if length(sheet.shortened(fano := shorter(value / meant))) <= LONGEST_UNNAMED:  # or it would be named, in vain
        forms.append(mean * fano)
    forms.append(mean + mean**2 * shorter((value - meant) / meant**2))
    return min(forms, key=lambda form: length(sheet.shortened(form)))


def _mixed_moments(sheet: Sheet) -> list[Equation]:
    """Those of two species up to the third order, as far as they are short."""
    if len(sheet.model.species) != 2 or sheet.time is not None:
        return []
    first, second = (q.Label(count.name) for count in sheet.model.species)
    equations = []
    with suppress(Unsupported):
        for quantity in map(q.Expectation, (first * second, first**2 * second, first * second**2)):
            value, condition = sheet.derived(quantity)
            if condition is sp.false or not _is_short(sheet, value):
                break
            equations.append(sheet.equation(quantity, value, condition=condition))
    return equations


def _factorial_moments(sheet: Sheet) -> list[Equation]:
    with suppress(Unsupported):
        order = sp.Symbol(sheet.glossary.letter("k"), integer=True, positive=True)
        value, condition = sheet.derived(q.FactorialMoment(order))
        if not value.has(sp.Piecewise, sp.Limit) and value.count(sp.Sum) < 2 and len(value.atoms(sp.hyper)) < 2:
            least = sp.Ge(count_symbol(order.name), 1) if value.xreplace({order: 0}).doit() != 1 else sp.true
            return [sheet.equation(q.FactorialMoment(order), sheet.arranged(value), condition=sp.And(condition, least))]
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
    if sheet.time is not None or sheet.model.approximation:
        return _variance_parts(sheet) if sheet.model.species else []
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
    mean = sheet.premise(q.Mean(q.WHOLE), parts.gain * mu + parts.blank_mean)
    variance = sheet.premise(q.Variance(q.WHOLE), total(*shown) if shown else sp.S.Zero)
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
