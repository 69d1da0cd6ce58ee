"""The generalised hypergeometric function, also where it terminates and where a limit makes its parameters huge."""

import math
from collections.abc import Sequence

from flint import acb, arb, ctx

from derive.algebra import balls
from derive.algebra.balls import MAX_EXACT_FACTORS, MAX_TERMS, ONE, Number, TooCostly, Undefined, is_gamma_pole

_LARGE = 3000
_HUGE = 2**36
_MOST_TERMS = 1500


def hypergeometric(upper: Sequence[Number], lower: Sequence[Number], x: Number) -> Number:
    last = min((int(-a.p) for a in upper if is_gamma_pole(a)), default=None)
    if any(is_gamma_pole(b) and (last is None or -b < last) for b in lower):
        raise Undefined
    if balls.is_exact(x) and x == 0:
        return ONE
    if last is not None and (last <= MAX_EXACT_FACTORS or any(map(is_gamma_pole, lower))):
        return _terminating(upper, lower, x, last)
    if last is None and len(upper) > len(lower) + 1:
        raise Undefined
    if all(balls.size(parameter) < _LARGE for parameter in (*upper, *lower)):
        return by_flint(upper, lower, acb(x))
    tops, bottoms = [acb(a) for a in upper], [acb(b) for b in lower]
    if (len(tops), len(bottoms)) == (1, 1):
        if (found := _watson(tops[0], bottoms[0], acb(x))) is not None:
            return found
        if acb(x).real < 0 and acb(x).real > -_MOST_TERMS:  # by Kummer's transformation, the terms do not alternate
            return acb(x).exp() * _series([acb(lower[0] - upper[0])], bottoms, -acb(x))
    return _series(tops, bottoms, acb(x))


def _step(upper: Sequence[Number], lower: Sequence[Number], x: Number, k: int) -> Number:
    return x * math.prod(a + k for a in upper) / math.prod((b + k for b in lower), start=k + 1)


def _terminating(upper: Sequence[Number], lower: Sequence[Number], x: Number, last: int) -> Number:
    if last > MAX_TERMS:
        raise TooCostly(f"a sum has more than {MAX_TERMS} terms")
    total = term = ONE
    for k in range(last):
        term = balls.bounded(term * _step(upper, lower, x, k))
        total = balls.bounded(total + term)
    return total


def by_flint(upper: Sequence[Number], lower: Sequence[Number], x: acb) -> acb:
    gauss = (len(upper), len(lower)) == (2, 1)
    is_real = all(acb(part).imag.is_zero() for part in (*upper, *lower, x)) and (not gauss or x.real < 1)
    if is_real:
        # On real arguments FLINT answers a loss of digits with a quadrature, which can take minutes.
        x = acb(x.real, arb(0, x.abs_upper() * arb(2) ** -ctx.prec))
    if gauss:
        (a, b), (c,) = upper, lower
        # A ball cannot show that a difference of thirds is whole, and the connection formulas need to know.
        ab, ac, bc, abc = (balls.integer(difference) is not None for difference in (a - b, a - c, b - c, a + b - c))
        found = x.hypgeom_2f1(acb(a), acb(b), acb(c), ab=ab, ac=ac, bc=bc, abc=abc)
        if not found.is_finite() and x.abs_upper() < 0.999:  # conjugate roots may have a whole sum that no ball shows
            terms = int((ctx.prec + 100) / -balls.log2(x.abs_upper()))
            found = x.hypgeom([acb(a), acb(b)], [acb(c)], n=terms + 2 * int(float(balls.size(a) + balls.size(b))))
    else:
        found = x.hypgeom([acb(a) for a in upper], [acb(b) for b in lower])
    return acb(found.real) if is_real else found


def _series(upper: list[acb], lower: list[acb], x: acb) -> acb:
    """Term by term, with a geometric bound on the rest."""
    tops = sorted((a.abs_upper() for a in upper), key=arb.mid)
    bottoms = sorted((b.real.lower() for b in (*lower, acb(1))), key=arb.mid)

    def ratio_from(k: int) -> arb:
        if len(tops) > len(bottoms) or not bottoms[0] + k > 0:
            return arb(2)
        paired = (((a + k) / (b + k)).max(arb(1)) for a, b in zip(tops, bottoms, strict=False))
        return x.abs_upper() * math.prod(paired) / math.prod(b + k for b in bottoms[len(tops) :])

    if ratio_from(_MOST_TERMS) < 0.9:
        total, term, tiny = acb(0), acb(1), arb(2) ** -ctx.prec
        for k in range(_MOST_TERMS + 1):
            if k % 20 == 0 and (k == _MOST_TERMS or term.abs_upper() < tiny) and ratio_from(k) < 0.9:
                return balls.widened(total, 10 * term.abs_upper())
            total, term = total + term, term * _step(upper, lower, x, k)
    raise TooCostly("a hypergeometric function has parameters that are too large")


def _watson(a: acb, b: acb, x: acb) -> acb | None:
    """1F1(a; b; x) for a huge b, by Watson's lemma on Euler's integral. Each pair of terms gains some 24 bits."""
    c = b - a - 1
    rate = c - x
    if not (c.real > _HUGE and rate.real > 0 and (abs(a) + 1) ** 2 * abs(c) * _HUGE < abs(rate) ** 2):
        return None
    # The coefficients of exp(c t) (1 - t)^c, each times rf(a, k)/rate^k.
    before, now, total = acb(0), acb(1), acb(0)
    for k in range(ctx.prec // 12 + 2):
        total += now
        before, now = now, (k * now - c * before * (a + k - 1) / rate) * (a + k) / ((k + 1) * rate)
    scale = (b.lgamma() - (b - a).lgamma() - a * rate.log()).exp()
    return scale * balls.widened(total, 1000 * (before.abs_upper() + now.abs_upper()))
