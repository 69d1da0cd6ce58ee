"""What a law shows at a few small counts: its sensitivities, and the units of its parameters."""

from dataclasses import replace
from itertools import product

import numpy as np
import sympy as sp

from derive.errors import Unsupported
from derive.fitting.design import Design
from derive.fitting.models.problems import Assignment, FitProblem, value_at
from derive.measurement.redundancy import null_space
from derive.runtime.compiled_law import Kernel

_PROBED = np.concatenate([np.arange(32), 32 * 2 ** np.arange(4)])  # the counts at which laws are compared
_SIDES = (12, 6, 3, 2)  # the same with channels or times: a box with this side, by the number of channels
_TIMES = 4
_FAINT = 1e-6  # a capture at which a cell hardly ever shows two molecules


def _run(
    kernel: Kernel, design: Design, counts: np.ndarray, rates: np.ndarray, capture: float
) -> tuple[np.ndarray, np.ndarray]:
    if len(design.times) > _TIMES:
        chosen = np.linspace(0, len(design.times) - 1, _TIMES).round().astype(int)
        design = design._replace(times=tuple(design.times[at] for at in chosen))
    conditions = design.conditions(np.array([capture / max(design.efficiencies)]))
    logp, score = np.empty((len(conditions), len(counts))), np.empty((len(conditions), len(counts), len(rates)))
    if not kernel.function(kernel.program, counts.ravel(), rates, conditions.ravel(), logp, score):
        logp[:] = np.nan
    return logp, score


def probe(kernel: Kernel, design: Design, rates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log-probabilities and scores of those probed counts that are possible; none if the rates have no law."""
    channels = len(design.efficiencies)
    box = product(range(_SIDES[min(channels, 4) - 1]), repeat=channels)
    logp, score = _run(kernel, design, _PROBED if design.is_plain else np.array([*box]), rates, 1.0)
    return logp[np.isfinite(logp)], score[np.isfinite(logp)]


def rates_at(problem: FitProblem, point: Assignment) -> np.ndarray:
    return np.array([point[parameter] for parameter in problem.derivation.model.parameters], float)


def sensitivities(
    problem: FitProblem, kernel: Kernel, centres: dict[sp.Symbol, float]
) -> tuple[list[Assignment], list[np.ndarray]]:
    """A few points at which there is a law, and its scores there in the logarithms of all parameters."""
    points, scores = [], []
    for point in problem.generic_points(200):
        point |= {parameter: point[parameter] * np.exp(centres.get(parameter, 0.0)) for parameter in problem.free}
        rates = rates_at(problem, point)
        logp, score = probe(kernel, problem.design, rates)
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


def typical_rates(problem: FitProblem, kernel: Kernel) -> dict[sp.Symbol, float]:
    """As logarithms: 1, carried along the law's symmetries to the units that the times, or the fixed values, set."""
    parameters = problem.derivation.model.parameters
    if problem.design.times:
        unit = np.log([time for time in problem.design.times if time > 0]).mean()
        return dict(zip(parameters, (-unit * _time_exponents(problem, kernel)).tolist(), strict=True))
    if all(value == 1 for value in problem.fixed.values()):
        return dict.fromkeys(parameters, 0.0)
    scores = np.vstack(sensitivities(replace(problem, fixed={}), kernel, {})[1])
    symmetries = null_space(scores, problem.tolerance).round(9)
    rows = [parameters.index(parameter) for parameter in problem.fixed]
    weights = np.array([1e4 if problem.is_decay(parameter) else 1.0 for parameter in problem.fixed])
    logs = np.log([float(value) for value in problem.fixed.values()])
    shifts = np.linalg.pinv((symmetries[:, rows] * weights).T) @ (logs * weights) @ symmetries
    return dict(zip(parameters, shifts.tolist(), strict=True))


def _time_exponents(problem: FitProblem, kernel: Kernel) -> np.ndarray:
    """1 for a rate, -1 for a delay and 0 for a size: to scale the parameters by these powers is to scale time."""
    times, step = np.array([0.4, 1.0, 2.0]), 1e-3
    early, now, late = (problem.design._replace(times=tuple(times * np.exp(shift))) for shift in (-step, 0.0, step))
    scores, slopes = [], []
    for point in sensitivities(replace(problem, fixed={}, design=now), kernel, {})[0]:
        rates = rates_at(problem, point)
        scores.append(probe(kernel, now, rates)[1] * rates)
        slopes.append((probe(kernel, late, rates)[0] - probe(kernel, early, rates)[0]) / (2 * step))
    return np.linalg.lstsq(np.vstack(scores), np.concatenate(slopes), rcond=1e-6)[0].round()


def shortfall(problem: FitProblem, kernel: Kernel, point: Assignment) -> float:
    """The logarithm of the stationary mean over the mean at the design's times; 0 if it cannot be had."""
    design = problem.design
    if not design.times or problem.mean is None:
        return 0.0
    no_counts = np.zeros((1, len(design.efficiencies)), np.int64)
    seen = -_run(kernel, design, no_counts, rates_at(problem, point), _FAINT)[0].mean() / _FAINT
    return float(np.log(float(value_at(problem.mean, point)) / seen)) if seen > 0 else 0.0
