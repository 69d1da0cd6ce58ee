"""The law after stages that are more than thinning and zero inflation: known counts, reads, efficiencies."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .batches import Batch, Domain
from .codes import BAD_INFLATION, CDF, LOGPMF, OUTSIDE_DOMAIN, PMF, SF, TOO_LONG
from .mixing import (
    BETA_BINOMIAL,
    BINOMIAL,
    GAMMA_POISSON,
    KNOWN,
    POISSON,
    STAGE_KINDS,
    ZERO_INFLATED,
    mix,
    stage_values,
)
from .moments import Moments
from .sampling import measure
from .simd.arithmetic import DUAL
from .simd.calls import Routine
from .tabled_law import TabledLaw


def _is_allowed(stage: int, first: float, second: float) -> bool:
    if stage in (BINOMIAL, ZERO_INFLATED):
        return -math.inf < first <= 1.0 and (first >= 0.0 or stage == ZERO_INFLATED)
    if stage == BETA_BINOMIAL:
        return 0.0 < first < math.inf and 0.0 < second < math.inf
    return 0.0 <= first < math.inf and 0.0 <= second < math.inf and (stage != KNOWN or first.is_integer())


def _outline(stage: int, arguments: np.ndarray, logs: np.ndarray) -> np.ndarray:
    """The rough form of the terms, as `mix` takes it."""
    first, second = arguments
    n, outline = np.arange(len(logs), dtype=float), np.zeros((4, len(logs)))
    if stage == POISSON:
        outline[0], outline[1] = logs - first * n, np.log(n)
    elif stage == GAMMA_POISSON:
        outline[0], outline[1] = logs - first * np.log1p(second * n), np.log(n) - np.log1p(second * n)
    else:
        lost, whole = (1.0 - first, 1.0) if stage == BINOMIAL else (second + n[:-1], first + second + n[:-1])
        outline[0, 1:], outline[2, 1:] = np.cumsum(np.log(n[1:] / whole)), np.cumsum(np.log(lost / n[1:]))
        outline[0], outline[3] = outline[0] + logs, -np.inf
    return outline


class _Measured:
    """The tables for one row of rates: a logarithm for each count, and `slopes` derivatives."""

    def __init__(self, law: "StagedLaw", rates: np.ndarray, slopes: int) -> None:
        law.domain.check(rates)
        self.law, self.rates, self.slopes = law, rates, slopes
        self.stages = [*law.stages, BINOMIAL][: len(law.stages) + (rates[-1] != 1.0)]
        self.arguments = np.empty((len(law.stages) + 1, 2, len(rates)))
        stage_values(law.routine.address(DUAL), rates, self.arguments.reshape(-1, len(rates)))
        if not all(_is_allowed(stage, *self.arguments[i, :, 0]) for i, stage in enumerate(self.stages)):
            raise law.refusal(OUTSIDE_DOMAIN, rates)
        self.uncaptured = np.append(rates[:-1], 1.0)
        self._extents: dict[int, int] = {}
        self._tables: dict[int, np.ndarray] = {}

    def extent(self, done: int) -> int:
        """A length that holds the whole law after so many stages."""
        if done not in self._extents:
            self._extents[done] = int(self._bulk(done)) + 8
        return self._extents[done]

    def _bulk(self, done: int) -> float:
        if done == 0:
            return self.law.before.outlines(self.uncaptured[None])[0, 0] if self.law.before else 0
        stage, first = self.stages[done - 1], self.arguments[done - 1, 0, 0]
        if stage in (BINOMIAL, POISSON):
            return (mean := first * self.extent(done - 1)) + 9.0 * math.sqrt(mean) + 40.0
        if stage != GAMMA_POISSON:
            return first if stage == KNOWN else self.extent(done - 1)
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
        if self.slopes:
            counts, starts = np.arange(length, dtype=float), np.array([0, length])
            columns.append(self.law.before.gradients(counts, starts, self.uncaptured[None]))
        return np.column_stack(columns)

    def _at(self, counts: np.ndarray, done: int) -> np.ndarray:
        """The counts ascend from 0."""
        stage, arguments = self.stages[done - 1], self.arguments[done - 1]
        first, slopes = arguments[0, 0], arguments[0, 1 : 1 + self.slopes]
        if stage == KNOWN:  # it takes whole values only, so there is no derivative by it
            return np.where((counts == first)[:, None], np.append(0.0, np.where(slopes, np.nan, 0.0)), -np.inf)
        if stage == ZERO_INFLATED:
            return self._inflated(self._at(counts, done - 1), first, slopes)
        reach = max(self.extent(done - 1), counts[-1] + 9 if stage in (BINOMIAL, BETA_BINOMIAL) else 0)
        while True:
            before, after = self.table(reach, done - 1), np.zeros((len(counts), 1 + self.slopes))
            last = mix(stage, arguments, _outline(stage, arguments[:, 0], before[:, 0]), before, counts, after)
            if last < 0:
                raise self.law.refusal(TOO_LONG, self.rates)
            if last < reach - 4:
                return after
            reach *= 2

    def _inflated(self, table: np.ndarray, w: float, slopes: np.ndarray) -> np.ndarray:
        zero, kept = np.exp(table[0, 0]), np.log1p(-w) + table[0, 0]
        if w + (1.0 - w) * zero < 1e-13 * min(w, 0.0):
            raise self.law.refusal(BAD_INFLATION, self.rates)
        logp = np.logaddexp(np.log(w), kept) if w >= 0.0 else np.log(max(w + (1.0 - w) * zero, 0.0))
        by_w = np.where(slopes == 0.0, 0.0, slopes * (1.0 - zero) * np.exp(-logp))
        first = [logp, *(by_w + (np.exp(kept - logp) * table[0, 1:] if kept > -np.inf else 0.0))]
        table = table + [np.log1p(-w), *(-slopes / (1.0 - w))]
        table[0] = first
        return table

    def _tail(self, kind: int, need: int) -> np.ndarray:
        """CDF or SF from 0 to at least `need`."""
        below = np.minimum(np.cumsum(np.exp(self.table(need + 1, len(self.stages))[:, 0])), 1.0)
        if kind == CDF or below[-1] < 0.999:
            return below if kind == CDF else 1.0 - below
        length = 2 * need + 64
        while True:
            chances = np.exp(self.table(length, len(self.stages))[:, 0])
            rest = chances[need + 1 :].sum()
            if below[-1] + rest > 1 - 1e-12 and chances[-length // 8 :].sum() <= 1e-16 * rest:
                return np.minimum(np.cumsum(chances[:0:-1])[::-1], 1.0)
            length *= 2

    def values(self, kind: int, points: np.ndarray) -> np.ndarray:
        """A row for each point."""
        points = np.floor(points) if kind in (CDF, SF) else points
        whole = (points >= 0) & (points < np.inf) & (points == np.floor(points))
        if points[whole].max(initial=0) > self.law.most_levels:
            raise self.law.refusal(TOO_LONG, self.rates)
        counts, out = points[whole].astype(np.int64), np.full((len(points), 1 + self.slopes), np.nan)
        out[:, 0] = {LOGPMF: -np.inf, PMF: 0.0, CDF: points > 0, SF: points < 0}[kind]
        if kind in (CDF, SF):
            out[whole, 0] = self._tail(kind, counts.max(initial=0))[counts]
        else:
            distinct = np.union1d(0, counts)
            logs = self._at(distinct, len(self.stages))[np.searchsorted(distinct, counts)]
            out[whole] = np.exp(logs) if kind == PMF else logs
        out[np.isnan(points)] = np.nan
        return out


class StagedLaw(TabledLaw):
    """`arguments` is a routine that gives two values for each of the `stages`, and then the capture and 0."""

    rescales = False
    most_levels = 2**22

    def __init__(
        self,
        domain: Domain,
        before: TabledLaw | None,
        stages: Sequence[int],
        arguments: Callable[..., None],
        formulas: Moments | None,
    ) -> None:
        self.domain, self.before, self.stages, self.formulas = domain, before, stages, formulas or Moments()
        self.routine = Routine(arguments)

    def _each_run(self, kind: int, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray, slopes: int) -> Any:
        out = np.full((starts[-1], 1 + slopes), np.nan)
        with np.errstate(all="ignore"):
            for rates, run in zip(rows, map(slice, starts, starts[1:]), strict=True):
                if not np.isnan(rates).any():
                    out[run] = _Measured(self, rates, slopes).values(
                        kind, counts[run] if len(counts) == len(out) else counts
                    )
        return out

    def runs(self, kind: int, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._each_run(kind, counts, starts, rows, 0)[:, 0]

    def gradients(self, counts: np.ndarray, starts: np.ndarray, rows: np.ndarray) -> np.ndarray:
        return self._each_run(LOGPMF, counts, starts, rows, len(self.domain.names))[:, 1:]

    def outlines(self, rows: np.ndarray) -> np.ndarray:
        out = np.zeros((2, len(rows)))
        with np.errstate(all="ignore"):
            for i in np.flatnonzero(~np.isnan(rows).any(axis=1)):
                measured = _Measured(self, rows[i], 0)
                length = measured.extent(len(measured.stages))
                out[:, i] = length, measured.values(LOGPMF, np.array([length + 0.0]))[0, 0] == -np.inf
        return out

    def draws(self, batch: Batch, generator: np.random.Generator) -> np.ndarray:
        """Each stage is drawn in turn, unless a zero inflation is negative."""
        reuse, runs = batch.outer * batch.inner, []
        for rates in batch.rows():
            measured = _Measured(self, rates, 0)
            if (measured.arguments[:, :, 0] < 0.0).any():
                return super().draws(batch, generator)
            true = (
                self.before.rvs(reuse, generator, list(measured.uncaptured))
                if self.before
                else np.zeros(reuse, np.int64)
            )
            kinds = [STAGE_KINDS[stage] for stage in measured.stages]
            stages = [(kind, kind, *pair) for kind, pair in zip(kinds, measured.arguments[:, :, 0], strict=False)]
            runs.append(measure(true, stages, generator))
        return np.asarray(batch.from_runs(np.concatenate(runs)))
