"""A model as an SBML document, in molecules and with whole propensities as its kinetic laws."""

from typing import TYPE_CHECKING

import sympy as sp

from derive.errors import Unsupported
from derive.language.names import unused_name
from derive.language.syntax import parse_formula
from derive.model.records import ONLY_STATE, Feature, Jump, Model, Start, count_symbol
from derive.model.sbml.mathml import libsbml, sbml_formula
from derive.model.writing import formula_as_text, reactions

if TYPE_CHECKING:
    from libsbml import ASTNode, SBMLDocument

PLACEHOLDER = 1  # for a parameter with no value, since simulators refuse that


def sbml_document(model: Model) -> "SBMLDocument":
    start = _expressible_start(model)
    states = [state for state in model.states if state != ONLY_STATE]
    ids = frozenset({*states, *map(str, (*model.species, *model.parameters))})
    if foreign := sorted(name for name in ids if not name.isascii()):
        raise Unsupported(f"an id in SBML has ASCII letters only, so '{foreign[0]}' must be renamed")

    def formula(expression: sp.Basic) -> "ASTNode":
        return sbml_formula(parse_formula(formula_as_text(expression)), ids, model.time and model.time.name)

    document = libsbml.SBMLDocument(3, 2)
    written = document.createModel()
    written.setId(unused_name("scheme", ids))
    written.setName(model.title)
    written.setSubstanceUnits("item")
    written.setExtentUnits("item")
    cell = written.createCompartment()
    cell.setId(unused_name("cell", ids))
    cell.setSize(1)
    cell.setConstant(True)
    amounts = {state: weight * model.copies for state, weight in zip(model.states, start.weights, strict=True) if state}
    amounts |= dict(zip(map(str, model.species), start.counts, strict=True))
    values = {
        parameter.name: dict(model.values).get(parameter, sp.Integer(PLACEHOLDER)) for parameter in model.parameters
    }
    for identifier, given in (amounts | values).items():
        element = written.createSpecies() if identifier in amounts else written.createParameter()
        element.setId(identifier)
        element.setConstant(identifier in values)
        if identifier in amounts:
            element.setCompartment(cell.getId())
            element.setHasOnlySubstanceUnits(True)
            element.setBoundaryCondition(False)
        if given.is_Rational and sp.Rational(f"{float(given):.15g}") == given:
            (element.setInitialAmount if identifier in amounts else element.setValue)(float(given))
        else:  # a formula, or a fraction that no decimal gives
            assignment = written.createInitialAssignment()
            assignment.setSymbol(identifier)
            assignment.setMath(formula(given))
    for number, jump in enumerate(reactions(model), 1):
        reaction = written.createReaction()
        reaction.setId(unused_name(f"reaction{number}", ids))
        reaction.setReversible(False)
        sides = [
            (reaction.createReactant, jump.source, jump.consumed),
            (reaction.createProduct, jump.target, jump.produced),
        ]
        for create, state, counts in sides:
            for identifier, count in ((state, 1), *zip(map(str, model.species), counts, strict=True)):
                if identifier and count:
                    reference = create()
                    reference.setSpecies(identifier)
                    reference.setStoichiometry(count)
                    reference.setConstant(True)
        rate = _rate(model, jump)
        for count, used, made in zip(model.species, jump.consumed, jump.produced, strict=True):
            if rate.has(count) and not (used or made):
                reaction.createModifier().setSpecies(count.name)
        reaction.createKineticLaw().setMath(formula(rate))
    return document


def _expressible_start(model: Model) -> Start:
    model.require_only(Feature.VARYING, Feature.COPIES, what="SBML")
    start = model.initial
    lacking = {
        "a random batch": any(jump.bursts for jump in model.jumps),
        "an instant state": model.instant,
        "a model with no reactions": not model.jumps,
        "'before'": not isinstance(start, Start),
        "a start that is a mixture of states": isinstance(start, Start) and 1 not in start.weights,
    }
    if found := [what for what, is_there in lacking.items() if is_there]:
        raise Unsupported(f"SBML cannot express {found[0]}")
    assert isinstance(start, Start)
    return start


def _rate(model: Model, jump: Jump) -> sp.Expr:
    if jump.source != ONLY_STATE:
        return jump.rate * count_symbol(jump.source)
    return jump.rate * model.copies if model.is_per_copy(jump) else jump.rate
