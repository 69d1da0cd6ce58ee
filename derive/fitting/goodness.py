"""Pearson's test of a gene's histogram against its fitted law.

The estimates come from single cells and their captures, not from the classes, so the fit takes less than one degree of
freedom for each parameter. The degrees of freedom used here are the statistic's asymptotic mean.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse, special

from derive.fitting.compiled import Histograms, Space, call_kernel
from derive.fitting.likelihood import rates_of, run_program
from derive.fitting.newton import solve_free
from derive.runtime.simd.compiling import inner, kernel

LARGEST_COUNT = 20_000  # larger counts share the last class
_STRATA = 64
_CLASSES = 50
_LEAST_EXPECTED = 5.0
_LEAST_FREEDOM = 0.9


class Strata(NamedTuple):
    """Cells of nearly equal capture. Their expected histogram is a mixture with no negative weight."""

    captures: np.ndarray
    members: Any  # cells x strata

    def sizes(self, values: Any) -> np.ndarray:
        """Genes x strata: the cells whose value is not missing."""
        missing = sparse.csr_array(np.isnan(values)) if isinstance(values, np.ndarray) else values != values
        return np.ascontiguousarray(self.members.sum(axis=0) - (missing @ self.members).toarray())


def stratify(captures: np.ndarray) -> Strata:
    distinct, places = np.unique(captures, return_inverse=True)
    if len(distinct) > _STRATA:
        edges = np.geomspace(distinct[0], distinct[-1], _STRATA + 1)[1:-1]
        places = np.unique(np.searchsorted(edges, captures), return_inverse=True)[1]
    members = sparse.csr_array(
        (np.ones(len(captures)), (np.arange(len(captures)), places)), (len(places), places.max(initial=0) + 1)
    )
    return Strata(np.bincount(places, captures) / np.bincount(places), members)


def pearson_test(
    space: Space, histograms: Histograms, x: np.ndarray, inside: np.ndarray, strata: Strata, sizes: np.ndarray
) -> dict[str, np.ndarray]:
    """`inside` marks the coordinates that are off their bounds. NaN where too few classes are left for a test."""
    statistic, freedom = _statistics(space, histograms, x, inside, strata.captures, sizes)
    untested = ~(freedom >= _LEAST_FREEDOM)
    statistic[untested] = freedom[untested] = np.nan
    return {"gof_chi2": statistic, "gof_df": freedom, "gof_p": special.chdtrc(freedom, statistic)}


@inner
def _pool(expected: np.ndarray, cells: float, classes: np.ndarray) -> int:
    """Give each count its class, and return the last class, which also has all higher counts."""
    last, pooled, left = 0, 0.0, cells
    for count in range(len(expected)):
        classes[count] = last
        pooled += expected[count]
        # Classes shrink towards the tail, where models differ most.
        if pooled >= max(min(cells / _CLASSES, left / 4), _LEAST_EXPECTED) and left - pooled >= _LEAST_EXPECTED:
            last, pooled, left = last + 1, 0.0, left - pooled
    return last


@inner
def _absorbed(
    jacobian: np.ndarray,
    masses: np.ndarray,
    score: np.ndarray,
    classes: np.ndarray,
    pooled: np.ndarray,
    inside: np.ndarray,
) -> float:
    """The degrees of freedom that the fit takes: the share of each coordinate's information that the classes keep."""
    size, last = len(inside), len(pooled) - 1
    information, slopes, chained = np.zeros((size, size)), np.zeros((last + 1, size)), np.empty(size)
    beyond, beyond_slope = pooled[last], np.zeros(size)
    for count in range(len(classes)):
        for stratum in range(len(masses)):
            mass = masses[stratum, count]
            if not mass > 0.0:
                continue
            beyond -= mass if classes[count] == last else 0.0
            for row in range(size):
                chained[row] = 0.0
                for rate in range(len(jacobian)):
                    chained[row] += jacobian[rate, row] * score[stratum, count, rate]
                slopes[classes[count], row] += mass * chained[row]
                beyond_slope[row] -= mass * chained[row]
                for column in range(row + 1):
                    information[row, column] += mass * chained[row] * chained[column]
    for row in range(size if beyond > 1e-6 else 0):  # the counts above the highest seen are taken as one
        slopes[last, row] += beyond_slope[row]
        for column in range(row + 1):
            information[row, column] += beyond_slope[row] * beyond_slope[column] / beyond
    absorbed = 0.0
    for group in range(last + 1):
        for row in range(size):
            chained[row] = slopes[group, row]
        solve_free(information, chained, inside)
        for row in range(size):
            absorbed += chained[row] * slopes[group, row] / pooled[group]
    return absorbed


@kernel
def _statistics(
    space: Space, histograms: Histograms, x: np.ndarray, inside: np.ndarray, captures: np.ndarray, sizes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    statistics, freedom = np.zeros(len(x)), np.zeros(len(x))
    for gene in range(len(x)):
        first, stop = histograms.offsets[gene], histograms.offsets[gene + 1]
        counts = np.empty(min(histograms.counts[stop - 1], LARGEST_COUNT) + 1, np.int64)
        for count in range(len(counts)):
            counts[count] = count
        registers = run_program(space, x[gene])
        masses, score = np.empty((len(captures), len(counts))), np.empty((len(captures), len(counts), len(space.rates)))
        if not call_kernel(space.kernel, (space.law, counts, rates_of(space, registers), captures, masses, score)):
            continue
        cells, expected, classes = 0.0, np.zeros(len(counts)), np.empty(len(counts), np.int64)
        for stratum in range(len(captures)):
            cells += sizes[gene, stratum]
            for count in range(len(counts)):
                masses[stratum, count] = sizes[gene, stratum] * math.exp(masses[stratum, count])
                expected[count] += masses[stratum, count]
        last = _pool(expected, cells, classes)
        pooled, observed, squares = np.zeros(last + 1), np.zeros(last + 1), np.zeros(last + 1)
        for place in range(first, stop):
            count = histograms.counts[place]
            observed[classes[count] if count < len(counts) else last] += histograms.cells[place]
        for stratum in range(len(captures)):
            left, count = sizes[gene, stratum], 0
            for group in range(last + 1 if left else 0):
                mass = left if group == last else 0.0
                while group < last and count < len(counts) and classes[count] == group:
                    mass, count = mass + masses[stratum, count], count + 1
                left -= mass
                pooled[group] += mass
                squares[group] += mass * mass / sizes[gene, stratum]
        for group in range(last + 1):
            statistics[gene] += (observed[group] - pooled[group]) ** 2 / pooled[group]
            freedom[gene] += 1.0 - squares[group] / pooled[group]
        jacobian = np.empty((len(space.rates), x.shape[1]))
        for rate in range(len(jacobian)):
            for row in range(x.shape[1]):
                jacobian[rate, row] = registers[space.rates[rate], row + 1]
        freedom[gene] -= _absorbed(jacobian, masses, score, classes, pooled, inside[gene])
    return statistics, freedom
