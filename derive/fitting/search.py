"""The search for each gene's maximum, from several starts."""

import numpy as np

from derive.fitting.compiled import Histograms, Space
from derive.fitting.likelihood import Point, evaluate, gene_of, run_program
from derive.fitting.newton import Spring, climb
from derive.runtime.simd.compiling import inner, kernel

_TOLERANCES = (3e-2, 1e-4, 1e-9)


@inner
def _are_close(point: Point, other: Point) -> bool:
    distance = 0.0
    for row in range(point.information.shape[1]):
        distance = max(distance, abs(point.registers[row, 0] - other.registers[row, 0]))
    return distance < 0.7


@kernel
def log_likelihoods(space: Space, histograms: Histograms, points: np.ndarray) -> np.ndarray:
    """At genes x points x coordinates."""
    logliks = np.empty((points.shape[0], points.shape[1]))
    for index in range(points.shape[0]):
        gene = gene_of(histograms, index, np.int64(0))
        for which in range(points.shape[1]):
            logliks[index, which] = evaluate(space, gene, points[index, which]).loglik
    return logliks


@kernel
def maximise(space: Space, histograms: Histograms, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Climb from each start. Returns coordinates, log-likelihoods, and which converged."""
    genes, attempts, size = starts.shape
    summits, logliks, converged = np.empty((genes, size)), np.empty(genes), np.zeros(genes, np.bool_)
    for index in range(genes):
        gene = gene_of(histograms, index, len(space.rates))
        for attempt in range(attempts):
            point, settled = evaluate(space, gene, starts[index, attempt]), False
            if attempt == 0:
                best = point
            # A later start goes on only while it is neither on the way to the best summit nor ending below it.
            for stage in range(0 if attempt else 2, 3):
                if point.loglik == -np.inf or (
                    stage and point.loglik < best.loglik and (stage == 2 or _are_close(point, best))
                ):
                    break
                point, settled = climb(space, gene, point, Spring(0, 0.0, 0.0), _TOLERANCES[stage])
            if point.loglik >= best.loglik:
                best, converged[index] = point, settled
        logliks[index] = best.loglik
        for row in range(size):
            summits[index, row] = best.registers[row, 0]
    return summits, logliks, converged


@kernel
def register_values(space: Space, points: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    values = np.empty((len(points), len(wanted)))
    for index in range(len(points)):
        registers = run_program(space, points[index])
        for column in range(len(wanted)):
            values[index, column] = registers[wanted[column], 0]
    return values
