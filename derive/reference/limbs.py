"""Sparse linear combinations of floats of any precision, compiled. It is ten times as fast as Decimal.

A number is a row of integers: an exponent e, then limbs of either sign, of which the jth has the weight 2^(28 (e - j)).
"""

from collections.abc import Iterable
from decimal import Decimal

import numpy as np

from derive.runtime.simd.compiling import inlined, kernel

BITS = 28
_HALF = 1 << (BITS - 1)
OF_ZERO = -(1 << 40)  # the exponent of 0


def width_for(digits: int) -> int:
    return -(-digits * 10 // (3 * BITS)) + 2


def blank(size: int, width: int) -> np.ndarray:
    numbers = np.zeros((size, width), np.int64)
    numbers[:, 0] = OF_ZERO
    return numbers


def packed(numbers: Iterable[Decimal], width: int) -> np.ndarray:
    """An object that occurs many times is converted once."""
    known: dict[int, list[int]] = {}
    numbers = list(numbers)
    for number in numbers:
        if id(number) not in known:
            known[id(number)] = _limbs(number, width)
    return np.array([known[id(number)] for number in numbers], np.int64).reshape(-1, width)


def _limbs(number: Decimal, width: int) -> list[int]:
    if not number:
        return [OF_ZERO] + [0] * (width - 1)
    numerator, denominator = number.as_integer_ratio()
    exponent = (numerator.bit_length() - denominator.bit_length()) // BITS
    shift = BITS * (width - 2 - exponent)
    rest = (numerator << shift) // denominator if shift >= 0 else numerator // (denominator << -shift)
    lower = [(rest >> at) & (2 * _HALF - 1) for at in range(BITS * (width - 3), -1, -BITS)]
    return [exponent, rest >> BITS * (width - 2), *lower]


def unpacked(numbers: np.ndarray) -> np.ndarray:
    whole = np.zeros(len(numbers), object)
    for column in numbers.T[1:]:
        whole = (whole << BITS) + column.astype(object)
    exponents, places = np.unique(np.where(whole == 0, 0, numbers[:, 0]), return_inverse=True)
    scales = [Decimal(2) ** (BITS * (exponent + 2 - numbers.shape[1])) for exponent in exponents.tolist()]
    return whole * np.array(scales, object)[places]


@inlined
def _carry(total: np.ndarray) -> None:
    for place in range(len(total) - 1, 0, -1):
        carry = (total[place] + _HALF) >> BITS
        total[place] -= carry << BITS
        total[place - 1] += carry


@kernel
def combine(rows: np.ndarray, starts: np.ndarray, terms: np.ndarray, factors: np.ndarray, numbers: np.ndarray) -> None:
    """For each row in turn, numbers[row] becomes the sum of factors[f] numbers[n] over its terms (f, n)."""
    limbs = numbers.shape[1] - 1
    total = np.empty(limbs + 3, np.int64)  # two places for carries, and one below the last
    for at in range(len(rows)):
        top = OF_ZERO // 2
        for term in range(starts[at], starts[at + 1]):
            top = max(top, factors[terms[term, 0], 0] + numbers[terms[term, 1], 0])
        for place in range(limbs + 3):
            total[place] = 0
        load = 0
        for term in range(starts[at], starts[at + 1]):
            factor, number = terms[term, 0], terms[term, 1]
            shift = top - factors[factor, 0] - numbers[number, 0]
            for first in range(min(limbs, limbs + 1 - shift)):
                limb = factors[factor, first + 1]
                if limb:
                    load += 1
                    for second in range(min(limbs, limbs + 1 - shift - first)):
                        total[np.uint64(2 + shift + first + second)] += limb * numbers[number, np.uint64(second + 1)]
                if load > 30:  # more could overflow
                    load = 0
                    _carry(total)
        _carry(total)
        lead = 0
        while lead < limbs + 3 and total[lead] == 0:
            lead += 1
        numbers[rows[at], 0] = top + 2 - lead if lead < limbs + 3 else OF_ZERO
        for place in range(limbs):
            numbers[rows[at], place + 1] = total[lead + place] if lead + place < limbs + 3 else 0
