"""A count past which the law can only fall off, and geometrically at least.

It is a level from which n + height(state) has negative drift in every state, of the same order in n as the jumps
that move it. Below such a level a second mode may hide, and a truncated solution converges to the wrong answer.
"""

from collections.abc import Iterator
from decimal import Decimal

from flint import fmpq, fmpq_mat

from derive.reference.chain import Chain
from derive.reference.growth import Growth, constant, growth, total
from derive.reference.limits import to_decimal, working_digits
from derive.reference.rates import as_decimal

FIRST_LEVEL = 8
BOUND_DIGITS = 60
_LARGEST = Decimal("1e1000")
_ROUNDING_MARGIN = Decimal("1e-40")
# Each step through an instant state is charged this much, so that its drift is strictly negative.
_SLACK = fmpq(1, 8)


def drift_bound(chain: Chain) -> int | None:
    """None if there is no such level within the size limit."""
    best, level = chain.highest, FIRST_LEVEL
    with working_digits(BOUND_DIGITS):
        while level < best:
            try:
                for heights in _candidate_heights(chain, level):
                    bound = level + int((max(heights) - min(heights)).ceil())
                    if bound < best and _falls(chain, heights, level):
                        best = bound
            except ArithmeticError:
                pass
            level += level // 2
    return best if best < chain.highest else None


def _candidate_heights(chain: Chain, level: int) -> Iterator[list[fmpq]]:
    """From the rates frozen at the level: heights for the instant states alone, then ones that even out the drift."""
    size = len(chain.states)
    generator, loss = fmpq_mat(size, size), fmpq_mat(size, 1)
    for step, rate_at in zip(chain.steps, chain.evaluators(BOUND_DIGITS), strict=True):
        # The heights are only a guess, so rates may be rounded into a range where fractions stay short.
        value = as_decimal(rate_at(level))
        rate = fmpq(*min(value, _LARGEST).as_integer_ratio()) if value * _LARGEST > 1 else fmpq(0)
        generator[step.source, step.target] += rate
        generator[step.source, step.source] -= rate
        loss[step.source, 0] -= rate * (step.change + (0 if step.source in chain.timed else _SLACK))
    pinned, pinned_loss, evened = fmpq_mat(generator), fmpq_mat(loss), fmpq_mat(generator)
    for state in chain.timed:
        pinned_loss[state, 0] = 0
        for other in range(size):
            pinned[state, other] = int(state == other)
    if pinned.det():
        yield pinned.solve(pinned_loss).entries()
    # The first height is 0, and its column stands for the drift that all timed states share.
    for state in range(size):
        evened[state, 0] = -int(state in chain.timed)
    if len(chain.timed) > 1 and evened.det():
        yield [fmpq(0), *evened.solve(loss).entries()[1:]]


def _falls(chain: Chain, heights: list[fmpq], level: int) -> bool:
    terms: list[list[Growth]] = [[] for _ in chain.states]
    for step in chain.steps:
        gain = to_decimal(step.change + heights[step.target] - heights[step.source])
        if not gain and step.rate.is_nonnegative:
            continue  # it adds no drift, however fast it grows
        rate = growth(step.rate, level)
        if rate.low < 0 < rate.high:
            return False  # the truncation must show whether the model reaches the negative rate
        if rate.high > 0 and (gain > 0 or rate.low > 0):
            terms[step.source].append(rate.times(constant(gain + abs(gain) * _ROUNDING_MARGIN)))
    return all(total(drift, level).high < 0 for drift in terms)
