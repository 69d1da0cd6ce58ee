"""The formulas of one derivation as they are shown: shortened, with every name explained where it first appears."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import cached_property
from typing import TypeAlias

import sympy as sp

from derive.algebra.enclosures import real_value
from derive.algebra.field import Abbreviation, written_out
from derive.algebra.series import Z, value_at
from derive.derivation import Derivation
from derive.derivation.formulas import formula
from derive.derivation.stationary import StationarySolution
from derive.errors import InputError, Unsupported
from derive.language.quantities import Quantity
from derive.language.syntax import Node, call, name, parse_formula, walk
from derive.model.records import count_symbol
from derive.reporting.document import Block, Code, Display, Equation, Math, Text, listed, rounded, say, text
from derive.reporting.mathematics.constants import Constants
from derive.reporting.mathematics.glossary import Glossary, Roots, declared_names
from derive.reporting.mathematics.notation import Notation
from derive.reporting.mathematics.shortening import Name, Shortener, is_variable, length
from derive.reporting.mathematics.trees import equal, product, total, tree
from derive.reporting.named_law import NamedSolution, with_named_law
from derive.solvers.stationary.moments import Formula
from derive.solvers.stationary.poles import poles

LONGEST_SHOWN = 400  # symbols in one formula
MOST_TERMS_SHOWN = 40
LONGEST_INLINE = 40  # characters of the definitions that stand in a sentence
Shown: TypeAlias = "sp.Basic | Node"


class Sheet:
    """It remembers which names it has shown, so the steps of one derivation share a sheet.

    `names` are defined beside the model's own; `notation` has a paper's symbols.
    """

    def __init__(
        self, derivation: Derivation, names: Mapping[str, sp.Expr] | None = None, notation: Notation | None = None
    ) -> None:
        self.derivation, self.model = derivation, derivation.model
        taken = declared_names(derivation.full) | declared_names(self.model) | set(map(str, derivation.values))
        plain = {label: meant for label, meant in self.model.definitions if not meant.has(Quantity)}
        plain |= {label: meant.subs(derivation.values) for label, meant in (names or {}).items()}
        definitions = {Name(label, positive=meant.is_positive): meant for label, meant in plain.items()}
        self.glossary = Glossary(taken, definitions)
        self.z = sp.Symbol(self.glossary.letter(Z.name), **Z.assumptions0)
        direct = len(self.model.species) == 1 and self.model.observation.is_direct
        self.count = self.model.species[0] if direct else count_symbol(self.glossary.letter("n"))
        self.notation = (notation or Notation()).declaring(taken, {*derivation.full.states, *self.model.states})
        self._shorten = Shortener(definitions.items())
        self._constants = Constants(self.glossary, self._shorten)
        self._used: set[str] = set()
        self.explained: set[sp.Symbol] = set()

    @cached_property
    def solution(self) -> StationarySolution:
        return with_named_law(self.derivation.stationary, self.glossary)

    def derived(self, quantity: sp.Expr) -> tuple[sp.Expr, sp.Basic]:
        """Its formula, and what that needs beyond the existence of the law; or NotDerived."""
        found = formula(self.derivation.solutions.with_stationary(self.solution), quantity)
        needs = set(sp.And.make_args(found.condition)) - set(sp.And.make_args(self.derivation.condition))
        return found.expression, sp.And(*needs)

    @property
    def has_law(self) -> bool:
        return isinstance(self.solution, NamedSolution)

    @cached_property
    def _law_has_poles(self) -> bool:
        law = self.derivation.law
        parts = sp.Tuple(*(value_at(series, Z) for series in law.by_state.values()))
        return bool(poles(Formula(parts, sp.And(self.derivation.condition, law.condition)), self.model))

    def poles(self, *quantities: sp.Expr) -> list[Block]:
        """A paragraph on the poles of their formulas, if they have any."""
        if not (self.has_law and self._law_has_poles):  # the moment equations give none within their conditions
            return []
        found: dict[sp.Basic, None] = {}
        for quantity in quantities:
            with suppress(Unsupported):
                found |= dict.fromkeys(poles(formula(self.derivation.solutions, quantity), self.model))
        if not found:
            return []
        template = "These formulas divide by 0 where {}. For those that hold at such a pole, give its values by {}."
        places = listed((self.math(pole, as_given=True) for pole in found), " or where ")
        return [say(template, places, Code("--set")), *self.where()]

    def shortened(self, expression: sp.Basic) -> sp.Basic:
        return self._shorten(self.glossary.printable(expression))

    def node(self, part: Shown, as_given: bool = False) -> Node:
        if isinstance(part, Node):
            return part
        expression = self.glossary.printable(part) if as_given else self.shortened(part)
        variables = {symbol for symbol in expression.atoms(sp.Symbol) if symbol.is_integer or is_variable(symbol)}
        order = [*map(str, self.model.species), *sorted(map(str, variables))]
        expression = expression if as_given else self._constants.named_in(expression)
        try:
            node = tree(expression, order) if length(expression) <= LONGEST_SHOWN else None
        except InputError:  # past the language's own limits of length and depth
            node = None
        node = node or name(self.glossary.unprinted(expression).name)
        self._used |= {leaf.text for leaf in walk(node) if leaf.kind == "name"}
        return node

    def math(self, part: Shown, as_given: bool = False) -> Math:
        return self.notation.math(self.node(part, as_given))

    def equation(self, *sides: Shown, condition: sp.Basic = sp.true, as_given: bool = False) -> Equation:
        """Where the last side is a number that is hard to judge, its decimal follows."""
        node = equal(*(self.node(side, as_given) for side in sides))
        shown = self.notation.equation(node, None if condition is sp.true else self.node(condition))
        if decimal := self._decimal(sides[-1]):
            latex = self.notation.latex(Node("number", decimal))
            return shown.followed_by(f"   (about {decimal})", rf" \approx {latex}")
        return shown

    def _decimal(self, part: Shown) -> str:
        if not isinstance(part, sp.Expr) or part.is_Integer or part.has(Quantity, Abbreviation):
            return ""
        value = self.glossary.written_out(part)
        if value.free_symbols or value.has(Quantity, sp.oo) or (value.is_Rational and max(abs(value.p), value.q) < 100):
            return ""
        return "" if (real := real_value(value)) is None else rounded(real, 6)

    def sentence(self, words: str) -> Text:
        """A sentence of the engine, with its equations, such as z = 1, set as mathematics."""
        pieces = re.split(r"\b([a-zA-Z](?:\(\d\))? = \d)\b", words)
        pieces[1::2] = [self.math(parse_formula(equation.replace("=", "=="))) for equation in pieces[1::2]]
        return tuple(pieces)

    def display(self, *equations: Equation) -> list[Block]:
        return [Display(equations), *self.where()] if equations else []

    def where(self) -> list[Block]:
        """The meaning of each name that was used and is not yet explained."""
        equations: list[Equation] = []
        remarks: list[Block] = []
        sizes = []
        while pending := self._unexplained():
            symbol = pending[0]
            self.explained.add(symbol)
            if roots := self.glossary.roots.get(symbol):
                self.explained |= set(roots.names)
                equations += self._root_equations(roots)
            elif symbol in self.glossary.too_long or length(self.glossary.meanings[symbol]) > LONGEST_SHOWN:
                remarks.append(say("{} is too long to print; the Python interface returns it.", self.math(symbol)))
            elif isinstance(meant := self.glossary.meanings[symbol], Abbreviation) and meant.terms > MOST_TERMS_SHOWN:
                sizes.append(text("{} has {} terms", self.math(symbol), f"{meant.terms:,}"))
            elif meant.is_Rational and max(abs(meant.p), meant.q) >= 10**60:
                remarks.append(say("{} is about {}.", self.math(symbol), str(meant.evalf(10))))
            else:
                equations.append(self.equation(symbol, written_out(meant), as_given=True))
        if sizes:
            remarks.append(say("Of the polynomials in the rates that are too long to print, {}.", listed(sizes)))
        if equations and sum(len(equation.text) for equation in equations) <= LONGEST_INLINE:
            brief = (Math(equation.text, " ".join(equation.lines[0])) for equation in equations)
            return [say("where {}.", listed(brief)), *remarks]
        return [say("where"), Display(tuple(equations)), *remarks] if equations else remarks

    def _unexplained(self) -> list[sp.Symbol]:
        known = (*self.glossary.roots, *self.glossary.meanings)
        return [symbol for symbol in known if symbol.name in self._used and symbol not in self.explained]

    def _root_equations(self, roots: Roots) -> list[Equation]:
        if len(roots.names) == 2:
            constant, linear = roots.coefficients
            return [self.equation(sp.Add(*roots.names), linear), self.equation(sp.Mul(*roots.names), constant)]
        t = count_symbol(self.glossary.letter("t"))
        factors = [total(name(t.name), name(root.name)) for root in roots.names]
        entries = [self._constants.named_in(self.shortened(entry)) for entry in roots.coefficients]
        powers = [
            t**k * (self._constants.name(entry) if length(entry) > 4 else entry) for k, entry in enumerate(entries)
        ]
        terms = tuple(self.node(term, as_given=True) for term in (t ** len(powers), *reversed(powers)))
        return [self.equation(product(*factors), total(*terms))]

    def matrix(self, rows: list[list[sp.Expr]], label: str) -> Equation:
        cells = [[self.math(entry, as_given=True) for entry in row] for row in rows]
        lines = (",\n" + " " * (len(label) + 8)).join(f"[{', '.join(cell.text for cell in row)}]" for row in cells)
        body = r" \\ ".join(" & ".join(cell.latex for cell in row) for row in cells)
        left = self.notation.latex(name(label))
        return Equation(f"{label} = [{lines}]", ((left, rf"= \begin{{pmatrix}} {body} \end{{pmatrix}}"),))

    def quantity(self, function: str, *arguments: "Shown | str") -> Node:
        """A call, in which a state is given by its name, and the only state of a model is left out."""
        return call(
            function, *(name(part) if isinstance(part, str) else self.node(part) for part in arguments if part != "")
        )
