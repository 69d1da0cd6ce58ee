"""A run of genes, fitted: the table's columns for one model and one group of cells."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, special

from derive.errors import InputError
from derive.fitting.cells import Cells
from derive.fitting.charts import Chart
from derive.fitting.compiled import Histograms
from derive.fitting.estimates import Columns, Estimates, find_estimates
from derive.fitting.estimators import estimate
from derive.fitting.goodness import pearson_test
from derive.fitting.histograms import subset, sum_by_gene, tabulate
from derive.fitting.maxima import Maxima, find_maxima
from derive.fitting.problems import BURSTS
from derive.fitting.search import log_likelihoods, register_values
from derive.fitting.statuses import statuses

_OWN = {"gene", "gene_id", "group", "model", "status", "cells", "missing", "capture", "held", "loglik", "aic", "bic"}
_OWN |= {"delta_aic", "delta_bic", "gof_chi2", "gof_df", "gof_p", "zero_inflation_lr", "zero_inflation_p"}
_OWN |= {"usable", "capture_depth"}


@dataclass(frozen=True)
class Settings:
    method: str
    level: float
    intervals: bool
    goodness: bool


def check_names(chart: Chart) -> None:
    taken = _OWN | {f"{name}_{end}" for name in chart.profiled for end in ("low", "high")}
    for name in chart.columns:
        if name in taken:
            raise InputError(f"'{name}' in {chart.name} is also the name of a column of the fit; rename it")


def fit_rows(chart: Chart, values: Any, cells: Cells, settings: Settings) -> tuple[Columns, np.ndarray]:
    """The columns for genes x cells, and each gene's rates as the kernel takes them."""
    if len(cells.rule(0).captures) > 1:
        values = sparse.csr_array(values, dtype=float)
    everything = tabulate(values, cells.rule(0))
    used = sum_by_gene(everything, everything.cells).astype(np.int64)
    counted = sum_by_gene(everything, everything.counts) > 0
    histograms, maxima = subset(everything, counted), Maxima.blank(chart, 0)
    if counted.any():
        maxima = _maxima(chart, values if counted.all() else values[counted], cells, histograms, settings)
    estimates = find_estimates(chart, histograms, maxima, settings.level)
    status = np.where(used > 0, "no counts", "no cells").astype(object)
    status[counted] = statuses(chart, maxima, estimates, settings.method)

    # A search that did not converge has no estimates to show.
    found = np.isfinite(maxima.loglik) & (maxima.converged | estimates.is_poisson)
    fitted, empty = counted.copy(), ~counted & (used > 0)
    fitted[counted] = found
    loglik = _spread(np.where(estimates.is_poisson, maxima.poisson_loglik, maxima.loglik)[found], fitted)
    if chart.axis("mean") is not None:  # zeros are certain at mean 0, if the model can go there
        loglik[empty] = 0.0
    numbers = estimates.values | (_intervals(chart, maxima.ends, estimates) if settings.intervals else {})
    numbers = {name: _spread(column[found], fitted) for name, column in numbers.items()}
    numbers["mean"][empty] = 0.0
    columns = {
        "status": status,
        **({"usable": _usable(chart, numbers, fitted)} if settings.intervals else {}),
        "cells": used,
        "missing": len(cells.positions) - used,
        "loglik": loglik,
        **numbers,
        "aic": 2 * chart.freedom - 2 * loglik,
        "bic": np.log(np.maximum(used, 1)) * chart.freedom - 2 * loglik,
    }
    if chart.axis("inflation") is not None and settings.method == "ml":
        # With no inflation, the estimate is on its boundary half of the time, and the ratio is chi-squared otherwise.
        gain = np.where(estimates.is_poisson[found], 0.0, maxima.loglik[found] - maxima.null_loglik[found])
        ratio = _spread(np.maximum(2 * gain, 0.0), fitted)
        columns["zero_inflation_lr"] = ratio
        columns["zero_inflation_p"] = np.where(ratio == 0, 1.0, special.chdtrc(1, ratio) / 2)
    x = maxima.x[found]
    if settings.goodness:
        inside, sizes = estimates.axes[found] == 0, cells.strata.sizes(values)[fitted]
        test = pearson_test(chart.space, subset(histograms, found), x, inside, cells.strata, sizes)
        columns |= {name: _spread(column, fitted) for name, column in test.items()}
    return columns, _spread(register_values(chart.space, x, chart.space.rates), fitted)


def _maxima(chart: Chart, values: Any, cells: Cells, histograms: Histograms, settings: Settings) -> Maxima:
    if settings.method == "ml":
        return find_maxima(chart, values, cells, histograms, settings.level, settings.intervals)
    found = Maxima.blank(chart, values.shape[0])
    finest = histograms if cells.rule(0).exact else tabulate(values, cells.rule(5))
    found.x, found.converged[:] = estimate(finest, settings.method), True
    found.loglik = log_likelihoods(chart.space, finest, found.x[:, None].copy())[:, 0]
    return found


def _spread(values: np.ndarray, rows: np.ndarray) -> np.ndarray:
    column = np.full((len(rows), *values.shape[1:]), np.nan)
    column[rows] = values
    return column


def _intervals(chart: Chart, ends: np.ndarray, estimates: Estimates) -> Columns:
    columns = {}
    for place, (name, (_, back)) in enumerate(chart.profiled.items()):
        with np.errstate(divide="ignore", over="ignore"):
            low, high = np.sort(back(ends[:, place]), axis=1).T
        value = estimates.values[name]
        low, high = np.where(value < low, value, low), np.where(value > high, value, high)
        columns[f"{name}_low"] = np.where(estimates.open_below.get(name, False), np.minimum(low, 0.0), low)
        columns[f"{name}_high"] = np.where(estimates.open_above.get(name, False), np.inf, high)
    return columns


def _usable(chart: Chart, numbers: Columns, fitted: np.ndarray) -> np.ndarray:
    """Whether burst frequency and size, or without them all free parameters, have estimates and closed intervals."""
    varied = [*chart.profiled, *chart.hidden]
    names = [name for name in BURSTS if name in varied] if set(BURSTS) <= set(chart.columns) else []
    usable = fitted.copy()
    for name in names or [name for name in varied if chart.is_family or name in chart.parameters]:
        if name in chart.hidden:
            return np.zeros(len(fitted), bool)
        usable &= np.isfinite(numbers[name]) & (numbers[f"{name}_low"] > 0) & (numbers[f"{name}_high"] < np.inf)
    return usable
