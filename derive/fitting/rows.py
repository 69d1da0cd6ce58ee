"""A run of genes, fitted: the table's columns for one model and one group of cells."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from derive.errors import InputError
from derive.fitting.cells import Cells
from derive.fitting.estimates import Columns, Estimates, find_estimates
from derive.fitting.estimators import estimate
from derive.fitting.goodness import pearson_test
from derive.fitting.histograms import GeneValues, Histograms, subset, sum_by_gene, tabulate, total_counts
from derive.fitting.maxima import Maxima, find_maxima
from derive.fitting.models.problems import BURSTS
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.optimiser.likelihood import log_likelihoods, register_values
from derive.fitting.optimiser.space import extra_decades, search_space
from derive.fitting.statuses import statuses

_RESERVED = {"gene", "gene_id", "group", "model", "status", "cells", "missing", "capture", "held", "loglik"}
_RESERVED |= {"delta_aic", "delta_bic", "gof_chi2", "gof_df", "gof_p", "zero_inflation_lr", "zero_inflation_p"}
_RESERVED |= {"aic", "bic", "usable", "capture_depth"}


@dataclass(frozen=True)
class FitSettings:
    method: str
    level: float
    intervals: bool
    goodness: bool


class Part(NamedTuple):
    """One model on one group of cells. Each gene has a row for each part."""

    group: Hashable
    cells: Cells
    model: ParametrisedModel


class Rows(NamedTuple):
    """A run of genes in one part."""

    columns: Columns
    parameters: np.ndarray  # genes x the parameters of the model's kernel


def check_names(model: ParametrisedModel) -> None:
    taken = _RESERVED | {f"{name}_{end}" for name in model.links for end in ("low", "high")}
    for name in model.columns:
        if name in taken:
            raise InputError(f"'{name}' in {model.name} is also the name of a column of the fit; rename it")


def fit_rows(model: ParametrisedModel, values: GeneValues, cells: Cells, settings: FitSettings) -> Rows:
    if len(cells.rule(0).captures) > 1:
        values = sparse.csr_array(values, dtype=float)
    everything = tabulate(values, cells.rule(0))
    if model.is_zinb:  # its limits are points of its search space
        return _fit_in_one_space(model, values, everything, cells, settings)
    decades = extra_decades(total_counts(everything) / np.maximum(sum_by_gene(everything, everything.cells), 1))
    fitted = []
    for extra in np.unique(decades):
        wider = replace(model, space=search_space(model.kernel, model.coordinates, model.space.tape, extra))
        genes = decades == extra
        fitted.append(_fit_in_one_space(wider, values[genes], subset(everything, genes), cells, settings))
    rows, order = concatenate(fitted), np.argsort(np.argsort(decades, kind="stable"))
    return Rows({name: column[order] for name, column in rows.columns.items()}, rows.parameters[order])


def concatenate(runs: Sequence[Rows]) -> Rows:
    columns = {name: np.concatenate([run.columns[name] for run in runs]) for name in runs[0].columns}
    return Rows(columns, np.concatenate([run.parameters for run in runs]))


def _fit_in_one_space(
    model: ParametrisedModel, values: GeneValues, everything: Histograms, cells: Cells, settings: FitSettings
) -> Rows:
    used = sum_by_gene(everything, everything.cells).astype(np.int64)
    counted = sum_by_gene(everything, everything.counts) > 0
    histograms, maxima = subset(everything, counted), Maxima.blank(model, 0)
    if counted.any():
        maxima = _maxima(model, values if counted.all() else values[counted], cells, histograms, settings)
    estimates = find_estimates(model, histograms, maxima, settings.level)
    status = np.where(used > 0, "no counts", "no cells").astype(object)
    status[counted] = statuses(model, maxima, estimates, settings.method)

    # A search that did not converge has no estimates to show.
    found = np.isfinite(maxima.loglik) & (maxima.converged | estimates.is_poisson)
    fitted, empty = counted.copy(), ~counted & (used > 0)
    fitted[counted] = found
    loglik = _scatter(np.where(estimates.is_poisson, maxima.poisson_loglik, maxima.loglik)[found], fitted)
    if model.has("mean"):  # zeros are certain at mean 0, if the model can go there
        loglik[empty] = 0.0
    numbers = estimates.values | (_intervals(model, maxima.ends, estimates) if settings.intervals else {})
    numbers = {name: _scatter(column[found], fitted) for name, column in numbers.items()}
    numbers["mean"][empty] = 0.0
    columns = {
        "status": status,
        **({"usable": _usable(model, numbers, fitted)} if settings.intervals else {}),
        "cells": used,
        "missing": len(cells.positions) - used,
        "loglik": loglik,
        **numbers,
        "aic": 2 * model.rank - 2 * loglik,
        "bic": np.log(np.maximum(used, 1)) * model.rank - 2 * loglik,
    }
    if model.has("inflation") and settings.method == "ml":
        # With no inflation, the estimate is on its boundary half of the time, and the ratio is chi-squared otherwise.
        gain = np.where(estimates.is_poisson[found], 0.0, maxima.loglik[found] - maxima.null_loglik[found])
        ratio = _scatter(np.maximum(2 * gain, 0.0), fitted)
        columns["zero_inflation_lr"] = ratio
        columns["zero_inflation_p"] = np.where(ratio == 0, 1.0, special.chdtrc(1, ratio) / 2)
    x = maxima.x[found]
    if settings.goodness:
        inside, sizes = estimates.sides[found] == 0, cells.strata.sizes(values)[fitted]
        test = pearson_test(model.space, subset(histograms, found), x, inside, cells.strata, sizes)
        columns |= {name: _scatter(column, fitted) for name, column in test.items()}
    return Rows(columns, _scatter(register_values(model.space.tape, x, model.space.tape.parameters), fitted))


def _maxima(
    model: ParametrisedModel, values: GeneValues, cells: Cells, histograms: Histograms, settings: FitSettings
) -> Maxima:
    if settings.method == "ml":
        return find_maxima(model, values, cells, histograms, settings.level, settings.intervals)
    found = Maxima.blank(model, values.shape[0])
    finest = histograms if cells.rule(0).exact else tabulate(values, cells.rule(5))
    found.x, found.converged[:] = estimate(finest, settings.method), True
    found.loglik = log_likelihoods(model.space, finest, found.x[:, None].copy())[:, 0]
    return found


def _scatter(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The values in the rows of the mask, and NaN in the others."""
    column = np.full((len(rows), *values.shape[1:]), np.nan)
    column[rows] = values
    return column


def _intervals(model: ParametrisedModel, ends: np.ndarray, estimates: Estimates) -> Columns:
    columns = {}
    for place, (name, link) in enumerate(model.links.items()):
        with np.errstate(divide="ignore", over="ignore"):
            low, high = np.sort(link.inverse(ends[:, place]), axis=1).T
        value = estimates.values[name]
        low, high = np.where(value < low, value, low), np.where(value > high, value, high)
        columns[f"{name}_low"] = np.where(estimates.open_below.get(name, False), np.minimum(low, 0.0), low)
        columns[f"{name}_high"] = np.where(estimates.open_above.get(name, False), np.inf, high)
    return columns


def _usable(model: ParametrisedModel, numbers: Columns, fitted: np.ndarray) -> np.ndarray:
    """Whether burst frequency and size, or without them all free parameters, have estimates and closed intervals."""
    varied = [*model.links, *model.unidentifiable]
    names = [name for name in BURSTS if name in varied] if set(BURSTS) <= set(model.columns) else []
    usable = fitted.copy()
    for name in names or [name for name in varied if model.is_zinb or name in model.free]:
        if name in model.unidentifiable:
            return np.zeros(len(fitted), bool)
        usable &= np.isfinite(numbers[name]) & (numbers[f"{name}_low"] > 0) & (numbers[f"{name}_high"] < np.inf)
    return usable
