"""What the names in a claim mean: its variables shadow the author's definitions, which shadow the model's names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import sympy as sp

from derive.audit.roots import ROOT_FORMS
from derive.errors import InputError, nearest
from derive.language.definitions import Definition, walk_definitions
from derive.language.functions import is_finite_real
from derive.language.meaning import Scope, read_value
from derive.language.quantities import Ddt, Rate
from derive.language.syntax import Node, parse_formula
from derive.measurement.effects import with_ranges
from derive.model.changes import exact_values
from derive.model.records import Model, count_symbol, parameter_symbol
from derive.model.request import ModelRequest
from derive.model.starts import read_time
from derive.pipeline import derivation_of


class Setting:
    """The names of one claim, with the values of `at` in place.

    They go in before a formula is read, because SymPy would settle `if(a == 0, ...)` for a positive a.
    """

    def __init__(
        self,
        model: Model,
        definitions: Mapping[str, Definition],
        integers: Sequence[str] = (),
        reals: Sequence[str] = (),
        at: Mapping[str, str] | None = None,
        statement: Node | None = None,
        time: str | None = None,
        fast: Sequence[str] | None = None,  # None unless the claim is reduced; empty for the model's own
    ) -> None:
        known = [argument for argument, allowed in with_ranges(model.observation.all_stages) if allowed.integer]
        integers = [*integers, *(count.name for count in known if count.is_Symbol)]
        declared = {name: parameter_symbol(name) for name in reals} | {name: count_symbol(name) for name in integers}
        parameters = {parameter.name: parameter for parameter in model.parameters}
        free = Scope(
            {**dict(model.definitions), **parameters, **declared},
            {name: definition for name, definition in definitions.items() if name not in declared},
            tuple(state for state in model.states if state),
            tuple(count.name for count in model.species),
            channels=tuple(channel.name for channel in model.observation.channels),
            readouts=dict(model.readouts),
            decide=False,
            forms=ROOT_FORMS,
            settable=tuple(name for name in declared if name not in parameters),
        )
        nodes = walk_definitions([statement] if statement else [], free.definitions)
        called = {node.text for node in nodes if node.kind == "call"}
        solved = model
        if fast is not None and Rate.spelling in called and len(model.species) > 1:
            solved = derivation_of(ModelRequest.of(model, reduced=True, fast=fast or None)).model
        free = replace(free, dimension=max(len(solved.species), 1))
        given = {name: read_value(text, free) for name, text in (at or {}).items()}
        symbols = {name: symbol for name, symbol in (parameters | declared).items() if name not in free.definitions}
        # A derivative is taken before values are given, so nothing that it moves can be replaced.
        # But a parameter that is given in the claim's own variables is a change of variables, and comes first.
        differentiated = {node.children[1].text for node in nodes if node.text == "diff" and len(node.children) > 1}
        moved = [symbols[name] for name in differentiated if name in symbols]
        rates = [symbol for symbol in moved if symbol.name in parameters]
        late = {name for name, meant in given.items() if meant.has(*(rates if name in parameters else moved))}
        late |= {symbol.name for symbol in rates if given.get(symbol.name, 0) != 0}
        chosen = _resolved({symbols[name]: meant for name, meant in given.items() if name in symbols.keys() - late})
        # A parameter that is declared an integer is replaced by one.
        values = {parameters[name]: chosen.get(symbols[name], symbols[name]) for name in parameters if name in symbols}
        self.values = exact_values(model, {old: new for old, new in values.items() if old != new})
        everything = self.values | chosen
        names = {
            name: meant.subs(everything, simultaneous=True) if everything and meant.has(*everything) else meant
            for name, meant in free.names.items()
        }
        self.scope = replace(free, names=names, quantities=True, expanded={})
        self.time = None if time is None else read_time(model, time, replace(self.scope, quantities=False))
        # Beside ddt, P is any distribution, and only the rates are those of the time.
        if time is not None and Ddt.spelling not in called - free.definitions.keys():
            self.scope = replace(self.scope, time=parse_formula(time), expanded={})
        # A value for a defined name fixes no one parameter, so it is an assumption.
        self.assumptions = [
            sp.Eq(read_value(name, self.scope), meant.subs(everything), evaluate=False)
            for name, meant in given.items()
            if name not in symbols or name in late
        ]
        self.assumptions += [meant >= 0 for meant in self.values.values() if meant.free_symbols]
        if self.time is not None and self.time.is_nonnegative is None:
            self.assumptions.append(sp.Ge(self.time, 0, evaluate=False))

    def check_value(self, name: str, text: str) -> None:
        known = [*self.scope.names, *self.scope.definitions]
        if name not in known:
            raise InputError(f"'{name}' is no parameter, variable or definition{nearest(name, known)}")
        read_value(text, replace(self.scope, quantities=False, expanded={}))


def _resolved(given: dict[sp.Symbol, sp.Expr]) -> dict[sp.Symbol, sp.Expr]:
    for _ in given:
        given = {symbol: meant if meant.has(symbol) else meant.xreplace(given) for symbol, meant in given.items()}
    for symbol, meant in given.items():
        if meant.has(*given):
            raise InputError(f"the value of '{symbol}' depends on itself")
        if not is_finite_real(meant):
            raise InputError(f"the value of '{symbol}' must be finite and real; for infinity use `limit`")
        if symbol.is_integer and meant.is_integer is False:
            raise InputError(f"'{symbol}' is an integer, and cannot be {meant}")
    return given


def as_written(scope: Scope) -> Scope:
    """The scope in which every name stays a name."""
    names = {name: sp.Symbol(name) for name in scope.names}
    return replace(
        scope, names=names, quantities=True, decide=False, opaque=True, forms=ROOT_FORMS, time=None, expanded={}
    )
