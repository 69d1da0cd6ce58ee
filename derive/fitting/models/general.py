"""The coordinates of any model: the logarithms of its free rates, on top of its compiled law."""

import itertools
from dataclasses import replace

import numpy as np
import sympy as sp
from scipy import special
from sympy.codegen.cfunctions import expm1

from derive.codegen.thinning import rescaled_parameters
from derive.errors import Unsupported
from derive.fitting.models.callbacks import kernel_of, quantity_function, quantity_kernel, with_gradient
from derive.fitting.models.problems import BURSTS, Assignment, FitProblem, listed, value_at
from derive.fitting.models.records import Link, ParametrisedModel, inflation_link
from derive.fitting.optimiser.space import Coordinate, search_space
from derive.fitting.optimiser.tape import Callback, record_tape
from derive.measurement.redundancy import null_space
from derive.runtime.compiled_law import CompiledLaw

_PROBED = np.concatenate([np.arange(32), 32 * 2 ** np.arange(4)])  # the counts at which laws are compared


def parametrise_general(problem: FitProblem, law: CompiledLaw) -> ParametrisedModel:
    model, family, free = problem.derivation.model, problem.derivation.family, problem.free
    centres = _centres(problem, law)
    points, scores = _sensitivities(problem, law, centres)
    positions = [model.parameters.index(parameter) for parameter in free]
    redundancy, held, notes = problem.redundancy([score[:, positions] for score in scores])
    coordinates, rates, links = _coordinates(problem, law, held, centres, {**points[0], **held})

    quantities = {
        name: formula for name, formula in {**problem.removed, **problem.quantities}.items() if formula is not None
    }
    reported = {**{parameter.name: parameter for parameter in model.parameters}, **quantities}
    varied = {name: formula for name, formula in reported.items() if formula.free_symbols - set(held)}
    gradients = {name: [problem.log_gradient(formula, point) for point in points] for name, formula in varied.items()}
    formulas = {name: formula.xreplace(rates) for name, formula in reported.items()}
    links = {name: links.get(name, Link(sp.log(formulas[name]))) for name in varied}
    if problem.mean is not None:
        formulas["mean"] = problem.mean.xreplace(rates)
    columns = (*(parameter.name for parameter in model.parameters), *problem.removed, *problem.quantities, "mean")
    functions = {name: quantity_function(law, name) for name in columns if name not in formulas}
    callbacks = 0
    for name in [name for name in problem.quantities if name in functions]:
        probed = [with_gradient(functions[name], _rates(problem, point)) for point in points]
        gradients[name] = [gradient[positions] / abs(value) for value, gradient in probed]
        callback = quantity_kernel(functions[name])
        result, callbacks = Callback(callback.program[0]), callback.address
        links[name] = Link(sp.log(result)) if name in BURSTS else Link(result, np.positive)
    unidentifiable = [name for name in links if redundancy.hides(gradients[name])]
    if unidentifiable:
        notes.append(
            f"counts fix only {redundancy.rank} combinations of the {len(coordinates)} free parameters; "
            f"left empty, since many values give the same law: {listed(unidentifiable)}"
        )
    links = {name: link for name, link in links.items() if name not in unidentifiable}
    tape, registers = record_tape(
        [coordinate.symbol for coordinate in coordinates],
        [rates[parameter] for parameter in model.parameters],
        [*formulas.values(), *(link.formula for link in links.values())],
    )
    return ParametrisedModel(
        name=model.name,
        kernel=kernel_of(law),
        coordinates=tuple(coordinates),
        space=search_space(kernel_of(law), coordinates, tape),
        registers=registers,
        columns=columns,
        formulas=formulas,
        links=links,
        held=(*(parameter.name for parameter in held), *problem.removed),
        rank=redundancy.rank,
        is_poisson=family is not None and family.w == 0 and family.h == 0,
        notes=tuple(notes),
        rescales=law.rescales,
        free=tuple(parameter.name for parameter in free if parameter not in held),
        unidentifiable=tuple(unidentifiable),
        callbacks=callbacks,
        functions=functions,
    )


def _probe(law: CompiledLaw, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log-probabilities and scores of those probed counts that are possible; none if the rates have no law."""
    logp, score = np.empty((1, len(_PROBED))), np.empty((1, len(_PROBED), len(rates)))
    kernel = kernel_of(law)
    possible = kernel.function(kernel.program, _PROBED, rates, np.ones(1), logp, score) & np.isfinite(logp)
    return logp[possible], score[possible]


def _rates(problem: FitProblem, point: Assignment) -> np.ndarray:
    return np.array([point[parameter] for parameter in problem.derivation.model.parameters], float)


def _sensitivities(
    problem: FitProblem, law: CompiledLaw, centres: dict[sp.Symbol, float]
) -> tuple[list[Assignment], list[np.ndarray]]:
    """A few points at which there is a law, and its scores there in the logarithms of all parameters."""
    points, scores = [], []
    for point in problem.generic_points(200):
        point |= {parameter: point[parameter] * np.exp(centres.get(parameter, 0.0)) for parameter in problem.free}
        rates = _rates(problem, point)
        logp, score = _probe(law, rates)
        if len(logp) and np.isfinite(score).all():
            score = score * rates
            points.append(point)
            scores.append(score / np.maximum(np.abs(score).max(axis=1, keepdims=True, initial=0.0), 1.0))
            if len(points) == 4:
                break
    if not points:
        raise Unsupported(
            f"{problem.derivation.model.name} has no law at any of the rates tried; check the fixed values"
        )
    return points, scores


def _centres(problem: FitProblem, law: CompiledLaw) -> dict[sp.Symbol, float]:
    """The logarithms of typical rates: 1, carried along the law's symmetries to the units that the fixed values set."""
    parameters = problem.derivation.model.parameters
    if all(value == 1 for value in problem.fixed.values()):
        return dict.fromkeys(parameters, 0.0)
    symmetries = null_space(np.vstack(_sensitivities(replace(problem, fixed={}), law, {})[1])).round(9)
    rows = [parameters.index(parameter) for parameter in problem.fixed]
    weights = np.array([1e4 if problem.is_decay(parameter) else 1.0 for parameter in problem.fixed])
    logs = np.log([float(value) for value in problem.fixed.values()])
    shifts = np.linalg.pinv((symmetries[:, rows] * weights).T) @ (logs * weights) @ symmetries
    return dict(zip(parameters, shifts.tolist(), strict=True))


def _coordinates(
    problem: FitProblem, law: CompiledLaw, held: Assignment, centres: dict[sp.Symbol, float], point: Assignment
) -> tuple[list[Coordinate], Assignment, dict[str, Link]]:
    """The coordinates, each parameter in terms of them, and the links of the parameters that are probabilities.

    Where some rates are proportional to the mean, the mean takes the place of the first. Data fix it best and nearly
    apart from the rest, which straightens the likelihood's ridges.
    """
    free = [parameter for parameter in problem.free if parameter not in held]
    inflation, probabilities = problem.inflations, problem.thinnings
    scaled = _proportional(problem, [name for name in free if name not in inflation + probabilities], point)
    coordinates, rates, links = [], dict(held), {}
    for parameter in free:
        if parameter in inflation:
            coordinate = Coordinate("inflation")
            rates[parameter], links[parameter.name] = -expm1(-coordinate.symbol), inflation_link(coordinate)
        elif parameter in probabilities:
            coordinate = Coordinate("rate", label=f"{parameter}/(1 - {parameter})")
            rates[parameter], links[parameter.name] = (
                1 / (1 + sp.exp(-coordinate.symbol)),
                Link(coordinate.symbol, special.expit),
            )
        elif scaled[:1] == [parameter]:
            coordinate, rates[parameter] = Coordinate("mean"), sp.S.One
            mean = sp.exp(coordinate.symbol)
        elif parameter in scaled:
            ordered = _are_interchangeable(problem, law, free, point, scaled[0], parameter)
            centre = centres[parameter] - centres[scaled[0]] - (3.0 if ordered else 0.0)
            label, ceiling = f"{parameter}/{scaled[0]}", 0.0 if ordered else np.inf
            coordinate = Coordinate("rate", centre=centre, label=label, ceiling=ceiling, is_ratio=True)
            rates[parameter] = sp.exp(coordinate.symbol)
        else:
            coordinate = Coordinate("rate", centre=centres[parameter], label=parameter.name)
            rates[parameter] = sp.exp(coordinate.symbol)
        coordinates.append(coordinate)
    if scaled and problem.mean is not None:
        factor = mean / problem.mean.xreplace(rates)
        rates |= {parameter: rates[parameter] * factor for parameter in scaled}
    return coordinates, rates, links


def _proportional(problem: FitProblem, free: list[sp.Symbol], point: Assignment) -> list[sp.Symbol]:
    """Free rates that, doubled together, double the mean."""
    if problem.mean is None:
        return []
    rescaled = [parameter for parameter in free if parameter in rescaled_parameters(problem.derivation.model)]
    for group in (rescaled, *([parameter] for parameter in free)):
        doubled = {**point, **{parameter: 2 * point[parameter] for parameter in group}}
        if abs(value_at(problem.mean, doubled) / value_at(problem.mean, point) - 2) < 1e-25:
            return group
    return []


def _are_interchangeable(
    problem: FitProblem, law: CompiledLaw, free: list[sp.Symbol], point: Assignment, first: sp.Symbol, second: sp.Symbol
) -> bool:
    """Whether two rates trade places when states trade names. The first is then kept the larger."""
    logp, _ = _probe(law, _rates(problem, point))
    others = [parameter for parameter in free if parameter not in (first, second)]
    if not len(logp) or len(others) > 6:
        return False
    for order in itertools.permutations(others):
        swapped = {new: point[old] for new, old in zip((second, first, *order), (first, second, *others), strict=True)}
        other, _ = _probe(law, _rates(problem, {**point, **swapped}))
        if other.shape == logp.shape and np.allclose(other, logp, rtol=1e-9):
            return True
    return False
