"""A model, a master equation or the equations for G, each on its own, as a notebook displays them."""

import sympy as sp

from derive.derivation import Derivation
from derive.language.quantities import Generating, Label
from derive.language.syntax import Node, call, name
from derive.master.equation import MasterEquation
from derive.master.generating import GeneratingSystem
from derive.master.process import Process
from derive.model.records import Model
from derive.reporting.document import Display, Document
from derive.reporting.formats.markdown import as_notebook
from derive.reporting.mathematics.glossary import Glossary
from derive.reporting.mathematics.line_breaking import displayed
from derive.reporting.mathematics.notation import Notation
from derive.reporting.mathematics.trees import equal, tree
from derive.reporting.sheet import Sheet
from derive.reporting.steps import step

_ZERO = Node("number", "0")


def record_as_markdown(record: object) -> str:
    if isinstance(record, Model):
        sheet = Sheet(Derivation(record, Process(record), values=dict(record.values)))
        return as_notebook(Document(record.title, tuple(step("model", sheet))))
    if isinstance(record, MasterEquation):
        return as_notebook(Document("Master equation", (_master(record),)))
    assert isinstance(record, GeneratingSystem)
    return as_notebook(Document("Generating functions", (_system(record),)))


class _Typesetter:
    def __init__(self, formulas: sp.Tuple, states: tuple[str, ...]) -> None:
        self._counts = sorted(symbol.name for symbol in formulas.free_symbols if symbol.is_integer)
        self.glossary = Glossary(names := {*states, *map(str, formulas.free_symbols)}, {})
        self.notation = Notation().declaring(names, map(self.glossary.state, states))

    def node(self, formula: sp.Basic) -> Node:
        return tree(self.glossary.printable(formula), self._counts)


def _master(master: MasterEquation) -> Display:
    setter, equations = _Typesetter(sp.Tuple(*(line.right_side for line in master.lines)), master.states), []
    for line in master.lines:
        state = [setter.node(Label(line.state))] if line.state else []
        left = _ZERO if line.instant else call("ddt", *state, *map(setter.node, line.counts))
        condition = None if line.condition is sp.true else setter.node(line.condition)
        equations.append(displayed(setter.notation, equal(left, setter.node(line.right_side)), condition))
    return Display(tuple(equations))


def _system(system: GeneratingSystem) -> Display:
    sides = system.right_sides
    setter, equations = _Typesetter(sp.Tuple(*sides.values()), tuple(sides)), []
    for state, side in sides.items():
        change = call(
            "diff", setter.node(Generating(Label(state), *system.variables)), name(setter.glossary.letter("t"))
        )
        equations.append(
            displayed(setter.notation, equal(_ZERO if state in system.instant else change, setter.node(side)))
        )
    return Display(tuple(equations))
