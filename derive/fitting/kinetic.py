"""The chart of any model, on top of its generated module."""

import functools
import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import sympy as sp
from scipy import special
from sympy.codegen.cfunctions import expm1

from derive.codegen.thinning import rescaled_parameters
from derive.errors import Unsupported
from derive.fitting.callbacks import law_callback, quantity, quantity_callback, through_python, with_slopes
from derive.fitting.charts import Axis, Chart, Scale, build_space, inflation_scale
from derive.fitting.compiled import address_of
from derive.fitting.problems import BURSTS, Point, Problem, listed, value_at
from derive.fitting.programs import Called
from derive.fitting.redundancy import null_space
from derive.runtime.likelihood import likelihood

_PROBED = np.concatenate([np.arange(32), 32 * 2 ** np.arange(4)])  # the counts at which laws are compared


def kinetic_chart(problem: Problem, module: Any) -> Chart:
    model, family, free = problem.derivation.model, problem.derivation.family, problem.free
    centres = _centres(problem, module)
    points, scores = _probes(problem, module, centres)
    positions = [model.parameters.index(parameter) for parameter in free]
    redundancy, held, notes = problem.redundancy([score[:, positions] for score in scores])
    axes, rates, scales = _coordinates(problem, module, held, centres, {**points[0], **held})

    quantities = {
        name: formula for name, formula in {**problem.removed, **problem.quantities}.items() if formula is not None
    }
    formulas = {**{parameter.name: parameter for parameter in model.parameters}, **quantities}
    varied = {name: formula for name, formula in formulas.items() if formula.free_symbols - set(held)}
    gradients = {name: [problem.log_gradient(formula, point) for point in points] for name, formula in varied.items()}
    values = {name: formula.xreplace(rates) for name, formula in formulas.items()}
    scales = {name: scales.get(name, Scale(sp.log(values[name]))) for name in varied}
    if problem.mean is not None:
        values["mean"] = problem.mean.xreplace(rates)
    columns = (*(parameter.name for parameter in model.parameters), *problem.removed, *problem.quantities, "mean")
    afterwards = {name: quantity(module, name) for name in columns if name not in values}
    for name in [name for name in problem.quantities if name in afterwards]:
        probed = [with_slopes(afterwards[name], _rates(problem, point)) for point in points]
        gradients[name] = [slopes[positions] / abs(value) for value, slopes in probed]
        called = Called(quantity_callback(afterwards[name]))
        scales[name] = Scale(sp.log(called)) if name in BURSTS else Scale(called, np.positive)
    hidden = [name for name in scales if redundancy.hides(gradients[name])]
    if hidden:
        notes.append(
            f"counts fix only {redundancy.rank} combinations of the {len(axes)} free parameters; "
            f"left empty, since many values give the same law: {listed(hidden)}"
        )
    scales = {name: scale for name, scale in scales.items() if name not in hidden}
    kernel, law = _kernel(module)
    space, registers, profiled = build_space(
        kernel, law, axes, [rates[name] for name in model.parameters], values, scales
    )
    return Chart(
        name=model.name,
        kernel=kernel,
        axes=tuple(axes),
        space=space,
        parameters=tuple(parameter.name for parameter in free if parameter not in held),
        held=(*(parameter.name for parameter in held), *problem.removed),
        columns=columns,
        values=registers,
        profiled=profiled,
        afterwards=afterwards,
        caller=address_of(through_python) if scales.keys() & afterwards.keys() else 0,
        hidden=tuple(hidden),
        freedom=redundancy.rank,
        rescales=module._LAW.rescales,
        is_family=False,
        is_poisson=family is not None and family.w == 0 and family.h == 0,
        notes=tuple(notes),
    )


@functools.cache
def _kernel(module: Any) -> tuple[Any, np.ndarray]:
    """A kernel of the module's law, and the program that it takes."""
    if hasattr(module._LAW, "program"):
        return likelihood, module._LAW.program()
    return through_python, np.array([law_callback(module)])


def _law(module: Any, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The log-probabilities and scores of those probed counts that have a chance."""
    logp, score = np.empty((1, len(_PROBED))), np.empty((1, len(_PROBED), len(rates)))
    kernel, law = _kernel(module)
    if not kernel(law, _PROBED, rates, np.ones(1), logp, score):
        return None
    return logp[np.isfinite(logp)], score[np.isfinite(logp)]


def _rates(problem: Problem, point: Point) -> np.ndarray:
    return np.array([point[parameter] for parameter in problem.derivation.model.parameters], float)


def _probes(problem: Problem, module: Any, centres: dict[sp.Symbol, float]) -> tuple[list[Point], list[np.ndarray]]:
    """A few points at which there is a law, and its scores there in the logarithms of all parameters."""
    points, scores = [], []
    for point in problem.generic_points(200):
        point |= {parameter: point[parameter] * np.exp(centres.get(parameter, 0.0)) for parameter in problem.free}
        rates = _rates(problem, point)
        if (law := _law(module, rates)) is not None and np.isfinite(law[1]).all():
            score = law[1] * rates
            points.append(point)
            scores.append(score / np.maximum(np.abs(score).max(axis=1, keepdims=True, initial=0.0), 1.0))
            if len(points) == 4:
                break
    if not points:
        raise Unsupported(
            f"{problem.derivation.model.name} has no law at any of the rates tried; check the fixed values"
        )
    return points, scores


def _centres(problem: Problem, module: Any) -> dict[sp.Symbol, float]:
    """The logarithms of typical rates: 1, carried along the law's symmetries to the units that the fixed values set."""
    parameters = problem.derivation.model.parameters
    if all(value == 1 for value in problem.fixed.values()):
        return dict.fromkeys(parameters, 0.0)
    symmetries = null_space(np.vstack(_probes(replace(problem, fixed={}), module, {})[1])).round(9)
    rows = [parameters.index(parameter) for parameter in problem.fixed]
    say = np.array([1e4 if problem.is_decay(parameter) else 1.0 for parameter in problem.fixed])
    logs = np.log([float(value) for value in problem.fixed.values()])
    shifts = np.linalg.pinv((symmetries[:, rows] * say).T) @ (logs * say) @ symmetries
    return dict(zip(parameters, shifts.tolist(), strict=True))


def _coordinates(
    problem: Problem, module: Any, held: Point, centres: dict[sp.Symbol, float], point: Point
) -> tuple[list[Axis], Point, dict[str, Scale]]:
    """The axes, each parameter in terms of them, and the scales of the parameters that are chances.

    Where some rates are proportional to the mean, the mean takes the place of the first. Data fix it best and nearly
    apart from the rest, which straightens the likelihood's ridges.
    """
    free = [parameter for parameter in problem.free if parameter not in held]
    inflation, shares = problem.inflations, problem.thinnings
    scaled = _proportional(problem, [name for name in free if name not in inflation + shares], point)
    axes, rates, scales = [], dict(held), {}
    for parameter in free:
        if parameter in inflation:
            axis = Axis("inflation")
            rates[parameter], scales[parameter.name] = -expm1(-axis.symbol), inflation_scale(axis)
        elif parameter in shares:
            axis = Axis("rate", label=f"{parameter}/(1 - {parameter})")
            rates[parameter], scales[parameter.name] = 1 / (1 + sp.exp(-axis.symbol)), Scale(axis.symbol, special.expit)
        elif scaled[:1] == [parameter]:
            axis, rates[parameter] = Axis("mean"), sp.S.One
            mean = sp.exp(axis.symbol)
        elif parameter in scaled:
            mirrored = _mirrored(problem, module, free, point, scaled[0], parameter)
            centre = centres[parameter] - centres[scaled[0]] - 3.0 * mirrored
            label, ceiling = f"{parameter}/{scaled[0]}", 0.0 if mirrored else np.inf
            axis = Axis("rate", centre=centre, label=label, ceiling=ceiling, is_ratio=True)
            rates[parameter] = sp.exp(axis.symbol)
        else:
            axis = Axis("rate", centre=centres[parameter], label=parameter.name)
            rates[parameter] = sp.exp(axis.symbol)
        axes.append(axis)
    if scaled and problem.mean is not None:
        factor = mean / problem.mean.xreplace(rates)
        rates |= {parameter: rates[parameter] * factor for parameter in scaled}
    return axes, rates, scales


def _proportional(problem: Problem, free: list[sp.Symbol], point: Point) -> list[sp.Symbol]:
    """Free rates that, doubled together, double the mean."""
    if problem.mean is None:
        return []
    rescaled = [parameter for parameter in free if parameter in rescaled_parameters(problem.derivation.model)]
    for group in (rescaled, *([parameter] for parameter in free)):
        doubled = {**point, **{parameter: 2 * point[parameter] for parameter in group}}
        if abs(value_at(problem.mean, doubled) / value_at(problem.mean, point) - 2) < 1e-25:
            return group
    return []


def _mirrored(
    problem: Problem, module: Any, free: list[sp.Symbol], point: Point, first: sp.Symbol, second: sp.Symbol
) -> bool:
    """Whether two rates trade places when states trade names. The first is then kept the larger."""
    law = _law(module, _rates(problem, point))
    others = [parameter for parameter in free if parameter not in (first, second)]
    if law is None or len(others) > 6:
        return False
    for order in itertools.permutations(others):
        swapped = {new: point[old] for new, old in zip((second, first, *order), (first, second, *others), strict=True)}
        other = _law(module, _rates(problem, {**point, **swapped}))
        if other is not None and other[0].shape == law[0].shape and np.allclose(other[0], law[0], rtol=1e-9):
            return True
    return False
