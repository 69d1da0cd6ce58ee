"""Reading many results from a short table for each set of rates.

Arrays are seen as (outer, sets, inner). Set s has the entries starts[s] to starts[s + 1] of one ragged table.
What the table does not cover is noted in `missed`, by its position in the flattened array.
"""

import math
from typing import Any

import numpy as np

from .simd.compiling import inlined, kernel
from .streams import next_uniform, next_word

DIRECT_CELLS = 2**12
_SETS_IN_CACHE = 512


@inlined
def _look_up(count: Any, table: Any, start: Any, size: Any) -> float:
    if 0 <= count < np.int64(size) and np.int64(count) == count:
        return table[start + np.uint64(np.int64(count))]
    return math.nan


@kernel
def gather(counts: Any, inner: int, first: int, starts: Any, table: Any, out: Any, missed: Any) -> int:
    """Entry i belongs to the set (first + i) // inner % sets. Returns how many were missed."""
    sets, misses = len(starts) - 1, 0
    if inner == 1:
        for low in range(0, sets, _SETS_IN_CACHE):  # all rows of some sets, while their tables are in the cache
            for origin in range(-(first % sets), len(out), sets):
                stop = max(min(origin + min(low + _SETS_IN_CACHE, sets), len(out)), 0)
                for i in range(np.uint64(min(max(origin + low, 0), stop)), np.uint64(stop)):
                    row = np.uint64(np.int64(i) - origin)
                    out[i] = value = _look_up(counts[i], table, starts[row], starts[row + np.uint64(1)] - starts[row])
                    if math.isnan(value):
                        missed[np.uint64(misses)] = i
                        misses += 1
        return misses
    for origin in range(-(first % inner), len(out), inner):
        owner = (first + origin) // inner % sets
        start, size = starts[owner], starts[owner + 1] - starts[owner]
        for i in range(np.uint64(max(origin, 0)), np.uint64(min(origin + inner, len(out)))):
            out[i] = value = _look_up(counts[i], table, start, size)
            if math.isnan(value):
                missed[np.uint64(misses)] = i
                misses += 1
    return misses


@kernel
def accumulate(starts: Any, table: Any) -> None:
    for owner in range(len(starts) - 1):
        for i in range(np.int64(starts[owner]) + 1, np.int64(starts[owner + 1])):
            table[i] += table[i - 1]


@kernel
def guide_table(starts: Any, cdf: Any, cells: int) -> Any:
    """Chen and Asau's guide: for each of `cells` equal parts of (0, 1) an entry, the count from which to search.

    The last entry of each table becomes infinite. It ends every search, and stands for all that is not covered.
    """
    guide = np.empty(len(cdf) * cells, np.uint32)
    for owner in range(len(starts) - 1):
        start, stop = np.int64(starts[owner]), np.int64(starts[owner + 1])
        cdf[stop - 1] = math.inf
        count, total = 0, (stop - start) * cells
        for cell in range(total):
            while cdf[start + count] * total < cell:
                count += 1
            guide[start * cells + cell] = count
    return guide


@inlined
def _invert(q: float, cdf: Any, guide: Any, cells: Any, start: Any, size: Any) -> Any:
    count = np.uint64(guide[start * cells + np.uint64(np.int64(q * np.int64(size * cells)))])
    while cdf[start + count] < q:
        count += np.uint64(1)
    return count


@kernel
def invert(probabilities: Any, inner: int, first: int, starts: Any, cdf: Any, guide: Any, out: Any, missed: Any) -> int:
    sets, misses, cells = len(starts) - 1, 0, np.uint64(len(guide) // len(cdf))
    owner, left = first // inner % sets, inner - first % inner
    for i in range(len(out)):
        start, size = starts[owner], starts[owner + 1] - starts[owner]
        count = _invert(probabilities[i], cdf, guide, cells, start, size) if 0.0 < probabilities[i] < 1.0 else size
        out[i] = np.int64(count)
        if count + np.uint64(1) >= size:
            missed[misses] = i
            misses += 1
        left -= 1
        if left == 0:
            owner, left = owner + 1 if owner + 1 < sets else 0, inner
    return misses


@kernel
def draw(seed: Any, inner: int, first: int, starts: Any, cdf: Any, guide: Any, out: Any, missed: Any) -> int:
    """`invert` at uniform numbers. A missed entry of `out` holds the bits of its number."""
    sets, misses, cells = len(starts) - 1, 0, np.uint64(len(guide) // len(cdf))
    stream, bits = (seed[0], seed[1], seed[2], seed[3]), out.view(np.float64)
    owner, at, stop = first // inner % sets, np.uint64(0), np.uint64(inner - first % inner)
    while at < np.uint64(len(out)):
        start, size = starts[owner], starts[owner + 1] - starts[owner]
        for i in range(at, min(stop, np.uint64(len(out)))):
            q, stream = next_uniform(stream)
            q = max(q, 2.0**-54)
            count = _invert(q, cdf, guide, cells, start, size)
            out[i] = count
            if count + np.uint64(1) == size:
                bits[i], missed[misses] = q, i
                misses += 1
        owner, at, stop = owner + 1 if owner + 1 < sets else 0, stop, stop + np.uint64(inner)
    return misses


@kernel
def draw_one_set(seed: Any, direct: Any, cdf: Any, out: Any, missed: Any) -> int:
    """`draw` for one set. Most of the DIRECT_CELLS parts of (0, 1) hold a single count, and need no more random bits.

    `direct` has that count, or else -1 less the count from which to search.
    """
    stream, bits, misses = (seed[0], seed[1], seed[2], seed[3]), out.view(np.float64), 0
    for first in range(0, len(out), 5):
        word, stream = next_word(stream)
        for offset in range(5):
            i, cell = np.uint64(first + offset), word >> np.uint64(12 * offset) & np.uint64(DIRECT_CELLS - 1)
            if i >= np.uint64(len(out)):
                break
            out[i] = count = direct[cell]
            if count < 0:
                within, stream = next_uniform(stream)
                q, count = min(max((cell + within) / DIRECT_CELLS, 2.0**-66), 1.0 - 2.0**-53), -1 - count
                while cdf[count] < q:
                    count += 1
                out[i] = count
                if count + 1 == len(cdf):
                    bits[i], missed[misses] = q, i
                    misses += 1
    return misses


def direct_table(cdf: np.ndarray) -> np.ndarray:
    """For `draw_one_set`. The last entry of `cdf` must be infinite."""
    ends = np.searchsorted(cdf, np.maximum(np.arange(DIRECT_CELLS + 1) / DIRECT_CELLS, 2.0**-66))
    return np.where((ends[:-1] == ends[1:]) & (ends[1:] + 1 < len(cdf)), ends[:-1], -1 - ends[:-1]).astype(np.int32)
