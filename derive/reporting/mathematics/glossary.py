"""The names in a derivation's formulas: those that the model defines, and those given to roots and to long parts."""

import itertools
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sympy as sp

from derive.algebra.field import Abbreviation
from derive.algebra.positive_roots import PositiveRoot
from derive.algebra.roots import Root
from derive.language.quantities import WHOLE, Label, Quantity
from derive.model.records import ONLY_STATE, Model
from derive.reporting.mathematics.shortening import is_variable

_SPARE_LETTERS = {"z": "zxy", "t": "txy", "w": "wW", "Q": "QM", "K": "KR", "beta": ["beta", "B"]}
_SPARE_LETTERS |= {"x": ["x", "z_1"], "y": ["y", "z_2"], "N": "NZ", "H": "HF", "U": "UV", "J": "JA", "r": "rsu"}


class Roots(NamedTuple):
    """(t + names[0]) ... (t + names[-1]) = t^d + ... + coefficients[1] t + coefficients[0]"""

    names: tuple[sp.Symbol, ...]
    coefficients: tuple[sp.Expr, ...]


def declared_names(model: Model) -> set[str]:
    symbols = (*model.species, *model.parameters, *(each.symbol for each in model.extrinsic), model.time)
    channels = (channel.name for channel in model.observation.channels)
    return {*model.states, *(symbol.name for symbol in symbols if symbol), *dict(model.definitions), *channels}


class Glossary:
    """No name that it makes up is one of the model's."""

    def __init__(self, taken: Iterable[str], definitions: Mapping[sp.Symbol, sp.Expr]) -> None:
        self.taken = {*taken, *map(str, definitions)}
        self.meanings: dict[sp.Symbol, sp.Expr] = dict(definitions)
        self.roots: dict[sp.Symbol, Roots] = {}
        self.functions: dict[str, sp.Lambda] = {}  # the names that have arguments
        self.variables: set[sp.Symbol] = set()  # times, lags and those of integration
        self.too_long: set[sp.Symbol] = set()
        self._names: dict[sp.Expr, sp.Symbol] = {}
        self._letters: dict[str, str] = {}
        self._root_stems = itertools.chain("AB", (f"R{number}" for number in itertools.count(1)))

    def letter(self, wanted: str) -> str:
        """The wanted letter, or a like one if it is in use; the same at every call."""
        if wanted not in self._letters:
            similar = _SPARE_LETTERS.get(wanted) or [wanted, *("kjiln" if len(wanted) == 1 else "")]
            spare = itertools.chain(similar, (f"{wanted}{n}" for n in itertools.count(1)))
            self._letters[wanted] = next(name for name in spare if name not in self.taken)
            self.taken.add(self._letters[wanted])
        return self._letters[wanted]

    def state(self, name: str) -> str:
        """The states that stand for a batch, or for copies of the gene, have a space in their names."""
        return self.letter(re.sub(r"\W+", "_", name)) if " " in name else name

    def variable(self, wanted: str) -> sp.Symbol:
        """A positive one, such as a lag."""
        self.variables.add(symbol := sp.Symbol(self.letter(wanted), positive=True))
        return symbol

    def varying(self, part: sp.Basic) -> set[sp.Symbol]:
        """Its counts and other variables, as against its parameters and named constants."""
        return {x for x in part.free_symbols if x.is_integer or is_variable(x) or x in self.variables}

    def is_constant(self, part: sp.Basic) -> bool:
        return not part.has(Quantity) and not self.varying(part)

    def numbered(self, stem: str) -> str:
        name = next(f"{stem}_{n}" for n in itertools.count(1) if not {f"{stem}_{n}", f"{stem}{n}"} & self.taken)
        self.taken.add(name)
        return name

    def define(self, name: str, meaning: sp.Expr) -> sp.Symbol:
        symbol = self._names[meaning] = sp.Symbol(name)
        self.meanings[symbol] = meaning
        return symbol

    def named(self, stem: str, part: sp.Expr) -> sp.Symbol:
        return self._names.get(part) or self.define(self.numbered(stem), part)

    def unprinted(self, part: sp.Expr) -> sp.Symbol:
        self.too_long.add(name := self.named("X", part))
        return name

    def printable(self, expression: sp.Basic) -> sp.Basic:
        """With a name for everything that the language cannot spell."""
        for root in (part for part in sp.preorder_traversal(expression) if isinstance(part, Root)):
            if root not in self._names:
                stem = next(self._root_stems)
                roots = Roots(tuple(sp.Symbol(self.numbered(stem)) for _ in root.coefficients), root.coefficients)
                for index, name in enumerate(roots.names):
                    self._names[Root(index, *root.coefficients)], self.roots[name] = name, roots
        expression = expression.xreplace({root: self._names[root] for root in expression.atoms(Root)})
        names: dict[sp.Basic, sp.Basic] = {}
        bound: dict[sp.Basic, sp.Basic] = {}
        for part in sp.preorder_traversal(expression):
            for index in getattr(part, "bound_symbols", ()):
                # Where a variable is bound within the reach of another of its name, the two must look different.
                if any(x.name == index.name and x != index for x in part.free_symbols if isinstance(x, sp.Dummy)):
                    bound[index] = sp.Dummy(f"{index.name}{len(bound) + 2}", **index.assumptions0)
        expression = expression.xreplace(bound)
        for part in sp.preorder_traversal(expression):
            if isinstance(part, Abbreviation):
                names[part] = self.named("D", part)
            elif isinstance(part, PositiveRoot):
                names[part] = self.named("R", part)
            elif isinstance(part, Label) and part != WHOLE:
                names[part] = WHOLE if part.name == ONLY_STATE else Label(self.state(part.name))
            elif isinstance(part, sp.Dummy):
                names[part] = sp.Symbol(self.letter(part.name), **part.assumptions0)
                self.variables.add(names[part])
        return expression.xreplace(names)

    def written_out(self, expression: sp.Expr) -> sp.Expr:
        meanings = self.meanings | {
            name: Root(roots.names.index(name), *roots.coefficients) for name, roots in self.roots.items()
        }
        for label, function in reversed(self.functions.items()):
            expression = expression.replace(sp.Function(label), function)
        while expression.free_symbols & meanings.keys():
            expression = self.written_out(expression.xreplace(meanings))
        return expression
