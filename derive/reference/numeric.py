"""The model with numbers for its parameters. This repeats model/changes.py on purpose: a fault there must show."""

from dataclasses import replace

import sympy as sp

from derive.errors import InputError
from derive.language.functions import bounded, is_finite_real, power
from derive.language.values import Values, read_values
from derive.model.records import ONLY_STATE, Jump, Model, count_symbol
from derive.reference.measurement import check_arguments, without_added_zeros


def numeric_model(model: Model, values: Values) -> Model:
    numbers = read_values(values, model.parameters, dict(model.definitions), model.name)
    unsigned = without_added_zeros(model.measurement)
    signed = {stage.arguments[0] for stage in model.measurement if stage not in unsigned}
    for parameter, number in numbers.items():
        if number.is_negative and parameter not in signed:
            raise InputError(f"'{parameter}' must be finite and not negative, and it is {number}")
        if number.is_zero and parameter in model.positive:
            raise InputError(f"'{parameter}' must be positive, for a condition in the model takes it to be")
    jumps = tuple(jump for written in model.jumps if (jump := _numeric_jump(written, numbers)))
    observation = model.observation.with_arguments(lambda argument, _: _at(argument, numbers))
    terms = [term for jump in jumps for term in (jump.propensity, jump.guard, *(mean for _, mean in jump.bursts))]
    if missing := sp.Tuple(*terms, observation.arguments).free_symbols - set(model.species):
        raise InputError(f"the reference needs a value for {', '.join(sorted(map(str, missing)))}")
    check_arguments(observation.stages)
    model = replace(model, parameters=(), definitions=(), jumps=jumps, observation=observation)
    return model if model.species else _with_species(model)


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


def _numeric_jump(jump: Jump, numbers: dict[sp.Symbol, sp.Expr]) -> Jump | None:
    """None if it never happens, or changes nothing."""
    propensity, guard = _at(jump.propensity, numbers), _at(jump.guard, numbers)
    bursts = tuple((species, mean) for species, written in jump.bursts if (mean := _at(written, numbers)) != 0)
    if not is_finite_real(propensity) or any(mean.is_negative or not is_finite_real(mean) for _, mean in bursts):
        raise InputError(f"{jump.origin}: with these values the reaction has no finite rate or no valid batch")
    jump = replace(jump, propensity=propensity, guard=guard, bursts=bursts)
    return None if propensity == 0 or guard is sp.false or jump.is_idle else jump


def _with_species(model: Model) -> Model:
    """A known count is the law of a species that rises to it and stays."""
    count, known = count_symbol("count"), model.measurement[0].arguments[0]
    rise = Jump(ONLY_STATE, ONLY_STATE, (0,), (1,), sp.S.One, count < known)
    fall = Jump(ONLY_STATE, ONLY_STATE, (1,), (0,), count, count > known)
    observation = model.observation.counting(count.name, [count])
    return replace(model, states=(ONLY_STATE,), species=(count,), jumps=(rise, fall), observation=observation)


def fixed_jumps(model: Model) -> tuple[tuple[str, ...], list[Jump]]:
    """States and jumps with no random batch. Both start with the model's own, in order.

    A batch of mean h is made in a new instant state, which adds a molecule with probability h/(1 + h) or else is left.
    """
    nothing = (0,) * len(model.species)
    added: dict[object, str] = {}
    inside = []

    def entrance(bursts: tuple[tuple[int, sp.Expr], ...], target: str) -> str:
        if not bursts:
            return target
        if (bursts, target) not in added:
            (species, mean), onward = bursts[0], entrance(bursts[1:], target)
            state = added[bursts, target] = f"batch {len(added)}"
            molecule = (*nothing[:species], 1, *nothing[species + 1 :])
            inside.append(Jump(state, state, nothing, molecule, mean / (1 + mean)))
            inside.append(Jump(state, onward, nothing, nothing, 1 / (1 + mean)))
        return added[bursts, target]

    own = [replace(jump, target=entrance(jump.bursts, jump.target), bursts=()) for jump in model.jumps]
    return (*model.states, *added.values()), own + inside
