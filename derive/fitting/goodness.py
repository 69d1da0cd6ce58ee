"""Pearson's test of a gene's histogram against its fitted law.

The estimates come from single cells and their captures, not from the classes, so the fit takes less than one degree of
freedom for each parameter. The degrees of freedom used here are the statistic's asymptotic mean.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from derive.fitting.histograms import GeneValues, Histograms
from derive.fitting.optimiser.likelihood import Terms, copy_into, new_terms, run_kernel
from derive.fitting.optimiser.space import SearchSpace
from derive.fitting.optimiser.tape import run_tape
from derive.fitting.optimiser.trust_region import cholesky_solve
from derive.runtime.simd.compiling import inner, kernel

LARGEST_COUNT = 20_000  # larger counts share the last class
_STRATA = 64
_CLASSES = 50
_LEAST_EXPECTED = 5.0
_LEAST_FREEDOM = 0.9


class Strata(NamedTuple):
    """Cells of nearly equal capture. Their expected histogram is a mixture with no negative weight."""

    captures: np.ndarray
    members: sparse.csr_array  # cells x strata

    def sizes(self, values: GeneValues) -> np.ndarray:
        """Genes x strata: the cells whose value is not missing."""
        missing = sparse.csr_array(np.isnan(values)) if isinstance(values, np.ndarray) else values != values
        return np.ascontiguousarray(self.members.sum(axis=0) - (missing @ self.members).toarray())


def stratify(captures: np.ndarray, most: int = _STRATA) -> Strata:
    distinct, places = np.unique(captures, return_inverse=True)
    if len(distinct) > most:
        edges = np.geomspace(distinct[0], distinct[-1], most + 1)[1:-1]
        places = np.unique(np.searchsorted(edges, captures), return_inverse=True)[1]
    members = sparse.csr_array(
        (np.ones(len(captures)), (np.arange(len(captures)), places)), (len(places), places.max(initial=0) + 1)
    )
    return Strata(np.bincount(places, captures) / np.bincount(places), members)


def pearson_test(
    space: SearchSpace, histograms: Histograms, x: np.ndarray, inside: np.ndarray, strata: Strata, sizes: np.ndarray
) -> dict[str, np.ndarray]:
    """`inside` marks the coordinates that are off their bounds. NaN where too few classes are left for a test."""
    statistic, freedom = pearson_statistics(space, histograms, x, inside, strata.captures.reshape(-1, 1), sizes)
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
def _absorbed(terms: Terms, jacobian: np.ndarray, classes: np.ndarray, pooled: np.ndarray, inside: np.ndarray) -> float:
    """The degrees of freedom that the fit takes: the share of each coordinate's information that the classes keep."""
    size, last = len(inside), len(pooled) - 1
    information, gradients, chained = np.zeros((size, size)), np.zeros((last + 1, size)), np.empty(size)
    tail, tail_gradient = pooled[last], np.zeros(size)
    for count in range(len(classes)):
        for stratum in range(len(terms.conditions)):
            mass = terms.weights[stratum, count]
            if not mass > 0.0:
                continue
            tail -= mass if classes[count] == last else 0.0
            for row in range(size):
                chained[row] = 0.0
                for parameter, register in enumerate(terms.registers):
                    chained[row] += jacobian[register, row] * terms.score[stratum, count, parameter]
                gradients[classes[count], row] += mass * chained[row]
                tail_gradient[row] -= mass * chained[row]
                for column in range(row + 1):
                    information[row, column] += mass * chained[row] * chained[column]
    for row in range(size if tail > 1e-6 else 0):  # the counts above the highest seen are taken as one
        gradients[last, row] += tail_gradient[row]
        for column in range(row + 1):
            information[row, column] += tail_gradient[row] * tail_gradient[column] / tail
    absorbed = 0.0
    for label in range(last + 1):
        copy_into(chained, gradients[label])
        cholesky_solve(information, chained, inside)
        for row in range(size):
            absorbed += chained[row] * gradients[label, row] / pooled[label]
    return absorbed


@kernel
def pearson_statistics(
    space: SearchSpace,
    histograms: Histograms,
    x: np.ndarray,
    inside: np.ndarray,
    captures: np.ndarray,
    sizes: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    statistics, freedom = np.zeros(len(x)), np.zeros(len(x))
    for gene in range(len(x)):
        first, stop = histograms.offsets[gene], histograms.offsets[gene + 1]
        counts = np.empty((min(histograms.counts[stop - 1, 0], LARGEST_COUNT) + 1, 1), np.int64)
        for count in range(len(counts)):
            counts[count, 0] = count
        values, jacobian = run_tape(space.tape, x[gene])
        terms = new_terms(space.tape.parameters[0], counts, captures, True)
        if not run_kernel(space, values, terms):
            continue
        masses = terms.weights  # the expected cells, as strata x counts
        cells, expected, classes = 0.0, np.zeros(len(counts)), np.empty(len(counts), np.int64)
        for stratum in range(len(captures)):
            cells += sizes[gene, stratum]
            for count in range(len(counts)):
                masses[stratum, count] = sizes[gene, stratum] * math.exp(terms.logp[stratum, count])
                expected[count] += masses[stratum, count]
        last = _pool(expected, cells, classes)
        pooled, observed, squares = np.zeros(last + 1), np.zeros(last + 1), np.zeros(last + 1)
        for entry in range(first, stop):
            count = histograms.counts[entry, 0]
            observed[classes[count] if count < len(counts) else last] += histograms.cells[entry]
        for stratum in range(len(captures)):
            left, count = sizes[gene, stratum], 0
            for label in range(last + 1 if left else 0):
                mass = left if label == last else 0.0
                while label < last and count < len(counts) and classes[count] == label:
                    mass, count = mass + masses[stratum, count], count + 1
                left -= mass
                pooled[label] += mass
                squares[label] += mass * mass / sizes[gene, stratum]
        for label in range(last + 1):
            statistics[gene] += (observed[label] - pooled[label]) ** 2 / pooled[label]
            freedom[gene] += 1.0 - squares[label] / pooled[label]
        freedom[gene] -= _absorbed(terms, jacobian, classes, pooled, inside[gene])
    return statistics, freedom
