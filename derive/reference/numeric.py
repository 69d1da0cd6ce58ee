"""The model with numbers for its parameters. This repeats model/changes.py on purpose: a fault there must show."""

from collections.abc import Callable
from dataclasses import replace

import sympy as sp

from derive.errors import InputError
from derive.language.functions import bounded, is_finite_real, power
from derive.language.values import Values, read_values
from derive.model.records import ONLY_STATE, Before, Delay, Jump, Model, Start, count_symbol
from derive.reference.measurement import check_arguments, without_added_zeros


def numeric_model(model: Model, values: Values) -> Model:
    """Only the species, the time and the extrinsic variables stay symbols."""
    numbers = read_values(values, model.parameters, dict(model.definitions), model.name)
    stages = model.observation.all_stages
    signed = {stage.arguments[0] for stage in stages if stage not in without_added_zeros(stages)}
    for parameter, number in numbers.items():
        if number.is_negative and parameter not in signed:
            raise InputError(f"'{parameter}' must be finite and not negative, and it is {number}")
        if number.is_zero and parameter in model.positive:
            raise InputError(f"'{parameter}' must be positive, for a condition in the model takes it to be")
    model = _substituted(model, numbers)
    return model if model.species else _with_species(model)


def drawn(model: Model, value: sp.Rational) -> Model:
    """With this value of its first extrinsic variable."""
    return _substituted(replace(model, extrinsic=model.extrinsic[1:]), {model.extrinsic[0].symbol: value})


def _substituted(model: Model, numbers: dict[sp.Symbol, sp.Expr]) -> Model:
    allowed, missing = {*model.species, model.time, *(x.symbol for x in model.extrinsic)}, set()

    def at(formula: sp.Basic) -> sp.Basic:
        missing.update((found := _at(formula, numbers)).free_symbols - allowed)
        return found

    def jumps(written: tuple[Jump, ...]) -> tuple[Jump, ...]:
        return tuple(jump for each in written if (jump := _numeric_jump(each, at)))

    def delays(written: tuple[Delay, ...]) -> tuple[Delay, ...]:
        return tuple(replace(x, time=_checked(at(x.time), "positive", f"{x.origin}: a delay")) for x in written)

    start = model.start
    if isinstance(start, Before):
        for parameter, meant in start.values:
            _checked(_at(meant, numbers), "nonnegative", f"before time 0, '{parameter}'")
        start = Before((), jumps(start.jumps), delays(start.delays))
    elif start:
        weights = tuple(_checked(at(weight), "nonnegative", "a weight of the start") for weight in start.weights)
        counts = (_checked(at(count), "integer", "a count of the start") for count in start.counts)
        start = Start(weights, tuple(_checked(count, "nonnegative", "a count of the start") for count in counts))
    extrinsic = []
    for variable in model.extrinsic:
        kinds = ("positive", "nonnegative" if variable.distribution == "lognormal" else "positive")
        what = f"an argument of the law of '{variable.symbol}'"
        first, second = (_checked(at(x), kind, what) for x, kind in zip(variable.arguments, kinds, strict=True))
        extrinsic.append(replace(variable, arguments=(first, second)))
    model = replace(
        model,
        parameters=(),
        definitions=(),
        jumps=jumps(model.jumps),
        delays=delays(model.delays),
        start=start,
        extrinsic=tuple(extrinsic),
        observation=model.observation.with_arguments(lambda argument, _: at(argument)),
    )
    if missing:
        raise InputError(f"the reference needs a value for {', '.join(sorted(map(str, missing)))}")
    check_arguments(model.observation.all_stages)
    return model


def _checked(value: sp.Expr, kind: str, what: str) -> sp.Expr:
    """`kind` is one of SymPy's assumptions."""
    if not value.free_symbols and not getattr(value, f"is_{kind}"):
        raise InputError(f"{what} cannot be {value}")
    return value


def _at(formula: sp.Basic, numbers: dict[sp.Symbol, sp.Expr]) -> sp.Basic:
    """Far quicker than `subs`. Unlike `xreplace`, it leaves alone the cases that the numbers rule out."""
    if not formula.args:
        return numbers.get(formula, formula)
    if isinstance(formula, sp.Piecewise):
        cases = []
        for piece, test in formula.args:
            if (truth := _at(test, numbers)) is not sp.false:
                cases.append((_at(piece, numbers), truth))
            if truth is sp.true:
                break
        return sp.Piecewise(*cases)
    arguments = tuple(_at(argument, numbers) for argument in formula.args)
    if arguments == formula.args:
        return formula
    if formula.is_Pow and arguments[1] != formula.exp:
        return bounded(power(*arguments))  # a value can make an exponent too large
    return formula.func(*arguments)


def _numeric_jump(jump: Jump, at: Callable[[sp.Basic], sp.Basic]) -> Jump | None:
    """None if it never happens, or changes nothing."""
    if (guard := at(jump.guard)) is sp.false or (propensity := at(jump.propensity)) == 0:
        return None
    bursts = tuple((species, mean) for species, written in jump.bursts if (mean := at(written)) != 0)
    kept = tuple((species, at(chance)) for species, chance in jump.kept)
    if any(chance.is_negative or (chance - 1).is_positive or not is_finite_real(chance) for _, chance in kept):
        raise InputError(f"{jump.origin}: with these values the chance to keep a molecule is not from 0 to 1")
    if not is_finite_real(propensity) or any(mean.is_negative or not is_finite_real(mean) for _, mean in bursts):
        raise InputError(f"{jump.origin}: with these values the reaction has no finite rate or no valid batch")
    jump = replace(jump, propensity=propensity, guard=guard, bursts=bursts, kept=kept)
    return None if jump.is_idle else jump


def _with_species(model: Model) -> Model:
    """A known count is the law of a species that rises to it and stays."""
    count, known = count_symbol("count"), model.measurement[0].arguments[0]
    rise = Jump(ONLY_STATE, ONLY_STATE, (0,), (1,), sp.S.One, count < known)
    fall = Jump(ONLY_STATE, ONLY_STATE, (1,), (0,), count, count > known)
    observation = model.observation.counting(count.name, [count])
    model = replace(model, start=Before((), (rise, fall)), copies=1)
    return replace(model, states=(ONLY_STATE,), species=(count,), jumps=(rise, fall), observation=observation)
