"""One gene's log-likelihood, gradient and information at a point, from a generated module's kernel."""

import math
from typing import NamedTuple

import numpy as np

from derive.fitting.compiled import (
    ADD,
    CALL,
    CONSTANT,
    COORDINATE,
    EXP,
    EXPM1,
    LOG,
    MULTIPLY,
    POWER,
    Histograms,
    Space,
    call_kernel,
)
from derive.runtime.simd.compiling import inner


class Block(NamedTuple):
    """Counts that share their capture nodes."""

    counts: np.ndarray
    weights: np.ndarray
    captures: np.ndarray
    logp: np.ndarray  # room for the kernel's answers
    score: np.ndarray


class Gene(NamedTuple):
    main: Block
    zeros: Block  # with no nodes, unless the count 0 has its own


class Point(NamedTuple):
    loglik: float  # -inf where the model has no law, or gives a count no chance
    registers: np.ndarray  # for each a value, then its gradient; the coordinates come first
    information: np.ndarray  # the sum over cells of score x score, and below it the gradient


@inner
def rates_of(space: Space, registers: np.ndarray) -> np.ndarray:
    rates = np.empty(len(space.rates))
    for index in range(len(rates)):
        rates[index] = registers[space.rates[index], 0]
    return rates


@inner
def _call(space: Space, registers: np.ndarray, line: int) -> None:
    """Fill a register with a quantity that a callback computes from the rates."""
    callback, value, slopes = space.instructions[line, 1:2], np.empty((1, 1)), np.empty((1, 1, len(space.rates)))
    rates = rates_of(space, registers)
    known = space.caller != 0 and call_kernel(space.caller, (callback, callback, rates, rates, value, slopes))
    registers[line, 0] = value[0, 0] if known else np.nan
    for column in range(1, registers.shape[1]):
        registers[line, column] = 0.0
        for rate in range(len(rates) if known else 0):
            registers[line, column] += slopes[0, 0, rate] * registers[space.rates[rate], column]


@inner
def run_program(space: Space, x: np.ndarray) -> np.ndarray:
    """Every register's value and gradient."""
    size = len(x)
    registers = np.empty((len(space.numbers), size + 1))
    for line in range(len(space.numbers)):
        operation, first, second = space.instructions[line, 0], space.instructions[line, 1], space.instructions[line, 2]
        number = space.numbers[line]
        if operation <= CONSTANT:
            for column in range(size):
                registers[line, column + 1] = 1.0 if operation == COORDINATE and column == first else 0.0
            registers[line, 0] = x[first] if operation == COORDINATE else number
            continue
        if operation == CALL:
            _call(space, registers, line)
            continue
        left, right = registers[first, 0], registers[second, 0]
        by_right = 0.0
        if operation == ADD:
            value, by_left, by_right = left + right, 1.0, 1.0
        elif operation == MULTIPLY:
            value, by_left, by_right = left * right, right, left
        elif operation == POWER:
            value = 1.0 / left if number == -1.0 else left**number
            by_left = -value * value if number == -1.0 else number * left ** (number - 1.0)
        elif operation == EXP:
            value = by_left = math.exp(left)
        elif operation == EXPM1:
            value = math.expm1(left)
            by_left = 1.0 + value
        elif operation == LOG:
            value, by_left = math.log(left), 1.0 / left
        else:
            value, by_left = math.log1p(left), 1.0 / (1.0 + left)
        registers[line, 0] = value
        for column in range(1, size + 1):
            registers[line, column] = by_left * registers[first, column] + by_right * registers[second, column]
    return registers


@inner
def block_of(counts: np.ndarray, weights: np.ndarray, captures: np.ndarray, scored: int) -> Block:
    """With room for the score of `scored` rates."""
    logp, score = np.empty((len(captures), len(counts))), np.empty((len(captures), len(counts), scored))
    return Block(counts, weights, captures, logp, score)


@inner
def gene_of(histograms: Histograms, index: int, scored: int) -> Gene:
    start, stop = histograms.offsets[index], histograms.offsets[index + 1]
    nodes = 0
    while nodes < histograms.zero_captures.shape[1] and histograms.zero_captures[index, nodes] > 0.0:
        nodes += 1
    first = start + 1 if nodes else start
    weights, captures = histograms.zero_weights[index : index + 1], histograms.zero_captures[index][:nodes]
    return Gene(
        block_of(histograms.counts[first:stop], histograms.weights[first:stop], histograms.captures, scored),
        block_of(histograms.counts[start:first], weights, captures, scored),
    )


@inner
def evaluate(space: Space, gene: Gene, x: np.ndarray) -> Point:
    registers = run_program(space, x)
    rates, information = rates_of(space, registers), np.zeros((len(x) + 1, len(x)))
    loglik = 0.0
    for part in range(2 if len(gene.zeros.captures) else 1):
        block = gene.zeros if part else gene.main
        if not call_kernel(space.kernel, (space.law, block.counts, rates, block.captures, block.logp, block.score)):
            return Point(-np.inf, registers, information)
        loglik += accumulate(space, block, registers, information)
    return Point(loglik if abs(loglik) < np.inf else -np.inf, registers, information)


@inner
def accumulate(space: Space, block: Block, registers: np.ndarray, information: np.ndarray) -> float:
    """Add the kernel's answers to the information and the gradient, and return their log-likelihood."""
    size = information.shape[1]
    counts, weights, captures, logp, score = block
    loglik = 0.0
    for node in range(len(captures)):
        for entry in range(len(counts)):
            if weights[entry, node] != 0.0:
                loglik += weights[entry, node] * logp[node, entry]
    # The chain rule comes before the products: along a ridge the rates' scores cancel, and their squares would not.
    chained = np.zeros((size, logp.size if score.size else 0))
    flat_score, flat_weights = score.ravel(), np.empty(chained.shape[1])
    if score.size:
        for node in range(len(captures)):
            for entry in range(len(counts)):
                flat_weights[node * len(counts) + entry] = weights[entry, node]
    for row in range(size):
        for rate in range(score.shape[2]):
            factor = registers[space.rates[rate], row + 1]
            if factor != 0.0:
                for at in range(len(flat_weights)):
                    chained[row, at] += factor * flat_score[at * score.shape[2] + rate]
        for column in range(row + 1):
            gradient = product = 0.0
            for at in range(len(flat_weights)):
                weighted = flat_weights[at] * chained[row, at]
                gradient += weighted
                product += weighted * chained[column, at]
            information[row, column] = information[column, row] = information[row, column] + product
            if column == row:
                information[size, row] += gradient
        loglik += 0.0 * information[row, row]  # a score that is not finite spoils the point
    return loglik
