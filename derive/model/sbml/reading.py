"""An SBML model as a description. What a reaction scheme cannot represent is refused by name."""

from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import sympy as sp

from derive.errors import InputError
from derive.language.definitions import parse_definition
from derive.language.documents import Origin
from derive.language.meaning import Scope, value
from derive.language.names import python_name, unused_name
from derive.language.syntax import MAX_LENGTH, Node, call, name, unparse, walk
from derive.model.records import RESERVED_NAMES, ModelDescription, count_symbol
from derive.model.sbml.mathml import FUNCTION_NAMES, ONE, TIME, ZERO, as_number, libsbml, number, operation, tree
from derive.model.sbml.promoter import Sides, promoter_states
from derive.model.sbml.refusals import check_element, is_net_law

if TYPE_CHECKING:
    from libsbml import ASTNode, Model, Reaction, SBase, SBMLDocument, Species


@dataclass(frozen=True)
class _Places(Origin):
    reactions: Mapping[str, str]  # for our text of each reaction, where the file has it

    def place(self, *landmarks: str) -> str:
        return self.reactions.get(landmarks[-1], self.name) if landmarks else self.name


def described(
    document: "SBMLDocument", file: str, stem: str, with_lines: bool, renamed: Mapping[str, str] | None = None
) -> ModelDescription:
    """`with_lines` says that the lines are those of the user's file. `renamed` has our names for some ids."""
    for at in range(document.getNumErrors()):
        if (error := document.getError(at)).getSeverity() >= libsbml.LIBSBML_SEV_ERROR:
            raise InputError(f"{file}:{error.getLine()}: not valid SBML: {' '.join(error.getMessage().split())[:300]}")
    if document.getModel() is None:
        raise InputError(f"{file}: this SBML file has no model")
    if document.getLevel() < 2:
        raise InputError(f"{file}: SBML Level 1 is not read; save the model as Level 2 or 3")
    reader = _Reader(document.getModel(), file, with_lines)
    reader.names |= renamed or {}
    return reader.description(stem)


class _Reader:
    def __init__(self, model: "Model", file: str, with_lines: bool) -> None:
        self.model, self.file, self.with_lines = model, file, with_lines
        for element in (model, *model.getListOfAllElements()):
            with self.at(element):
                check_element(model, element)
        self.rules = {rule.getVariable(): rule for rule in model.getListOfRules()}
        self.assigned = {each.getSymbol(): each for each in model.getListOfInitialAssignments()}
        self.taken = {
            each.getId() for each in model.getListOfAllElements() if not each.getElementName().startswith("local")
        }
        self.names: dict[str, str] = {}
        self.parameters: dict[str, Node | None] = {}  # with their values
        self.definitions: dict[str, str] = {}
        self.opened: list[str] = []  # the ids whose initial values are being read
        self.calling: list[str] = []  # the functions and reactions whose formulas are being read
        self.locals: dict[str, dict[str, Node]] = {}  # by reaction
        self.species = [
            each.getId()
            for each in model.getListOfSpecies()
            if not (each.getBoundaryCondition() or each.getConstant() or each.getId() in self.rules)
        ]
        self.states: frozenset[str] = frozenset()

    def place(self, element: "SBase") -> str:
        label = element.getId() or element.getElementName()
        return f"{self.file}:{element.getLine()}: '{label}'" if self.with_lines else f"{self.file}: '{label}'"

    @contextmanager
    def at(self, element: "SBase") -> Iterator[None]:
        try:
            yield
        except InputError as error:
            if str(error).startswith(f"{self.file}:"):
                raise
            raise InputError(f"{self.place(element)}: {error}") from None

    def named(self, identifier: str) -> str:
        """The id, unless the language reserves it."""
        if identifier not in self.names:
            ours = identifier.lstrip("_")[:55] or "t"
            ours = ours if ours[0].isalpha() else f"x{ours}"
            used = {python_name(other) for other in (*self.names.values(), *(self.taken - {identifier}))}
            while python_name(ours) in used or ours in RESERVED_NAMES | FUNCTION_NAMES:
                ours += "_"
            self.names[identifier] = ours
        return self.names[identifier]

    def formula(self, math: "ASTNode | None", local: Mapping[str, Node] | None = None) -> Node:
        if math is None:
            raise InputError("its formula is missing")
        return tree(math, lambda key, *given: (not given and (local or {}).get(key)) or self.meaning(key, *given))

    def written_out(self, element: "SBase", arguments: tuple[Node, ...]) -> Node:
        """A function at these arguments, or the rate of a reaction."""
        if element.getId() in self.calling or len(self.calling) > 20:
            raise InputError(f"'{element.getId()}' depends on itself, or on too long a chain")
        self.calling.append(element.getId())
        if element.getElementName() == "reaction":
            node = self.rate(element)
        else:
            ids = [element.getArgument(at).getName() for at in range(element.getNumArguments())]
            if len(ids) != len(arguments):
                raise InputError(f"'{element.getId()}' takes {len(ids)} argument(s), not {len(arguments)}")
            node = self.formula(element.getBody(), dict(zip(ids, arguments, strict=True)))
        if len(unparse(node)) > MAX_LENGTH:
            raise InputError(f"'{self.calling[0]}' is too large when it is written out")
        self.calling.pop()
        return node

    def meaning(self, identifier: str, *arguments: Node) -> Node:
        """What an id stands for in a formula."""
        if identifier == TIME:
            return ZERO if self.opened else name(self.named(TIME))
        element = self.model.getElementBySId(identifier)
        kind = element.getElementName() if element else None
        if kind == "functionDefinition" or (kind == "reaction" and not arguments):
            return self.written_out(element, arguments)
        if arguments:
            raise InputError(f"'{identifier}' is no function of the model")
        ours = name(self.named(identifier))
        if identifier in self.rules:
            return self.initial(self.rules[identifier]) if self.opened else ours
        if kind == "parameter":
            return ours
        if kind == "compartment":
            if identifier in self.assigned or element.isSetSize():
                return (
                    self.initial(self.assigned[identifier])
                    if identifier in self.assigned
                    else number(element.getSize())
                )
            self.parameters.setdefault(ours.text, None)
            return ours
        if kind != "species":
            raise InputError(f"'{identifier}' is no species, parameter or compartment, so it cannot stand in a formula")
        if identifier in self.states and not self.opened:
            ours = call("if", ours, ONE, ZERO)
        elif identifier not in self.species:
            self.parameters.setdefault(ours.text, self.amount(element))
        elif self.opened:
            ours = self.amount(element) or ZERO
        if self.is_amount(element):
            return ours
        # A constant species keeps its concentration where the compartment grows, and any other its amount.
        return operation("/", ours, self.size(element, at_start=element.getConstant()))

    def is_amount(self, species: "Species") -> bool:
        """Whether its id stands for its amount."""
        home = self.model.getCompartment(species.getCompartment())
        is_point = home is not None and home.getLevel() == 2 and home.getSpatialDimensions() == 0
        return bool(species.getHasOnlySubstanceUnits() or is_point)

    def size(self, species: "Species", at_start: bool) -> Node:
        home = species.getCompartment()
        return self.initial(self.rules[home]) if at_start and home in self.rules else self.meaning(home)

    def initial(self, assignment: "SBase") -> Node:
        """The value of its formula at time 0."""
        if assignment.getId() in self.opened or len(self.opened) > 20:
            raise InputError(f"the initial value of '{assignment.getId()}' depends on itself, or on too long a chain")
        self.opened.append(assignment.getId())
        with self.at(assignment):
            formula = as_number(self.formula(assignment.getMath()))
        self.opened.pop()
        return formula

    def amount(self, species: "Species") -> Node | None:
        if species.getId() in self.assigned:
            given, is_amount = self.initial(self.assigned[species.getId()]), self.is_amount(species)
        elif species.isSetInitialAmount() or species.isSetInitialConcentration():
            is_amount = species.isSetInitialAmount()
            given = number(species.getInitialAmount() if is_amount else species.getInitialConcentration())
        else:
            return None
        return given if is_amount or given == ZERO else operation("*", given, self.size(species, at_start=True))

    def first_count(self, identifier: str) -> Node:
        """A number where it can be one. A concentration times a volume may miss a whole number by its rounding."""
        with self.at(species := self.model.getSpecies(identifier)):
            amount = self.amount(species) or ZERO
            if any(part.kind == "name" for part in walk(amount)):
                return amount
            count = value(amount, Scope({}))
            if count < 0 or abs(count - round(count)) > count * sp.Rational(1, 10**12):
                raise InputError(f"it starts at {float(count):g}, which is no whole number of molecules")
            return Node("number", str(round(count)))

    def sides(self, reaction: "Reaction") -> Sides:
        sides = (Counter[str](), Counter[str]())
        for side, references in zip(sides, (reaction.reactants, reaction.products), strict=True):
            for reference in references:
                count = reference.getStoichiometry()
                if reference.getId() in (*self.rules, *self.assigned) or not (count >= 0 and float(count).is_integer()):
                    raise InputError(f"the stoichiometry of '{reference.getSpecies()}' is no fixed whole number")
                if self.model.getSpecies(reference.getSpecies()) is None:
                    raise InputError(f"'{reference.getSpecies()}' is no species of the model")
                if reference.getSpecies() in self.species and count:
                    side[reference.getSpecies()] += int(count)
        return sides

    def rate(self, reaction: "Reaction") -> Node:
        if not reaction.isSetKineticLaw():
            raise InputError("it has no kinetic law")
        if reaction.getId() not in self.locals or not reaction.isSetId():
            self.locals[reaction.getId()] = self.local_parameters(reaction)
        return as_number(self.formula(reaction.getKineticLaw().getMath(), self.locals[reaction.getId()]))

    def local_parameters(self, reaction: "Reaction") -> dict[str, Node]:
        law, local = reaction.getKineticLaw(), {}
        for parameter in law.getListOfLocalParameters() if law.getLevel() > 2 else law.getListOfParameters():
            identifier = parameter.getId()
            laws = [other.getKineticLaw() for other in self.model.reactions if other.isSetKineticLaw()]
            twins = sum(other.getParameter(identifier) is not None for other in laws)
            is_own = twins == 1 and self.model.getElementBySId(identifier) is None
            key = identifier if is_own else unused_name(f"{reaction.getId()}_{identifier}", self.taken)
            self.taken.add(key)
            local[identifier] = name(self.named(key))
            self.parameters[self.named(key)] = number(parameter.getValue()) if parameter.isSetValue() else None
        return local

    def read_definitions(self) -> None:
        for parameter in self.model.getListOfParameters():
            if (identifier := parameter.getId()) not in self.rules:
                with self.at(parameter):
                    given = number(parameter.getValue()) if parameter.isSetValue() else None
                    given = self.initial(self.assigned[identifier]) if identifier in self.assigned else given
                self.parameters[self.named(identifier)] = given
        for identifier, rule in self.rules.items():
            with self.at(rule):
                self.fix_numbers(formula := as_number(self.formula(rule.getMath())))
            self.definitions[self.named(identifier)] = unparse(formula)

    def fix_numbers(self, formula: Node) -> None:
        """Our parameters are positive. So one that is negative, or a switch at 0, becomes a defined number."""
        tests = [part.children for part in walk(formula) if part.kind == "chain"]
        switches = {side.text for sides in tests if ZERO in sides for side in sides}
        for key, given in list(self.parameters.items()):
            is_negative = given is not None and given.kind == "minus" and given.children[0].kind == "number"
            if given is not None and (is_negative or (given == ZERO and key in switches)):
                self.definitions[key] = unparse(given)
                del self.parameters[key]

    def reaction_text(self, reaction: "Reaction", sides: Sides) -> str:
        rate, (reactants, products) = self.rate(reaction), map(Counter, sides)
        self.fix_numbers(rate)
        counts = {identifier: count_symbol(self.named(identifier)) for identifier in self.species}
        meant = self.numeric(rate, counts)
        if is_net_law(meant, [counts[each] for each in reactants], reaction.getReversible()):
            raise InputError(
                "it has one net law for a reversible reaction; write two reactions, each with its own rate"
                + (", or mark it irreversible (=> in Antimony) if it is" if reaction.getReversible() else "")
            )
        for identifier, count in counts.items():
            # What stands on both sides is needed only if the law says so. A repressor may be listed that way.
            needed, both = reactants[identifier], min(reactants[identifier], products[identifier])
            if both and meant.subs(count, needed - 1) != 0:
                reactants, products = (side - Counter({identifier: both}) for side in (reactants, products))
            # A modifier that only multiplies the rate is a catalyst.
            is_modifier = identifier not in (*reactants, *self.states) and meant.has(count) and meant != 0
            if is_modifier and not (meant / count).has(count):
                reactants[identifier], products[identifier] = 1, products[identifier] + 1
        left, right = (
            " + ".join(f"{'' if n == 1 else f'{n} '}{self.named(each)}" for each, n in side.items()) or "0"
            for side in (reactants, products)
        )
        rate, guard = _guarded(rate)
        return f"{left} -> {right} @ propensity({unparse(rate)})" + (f" if {unparse(guard)}" if guard else "")

    def numeric(self, rate: Node, counts: Mapping[str, sp.Symbol]) -> sp.Expr:
        """With the file's values where they are numbers, and a state as a count."""
        names = {key: sp.Symbol(key, positive=True) for key in (*self.parameters, *self.names.values())}
        names |= {
            key: value(x, Scope({})) for key, x in self.parameters.items() if x and x.kind == "number" and x != ZERO
        }
        names |= {count.name: sp.Eq(count, 1) if each in self.states else count for each, count in counts.items()}
        definitions = [parse_definition(head, body) for head, body in self.definitions.items()]
        return value(rate, Scope(names, {definition.name: definition for definition in definitions}))

    def description(self, stem: str) -> ModelDescription:
        reactions = []
        for reaction in self.model.getListOfReactions():
            with self.at(reaction):
                reactions.append((reaction, self.sides(reaction)))
        start = {identifier: self.first_count(identifier) for identifier in self.species}
        ones, zeros = ([each for each in self.species if start[each] == count] for count in (ONE, ZERO))
        states = promoter_states([sides for _, sides in reactions], ones, zeros)
        self.states = states if len(states) < len(self.species) else frozenset()
        self.read_definitions()
        places = {}
        texts = []
        for reaction, sides in reactions:
            if sides[0] != sides[1]:
                with self.at(reaction):
                    texts.append(self.reaction_text(reaction, sides))
                places[texts[-1]] = self.place(reaction)
        ordered = [each for each in self.species if each in self.states]
        started = {self.named(each): unparse(count) for each, count in start.items() if count != ZERO}
        is_default = list(started) == [self.named(each) for each in ordered[:1]]
        return ModelDescription(
            name=stem,
            title=self.model.getName() or self.model.getId() or stem,
            origin=_Places(self.file, places),
            states=list(map(self.named, ordered)),
            species=[self.named(each) for each in self.species if each not in self.states],
            parameters=list(self.parameters),
            values={key: unparse(given) for key, given in self.parameters.items() if given is not None},
            reactions=texts,
            start={} if is_default else started,
            time=self.names.get(TIME),
            define=self.definitions,
        )


def _guarded(rate: Node) -> tuple[Node, Node | None]:
    """A factor if(condition, x, 0) is x under a guard."""
    signs, factors = (("*", *rate.operators), rate.children) if rate.kind == "product" else (("*",), (rate,))
    for at, (sign, factor) in enumerate(zip(signs, factors, strict=True)):
        if sign == "*" and factor.text == "if" and factor.children[2] == ZERO and factor.children[0].kind != "name":
            test, inner, _ = factor.children
            return replace(rate, children=(*factors[:at], inner, *factors[at + 1 :])) if signs[1:] else inner, test
    return rate, None
