"""What the kernel needs to know how far up a law can hide mass."""

import sympy as sp

from derive.codegen.cancellation import without_cancellation
from derive.codegen.enclosing import Enclosure, saturating
from derive.codegen.graph import BasicBlock, CodeNode, call, element
from derive.codegen.lowering import Lowering
from derive.codegen.routines import inputs, routine
from derive.codegen.ties import with_ties, with_zeros
from derive.codegen.time_unit import UNIT, in_unit, time_unit
from derive.model.records import Jump, Model
from derive.model.support import closed_class
from derive.model.thresholds import at_large_counts


def _only_grows(rate: sp.Expr, jump: Jump, count: sp.Symbol) -> bool:
    """Whether the rate is a polynomial with no negative coefficient, from the least count at which the jump fires."""
    if not rate.is_polynomial(count):
        return False
    return all(
        term.is_nonnegative for term in sp.Poly(rate.xreplace({count: count + jump.consumed[0]}), count).coeffs()
    )


def has_far_guards(model: Model) -> bool:
    """Whether a guard or a rate's zero stands beyond the first few counts. Formulas then grow with its place."""
    return closed_class(model).threshold > 4


def hides_nothing(chain: Model) -> bool:
    """Whether no mode can lie beyond a deep valley: past the literal guards, only a growing removal holds the count."""
    (count,) = chain.species
    for jump in chain.jumps:
        far = at_large_counts(jump.rate, count)
        if far.has(count) and not (jump.change[0] < 0 and jump.source == jump.target and _only_grows(far, jump, count)):
            return False
    return True


def truncation_may_mislead(chain: Model) -> bool:
    """Whether a top level can change the law however light it is, so that a second one must confirm it.

    A jump past the top comes straight back. Unless that is what the model's own removal does, it may join two classes
    that hardly mix, such as the odd and the even counts. And a steep switch may do most of its work above the top.
    """
    (count,) = chain.species
    return any(
        jump.change[0] < -1
        or (
            jump.source != jump.target
            and (jump.change[0] < 0 or not at_large_counts(jump.rate, count).is_polynomial(count))
        )
        for jump in chain.jumps
    )


def _for_bounds(rate: sp.Expr, count: sp.Symbol) -> sp.Expr:
    return with_ties(with_zeros(saturating(without_cancellation(rate), count), count))


def _drift(chain: Model, state: str) -> sp.Expr:
    """Polynomial rates are added up first, so that a birth and a death that nearly balance have tight bounds."""
    (count,), polynomial, others = chain.species, sp.S.Zero, []
    for jump in chain.jumps_from(state):
        if _only_grows(jump.rate, jump, count):
            polynomial += jump.change[0] * jump.rate
        elif jump.change[0]:
            others.append(jump.change[0] * sp.Max(_for_bounds(jump.rate, count), 0, evaluate=False))
    return sp.Add(sp.horner(sp.Poly(polynomial, count)), *others)


def rate_bounds(chain: Model, name: str) -> tuple[str, tuple[tuple[int, int, int], ...]]:
    """The routine that fills the runtime's `Bounds`, and the `jumps` of its `SweepLayout`."""
    (count,) = chain.species
    states = (*chain.instant, *chain.timed)
    block = BasicBlock()
    lower = Lowering(inputs(chain, block))
    lower.symbols[UNIT] = block.name(time_unit(chain, lower), "unit")
    enclose = Enclosure(lower, count, block.name(call("interval_of", element("work", 0), element("work", 1)), "counts"))

    def ends(formula: sp.Expr, state: str) -> CodeNode:
        return block.name(call("interval_ends", enclose(in_unit(chain, state, formula))), "bounds")

    rates = [ends(_for_bounds(jump.rate, count), jump.source) for jump in chain.jumps]
    values = [rate.item(end) for end in (0, 1) for rate in rates]
    values += [ends(_drift(chain, state), state).item(1) for state in states]
    jumps = tuple((states.index(jump.source), states.index(jump.target), jump.change[0]) for jump in chain.jumps)
    purpose = "Bounds on each jump's rate, and on each state's drift, at the counts from work[0] to work[1]."
    return routine(name, purpose, block, values), jumps
