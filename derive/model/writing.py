"""Models and formulas as text that reads back."""

from dataclasses import replace
from typing import NamedTuple

import sympy as sp
from sympy.printing.precedence import PRECEDENCE

from derive.errors import Unsupported
from derive.language.documents import Origin
from derive.measurement.observation import Stage
from derive.model.formats import toml
from derive.model.records import ONLY_STATE, Before, Delay, Jump, Model, ModelDescription, Observed, Start

_NAMES = {
    "gamma": "Gamma",
    "RisingFactorial": "rf",
    "Abs": "abs",
    "Min": "min",
    "Max": "max",
    "beta": "Beta",
    "uppergamma": "gammainc",
}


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
            text = f"{type(series).__name__.removeprefix('Opaque').lower()}({text}, {self.stringify(limits, ', ')})"
        return text

    _print_Product = _print_Integral = _print_Sum

    def _print_Root(self, root: sp.Expr, name: str = "root", sign: int = -1) -> str:
        """Its arguments are its number from 0, and the coefficients of a monic polynomial in `sign` times the root."""
        taken = set(map(str, root.free_symbols))
        x = sp.Symbol(next(letter for letter in ("x", *(f"x{k}" for k in range(len(taken)))) if letter not in taken))
        terms = (sign**k * entry * x ** (len(root.args) - 1 - k) for k, entry in enumerate((1, *root.args[:0:-1])))
        polynomial = " + ".join(self.parenthesize(term, PRECEDENCE["Add"] - 1) for term in terms if term != 0)
        return f"{name}({polynomial.replace('+ -', '- ')}, {x}, {root.args[0] + 1})"

    def _print_PositiveRoot(self, root: sp.Expr) -> str:
        return self._print_Root(root, "positive_root", 1)

    def _print_Limit(self, limit: sp.Limit) -> str:
        return self._call("limit", *limit.args[:3])

    def _print_Derivative(self, derivative: sp.Derivative) -> str:
        text = self._print(derivative.expr)
        for variable, order in derivative.variable_count:
            text = f"diff({text}, {self._print(variable)}" + (f", {order})" if order != 1 else ")")
        return text

    def _print_Subs(self, at: sp.Subs) -> str:
        text = self._print(at.expr)
        for variable, point in zip(at.variables, at.point, strict=True):
            text = f"subs({text}, {self._print(variable)}, {self._print(point)})"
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
    """On one side of a reaction: a state, so many molecules of a species, a geometric batch, or those that are kept."""

    name: str
    number: int = 1
    batch_mean: sp.Expr | None = None
    kept: sp.Expr | None = None  # the chance of each molecule


def participants(model: Model, jump: Jump | Delay) -> tuple[list[Participant], list[Participant]]:
    """The reactants and the products, in the order in which they are written."""

    def side(state: str, counts: tuple[int, ...]) -> list[Participant]:
        molecules = [Participant(species.name, n) for species, n in zip(model.species, counts, strict=True) if n]
        return molecules if state == ONLY_STATE else [Participant(state), *molecules]

    if isinstance(jump, Delay):
        return [Participant(model.species[jump.species].name)], side(ONLY_STATE, jump.produced)
    batches = [Participant(model.species[index].name, batch_mean=mean) for index, mean in jump.bursts]
    batches += [Participant(model.species[index].name, kept=probability) for index, probability in jump.kept]
    return side(jump.source, jump.consumed), side(jump.target, jump.produced) + batches


def arrow_as_text(model: Model, jump: Jump | Delay) -> str:
    """The reaction without its rate."""

    def written(part: Participant) -> str:
        if part.batch_mean is not None:
            return f"geometric({formula_as_text(part.batch_mean)}) {part.name}"
        if part.kept is not None:
            return f"keep({formula_as_text(part.kept)}) {part.name}"
        return f"{part.number} {part.name}" if part.number > 1 else part.name

    return " -> ".join(" + ".join(map(written, side)) or "0" for side in participants(model, jump))


def reaction_as_text(model: Model, jump: Jump | Delay) -> str:
    if isinstance(jump, Delay):
        return f"{arrow_as_text(model, jump)} @ after({formula_as_text(jump.time)})"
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
        stateless = replace(jump, source=ONLY_STATE, target=ONLY_STATE, names_state=False)
        shared = jump in everywhere and all(twin in left for twin in everywhere)
        if model.copies > 1 and model.is_per_copy(jump) != model.is_per_copy(stateless):
            shared = False
        merged.append(stateless if shared else jump)
        for done in everywhere if shared else [jump]:
            left.remove(done)
    return merged


def all_reactions(model: Model) -> list[Jump | Delay]:
    return [*reactions(model), *model.delays]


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
        reactions=[reaction_as_text(model, jump) for jump in all_reactions(model)],
        observe=_observe(model),
        measurement=_stages(model.observation.shared),
        channel_stages={each.name: _stages(each.stages) for each in model.observation.channels if each.stages},
        start=start_as_text(model),
        before=_before(model),
        time=model.time and model.time.name,
        copies=model.copies,
        values={parameter.name: formula_as_text(meant) for parameter, meant in model.values},
        extrinsic={each.symbol.name: _call(each.distribution, each.arguments) for each in model.extrinsic},
        define={name: formula_as_text(meant) for name, meant in (*model.definitions, *model.readouts)},
        fix={parameter.name: formula_as_text(value) for parameter, value in model.fit_fixed},
        combinations=model.fit_combinations,
    )


def _call(name: str, arguments: tuple[sp.Expr, ...]) -> str:
    return f"{name}({', '.join(map(formula_as_text, arguments))})"


def _stages(stages: tuple[Stage, ...]) -> dict[str, str]:
    return {stage.name: _call(stage.kind, stage.arguments) for stage in stages}


def start_as_text(model: Model) -> dict[str, str]:
    """The entries of `start`; none where the model has the default, or `before`."""
    if not isinstance(model.start, Start):
        return {}
    entries = [*zip(model.states, model.start.weights, strict=True)]
    entries += zip(map(str, model.species), model.start.counts, strict=True)
    written = {name: formula_as_text(entry) for name, entry in entries if name != ONLY_STATE and entry != 0}
    return written or {model.species[0].name: "0"}


def _before(model: Model) -> dict[str, str]:
    if not isinstance(model.start, Before):
        return {}
    for parameter, _ in model.start.values:
        if parameter not in model.parameters:
            raise Unsupported(f"'before' changes '{parameter}', so the model cannot be written once that has a value")
    return {parameter.name: formula_as_text(meant) for parameter, meant in model.start.values}


def _observe(model: Model) -> Observed:
    channels = []
    for channel in model.observation.channels if model.species else ():
        seen = [state for state, count in zip(model.states, channel.counted, strict=True) if count != 0]
        total = " + ".join(count.name for count in model.species if sp.Tuple(*channel.counted).has(count))
        text = total if set(model.timed) <= set(seen) else f"if({' or '.join(seen)}, {total}, 0)"
        channels.append((None if channel.name == total else channel.name, text))
    return () if channels == [(None, count.name) for count in model.species] else tuple(channels)


def model_as_text(model: Model) -> str:
    """A model file, which `derive.parse_model` reads back as the same model.

    >>> import derive
    >>> model_as_text(derive.load_model("poisson")).splitlines()[3:7]
    ['reactions = [', '  "0 -> m @ k_syn",', '  "m -> 0 @ v",', ']']
    """
    return toml.write(describe_model(model))
