"""A quantity in two groups of cells at once: the test that they share it, and the interval of its ratio.

The search space is the product of the groups' own, the reference first.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sympy as sp
from scipy import special

from derive.fitting.estimates import Columns
from derive.fitting.experiment import Run
from derive.fitting.histograms import GeneValues, Histograms, side_by_side, subset
from derive.fitting.maxima import histograms_at
from derive.fitting.models.records import ParametrisedModel
from derive.fitting.optimiser.likelihood import log_likelihoods
from derive.fitting.optimiser.profiles import interval_ends
from derive.fitting.optimiser.space import Coordinate, SearchSpace, search_space
from derive.fitting.optimiser.tape import Callback, record_tape
from derive.fitting.optimiser.ties import tied_maxima
from derive.fitting.rows import FitSettings, Part, Rows, search_spaces

_NO_GAIN = 1e-6
_NEARLY_EQUAL = 1e-3  # of log-likelihoods
_SLOW = 4.0  # below a rate's centre; nearer to it, the gradient of another rate at its bound is too faint to follow
_NO_FIT = ("no counts", "no cells", "not fitted", "not converged")


class _Difference(NamedTuple):
    """A formula in the group less the same in the reference, as a register of the product space."""

    model: ParametrisedModel  # only its kernel, its coordinates and its space speak of the product
    register: int
    logged: np.ndarray  # a mask on the coordinates: those that were replaced by their logarithms

    def space(self, decades: int, values: np.ndarray) -> SearchSpace:
        return self.model.widened(decades, values).space


class Contrast(NamedTuple):
    names: tuple[str, ...]  # the quantities that have this formula
    test: _Difference  # of the link, which stays smooth where the quantity reaches 0 or infinity at a closed bound
    ratio: _Difference  # of the logarithm


def contrasts_of(model: ParametrisedModel, names: Sequence[str]) -> list[Contrast]:
    same: dict[sp.Expr, list[str]] = {}
    for name in names:
        same.setdefault(model.formulas.get(name) or model.links[name].formula.atoms(Callback).pop(), []).append(name)
    contrasts, ones = [], {coordinate.symbol: sp.S.One for coordinate in model.coordinates}
    for formula, own in same.items():
        at_bounds = [formula.xreplace(ones | {coordinate.symbol: sp.S.Zero}) for coordinate in model.coordinates]
        singular = model.space.closed & np.array([value in (0, sp.zoo, sp.nan) for value in at_bounds], bool)
        test = _difference(model, model.links[own[0]].formula, np.zeros(len(singular), bool))
        contrasts.append(Contrast(tuple(own), test, _difference(model, sp.log(formula), singular)))
    return contrasts


def _difference(model: ParametrisedModel, formula: sp.Expr, logged: np.ndarray) -> _Difference:
    coordinates, rates, formulas = [], [], []
    for group in range(2):
        meaning = {call: Callback(call.args[0], group) for call in formula.atoms(Callback)}
        for old, is_logged, upper in zip(model.coordinates, logged, model.space.upper, strict=True):
            new = Coordinate("rate", ceiling=np.log(upper)) if is_logged else replace(old, symbol=sp.Dummy("x"))
            meaning[old.symbol] = sp.exp(new.symbol) if is_logged else new.symbol
            coordinates.append(new)
        rates.append([rate.xreplace(meaning) for rate in model.rates])
        formulas.append(formula.xreplace(meaning))
    difference = formulas[1] - formulas[0]
    tape, registers = record_tape([new.symbol for new in coordinates], rates, [difference], model.given)
    space = search_space(model.kernel, coordinates, tape._replace(callbacks=model.callbacks))
    both = replace(model, coordinates=tuple(coordinates), space=space)
    return _Difference(both, registers[difference], np.tile(logged, 2))


def compare_rows(
    contrasts: Sequence[Contrast], parts: Sequence[Part], fits: Sequence[Rows], run: Run, settings: FitSettings
) -> dict[str, Columns]:
    """The columns of each quantity. `parts` and `fits` are the reference's and the group's."""
    model, genes = parts[0].model, run.values.shape[0]
    found = {contrast.names: _start_columns(contrast.names[0], fits, settings) for contrast in contrasts}
    fitted = ~np.isnan(fits[0].step + fits[1].step)
    steps, values = np.fmax(fits[0].step, fits[1].step), [part.cells.take(run.values) for part in parts]
    decades = np.maximum(fits[0].decades, fits[1].decades)
    for shared, _, _ in search_spaces(model, decades, run.given):
        for step in np.unique(steps[shared & fitted]).astype(int):
            rows = np.flatnonzero(shared & fitted & (steps == step))
            own = [each.take(rows) for each in fits]
            coarse, fine = (
                _histograms(parts, values, rows, at) for at in (step, min(step + 1, len(parts[0].cells.nodes) - 1))
            )
            where = decades[rows[0]], np.array([run.given[symbol.name][rows[0]] for symbol in model.given])
            for contrast in contrasts:
                columns = {name: column[rows] for name, column in found[contrast.names].items()}
                _test(contrast, where, coarse, fine, own, columns)
                if settings.intervals:
                    _interval(contrast, where, coarse, own, columns, settings.level)
                for name, column in columns.items():
                    found[contrast.names][name][rows] = column
    statuses = _statuses(parts, fits)
    for columns in found.values():
        failed = np.isinf(columns["p"])
        columns["status"] = np.where(failed, "not converged: the test", statuses) if failed.any() else statuses
        columns["p"] = np.where(failed, np.full(genes, np.nan), columns["p"])
    return {name: columns for names, columns in found.items() for name in names}


def _histograms(parts: Sequence[Part], values: Sequence[GeneValues], rows: np.ndarray, step: int) -> Histograms:
    pairs = zip(parts, values, strict=True)
    return side_by_side([histograms_at(part.model, own[rows], part.cells, step) for part, own in pairs])


def _start_columns(name: str, fits: Sequence[Rows], settings: FitSettings) -> Columns:
    """The ratio, and for the interval an outer bound: one that has each group at an end of its own."""
    reference, group = (each.columns for each in fits)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        is_known = (reference[name] >= 0) & (group[name] >= 0) & ~np.isnan(fits[0].step + fits[1].step)
        columns = {"ratio": np.where(is_known, group[name] / reference[name], np.nan)}
        for end, other, is_open in (("low", "high", 0.0), ("high", "low", np.inf)) if settings.intervals else ():
            outer = np.maximum(group[f"{name}_{end}"], 0.0) / np.maximum(reference[f"{name}_{other}"], 0.0)
            columns[f"ratio_{end}"] = np.where(is_known, np.where(np.isnan(outer), is_open, outer), np.nan)
    return columns | {"p": np.where(is_known, 1.0, np.nan)}


def _test(
    contrast: Contrast,
    where: tuple[int, np.ndarray],
    coarse: Histograms,
    fine: Histograms,
    fits: Sequence[Rows],
    columns: Columns,
) -> None:
    """Fill in p; inf where the search failed."""
    space, rows = contrast.test.space(*where), ~np.isnan(columns["p"])
    if not rows.any():
        return
    starts = _starts(contrast.test.model, *(each.take(rows) for each in fits))
    coarse, fine = subset(coarse, rows), subset(fine, rows)
    x, tied = tied_maxima(space, coarse, starts, contrast.test.register)
    points = np.stack([starts[:, 0], x], axis=1)
    # The finer rule corrects both log-likelihoods.
    (_, at_tie), (free, refined) = (log_likelihoods(space, rule, points).T for rule in (coarse, fine))
    with np.errstate(invalid="ignore"):
        gain = free - (tied + refined - at_tie)
    columns["p"][rows] = np.where(np.isfinite(gain), special.chdtrc(1, 2 * np.where(gain > _NO_GAIN, gain, 0)), np.inf)


def _starts(both: ParametrisedModel, reference: Rows, group: Rows) -> np.ndarray:
    """The free maximum; each group with the other's shape and its own mean; and each at its plausible limits."""
    is_mean = both.is_kind("mean")[: reference.x.shape[1]]
    pairs = [(reference.x, group.x)]
    pairs.append((reference.x, np.where(is_mean, group.x, reference.x)))
    pairs.append((np.where(is_mean, reference.x, group.x), group.x))
    pairs += [(limit, group.x) for limit in reference.limit_x.transpose(1, 0, 2)]
    pairs += [(reference.x, limit) for limit in group.limit_x.transpose(1, 0, 2)]
    starts = np.stack([np.hstack(pair) for pair in pairs], axis=1)
    starts[np.isnan(starts).any(axis=2)] = np.nan
    return starts


def _interval(
    contrast: Contrast,
    where: tuple[int, np.ndarray],
    histograms: Histograms,
    fits: Sequence[Rows],
    columns: Columns,
    level: float,
) -> None:
    """Draw in the outer bounds. One that is open stays so, for one group alone can take the ratio there.

    But a fit at a Poisson limit may have a mean and no interval of it, and so sets no bound.
    """
    space, (_, register, logged), name = contrast.ratio.space(*where), contrast.ratio, contrast.names[0]
    reference, group = (each.columns for each in fits)
    x = np.hstack([each.x for each in fits])
    # From a Poisson limit a second branch leads to lower means, on which the gene is off in cells that were not seen.
    # It is the likelier one only with fewer cells than about the mean count.
    is_small = np.any([own["cells"] < 4.0 * own[name] for own in (reference, group)], axis=0)
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        x[:, logged] = np.fmax(np.log(x[:, logged]), space.lower[logged])
        starts = _with_a_rate_at_zero(contrast.ratio.model, space, x)
        for sign, end, other in ((-1.0, "low", "high"), (1.0, "high", "low")):
            outer = sign * np.log(columns[f"ratio_{end}"])
            is_unset = np.isnan(group[f"{name}_{end}"]) | np.isnan(reference[f"{name}_{other}"])
            if not (rows := np.isfinite(outer) | (is_unset & np.isfinite(np.log(columns["ratio"])))).any():
                continue
            has_rivals = (is_unset & is_small)[rows]
            found = _farthest(space, subset(histograms, rows), starts[rows], has_rivals, register, sign, level)
            # A profile can be caught on a side branch. What is known to lie in the interval is kept there.
            known = [group[f"{name}_{end}"] / reference[name], group[name] / reference[f"{name}_{other}"]]
            known.append(np.where(columns["p"] > 1 - level, 1.0, np.nan))
            inner = np.fmax.reduce(sign * np.log(known), axis=0)[rows]
            columns[f"ratio_{end}"][rows] = np.exp(sign * np.fmax(np.fmin(found, outer[rows]), inner))


def _with_a_rate_at_zero(both: ParametrisedModel, space: SearchSpace, x: np.ndarray) -> np.ndarray:
    """The maximum; and for each rate, that with the rate at 0 and its group's other rates slow."""
    is_rate, slow = both.is_kind("rate"), np.fmin([each.centre - _SLOW for each in both.coordinates], space.upper)
    groups, starts = np.repeat([0, 1], len(slow) // 2), [x]
    for index in np.flatnonzero(is_rate):
        starts.append(np.where(is_rate & (groups == groups[index]), slow, x))
        starts[-1][:, index] = space.lower[index]
    return np.stack(starts, axis=1)


def _farthest(
    space: SearchSpace,
    histograms: Histograms,
    starts: np.ndarray,
    has_rivals: np.ndarray,
    register: int,
    sign: float,
    level: float,
) -> np.ndarray:
    """Sign x the end of the profile from the first start or, where it has rivals, from any that is as likely."""
    is_maximum = np.zeros(starts.shape[:2], bool)
    if has_rivals.any():
        logliks = log_likelihoods(space, subset(histograms, has_rivals), starts[has_rivals])
        is_maximum[has_rivals] = logliks > logliks[:, :1] - _NEARLY_EQUAL
    is_maximum[:, 0], farthest = True, np.full(len(starts), np.nan)
    ask = np.array([register]), np.array([sign]), special.ndtri((1 + level) / 2)
    for start in np.flatnonzero(is_maximum.any(axis=0)):
        rows = is_maximum[:, start]
        no_limits = np.zeros((np.count_nonzero(rows), 0, starts.shape[2]))
        ends = interval_ends(space, subset(histograms, rows), starts[rows, start], no_limits, *ask)[0]
        farthest[rows] = np.fmax(farthest[rows], sign * ends[:, 0])
    return farthest


def _statuses(parts: Sequence[Part], fits: Sequence[Rows]) -> np.ndarray:
    """That of both fits, where they agree; and else each part of either, with the group that it is about."""
    known: dict[tuple[str, ...], str] = {}

    def joined(*texts: str) -> str:
        if texts[0] == texts[1]:
            return texts[0]
        named = sorted(zip(parts, texts, strict=True), key=lambda pair: not pair[1].startswith(_NO_FIT))
        return "; ".join(f"{x} ({part.group})" for part, text in named if text != "converged" for x in text.split("; "))

    pairs = zip(*(each.columns["status"] for each in fits), strict=True)
    return np.array([known.get(pair) or known.setdefault(pair, joined(*pair)) for pair in pairs], object)
