"""What needs the whole of a law: tails, quantiles and moments. Tables grow until nothing lies at or past their ends."""

from collections.abc import Callable, Sequence

import numpy as np

from .beyond import Tail
from .tables import Observer, Setting, Tops, outer_part, with_top

FAR = 1500  # before a table goes further, it is seen whether the law does
_NOTHING = 1e-305
_BULK = 1e-12  # a tail of this share or more is asked for draws and first guesses, which need no light mode


def marginal(observer: Observer, setting: Setting, channel: int, top: int) -> np.ndarray:
    """By time and count."""
    table = observer.table(
        setting.without_derivatives(), with_top((0,) * len(observer.channels), channel, top), [channel]
    )
    return table.reshape(len(table), -1)


def whole_marginal(
    observer: Observer, setting: Setting, channel: int, order: int = 0, tail: float = 1e-16, most: float = np.inf
) -> np.ndarray:
    """Up to where the terms of the moment of that order have fallen to the share `tail`, or to the count `most`."""
    top, setting = 24, setting._replace(floor=max(1e-3 * tail, _NOTHING))
    while True:
        table = marginal(observer, setting, channel, int(min(top, most)))
        terms = table * (np.arange(table.shape[1]) / top) ** order
        if top >= most:
            return table
        is_whole, allowed = table.sum(axis=1).min() > 1.0 - 1e-9, tail * terms.sum(axis=1)
        if is_whole and (outer_part(terms, 1).sum(axis=1) <= allowed).all():
            if tail >= _BULK or not observer.has_heavy(setting, Tail(channel, top, 10.0 * allowed, order, most)):
                return table
            is_whole = False
        top += top // 2 if is_whole else top


def reaches(observer: Observer, setting: Setting, needs: Sequence[float], tail: float = _NOTHING) -> Tops:
    """The counts that are needed, or lower ones where a law has fallen to `tail` before them."""
    return tuple(
        int(need) if need <= FAR else whole_marginal(observer, setting, channel, 0, tail, need).shape[1] - 1
        for channel, need in enumerate(needs)
    )


def whole_table(observer: Observer, setting: Setting, orders: dict[int, int], tail: float = 1e-16) -> np.ndarray:
    """The joint law of some channels, with enough of each for a moment of its order."""
    tops = (0,) * len(observer.channels)
    for channel, order in orders.items():
        table = whole_marginal(observer, setting, channel, order, tail)
        if len(tops) == 1 or len(orders) == 1:
            return table.reshape(len(table), *(top + 1 for top in with_top(tops, channel, table.shape[1] - 1)))
        terms = table * (np.arange(table.shape[1]) / table.shape[1]) ** order
        beyond = np.cumsum(terms[:, ::-1], axis=1)[:, ::-1]
        tops = with_top(tops, channel, int((beyond > tail * beyond[:, :1]).sum(axis=1).max(initial=1)))
    return observer.table(setting._replace(floor=1e-3 * tail), tops, list(orders))[..., 0]


def cumulated(table: np.ndarray) -> np.ndarray:
    for axis in range(1, table.ndim):
        table = np.cumsum(table, axis=axis)
    return np.minimum(table, 1.0)


def distribution(observer: Observer, setting: Setting, when: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The probability that no channel exceeds its count. `counts` has a row for each, and none is negative."""
    wanted = np.flatnonzero((counts < np.inf).any(axis=1))
    needs = [row.max() if channel in wanted else 0 for channel, row in enumerate(counts)]
    tops = reaches(observer, setting, needs, 1e-18)
    table = cumulated(observer.table(setting, tops, wanted.tolist())[..., 0])
    return table[(when, *np.minimum(counts.T, tops).T.astype(np.int64))]


def survival(observer: Observer, setting: Setting, when: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The probability that some channel exceeds its count; where that is small, as a sum of positive terms."""
    result = 1.0 - distribution(observer, setting, when, counts)
    if (small := result < 0.02).any():
        when, counts = when[small], counts[:, small]
        result[small] = sum(_first_to_exceed(observer, setting, when, counts, last) for last in range(len(counts)))
    return result


def _first_to_exceed(
    observer: Observer, setting: Setting, when: np.ndarray, counts: np.ndarray, last: int
) -> np.ndarray:
    """The probability that this channel exceeds its count, and none before it does."""
    finite, zeros = counts[last] < np.inf, (0,) * (len(counts) - last - 1)
    if not finite.any():
        return np.zeros(len(when))
    wanted = np.flatnonzero((counts[: last + 1] < np.inf).any(axis=1)).tolist()
    tops = reaches(observer, setting, [row.max() if at in wanted[:-1] else 0 for at, row in enumerate(counts)])
    top = reaches(observer, setting, [*(0,) * last, counts[last][finite].max(initial=0), *zeros])[last]
    index = np.minimum(counts[: last + 1].T, (*tops[:last], top)).T.astype(np.int64)
    top = max(top, whole_marginal(observer, setting, last, 0, 1e-9).shape[1])
    while True:
        top += top // 3 + 16
        table = observer.table(setting, with_top(tops, last, top), wanted)
        table = table.reshape(table.shape[: last + 2])
        for axis in range(1, last + 1):
            table = np.cumsum(table, axis=axis)
        beyond = _past_each(table)[(when, *index)] * finite
        if (outer_part(table, -1).sum(axis=-1)[(when, *index[:last])] * finite > 1e-15 * beyond + _NOTHING).any():
            continue
        # The channel's own tail is a lower bound on the sum of which this is a term.
        own = marginal(observer, setting, last, top) if len(wanted) > 1 else table.reshape(len(table), -1)
        allowed = np.ones(len(own))
        np.minimum.at(allowed, when[finite], 1e-14 * _past_each(own)[when, index[last]][finite])
        if not observer.has_heavy(setting, Tail(last, top, allowed)):
            return beyond


def _past_each(table: np.ndarray) -> np.ndarray:
    """Along the last axis, the sum of the later entries."""
    return np.cumsum(table[..., :0:-1], axis=-1)[..., ::-1]


def mixed_moment(observer: Observer, setting: Setting, orders: dict[int, int], central: bool) -> np.ndarray:
    """For each time, the mean of a product of powers of some channels; if `central`, of order 2 about their means."""
    orders = {channel: order for channel, order in orders.items() if order} or {0: 0}
    setting = setting._replace(order=sum(orders.values()))

    def moments(observer: Observer, setting: Setting) -> np.ndarray:
        """If `central`, the two means come first."""
        terms = table = whole_table(observer, setting, dict.fromkeys(orders, sum(orders.values())))
        axes, means = tuple(range(1, table.ndim)), []
        for channel, order in orders.items():
            counts = np.arange(table.shape[1 + channel], dtype=float).reshape(-1, *(1,) * (table.ndim - 2 - channel))
            centre = (table * counts).sum(axis=axes, keepdims=True) if central else np.zeros(1)
            terms = np.where(table > 0.0, terms * (counts - centre) ** order, 0.0)
            means += [centre.ravel()] * order * central
        return np.column_stack([*means, terms.sum(axis=axes)])

    if central:
        return total_covariance(observer, setting, moments, len(orders) == 1)
    return observer.averaged(setting, moments)[:, 0]


def total_covariance(
    observer: Observer, setting: Setting, within: Callable[[Observer, Setting], np.ndarray], is_variance: bool
) -> np.ndarray:
    """That within a kind of cell plus that of the cells' means, for the second moment less a product would cancel.

    `within` gives, for each time, two means and the covariance.
    """
    if not observer.variables:
        return within(observer, setting)[:, 2]
    known: dict[bytes, np.ndarray] = {}

    def average(function: Callable[[np.ndarray], np.ndarray], floor: float = setting.floor) -> np.ndarray:
        def of_cell(observer: Observer, given: Setting) -> np.ndarray:
            if (key := given.rates.tobytes()) not in known:
                known[key] = within(observer, given._replace(floor=setting.floor)).T
            return function(known[key])[..., None]

        return observer.averaged(setting._replace(floor=floor), of_cell)[..., 0]

    means = average(lambda cell: cell[:2])

    def total(cell: np.ndarray) -> np.ndarray:
        return cell[2] + (cell[:2] - means).prod(axis=0)

    if is_variance:
        return average(total)
    # A covariance may be 0, so it is settled against the two spreads, each at least that of a Poisson law.
    scale = np.sqrt(average(lambda cell: cell[:2] + (cell[:2] - means) ** 2).prod(axis=0)) + _NOTHING
    return scale * average(lambda cell: total(cell) / scale, 1e-14)
