"""The coordinates of any model: the logarithms of its free rates, on top of its compiled law."""

import itertools

import numpy as np
import sympy as sp
from scipy import special
from sympy.codegen.cfunctions import expm1

from derive.codegen.thinning import rescaled_parameters
from derive.errors import InputError
from derive.fitting.models.callbacks import quantity_function, quantity_kernel, with_gradient
from derive.fitting.models.laws import FittedLaw
from derive.fitting.models.probing import probe, rates_at, sensitivities, shortfall, typical_rates
from derive.fitting.models.problems import BURSTS, Assignment, FitProblem, family_of, listed, value_at
from derive.fitting.models.records import Link, ParametrisedModel, inflation_link
from derive.fitting.optimiser.space import Coordinate, search_space
from derive.fitting.optimiser.tape import Callback, record_tape
from derive.measurement.effects import thinnings
from derive.model.records import Before, Start
from derive.runtime.compiled_law import Kernel


def parametrise_general(problem: FitProblem, law: FittedLaw) -> ParametrisedModel:
    model, design, free = problem.derivation.model, problem.design, problem.free
    kernel = law.kernel()
    centres = typical_rates(problem, kernel)
    points, scores = sensitivities(problem, kernel, centres)
    positions = [model.parameters.index(parameter) for parameter in free]
    redundancy, held, notes = problem.redundancy([score[:, positions] for score in scores])
    coordinates, rates, links = _coordinates(problem, kernel, held, centres, {**points[0], **held})
    given = tuple(parameter for name, _ in design.given for parameter in model.parameters if parameter.name == name)

    named = {**problem.removed, **problem.quantities, **problem.optional}
    reported = {parameter.name: parameter for parameter in model.parameters}
    # In time, the stationary mean is only a coordinate.
    means = {name: x for name, x in problem.means.items() if not design.times and name not in {*reported, *named}}
    reported |= {name: formula for name, formula in {**named, **means}.items() if formula is not None}
    varied = {
        name: formula
        for name, formula in reported.items()
        if formula.free_symbols - set(held) and (name not in means or problem.asked.everything)
    }
    gradients = {name: [problem.log_gradient(formula, point) for point in points] for name, formula in varied.items()}
    formulas = {name: formula.xreplace(rates) for name, formula in reported.items()}
    links = {name: links.get(name, Link(sp.log(formulas[name]))) for name in varied}
    columns = (*(parameter.name for parameter in model.parameters), *named, *means)
    functions = {name: quantity_function(law.compiled, name) for name in columns if name not in formulas}
    callbacks = 0
    for name in [name for name in problem.quantities if name in functions]:
        probed = [with_gradient(functions[name], rates_at(problem, point)) for point in points]
        gradients[name] = [gradient[positions] / abs(value) for value, gradient in probed]
        callback = quantity_kernel(functions[name])
        result, callbacks = Callback(callback.program[0], 0), callback.address
        links[name] = Link(sp.log(result)) if name in BURSTS else Link(result, np.positive)
    unidentifiable = [name for name in links if redundancy.hides(gradients[name])]
    decays = [parameter for parameter in free if design.times and problem.is_decay(parameter)]
    if unfixed := [parameter.name for parameter in decays if parameter in held or parameter.name in unidentifiable]:
        raise decay_needed(unfixed, "these times and channels do not")
    if unidentifiable:
        notes.append(
            f"counts fix only {redundancy.rank} combinations of the {len(coordinates)} free parameters; "
            f"left empty, since many values give the same law: {listed(unidentifiable)}"
        )
    links = {name: link for name, link in links.items() if name not in unidentifiable}
    tape, registers = record_tape(
        [coordinate.symbol for coordinate in coordinates],
        [[rates[parameter] for parameter in model.parameters]],
        [*formulas.values(), *(link.formula for link in links.values())],
        given,
    )
    kernel, family = law.kernel([parameter.name for parameter in held]), family_of(problem)
    is_poisson = family is not None and family.w == 0 and family.h == 0
    # A joint law is costly. With few rates, the search for limits meets any maximum but that of slow switching.
    is_small = len(coordinates) <= 3 and any(coordinate.kind == "mean" for coordinate in coordinates)
    starts_filled = bool(design.times) and isinstance(model.start, Start) and any(model.start.counts)
    can_burst = not (is_poisson or starts_filled) and len(thinnings(problem.stages)) == len(problem.stages)
    return ParametrisedModel(
        name=model.name,
        kernel=kernel,
        coordinates=tuple(coordinates),
        rates=tuple(rates[parameter] for parameter in model.parameters),
        space=search_space(kernel, coordinates, tape),
        registers=registers,
        columns=columns,
        formulas=formulas,
        links=links,
        held=(*(parameter.name for parameter in held), *problem.removed),
        rank=redundancy.rank,
        is_poisson=is_poisson,
        notes=tuple(notes),
        rescales=law.rescales,
        free=tuple(parameter.name for parameter in free if parameter not in held),
        unidentifiable=tuple(unidentifiable),
        callbacks=callbacks,
        functions=functions,
        design=design,
        means=tuple(means),
        starts=min(len(model.states), 2) if is_small and not design.is_plain else 0,
        given=given,
        bursting_freedom=max(redundancy.rank - len(design.efficiencies), 0) if can_burst else 0,
        decays=() if starts_filled else tuple(map(str, decays)),
        is_informative_at_zero=isinstance(model.start, Before),
    )


def decay_needed(names: list[str], subject: str) -> InputError:
    return InputError(
        f"{subject} fix the decay rate {listed(names)}. Give it, in the unit of the time: for all genes with "
        f"--set {names[0]}=VALUE, or for each with --gene-values FILE (in Python, values= or gene_values=)"
    )


def _coordinates(
    problem: FitProblem, kernel: Kernel, held: Assignment, centres: dict[sp.Symbol, float], point: Assignment
) -> tuple[list[Coordinate], Assignment, dict[str, Link]]:
    """The coordinates, each parameter in terms of them, and the links of the parameters that are probabilities.

    Where some rates are proportional to the mean, the mean takes the place of the first. Data fix it best and nearly
    apart from the rest, which straightens the likelihood's ridges.
    """
    free = [parameter for parameter in problem.free if parameter not in held]
    inflation, probabilities = problem.inflations, problem.thinnings
    scaled = _proportional(problem, [name for name in free if name not in inflation + probabilities], point)
    given = dict(problem.design.given)
    coordinates, rates, links = [], {name: value for name, value in held.items() if name.name not in given}, {}
    rates |= {parameter: parameter for parameter in held if parameter.name in given}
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
            coordinate, rates[parameter] = Coordinate("mean", centre=shortfall(problem, kernel, point)), sp.S.One
            mean = sp.exp(coordinate.symbol)
        elif parameter in scaled:
            ordered = _are_interchangeable(problem, kernel, free, point, scaled[0], parameter)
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
    model = problem.derivation.model
    rescaled = [parameter for parameter in free if parameter in rescaled_parameters(model)]
    sources = sp.Tuple(*(jump.propensity for jump in model.jumps if any(jump.produced) and not any(jump.consumed)))
    for group in (rescaled, *([parameter] for parameter in free), [name for name in free if sources.has(name)]):
        doubled = {**point, **{parameter: 2 * point[parameter] for parameter in group}}
        if abs(value_at(problem.mean, doubled) / value_at(problem.mean, point) - 2) < 1e-25:
            return group
    return []


def _are_interchangeable(
    problem: FitProblem, kernel: Kernel, free: list[sp.Symbol], point: Assignment, first: sp.Symbol, second: sp.Symbol
) -> bool:
    """Whether two rates trade places when states trade names. The first is then kept the larger."""
    logp, _ = probe(kernel, problem.design, rates_at(problem, point))
    others = [parameter for parameter in free if parameter not in (first, second)]
    if not len(logp) or len(others) > 6:
        return False
    for order in itertools.permutations(others):
        swapped = {new: point[old] for new, old in zip((second, first, *order), (first, second, *others), strict=True)}
        other, _ = probe(kernel, problem.design, rates_at(problem, {**point, **swapped}))
        if other.shape == logp.shape and np.allclose(other, logp, rtol=1e-9):
            return True
    return False
