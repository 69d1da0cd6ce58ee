"""One gene's log-likelihood, its gradient and its information at a point, from the law's kernel."""

from typing import NamedTuple

import numpy as np

from derive.fitting.histograms import Histograms
from derive.fitting.optimiser.space import SearchSpace
from derive.fitting.optimiser.tape import Tape, parameters_of, run_tape
from derive.runtime.simd.calls import call_kernel
from derive.runtime.simd.compiling import inlined, inner, kernel


class Terms(NamedTuple):
    """The terms weight x logp of a log-likelihood, with room for the kernel's results."""

    counts: np.ndarray
    captures: np.ndarray
    weights: np.ndarray  # captures x counts
    logp: np.ndarray  # captures x counts
    score: np.ndarray  # captures x counts x parameters; empty if no derivatives are wanted


class Gene(NamedTuple):
    main: Terms
    zeros: Terms  # empty, unless the count 0 has capture nodes of its own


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
def new_terms(counts: np.ndarray, captures: np.ndarray, parameters: int) -> Terms:
    rows, columns = len(captures), len(counts)
    weights, logp = np.empty((rows, columns)), np.empty((rows, columns))
    return Terms(counts, captures, weights, logp, np.empty((rows, columns, parameters)))


@inner
def gene_of(histograms: Histograms, index: int, parameters: int) -> Gene:
    """With room for the score in so many parameters."""
    start, stop = histograms.offsets[index], histograms.offsets[index + 1]
    nodes = 0
    while nodes < histograms.zero_captures.shape[1] and histograms.zero_captures[index, nodes] > 0.0:
        nodes += 1
    first = start + 1 if nodes else start
    main = new_terms(histograms.counts[first:stop], histograms.captures, parameters)
    zeros = new_terms(histograms.counts[start:first], histograms.zero_captures[index][:nodes], parameters)
    for node in range(len(main.captures)):
        for entry in range(stop - first):
            main.weights[node, entry] = histograms.weights[first + entry, node]
    for node in range(nodes):
        zeros.weights[node, 0] = histograms.zero_weights[index, node]
    return Gene(main, zeros)


@inlined
def run_kernel(space: SearchSpace, parameters: np.ndarray, terms: Terms) -> bool:
    """Fill `logp` and `score`. False if these parameters have no law that can be computed."""
    return call_kernel(space.kernel, (space.program, terms.counts, parameters, terms.captures, terms.logp, terms.score))


@inner
def add_terms(tape: Tape, terms: Terms, jacobian: np.ndarray, gradient: np.ndarray, information: np.ndarray) -> float:
    """Add the terms to the gradient and the information, and return their log-likelihood."""
    weights, logp, score = terms.weights.ravel(), terms.logp.ravel(), terms.score.ravel()
    loglik, parameters = 0.0, terms.score.shape[2]
    for term in range(len(weights)):
        if weights[term] != 0.0:
            loglik += weights[term] * logp[term]
    if not parameters:
        return loglik
    # The chain rule comes before the products: along a ridge the parameters' scores cancel, and their squares do not.
    chained = np.zeros((len(gradient), len(weights)))
    for row in range(len(gradient)):
        for parameter in range(parameters):
            factor = jacobian[tape.parameters[parameter], row]
            if factor != 0.0:
                for term in range(len(weights)):
                    chained[row, term] += factor * score[term * parameters + parameter]
        for column in range(row + 1):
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


@inner
def evaluate(space: SearchSpace, gene: Gene, x: np.ndarray) -> Point:
    values, jacobian = run_tape(space.tape, x)
    parameters, gradient, information = parameters_of(space.tape, values), np.zeros(len(x)), np.zeros((len(x), len(x)))
    loglik = 0.0
    for part in range(2 if len(gene.zeros.captures) else 1):
        terms = gene.zeros if part else gene.main
        if not run_kernel(space, parameters, terms):
            loglik = -np.inf
            break
        loglik += add_terms(space.tape, terms, jacobian, gradient, information)
    return Point(loglik if abs(loglik) < np.inf else -np.inf, values, jacobian, gradient, information)


@kernel
def log_likelihoods(space: SearchSpace, histograms: Histograms, points: np.ndarray) -> np.ndarray:
    """Genes x points, from genes x points x coordinates."""
    logliks = np.empty((points.shape[0], points.shape[1]))
    for index in range(points.shape[0]):
        gene = gene_of(histograms, index, 0)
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
