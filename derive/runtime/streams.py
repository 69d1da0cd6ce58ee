"""Random numbers that are generated inline in compiled loops."""

import math
from typing import Any

import numpy as np

from .simd.compiling import inlined, inner

_LAYERS = 1024
_TAIL_START = 9.256164544265544  # makes that many layers of equal area close at the top
Stream = tuple[Any, Any, Any, Any]


def _ziggurat_edges() -> np.ndarray:
    """The right edges of the layers under exp(-x), from the base up (Marsaglia and Tsang's method)."""
    area = (1 + _TAIL_START) * math.exp(-_TAIL_START)
    edges = [1 + _TAIL_START, _TAIL_START]
    while len(edges) < _LAYERS:
        edges.append(-math.log(math.exp(-edges[-1]) + area / edges[-1]))
    return np.array([*edges, 0.0])


_EDGES = _ziggurat_edges()
_HEIGHTS = np.exp(-_EDGES)


@inlined
def next_word(stream: Stream) -> tuple[Any, Stream]:
    """Doty-Humphrey's SFC64, as NumPy has it. The state is passed by value, so it stays in registers."""
    a, b, c, counter = stream
    word = a + b + counter
    turned = (c << np.uint64(24)) | (c >> np.uint64(40))
    return word, (b ^ (b >> np.uint64(11)), c + (c << np.uint64(3)), turned + word, counter + np.uint64(1))


@inlined
def _fraction(word: Any) -> Any:
    return np.int64(word >> np.uint64(11)) * 2.0**-53


@inlined
def next_uniform(stream: Stream) -> tuple[float, Stream]:
    word, stream = next_word(stream)
    return _fraction(word), stream


@inlined
def try_exponential(stream: Stream) -> tuple[float, Any, Stream]:
    """The ziggurat's first try, which fails once in 150. Otherwise the value is -1, and the word goes on to
    `finish_exponential`: that calls exp, and a call inside the hot loop would push the counts out of their registers.
    """
    word, stream = next_word(stream)
    layer = np.int64(word & np.uint64(_LAYERS - 1))
    value = _fraction(word) * _EDGES[layer]
    return value if value < _EDGES[layer + 1] else -1.0, word, stream


@inlined
def finish_exponential(word: Any, stream: Stream) -> tuple[float, Stream]:
    passed = 0.0
    while True:
        layer = np.int64(word & np.uint64(_LAYERS - 1))
        if layer == 0:  # the tail is the whole law again, shifted
            passed += _TAIL_START
        else:
            value = _fraction(word) * _EDGES[layer]
            height, stream = next_uniform(stream)
            if _HEIGHTS[layer] + height * (_HEIGHTS[layer + 1] - _HEIGHTS[layer]) < math.exp(-value):
                return passed + value, stream
        value, word, stream = try_exponential(stream)
        if value >= 0:
            return passed + value, stream


@inner
def next_exponential(stream: Stream) -> tuple[float, Stream]:
    value, word, stream = try_exponential(stream)
    return (value, stream) if value >= 0 else finish_exponential(word, stream)


@inlined
def next_geometric(scale: float, stream: Stream) -> tuple[float, Stream]:
    """A batch of mean h, where scale = 1/log(1 + 1/h)."""
    value, stream = next_exponential(stream)
    return np.floor(value * scale), stream


@inner
def next_binomial(trials: float, probability: float, stream: Stream) -> tuple[float, Stream]:
    """By the geometric gaps between the rarer outcomes, so its cost is their number."""
    rarer = min(probability, 1.0 - probability)
    found = passed = 0.0
    if rarer > 0.0:
        scale = -1.0 / math.log1p(-rarer)
        while True:
            gap, stream = next_geometric(scale, stream)
            passed += gap + 1.0
            if not passed <= trials:
                break
            found += 1.0
    return found if rarer == probability else trials - found, stream
