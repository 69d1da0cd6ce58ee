"""The family route: the routine that turns a model's rates into the law of `derive.runtime.zinb`."""

import sympy as sp
from sympy.codegen.cfunctions import log1p

from derive.algebra.field import shorter, written_out
from derive.codegen.decay import decaying, exponentials
from derive.codegen.domain import CAPTURE, domain_tests
from derive.codegen.printing import Block, Unprintable, rate_names
from derive.codegen.routines import routine
from derive.derivation import Derivation
from derive.model.support import closed_class

# With more states at high counts, a law takes long to derive and is of the family only by coincidence.
_MOST_STATES = 3
_Q, _C = sp.Dummy("q"), sp.Dummy("c")


def family_routine(derivation: Derivation, name: str) -> str | None:
    """None if the law is not of the family, or its w is of no form that is safe in floating point."""
    model = derivation.model
    if len(closed_class(model).tail & set(model.timed)) > _MOST_STATES or (family := derivation.family) is None:
        return None
    w, mean, h = (written_out(x) for x in (family.w, family.mean, family.h))
    block = Block({**rate_names(model.parameters), CAPTURE: "capture", _Q: "empty", _C: "filled"})
    try:
        size = block.name(block.code(h))
        inflation = _inflation(block, w, mean, h) if exponentials(w) else _plain_inflation(block, w)
        valid = block.all_of([*domain_tests(model), *sp.And.make_args(written_out(derivation.condition))])
        if h == 0:
            shape = [block.name(block.code(mean * CAPTURE), "mean"), "0.0", "0.0"]
        else:
            lam, thinned = block.name(block.code(shorter(mean / h)), "lam"), block.name(f"{size} * capture", "h")
            shape = [f"{lam} * {thinned}", thinned, f"product_error({lam}, {thinned})"]
    except Unprintable:
        return None
    if inflation is None:
        return None
    values = [f"where({valid}, {shape[0]}, math.nan)", *shape[1:], *inflation]
    return routine(
        name, "The law at these rates: mean, h, residual, keep, base, weight, exponent.", model, block.lines, values
    )


def _plain_inflation(block: Block, w: sp.Expr) -> list[str]:
    keep = block.name(block.code(1 - w if w.is_Atom else shorter(1 - w)), "keep")
    return [keep, block.code(w), keep, "-math.inf"]


def _inflation(block: Block, w: sp.Expr, mean: sp.Expr, h: sp.Expr) -> list[str] | None:
    """For w = (a0 C + a1 Q)/(d0 C + d1 Q). The coefficients are subtracted here, as polynomials."""
    found = decaying(w)
    if found is None or len(found.numerator) != 2:
        return None
    (a0, a1), (d0, d1) = found.numerator, found.denominator
    own = -mean * log1p(sp.cancel(h)) / h if h != 0 else -mean
    if sp.cancel(found.exponent / own) == 1:  # to the last bit, so that the two cancel exactly
        exponent = block.name(f"log_p0({block.name(block.code(mean))}, {block.name(block.code(h))})", "exponent")
    else:
        exponent = block.name(block.code(found.exponent), "exponent")
    block.lines.append(f"empty, filled = exp({exponent}), -expm1({exponent})")
    forms = ((d0 - a0, d1 - a1), (a0, sp.S.Zero), (a1 + d0 - a0, d1))
    pairs = [(shorter(sp.expand(x)), shorter(sp.expand(y))) for x, y in forms]
    total, parts = d0 * _C + d1 * _Q, [x if x == y else x * _C + y * _Q for x, y in pairs]
    if any(map(block.may_overflow, (total, *parts))):
        return [*(block.code(part / total) for part in parts), exponent]
    below = block.name(block.code(total), "total")
    return [*(f"{block.name(block.code(part))} / {below}" for part in parts), exponent]
