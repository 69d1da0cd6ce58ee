"""The functions of a module at the times and from the start that a call gives. Everything broadcasts."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from ..arguments import real_array
from ..codes import CDF, LOGPMF, PMF, PPF
from ..law import open_uniform, with_slack
from ..sampling import binomial_draws
from .beyond import Tail
from .sums import FAR, cumulated, distribution, reaches, survival, whole_marginal, whole_table
from .tables import Observer, Setting
from .underflow import small_logarithms

_LEAST_ACCURATE = 1e-290  # of a table's probabilities
_TIMES_AT_ONCE = 128
_CELLS_AT_ONCE = 2**21
Places = slice | np.ndarray


def _distinct(columns: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows, and for each place the number of its row."""
    shape = np.broadcast_shapes(*(column.shape for column in columns))
    if math.prod(shape) == 1:
        return np.array([[column.item() for column in columns]]), np.zeros(shape, np.int64)
    rows, numbers = np.unique(
        np.stack(np.broadcast_arrays(*columns), -1).reshape(-1, len(columns)), False, True, axis=0
    )
    return rows, numbers.reshape(shape)


def _ends(law: np.ndarray, last: int) -> bool:
    """A law that ends stops short of the smallest floats; one that goes on fades into them."""
    *_, before, final = np.append(1.0, law[law > 0.0])
    return bool(last < len(law) * 7 // 8 and final * min(final / before, 1.0) > 1e-280)


class Regime:
    """Each method takes `values`: the parameters in order, then the capture. With several channels, `x` is a tuple."""

    def __init__(self, observer: Observer, time: np.ndarray, given: dict[int, np.ndarray], is_before: bool) -> None:
        self.observer, self.time, self.given, self.is_before = observer, time, given, is_before
        self.domain, self.is_joint = observer.starts.domain, len(observer.channels) > 1

    def columns(self, values: Sequence[Any]) -> list[np.ndarray]:
        """The parameters, and a capture for each channel, all checked."""
        channels, capture = self.observer.channels, values[-1]
        if isinstance(capture, Mapping) and (unknown := [name for name in capture if name not in channels]):
            raise ValueError(f"capture: '{unknown[0]}' is no channel; there are {', '.join(channels)}")
        captures = [capture.get(name, 1.0) if isinstance(capture, Mapping) else capture for name in channels]
        domain = self.domain._replace(
            names=self.domain.names + ("capture",) * (len(channels) - 1), rescales=bool(self.observer.rescaled)
        )
        arrays = domain.arrays([*values[:-1], *captures])
        domain.check(arrays)
        return arrays

    def shape(self, columns: Sequence[np.ndarray], *others: tuple[int, ...]) -> tuple[int, ...]:
        return np.broadcast_shapes(*{x.shape for x in (*columns, self.time, *self.given.values())}, *others)

    def settings(
        self, columns: Sequence[np.ndarray], shape: tuple[int, ...], cells: float = 1.0, derivatives: bool = False
    ) -> Iterator[tuple[Setting, Places, np.ndarray]]:
        """Each with its places in the flat result, and for each place the number of its time. None holds NaN."""
        if 0 in shape:
            return
        rows, sets = _distinct([*columns, *self.given.values()])
        times, when = np.unique(self.time, return_inverse=True) if self.time.ndim else (self.time[None], np.int64(0))
        when, finite = np.full(shape, when.reshape(self.time.shape)).ravel(), int((times < np.inf).sum())
        groups: list[tuple[int, Places]] = [(0, slice(None))]
        chunk = int(max(min(_TIMES_AT_ONCE, _CELLS_AT_ONCE / cells), 1))
        if is_split := len(rows) > 1 or len(times) > max(min(chunk, finite), 1):
            keys = np.broadcast_to(sets, shape).ravel() * len(times) + np.where(
                when < finite, when - when % chunk, when
            )
            order = np.argsort(keys, kind="stable")
            runs = np.split(order, np.flatnonzero(np.diff(keys[order])) + 1)
            groups = [(keys[run[0]] // len(times), run) for run in runs]
        count = len(self.domain.names)
        for number, places in groups:
            row, own = rows[number], when[places]
            used, own = np.unique(own, return_inverse=True) if is_split else (slice(None), own)
            if not np.isnan(row.sum() + times[used][0]):
                jets = np.eye(len(columns), 1 + count * derivatives, 1)
                jets[:, 0], given = row[: len(columns)], dict(zip(self.given, row[len(columns) :], strict=True))
                yield Setting(jets[:count], jets[count:], times[used], given, self.is_before), places, own

    def _points(self, x: Any, values: Sequence[Any]) -> tuple[list[np.ndarray], tuple[int, ...], np.ndarray]:
        """The columns, the shape of the result, and a flat row of counts for each channel."""
        columns, arrays = (
            self.columns(values),
            [real_array("the count", each) for each in (x if self.is_joint else [x])],
        )
        shape = self.shape(columns, *(array.shape for array in arrays))
        counts = np.empty((len(arrays), *shape))
        for channel, array in enumerate(arrays):
            counts[channel] = array
        return columns, shape, counts.reshape(len(arrays), -1)

    def _looked_up(self, x: Any, values: Sequence[Any], derivatives: bool) -> np.ndarray | None:
        """Straight from one table, if the counts are integers within reach and all else but the time is the same."""
        counts, columns = [np.asarray(each) for each in (x if self.is_joint else [x])], self.columns(values)
        if not all(each.dtype.kind == "i" and each.size and each.min() >= 0 for each in counts):
            return None
        tops = tuple(int(each.max()) for each in counts)
        cells = math.prod(top + 1 for top in tops) * (1 + len(self.domain.names) * derivatives)
        if max(tops) > FAR or any(each.ndim for each in (*columns, *self.given.values())):
            return None
        settings = list(self.settings(columns, self.time.shape, cells, derivatives))
        if len(settings) != 1 or not isinstance(settings[0][1], slice):
            return None
        setting, _, when = settings[0]
        table = self.observer.table(setting, tops)
        places = when.reshape(self.time.shape)
        for top, each in zip(tops, counts, strict=True):
            places = places * (top + 1) + each
        return table.reshape(-1, table.shape[-1]).take(places, axis=0)

    def _jets(self, x: Any, values: Sequence[Any], derivatives: bool) -> np.ndarray:
        if (found := self._looked_up(x, values, derivatives)) is not None:
            return found
        columns, shape, counts = self._points(x, values)
        out = np.full((counts.shape[1], 1 + len(self.domain.names) * derivatives), np.nan)
        whole = np.clip(counts, 0.0, 2.0**62).astype(np.int64)
        valid = (whole == counts).all(axis=0)
        whole *= valid
        cells = np.prod(np.minimum(whole.max(axis=1, initial=0), 2**20) + 1.0) * out.shape[1]
        for setting, places, when in self.settings(columns, shape, cells, derivatives):
            index, inside = whole[:, places], valid[places]
            needs = index.max(axis=1).tolist()
            tops = reaches(self.observer, setting, needs)
            if list(tops) != needs:
                inside, index = inside & (tops >= index.T).all(axis=1), np.minimum(index.T, tops).T
            table = self.observer.table(setting, tops)
            flat = np.ravel_multi_index((when, *index), table.shape[:-1])
            out[places] = table.reshape(-1, out.shape[1]).take(flat, axis=0) * inside[:, None]
        if not valid.all():
            out[np.isnan(counts).any(axis=0)] = np.nan
        return out.reshape(*shape, out.shape[1])

    def _logarithms(self, x: Any, values: Sequence[Any], probabilities: np.ndarray) -> np.ndarray:
        flat = probabilities.ravel()
        logs, is_small = np.log(flat), flat < _LEAST_ACCURATE
        if is_small.any():
            columns, shape, counts = self._points(x, values)
            is_small &= ((counts >= 0.0) & (counts < np.inf) & (counts == np.floor(counts))).all(axis=0)
            numbers = np.arange(len(flat))
            for setting, places, when in self.settings(columns, shape):
                for at in np.unique(when[is_small[places]]):
                    own, one = numbers[places][is_small[places] & (when == at)], setting.times[at : at + 1]
                    logs[own] = small_logarithms(self.observer, setting._replace(times=one), counts[:, own], flat[own])
        return logs.reshape(probabilities.shape)

    def evaluate(self, method: int, x: Any, values: Sequence[Any]) -> Any:
        with np.errstate(all="ignore"):
            if method == PPF:
                return self.each_channel(lambda channel: self._quantiles(channel, x, values))
            if method in (PMF, LOGPMF):
                probabilities = self._jets(x, values, False)[..., 0]
                return (self._logarithms(x, values, probabilities) if method == LOGPMF else probabilities)[()]
            columns, shape, counts = self._points(x, values)
            out, valid = np.full(counts.shape[1], np.nan), counts.min(axis=0) >= 0.0
            function, whole = distribution if method == CDF else survival, np.where(valid, np.floor(counts), 0.0)
            for setting, places, when in self.settings(columns, shape, 2 ** (6 + 4 * len(counts))):
                out[places] = np.where(
                    valid[places], function(self.observer, setting, when, whole[:, places]), method != CDF
                )
            return np.where(np.isnan(counts).any(axis=0), np.nan, out).reshape(shape)[()]

    def score(self, x: Any, values: Sequence[Any]) -> dict[str, Any]:
        with np.errstate(all="ignore"):
            jets = self._jets(x, values, True)
            scores = np.where(jets[..., :1] > 1e-300, jets[..., 1:] / jets[..., :1], np.nan)
        for name in () if self.given else self.observer.starts.whole:
            scores[..., self.domain.names.index(name)] = np.nan
        return {name: scores[..., j][()] for j, name in enumerate(self.domain.names)}

    def each_channel(self, function: Callable[[int], Any]) -> Any:
        return tuple(map(function, range(len(self.observer.channels)))) if self.is_joint else function(0)

    def _quantiles(self, channel: int, x: Any, values: Sequence[Any]) -> Any:
        columns, asked = self.columns(values), real_array("the probability", x)
        shape = self.shape(columns, asked.shape)
        asked, out = np.broadcast_to(asked, shape).ravel(), np.full(math.prod(shape), np.nan)
        for setting, places, when in self.settings(columns, shape):
            table, own = whole_marginal(self.observer, setting, channel), asked[places]
            if (own == 1.0).any() and table.shape[1] < FAR:  # the law may end far past its bulk
                with suppress(ValueError):
                    table = whole_marginal(self.observer, setting, channel, 0, _LEAST_ACCURATE, FAR)
            cdf, found = with_slack(cumulated(table)), np.empty(len(own))
            for at, row in enumerate(table):
                last = np.flatnonzero(row)[-1]
                found[when == at] = np.minimum(np.searchsorted(cdf[at], own[when == at]), last)
                if (at_end := (when == at) & (own == 1.0)).any():
                    one, rest = (
                        setting._replace(times=setting.times[at : at + 1]),
                        Tail(channel, len(row) - 1, np.zeros(1)),
                    )
                    found[at_end] = last if _ends(row, last) and not self.observer.has_heavy(one, rest) else np.inf
            out[places] = np.where((own > 0.0) & (own <= 1.0), found, np.where(own == 0.0, -1.0, np.nan))
        return out.reshape(shape)[()]

    def rvs(self, size: Any, rng: Any, values: Sequence[Any]) -> Any:
        """A capture comes last, so it is drawn for itself, and cells that differ only in it share a table."""
        columns, generator, count = self.columns(values), np.random.default_rng(rng), len(self.domain.names)
        wanted = () if size is None else tuple(map(operator.index, size if np.iterable(size) else (size,)))
        shape = self.shape(columns, wanted)
        if size is not None and shape != wanted:
            raise ValueError(f"the parameters do not fit into the size {wanted}")
        thinnings = [np.broadcast_to(np.fmin(capture, 1.0), shape).ravel() for capture in columns[count:]]
        columns[count:] = [np.maximum(capture, 1.0) for capture in columns[count:]]
        uniform, channels = open_uniform(generator, math.prod(shape)), len(thinnings)
        draws, known = np.zeros((channels, len(uniform)), np.int64), np.zeros(len(uniform), bool)
        with np.errstate(all="ignore"):
            for setting, places, when in self.settings(columns, shape, 2 ** (6 + 5 * channels)):
                table = whole_table(self.observer, setting, dict.fromkeys(range(channels), 0), 1e-12)
                cells, own = np.empty(len(when), np.int64), uniform[places]
                for at, cdf in enumerate(np.cumsum(table.reshape(len(table), -1), axis=1)):
                    cells[when == at] = np.searchsorted(cdf, own[when == at] * cdf[-1])
                draws[:, places], known[places] = np.unravel_index(cells, table.shape[1:]), True
        for row, thinning in zip(draws, thinnings, strict=True):
            row[:] = binomial_draws(row, thinning, generator) if (thinning < 1.0).any() else row
        result = draws if known.all() else np.where(known, draws, np.nan)  # integers cannot hold NaN
        return self.each_channel(lambda channel: result[channel].reshape(shape)[()])

    def summary(self, values: Sequence[Any], function: Callable[[Setting], np.ndarray], cells: float = 1.0) -> Any:
        """From a function that gives one number for each time of a setting."""
        columns = self.columns(values)
        shape = self.shape(columns)
        out = np.full(math.prod(shape), np.nan)
        with np.errstate(all="ignore"):
            for setting, places, when in self.settings(columns, shape, cells):
                out[places] = function(setting)[when]
        return out.reshape(shape)[()]
