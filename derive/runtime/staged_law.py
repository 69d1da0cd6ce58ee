"""The law after stages that are more than thinning and zero inflation: known counts, reads, efficiencies."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from .arguments import Domain, Grid
from .codes import BAD_INFLATION, CDF, LOGPMF, OUTSIDE_DOMAIN, PMF, SF, TOO_LONG
from .mixing import FACTOR, estimate_terms, mix, stage_values
from .moments import Moments
from .simd.arithmetic import DUAL
from .simd.calls import Routine
from .stages import AppliedStage, StageKind, measure
from .tabled_law import TabledLaw

_DEPTH = 48.0  # terms further below the largest than this, in logarithms, are left out
_NEXT_TO_ZERO = 1e-30


class _Step(NamedTuple):
    """A stage for one row of rates. Each value is followed by its derivatives by the parameters."""

    stage: AppliedStage
    first_argument: np.ndarray
    factors: np.ndarray
    values: np.ndarray  # the factors' means and burst sizes, as `mix` takes them


def _steps(kinds: Sequence[StageKind], routine: Routine, rates: np.ndarray) -> Iterator[_Step]:
    ends = np.cumsum([kind.arity + 2 * len(kind.factors) for kind in kinds])
    values = np.empty((ends[-1], len(rates)))
    stage_values(routine.address(DUAL), rates, values)
    for kind, own in zip(kinds, np.split(values, ends[:-1]), strict=True):
        stage = AppliedStage(kind.name, kind, own[: kind.arity, 0].tolist())
        yield _Step(stage, own[0], np.array(list(kind.factors), FACTOR), own[kind.arity :].reshape(-1, 2, len(rates)))


class _Measured:
    """The tables for one row of rates: for each count a logarithm, and so many `derivatives` of it.

    `done` is a number of stages that have been applied.
    """

    def __init__(self, law: "StagedLaw", rates: np.ndarray, derivatives: int) -> None:
        law.domain.check(rates)
        self.law, self.rates, self.derivatives = law, rates, derivatives
        self.steps = list(_steps(law.kinds, law.routine, rates))
        if rates[-1] == 1.0:  # the capture
            self.steps.pop()
        if not all(step.stage.is_valid for step in self.steps):
            raise law.refusal(OUTSIDE_DOMAIN, rates)
        self.uncaptured = np.append(rates[:-1], 1.0)
        self._extents: dict[int, int] = {}
        self._tables: dict[int, np.ndarray] = {}

    def extent(self, done: int) -> int:
        """A length that holds the whole law."""
        if done not in self._extents:
            self._extents[done] = int(self._bulk(done)) + 8
        return self._extents[done]

    def _bulk(self, done: int) -> float:
        if done == 0:
            return self.law.before.outlines(self.uncaptured[None])[0, 0] if self.law.before else 0
        step = self.steps[done - 1]
        if step.stage.kind.sets_count:
            return step.first_argument[0]
        if step.stage.kind.inflates:
            return self.extent(done - 1)
        factor, (mean, burst) = step.factors[0], step.values[0, :, 0]
        if burst == 0.0:  # the first factor's count is no more spread than a Poisson count
            entering = self.extent(done - 1)
            mean *= entering if factor["proportional"] else 1
            return mean + 9.0 * math.sqrt(mean) + 40.0 - factor["before"] * entering
        if (step.factors["after"] < 0).any():  # the count cannot grow
            return self.extent(done - 1)
        length = 64
        while (p := np.exp(self.table(length, done)[:, 0])).sum() < 1 - 1e-9 or p[-length // 8 :].sum() > 1e-17:
            length *= 2
        return length

    def table(self, length: int, done: int) -> np.ndarray:
        if length > self.law.most_levels:
            raise self.law.refusal(TOO_LONG, self.rates)
        if len(self._tables.get(done, ())) < length:
            self._tables[done] = self._at(np.arange(length), done) if done else self._unmeasured(length)
        return self._tables[done][:length]

    def _unmeasured(self, length: int) -> np.ndarray:
        assert self.law.before
        columns = [self.law.before.table(LOGPMF, self.uncaptured, length)]
        if self.derivatives:
            counts, starts = np.arange(length, dtype=float), np.array([0, length])
            columns.append(self.law.before.gradients(counts, starts, self.uncaptured[None]))
        return np.column_stack(columns)

    def _at(self, counts: np.ndarray, done: int) -> np.ndarray:
        """The rows for counts that ascend from 0."""
        step = self.steps[done - 1]
        value, by_rates = step.first_argument[0], step.first_argument[1 : 1 + self.derivatives]
        if step.stage.kind.sets_count:  # it takes whole values only, so there is no derivative by it
            return np.where((counts == value)[:, None], np.append(0.0, np.where(by_rates, np.nan, 0.0)), -np.inf)
        if step.stage.kind.inflates:
            return self._inflated(self._at(counts, done - 1), value, by_rates)
        return self._mixed(counts, done, step.factors, step.values)

    def _mixed(self, counts: np.ndarray, done: int, factors: np.ndarray, values: np.ndarray) -> np.ndarray:
        depth = _DEPTH
        if self.derivatives:
            # A term in a tiny rate or mean has a large derivative. One in a mean of 0 needs a logarithm to carry it.
            values[(values[:, 0, 0] == 0.0) & values[:, 0, 1:].any(axis=1), 0, 0] = _NEXT_TO_ZERO
            sizes = np.concatenate([self.rates, *(step.values[:, 0, 0] for step in self.steps)])
            depth -= math.log(min(1e4 * sizes[sizes > 0.0].min(initial=1.0), 1.0))
        reach = self.extent(done - 1)
        if (factors["after"] * factors["before"]).any():  # K is in n - k, so the n near k may matter
            reach = max(reach, counts[-1] + 9)
        while True:
            before, after = self.table(reach, done - 1), np.zeros((len(counts), 1 + self.derivatives))
            estimate = estimate_terms(factors, values, before[:, 0], counts[-1])
            last = mix(factors, values, estimate, depth, before, counts, after)
            if last < 0:
                raise self.law.refusal(TOO_LONG, self.rates)
            if last < reach - 4:
                after[:, 1:][:, self._lacks_derivative(before)] = np.nan
                return after
            reach *= 2

    def _lacks_derivative(self, table: np.ndarray) -> np.ndarray:
        """For each parameter, whether it moves a probability that is 0, as a rate of 0 may. No logarithm shows by how
        much, but the derivatives of the other probabilities then fail to add up to 0."""
        possible = table[:, 0] > -np.inf
        if possible.all() or not self.derivatives:
            return np.zeros(self.derivatives, bool)
        changes, rates = np.exp(table[possible, :1]) * table[possible, 1:], np.abs(self.rates[:-1])
        rounding = 1e-9 * np.abs(changes).sum(axis=0) + np.where(rates > 0.0, 1e-12 / rates, 0.0)
        return np.abs(changes.sum(axis=0)) > rounding

    def _inflated(self, table: np.ndarray, w: float, w_by_rates: np.ndarray) -> np.ndarray:
        zero, log_kept = np.exp(table[0, 0]), np.log1p(-w) + table[0, 0]
        if w + (1.0 - w) * zero < 1e-13 * min(w, 0.0):
            raise self.law.refusal(BAD_INFLATION, self.rates)
        logp = np.logaddexp(np.log(w), log_kept) if w >= 0.0 else np.log(max(w + (1.0 - w) * zero, 0.0))
        through_w = np.where(w_by_rates == 0.0, 0.0, w_by_rates * (1.0 - zero) * np.exp(-logp))
        through_table = np.exp(log_kept - logp) * table[0, 1:] if log_kept > -np.inf else 0.0
        table = table + [np.log1p(-w), *(-w_by_rates / (1.0 - w))]
        table[0] = [logp, *(through_w + through_table)]
        return table

    def _tail(self, method: int, need: int) -> np.ndarray:
        """CDF or SF from 0 to at least `need`."""
        cdf = np.minimum(np.cumsum(np.exp(self.table(need + 1, len(self.steps))[:, 0])), 1.0)
        if method == CDF or cdf[-1] < 0.999:
            return cdf if method == CDF else 1.0 - cdf
        length = 2 * need + 64
        while True:
            pmf = np.exp(self.table(length, len(self.steps))[:, 0])
            rest = pmf[need + 1 :].sum()
            if cdf[-1] + rest > 1 - 1e-12 and pmf[-length // 8 :].sum() <= 1e-16 * rest:
                return np.minimum(np.cumsum(pmf[:0:-1])[::-1], 1.0)
            length *= 2

    def values(self, method: int, points: np.ndarray) -> np.ndarray:
        """A row for each point."""
        points = np.floor(points) if method in (CDF, SF) else points
        is_count = (points >= 0) & (points < np.inf) & (points == np.floor(points))
        if points[is_count].max(initial=0) > self.law.most_levels:
            raise self.law.refusal(TOO_LONG, self.rates)
        counts, out = points[is_count].astype(np.int64), np.full((len(points), 1 + self.derivatives), np.nan)
        out[:, 0] = {LOGPMF: -np.inf, PMF: 0.0, CDF: points > 0, SF: points < 0}[method]
        if method in (CDF, SF):
            out[is_count, 0] = self._tail(method, counts.max(initial=0))[counts]
        else:
            distinct = np.union1d(0, counts)
            logs = self._at(distinct, len(self.steps))[np.searchsorted(distinct, counts)]
            if any((step.values[:, 0, 0] == _NEXT_TO_ZERO).any() for step in self.steps):
                logs[(np.abs(logs[:, 1:]) > 1e-10 / _NEXT_TO_ZERO).any(axis=1), 1:] = np.nan  # impossible at 0 itself
            out[is_count] = np.exp(logs) if method == PMF else logs
        out[np.isnan(points)] = np.nan
        return out


class StagedLaw(TabledLaw):
    """The last of the `kinds` is the capture's. `values` is a routine that gives, for each stage, its arguments and
    then the mean and the burst size of each factor."""

    rescales = False
    most_levels = 2**22

    def __init__(
        self,
        domain: Domain,
        before: TabledLaw | None,
        kinds: Sequence[StageKind],
        values: Callable[..., None],
        formulas: Moments | None,
    ) -> None:
        self.domain, self.before, self.kinds, self.formulas = domain, before, kinds, formulas or Moments()
        self.routine, self.may_underflow = Routine(values), before is not None and before.may_underflow

    def underflows(self, rates: np.ndarray, count: float) -> bool:
        if self.before is None or rates[-1] == 0.0 or not self.before.underflows(np.append(rates[:-1], 1.0), count):
            return False
        return self.runs(LOGPMF, np.array([count]), np.array([0, 1]), rates[None])[0] == -np.inf

    def _each_run(
        self, method: int, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray, derivatives: int
    ) -> np.ndarray:
        out = np.full((starts[-1], 1 + derivatives), np.nan)
        with np.errstate(all="ignore"):
            for rates, run in zip(rows, map(slice, starts, starts[1:]), strict=True):
                if not np.isnan(rates).any():
                    out[run] = _Measured(self, rates, derivatives).values(
                        method, counts[run] if len(counts) == len(out) else counts
                    )
        return out

    def runs(self, method: int, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._each_run(method, counts, starts, rows, 0)[:, 0]

    def gradients(self, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._each_run(LOGPMF, counts, starts, rows, len(self.domain.names))[:, 1:]

    def outlines(self, rows: np.ndarray) -> np.ndarray:
        out = np.zeros((2, len(rows)))
        with np.errstate(all="ignore"):
            for i in np.flatnonzero(~np.isnan(rows).any(axis=1)):
                measured = _Measured(self, rows[i], 0)
                length = measured.extent(len(measured.steps))
                out[:, i] = length, measured.values(LOGPMF, np.array([length + 0.0]))[0, 0] == -np.inf
        return out

    def draws(self, grid: Grid, generator: np.random.Generator) -> np.ndarray:
        """Each stage is drawn in turn, unless a zero inflation is negative."""
        reuse, runs = grid.outer * grid.inner, []
        for rates in grid.rows():
            measured = _Measured(self, rates, 0)
            stages = [step.stage for step in measured.steps]
            if any(min(stage.arguments) < 0.0 for stage in stages):
                return super().draws(grid, generator)
            true = (
                self.before.rvs(reuse, generator, list(measured.uncaptured))
                if self.before
                else np.zeros(reuse, np.int64)
            )
            runs.append(measure(true, stages, generator))
        return np.asarray(grid.from_runs(np.concatenate(runs)))
