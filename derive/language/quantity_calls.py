"""Calls such as P(on, n) and passage_mean(m >= 4) to the quantities that they name."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import sympy as sp
from sympy.logic.boolalg import Boolean

from derive.errors import InputError, nearest
from derive.language import quantities as q
from derive.language.functions import bounded
from derive.language.scope import Scope
from derive.language.syntax import Node, free_names, shortened, unparse

MAX_MOMENT = 100
Slots = tuple[str, ...]

_KINDS = [kind for kind in q.Quantity.__subclasses__() if kind is not q.ZeroInflation]  # those that take arguments
QUANTITIES = {kind.spelling for kind in _KINDS}
_PASSAGES = {kind.spelling: kind for kind in (q.PassageMean, q.PassageVariance, q.PassageSurvival, q.PassageDensity)}


@dataclass(frozen=True)
class QuantityReader:
    """The arguments are formulas again, so `meaning` hands in its two ways to read them."""

    scope: Scope
    value: Callable[[Node, Scope], sp.Expr]
    condition: Callable[[Node, Scope], Boolean]

    def read(self, name: str, arguments: tuple[Node, ...]) -> sp.Expr:
        scope = self.scope
        if name in _PASSAGES or name == q.Expectation.spelling:
            return self._of_microstates(name, arguments)
        has_readout = any(
            node.kind == "name" and node.text in scope.readouts.keys() - scope.channels for node in arguments
        )
        if has_readout and (name, len(arguments)) in (("mean", 1), ("variance", 1), ("fano", 1), ("covariance", 2)):
            return self._of_readouts(name, arguments)
        labels = {"state": scope.states, "species": (*scope.species, *scope.channels)}
        kinds = [kind for kind in _KINDS if kind.spelling == name]
        # A count that no state precedes is known by its name, so that a misspelt state is reported as one.
        begins_with_name = len(arguments) > 1 and arguments[0].kind == "name" and bool(scope.states)
        stateless = not begins_with_name or arguments[0].text in (*scope.bound, *scope.definitions, *scope.names)
        # The model checks that there is a count for each channel. Only `rate` needs their number to be read.
        named = [_forms(kind, True, repeats) for kind in kinds for repeats in range(1, len(arguments) + 1)]
        lengths = [scope.dimension] if name == q.Rate.spelling else range(1, len(arguments) + 1)
        unnamed = [_forms(kind, False, repeats) for kind in kinds for repeats in lengths if stateless]
        fitting = [form for form in (*named, *unnamed) if len(form[2]) == len(arguments)]
        fitting.sort(key=lambda form: -form[2].count("state"))
        for kind, all_slots, slots in fitting:
            pairs = list(zip(slots, arguments, strict=True))
            misfits = [
                (slot, node)
                for slot, node in pairs
                if slot in labels and (node.kind != "name" or node.text not in labels[slot])
            ]
            if not misfits:
                given = (q.Label(node.text) if slot in labels else self.value(node, scope) for slot, node in pairs)
                quantity = kind(*(next(given) if slot in slots else q.WHOLE for slot in all_slots))
                order = quantity.args[0]
                if kind in (q.Moment, q.FactorialMoment) and order.is_number and order not in range(MAX_MOMENT + 1):
                    raise InputError(f"the order of a moment is a whole number from 0 to {MAX_MOMENT}")
                return quantity
        if fitting:
            slot, node = misfits[0]
            raise InputError(f"'{shortened(unparse(node))}' is not a {slot}{nearest(node.text, set(labels[slot]))}")
        forms = dict.fromkeys(_forms(kind, named, 1)[2] for named in (True, False) for kind in kinds)
        raise InputError("write " + " or ".join(f"{name}({', '.join(slots)})" for slots in forms))

    def _of_readouts(self, name: str, arguments: tuple[Node, ...]) -> sp.Expr:
        first, last = arguments[0], arguments[-1]
        mean, other, both = (
            self._of_microstates(q.Expectation.spelling, (node,))
            for node in (first, last, Node("product", children=(first, last), operators=("*",)))
        )
        return mean if name == "mean" else (both - mean * other) / (mean if name == "fano" else 1)

    def _of_microstates(self, name: str, arguments: tuple[Node, ...]) -> sp.Expr:
        """A quantity whose first argument is a formula in states and true counts."""
        scope = self.scope
        counts = {species: q.Label(species) for species in scope.species}
        states = {state: sp.Eq(q.Label(state), 1) for state in scope.states}
        names = {**scope.names, **counts, **states}
        for key, meant in scope.readouts.items():
            names[key] = meant.xreplace({x: names.get(x.name, x) for x in meant.free_symbols})
        inside = replace(scope, names=names, quantities=False, decide=True, expanded={})
        if name in _PASSAGES:
            kind = _PASSAGES[name]
            if len(arguments) != 1 + len(kind.slots):
                raise InputError(
                    f"write {name}({', '.join(('condition', *kind.slots))}), with a condition such as m >= 4"
                )
            return kind(
                *(self.value(time, scope) for time in arguments[1:]), q.Passage(self.condition(arguments[0], inside))
            )
        if len(arguments) != 1:
            raise InputError("write expectation(polynomial), as in expectation(m^2)")
        polynomial = bounded(self.value(arguments[0], inside))
        if not polynomial.is_polynomial(*counts.values()) or polynomial.has(*states.values()):
            raise InputError(f"'{shortened(unparse(arguments[0]))}' is not a polynomial in the counts")
        letters = set() if polynomial.has(*counts.values()) else free_names(arguments[0])
        if letters and letters.isdisjoint({*scope.species, *scope.readouts, *scope.definitions}):
            hint = f"; name the species, as in {scope.species[0]}" if scope.species else ""
            raise InputError(f"'{shortened(unparse(arguments[0]))}' holds no count, so its mean would be itself{hint}")
        return q.Expectation(polynomial)


def _forms(kind: type[q.Quantity], named: bool, repeats: int) -> tuple[type[q.Quantity], Slots, Slots]:
    """The kind, its slots with so many counts, and those that are written. A label beside a number may be left out."""
    slots = tuple(each for slot in kind.slots for each in [slot] * (repeats if slot in ("n", "z") else 1))
    numbers = tuple(slot for slot in slots if slot not in ("state", "species"))
    return kind, slots, slots if named or not numbers else numbers
