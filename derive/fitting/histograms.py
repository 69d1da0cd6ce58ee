"""Genes as weighted histograms, so that a likelihood costs the same for any number of cells.

The log-probability of a count is smooth in log capture. It is interpolated on Chebyshev nodes, and the cells'
interpolation weights are summed once for each count and node. Zeros get what the other cells leave, so the work follows
the non-zeros.

That fails for the zeros of an abundant gene, if the model can inflate them. Their score in that share is 1/P(0), which
is astronomical at the high captures where no zero lies. So they get nodes over their own range of captures.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.polynomial import chebyshev
from scipy import sparse, special

from derive.runtime.simd.compiling import kernel

NODES = (8, 12, 18, 28, 44, 72, 128, 256)
_DIRECT = 1 << 16  # counts below this are their own place in a table
_ABUNDANT = 4.0  # the mean count in the deepest cell; below it 1/P(0) is at most exp(4), and interpolates well

# Genes x cells, with the channels side by side. NaN if missing; dense only for one count at one capture.
GeneValues: TypeAlias = np.ndarray | sparse.csr_array


class Histograms(NamedTuple):
    """Genes as runs of distinct counts. A log-likelihood is the sum of weight x logpmf over entries and conditions.

    Where groups of cells are fitted at once, a gene has a run for each group, in turn.
    """

    offsets: np.ndarray  # where each run starts, and where the last one ends
    counts: np.ndarray  # entries x channels
    cells: np.ndarray  # how many cells have those counts
    weights: np.ndarray  # entries x a group's conditions
    conditions: np.ndarray  # see `Design.conditions`; with one count and no time, a column of capture nodes
    spans: np.ndarray  # where each group's conditions start, and where the last ones end
    # A row for each run. Where its weights are not all 0, they take the place of those of its count 0.
    zero_weights: np.ndarray
    zero_conditions: np.ndarray


def new_histograms(
    offsets: np.ndarray, counts: np.ndarray, cells: np.ndarray, weights: np.ndarray, conditions: np.ndarray
) -> Histograms:
    """Of one group, with no zeros apart."""
    genes, spans = len(offsets) - 1, np.array([0, len(conditions)])
    no_zeros = np.zeros((genes, 0)), np.zeros((genes, 0, conditions.shape[1]))
    return Histograms(offsets, counts, cells, weights, conditions, spans, *no_zeros)


class InterpolationRule(NamedTuple):
    captures: np.ndarray  # the nodes
    basis: np.ndarray  # cells x nodes
    totals: np.ndarray  # its column sums
    exact: bool  # the nodes are the cells' own captures


def interpolation_rule(captures: np.ndarray, nodes: int) -> InterpolationRule:
    distinct, places = np.unique(captures, return_inverse=True)
    if len(distinct) <= nodes:
        basis = np.eye(len(distinct))[places]
        return InterpolationRule(distinct, basis, basis.sum(axis=0), True)
    if nodes < NODES[0]:
        return _gauss_rule(np.log(captures), nodes)
    least, most = np.log(distinct[[0, -1]])
    middle, half = (most + least) / 2, max((most - least) / 2, 1e-12)
    points = chebyshev.chebpts1(nodes)
    coefficients = chebyshev.chebvander(points, nodes - 1).T * (2 / nodes)
    coefficients[0] /= 2
    basis = np.ascontiguousarray(chebyshev.chebvander((np.log(captures) - middle) / half, nodes - 1) @ coefficients)
    return InterpolationRule(np.minimum(np.exp(middle + half * points), distinct[-1]), basis, basis.sum(axis=0), False)


def _gauss_rule(logs: np.ndarray, nodes: int) -> InterpolationRule:
    """On the Gauss nodes of the cells' own distribution, so that what all cells share is summed to twice the order."""
    middle, scale = logs.mean(), max(logs.std(), 1e-12)
    x = (logs - middle) / scale
    orthonormal = np.linalg.qr(np.vander(x, nodes, increasing=True))[0]
    points, vectors = np.linalg.eigh(orthonormal.T @ (x[:, None] * orthonormal))
    basis = orthonormal @ vectors * (orthonormal.sum(axis=0) @ vectors)
    return InterpolationRule(np.exp(np.minimum(middle + scale * points, logs.max())), basis, basis.sum(axis=0), False)


def tabulate(values: GeneValues, rule: InterpolationRule) -> Histograms:
    genes, width = values.shape
    if isinstance(values, np.ndarray):
        data = np.require(values, np.int64 if values.dtype.kind in "iu" else float, ["C", "W"]).ravel()
        indptr = np.arange(genes + 1) * width
    else:
        data, indptr = values.data, values.indptr.astype(np.int64)
    offsets, distinct = np.zeros(genes + 1, np.int64), None
    counts, cells = np.empty(len(data) + genes, np.int64), np.empty(len(data) + genes, np.int64)
    table = np.zeros(_DIRECT + 1, np.int64)
    if not _count(indptr, data, width, table, offsets, counts, cells):
        # The counts are replaced by their ranks.
        distinct = np.unique(np.append(data[data > 0], 0))
        data = np.where(np.isnan(data), np.nan, np.searchsorted(distinct, data))
        table = np.zeros(len(distinct) + 1, np.int64)
        _count(indptr, data, width, table, offsets, counts, cells)
    counts, cells = counts[: offsets[-1]].copy(), cells[: offsets[-1]].copy()
    if len(rule.captures) <= 1:
        weights = cells[:, None].astype(float)
    else:
        weights = np.zeros((len(counts), len(rule.captures)))
        indices = sparse.csr_array(values).indices.astype(np.int32, copy=False)
        _weigh(indptr, indices, data, rule.basis, rule.totals, offsets, counts, table, weights)
    counts = counts if distinct is None else distinct[counts].astype(np.int64)
    return new_histograms(offsets, counts.reshape(-1, 1), cells, weights, rule.captures.reshape(-1, 1))


def distinct_entries(owners: np.ndarray, counts: np.ndarray, runs: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From rows of counts and the run of each: the runs' offsets, their distinct rows, and each row's place."""
    order = np.lexsort((*counts.T[::-1], owners))
    owners, counts, is_new = owners[order], counts[order], np.ones(len(order), bool)
    is_new[1:] = (owners[1:] != owners[:-1]) | (counts[1:] != counts[:-1]).any(axis=1)
    places = np.empty(len(order), np.int64)
    places[order] = np.cumsum(is_new) - 1
    return np.searchsorted(owners[is_new], np.arange(runs + 1)), counts[is_new], places


def entries_of(histograms: Histograms, runs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The entries of these runs, in turn, and the offsets of the runs among them."""
    sizes = np.diff(histograms.offsets)[runs]
    offsets = np.concatenate([[0], np.cumsum(sizes)])
    return np.repeat(histograms.offsets[runs] - offsets[:-1], sizes) + np.arange(offsets[-1]), offsets


def are_abundant(histograms: Histograms, deepest: float) -> np.ndarray:
    return factorial_moment(histograms, 1) * deepest > _ABUNDANT


def with_zeros_apart(histograms: Histograms, values: sparse.csr_array, captures: np.ndarray) -> Histograms:
    """Give the zeros of abundant genes nodes of their own. `captures` holds each cell's."""
    weights, nodes = np.zeros((2, values.shape[0], len(histograms.conditions)))
    abundant = np.flatnonzero(are_abundant(histograms, captures.max()))
    indptr, indices = values.indptr.astype(np.int64), values.indices.astype(np.int32, copy=False)
    _weigh_zeros(indptr, indices, values.data, abundant, np.log(captures), weights, nodes)
    return histograms._replace(zero_weights=weights, zero_conditions=nodes.reshape(*nodes.shape, 1))


def _with_runs(histograms: Histograms, runs: np.ndarray) -> Histograms:
    kept, offsets = entries_of(histograms, runs)
    entries = {name: getattr(histograms, name)[kept] for name in ("counts", "cells", "weights")}
    rows = {name: getattr(histograms, name)[runs] for name in ("zero_weights", "zero_conditions")}
    return histograms._replace(offsets=offsets, **entries, **rows)


def subset(histograms: Histograms, genes: np.ndarray) -> Histograms:
    """The genes where the mask is true."""
    if genes.all():
        return histograms
    return _with_runs(histograms, np.flatnonzero(np.repeat(genes, len(histograms.spans) - 1)))


def side_by_side(groups: Sequence[Histograms]) -> Histograms:
    """The same genes in several groups of cells, to be fitted at once."""

    def joined(name: str) -> np.ndarray:
        arrays = [getattr(group, name) for group in groups]
        if arrays[0].ndim > 1:
            widest = max(array.shape[1] for array in arrays)
            arrays = [np.pad(x, [(0, 0), (0, widest - x.shape[1]), (0, 0)][: x.ndim]) for x in arrays]
        return np.concatenate(arrays)

    sizes = np.concatenate([[0], *(np.diff(group.offsets) for group in groups)])
    spans = np.cumsum([0, *(len(group.conditions) for group in groups)])
    arrays = {name: joined(name) for name in Histograms._fields if name not in ("offsets", "spans")}
    in_turn = np.arange(len(sizes) - 1).reshape(len(groups), -1).T.ravel()
    return _with_runs(Histograms(offsets=np.cumsum(sizes), spans=spans, **arrays), in_turn)


def sum_by_gene(histograms: Histograms, terms: np.ndarray) -> np.ndarray:
    sizes = np.diff(histograms.offsets)
    return np.bincount(np.repeat(np.arange(len(sizes)), sizes), terms, len(sizes))


def total_counts(histograms: Histograms) -> np.ndarray:
    return sum_by_gene(histograms, histograms.counts.sum(axis=1) * histograms.cells.astype(float))


def factorial_moment(histograms: Histograms, order: int) -> np.ndarray:
    """Each gene's sample factorial moment at capture 1, of all channels together; it goes as capture^order."""
    counts, captures = histograms.counts.sum(axis=1), histograms.conditions[:, : histograms.counts.shape[1]]
    falling = np.prod([counts - float(step) for step in range(order)], axis=0)
    exposure = sum_by_gene(histograms, (histograms.weights * captures.mean(axis=1) ** order).sum(axis=1))
    return sum_by_gene(histograms, falling * histograms.cells) / exposure


def poisson_loglik(histograms: Histograms) -> np.ndarray:
    """Each gene's log-likelihood under the Poisson laws that fit it best, one for each channel and time."""
    channels, conditions = histograms.counts.shape[1], histograms.conditions
    loglik = 0.0 - sum_by_gene(histograms, histograms.cells * special.gammaln(histograms.counts + 1.0).sum(axis=1))
    times = len(np.unique(conditions[:, -1])) if conditions.shape[1] > channels else 1
    for time in range(times):
        weights = histograms.weights[:, time::times]
        cells = weights.sum(axis=1).round() if times > 1 else histograms.cells.astype(float)
        for counts, captures in zip(histograms.counts.T, conditions[time::times].T, strict=False):
            total = sum_by_gene(histograms, counts * cells)
            exposure = sum_by_gene(histograms, (weights * captures).sum(axis=1))
            loglik += sum_by_gene(histograms, counts * (weights * np.log(captures)).sum(axis=1))
            loglik += special.xlogy(total, total / np.where(total > 0, exposure, 1.0)) - total
    return loglik


@kernel
def _count(
    indptr: np.ndarray,
    data: np.ndarray,
    width: int,
    table: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    cells: np.ndarray,
) -> bool:
    """Fill `offsets`, `counts` and `cells`, tallying each gene in `table`. False if a count is too large for that."""
    filled, overflow = 0, len(table) - 1
    for gene in range(len(indptr) - 1):
        row, left = data[indptr[gene] : indptr[gene + 1]], width
        for at in range(len(row)):
            if row[at] == row[at]:  # not NaN
                table[min(np.uint64(np.int64(row[at])), np.uint64(overflow))] += 1
            else:
                left -= 1
        if table[overflow]:
            return False
        table[0] += width - len(row)
        count = 0
        while left:
            if table[count]:
                counts[filled], cells[filled], left = count, table[count], left - table[count]
                table[count], filled = 0, filled + 1
            count += 1
        offsets[gene + 1] = filled
    return True


@kernel
def _weigh(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    basis: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    places: np.ndarray,
    weights: np.ndarray,
) -> None:
    """Sum the cells' rows of the basis by gene and count. `places` is a workspace, from a count to its entry."""
    not_zero = np.empty(len(totals))
    for gene in range(len(indptr) - 1):
        first, stop = offsets[gene], offsets[gene + 1]
        for place in range(first, stop):
            places[counts[place]] = place
        for node in range(len(totals)):
            not_zero[node] = 0.0
        for at in range(indptr[gene], indptr[gene + 1]):
            row = weights[places[np.int64(data[at])]] if data[at] > 0.0 else not_zero
            cell = basis[indices[at]]
            for node in range(len(totals)):
                row[node] += cell[node]
        if first < stop and counts[first] == 0:
            for node in range(len(totals)):
                for place in range(first + 1, stop):
                    not_zero[node] += weights[place, node]
                weights[first, node] = totals[node] - not_zero[node]


@kernel
def _weigh_zeros(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    genes: np.ndarray,
    log_captures: np.ndarray,
    weights: np.ndarray,
    nodes: np.ndarray,
) -> None:
    """As `interpolation_rule`, for the cells in which each of these genes is 0."""
    size = nodes.shape[1]
    is_zero, own, moments = np.empty(len(log_captures), np.bool_), np.empty(len(log_captures)), np.empty(size)
    for gene in genes:
        for cell in range(len(is_zero)):
            is_zero[cell] = True
        for at in range(indptr[gene], indptr[gene + 1]):
            is_zero[indices[at]] = data[at] == 0.0
        zeros, least, most = 0, np.inf, -np.inf
        for cell in range(len(is_zero)):
            if is_zero[cell]:
                own[zeros], zeros = log_captures[cell], zeros + 1
                least, most = min(least, log_captures[cell]), max(most, log_captures[cell])
        if zeros <= size:
            for node in range(zeros):
                weights[gene, node], nodes[gene, node] = 1.0, math.exp(own[node])
            continue
        middle, half = (most + least) / 2, max((most - least) / 2, 1e-12)
        for degree in range(size):
            moments[degree] = 0.0
        for cell in range(zeros):
            x = (own[cell] - middle) / half
            previous, current = x, 1.0
            for degree in range(size):
                moments[degree] += current
                previous, current = current, 2.0 * x * current - previous
        for node in range(size):
            angle = math.pi * (node + 0.5) / size
            nodes[gene, node] = math.exp(min(middle + half * math.cos(angle), most))
            for degree in range(size):
                weights[gene, node] += (2.0 if degree else 1.0) / size * moments[degree] * math.cos(degree * angle)
