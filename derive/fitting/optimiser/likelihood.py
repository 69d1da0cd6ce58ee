"""One gene's log-likelihood, its gradient and its information at a point, from the law's kernel."""

from typing import NamedTuple

import numpy as np

from derive.fitting.histograms import Histograms
from derive.fitting.optimiser.space import SearchSpace
from derive.fitting.optimiser.tape import Tape, parameters_of, run_tape
from derive.runtime.simd.calls import call_kernel
from derive.runtime.simd.compiling import inlined, inner, kernel
from derive.runtime.simd.separate import separate


class Terms(NamedTuple):
    """The terms weight x logp of a log-likelihood, with room for the kernel's results."""

    registers: np.ndarray  # where the tape has the law's parameters
    counts: np.ndarray  # the entries, flat
    conditions: np.ndarray  # flat
    weights: np.ndarray  # conditions x entries
    logp: np.ndarray  # conditions x entries
    score: np.ndarray  # conditions x entries x parameters; empty if no derivatives are wanted


Gene = list[Terms]  # for each group of cells; and for its count 0, where that has capture nodes of its own


class Point(NamedTuple):
    """A point of the search space, evaluated. Derivatives are in the coordinates."""

    loglik: float  # -inf where the model has no law, or gives a count probability 0
    values: np.ndarray  # of the tape's registers, and so first of the coordinates
    jacobian: np.ndarray  # registers x coordinates
    gradient: np.ndarray
    information: np.ndarray  # empirical Fisher information: the sum over cells of score x score


@inlined
def copy_into(target: np.ndarray, source: np.ndarray) -> None:
    """Fill a vector from the start of another."""
    for index in range(len(target)):
        target[index] = source[index]


@inner
def new_terms(registers: np.ndarray, counts: np.ndarray, conditions: np.ndarray, derivatives: bool) -> Terms:
    rows, columns = len(conditions), len(counts)
    weights, logp = np.empty((rows, columns)), np.empty((rows, columns))
    score = np.empty((rows, columns, len(registers) if derivatives else 0))
    return Terms(registers, counts.ravel(), conditions.ravel(), weights, logp, score)


@separate
def gene_of(tape: Tape, histograms: Histograms, index: int, derivatives: bool) -> Gene:
    gene, groups = [], len(tape.parameters)
    for group in range(groups):
        run, rows = index * groups + group, histograms.zero_weights.shape[1]
        start, stop = histograms.offsets[run], histograms.offsets[run + 1]
        while rows and histograms.zero_weights[run, rows - 1] == 0.0:
            rows -= 1
        conditions = histograms.conditions[histograms.spans[group] : histograms.spans[group + 1]]
        weights, first = histograms.weights[start + 1 if rows else start : stop], start + 1 if rows else start
        for _ in range(2 if rows else 1):
            terms = new_terms(tape.parameters[group], histograms.counts[first:stop], conditions, derivatives)
            for row in range(len(conditions)):
                for entry in range(stop - first):
                    terms.weights[row, entry] = weights[entry, row]
            if first < stop:
                gene.append(terms)
            first, stop = start, first
            conditions, weights = histograms.zero_conditions[run][:rows], histograms.zero_weights[run : run + 1]
    return gene


@inlined
def run_kernel(space: SearchSpace, values: np.ndarray, terms: Terms) -> bool:
    """Fill `logp` and `score`, from the tape's values. False if there is no law that can be computed."""
    rates = parameters_of(terms.registers, values)
    return call_kernel(space.kernel, (space.program, terms.counts, rates, terms.conditions, terms.logp, terms.score))


@inner
def add_terms(terms: Terms, jacobian: np.ndarray, gradient: np.ndarray, information: np.ndarray) -> float:
    """Add the terms to the gradient and the information, and return their log-likelihood."""
    weights, logp, score = terms.weights.ravel(), terms.logp.ravel(), terms.score.ravel()
    loglik, parameters = 0.0, terms.score.shape[2]
    for term in range(len(weights)):
        if weights[term] != 0.0:
            loglik += weights[term] * logp[term]
        else:  # the score of an impossible count is no number
            for parameter in range(parameters):
                score[term * parameters + parameter] = 0.0
    if not parameters:
        return loglik
    # The chain rule comes before the products: along a ridge the parameters' scores cancel, and their squares do not.
    chained = np.zeros((len(gradient), len(weights)))
    for row in range(len(gradient)):
        is_involved = False  # a coordinate of another group is not
        for parameter in range(parameters):
            factor = jacobian[terms.registers[parameter], row]
            if factor != 0.0:
                is_involved = True
                for term in range(len(weights)):
                    chained[row, term] += factor * score[term * parameters + parameter]
        for column in range(row + 1 if is_involved else 0):
            total = product = 0.0
            for term in range(len(weights)):
                weighted = weights[term] * chained[row, term]
                total += weighted
                product += weighted * chained[column, term]
            information[row, column] = information[column, row] = information[row, column] + product
            if column == row:
                gradient[row] += total
        loglik += 0.0 * information[row, row]  # a score that is not finite makes it NaN
    return loglik


@separate
def evaluate(space: SearchSpace, gene: Gene, x: np.ndarray) -> Point:
    values, jacobian = run_tape(space.tape, x)
    loglik, gradient, information = 0.0, np.zeros(len(x)), np.zeros((len(x), len(x)))
    for part in range(len(gene)):
        terms = gene[part]
        if not run_kernel(space, values, terms):
            loglik = -np.inf
            break
        loglik += add_terms(terms, jacobian, gradient, information)
    return Point(loglik if abs(loglik) < np.inf else -np.inf, values, jacobian, gradient, information)


@kernel
def log_likelihoods(space: SearchSpace, histograms: Histograms, points: np.ndarray) -> np.ndarray:
    """Genes x points, from genes x points x coordinates."""
    logliks = np.empty((points.shape[0], points.shape[1]))
    for index in range(points.shape[0]):
        gene = gene_of(space.tape, histograms, index, False)
        for which in range(points.shape[1]):
            logliks[index, which] = evaluate(space, gene, points[index, which]).loglik
    return logliks


@kernel
def register_values(tape: Tape, points: np.ndarray, registers: np.ndarray) -> np.ndarray:
    """Points x registers."""
    table = np.empty((len(points), len(registers)))
    for index in range(len(points)):
        values, _ = run_tape(tape, points[index])
        for column in range(len(registers)):
            table[index, column] = values[registers[column]]
    return table
