"""Histograms of cells that have a count in each of several channels, or a time.

An entry is a distinct vector of counts. A cell that is missing in one channel is left out in all.
"""

import numpy as np
from scipy import sparse

from derive.fitting.design import Design
from derive.fitting.histograms import (
    Histograms,
    InterpolationRule,
    are_abundant,
    distinct_entries,
    interpolation_rule,
    new_histograms,
)


def by_cell(values: sparse.csr_array, channels: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each gene and cell that is not 0 in all channels: the gene, the cell, and a row of counts."""
    stored, cells = values.tocoo(), max(values.shape[1] // channels, 1)
    kept = stored.data != 0
    channel, cell = np.divmod(stored.col[kept], cells)
    pairs, places = np.unique(stored.row[kept].astype(np.int64) * cells + cell, return_inverse=True)
    counts = np.zeros((len(pairs), channels))
    counts[places, channel] = stored.data[kept]
    return pairs // cells, pairs % cells, counts


def tabulate(values: sparse.csr_array, rule: InterpolationRule, design: Design, moments: np.ndarray) -> Histograms:
    """`moments` holds each cell's place among the design's times."""
    genes, channels, times = values.shape[0], len(design.efficiencies), max(len(design.times), 1)
    gene, cell, counts = by_cell(values, channels)

    def weigh(owners: np.ndarray, members: np.ndarray, size: int) -> np.ndarray:
        """Owners x nodes x times: the sum of their member cells' rows of the basis."""
        marks = np.ones(len(members)), (owners * times + moments[members], members)
        sums = sparse.csr_array(marks, (size * times, len(moments))) @ rule.basis
        return sums.reshape(size, times, len(rule.captures)).transpose(0, 2, 1)

    zeros = len(moments) - np.bincount(gene, minlength=genes)
    with_zeros, seen = np.flatnonzero(zeros), ~np.isnan(counts).any(axis=1)
    listed = np.vstack([counts[seen], np.zeros((len(with_zeros), channels))]).astype(np.int64)
    offsets, entries, places = distinct_entries(np.concatenate([gene[seen], with_zeros]), listed, genes)
    places = places[: np.count_nonzero(seen)]
    cells, weights = np.bincount(places, minlength=len(entries)), weigh(places, cell[seen], len(entries))
    everyone = weigh(np.zeros(len(moments), np.int64), np.arange(len(moments)), 1)
    left = np.bincount(moments, minlength=times) - np.bincount(
        gene * times + moments[cell], minlength=genes * times
    ).reshape(genes, times)
    cells[offsets[with_zeros]] = zeros[with_zeros]
    # Rounding must leave no weight at a time that has no zero, for a zero may be impossible there.
    weights[offsets[with_zeros]] = ((everyone - weigh(gene, cell, genes)) * (left > 0)[:, None])[with_zeros]
    conditions = design.conditions(rule.captures)
    weights = np.ascontiguousarray(weights.reshape(len(entries), len(conditions)))
    return new_histograms(offsets, entries, cells, weights, conditions)


def with_zeros_apart(
    histograms: Histograms, values: sparse.csr_array, captures: np.ndarray, design: Design, moments: np.ndarray
) -> Histograms:
    """Give the zeros of abundant genes nodes of their own."""
    genes, channels, times = values.shape[0], len(design.efficiencies), max(len(design.times), 1)
    rows, width = histograms.conditions.shape
    weights, conditions = np.zeros((genes, rows)), np.zeros((genes, rows, width))
    for gene in np.flatnonzero(are_abundant(histograms, captures.max() * sum(design.efficiencies) / channels)):
        stored, is_zero = slice(*values.indptr[gene : gene + 2]), np.ones(len(captures), bool)
        is_zero[values.indices[stored][values.data[stored] != 0] % len(captures)] = False
        if is_zero.any():
            rule = interpolation_rule(captures[is_zero], rows // times)
            own = (rule.basis.T @ np.eye(times)[moments[is_zero]]).ravel()
            weights[gene, : len(own)], conditions[gene, : len(own)] = own, design.conditions(rule.captures)
    return histograms._replace(zero_weights=weights, zero_conditions=conditions)
