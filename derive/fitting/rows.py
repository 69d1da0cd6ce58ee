"""A run of genes, fitted: the table's columns for one model and one group of cells."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from derive.errors import InputError
from derive.fitting.cells import Cells
from derive.fitting.estimates import Columns, Estimates, find_estimates
from derive.fitting.estimators import estimate
from derive.fitting.experiment import Run
from derive.fitting.goodness import pearson_test
from derive.fitting.histograms import GeneValues, Histograms, subset, sum_by_gene, total_counts
from derive.fitting.maxima import Maxima, find_maxima
from derive.fitting.models.problems import BURSTS, listed
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.optimiser.likelihood import log_likelihoods, register_values
from derive.fitting.optimiser.space import extra_decades
from derive.fitting.statuses import statuses

_RESERVED = {"gene", "gene_id", "group", "model", "status", "cells", "missing", "capture", "held", "loglik"}
_RESERVED |= {"delta_aic", "delta_bic", "gof_chi2", "gof_df", "gof_p", "zero_inflation_lr", "zero_inflation_p"}
_RESERVED |= {"aic", "bic", "usable", "capture_depth"}
_NO_GAIN = 1e-9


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
    """A run of genes in one part. The arrays have a row for each gene, which is NaN if it has no estimates."""

    columns: Columns
    parameters: np.ndarray  # of the model's kernel
    x: np.ndarray
    limit_x: np.ndarray  # as in `Maxima`, and NaN for a limit that is implausible
    step: np.ndarray
    decades: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows({name: column[rows] for name, column in self.columns.items()}, *(x[rows] for x in self[1:]))


def check_names(model: ParametrisedModel) -> None:
    taken = _RESERVED | {f"{name}_{end}" for name in model.links for end in ("low", "high")}
    for name in model.columns:
        if name in taken:
            raise InputError(f"'{name}' in {model.name} is also the name of a column of the fit; rename it")


def fit_parts(parts: Sequence[Part], settings: FitSettings, run: Run) -> list[Rows]:
    return [fit_rows(part.model, part.cells.take(run.values), run.given, part.cells, settings) for part in parts]


def fit_rows(
    model: ParametrisedModel, values: GeneValues, given: Mapping[str, np.ndarray], cells: Cells, settings: FitSettings
) -> Rows:
    everything = cells.tabulate(values, 0)
    if model.is_zinb:  # its limits are points of its search space
        return _fit_in_one_space(model, values, everything, cells, settings)
    decades = extra_decades(total_counts(everything) / np.maximum(sum_by_gene(everything, everything.cells), 1))
    fitted, positions = [], []
    for genes, own, lacking in search_spaces(model, decades, given):
        fitted.append(_fit_in_one_space(own, values[genes], subset(everything, genes), cells, settings, lacking))
        positions.append(np.flatnonzero(genes))
    return concatenate(fitted).take(np.argsort(np.concatenate(positions)))._replace(decades=decades)


def search_spaces(
    model: ParametrisedModel, decades: np.ndarray, given: Mapping[str, np.ndarray]
) -> Iterator[tuple[np.ndarray, ParametrisedModel, list[str]]]:
    """Masks of the genes that share a search space; each with the model in it, and the values that they lack."""
    names = [parameter.name for parameter in model.given]
    keys = np.nan_to_num(np.column_stack([decades, *(given[name] for name in names)]))
    distinct, places = np.unique(keys, axis=0, return_inverse=True)
    for place, (extra, *values) in enumerate(distinct):
        lacking = [name for name, value in zip(names, values, strict=True) if not value]
        yield places.ravel() == place, model.widened(int(extra), np.array(values)), lacking


def concatenate(runs: Sequence[Rows]) -> Rows:
    columns = {name: np.concatenate([run.columns[name] for run in runs]) for name in runs[0].columns}
    return Rows(columns, *map(np.concatenate, zip(*(run[1:] for run in runs), strict=True)))


def _fit_in_one_space(
    model: ParametrisedModel,
    values: GeneValues,
    everything: Histograms,
    cells: Cells,
    settings: FitSettings,
    lacking: Sequence[str] = (),
) -> Rows:
    used = sum_by_gene(everything, everything.cells).astype(np.int64)
    counted = total_counts(everything) > 0
    empty, status = ~counted & (used > 0), np.where(used > 0, "no counts", "no cells").astype(object)
    if lacking:
        status[counted], counted = f"not fitted: no value of {listed(lacking)}", np.zeros(len(used), bool)
    histograms, maxima = subset(everything, counted), Maxima.blank(model, 0)
    if counted.any():
        maxima = _maxima(model, values if counted.all() else values[counted], cells, histograms, settings)
    estimates = find_estimates(model, histograms, maxima, settings.level)
    status[counted] = statuses(model, maxima, estimates, settings.method)

    # A search that did not converge has no estimates to show.
    found = np.isfinite(maxima.loglik) & (maxima.converged | estimates.is_poisson)
    fitted = counted.copy()
    fitted[counted] = found
    loglik = _scatter(np.where(estimates.is_poisson, maxima.poisson_loglik, maxima.loglik)[found], fitted)
    if model.has("mean"):  # zeros are certain at mean 0, if the model can go there
        loglik[empty] = 0.0
    numbers = estimates.values | (_intervals(model, maxima.ends, estimates) if settings.intervals else {})
    numbers = {name: _scatter(column[found], fitted) for name, column in numbers.items()}
    for name in model.means:
        numbers[name][empty] = 0.0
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
    tests = {"zero_inflation": (maxima.null_loglik, int(model.has("inflation")))}
    tests["bursting"] = maxima.steady_loglik, model.bursting_freedom
    for name, (null, freedom) in tests.items():
        if freedom and settings.method == "ml" and not {f"{name}_lr", f"{name}_p"} & set(model.columns):
            ratio = _scatter(np.where(estimates.is_poisson, 0.0, 2 * (maxima.loglik - null))[found], fitted)
            columns[f"{name}_lr"], columns[f"{name}_p"] = _boundary_test(ratio, freedom)
    x = maxima.x[found]
    if settings.goodness and model.design.is_plain:
        inside, sizes = estimates.sides[found] == 0, cells.strata.sizes(values)[fitted]
        test = pearson_test(model.space, subset(histograms, found), x, inside, cells.strata, sizes)
        columns |= {name: _scatter(column, fitted) for name, column in test.items()}
    parameters = register_values(model.space.tape, x, model.space.tape.parameters[0])
    points = parameters, x, maxima.limits_within(np.inf)[found], maxima.step[found]
    parameters, x, limit_x, step = (_scatter(column, fitted) for column in points)
    return Rows(columns, parameters, x, limit_x, step, np.zeros(len(used), int))


def _boundary_test(ratio: np.ndarray, freedom: int) -> tuple[np.ndarray, np.ndarray]:
    """The likelihood ratio and its p-value, where the null model is on the boundary of so many more coordinates.

    The null law is taken as an equal mixture of chi-squared laws with that many degrees of freedom and one fewer. With
    one coordinate that is its limit, and with more a bound (Kodde and Palm, Econometrica 1986).
    """
    ratio = np.where(ratio < _NO_GAIN, 0.0, ratio)
    fewer = special.chdtrc(freedom - 1, ratio) if freedom > 1 else 0.0
    return ratio, np.where(ratio == 0, 1.0, (special.chdtrc(freedom, ratio) + fewer) / 2)


def _maxima(
    model: ParametrisedModel, values: GeneValues, cells: Cells, histograms: Histograms, settings: FitSettings
) -> Maxima:
    if settings.method == "ml":
        return find_maxima(model, values, cells, histograms, settings.level, settings.intervals)
    found = Maxima.blank(model, values.shape[0])
    finest = histograms if cells.rule(0).exact else cells.tabulate(values, 5)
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
    varied = [name for name in (*model.links, *model.unidentifiable) if name not in model.means]
    names = [name for name in BURSTS if name in varied] if set(BURSTS) <= set(model.columns) else []
    usable = fitted.copy()
    for name in names or [name for name in varied if model.is_zinb or name in model.free]:
        if name in model.unidentifiable:
            return np.zeros(len(fitted), bool)
        usable &= np.isfinite(numbers[name]) & (numbers[f"{name}_low"] > 0) & (numbers[f"{name}_high"] < np.inf)
    return usable
