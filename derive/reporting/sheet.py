"""The formulas of one derivation as they are shown: shortened, with every name explained where it first appears."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TypeAlias

import sympy as sp
from sympy.core.function import AppliedUndef

from derive.algebra.enclosures import real_value
from derive.algebra.field import Abbreviation, written_out
from derive.algebra.positive_roots import PositiveRoot
from derive.algebra.roots import Root
from derive.algebra.series import Z, value_at
from derive.derivation import Derivation
from derive.derivation.formulas import formula
from derive.derivation.solutions import Solutions
from derive.derivation.stationary import StationarySolution
from derive.errors import InputError, Unsupported
from derive.language.quantities import AtTime, Quantity, at_time
from derive.language.syntax import MAX_LENGTH, Node, call, name, parse_formula, walk
from derive.model.records import count_symbol
from derive.model.writing import formula_as_text
from derive.reporting.document import Block, Code, Display, Equation, Math, Text, listed, rounded, say, text
from derive.reporting.mathematics.constants import Constants
from derive.reporting.mathematics.functions import Functions
from derive.reporting.mathematics.glossary import Glossary, Roots, declared_names
from derive.reporting.mathematics.line_breaking import displayed
from derive.reporting.mathematics.notation import Notation
from derive.reporting.mathematics.shortening import Name, Shortener, is_variable, length
from derive.reporting.mathematics.trees import equal, product, total, tree
from derive.reporting.named_law import NamedSolution, with_named_fixed_point, with_named_law
from derive.solvers.stationary.moments import Formula
from derive.solvers.stationary.poles import poles

LONGEST_SHOWN = 400  # symbols in one formula
MOST_TERMS_SHOWN = 40
LONGEST_COEFFICIENT = 6  # that stands unnamed in the polynomial of some roots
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
        self.time = derivation.regime.time if isinstance(derivation.regime, AtTime) else None
        taken = declared_names(derivation.full) | declared_names(self.model)
        taken |= set(map(str, (*derivation.values, *derivation.regime.free_symbols)))
        plain = {label: meant for label, meant in self.model.definitions if not meant.has(Quantity)}
        plain |= {label: meant.subs(derivation.values) for label, meant in (names or {}).items()}
        definitions = {Name(label, positive=meant.is_positive): meant for label, meant in plain.items()}
        self.glossary = Glossary(taken, definitions)
        self.glossary.variables |= derivation.regime.free_symbols - set(self.model.parameters)
        self.glossary.variables |= {self.model.time} if self.model.time else set()
        self.z = sp.Symbol(self.glossary.letter(Z.name), **Z.assumptions0)
        self.notation = (notation or Notation()).declaring(taken, {*derivation.full.states, *self.model.states})
        self._shorten = Shortener(definitions.items())
        self._constants = Constants(self.glossary, self._shorten)
        self._functions = Functions(self.glossary, self._shorten)
        self._used: set[str] = set()
        self._last_poles: dict[sp.Basic, None] = {}
        self.explained: set[sp.Symbol] = set()

    @cached_property
    def shows_true_counts(self) -> bool:
        """Whether the channels are the species, each as it is."""
        observation = self.model.observation
        return observation.is_direct and [x.counted[0] for x in observation.channels] == list(self.model.species)

    @cached_property
    def counts(self) -> tuple[sp.Symbol, ...]:
        """One for each channel."""
        if self.shows_true_counts:
            return self.model.species
        size = len(self.model.observation.channels)
        letters = {1: ["n"], 2: ["j", "k"]}.get(size) or [f"n_{at + 1}" for at in range(size)]
        return tuple(count_symbol(self.glossary.letter(letter)) for letter in letters)

    @property
    def points(self) -> tuple[sp.Symbol, ...]:
        """The variables of G, one for each channel."""
        return self.variables(len(self.model.observation.channels))

    def variables(self, size: int) -> tuple[sp.Symbol, ...]:
        letters = "xy" if size == 2 else [f"z_{at + 1}" for at in range(size)]
        return (Z,) if size == 1 else tuple(sp.Symbol(self.glossary.letter(x), real=True) for x in letters)

    @cached_property
    def solution(self) -> StationarySolution:
        stationary = self.derivation.stationary
        return stationary if self.time is not None else with_named_law(stationary, self.glossary)

    @cached_property
    def solutions(self) -> Solutions:
        """The derivation's, with names in place of what would be long in every formula."""
        own = self.derivation.solutions
        if self.model.approximation and self.time is None:
            return with_named_fixed_point(own, self.glossary)
        return own.with_part(StationarySolution, self.solution) if self.has_law else own

    def in_regime(self, quantity: sp.Expr) -> sp.Expr:
        return quantity if self.time is None else at_time(quantity, self.time)

    def derived(self, quantity: sp.Expr) -> tuple[sp.Expr, sp.Basic]:
        """Its formula in the derivation's regime, and what that needs beyond the law's existence; or NotDerived."""
        found = formula(self.solutions, self.in_regime(quantity))
        needs = set(sp.And.make_args(found.condition)) - set(sp.And.make_args(self.derivation.condition))
        return found.expression, sp.And(*needs)

    @property
    def has_law(self) -> bool:
        """Whether the stationary law of one species is known as a series."""
        return isinstance(self.solution, NamedSolution)

    @cached_property
    def _law_has_poles(self) -> bool:
        law = self.derivation.law
        parts = sp.Tuple(*(value_at(series, Z) for series in law.by_state.values()))
        return bool(poles(Formula(parts, sp.And(self.derivation.condition, law.condition)), self.model))

    def poles(self, *quantities: sp.Expr, always: bool = False) -> list[Block]:
        """A paragraph on the poles of their formulas, if they have any."""
        # The stationary moment equations of one species give none within their conditions.
        if not always and self.has_law and not self._law_has_poles:
            return []
        found: dict[sp.Basic, None] = {}
        for quantity in map(self.in_regime, quantities):
            with suppress(Unsupported):
                found |= dict.fromkeys(poles(formula(self.derivation.solutions, quantity), self.model))
        if not found:
            return []
        if found == self._last_poles:
            return [say("These formulas have the same poles.")]
        self._last_poles = found
        template = "These formulas divide by 0 where {}. For those that hold at such a pole, give its values by {}."
        return [say(template, listed(map(self._pole, found), ", or where "), Code("--set")), *self.where()]

    def _pole(self, pole: sp.Basic) -> Text:
        match sorted(sp.And.make_args(pole), key=lambda part: part.has(sp.floor)):
            case [sp.Le(lhs=parameter, rhs=sp.S.Zero), sp.Eq() as whole] if whole.lhs == parameter:
                return text("{} is 0 or a negative integer", self.math(parameter, as_given=True))
        return (self.math(pole, as_given=True),)

    def shortened(self, expression: sp.Basic) -> sp.Basic:
        return self._shorten(self.glossary.printable(expression))

    def arranged(self, expression: sp.Expr) -> sp.Expr:
        """With names for the long arguments and parameters of its functions, and its common factors in front."""
        return self._functions.arranged(self.glossary.printable(expression))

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
        self._used |= {leaf.text for leaf in walk(node) if leaf.kind in ("name", "call")}
        return node

    def math(self, part: Shown, as_given: bool = False) -> Math:
        return self.notation.math(self.node(part, as_given))

    def relation(self, *sides: Shown) -> Math:
        """An equation within a sentence."""
        return self.notation.math(equal(*map(self.node, sides)))

    def equation(self, *sides: Shown, condition: sp.Basic = sp.true, as_given: bool = False) -> Equation:
        """Where the last side is a number that is hard to judge, its decimal follows."""
        node = equal(*(self.node(side, as_given) for side in sides))
        shown = displayed(self.notation, node, None if condition is sp.true else self.node(condition))
        if decimal := self._decimal(sides[-1]):
            latex = self.notation.latex(Node("number", decimal))
            return shown.followed_by(f"   (about {decimal})", rf" \approx {latex}")
        return shown

    def declare(self, states: Iterable[str]) -> None:
        """States that the equations have and the model has not."""
        self.notation = replace(self.notation, states=self.notation.states | set(map(self.glossary.state, states)))

    def definition(self, head: Shown, meant: Shown, as_given: bool = True) -> Equation:
        return replace(self.equation(head, meant, as_given=as_given), role="definition")

    def premise(self, *sides: Shown, as_given: bool = False) -> Equation:
        return replace(self.equation(*sides, as_given=as_given), role="premise")

    def _decimal(self, part: Shown) -> str:
        if not isinstance(part, sp.Expr) or part.is_Integer or part.has(Quantity, Abbreviation):
            return ""
        value = self.glossary.written_out(part)
        if value.free_symbols or value.has(Quantity, sp.oo, sp.Limit, AppliedUndef):
            return ""
        if value.is_Rational and max(abs(value.p), value.q) < 100:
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
            elif function := self.glossary.functions.get(symbol.name):
                equations.append(self.definition(sp.Function(symbol.name)(*function.variables), function.expr, False))
            elif isinstance(root := self.glossary.meanings[symbol], PositiveRoot):
                entries = (self._constants.named_in(self.shortened(entry)) for entry in root.args[1:])
                shown = parse_formula(formula_as_text(PositiveRoot(root.args[0], *entries)))
                self._used |= {leaf.text for leaf in walk(shown)}
                equations.append(self.definition(symbol, shown))
            elif symbol in self.glossary.too_long or length(self.glossary.meanings[symbol]) > LONGEST_SHOWN:
                remarks.append(say("{} is too long to print; the Python interface returns it.", self.math(symbol)))
            elif isinstance(meant := self.glossary.meanings[symbol], Abbreviation) and meant.terms > MOST_TERMS_SHOWN:
                sizes.append(text("{} has {} terms", self.math(symbol), f"{meant.terms:,}"))
            elif meant.is_Rational and max(abs(meant.p), meant.q) >= 10**60:
                remarks.append(say("{} is about {}.", self.math(symbol), str(meant.evalf(10))))
            else:
                equations.append(self.definition(symbol, written_out(meant)))
        if sizes:
            remarks.append(say("Of the polynomials in the rates that are too long to print, {}.", listed(sizes)))
        if (
            equations
            and all(len(x.lines) == 1 for x in equations)
            and sum(len(equation.text) for equation in equations) <= LONGEST_INLINE
        ):
            brief = (Math(equation.text, " ".join(equation.lines[0])) for equation in equations)
            return [say("where {}.", listed(brief)), *remarks]
        return [say("where"), Display(tuple(equations)), *remarks] if equations else remarks

    def _unexplained(self) -> list[sp.Symbol]:
        known = (*self.glossary.roots, *map(sp.Symbol, self.glossary.functions), *self.glossary.meanings)
        return [symbol for symbol in known if symbol.name in self._used and symbol not in self.explained]

    def _root_equations(self, roots: Roots) -> list[Equation]:
        """As text, each is a definition that a claim can use. As mathematics, they are given together."""
        t = count_symbol(self.glossary.letter("t"))
        entries = [self._constants.named_in(self.shortened(entry)) for entry in roots.coefficients]
        entries = [self._constants.name(entry) if length(entry) > LONGEST_COEFFICIENT else entry for entry in entries]
        if len(roots.names) == 2:
            pairs = zip((sp.Add(*roots.names), sp.Mul(*roots.names)), reversed(entries), strict=True)
            lines = [self.definition(*pair).lines for pair in pairs]
        else:
            factors = [total(name(t.name), name(root.name)) for root in roots.names]
            powers = [t**k * entry for k, entry in enumerate([*entries, sp.S.One])]
            terms = (self.node(term, as_given=True) for term in reversed(powers))
            lines = [self.definition(product(*factors), total(*terms)).lines, *[()] * (len(factors) - 1)]
        texts = (f"{root} = {formula_as_text(Root(k, *entries))}" for k, root in enumerate(roots.names))
        return [Equation(*parts, "definition") for parts in zip(texts, lines, strict=True)]

    def matrix(self, rows: list[list[sp.Expr]], label: str) -> Equation:
        cells = [[self.math(entry, as_given=True) for entry in row] for row in rows]
        lines = (",\n" + " " * (len(label) + 8)).join(f"[{', '.join(cell.text for cell in row)}]" for row in cells)
        body = r" \\ ".join(" & ".join(cell.latex for cell in row) for row in cells)
        left = self.notation.latex(name(label))
        return Equation(f"{label} = [{lines}]", ((left, rf"= \begin{{pmatrix}} {body} \end{{pmatrix}}"),), "premise")

    def definitions(self) -> dict[str, str]:
        """Each name that was shown and is not the model's own, as a claims file would define it."""
        glossary, own = self.glossary, dict(self.model.definitions)
        meanings = {symbol.name: (symbol, written_out(meant)) for symbol, meant in glossary.meanings.items()}
        meanings |= {x: (sp.Function(x)(*meant.variables), meant.expr) for x, meant in glossary.functions.items()}
        for symbol, roots in glossary.roots.items():
            coefficients = (glossary.printable(entry) for entry in roots.coefficients)
            meanings[symbol.name] = symbol, Root(roots.names.index(symbol), *coefficients)
        found, pending = {}, sorted(self._used)
        for label in pending:
            if label in meanings and label not in own:
                head, meant = meanings.pop(label)
                meant = meant if isinstance(meant, Root | PositiveRoot) else glossary.printable(meant)
                if len(written := formula_as_text(meant)) > MAX_LENGTH:
                    continue
                found[formula_as_text(head)] = written
                pending += sorted(part.name for part in meant.atoms(sp.Symbol, AppliedUndef))
        return found

    def quantity(self, function: str, *arguments: "Shown | str") -> Node:
        """A call, in which a state is given by its name, and the only state of a model is left out."""
        return call(
            function,
            *(
                name(self.glossary.state(part)) if isinstance(part, str) else self.node(part)
                for part in arguments
                if part != ""
            ),
        )
