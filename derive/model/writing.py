"""Models and formulas as text that reads back."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp
from sympy.printing.precedence import PRECEDENCE

from derive.language.documents import Origin
from derive.model.formats import toml
from derive.model.records import ONLY_STATE, Jump, Model, ModelDescription

_NAMES = {"gamma": "Gamma", "RisingFactorial": "rf", "Abs": "abs", "Min": "min", "Max": "max"}


class _Printer(sp.StrPrinter):
    def _call(self, name: str, *arguments: sp.Basic) -> str:
        return f"{name}({self.stringify(arguments, ', ')})"

    def _print_Function(self, call: sp.Expr) -> str:
        return self._call(_NAMES.get(call.func.__name__, call.func.__name__), *call.args)

    _print_Min = _print_Max = _print_Function

    def _print_Dummy(self, symbol: sp.Dummy) -> str:
        return symbol.name

    def _print_Infinity(self, _: sp.Expr) -> str:
        return "inf"

    def _print_NegativeInfinity(self, _: sp.Expr) -> str:
        return "-inf"

    def _print_Exp1(self, _: sp.Expr) -> str:
        return "exp(1)"

    def _print_Piecewise(self, cases: sp.Piecewise) -> str:
        (value, case), *others = cases.args
        return self._call("if", case, value, sp.Piecewise(*others) if others else sp.S.Zero)

    def _print_hyper(self, call: sp.hyper) -> str:
        name = {(1, 1): "hyp1f1", (2, 1): "hyp2f1"}.get((len(call.ap), len(call.bq)))
        if name:
            return self._call(name, *call.ap, *call.bq, call.argument)
        return (
            f"hyper([{self.stringify(call.ap, ', ')}], [{self.stringify(call.bq, ', ')}], {self._print(call.argument)})"
        )

    def _print_Sum(self, series: sp.Expr) -> str:
        text = self._print(series.function)
        for limits in series.limits:
            text = f"{type(series).__name__.lower()}({text}, {self.stringify(limits, ', ')})"
        return text

    _print_Product = _print_Sum

    def _print_Limit(self, limit: sp.Limit) -> str:
        return self._call("limit", *limit.args[:3])

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        text = self._print(derivative.expr)
        for variable, order in derivative.variable_count:
            text = f"diff({text}, {self._print(variable)}" + (f", {order})" if order != 1 else ")")
        return text

    def _print_Relational(self, relation: sp.Rel) -> str:
        return f"{self._print(relation.lhs)} {relation.rel_op} {self._print(relation.rhs)}"

    def _joined(self, word: str, *parts: sp.Basic) -> str:
        return word.join(
            f"({self._print(part)})" if part.is_Boolean and part.args else self._print(part) for part in parts
        )

    def _print_And(self, conditions: sp.And) -> str:
        return self._joined(" and ", *conditions.args)

    def _print_Or(self, conditions: sp.Or) -> str:
        return self._joined(" or ", *conditions.args)

    def _print_Implies(self, conditions: sp.Implies) -> str:
        return self._joined(" implies ", *conditions.args)

    def _print_Equivalent(self, conditions: sp.Equivalent) -> str:
        return self._joined(" iff ", *conditions.args)

    def _print_Not(self, condition: sp.Not) -> str:
        return f"not {self.parenthesize(condition.args[0], PRECEDENCE['Atom'])}"

    def _print_ITE(self, condition: sp.Basic) -> str:
        return self._print(condition.to_nnf())

    def _print_BooleanTrue(self, _: sp.Basic) -> str:
        return "0 == 0"

    def _print_BooleanFalse(self, _: sp.Basic) -> str:
        return "0 == 1"


def formula_as_text(formula: sp.Basic) -> str:
    """In the language of model and claims files."""
    return _Printer().doprint(formula).replace("**", "^")


class Participant(NamedTuple):
    """On one side of a reaction: a state, so many molecules of a species, or a geometric batch of them."""

    name: str
    number: int = 1
    batch_mean: sp.Expr | None = None


def participants(model: Model, jump: Jump) -> tuple[list[Participant], list[Participant]]:
    """The reactants and the products, in the order in which they are written."""

    def side(state: str, counts: tuple[int, ...]) -> list[Participant]:
        molecules = [Participant(species.name, n) for species, n in zip(model.species, counts, strict=True) if n]
        return molecules if state == ONLY_STATE else [Participant(state), *molecules]

    batches = [Participant(model.species[index].name, batch_mean=mean) for index, mean in jump.bursts]
    return side(jump.source, jump.consumed), side(jump.target, jump.produced) + batches


def arrow_as_text(model: Model, jump: Jump) -> str:
    """The reaction without its rate."""

    def written(part: Participant) -> str:
        if part.batch_mean is not None:
            return f"geometric({formula_as_text(part.batch_mean)}) {part.name}"
        return f"{part.number} {part.name}" if part.number > 1 else part.name

    return " -> ".join(" + ".join(map(written, side)) or "0" for side in participants(model, jump))


def reaction_as_text(model: Model, jump: Jump) -> str:
    reactants = {count: used for count, used in zip(model.species, jump.consumed, strict=True) if used}
    constant = jump.propensity / sp.Mul(*(sp.ff(count, used) / sp.factorial(used) for count, used in reactants.items()))
    rate = f"propensity({formula_as_text(jump.propensity)})" if constant.has(*reactants) else formula_as_text(constant)
    guard = "" if jump.guard is sp.true else f" if {formula_as_text(jump.guard)}"
    return f"{arrow_as_text(model, jump)} @ {rate}{guard}"


def reactions(model: Model) -> list[Jump]:
    """The jumps, where those that are alike in every timed state stand once, with no state."""
    left, merged = list(model.jumps), []
    while left:
        jump = left[0]
        everywhere = [replace(jump, source=state, target=state) for state in model.timed]
        shared = jump in everywhere and all(twin in left for twin in everywhere)
        merged.append(replace(jump, source=ONLY_STATE, target=ONLY_STATE) if shared else jump)
        for done in everywhere if shared else [jump]:
            left.remove(done)
    return merged


def describe_model(model: Model) -> ModelDescription:
    """What `build_model` turns into the same model."""
    return ModelDescription(
        name=model.name,
        title=model.title,
        origin=Origin(model.name),
        states=[state for state in model.states if state != ONLY_STATE],
        instant=model.instant,
        species=list(map(str, model.species)),
        parameters=list(map(str, model.parameters)),
        fast=list(map(str, model.fast)),
        reactions=[reaction_as_text(model, jump) for jump in reactions(model)],
        observe=_observe(model),
        measurement={
            stage.name: f"{stage.kind}({', '.join(map(formula_as_text, stage.arguments))})"
            for stage in model.measurement
        },
        define={name: formula_as_text(meant) for name, meant in model.definitions},
        fix={parameter.name: formula_as_text(value) for parameter, value in model.fit_fixed},
        combinations=model.fit_combinations,
    )


def _observe(model: Model) -> str | None:
    if not (model.observation.channels and model.species):
        return None
    seen = [state for state, count in zip(model.states, model.observation.counted, strict=True) if count != 0]
    (count,) = set(model.observation.counted) - {sp.S.Zero}
    if not set(model.timed) <= set(seen):
        return f"if({' or '.join(seen)}, {count}, 0)"
    return count.name if len(model.species) > 1 else None


def model_as_text(model: Model) -> str:
    """A model file, which `derive.parse_model` reads back as the same model.

    >>> import derive
    >>> model_as_text(derive.load_model("poisson")).splitlines()[3:7]
    ['reactions = [', '  "0 -> m @ k_syn",', '  "m -> 0 @ v",', ']']
    """
    return toml.write(describe_model(model))
