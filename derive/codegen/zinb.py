"""The routine that turns a model's rates into a `Zinb` of the runtime, where its law is of that kind."""

from contextlib import suppress
from dataclasses import replace

import sympy as sp
from sympy.codegen.cfunctions import log1p

from derive.algebra.field import shorter, written_out
from derive.codegen.decay import decaying, exponentials
from derive.codegen.domain import CAPTURE, domain_tests
from derive.codegen.graph import ZERO, BasicBlock, CodeNode, call, constant, node
from derive.codegen.horizon import has_far_guards
from derive.codegen.lowering import Lowering, NotComputable
from derive.codegen.routines import inputs, routine
from derive.codegen.ties import with_ties
from derive.derivation import Derivation
from derive.model.support import closed_class

# With more states at high counts, a law takes long to derive and is such a law only by coincidence.
_MOST_STATES = 3
_Q, _C = sp.Dummy("q"), sp.Dummy("c")


def zinb_routine(derivation: Derivation, name: str) -> str | None:
    """None if the law is no zero-inflated negative binomial, or its w is of no form that is safe in floating point."""
    model = derivation.model
    tail_states = len(closed_class(model).tail & set(model.timed))
    if tail_states > _MOST_STATES or has_far_guards(model) or (law := derivation.family) is None:
        return None
    w, mean, h = (written_out(x) for x in (law.w, law.mean, law.h))
    block = BasicBlock()
    lower = Lowering(inputs(model, block))
    try:
        burst_size = lower(h)
        inflation = _inflation(block, lower, w, mean, h) if exponentials(w) else _plain_inflation(block, lower, w)
        tests = [*domain_tests(model), *sp.And.make_args(with_ties(written_out(derivation.condition)))]
        valid = block.name(lower.all_of(tests), "valid")
        if h == 0:
            first, *others = lower(mean * CAPTURE), ZERO, ZERO
        else:
            shape = block.name(lower(shorter(mean / h)), "shape")
            scale = block.name(burst_size * lower(CAPTURE), "scale")
            first, *others = shape * scale, scale, call("product_error", shape, scale)
    except NotComputable:
        return None
    if inflation is None:
        return None
    values = [call("where", valid, first, constant("math.nan")), *others, *inflation]
    jacobian = f"{name}_jacobian = None\n"
    if not exponentials(w):
        fields = (mean * CAPTURE, h * CAPTURE, w)
        with suppress(NotComputable):
            derivatives = [lower(shorter(field.diff(x))) for x in model.parameters for field in fields]
            purpose = "The mean, h, the residual, 1 - w and w; then the derivatives of the mean, h and w by each rate."
            jacobian = routine(
                f"{name}_jacobian", purpose, replace(block, steps=[*block.steps]), [*values[:5], *derivatives]
            )
    return f"{routine(name, 'The law at these rates, as the fields of a `Zinb`.', block, values)}\n\n{jacobian}"


def _plain_inflation(block: BasicBlock, lower: Lowering, w: sp.Expr) -> list[CodeNode]:
    keep = block.name(lower(1 - w if w.is_Atom else shorter(1 - w)), "keep")
    return [keep, lower(w), keep, constant("-math.inf")]


def _inflation(block: BasicBlock, lower: Lowering, w: sp.Expr, mean: sp.Expr, h: sp.Expr) -> list[CodeNode] | None:
    """For w = (a0 C + a1 Q)/(d0 C + d1 Q), as in `Decaying`. The coefficients are subtracted here, as polynomials."""
    found = decaying(w)
    if found is None or len(found.numerator) != 2:
        return None
    (a0, a1), (d0, d1) = found.numerator, found.denominator
    log_p0 = -mean * log1p(sp.cancel(h)) / h if h != 0 else -mean
    # Where Q is the law's own P(0), it is computed as the kernel does, so that the two cancel to the last bit.
    is_p0 = sp.cancel(found.exponent / log_p0) == 1
    exponent = block.name(call("log_p0", lower(mean), lower(h)) if is_p0 else lower(found.exponent), "exponent")
    lower.symbols[_Q] = block.name(call("exp", exponent), "decay")
    lower.symbols[_C] = block.name(node("negative", call("expm1", exponent)), "complement")
    forms = ((d0 - a0, d1 - a1), (a0, sp.S.Zero), (a1 + d0 - a0, d1))
    pairs = [(shorter(sp.expand(x)), shorter(sp.expand(y))) for x, y in forms]
    total, parts = d0 * _C + d1 * _Q, [x if x == y else x * _C + y * _Q for x, y in pairs]
    if any(map(lower.may_overflow, (total, *parts))):
        return [*(lower(part / total) for part in parts), exponent]
    denominator = block.name(lower(total), "denominator")
    return [*(lower(part) / denominator for part in parts), exponent]
